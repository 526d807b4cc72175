"""Raises when a derivative flows through one of our results, and only then."""

from functools import reduce
from typing import Any

import torch
from torch import Tensor

from torch_ops import _torch
from torch_ops._native import LIBRARY

# By operator: what to use where a gradient is needed.
REPLACEMENTS: dict[str, str] = {}


def _require_zero(derivative: Tensor, name: str, shape: list[int]) -> Tensor:
    # For a result that is not used, torch.compile and torch.func pass zeros.
    if derivative.any():
        raise NotImplementedError(
            f"{name} is forward only, but a gradient flows through its result. Where one is "
            f"needed, use {REPLACEMENTS[name]}."
        )
    return derivative.new_zeros(shape)


def _checked_zeros(
    name: str, derivatives: tuple[Tensor | None, ...], forms: list[tuple[torch.Size, torch.dtype]]
) -> list[Tensor]:
    # Using every derivative keeps the compiler from moving the check into the forward pass.
    given = [each for each in derivatives if each is not None]
    return [
        reduce(torch.add, (_no_gradient(each, name, shape) for each in given)).to(dtype)
        for shape, dtype in forms
    ]


class _Refusal(_torch.KernelFunction):
    @staticmethod
    def forward(ctx: Any, name: str, results: list[Tensor], *inputs: Tensor) -> Any:
        ctx.operator = name
        ctx.inputs = [(each.shape, each.dtype) for each in inputs]
        ctx.results = [(each.shape, each.dtype) for each in results]
        return tuple(results)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> Any:
        return None, None, *_checked_zeros(ctx.operator, gradients, ctx.inputs)

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor | None) -> Any:
        return tuple(_checked_zeros(ctx.operator, tangents, ctx.results))


def is_differentiable(tensor: Tensor) -> bool:
    return tensor.is_floating_point() or tensor.is_complex()


def refusing(name: str, result: Any, inputs: list[Tensor]) -> Any:
    """Ties one tensor or a tuple to the inputs that the operator `name` computed it from."""
    results = list(result) if isinstance(result, tuple) else [result]
    differentiable = filter(is_differentiable, inputs)
    with _torch.allow_kernel_functions():
        tied = _Refusal.apply(name, results, *differentiable)
    return tied if isinstance(result, tuple) else tied[0]


def _autograd_kernel(keys: torch.DispatchKeySet, *arguments: Any) -> Tensor:
    # A gradient that is zero may still have a derivative of its own.
    derivative, name, _ = arguments
    zeros = _torch.redispatch_below_autograd(_no_gradient, keys, arguments)
    return refusing(name, zeros, [derivative]) if _torch.may_need_gradient([derivative]) else zeros


def _batched(info: Any, axes: Any, *arguments: Any) -> tuple[Tensor, None]:
    return _no_gradient(*arguments), None


def _fake(derivative: Tensor, name: str, shape: list[int]) -> Tensor:
    return derivative.new_empty(shape)


# torch.compile traces the backward pass while compiling the forward one, so the error has to come
# from an operator that runs later.
LIBRARY.define(
    "_no_gradient(Tensor gradient, str name, SymInt[] shape) -> Tensor",
    tags=[torch.Tag.cudagraph_unsafe],
)
_no_gradient = torch.ops.torch_ops._no_gradient.default
LIBRARY.impl(_no_gradient, _require_zero, "CompositeExplicitAutograd")
LIBRARY.impl(_no_gradient, _autograd_kernel, "Autograd", with_keyset=True)
torch.library.register_fake(_no_gradient, _fake, lib=LIBRARY)
torch.library.register_vmap(_no_gradient, _batched, lib=LIBRARY)
