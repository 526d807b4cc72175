"""Puts our kernels behind torch's and torchvision's operators, and takes them out again."""

import multiprocessing
import os
import threading
import warnings
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from typing import Any

import torch
from torch.library import Library, get_kernel

from torch_ops._native import WHY_NO_CUDA
from torch_ops._stand_ins import STAND_INS, StandIn

_lock = threading.RLock()
os.register_at_fork(
    before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
)
_handles: set["Patch"] = set()
# A library's kernels leave the dispatcher with the last reference to it.
_libraries: list[Library] = []
# The dispatcher frees a removed kernel even if another thread is waiting for the GIL inside it.
_recent_kernels: deque[Any] = deque(maxlen=4096)


def _kernel(stand_in: StandIn, original: Any) -> Callable[..., Any]:
    takes, run = stand_in.takes, stand_in.run

    def kernel(keys: torch.DispatchKeySet, *arguments: Any) -> Any:
        if takes(*arguments):
            # An IndexError passes: for that image, the original would read outside the input.
            with suppress(ValueError, RuntimeError, MemoryError):
                return run(keys, *arguments)
        return original.call_boxed(keys, *arguments)

    # After a graph break, torch.compile would otherwise compile the kernel itself.
    return torch.compiler.disable(kernel)


def _register() -> list[Library]:
    libraries = []
    for stand_in in STAND_INS:
        name, device = stand_in.operator, stand_in.device
        if device == "CUDA" and WHY_NO_CUDA:
            continue
        try:
            original = get_kernel(name, device)
        except RuntimeError:  # no torchvision, or one without this operator or device
            continue
        library = Library(name.partition("::")[0], "IMPL", device)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
            library.impl(name, _kernel(stand_in, original), with_keyset=True, allow_override=True)
        libraries.append(library)
        _recent_kernels.append(get_kernel(name, device))
    return libraries


class _Heir:
    """Patches the process that unpickles it."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _inherit, ()


def _inherit() -> _Heir:
    patch()
    return _Heir()


def _passed_to_children() -> dict[str, Any]:
    """What multiprocessing copies into each process that this one starts, by any method."""
    return getattr(multiprocessing.current_process(), "_config", {})


class Patch:
    """What `patch` returns. Leaving it as a context manager removes it."""

    def remove(self) -> None:
        """Restores the original kernels, unless another patch is active. Harmless if repeated."""
        with _lock:
            _handles.discard(self)
            if not _handles:
                _libraries.clear()
                _passed_to_children().pop(__name__, None)

    def __enter__(self) -> "Patch":
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()


def patch() -> Patch:
    """Makes torchvision's and torch's own operators run our kernels, wherever those are faster.

    It holds for the whole process and the workers that it starts, until the result's `remove` is
    called or its `with` block ends. Gradients, tracing and export remain the originals'.
    """
    with suppress(ImportError):
        import_module("torchvision")  # which defines its operators
    handle = Patch()
    with _lock:
        if not _handles:
            _libraries.extend(_register())
            _passed_to_children()[__name__] = _Heir()
        _handles.add(handle)
    return handle
