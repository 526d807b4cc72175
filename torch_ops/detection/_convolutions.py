"""Steers round a fault of Inductor's.

It runs every 2-D convolution in channels_last. If the batch size depends on data, as the number of
boxes does, it then reads the result as contiguous. It leaves the layout of 3-D ones alone.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import guard_or_false
from torch.overrides import TorchFunctionMode


def _with_depth(value: Any, depth: int) -> Any:
    if isinstance(value, str):
        return value
    return [depth, value, value] if isinstance(value, int) else [depth, value[0], value[-1]]


def _conv(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Tensor:
    geometry = _with_depth(stride, 1), _with_depth(padding, 0), _with_depth(dilation, 1)
    return torch.conv3d(input.unsqueeze(2), weight.unsqueeze(2), bias, *geometry, groups).squeeze(2)


def _conv_transpose(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    groups: int = 1,
    dilation: Any = 1,
) -> Tensor:
    geometry = _with_depth(stride, 1), _with_depth(padding, 0), _with_depth(output_padding, 0)
    return torch.conv_transpose3d(
        input.unsqueeze(2), weight.unsqueeze(2), bias, *geometry, groups, _with_depth(dilation, 1)
    ).squeeze(2)


def _batch_depends_on_data(input: Tensor, *others: Any, **options: Any) -> bool:
    count = input.shape[0]
    return input.dim() == 4 and not guard_or_false(count == 0) and not guard_or_false(count != 0)


class SafeConvolutions(TorchFunctionMode):
    """Turns the 2-D convolutions at risk into 3-D ones of depth 1."""

    def __torch_function__(
        self,
        function: Callable[..., Any],
        types: Any,
        args: Any = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        if function is torch.conv2d and _batch_depends_on_data(*args, **kwargs):
            return _conv(*args, **kwargs)
        if function is torch.conv_transpose2d and _batch_depends_on_data(*args, **kwargs):
            return _conv_transpose(*args, **kwargs)
        return function(*args, **kwargs)
