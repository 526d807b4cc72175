"""Anchors in ONNX."""

from onnxscript import opset18 as op

from torch_ops.onnx._graph import (
    Value,
    constant_like,
    counting_to,
    ints,
    refuse,
    translation,
    working_type,
)


@translation
def grid_anchors(
    base: Value,
    height: Value,
    width: Value,
    stride_y: float,
    stride_x: float,
    quant_scale: float | None,
) -> Value:
    if quant_scale is not None:
        refuse("grid_anchors with quant_scale")
    anchors = op.Cast(base, to=working_type(base))

    def shifts(count: Value, stride: float, corners: list[float]) -> Value:
        offsets = op.Mul(op.CastLike(counting_to(count), anchors), constant_like(stride, anchors))
        return op.Mul(
            op.Unsqueeze(offsets, ints(1, 2)),
            op.CastLike(op.Constant(value_floats=corners), anchors),
        )

    rows = op.Unsqueeze(shifts(height, stride_y, [0.0, 1.0, 0.0, 1.0]), ints(1))
    grid = op.Add(op.Add(rows, shifts(width, stride_x, [1.0, 0.0, 1.0, 0.0])), anchors)
    return op.Cast(op.Flatten(grid, axis=3), to=base.dtype)
