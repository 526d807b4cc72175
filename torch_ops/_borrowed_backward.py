"""Gives torchvision's gradient to the calls that an accelerated detector makes.

Both operators are linear in their first argument, and torchvision gives their boxes no gradient.
So nothing is kept but the boxes, and backward runs torchvision's function on zeros.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from torch_ops import _torch
from torch_ops._native import LIBRARY
from torch_ops._schema import items_of


def _pool(
    features: list[Tensor],
    boxes: list[Tensor],
    per_image: bool,
    height: int,
    width: int,
    scales: list[float],
    ratio: int,
    aligned: bool,
    canonical_scale: float,
    canonical_level: float,
    *options: bool,
) -> Tensor:
    from torchvision.ops.poolers import LevelMapper

    from torch_ops.detection._levels import fill_gaps, level_of, pool_by_torchvision

    if aligned or not per_image:
        raise NotImplementedError("multiscale_roi_align: torchvision has no backward for this call")
    features, scales = fill_gaps(features, scales)
    mapper = LevelMapper(
        level_of(scales[0]), level_of(scales[-1]), canonical_scale, canonical_level
    )
    return pool_by_torchvision(features, boxes, (height, width), ratio, scales, mapper)


def _paste(masks: Tensor, boxes: Tensor, height: int, width: int, *options: Any) -> Tensor:
    from torchvision.models.detection.roi_heads import paste_masks_in_image

    return paste_masks_in_image(masks, boxes, (height, width))


_TORCHVISIONS: dict[str, Any] = {"multiscale_roi_align": _pool, "paste_masks": _paste}


def _apply(change: Callable[[Tensor], Tensor], argument: Tensor | list[Tensor]) -> Any:
    return change(argument) if isinstance(argument, Tensor) else [change(each) for each in argument]


def _gradients(name: str, gradient: Tensor, zeros: Any, *rest: Any) -> list[Tensor]:
    """For each tensor of the first argument, whose place `zeros` takes."""
    create_graph = torch.is_grad_enabled()
    with _torch.autograd_restored(), torch.enable_grad():
        leaves = _apply(lambda each: each.detach().requires_grad_(), zeros)
        result = _TORCHVISIONS[name](leaves, *rest)
    if not result.requires_grad:  # there were no boxes
        return [each.new_zeros(each.shape) for each in items_of(zeros)]
    with _torch.autograd_restored():
        found = torch.autograd.grad(
            result, items_of(leaves), gradient, create_graph=create_graph, materialize_grads=True
        )
    return [each.contiguous() for each in found]


def _fake_gradients(gradient: Tensor, zeros: Any, *rest: Any) -> list[Tensor]:
    return [each.new_empty(each.shape) for each in items_of(zeros)]


class _Borrowed(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, name: str, call: tuple[Tensor, Any], *inputs: Tensor) -> Tensor:
        result, (first, boxes, *options) = call
        ctx.operator, ctx.takes_list = name, isinstance(first, list)
        ctx.shapes = [each.shape for each in inputs]
        # The caller is free to change the boxes before backward.
        ctx.rest = [_apply(torch.clone, boxes), *options]
        return result

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Any:
        zero = torch.zeros((), dtype=gradient.dtype, device=gradient.device)
        zeros = [zero.expand(shape) for shape in ctx.shapes]
        # torchvision's functions branch on data, so a compiler must not look inside.
        is_traced = type(gradient) is not Tensor
        opaque = getattr(torch.ops.torch_ops, f"_{ctx.operator}_backward")
        compute = opaque if is_traced else partial(_gradients, ctx.operator)
        return None, None, *compute(gradient, zeros if ctx.takes_list else zeros[0], *ctx.rest)


def with_torchvisions_backward(name: str, result: Tensor, arguments: tuple[Any, ...]) -> Tensor:
    return _Borrowed.apply(name, (result, arguments), *items_of(arguments[0]))


def _define_opaque_backward(name: str) -> None:
    schema = _torch.schema_of(getattr(torch.ops.torch_ops, name).default)
    parameters = str(schema).partition("(")[2].partition(")")[0]
    backward = LIBRARY.define(f"_{name}_backward(Tensor gradient, {parameters}) -> Tensor[]")
    LIBRARY.impl(backward, partial(_gradients, name), "CompositeExplicitAutograd")
    torch.library.register_fake(f"torch_ops::{backward}", _fake_gradients, lib=LIBRARY)


for _name in _TORCHVISIONS:
    _define_opaque_backward(_name)
