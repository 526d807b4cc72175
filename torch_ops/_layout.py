"""The types and memory formats of fake results."""

from collections.abc import Sequence

import torch
from torch import Tensor


def is_channels_last(input: Tensor) -> bool:
    """The rule of TensorView::is_channels_last."""
    return (
        input.dim() in (4, 5)
        and input.shape[1] > 1
        and input.stride(1) == 1
        and any(size > 1 for size in input.shape[2:])
    )


def empty(
    like: Tensor, shape: Sequence[int], channels_last: bool, dtype: torch.dtype | None = None
) -> Tensor:
    """A result on the device of `like`, with the strides that Call::allocate gives."""
    formats = {4: torch.channels_last, 5: torch.channels_last_3d}
    return torch.empty(
        shape,
        dtype=dtype or like.dtype,
        device=like.device,
        memory_format=formats[len(shape)] if channels_last else torch.contiguous_format,
    )


def real_type(*tensors: Tensor) -> torch.dtype:
    """The type that box arithmetic on these tensors uses."""
    return torch.float64 if any(each.dtype == torch.float64 for each in tensors) else torch.float32
