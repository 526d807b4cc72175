"""Anchors on a grid."""

import torch
from torch import Tensor

from torch_ops._arguments import BroadcastingList2, Numbers, number_list, pair
from torch_ops._call import call
from torch_ops._registration import register_operator


@torch.fx.wrap
def grid_anchors(
    base_anchors: Tensor,
    grid_size: BroadcastingList2[int],
    stride: Numbers,
    quant_scale: float | None = None,
) -> Tensor:
    """Shifts the base anchors to every cell of a grid.

    Args:
        base_anchors: `[A, 4]`, floating, or int16 with `quant_scale`.
        grid_size: The cells, as one int or (height, width).
        stride: The distance between cells, as one number or (y, x).
        quant_scale: What one step of int16 anchors stands for (QSYMM16).

    Returns:
        `[height * width * A, 4]` of the same type, ordered by y, then x, then anchor.
    """
    height, width = pair("grid_anchors", "grid_size", grid_size)
    strides = number_list(stride)
    if len(strides) not in (1, 2):
        raise ValueError(f"grid_anchors: stride must be one number or (y, x); got {strides}")
    arguments = (base_anchors, height, width, strides[0], strides[-1], quant_scale)
    if not torch.jit.is_scripting():
        return call("grid_anchors", arguments)
    return torch.ops.torch_ops.grid_anchors(*arguments)


@register_operator("grid_anchors", "torchvision's AnchorGenerator")
def _fake_grid_anchors(base_anchors: Tensor, grid_height: int, grid_width: int) -> Tensor:
    return base_anchors.new_empty(grid_height * grid_width * base_anchors.shape[0], 4)
