"""Loads the native libraries."""

from importlib.util import find_spec

import torch


def library_path() -> str:
    """The library that defines every operator, for a C++ program to load."""
    spec = find_spec("torch_ops._C")
    if spec is None or spec.origin is None:
        raise ImportError(
            "torch_ops: this copy has no native library. Build it with `make build`, "
            "or import the installed package from outside the source tree."
        )
    return spec.origin


torch.ops.load_library(library_path())
