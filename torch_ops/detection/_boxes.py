"""The steps on boxes that the stages share. None copies from the host, as torchvision's do."""

import torch
from torch import Tensor
from torchvision.models.detection._utils import BoxCoder, Matcher
from torchvision.ops import clip_boxes_to_image

from torch_ops.boxes import batched_nms, match_boxes


def match(matcher: Matcher, truths: Tensor, boxes: Tensor) -> Tensor:
    return match_boxes(
        truths.reshape(-1, 4),
        boxes,
        matcher.high_threshold,
        matcher.low_threshold,
        matcher.allow_low_quality_matches,
    )


def labels_of(matches: Tensor, matched: Tensor) -> Tensor:
    """`matched` where there is a match, 0 for background (-1), and -1 for ignored (-2)."""
    return torch.where(matches >= 0, matched, (matches + 1).to(matched.dtype))


def widened(tensor: Tensor) -> Tensor:
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32))


def decode(coder: BoxCoder, deltas: Tensor, anchors: Tensor, shape: tuple[int, int]) -> Tensor:
    """`[K, 4]`, decoded in at least float32 and clipped."""
    deltas = widened(deltas)
    anchors = anchors.to(deltas.dtype)
    dx, dy, dw, dh = deltas.unbind(1)
    wx, wy, ww, wh = coder.weights
    shift, growth = torch.stack([dx / wx, dy / wy], 1), torch.stack([dw / ww, dh / wh], 1)
    start, end = anchors.chunk(2, 1)
    size = end - start
    centre = shift * size + start.add(size, alpha=0.5)
    half = 0.5 * (growth.clamp(max=coder.bbox_xform_clip).exp() * size)
    return clip_boxes_to_image(torch.cat([centre - half, centre + half], 1), shape)


def take(
    rows: Tensor, boxes: Tensor, scores: Tensor, labels: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    return boxes.index_select(0, rows), scores.index_select(0, rows), labels.index_select(0, rows)


def suppress(
    boxes: Tensor, scores: Tensor, labels: Tensor, threshold: float, limit: int
) -> dict[str, Tensor]:
    kept = batched_nms(boxes, scores, labels, threshold, limit)
    boxes, scores, labels = take(kept, boxes, scores, labels)
    return {"boxes": boxes, "scores": scores, "labels": labels}


def rescale(boxes: Tensor, old_shape: tuple[int, int], new_shape: tuple[int, int]) -> Tensor:
    ratios = [new_shape[1] / old_shape[1], new_shape[0] / old_shape[0]]
    return torch.stack([side * ratios[index % 2] for index, side in enumerate(boxes.unbind(1))], 1)
