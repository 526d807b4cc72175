"""Sizes such as `int(height * scale)`.

Python computes them in float64 and the exporter in float32, which can make them differ by one.
"""

import math

from onnxscript import opset18 as op

from torch_ops.onnx._graph import DOUBLE, INT64, TRANSLATIONS, Value

_ARITHMETIC = ("Add", "Sub", "Mul", "Min", "Max", "Neg")


def _in_float64(number: Value) -> Value:
    node = number.producer()
    if node is not None and node.op_type == "Cast" and node.attributes["to"].value != INT64:
        return _in_float64(node.inputs[0])
    if node is not None and node.op_type in (*_ARITHMETIC, "Div") and number.dtype != INT64:
        return getattr(op, node.op_type)(*map(_in_float64, node.inputs))
    return op.Cast(number, to=DOUBLE)


def _truncated(number: Value) -> Value:
    return op.Cast(_in_float64(number), to=INT64)


TRANSLATIONS[math.trunc] = _truncated
