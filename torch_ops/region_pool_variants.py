"""Rotated and position-sensitive region pooling."""

import sys

import torch
from torch import Tensor, nn

from torch_ops._arguments import BroadcastingList2, pair, tensor_list
from torch_ops._call import call
from torch_ops._labelled import unlabelled
from torch_ops._registration import register_operator
from torch_ops._scalars import setting
from torch_ops._torch import without_subclass
from torch_ops.region_pool import PoolingModule, fake_pool


def _centred(boxes: Tensor) -> Tensor:
    """`BoundingBoxes` of any format as (cx, cy, w, h, degrees). Other tensors are left alone."""
    labels = sys.modules.get("torchvision.tv_tensors")
    if labels is None or not isinstance(boxes, labels.BoundingBoxes):
        return boxes
    from torchvision.ops import box_convert

    format = boxes.format.name.lower()
    if format in ("xyxy", "xywh", "cxcywh"):
        corners = unlabelled("roi_align_rotated", "boxes", boxes).double()
        return nn.functional.pad(box_convert(corners, "xyxy", "cxcywh"), (0, 1))
    plain = without_subclass(boxes)
    if format == "xyxyxyxy":  # box_convert takes the corners to run clockwise
        points = plain.double().unflatten(-1, (4, 2))
        (ax, ay), (bx, by) = (
            each.unbind(-1) for each in points.diff(dim=-2)[..., :2, :].unbind(-2)
        )
        plain = points.where((ax * by >= ay * bx)[..., None, None], points.flip(-2)).flatten(-2)
    return plain if format == "cxcywhr" else box_convert(plain.double(), format, "cxcywhr")


@torch.fx.wrap
def roi_align_rotated(
    input: Tensor,
    boxes: Tensor | list[Tensor],
    output_size: BroadcastingList2[int],
    spatial_scale: float = 1.0,
    sampling_ratio: int = -1,
    batch_indices: Tensor | None = None,
    channels_last: bool = False,
    out: Tensor | None = None,
) -> Tensor:
    """`roi_align` with `aligned=True` for rotated boxes, by detectron2's rule.

    A box is (cx, cy, w, h, degrees counter-clockwise). `boxes` is `[K, 6]` with the image first, a
    list with one `[L, 5]` per image, or `[K, 5]` with `batch_indices`. `input` is floating.
    """
    tensors, per_image = tensor_list("roi_align_rotated", "boxes", boxes)
    height, width = pair("roi_align_rotated", "output_size", output_size)
    if not torch.jit.is_scripting():
        tensors = [each if type(each) is Tensor else _centred(each) for each in tensors]
    arguments = (
        input,
        tensors,
        per_image,
        batch_indices,
        height,
        width,
        spatial_scale,
        sampling_ratio,
        channels_last,
    )
    if not torch.jit.is_scripting():
        return call("roi_align_rotated", arguments, out)
    if out is not None:
        torch.ops.torch_ops._roi_align_rotated_into(out, *arguments)
        return out
    return torch.ops.torch_ops.roi_align_rotated(*arguments)


@torch.fx.wrap
def ps_roi_align(
    input: Tensor,
    boxes: Tensor | list[Tensor],
    output_size: BroadcastingList2[int],
    spatial_scale: float = 1.0,
    sampling_ratio: int = -1,
    batch_indices: Tensor | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """Position-sensitive `roi_align` with `aligned=True`: each bin reads channels of its own.

    Returns:
        `[K, C / (height * width), height, width]`, in which (c, i, j) comes from channel
        (c * height + i) * width + j of the floating `input`.
    """
    tensors, per_image = tensor_list("ps_roi_align", "boxes", boxes)
    height, width = pair("ps_roi_align", "output_size", output_size)
    arguments = (
        input,
        tensors,
        per_image,
        batch_indices,
        height,
        width,
        spatial_scale,
        sampling_ratio,
    )
    if not torch.jit.is_scripting():
        return call("ps_roi_align", arguments, out)
    if out is not None:
        torch.ops.torch_ops._ps_roi_align_into(out, *arguments)
        return out
    return torch.ops.torch_ops.ps_roi_align(*arguments)


@torch.fx.wrap
def ps_roi_pool(
    input: Tensor,
    boxes: Tensor | list[Tensor],
    output_size: BroadcastingList2[int],
    spatial_scale: float = 1.0,
    batch_indices: Tensor | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """`ps_roi_align` with the mean of each bin's whole pixels, from a box rounded to those."""
    tensors, per_image = tensor_list("ps_roi_pool", "boxes", boxes)
    height, width = pair("ps_roi_pool", "output_size", output_size)
    arguments = (input, tensors, per_image, batch_indices, height, width, spatial_scale)
    if not torch.jit.is_scripting():
        return call("ps_roi_pool", arguments, out)
    if out is not None:
        torch.ops.torch_ops._ps_roi_pool_into(out, *arguments)
        return out
    return torch.ops.torch_ops.ps_roi_pool(*arguments)


register_operator("roi_align_rotated", "torch.nn.functional.grid_sample")(fake_pool)


@register_operator("ps_roi_align", "torchvision.ops.ps_roi_align")
@register_operator("ps_roi_pool", "torchvision.ops.ps_roi_pool")
def _fake_sensitive(
    input: Tensor, boxes: list[Tensor], output_height: int, output_width: int
) -> Tensor:
    channels = input.shape[1] // (output_height * output_width)
    return input.new_empty(
        sum(each.shape[0] for each in boxes), channels, output_height, output_width
    )


class RoIAlignRotated(PoolingModule):
    """`roi_align_rotated` as a module."""

    _shown = "sampling_ratio", "channels_last"

    def __init__(
        self,
        output_size: BroadcastingList2[int],
        spatial_scale: float,
        sampling_ratio: int,
        channels_last: bool = False,
    ) -> None:
        super().__init__(output_size, spatial_scale)
        self.sampling_ratio = setting(self, "sampling_ratio", "int", sampling_ratio)
        self.channels_last = setting(self, "channels_last", "bool", channels_last)

    def forward(
        self, input: Tensor, rois: Tensor | list[Tensor], batch_indices: Tensor | None = None
    ) -> Tensor:
        return roi_align_rotated(
            input,
            rois,
            self.output_size,
            self.spatial_scale,
            self.sampling_ratio,
            batch_indices,
            self.channels_last,
        )


class PSRoIAlign(PoolingModule):
    """`ps_roi_align` as a module."""

    _shown = ("sampling_ratio",)

    def __init__(
        self, output_size: BroadcastingList2[int], spatial_scale: float, sampling_ratio: int
    ) -> None:
        super().__init__(output_size, spatial_scale)
        self.sampling_ratio = setting(self, "sampling_ratio", "int", sampling_ratio)

    def forward(
        self, input: Tensor, rois: Tensor | list[Tensor], batch_indices: Tensor | None = None
    ) -> Tensor:
        return ps_roi_align(
            input, rois, self.output_size, self.spatial_scale, self.sampling_ratio, batch_indices
        )


class PSRoIPool(PoolingModule):
    """`ps_roi_pool` as a module."""

    def forward(
        self, input: Tensor, rois: Tensor | list[Tensor], batch_indices: Tensor | None = None
    ) -> Tensor:
        return ps_roi_pool(input, rois, self.output_size, self.spatial_scale, batch_indices)
