"""Loads the native libraries."""

import ctypes
from pathlib import Path

import torch

_PACKAGE = Path(__file__).parent


def library_path(device: str = "cpu") -> str:
    """The native library for a C++ program to load.

    The "cpu" one defines every operator. The "cuda" one, loaded after it, adds their CUDA kernels.
    """
    if device not in ("cpu", "cuda"):
        raise ValueError(f"library_path: device must be 'cpu' or 'cuda'; got {device!r}")
    path = _PACKAGE / ("_C.abi3.so" if device == "cpu" else "_C_cuda.abi3.so")
    if not path.exists():
        raise ImportError(
            f"torch_ops: {path} is missing. In a source tree, run `make build`, or import the "
            "installed package from another folder."
        )
    return str(path)


def _load(device: str) -> None:
    torch.ops.load_library(library_path(device))
    ctypes.CDLL(library_path(device)).torch_ops_leave_gradients_to_python()


def _load_cuda() -> str | None:
    """Returns why the CUDA kernels cannot be loaded, if so."""
    if reason := (_PACKAGE / "why_no_cuda.txt").read_text():
        return reason
    if torch.version.cuda is None:
        return f"torch {torch.__version__} has no CUDA"
    try:
        _load("cuda")
    except (OSError, ImportError) as error:
        return f"its CUDA library did not load ({error.__cause__ or error})"
    return None


_load("cpu")
WHY_NO_CUDA = _load_cuda()
# Holds what is registered from Python.
LIBRARY = torch.library.Library("torch_ops", "FRAGMENT")
