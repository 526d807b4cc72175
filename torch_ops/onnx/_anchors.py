"""Anchors and suppression in ONNX."""

import math

from onnxscript import ir
from onnxscript import opset18 as op

from torch_ops.onnx._graph import (
    FLOAT,
    Value,
    columns,
    constant_like,
    ints,
    refuse,
    size_of,
    working_type,
)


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
        cells = op.Range(*(op.Squeeze(ints(each)) for each in (0, count, 1)))
        offsets = op.Mul(op.CastLike(cells, anchors), constant_like(stride, anchors))
        return op.Mul(
            op.Unsqueeze(offsets, ints(1, 2)),
            op.CastLike(op.Constant(value_floats=corners), anchors),
        )

    rows = op.Unsqueeze(shifts(height, stride_y, [0.0, 1.0, 0.0, 1.0]), ints(1))
    grid = op.Add(op.Add(rows, shifts(width, stride_x, [1.0, 0.0, 1.0, 0.0])), anchors)
    return op.Cast(op.Flatten(grid, axis=3), to=base.dtype)


def batched_nms(
    boxes: Value, scores: Value, groups: Value, threshold: float, max_output: int | None
) -> Value:
    if boxes.dtype == ir.DataType.DOUBLE:
        refuse("nms of float64 boxes")
    # Ranks stand in for the scores, which settles ties and NaN as the kernels do.
    scores = op.Cast(scores, to=working_type(scores))
    count = size_of(scores, 0)
    order = op.TopK(op.Where(op.IsNaN(scores), constant_like(-math.inf, scores), scores), count)[1]
    ranks = op.Unsqueeze(
        op.Cast(op.Range(op.Squeeze(count), op.Squeeze(ints(0)), op.Squeeze(ints(-1))), to=FLOAT),
        ints(0),
    )
    if groups is not None:
        groups = op.Gather(groups, order)
        member = op.Equal(op.Unsqueeze(op.Unique(groups)[0], ints(1)), groups)
        ranks = op.Where(member, ranks, constant_like(0, ranks))
    # ONNX would turn an inverted box around, where it should touch nothing.
    boxes = op.Cast(op.Gather(boxes, order), to=FLOAT)
    corner = columns(boxes, 0, 2)
    boxes = op.Concat(corner, op.Max(corner, columns(boxes, 2, 4)), axis=1)
    limit = count if max_output is None else ints(max_output)
    selected = op.NonMaxSuppression(
        op.Unsqueeze(boxes, ints(0)),
        op.Unsqueeze(ranks, ints(0)),
        op.Min(limit, count),
        constant_like(threshold, ranks),
        constant_like(0.5, ranks),
    )
    kept = op.Squeeze(columns(selected, 2, 3), ints(1))
    return op.Gather(order, op.TopK(kept, op.Min(limit, size_of(kept, 0)), largest=0)[0])


def nms(boxes: Value, scores: Value, threshold: float, max_output: int | None) -> Value:
    return batched_nms(boxes, scores, None, threshold, max_output)
