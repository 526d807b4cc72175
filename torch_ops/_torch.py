"""The private names of torch that the package uses."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import is_grad_enabled, nn
from torch._functorch.utils import enable_single_level_autograd_function
from torch._subclasses.fake_tensor import unset_fake_temporarily
from torch.autograd import forward_ad
from torch.overrides import has_torch_function_unary
from torch.utils import _pytree
from torch.utils._python_dispatch import _disable_current_modes

in_func_transform = torch._C._are_functorch_transforms_active
# Unlike autograd.Function, it works inside a dispatcher kernel under torch.func.
KernelFunction = torch.autograd.function._SingleLevelFunction
allow_kernel_functions = enable_single_level_autograd_function
tree_map = _pytree.tree_map
_any_requires_grad = torch._C._any_requires_grad
_is_excluded = torch._C._dispatch_tls_is_dispatch_key_excluded
_set_excluded = torch._C._dispatch_tls_set_dispatch_key_excluded
_AUTOGRAD = torch._C.DispatchKey.AutogradFunctionality


def in_forward_mode() -> bool:
    return forward_ad._current_level >= 0


def may_need_gradient(arguments: tuple[Any, ...]) -> bool:
    return in_forward_mode() or (is_grad_enabled() and _any_requires_grad(*arguments))


def carries_gradient(tensor: torch.Tensor) -> bool:
    """Whether any kind of derivative would be lost by reading its value."""
    if in_func_transform() and torch._C._functorch.is_gradtrackingtensor(tensor):
        return True
    if in_forward_mode() and forward_ad.unpack_dual(tensor).tangent is not None:
        return True
    return is_grad_enabled() and tensor.requires_grad


def without_subclass(tensor: torch.Tensor) -> torch.Tensor:
    """As `as_subclass(Tensor)`, which torch.compile cannot follow."""
    with torch._C.DisableTorchFunctionSubclass():
        return tensor.view_as(tensor)


def schema_of(overload: Any) -> torch.FunctionSchema:
    return overload._schema


def call_quickly(overload: Any, arguments: tuple[Any, ...], tensors: slice) -> Any:
    """Skips the autograd kernel where it has nothing to do: it would double a small call's time.

    No argument may be a tensor subclass, and none outside `tensors` a tensor.
    """
    # Transforms and modes can hide that a tensor needs a gradient.
    if in_func_transform() or has_torch_function_unary(None) or _is_excluded(_AUTOGRAD):
        return overload._op(*arguments)
    if forward_ad._current_level >= 0 or (
        is_grad_enabled() and _any_requires_grad(*arguments[tensors])
    ):
        return overload._op(*arguments)
    try:
        _set_excluded(_AUTOGRAD, True)
        return overload._op(*arguments)
    finally:
        _set_excluded(_AUTOGRAD, False)


def redispatch_below_autograd(
    overload: Any, keys: torch.DispatchKeySet, arguments: tuple[Any, ...]
) -> Any:
    with torch._C._AutoDispatchBelowAutograd():
        return overload.redispatch(keys & torch._C._after_autograd_keyset, *arguments)


@contextmanager
def autograd_restored() -> Iterator[None]:
    """Lets a kernel use autograd, which the dispatcher may have switched off on the way to it."""
    excluded = torch._C._SetExcludeDispatchKeyGuard
    with excluded(_AUTOGRAD, False), excluded(torch._C.DispatchKey.ADInplaceOrView, False):
        yield


@contextmanager
def real_tensors() -> Iterator[None]:
    """Steps outside the fake tensors and the recording of an export."""
    with unset_fake_temporarily(), _disable_current_modes(), torch._C.DisableTorchFunction():
        yield


def example_size(size: torch.SymInt) -> int:
    """What the size is for the inputs being exported, or 0 if it depends on their data."""
    return int(size.node.hint or 0)


def break_graph(reason: str) -> None:
    torch._dynamo.graph_break(msg=reason)


def script_function(qualified_name: str, graph: Any) -> Any:
    return torch._C._create_function_from_graph(qualified_name, graph)


def has_forward_hooks(module: nn.Module) -> bool:
    return len(module._forward_hooks) + len(nn.modules.module._global_forward_hooks) > 0
