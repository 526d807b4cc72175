"""A head's outputs as torchvision's lists of detections, through `select_detections`."""

from typing import NamedTuple

import torch
from torch import Tensor
from torchvision.models.detection._utils import BoxLinearCoder
from torchvision.ops import clip_boxes_to_image

from torch_ops.detection._boxes import decode, leading_rows, sizes_on, widened
from torch_ops.detection._exporting import needs_gradient, smaller
from torch_ops.postprocess import select_detections


class Head(NamedTuple):
    """Each list holds levels, and each tensor all the images."""

    scores: list[Tensor]
    codes: list[Tensor]
    anchors: list[Tensor]
    centerness: list[Tensor]
    coding: str
    weights: tuple[float, float, float, float]
    # Either the scores are logits, or they are probabilities of the classes from 1 on.
    are_logits: bool


class Limits(NamedTuple):
    score: float
    candidates: int
    candidates_per: str
    side: float
    overlap: float
    detections: int


def stacked(tensors: list[Tensor]) -> Tensor:
    return tensors[0].unsqueeze(0) if len(tensors) == 1 else torch.stack(tensors)


def _gathered(levels: list[Tensor], image: int, anchors: Tensor, labels: Tensor | None) -> Tensor:
    """Those rows of the joined levels, without the copy that joining would be."""
    parts: list[Tensor] = []
    owners, start = torch.zeros_like(anchors), 0
    for level in levels:
        rows = (anchors - start).clamp(0, level.shape[1] - 1) if len(levels) > 1 else anchors
        parts.append(level[image][rows] if labels is None else level[image][rows, labels])
        start = start + level.shape[1]
        owners = owners + (anchors >= start)
    if len(levels) == 1:
        return parts[0]
    return torch.stack(parts)[owners, torch.arange(anchors.shape[0], device=anchors.device)]


def _differentiable(
    head: Head, image: int, shape: tuple[int, int], anchors: Tensor, labels: Tensor
) -> tuple[Tensor, Tensor]:
    """The boxes and scores of these pairs again, by torch's operators."""
    scores = _gathered(head.scores, image, anchors, labels)
    if head.are_logits:
        scores = scores.sigmoid()
    if len(head.centerness) > 0:
        scores = (scores * _gathered(head.centerness, image, anchors, None)[:, 0].sigmoid()).sqrt()
    codes = widened(
        _gathered(head.codes, image, anchors, labels if head.codes[0].dim() == 4 else None)
    )
    priors = _gathered(head.anchors, image, anchors, None).to(codes.dtype)
    if head.coding == "delta":
        boxes = decode(codes, priors, head.weights)
    else:
        boxes = BoxLinearCoder().decode(codes, priors)
    return clip_boxes_to_image(boxes, shape), scores


def _detached(levels: list[Tensor], detaches: bool) -> list[Tensor]:
    return [each.detach() for each in levels] if detaches else levels


def detect(head: Head, limits: Limits, shapes: list[tuple[int, int]]) -> list[dict[str, Tensor]]:
    rows = limits.detections
    if rows > 1 << 14:  # it stands for no limit, and the result is padded to it
        pairs = sum([level.shape[1] * level.shape[2] for level in head.scores])
        quotas = head.scores[0].shape[2] if limits.candidates_per == "class" else len(head.scores)
        rows = smaller(smaller(rows, pairs), min(limits.candidates, 1 << 30) * quotas)
    repeats = needs_gradient(head.scores + head.codes + head.anchors + head.centerness)
    boxes, scores, labels, anchors = select_detections(
        _detached(head.scores, repeats),
        _detached(head.codes, repeats),
        _detached(head.anchors, repeats),
        sizes_on(head.scores[0].device, shapes),
        head.coding,
        head.weights,
        sigmoid=head.are_logits,
        score_threshold=limits.score,
        pre_nms_top_n=limits.candidates,
        top_n_per=limits.candidates_per,
        min_size=limits.side,
        iou_threshold=limits.overlap,
        max_output=rows,
        centerness=_detached(head.centerness, repeats),
    )
    found: list[dict[str, Tensor]] = []
    for image, used in enumerate(leading_rows([boxes, scores, labels, anchors], labels >= 0)):
        box, score, label, anchor = used
        if repeats:
            box, score = _differentiable(head, image, shapes[image], anchor, label)
        label = label if head.are_logits else label + 1
        found.append({"boxes": box, "scores": score.to(head.scores[0].dtype), "labels": label})
    return found
