"""Overlap, NMS and proposals, one box at a time."""

import math
from functools import reduce

import pytest
import torch


def _best_first(scores):
    values = scores.tolist()
    return sorted(
        range(len(values)), key=lambda i: (1, 0) if math.isnan(values[i]) else (0, -values[i])
    )


def aligned_iou(first, second, extra=0):
    """Of corners in any number of dimensions. It has their precision, which decides at a tie."""
    (low1, high1), (low2, high2) = first[:, None].chunk(2, -1), second.chunk(2, -1)

    def measure(sides):
        return reduce(torch.mul, sides.unbind(-1))

    shared = measure((high1.minimum(high2) - low1.maximum(low2) + extra).clamp(min=0))
    return shared / (measure(high1 - low1 + extra) + measure(high2 - low2 + extra) - shared)


def four_corners(boxes):
    """`[K, 4, 2]` in float64, from (cx, cy, w, h, degrees counter-clockwise)."""
    x, y, width, height, degrees = boxes.double()[:, :, None].unbind(1)
    u, v = width * torch.tensor([-1, 1, 1, -1]) / 2, height * torch.tensor([-1, -1, 1, 1]) / 2
    cos, sin = (degrees % 360).deg2rad().cos(), (degrees % 360).deg2rad().sin()
    return torch.stack([x + u * cos + v * sin, y - u * sin + v * cos], -1)


def paired_rotated_iou(first, second):
    """Row by row, by shapely. Each pair is moved to the origin and scaled to about 1."""
    shapely = pytest.importorskip("shapely")

    first, second = first.double().clone(), second.double().clone()
    second[:, :2] -= first[:, :2]
    first[:, :2] = 0
    scale = torch.cat([first[:, 2:4], second[:, 2:4]], 1).amax(1)[:, None, None]
    a, b = (shapely.polygons((four_corners(each) / scale).numpy()) for each in (first, second))
    # Without a grid, it now and then loses a box that shares two edges with the other.
    shared = shapely.area(shapely.intersection(a, b, grid_size=2.0**-42))
    return torch.from_numpy(shared / (shapely.area(a) + shapely.area(b) - shared))


def rotated_iou(first, second):
    radii = [each[:, 2:4].double().norm(dim=1) / 2 for each in (first, second)]
    distances = (first[:, None, :2].double() - second[:, :2]).norm(dim=2)
    rows, columns = (distances <= radii[0][:, None] + radii[1]).nonzero().unbind(1)
    result = torch.zeros_like(distances)
    result[rows, columns] = paired_rotated_iou(first[rows], second[columns])
    return result


def greedy(ious_with, scores, threshold, groups=None):
    """`ious_with(i)` gives box i's IoU with every box."""
    dropped, kept = torch.zeros(len(scores), dtype=torch.bool), []
    for i in _best_first(scores):
        if not dropped[i]:
            kept.append(i)
            rivals = True if groups is None else groups == groups[i]
            dropped |= rivals & (ious_with(i) > threshold)
    return kept


def nms(boxes, scores, threshold, groups=None, extra=0):
    return greedy(lambda i: aligned_iou(boxes[i, None], boxes, extra)[0], scores, threshold, groups)


def soft_nms(ious, scores, threshold, sigma, min_score, method, groups=None):
    """From the matrix of IoUs: the indices, and their scores in float64."""
    if method == "gaussian":
        weights = (-(ious.double() ** 2) / sigma).exp()
    else:
        weights = (1 - ious.double()).where(ious >= threshold, 1)
    weights = weights.nan_to_num(1)
    if groups is not None:
        weights[groups[:, None] != groups] = 1
    scores, waiting, picks = scores.double().clone(), torch.arange(len(scores)), []
    while len(waiting):
        picks.append(waiting[scores[waiting].argmax()].item())
        waiting = waiting[waiting != picks[-1]]
        scores[waiting] *= weights[picks[-1], waiting]
        waiting = waiting[scores[waiting] >= min_score]
    return picks, scores[picks]


def _level_proposals(scores, deltas, anchors, size, pre, threshold, min_size, lowest, extra):
    scores = scores.permute(1, 2, 0).flatten()
    deltas = deltas.permute(1, 2, 0).reshape(-1, 4)
    usable = torch.cat([scores[:, None], deltas, anchors], 1).isfinite().all(1) & (scores >= lowest)
    best = [i for i in scores.argsort(descending=True, stable=True).tolist() if usable[i]][:pre]
    scores, deltas, anchors = scores[best], deltas[best], anchors[best]

    sides = anchors[:, 2:] - anchors[:, :2] + extra
    centres = anchors[:, :2] + sides * (0.5 + deltas[:, :2])
    sides = sides * deltas[:, 2:].exp().clamp(max=62.5)
    boxes = torch.cat([centres - sides / 2, centres + sides / 2 - extra], 1)
    boxes = boxes.clamp(min=0).minimum(size.flip(0).repeat(2) - extra)
    large = (boxes[:, 2:] - boxes[:, :2] + extra >= min_size).all(1)
    boxes, scores = boxes[large], scores[large]
    return [
        (scores[i].item(), boxes[i].tolist()) for i in nms(boxes, scores, threshold, extra=extra)
    ]


def generate_proposals(
    scores, deltas, anchors, sizes, pre, post, threshold, min_size=1e-3, lowest=None, legacy=False
):
    options = pre, threshold, min_size, -math.inf if lowest is None else lowest, int(legacy)
    rows = []
    for image, size in enumerate(sizes.double()):
        found = []
        for s, d, a in zip(scores, deltas, anchors, strict=True):
            found += _level_proposals(
                s[image].double(), d[image].double(), a.double(), size, *options
            )
        found = sorted(found, key=lambda each: -each[0])[:post]
        rows += [[image, *box, score] for score, box in found]
        rows += [[-1, 0, 0, 0, 0, -math.inf]] * (post - len(found))
    table = torch.tensor(rows, dtype=torch.float64).reshape(-1, 6)
    return table[:, :5], table[:, 5]
