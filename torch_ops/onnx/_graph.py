"""Small pieces of ONNX graphs."""

from typing import Any, NoReturn

from onnxscript import ir
from onnxscript import opset18 as op

Value = Any  # a node's output in the graph being built
INT64, FLOAT = ir.DataType.INT64, ir.DataType.FLOAT


def refuse(what: str) -> NoReturn:
    raise NotImplementedError(f"{what} has no exact equivalent in ONNX")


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
    return op.CastLike(op.Constant(value=ir.tensor(number, dtype=ir.DataType.DOUBLE)), tensor)


def columns(table: Value, begin: int, end: int) -> Value:
    return op.Slice(table, ints(begin), ints(end), ints(1))


def working_type(tensor: Value) -> ir.DataType:
    return ir.DataType.DOUBLE if tensor.dtype == ir.DataType.DOUBLE else FLOAT
