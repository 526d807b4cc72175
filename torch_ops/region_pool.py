"""RoIAlign and RoIPool: plain, over a feature pyramid, rotated and position-sensitive."""

import torch
from torch import Tensor, nn

from torch_ops import _layout
from torch_ops._arguments import BroadcastingList2, number_list, pair, tensor_list
from torch_ops._call import call
from torch_ops._registration import register_operator
from torch_ops._scalars import setting


@torch.fx.wrap
def roi_align(
    input: Tensor,
    boxes: Tensor | list[Tensor],
    output_size: BroadcastingList2[int],
    spatial_scale: float = 1.0,
    sampling_ratio: int = -1,
    aligned: bool = False,
    mode: str = "avg",
    batch_indices: Tensor | None = None,
    channels_last: bool = False,
    out: Tensor | None = None,
) -> Tensor:
    """Pools bilinear samples from each box into a fixed grid of bins.

    Args:
        input: `[N, C, H, W]`, floating, or uint8 or bool for a float32 result.
        boxes: `[K, 5]` as (image, x1, y1, x2, y2), a list with one `[L, 4]` per image, or
            `[K, 4]` with `batch_indices`. Image -1 marks padding, which pools to zeros.
        output_size: The bins, as one int or (height, width).
        spatial_scale: Takes box coordinates to the pixels of `input`.
        sampling_ratio: Samples per bin and axis; 0 or less takes about one per pixel.
        aligned: Whether pixel centres lie at half-integer coordinates.
        mode: "avg"; "max", the largest sample; or "onnx_max", the largest weighted corner.
        batch_indices: `[K]`, the image of each box.
        channels_last: Whether the result has that memory format.
        out: A tensor of the result's shape, type and layout, to fill and return.

    Returns:
        `[K, C, height, width]`.
    """
    tensors, per_image = tensor_list("roi_align", "boxes", boxes)
    height, width = pair("roi_align", "output_size", output_size)
    arguments = (
        input,
        tensors,
        per_image,
        batch_indices,
        height,
        width,
        spatial_scale,
        sampling_ratio,
        aligned,
        mode,
        channels_last,
    )
    if not torch.jit.is_scripting():
        return call("roi_align", arguments, out)
    if out is not None:
        torch.ops.torch_ops._roi_align_into(out, *arguments)
        return out
    return torch.ops.torch_ops.roi_align(*arguments)


@torch.fx.wrap
def roi_pool(
    input: Tensor,
    boxes: Tensor | list[Tensor],
    output_size: BroadcastingList2[int],
    spatial_scale: float = 1.0,
    mode: str = "max",
    batch_indices: Tensor | None = None,
    channels_last: bool = False,
    out: Tensor | None = None,
) -> Tensor:
    """Pools each box into a fixed grid of bins.

    Mode "max" takes the largest of each bin's whole pixels. Mode "bilinear" takes one sample per
    bin from boxes normalised to [0, 1], and has no scale. `input` is floating; the other arguments
    and the result are those of `roi_align`.
    """
    tensors, per_image = tensor_list("roi_pool", "boxes", boxes)
    height, width = pair("roi_pool", "output_size", output_size)
    arguments = (
        input,
        tensors,
        per_image,
        batch_indices,
        height,
        width,
        spatial_scale,
        mode,
        channels_last,
    )
    if not torch.jit.is_scripting():
        return call("roi_pool", arguments, out)
    if out is not None:
        torch.ops.torch_ops._roi_pool_into(out, *arguments)
        return out
    return torch.ops.torch_ops.roi_pool(*arguments)


@torch.fx.wrap
def multiscale_roi_align(
    features: list[Tensor],
    boxes: Tensor | list[Tensor],
    output_size: BroadcastingList2[int],
    spatial_scales: list[float],
    sampling_ratio: int = -1,
    aligned: bool = False,
    canonical_scale: int | float = 224,
    canonical_level: int = 4,
    channels_last: bool = False,
    out: Tensor | None = None,
) -> Tensor:
    """`roi_align` from whichever map of a pyramid suits each box's size.

    A map's level is -log2 of its scale. A box goes to the level nearest to
    floor(canonical_level + log2(sqrt(area) / canonical_scale)), or the finer of two as near.
    `boxes` is `[K, 5]` or a list, and the result keeps their order.
    """
    if not torch.jit.is_scripting():
        features = tensor_list("multiscale_roi_align", "features", features)[0]
    tensors, per_image = tensor_list("multiscale_roi_align", "boxes", boxes)
    height, width = pair("multiscale_roi_align", "output_size", output_size)
    if torch.jit.is_scripting():
        scale, level = number_list(canonical_scale)[0], float(canonical_level)
    else:
        scale, level = canonical_scale, canonical_level
    arguments = (
        features,
        tensors,
        per_image,
        height,
        width,
        number_list(spatial_scales),
        sampling_ratio,
        aligned,
        scale,
        level,
        channels_last,
        False,
    )
    if not torch.jit.is_scripting():
        return call("multiscale_roi_align", arguments, out)
    if out is not None:
        torch.ops.torch_ops._multiscale_roi_align_into(out, *arguments)
        return out
    return torch.ops.torch_ops.multiscale_roi_align(*arguments)


@register_operator("roi_align", "torchvision.ops.roi_align")
@register_operator("roi_pool", "torchvision.ops.roi_pool")
def fake_pool(
    input: Tensor, boxes: list[Tensor], output_height: int, output_width: int, channels_last: bool
) -> Tensor:
    shape = sum(each.shape[0] for each in boxes), input.shape[1], output_height, output_width
    dtype = input.dtype if input.is_floating_point() else torch.float32
    return _layout.empty(input, shape, channels_last, dtype)


@register_operator("multiscale_roi_align", "torchvision.ops.MultiScaleRoIAlign")
def _fake_multiscale(
    features: list[Tensor],
    boxes: list[Tensor],
    output_height: int,
    output_width: int,
    channels_last: bool,
) -> Tensor:
    return fake_pool(features[0], boxes, output_height, output_width, channels_last)


class PoolingModule(nn.Module):
    _shown: tuple[str, ...] = ()  # the settings that a subclass adds

    def __init__(self, output_size: BroadcastingList2[int], spatial_scale: float) -> None:
        super().__init__()
        self.output_size = setting(self, "output_size", "ints", output_size)
        self.spatial_scale = setting(self, "spatial_scale", "float", spatial_scale)

    def extra_repr(self) -> str:
        names = "output_size", "spatial_scale", *self._shown
        return ", ".join(f"{name}={getattr(self, name)!r}" for name in names)


class RoIAlign(PoolingModule):
    """`roi_align` as a module."""

    _shown = "sampling_ratio", "aligned", "mode", "channels_last"

    def __init__(
        self,
        output_size: BroadcastingList2[int],
        spatial_scale: float,
        sampling_ratio: int,
        aligned: bool = False,
        mode: str = "avg",
        channels_last: bool = False,
    ) -> None:
        super().__init__(output_size, spatial_scale)
        self.sampling_ratio = setting(self, "sampling_ratio", "int", sampling_ratio)
        self.aligned = setting(self, "aligned", "bool", aligned)
        self.mode = mode
        self.channels_last = setting(self, "channels_last", "bool", channels_last)

    def forward(
        self, input: Tensor, rois: Tensor | list[Tensor], batch_indices: Tensor | None = None
    ) -> Tensor:
        return roi_align(
            input,
            rois,
            self.output_size,
            self.spatial_scale,
            self.sampling_ratio,
            self.aligned,
            self.mode,
            batch_indices,
            self.channels_last,
        )


class RoIPool(PoolingModule):
    """`roi_pool` as a module."""

    _shown = "mode", "channels_last"

    def __init__(
        self,
        output_size: BroadcastingList2[int],
        spatial_scale: float,
        mode: str = "max",
        channels_last: bool = False,
    ) -> None:
        super().__init__(output_size, spatial_scale)
        self.mode = mode
        self.channels_last = setting(self, "channels_last", "bool", channels_last)

    def forward(
        self, input: Tensor, rois: Tensor | list[Tensor], batch_indices: Tensor | None = None
    ) -> Tensor:
        return roi_pool(
            input,
            rois,
            self.output_size,
            self.spatial_scale,
            self.mode,
            batch_indices,
            self.channels_last,
        )
