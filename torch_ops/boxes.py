"""Overlap, suppression and matching of upright, rotated and 3-D boxes.

`fmt` is "xyxy", "xywh" or "cxcywh"; for rotated boxes, in degrees counter-clockwise, "cxcywhr",
"xywhr" or "xyxyxyxy"; and for 3-D ones "xyzxyz".
"""

import torch
from torch import Tensor

from torch_ops._call import call
from torch_ops._labelled import in_one_format
from torch_ops._layout import real_type
from torch_ops._registration import register_operator
from torch_ops._torch import without_subclass


@torch.fx.wrap
def nms(
    boxes: Tensor,
    scores: Tensor,
    iou_threshold: float,
    max_output: int | None = None,
    fmt: str = "xyxy",
) -> Tensor:
    """Exact greedy non-maximum suppression.

    Args:
        boxes: `[K, 4]`, or as many columns as `fmt` has.
        scores: `[K]`. Ties go to the lower index, and NaN ranks last.
        iou_threshold: A box is dropped if its IoU with a better, kept box is above this.
        max_output: Stops after keeping this many.
        fmt: As in `box_iou`.

    Returns:
        The int64 indices of the kept boxes, best first.
    """
    if not torch.jit.is_scripting():
        if type(boxes) is not Tensor:
            boxes, fmt = in_one_format("nms", fmt, boxes=boxes)
        return call("nms", (boxes, scores, iou_threshold, max_output, fmt))
    return torch.ops.torch_ops.nms(boxes, scores, iou_threshold, max_output, fmt)


@torch.fx.wrap
def batched_nms(
    boxes: Tensor,
    scores: Tensor,
    idxs: Tensor,
    iou_threshold: float,
    max_output: int | None = None,
    fmt: str = "xyxy",
) -> Tensor:
    """`nms` in which a box suppresses only those with the same value in `idxs`."""
    if not torch.jit.is_scripting():
        if type(boxes) is not Tensor:
            boxes, fmt = in_one_format("batched_nms", fmt, boxes=boxes)
        return call("batched_nms", (boxes, scores, idxs, iou_threshold, max_output, fmt))
    return torch.ops.torch_ops.batched_nms(boxes, scores, idxs, iou_threshold, max_output, fmt)


@torch.fx.wrap
def soft_nms(
    boxes: Tensor,
    scores: Tensor,
    iou_threshold: float = 0.3,
    sigma: float = 0.5,
    min_score: float = 1e-3,
    method: str = "linear",
    idxs: Tensor | None = None,
    max_output: int | None = None,
    fmt: str = "xyxy",
) -> tuple[Tensor, Tensor]:
    """mmcv's soft NMS: picks the best box, lowers the scores of those it overlaps, and repeats.

    Args:
        boxes: `[K, 4]`, or as many columns as `fmt` has.
        scores: `[K]`. Ties go to the lower index.
        iou_threshold: In method "linear", an IoU of at least this multiplies a score by 1 - IoU.
        sigma: In method "gaussian", every IoU multiplies a score by exp(-IoU ** 2 / sigma).
        min_score: Every box but the first pick is dropped once its score is below this.
        method: "linear" or "gaussian".
        idxs: `[K]`. A box lowers only those with the same value here.
        max_output: Stops after picking this many.
        fmt: As in `box_iou`.

    Returns:
        The int64 indices of the picked boxes, best first, and their new scores: float32, unless
        given float64.
    """
    options = (iou_threshold, sigma, min_score, method, idxs, max_output)
    if not torch.jit.is_scripting():
        if type(boxes) is Tensor:
            lowered, indices = call("soft_nms", (boxes, scores, *options, fmt))
            return indices, lowered
        plain, fmt = in_one_format("soft_nms", fmt, boxes=boxes)
        lowered, indices = call("soft_nms", (plain, scores, *options, fmt))
        return indices, _narrowed(lowered, boxes, scores)
    lowered, indices = torch.ops.torch_ops.soft_nms(boxes, scores, *options, fmt)
    return indices, lowered


def _narrowed(result: Tensor, *inputs: Tensor) -> Tensor:
    """Undoes the widening to float64 that converting labelled boxes may need."""
    if result.dtype is not torch.float64:
        return result
    return result.to(real_type(*map(without_subclass, inputs)))


def _penalised_iou(op: str, boxes1: Tensor, boxes2: Tensor) -> Tensor:
    result = call(op, (boxes1, boxes2))
    return result if type(boxes1) is type(boxes2) is Tensor else _narrowed(result, boxes1, boxes2)


@torch.fx.wrap
def box_iou(boxes1: Tensor, boxes2: Tensor, fmt: str = "xyxy") -> Tensor:
    """The IoU of every pair.

    Args:
        boxes1: `[..., N, 4]`, or as many columns as `fmt` has.
        boxes2: `[..., M, 4]`, likewise. The leading axes broadcast.
        fmt: "xyxy", "xywh" or "cxcywh"; "cxcywhr", "xywhr" or "xyxyxyxy" for rotated boxes, in
            degrees counter-clockwise; or "xyzxyz" for 3-D ones.

    Returns:
        `[..., N, M]`: float32, unless given float64.
    """
    if not torch.jit.is_scripting():
        if type(boxes1) is type(boxes2) is Tensor:
            return call("box_iou", (boxes1, boxes2, fmt))
        arguments = in_one_format("box_iou", fmt, boxes1=boxes1, boxes2=boxes2)
        return _narrowed(call("box_iou", arguments), boxes1, boxes2)
    return torch.ops.torch_ops.box_iou(boxes1, boxes2, fmt)


@torch.fx.wrap
def generalized_box_iou(boxes1: Tensor, boxes2: Tensor) -> Tensor:
    """`box_iou` of corners, less the share of each pair's enclosing box that neither covers."""
    if not torch.jit.is_scripting():
        return _penalised_iou("generalized_box_iou", boxes1, boxes2)
    return torch.ops.torch_ops.generalized_box_iou(boxes1, boxes2)


@torch.fx.wrap
def distance_box_iou(boxes1: Tensor, boxes2: Tensor) -> Tensor:
    """`box_iou` of corners, less (the centres' distance / the enclosing box's diagonal) ** 2."""
    if not torch.jit.is_scripting():
        return _penalised_iou("distance_box_iou", boxes1, boxes2)
    return torch.ops.torch_ops.distance_box_iou(boxes1, boxes2)


@torch.fx.wrap
def complete_box_iou(boxes1: Tensor, boxes2: Tensor) -> Tensor:
    """`distance_box_iou`, less a term for the difference in aspect ratio."""
    if not torch.jit.is_scripting():
        return _penalised_iou("complete_box_iou", boxes1, boxes2)
    return torch.ops.torch_ops.complete_box_iou(boxes1, boxes2)


@torch.fx.wrap
def match_boxes(
    gt_boxes: Tensor,
    anchors: Tensor,
    high_threshold: float,
    low_threshold: float,
    allow_low_quality_matches: bool = False,
    fmt: str = "xyxy",
) -> Tensor:
    """torchvision's `Matcher` on `box_iou(gt_boxes, anchors, fmt)`, without building that matrix.

    Returns:
        For each anchor, the int64 index of the ground truth that it overlaps most; or -1 if that
        IoU is below `low_threshold`, or -2 if it is below `high_threshold`. With
        `allow_low_quality_matches`, the anchors that overlap a ground truth most keep their index.
    """
    options = (high_threshold, low_threshold, allow_low_quality_matches)
    if not torch.jit.is_scripting():
        if not type(gt_boxes) is type(anchors) is Tensor:
            gt_boxes, anchors, fmt = in_one_format(
                "match_boxes", fmt, gt_boxes=gt_boxes, anchors=anchors
            )
        return call("match_boxes", (gt_boxes, anchors, *options, fmt))
    return torch.ops.torch_ops.match_boxes(gt_boxes, anchors, *options, fmt)


@register_operator("nms")
@register_operator("batched_nms")
def _fake_nms(boxes: Tensor) -> Tensor:
    return boxes.new_empty(torch.library.get_ctx().new_dynamic_size(), dtype=torch.int64)


@register_operator("soft_nms", "torchvision.ops.box_iou, and weigh the scores in torch")
def _fake_soft_nms(boxes: Tensor, scores: Tensor) -> tuple[Tensor, Tensor]:
    indices = _fake_nms(boxes)
    return indices.new_empty(indices.shape, dtype=real_type(boxes, scores)), indices


@register_operator("box_iou", "torchvision.ops.box_iou")
@register_operator("generalized_box_iou", "torchvision.ops.generalized_box_iou")
@register_operator("distance_box_iou", "torchvision.ops.distance_box_iou")
@register_operator("complete_box_iou", "torchvision.ops.complete_box_iou")
def _fake_iou(boxes1: Tensor, boxes2: Tensor) -> Tensor:
    leading = torch.broadcast_shapes(boxes1.shape[:-2], boxes2.shape[:-2])
    counts = [each.shape[-2] if each.dim() > 1 else 0 for each in (boxes1, boxes2)]
    return boxes1.new_empty([*leading, *counts], dtype=real_type(boxes1, boxes2))


@register_operator("match_boxes")
def _fake_match_boxes(anchors: Tensor) -> Tensor:
    return anchors.new_empty(anchors.shape[0], dtype=torch.int64)
