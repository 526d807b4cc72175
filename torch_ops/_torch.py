"""The private names of torch that the package uses."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import nn
from torch._functorch.utils import enable_single_level_autograd_function
from torch._subclasses.fake_tensor import unset_fake_temporarily
from torch.autograd import forward_ad
from torch.utils import _pytree
from torch.utils._python_dispatch import _disable_current_modes

below_autograd = torch._C._AutoDispatchBelowAutograd
in_func_transform = torch._C._are_functorch_transforms_active
# Unlike autograd.Function, it works inside a dispatcher kernel under torch.func.
KernelFunction = torch.autograd.function._SingleLevelFunction
allow_kernel_functions = enable_single_level_autograd_function
tree_map = _pytree.tree_map
_any_requires_grad = torch._C._any_requires_grad


def in_forward_mode() -> bool:
    return forward_ad._current_level >= 0


def may_need_gradient(arguments: tuple[Any, ...]) -> bool:
    return forward_ad._current_level >= 0 or (
        torch.is_grad_enabled() and _any_requires_grad(*arguments)
    )


def carries_gradient(tensor: torch.Tensor) -> bool:
    """Whether any kind of derivative would be lost by reading its value."""
    if in_func_transform() and torch._C._functorch.is_gradtrackingtensor(tensor):
        return True
    if in_forward_mode() and forward_ad.unpack_dual(tensor).tangent is not None:
        return True
    return torch.is_grad_enabled() and tensor.requires_grad


def without_subclass(tensor: torch.Tensor) -> torch.Tensor:
    """As `as_subclass(Tensor)`, which torch.compile cannot follow."""
    with torch._C.DisableTorchFunctionSubclass():
        return tensor.view_as(tensor)


def schema_of(overload: Any) -> torch.FunctionSchema:
    return overload._schema


def unwrapped(overload: Any) -> Any:
    """The C++ function behind a member of `torch.ops`, which saves a Python frame."""
    return overload._op


def redispatch_below_autograd(
    overload: Any, keys: torch.DispatchKeySet, arguments: tuple[Any, ...]
) -> Any:
    with below_autograd():
        return overload.redispatch(keys & torch._C._after_autograd_keyset, *arguments)


@contextmanager
def autograd_restored() -> Iterator[None]:
    """Lets a kernel use autograd, which the dispatcher may have switched off on the way to it."""
    keys, include = torch._C.DispatchKey, torch._C._SetExcludeDispatchKeyGuard
    with include(keys.AutogradFunctionality, False), include(keys.ADInplaceOrView, False):
        yield


@contextmanager
def real_tensors() -> Iterator[None]:
    """Steps outside the fake tensors and the recording of an export."""
    with unset_fake_temporarily(), _disable_current_modes(), torch._C.DisableTorchFunction():
        yield


def example_size(size: torch.SymInt) -> int:
    """What the size is for the inputs being exported, or 0 if it depends on their data."""
    return int(size.node.hint or 0)


def script_function(qualified_name: str, graph: Any) -> Any:
    return torch._C._create_function_from_graph(qualified_name, graph)


def has_forward_hooks(module: nn.Module) -> bool:
    return len(module._forward_hooks) + len(nn.modules.module._global_forward_hooks) > 0
