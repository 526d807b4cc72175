"""Which ground truth each anchor is trained on, or -1 for background and -2 for neither."""

import math

import torch
from torch import Tensor
from torchvision.models.detection._utils import Matcher

from torch_ops.boxes import box_iou, match_boxes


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


def match_as_ssd(matcher: Matcher, truths: Tensor, anchors: Tensor) -> Tensor:
    """Each ground truth also gets its best anchor."""
    matches = match(matcher, truths, anchors)
    if truths.numel() > 0:
        best = box_iou(truths.detach(), anchors.detach()).argmax(1)
        matches[best] = torch.arange(truths.shape[0], device=matches.device)
    return matches


def _are_near(truths: Tensor, anchors: Tensor, distances: Tensor) -> Tensor:
    return (anchors - truths.unsqueeze(1)).abs_() < distances


def match_as_fcos(truths: Tensor, anchors: Tensor, radius: float, counts: list[int]) -> Tensor:
    """The smallest box that holds an anchor's centre near its own, at a distance for that level."""
    unmatched = torch.full([anchors.shape[0]], -1, dtype=torch.int64, device=anchors.device)
    if truths.numel() == 0:
        return unmatched
    x1, y1, x2, y2 = anchors.detach().unbind(1)
    left, top, right, bottom = truths.detach().unbind(1)
    x, y, side = (x1 + x2) / 2, (y1 + y2) / 2, x2 - x1
    is_near = _are_near((left + right) / 2, x, radius * side)
    truth, near = torch.where(is_near & _are_near((top + bottom) / 2, y, radius * side))
    x, y, side = x[near], y[near], side[near]
    reach = torch.stack([x - left[truth], y - top[truth], right[truth] - x, bottom[truth] - y])
    least = (4 * side).masked_fill(near < counts[0], 0)
    most = (8 * side).masked_fill(near >= anchors.shape[0] - counts[-1], math.inf)
    # torchvision ranks areas after subtracting them from 1e8, which rounds them.
    merit = 1e8 - (right - left) * (bottom - top)
    fits = (reach.amin(0) > 0) & (reach.amax(0) > least) & (reach.amax(0) < most)
    fits = fits & (merit[truth] >= 1e-5)
    order = merit.sort(stable=True, dim=0, descending=True)[1]
    ranks = order.argsort()[truth].masked_fill(~fits, order.shape[0])
    best = torch.full_like(unmatched, order.shape[0]).scatter_reduce(0, near, ranks, "amin")
    return torch.cat([order, unmatched[:1]])[best]
