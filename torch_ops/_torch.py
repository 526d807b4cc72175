"""The private names of torch that the package uses.

Where one that an ordinary call needs is missing, the call takes a slower route of public ones.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import reduce
from typing import Any

import torch
from torch import Tensor, is_grad_enabled, nn
from torch.autograd import forward_ad
from torch.overrides import has_torch_function_unary


def _find(path: str, start: Any = torch) -> Any:
    return reduce(lambda owner, name: getattr(owner, name, None), path.split("."), start)


_in_func_transform = _find("_C._are_functorch_transforms_active")
_any_requires_grad = _find("_C._any_requires_grad")
_is_excluded = _find("_C._dispatch_tls_is_dispatch_key_excluded")
_set_excluded = _find("_C._dispatch_tls_set_dispatch_key_excluded")
_BelowAutograd = _find("_C._AutoDispatchBelowAutograd")
_AFTER_AUTOGRAD = _find("_C._after_autograd_keyset")
_AUTOGRAD = _find("DispatchKey.AutogradFunctionality")
_KNOWS_FORWARD_MODE = _find("_current_level", forward_ad) is not None
_HAS_SHORTCUT = _KNOWS_FORWARD_MODE and None not in (
    _in_func_transform,
    _any_requires_grad,
    _is_excluded,
    _set_excluded,
    _AUTOGRAD,
    _find("ops.aten.alias.default._op"),
)

# Unlike autograd.Function, it works inside a dispatcher kernel under torch.func.
KernelFunction: Any = _find("autograd.function._SingleLevelFunction") or torch.autograd.Function
allow_kernel_functions = (
    _find("_functorch.utils.enable_single_level_autograd_function") or nullcontext
)


def in_func_transform() -> bool:
    return _in_func_transform is not None and _in_func_transform()


def in_forward_mode() -> bool:
    return _KNOWS_FORWARD_MODE and forward_ad._current_level >= 0


def _has_derivative(tensor: Tensor) -> bool:
    may_be_dual = in_forward_mode() or not _KNOWS_FORWARD_MODE
    if may_be_dual and forward_ad.unpack_dual(tensor).tangent is not None:
        return True
    return is_grad_enabled() and tensor.requires_grad


def may_need_gradient(tensors: list[Tensor]) -> bool:
    return in_forward_mode() or any(map(_has_derivative, tensors))


def carries_gradient(tensor: Tensor) -> bool:
    """Whether any kind of derivative would be lost by reading its value."""
    is_tracked = in_func_transform() and torch._C._functorch.is_gradtrackingtensor(tensor)
    return is_tracked or _has_derivative(tensor)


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
    if not _HAS_SHORTCUT:
        return overload(*arguments)
    # Transforms and modes can hide that a tensor needs a gradient.
    if _in_func_transform() or has_torch_function_unary(None) or _is_excluded(_AUTOGRAD):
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
    if _BelowAutograd is None or _AFTER_AUTOGRAD is None:
        for key in torch.DispatchKey.AutogradFunctionality, torch.DispatchKey.AutogradOther:
            keys = keys.remove(key)
        return overload.redispatch(keys, *arguments)
    with _BelowAutograd():
        return overload.redispatch(keys & _AFTER_AUTOGRAD, *arguments)


@contextmanager
def autograd_restored() -> Iterator[None]:
    """Lets a kernel use autograd, which the dispatcher may have switched off on the way to it."""
    excluded = torch._C._SetExcludeDispatchKeyGuard
    with excluded(_AUTOGRAD, False), excluded(torch._C.DispatchKey.ADInplaceOrView, False):
        yield


@contextmanager
def real_tensors() -> Iterator[None]:
    """Steps outside the fake tensors and the recording of an export."""
    from torch._subclasses.fake_tensor import unset_fake_temporarily
    from torch.utils._python_dispatch import _disable_current_modes

    with unset_fake_temporarily(), _disable_current_modes(), torch._C.DisableTorchFunction():
        yield


def example_size(size: torch.SymInt) -> int:
    """What the size is for the inputs being exported, or 0 if it depends on their data."""
    return int(size.node.hint or 0)


def without_guards(size: torch.SymInt) -> Any:
    """A context in which tests on the sizes of that export put no conditions on its inputs."""
    return _find("node.shape_env", size).suppress_guards()


def sizes_of_one_not_special() -> Any:
    """A context in which an export does not ask whether a symbolic size is 0 or 1."""
    from torch.fx.experimental import _config

    return _config.patch(backed_size_oblivious=True)  # type: ignore[attr-defined]


def aotinductor_assumes_a_size_of_one(fake: Tensor) -> bool:
    """Whether a package is being compiled for a scaled size of 1, which it will never check."""
    inductor = sys.modules.get("torch._inductor.virtualized")
    if inductor is None or inductor.V.aot_compilation is not True:
        return False
    tests = (guard.expr for guard in _find("fake_mode.shape_env.guards", fake) or ())
    return any(test.is_Equality and test.rhs == 1 and "TruncToInt" in str(test) for test in tests)


def break_graph(reason: str) -> None:
    torch._dynamo.graph_break(msg=reason)


def script_function(qualified_name: str, graph: Any) -> Any:
    return torch._C._create_function_from_graph(qualified_name, graph)


def has_forward_hooks(module: nn.Module) -> bool:
    return len(module._forward_hooks) + len(nn.modules.module._global_forward_hooks) > 0
