"""Very large tensors, exhausted memory and long runs."""

import ctypes
import subprocess
import sys

import pytest
import torch

import torch_ops
from tests.operators import SAMPLES

SIDE = 46342  # its square passes 2^31


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_rearranging_past_two_to_the_31(layout):
    deep = torch.empty(1, 4, SIDE // 2, SIDE // 2, dtype=torch.uint8, memory_format=layout)
    deep[0, :, -1, -1] = torch.tensor([1, 2, 3, 4])
    wide = torch_ops.depth_to_space(deep, 2)
    del deep
    assert wide[0, 0, -2:, -2:].tolist() == [[1, 2], [3, 4]]
    assert torch_ops.space_to_depth(wide, 2)[0, :, -1, -1].tolist() == [1, 2, 3, 4]


def test_upsampling_past_two_to_the_31():
    result = torch_ops.deconv_upsample(torch.eye(2).byte()[None, None], SIDE, value=7)
    assert result[0, 0, -2:, -2:].tolist() == [[7, 7], [7, 1]]


def test_pasting_and_cropping_past_two_to_the_31():
    box = torch.tensor([[SIDE - 40, SIDE - 40, SIDE - 10, SIDE - 10]])
    pasted = torch_ops.paste_masks(torch.ones(1, 1, 28, 28), box, SIDE, 0.5)
    assert pasted[0, 0, -25, -25]
    assert not pasted[0, 0, -1, -1]
    assert torch_ops.resized_crops(pasted.view(torch.uint8), [box], 3, dtype=torch.uint8).all()


def test_a_pooled_result_past_two_to_the_31():
    image = torch.arange(16, dtype=torch.uint8).view(1, 1, 4, 4)
    boxes = [torch.tensor([[0, 0, 4, 4]]).expand(2**11 + 1, 4)]
    crops = torch_ops.resized_crops(image, boxes, 1024, dtype=torch.uint8)
    assert crops[-1].equal(crops[0])
    assert crops[-1, 0, -1, -1] == 15


def test_a_result_too_large_for_memory_is_an_error_without_a_stack_trace(capfd):
    with pytest.raises(RuntimeError, match=r"^grid_anchors: out of memory on cpu.*4\]$"):
        torch_ops.grid_anchors(torch.ones(1000, 4), 2**23, 1)
    assert capfd.readouterr().err == ""


SCRATCH_FAILS = """
import resource, torch, torch_ops
boxes, scores = torch.tensor([0.0, 0, 1, 1]).expand(2**27, 4), torch.zeros(1).expand(2**27)
image = torch.ones(1, 1, 1, 2**23).expand(1, 1, 64, -1)
whole = [torch.tensor([[0, 0, 2**23, 64]]).expand(8, 4)]
torch_ops.roi_align(image[..., :2**14], whole, 2)  # starts the threads
in_use = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (in_use + (16 << 20), -1))
for call in (
    lambda: torch_ops.nms(boxes, scores, 0.5),
    lambda: torch_ops.roi_align(image, whole, 2, mode="max"),
):
    try:
        call()
    except MemoryError:
        print("refused")
print(torch_ops.roi_align(image[..., :8], [boxes[:1]], 1).item())
"""


def test_failing_to_get_scratch_memory_is_an_error_and_does_no_harm():
    output = subprocess.check_output([sys.executable, "-c", SCRATCH_FAILS], text=True)
    assert output.split() == ["refused", "refused", "1.0"]


class MallocInfo(ctypes.Structure):
    _fields_ = [("fields", ctypes.c_size_t * 10)]


def bytes_in_use():
    mallinfo = ctypes.CDLL(None).mallinfo2
    mallinfo.restype = MallocInfo
    fields = mallinfo().fields
    return fields[4] + fields[7]  # mapped, and on the heap


@pytest.mark.parametrize("sample", SAMPLES.values(), ids=SAMPLES)
def test_memory_does_not_grow(sample):
    """Over all samples, this makes 100,000 calls that succeed and 10,000 that are refused."""
    inputs = sample.inputs(2)
    operator, (first, *rest) = sample.native_call(2)
    wrong = [torch.ones(1)] if isinstance(first, list) else torch.ones(1)

    def run(count):
        for _ in range(count):
            for _ in range(10):
                sample.call(*inputs)
            try:
                operator(wrong, *rest)
            except ValueError:
                continue
            pytest.fail("a tensor of the wrong rank was accepted")
        return bytes_in_use()

    before = run(20)
    assert run(500) - before < 10_000  # the smallest leak, once per refusal, would be 16,000
