"""Turns numbers as people pass them into Python's own, without losing a fraction or a gradient."""

from numbers import Integral, Real
from typing import Any, NoReturn

import torch
from torch import Tensor

from torch_ops._torch import break_graph, carries_gradient

# By the names that schemas use.
_EXPECTED = {"int": "an int", "float": "a number", "bool": "a bool"}


def refuse_type(op: str, name: str, expected: str, value: Any) -> NoReturn:
    if isinstance(value, Tensor):
        got = f"a {value.dtype} tensor of shape {list(value.shape)}"
    elif hasattr(value, "dtype") and hasattr(value, "shape"):
        got = f"NumPy's {value.dtype} of shape {list(value.shape)}"
    else:
        got = f"{type(value).__module__}.{type(value).__name__}".removeprefix("builtins.")
    raise TypeError(f"{op}: {name} must be {expected}; got {got}")


def is_sequence(value: Any) -> bool:
    if isinstance(value, (list, tuple)):
        return True
    # torch.compile cannot ask a symbolic number for an attribute.
    return not isinstance(value, (int, float)) and getattr(value, "ndim", 0) > 0


def _read(op: str, name: str, value: Any) -> Any:
    # torch.compile treats NumPy's numbers as tensors, and a graph cannot pass one as a number.
    if torch.compiler.is_dynamo_compiling():
        break_graph(f"{op}: {name} must be a Python number for the call to be in one graph")
    return value.item()


def scalar(op: str, name: str, kind: str, value: Any) -> Any:
    """`value` as an "int", "float" or "bool". A size that is symbolic or traced stays so."""
    number = value
    if isinstance(value, Tensor):
        fractional = value.is_floating_point() and kind != "float"
        if value.shape.numel() != 1 or value.is_complex() or fractional:
            refuse_type(op, name, _EXPECTED[kind], value)
        if carries_gradient(value):
            raise TypeError(
                f"{op}: {name} must be a constant, since it gets no gradient; "
                "got a tensor that needs one"
            )
        if torch.jit.is_tracing():
            return value
        number = _read(op, name, value)
    elif not isinstance(value, (int, float)) and getattr(value, "ndim", None) == 0:  # NumPy's
        number = _read(op, name, value)

    if isinstance(number, (int, torch.SymInt, torch.SymBool)) and kind == "int":
        return number
    if isinstance(number, (int, torch.SymInt, torch.SymBool, Integral)):
        return {"int": int, "float": float, "bool": bool}[kind](number)
    if isinstance(number, (float, torch.SymFloat, Real)) and kind == "float":
        return float(number)
    refuse_type(op, name, _EXPECTED[kind], value)


@torch.enable_grad()
def setting(module: object, name: str, kind: str, value: Any) -> Any:
    """`scalar` for a module to keep. An "ints" setting may also be a sequence."""
    op = type(module).__name__
    if kind != "ints" or not is_sequence(value):
        return scalar(op, name, kind.removesuffix("s"), value)
    items = [scalar(op, f"each item of {name}", "int", each) for each in value]
    return tuple(items) if isinstance(value, tuple) else items
