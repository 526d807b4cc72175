"""Brings arguments into the form of the schemas. Their values are checked in C++."""

from collections.abc import Sequence
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import torch
from torch import Tensor

# Python callers may pass any sequence. TorchScript needs the forms spelled out.
if TYPE_CHECKING:
    _T = TypeVar("_T")
    BroadcastingList2: TypeAlias = _T | Sequence[_T]
    Ints: TypeAlias = int | Sequence[int]
    Numbers: TypeAlias = float | Sequence[float]
else:
    from torch.jit.annotations import BroadcastingList2 as BroadcastingList2

    Ints = int | list[int] | tuple[int, int] | tuple[int, int, int] | tuple[int, int, int, int]
    Numbers = int | float | list[int] | list[float] | tuple[int, int]

# Sizes are tensors while tracing.
_INTEGERS = (int, torch.SymInt, Integral, Tensor)
_KINDS: dict[str, tuple[str, tuple[type, ...]]] = {
    "TensorType": ("a tensor", (Tensor,)),
    "IntType": ("an int", _INTEGERS),
    "SymIntType": ("an int", _INTEGERS),
    "FloatType": ("a number", (*_INTEGERS, Real, torch.SymFloat)),
    "BoolType": ("a bool", _INTEGERS),
    "StringType": ("a string", (str,)),
}


def _check_type(op: str, name: str, schema_type: Any, value: Any) -> None:
    if schema_type.kind() == "OptionalType":
        if value is not None:
            _check_type(op, name, schema_type.getElementType(), value)
    elif schema_type.kind() == "ListType":
        for each in value if isinstance(value, (list, tuple)) else [value]:
            _check_type(op, f"each item of {name}", schema_type.getElementType(), each)
    elif not isinstance(value, torch.dtype):  # schemas call a dtype an int
        expected, types = _KINDS[schema_type.kind()]
        if not isinstance(value, types):
            raise TypeError(
                f"{op}: {name} must be {expected}; got {type(value).__name__}"
            ) from None
        if isinstance(value, int) and not -(2**63) <= value < 2**63:
            raise ValueError(f"{op}: {name} must fit 64 bits; got {value}") from None


def check_types(schema: torch.FunctionSchema, arguments: tuple[Any, ...]) -> None:
    """Explains a failed call, if the cause was an argument of the wrong kind."""
    op = schema.name.removeprefix("torch_ops::")
    for parameter, value in zip(schema.arguments, arguments, strict=False):
        _check_type(op, parameter.name, parameter.type, value)


def _is_sequence(value: Any) -> bool:
    return isinstance(value, (list, tuple)) or getattr(value, "ndim", 0) > 0


def _as_list(value: Any) -> list[Any]:
    return list(value) if _is_sequence(value) else [value]


def pair(op: str, name: str, value: BroadcastingList2[int]) -> tuple[int, int]:
    """(height, width) from one int or two."""
    if not torch.jit.is_scripting():
        if type(value) is int:
            return value, value
        sizes = _as_list(value if _is_sequence(value) else (value, value))
        if not all(isinstance(each, _INTEGERS) for each in sizes):
            raise TypeError(f"{op}: {name} must be one int or (height, width); got {value}")
    else:
        sizes = int_list(value)
    if len(sizes) != 2:
        raise ValueError(f"{op}: {name} must be one int or (height, width); got {value}")
    return sizes[0], sizes[1]


def int_list(value: Ints) -> list[int]:
    """A list from one int or several."""
    if not torch.jit.is_scripting():
        return _as_list(value)
    if isinstance(value, int):
        return [value]
    if torch.jit.isinstance(value, list[int]):
        return list(value)
    if torch.jit.isinstance(value, tuple[int, int]):
        return list(value)
    if torch.jit.isinstance(value, tuple[int, int, int]):
        return list(value)
    return list(value)


def number_list(value: Numbers) -> list[float]:
    """A list from one number or several."""
    if not torch.jit.is_scripting():
        return _as_list(value)
    if isinstance(value, int):
        return [float(value)]
    if isinstance(value, float):
        return [value]
    if torch.jit.isinstance(value, list[float]):
        return list(value)
    return [float(each) for each in int_list(value)]  # type: ignore[arg-type]


def tensor_list(op: str, name: str, value: Tensor | list[Tensor]) -> tuple[list[Tensor], bool]:
    """The tensors of an argument that is one tensor or several, and whether it was a list."""
    if isinstance(value, Tensor):
        return [value], False
    if not torch.jit.is_scripting() and not isinstance(value, (list, tuple)):
        raise TypeError(f"{op}: {name} must be a tensor or a list; got {type(value).__name__}")
    return list(value), True
