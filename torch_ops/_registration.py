"""What every operator registers from Python: a fake kernel, and a refusal to differentiate."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn, TypeVar

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.overrides import has_torch_function

from torch_ops import _native
from torch_ops._arguments import check_types

_Fake = TypeVar("_Fake", bound=Callable[..., Any])
# These return indices, which have no gradient to drop.
_INDEX_RESULTS = {"nms", "batched_nms", "match_boxes"}
_library = torch.library.Library("torch_ops", "FRAGMENT")


def _refuse(name: str) -> NoReturn:
    raise NotImplementedError(
        f"{name} is forward only and has no gradient. Detach its inputs, or use a "
        "differentiable operator where training needs one."
    )


# torch.compile traces the backward pass while compiling the forward one, so the error has to come
# from an operator that runs later.
@torch.library.custom_op("torch_ops::_no_gradient", mutates_args=())
def _no_gradient(gradient: Tensor, name: str) -> Tensor:
    _refuse(name)


@_no_gradient.register_fake
def _(gradient: Tensor, name: str) -> Tensor:
    return gradient.new_empty(())


class _ForwardOnly(torch.autograd.Function):
    """Ties the results of `compute` to its inputs, so that asking for a gradient raises."""

    @staticmethod
    def forward(ctx: Any, name: str, compute: Callable[[], Any], *inputs: Tensor) -> Any:
        ctx.operator = name
        ctx.inputs = [(tensor.shape, tensor.dtype) for tensor in inputs]
        return compute()

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        # Using every gradient keeps the compiler from moving the error into the forward pass.
        failure = torch.stack([_no_gradient(each, ctx.operator) for each in gradients]).sum()
        return None, None, *(failure.to(dtype).expand(shape) for shape, dtype in ctx.inputs)

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor) -> NoReturn:
        _refuse(ctx.operator)


def _tensors_in(arguments: tuple[Any, ...]) -> list[Tensor]:
    groups = (each if isinstance(each, list) else [each] for each in arguments)
    return [each for group in groups for each in group if isinstance(each, Tensor)]


def _may_need_gradient(arguments: tuple[Any, ...]) -> bool:
    return forward_ad._current_level >= 0 or (
        torch.is_grad_enabled() and torch._C._any_requires_grad(*arguments)
    )


def _register_forward_only(name: str) -> None:
    # torch.library.register_autograd would drop forward-mode tangents without a word.
    overload = getattr(torch.ops.torch_ops, name).default

    def compute(keys: torch.DispatchKeySet, arguments: tuple[Any, ...]) -> Any:
        with torch._C._AutoDispatchBelowAutograd():
            return overload.redispatch(keys & torch._C._after_autograd_keyset, *arguments)

    def autograd_kernel(keys: torch.DispatchKeySet, *arguments: Any) -> Any:
        if not _may_need_gradient(arguments) or name in _INDEX_RESULTS:
            return compute(keys, arguments)
        return _ForwardOnly.apply(name, lambda: compute(keys, arguments), *_tensors_in(arguments))

    _library.impl(name, autograd_kernel, "Autograd", with_keyset=True)


def _explain_missing_cuda(name: str, *arguments: Any) -> NoReturn:
    raise RuntimeError(
        f"{name}: got a CUDA tensor, but torch_ops has no CUDA kernels: {_native.WHY_NO_CUDA}. "
        "With a CUDA build of torch and an nvcc of the same major version on PATH, reinstall "
        "with `TORCH_OPS_CUDA=1 pip install --no-build-isolation .` in the source tree."
    )


def register_operator(name: str) -> Callable[[_Fake], _Fake]:
    """Completes the native operator `name`, with the decorated function as its fake kernel."""

    def register(fake: _Fake) -> _Fake:
        def checked_fake(*arguments: Any) -> Any:
            # One meta tensor among real ones lands here too, and must not get garbage back.
            devices = {str(tensor.device) for tensor in _tensors_in(arguments)}
            if len(devices) > 1:
                raise ValueError(f"{name}: tensors must be on one device; got {sorted(devices)}")
            return fake(*arguments)

        torch.library.register_fake(f"torch_ops::{name}", checked_fake, lib=_library)
        _register_forward_only(name)
        if _native.WHY_NO_CUDA:
            _library.impl(name, partial(_explain_missing_cuda, name), "CUDA")
        return fake

    return register


def _are_torchvisions(tensors: list[Tensor]) -> bool:
    """Whether the subclasses among these are all `tv_tensors`, which only label their data."""
    labelled = getattr(sys.modules.get("torchvision.tv_tensors"), "TVTensor", ())
    subclasses = [each for each in tensors if has_torch_function((each,))]
    return bool(subclasses) and all(isinstance(each, labelled) for each in subclasses)


def call(operator: Any, arguments: tuple[Any, ...]) -> Any:
    """Calls a member of `torch.ops.torch_ops` from Python."""
    if torch.compiler.is_compiling():
        return operator(*arguments)
    try:
        # Wrapped tensors can hide that they need a gradient.
        wrapped = torch._C._are_functorch_transforms_active() or has_torch_function(arguments)
        if wrapped or _may_need_gradient(arguments):
            return operator(*arguments)
        # Passing through the autograd kernel, which is Python, would double a small call's time.
        with torch._C._AutoDispatchBelowAutograd():
            return operator.default._op(*arguments)
    except TypeError:
        # An Image, a Mask and BoundingBoxes each decline a call that holds one of the others.
        if not _are_torchvisions(_tensors_in(arguments)):
            raise
        with torch._C.DisableTorchFunctionSubclass():
            return call(operator, arguments)
    except (RuntimeError, ValueError):
        check_types(operator.default._schema, arguments)
        raise
