"""Inputs and comparisons that several test files use."""

import io

import pytest
import torch

NAN, INF = float("nan"), float("inf")
FLOATS = [torch.float32, torch.float64, torch.float16, torch.bfloat16]


EVERY_SIZE = [torch.uint8, torch.bfloat16, torch.float32, torch.int64, torch.complex128]


HAS_TORCHSCRIPT = hasattr(torch.jit, "script")
needs_torchscript = pytest.mark.skipif(not HAS_TORCHSCRIPT, reason="this torch has no TorchScript")
SCRIPT, TRACE = (pytest.param(name, marks=needs_torchscript) for name in ("script", "trace"))


def torchvision_has_rotated_iou():
    return hasattr(torch.ops.torchvision, "box_iou_rotated")


def reloaded(program):
    """A TorchScript or exported program, saved and loaded again."""
    buffer = io.BytesIO()
    is_exported = isinstance(program, torch.export.ExportedProgram)
    (torch.export if is_exported else torch.jit).save(program, buffer)
    buffer.seek(0)
    return torch.export.load(buffer).module() if is_exported else torch.jit.load(buffer)


class Calls(torch.nn.Module):
    """A function of tensors as a module, which holds the modules that it uses."""

    def __init__(self, function, *modules):
        super().__init__()
        self.function, self.used = function, torch.nn.ModuleList(modules)
        self.training = False

    def forward(self, *inputs):
        return self.function(*inputs)


def random_bits(shape, dtype):
    """Every pattern, NaNs with payloads among them."""
    count = torch.Size(shape).numel() * dtype.itemsize
    bits = torch.randint(2 if dtype == torch.bool else 256, (count + 16,), dtype=torch.uint8)
    return bits.view(dtype)[: count // dtype.itemsize].reshape(shape)


def assert_same_bits(actual, expected):
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    assert torch.equal(
        *(
            torch.cat([each.flatten(), each.new_zeros(1)]).view(torch.uint8)
            for each in (actual, expected)
        )
    )


def _inside_nans(tensor):
    fence = NAN if tensor.is_floating_point() else 1
    whole = tensor.new_full([size + 2 for size in tensor.shape], fence)
    return whole[(slice(1, -1),) * tensor.dim()].copy_(tensor)


# Each keeps a tensor's values and changes its strides.
LAYOUTS = {
    "contiguous": lambda tensor: tensor.contiguous(),
    "channels_last": lambda tensor: tensor.movedim(1, -1).contiguous().movedim(-1, 1),
    "transposed": lambda tensor: tensor.mT.contiguous().mT,
    "stepped": lambda tensor: tensor.repeat_interleave(2, -1)[..., ::2],
    "offset": lambda tensor: torch.cat([tensor.new_zeros(1), tensor.flatten()])[1:].view(
        tensor.shape
    ),
    "cropped": _inside_nans,
    "cropped_channels_last": lambda tensor: _inside_nans(tensor.movedim(1, -1)).movedim(-1, 1),
}


def assert_equal(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)


def assert_rounded(actual, exact):
    """`actual` is `exact` computed in at least float32, then rounded once to its own type."""
    atol = 1e-12 if actual.dtype == torch.float64 else 1e-5
    rtol = atol + torch.finfo(actual.dtype).eps / 2
    exact = torch.as_tensor(exact, dtype=torch.float64)
    exact = exact if exact.dim() else exact.expand(actual.shape)
    torch.testing.assert_close(actual.double(), exact, rtol=rtol, atol=atol, equal_nan=True)


def assert_proposals(actual, expected):
    torch.testing.assert_close(
        [each.double() for each in actual], list(expected), rtol=0, atol=1e-3
    )


def random_boxes(count, height, width, margin=0.0):
    """`[count, 4]` with ordered corners, up to `margin` outside the map."""
    points = torch.rand(count, 2, 2) * (torch.tensor([width, height]) + 2 * margin) - margin
    return points.sort(1).values.flatten(1)


def random_rois(count, shape, margin=0.0):
    """`[count, 5]` on a map of this shape."""
    images = torch.randint(shape[0], (count, 1))
    return torch.cat([images, random_boxes(count, *shape[2:], margin)], 1)
