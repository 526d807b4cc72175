"""Puts a Python list of image sizes on a device."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from torch_ops._scalars import is_sequence, scalar


def _written_by_kernels(rows: list[list[Any]], device: torch.device) -> Tensor:
    """A CUDA graph keeps a kernel's arguments, but not the host memory that a copy reads."""
    table = torch.empty(len(rows), 2, dtype=torch.float64, device=device)
    for axis in range(2):
        table[:, axis].fill_(rows[0][axis])
        for index, row in enumerate(rows):
            if row[axis] != rows[0][axis]:
                table[index, axis].fill_(row[axis])
    return table


def _row(op: str, size: Any) -> list[Any]:
    if not is_sequence(size) or len(size) != 2:
        raise ValueError(f"{op}: image_sizes must hold a (height, width) per image; got {size}")
    # Made a float, a symbolic size would become a constant.
    return [
        side
        if isinstance(side, (int, torch.SymInt))
        else scalar(op, "each item of image_sizes", "float", side)
        for side in size
    ]


def device_of(levels: list[Any]) -> torch.device:
    """That of the first, if it is a tensor. If not, the operator will say so."""
    return levels[0].device if levels and isinstance(levels[0], Tensor) else torch.device("cpu")


def size_table(op: str, sizes: Sequence[Any], device: torch.device) -> Tensor:
    """`[N, 2]`, made without waiting for the device."""
    if len(sizes) == 0:
        return torch.empty(0, 2, device=device)
    if isinstance(sizes[0], Tensor) and all(getattr(size, "shape", ()) == (2,) for size in sizes):
        return torch.stack(list(sizes)).to(device)
    rows = [_row(op, size) for size in sizes]
    if torch.compiler.is_compiling():
        return torch.tensor(rows, device=device)
    if torch.jit.is_tracing():
        sides = [
            each if isinstance(each, Tensor) else torch.tensor(each) for row in rows for each in row
        ]
        return torch.stack([side.double() for side in sides]).view(-1, 2).to(device)
    if device.type == "cpu":
        return torch.tensor(rows, dtype=torch.float64, device=device)
    if device.type == "cuda" and torch.cuda.is_current_stream_capturing():
        return _written_by_kernels(rows, device)
    return torch.tensor(rows, dtype=torch.float64, device="cpu").to(device, non_blocking=True)
