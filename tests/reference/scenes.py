"""Inputs like a real detector's, for tests and benchmarks."""

import math

import torch
from torch import Tensor, nn

IMAGE_SIZE = (800, 1216)


def random_boxes(
    count: int, sides: tuple[float, float], image_size: tuple[int, int] = IMAGE_SIZE
) -> Tensor:
    """`[count, 4]`: log-uniform in size, from 1:2 to 2:1, and placed uniformly on the image."""
    side = torch.empty(count, 1).uniform_(math.log(sides[0]), math.log(sides[1])).exp()
    stretch = torch.empty(count, 1).uniform_(-0.5, 0.5).exp2()
    limits = torch.tensor(image_size[::-1], dtype=torch.float32)
    size = torch.minimum(side * torch.cat([stretch, 1 / stretch], 1), limits - 1)
    corner = torch.rand(count, 2) * (limits - 1 - size)
    return torch.cat([corner, corner + size], 1)


def clustered_boxes(
    count: int, sides: tuple[float, float], image_size: tuple[int, int] = IMAGE_SIZE
) -> Tensor:
    """As a detector makes them: about 40 jittered copies of each object."""
    objects = random_boxes(max(count // 40, 1), sides, image_size)
    boxes = objects[torch.randint(len(objects), (count,))]
    size = (boxes[:, 2:] - boxes[:, :2]).repeat(1, 2)
    limits = torch.tensor(image_size[::-1]).repeat(2) - 1
    return (boxes + size * 0.1 * torch.randn(count, 4).clamp(-3, 3)).clamp(min=0).minimum(limits)


@torch.no_grad()
def calibrated(model: nn.Module, images: list[Tensor]) -> nn.Module:
    """Takes batch norm's statistics from one batch, so that random weights give usual values."""
    for layer in model.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = 1.0
    batch, _ = model.get_submodule("transform")(images)
    model.get_submodule("backbone")(batch.tensors)
    return model.eval()
