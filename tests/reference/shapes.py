"""Rotated and 3-D boxes like a real detector's, for tests and benchmarks."""

import torch
from torch import Tensor

from tests.reference.scenes import random_boxes


def rotated_boxes(count: int, sides: tuple[float, float], clustered: bool = False) -> Tensor:
    """`[count, 5]` in cxcywhr. Clustered ones are about 40 jittered copies of each object."""
    low, high = random_boxes(max(count // 40, 1) if clustered else count, sides).chunk(2, 1)
    boxes = torch.cat([(low + high) / 2, high - low, torch.rand(len(low), 1) * 360 - 180], 1)
    if not clustered:
        return boxes
    boxes = boxes[torch.randint(len(boxes), (count,))]
    jitter = torch.cat([boxes[:, 2:4].repeat(1, 2) * 0.1, torch.full((count, 1), 5)], 1)
    return boxes + jitter * torch.randn(count, 5).clamp(-3, 3)


def cuboids(count: int, sides: tuple[float, float], volume: float = 256) -> Tensor:
    """`[count, 6]` in xyzxyz, placed uniformly in a cube."""
    size = torch.empty(count, 3).uniform_(*sides)
    corner = torch.rand(count, 3) * (volume - size)
    return torch.cat([corner, corner + size], 1)


def rotated(rois: Tensor) -> Tensor:
    """`[K, 6]` with the centres and sides of these `[K, 5]`, at random angles."""
    images, low, high = rois.split([1, 2, 2], 1)
    degrees = torch.rand_like(images) * 800 - 400
    return torch.cat([images, (low + high) / 2, high - low, degrees], 1)
