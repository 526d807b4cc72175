"""The steps on boxes that the stages share. None waits for a copy from the host."""

import math

import torch
from torch import Tensor
from torchvision.models.detection._utils import BoxCoder

from torch_ops._size_table import size_table


def widened(tensor: Tensor) -> Tensor:
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32))


def sizes_on(device: torch.device, shapes: list[tuple[int, int]]) -> Tensor:
    if not torch.jit.is_scripting():
        return size_table("accelerate", shapes, device)
    return torch.tensor([list(shape) for shape in shapes]).to(device, non_blocking=True)


def leading_rows(tables: list[Tensor], used: Tensor) -> list[list[Tensor]]:
    """For each image, the part of each `[N, D, ...]` that is `used`, which comes first."""
    if not torch.jit.is_scripting():
        if torch.compiler.is_compiling():
            rows = [each.nonzero()[:, 0] for each in used]
            return [
                [table[i].index_select(0, own) for table in tables] for i, own in enumerate(rows)
            ]
    counts: list[int] = used.sum(1).tolist()
    # Views would keep the padding alive.
    return [[table[i, :count].clone() for table in tables] for i, count in enumerate(counts)]


def weights_of(coder: BoxCoder) -> tuple[float, float, float, float]:
    wx, wy, ww, wh = coder.weights
    return float(wx), float(wy), float(ww), float(wh)


def decode(deltas: Tensor, anchors: Tensor, weights: tuple[float, float, float, float]) -> Tensor:
    dx, dy, dw, dh = deltas.unbind(1)
    wx, wy, ww, wh = weights
    shift, growth = torch.stack([dx / wx, dy / wy], 1), torch.stack([dw / ww, dh / wh], 1)
    start, end = anchors.chunk(2, 1)
    size = end - start
    centre = shift * size + start.add(size, alpha=0.5)
    half = 0.5 * (growth.clamp(max=math.log(1000 / 16)).exp() * size)
    return torch.cat([centre - half, centre + half], 1)


def rescale(boxes: Tensor, old_shape: tuple[int, int], new_shape: tuple[int, int]) -> Tensor:
    ratios = [new_shape[1] / old_shape[1], new_shape[0] / old_shape[0]]
    return torch.stack([side * ratios[index % 2] for index, side in enumerate(boxes.unbind(1))], 1)
