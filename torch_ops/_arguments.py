"""Brings arguments into the form of the schemas. Their values are checked in C++."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import torch
from torch import Tensor

from torch_ops._scalars import is_sequence, refuse_type, scalar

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


def _as_list(value: Any) -> list[Any]:
    if type(value) is int:
        return [value]
    return list(value) if is_sequence(value) else [value]


def pair(op: str, name: str, value: BroadcastingList2[int]) -> tuple[int, int]:
    """(height, width) from one int or two."""
    if not torch.jit.is_scripting():
        if type(value) is int:
            return value, value
        sizes = _as_list(value if is_sequence(value) else (value, value))
        for index, each in enumerate(sizes):
            if type(each) is not int:
                sizes[index] = scalar(op, name, "int", each)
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
        refuse_type(op, name, "a tensor or a list", value)
    return list(value), True
