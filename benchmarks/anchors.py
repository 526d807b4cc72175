"""Cases for grid_anchors."""

import random

import torch

import torch_ops
from benchmarks.case import Case, Cases, Setup, type_name
from tests.reference.engines import Peer


def _case(count: int, grid: tuple[int, int], stride: int, dtype: torch.dtype) -> Case:
    def prepare(device: torch.device) -> Setup:
        base = (torch.randn(count, 4) * 50).round().to(device, dtype)

        def broadcast() -> torch.Tensor:
            steps = [
                torch.arange(0, size * stride, stride, dtype=dtype, device=device) for size in grid
            ]
            y, x = torch.meshgrid(steps, indexing="ij")
            return (torch.stack([x, y, x, y], -1).view(-1, 1, 4) + base).view(-1, 4)

        options = {"grid_size": grid, "stride": stride}
        return Setup(torch_ops.grid_anchors, (base,), options, {"torch": lambda: Peer(broadcast)})

    return Case(f"grid_anchors {count} {type_name(dtype)} on {grid[0]}x{grid[1]}", 10, prepare)


def standard_cases() -> Cases:
    yield _case(3, (200, 304), 4, torch.float32)


def random_case(draw: random.Random) -> Case:
    height, width = (round(4 * 100 ** draw.random()) for _ in range(2))
    dtype = draw.choice([torch.float32, torch.float32, torch.float16, torch.float64])
    return _case(draw.choice([1, 3, 9, 15]), (height, width), 4, dtype)
