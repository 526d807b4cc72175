"""The steps after an R-CNN's mask and keypoint heads."""

import torch
from torch import Tensor
from torch.nn import functional

from torch_ops.detection._exporting import needs_gradient
from torch_ops.images import heatmaps_to_keypoints


def of_own_class(logits: Tensor, labels: Tensor) -> Tensor:
    return logits[torch.arange(logits.shape[0], device=labels.device), labels]


def add_masks(found: list[dict[str, Tensor]], logits: Tensor) -> None:
    labels = [each["labels"] for each in found]
    masks = of_own_class(logits, torch.cat(labels)).sigmoid().unsqueeze(1)
    for index, own in enumerate(masks.split([each.shape[0] for each in labels])):
        found[index]["masks"] = own


def _cubic_weights(position: Tensor, start: Tensor, end: Tensor, cells: int) -> Tensor:
    """`[K, P, cells]`: what each of a heatmap's rows or columns gives to these positions."""
    centre = ((position - start) / (end - start).clamp(min=1) * cells - 0.5).unsqueeze(2)
    taps = centre.floor() + torch.arange(-1, 3, device=position.device)
    gap = (taps - centre).abs()
    near, far = (1.25 * gap - 2.25) * gap * gap + 1, ((3.75 - 0.75 * gap) * gap - 6) * gap + 3
    weights = position.new_zeros(position.shape[0], position.shape[1], cells)
    return weights.scatter_add(2, taps.long().clamp(0, cells - 1), near.where(gap <= 1, far))


def _with_gradient(scores: Tensor, maps: Tensor, points: Tensor, boxes: Tensor) -> Tensor:
    x1, y1, x2, y2 = boxes.float().unsqueeze(2).unbind(1)
    across = _cubic_weights(points[:, :, 0], x1, x2, maps.shape[3])
    down = _cubic_weights(points[:, :, 1], y1, y2, maps.shape[2])
    again = (maps.float() * down.unsqueeze(3) * across.unsqueeze(2)).sum([2, 3])
    return scores + (again - again.detach()).nan_to_num(0.0)


def _following(points: Tensor, boxes: Tensor) -> Tensor:
    """The same points, each held at its fraction of a box that needs a gradient."""
    start, end = boxes.float().unsqueeze(1).chunk(2, 2)
    size = (end - start).clamp(min=1)
    moved = start + size * ((points[:, :, :2] - start) / size).detach()
    return points + functional.pad(moved - moved.detach(), [0, 1])


def add_keypoints(found: list[dict[str, Tensor]], maps: Tensor) -> None:
    boxes = torch.cat([each["boxes"] for each in found])
    if needs_gradient([maps, boxes]):
        points, scores = heatmaps_to_keypoints(maps.detach(), boxes.detach())
        scores = _with_gradient(scores, maps, points, boxes.detach())
        points = _following(points, boxes)
    else:
        points, scores = heatmaps_to_keypoints(maps, boxes)
    counts = [each["boxes"].shape[0] for each in found]
    own_points, own_scores = points.split(counts), scores.split(counts)
    for index, each in enumerate(found):
        each["keypoints"] = own_points[index]
        each["keypoints_scores"] = own_scores[index].clone()  # split's views cannot be changed
