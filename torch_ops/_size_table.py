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


def _number(op: str, value: Any) -> Any:
    # Made a float, a symbolic size would become a constant.
    if isinstance(value, (int, torch.SymInt)):
        return value
    return scalar(op, "each item of image_sizes", "float", value)


def size_table(op: str, sizes: Sequence[Any], device: torch.device) -> Tensor:
    """`[N, 2]`, made without waiting for the device."""
    if not all(is_sequence(size) and len(size) == 2 for size in sizes):
        raise ValueError(f"{op}: image_sizes must hold a (height, width) per image; got {sizes}")
    if len(sizes) == 0:
        return torch.empty(0, 2, device=device)
    if all(isinstance(size, Tensor) for size in sizes):
        return torch.stack(list(sizes)).to(device)
    rows = [[_number(op, side) for side in size] for size in sizes]
    if torch.jit.is_tracing():
        sides = [
            side if isinstance(side, Tensor) else torch.tensor(side) for row in rows for side in row
        ]
        return torch.stack([side.double() for side in sides]).view(-1, 2).to(device)
    if torch.compiler.is_compiling():
        return torch.tensor(rows, device=device)
    if device.type == "cuda" and torch.cuda.is_current_stream_capturing():
        return _written_by_kernels(rows, device)
    table = torch.tensor(rows, dtype=torch.float64, device="cpu")
    return table.to(device, non_blocking=True)
