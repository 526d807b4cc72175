"""Overlap, suppression and matching of boxes given as (x1, y1, x2, y2)."""

import torch
from torch import Tensor

from torch_ops._call import call
from torch_ops._layout import real_type
from torch_ops._registration import register_operator

__all__ = ["batched_nms", "box_iou", "match_boxes", "nms"]


@torch.fx.wrap
def nms(
    boxes: Tensor, scores: Tensor, iou_threshold: float, max_output: int | None = None
) -> Tensor:
    """Exact greedy non-maximum suppression.

    Args:
        boxes: `[K, 4]`.
        scores: `[K]`. Ties go to the lower index, and NaN ranks last.
        iou_threshold: A box is dropped if its IoU with a better, kept box is above this.
        max_output: Stops after keeping this many.

    Returns:
        The int64 indices of the kept boxes, best first.
    """
    if not torch.jit.is_scripting():
        return call("nms", (boxes, scores, iou_threshold, max_output))
    return torch.ops.torch_ops.nms(boxes, scores, iou_threshold, max_output)


@torch.fx.wrap
def batched_nms(
    boxes: Tensor, scores: Tensor, idxs: Tensor, iou_threshold: float, max_output: int | None = None
) -> Tensor:
    """`nms` in which a box suppresses only those with the same value in `idxs`."""
    arguments = (boxes, scores, idxs, iou_threshold, max_output)
    if not torch.jit.is_scripting():
        return call("batched_nms", arguments)
    return torch.ops.torch_ops.batched_nms(*arguments)


@torch.fx.wrap
def box_iou(boxes1: Tensor, boxes2: Tensor) -> Tensor:
    """`[N, M]`, the IoU of every pair from `[N, 4]` and `[M, 4]`: float32, unless given float64."""
    if not torch.jit.is_scripting():
        result = call("box_iou", (boxes1, boxes2))
        # The corners of integer boxes in CXCYWH are float64.
        if type(boxes1) is type(boxes2) is Tensor or result.dtype is not torch.float64:
            return result
        return result.to(real_type(boxes1, boxes2))
    return torch.ops.torch_ops.box_iou(boxes1, boxes2)


@torch.fx.wrap
def match_boxes(
    gt_boxes: Tensor,
    anchors: Tensor,
    high_threshold: float,
    low_threshold: float,
    allow_low_quality_matches: bool = False,
) -> Tensor:
    """torchvision's `Matcher` on `box_iou(gt_boxes, anchors)`, without building that matrix.

    Returns:
        For each anchor, the int64 index of the ground truth that it overlaps most; or -1 if that
        IoU is below `low_threshold`, or -2 if it is below `high_threshold`. With
        `allow_low_quality_matches`, the anchors that overlap a ground truth most keep their index.
    """
    arguments = (gt_boxes, anchors, high_threshold, low_threshold, allow_low_quality_matches)
    if not torch.jit.is_scripting():
        return call("match_boxes", arguments)
    return torch.ops.torch_ops.match_boxes(*arguments)


@register_operator("nms")
@register_operator("batched_nms")
def _fake_nms(boxes: Tensor) -> Tensor:
    return boxes.new_empty(torch.library.get_ctx().new_dynamic_size(), dtype=torch.int64)


@register_operator("box_iou", "torchvision.ops.box_iou")
def _fake_box_iou(boxes1: Tensor, boxes2: Tensor) -> Tensor:
    return boxes1.new_empty(boxes1.shape[0], boxes2.shape[0], dtype=real_type(boxes1, boxes2))


@register_operator("match_boxes")
def _fake_match_boxes(anchors: Tensor) -> Tensor:
    return anchors.new_empty(anchors.shape[0], dtype=torch.int64)
