"""Small pieces of ONNX graphs."""

import math
from collections.abc import Callable
from functools import reduce
from typing import Any, NoReturn, TypeVar

import torch
from onnxscript import ir
from onnxscript import opset18 as op

Value = Any  # a node's output in the graph being built
INT64, FLOAT, DOUBLE = ir.DataType.INT64, ir.DataType.FLOAT, ir.DataType.DOUBLE


_Translation = TypeVar("_Translation", bound=Callable[..., Value])
TRANSLATIONS: dict[Any, Callable[..., Value]] = {}


def translation(function: _Translation) -> _Translation:
    """Registers the function for the operator of the same name."""
    TRANSLATIONS[getattr(torch.ops.torch_ops, function.__name__).default] = function
    return function


def refuse(what: str) -> NoReturn:
    raise NotImplementedError(f"{what} has no exact equivalent in ONNX")


def constants(op_name: str, *values: Any) -> None:
    """Refuses an argument that varies with the input, where the graph needs a number."""
    if not all(isinstance(each, (int, float)) for each in values):
        refuse(f"{op_name} with a size or scale that depends on a dynamic shape")


def ints(*values: int | Value) -> Value:
    """A 1-D tensor from sizes that are constant or symbolic."""
    parts = [
        op.Constant(value_ints=[each])
        if isinstance(each, int)
        else op.Reshape(each, op.Constant(value_ints=[1]))
        for each in values
    ]
    return op.Concat(*parts, axis=0)


def size_of(tensor: Value, axis: int) -> Value:
    return op.Shape(tensor, start=axis, end=axis + 1)


def constant_like(number: float, tensor: Value) -> Value:
    return op.CastLike(op.Constant(value=ir.tensor(number, dtype=DOUBLE)), tensor)


def columns(table: Value, begin: int, end: int) -> Value:
    return op.Slice(table, ints(begin), ints(end), ints(1))


def scalar(value: int | Value) -> Value:
    return op.Squeeze(ints(value))


def counting_to(count: int | Value) -> Value:
    return op.Range(scalar(0), scalar(count), scalar(1))


def positions_of(mask: Value) -> Value:
    return op.Squeeze(op.NonZero(mask), ints(0))


def argsort(keys: Value, descending: bool) -> Value:
    """Stable. TopK may not be asked for nothing, so a key is added and dropped again."""
    padded = op.Pad(keys, ints(0, 1))
    order = op.TopK(padded, size_of(padded, 0), largest=int(descending))[1]
    return op.Gather(order, positions_of(op.Less(order, size_of(keys, 0))))


def is_finite(values: Value) -> Value:
    size = op.Abs(values)
    return op.Less(size, constant_like(math.inf, size))


def finite_rows(table: Value) -> Value:
    """`[K, 1]`, whether a row of `[K, 4]` floats holds neither NaN nor inf."""
    finite = is_finite(table)
    return reduce(op.And, (columns(finite, index, index + 1) for index in range(4)))


def working_type(tensor: Value) -> ir.DataType:
    return DOUBLE if tensor.dtype == DOUBLE else FLOAT
