"""What keeps an exported or compiled detector valid for every size of image."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import torch
from torch import Tensor, nn
from torch.compiler import is_dynamo_compiling, is_exporting
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from torch_ops import _torch


def sym_min(a: Any, b: Any) -> Any:
    # Dynamo makes `min` symbolic itself, and on torch 2.11 refuses `sym_min` of plain numbers.
    return min(a, b) if is_dynamo_compiling() else torch.sym_min(a, b)


def sym_max(a: Any, b: Any) -> Any:
    return max(a, b) if is_dynamo_compiling() else torch.sym_max(a, b)


def smaller(a: int, b: int) -> int:
    """As `min`, without tying a symbolic size to its example."""
    if not torch.jit.is_scripting():
        return sym_min(a, b)
    return min(a, b)


def larger(a: int, b: int) -> int:
    if not torch.jit.is_scripting():
        return sym_max(a, b)
    return max(a, b)


def needs_gradient(tensors: list[Tensor]) -> bool:
    """Whether backward may reach them. An exported program may later get any inputs."""
    if not torch.jit.is_scripting():
        if is_exporting():
            return torch.is_grad_enabled() and not torch.onnx.is_in_onnx_export()
    return torch.is_grad_enabled() and any([each.requires_grad for each in tensors])


_expects_table = ContextVar("_expects_table", default=False)


@contextmanager
def expecting_the_translation_table() -> Iterator[None]:
    token = _expects_table.set(True)
    try:
        yield
    finally:
        _expects_table.reset(token)


def may_lack_the_translation_table() -> bool:
    """Whether this is an ONNX export that might know torchvision's operators and not ours."""
    return torch.onnx.is_in_onnx_export() and (is_dynamo_compiling() or not _expects_table.get())


# Their results do not depend on the choices that they make by size: a kernel, or view or copy.
_SAME_AT_ANY_SIZE = (torch.conv2d, torch.conv_transpose2d, torch.reshape, Tensor.reshape)


class _AnySize(TorchFunctionMode):
    """Keeps those choices from becoming conditions on the image. Any other branch still does."""

    def __init__(self, size: torch.SymInt) -> None:
        self.size = size

    def __torch_function__(
        self,
        function: Callable[..., Any],
        types: Any,
        args: Any = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        if function not in _SAME_AT_ANY_SIZE:
            return function(*args, **kwargs or {})
        with _torch.without_guards(self.size):
            return function(*args, **kwargs or {})


def call_for_any_size(self: nn.Module, *args: Any, **kwargs: Any) -> Any:
    """A detector's `__call__`."""
    if is_exporting() and not is_dynamo_compiling():
        tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, Tensor)]
        for size in (size for tensor in tensors for size in tensor.shape):
            if isinstance(size, torch.SymInt):
                with _torch.sizes_of_one_not_special(), _AnySize(size):
                    return nn.Module.__call__(self, *args, **kwargs)
    return nn.Module.__call__(self, *args, **kwargs)
