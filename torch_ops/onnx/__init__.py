"""Translates the operators to standard ONNX ones, for `torch.onnx.export`. Needs onnxscript."""

import pkgutil
from collections.abc import Callable
from importlib import import_module
from typing import Any

from torch_ops.onnx._graph import TRANSLATIONS


def translation_table() -> dict[Any, Callable[..., Any]]:
    """The `custom_translation_table` for `torch.onnx.export`, at opset 18 or later."""
    for family in pkgutil.iter_modules(__path__):
        import_module(f"{__name__}.{family.name}")
    return dict(TRANSLATIONS)
