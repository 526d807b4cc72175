"""NMS and proposals, one box at a time."""

import math

import torch


def nms(boxes, scores, threshold, groups=None, extra=0):
    """The IoU has the boxes' own precision, since that decides at the threshold."""
    values = scores.tolist()
    order = sorted(
        range(len(values)), key=lambda i: (1, 0) if math.isnan(values[i]) else (0, -values[i])
    )
    areas = (boxes[:, 2:] - boxes[:, :2] + extra).prod(1)
    dropped, kept = torch.zeros(len(boxes), dtype=torch.bool), []
    for i in order:
        if not dropped[i]:
            kept.append(i)
            sides = boxes[:, 2:].minimum(boxes[i, 2:]) - boxes[:, :2].maximum(boxes[i, :2]) + extra
            shared = sides.clamp(min=0).prod(1)
            rivals = True if groups is None else groups == groups[i]
            dropped |= rivals & (shared / (areas[i] + areas - shared) > threshold)
    return kept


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
