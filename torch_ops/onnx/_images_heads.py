"""Masks and keypoints in ONNX."""

import math
from functools import partial

from onnxscript import ir
from onnxscript import opset18 as op

from torch_ops.onnx._graph import (
    DOUBLE,
    FLOAT,
    INT64,
    Value,
    columns,
    constant_like,
    constants,
    counting_to,
    finite_rows,
    ints,
    scalar,
    size_of,
    translation,
    working_type,
)
from torch_ops.onnx._images import interpolated, resized, source_positions
from torch_ops.onnx._images_loop import map_rows

# A heatmap is enlarged by this factor at most. In a larger box, pixels are skipped.
_MAX_ENLARGEMENT = 64


def _table(boxes: Value, dtype: ir.DataType) -> Value:
    # The Reshape is for torch.tensor([]).
    return op.Reshape(op.Cast(boxes, to=dtype), ints(-1, 4))


def _tamed(boxes: Value) -> tuple[Value, Value]:
    """Finite boxes of a bounded size, and `[K, 1]` to add to results: NaN for the others, or 0."""
    table = _table(boxes, working_type(boxes))
    is_finite, number = finite_rows(table), partial(constant_like, tensor=table)
    tamed = op.Clip(op.Where(is_finite, table, number(0)), number(-1e30), number(1e30))
    return tamed, op.Where(is_finite, number(0), number(math.nan))


def _sides(boxes: Value, axis: int) -> tuple[Value, Value]:
    """Where boxes start and end along x (0) or y (1), as `[K, 1]` each."""
    return columns(boxes, axis, axis + 1), columns(boxes, axis + 2, axis + 3)


def _is_between(start: Value, end: Value, size: Value) -> Value:
    """`[K, size]`, from float64 `[K, 1]`."""
    pixels = op.Cast(counting_to(size), to=DOUBLE)
    return op.And(op.LessOrEqual(start, pixels), op.Less(pixels, end))


def _nearest(masks: Value, size: Value, axis: int) -> Value:
    source = size_of(masks, axis)
    scale = op.Div(op.Cast(source, to=FLOAT), op.Cast(ints(size), to=FLOAT))
    places = op.Cast(op.Mul(op.Cast(counting_to(size), to=FLOAT), scale), to=INT64)
    return op.Gather(masks, op.Min(places, op.Sub(source, ints(1))), axis=axis)


@translation
def resize_masks(
    masks: Value, height: Value, width: Value, mode: str, threshold: float, boxes: Value | None
) -> Value:
    constants("resize_masks", threshold)
    if mode == "nearest":
        result = _nearest(_nearest(masks, width, 2), height, 1)
    else:
        batch = op.Unsqueeze(op.Cast(masks, to=working_type(masks)), ints(1))
        size = ints(height, width)
        values = (
            interpolated(batch, size, DOUBLE) if masks.dtype == DOUBLE else resized(batch, size)
        )
        values = op.Squeeze(values, ints(1))
        result = op.Greater(values, constant_like(threshold, values))
    if boxes is None:
        return result
    table = _table(boxes, DOUBLE)
    is_inside = op.And(
        op.Unsqueeze(_is_between(*_sides(table, 1), height), ints(2)),
        op.Unsqueeze(_is_between(*_sides(table, 0), width), ints(1)),
    )
    if mode == "bilinear" or masks.dtype == ir.DataType.BOOL:
        return op.And(result, is_inside)
    # ONNX Runtime's Where takes few types.
    wide = op.Cast(result, to=working_type(masks) if masks.dtype.is_floating_point() else INT64)
    return op.Cast(op.Where(is_inside, wide, constant_like(0, wide)), to=masks.dtype)


def _paste_weights(masks: Value, boxes: Value, axis: int, size: Value) -> Value:
    """`[K, size, the masks' size]` along x (0) or y (1), with the geometry of paste/geometry.h."""
    real, (start, end) = working_type(masks), _sides(boxes, axis)
    bordered = [op.Cast(op.Add(size_of(masks, 3 - each), ints(2)), to=DOUBLE) for each in (0, 1)]
    growth = op.CastLike(op.Div(bordered[0], op.Cast(size_of(masks, 3), to=DOUBLE)), boxes)
    half = op.Mul(op.Mul(op.Sub(end, start), constant_like(0.5, boxes)), growth)
    centre = op.Mul(op.Add(end, start), constant_like(0.5, boxes))
    edges = (op.Cast(each(centre, half), to=DOUBLE) for each in (op.Sub, op.Add))
    first, last = (op.Mul(op.Sign(edge), op.Floor(op.Abs(edge))) for edge in edges)
    stop = op.Add(last, constant_like(1, last))

    length = op.Cast(op.Max(op.Sub(stop, first), constant_like(1, stop)), to=real)
    number = partial(constant_like, tensor=length)
    scale = op.Div(op.Cast(bordered[axis], to=real), length)
    offsets = op.Cast(op.Sub(op.Cast(counting_to(size), to=DOUBLE), first), to=real)
    positions = op.Sub(op.Mul(scale, op.Add(offsets, number(0.5))), number(0.5))
    # The border is at 0, so pixels outside the box get no weight there.
    positions = op.Where(_is_between(first, stop, size), positions, number(0))
    pixels = op.Add(op.Cast(counting_to(size_of(masks, 3 - axis)), to=real), number(1))
    distances = op.Abs(op.Sub(op.Unsqueeze(positions, ints(2)), pixels))
    return op.Max(op.Sub(number(1), distances), number(0))


@translation
def paste_masks(
    masks: Value,
    boxes: Value,
    height: Value,
    width: Value,
    threshold: float | None,
    torchvision_backward: bool = False,
) -> Value:
    table, spoiler = _tamed(boxes)
    values = op.Cast(op.Squeeze(masks, ints(1)), to=working_type(masks))
    values = op.Add(values, op.Unsqueeze(op.CastLike(spoiler, values), ints(2)))
    across = op.Transpose(_paste_weights(masks, table, 0, width), perm=[0, 2, 1])
    pasted = op.MatMul(_paste_weights(masks, table, 1, height), op.MatMul(values, across))
    pasted = op.Unsqueeze(pasted, ints(1))
    if threshold is None:
        return op.Cast(pasted, to=masks.dtype)
    constants("paste_masks", threshold)
    return op.Greater(pasted, constant_like(threshold, pasted))


def _cubic_weights(count: Value, nodes: Value, real: ir.DataType) -> tuple[Value, Value]:
    """Which of `count` enlarged pixels are tried, and the nodes' weights in each."""
    most = op.Mul(nodes, ints(_MAX_ENLARGEMENT))
    step = op.Div(op.Add(count, op.Sub(most, ints(1))), most)
    pixels = op.Range(scalar(0), scalar(count), scalar(step))
    positions = op.Cast(
        source_positions(op.Unsqueeze(pixels, ints(1)), nodes, count, real), to=DOUBLE
    )
    number = partial(constant_like, tensor=positions)
    taps = op.Range(scalar(-2), scalar(op.Add(nodes, ints(2))), scalar(1))
    distance = op.Min(op.Abs(op.Sub(positions, op.Cast(taps, to=DOUBLE))), number(2))

    def polynomial(*coefficients: float) -> Value:
        total = number(coefficients[0])
        for each in coefficients[1:]:
            total = op.Add(op.Mul(total, distance), number(each))
        return total

    inner, outer = polynomial(1.25, -2.25, 0, 1), polynomial(-0.75, 3.75, -6, 3)
    weights = op.Where(op.Less(distance, number(1)), inner, outer)
    # Taps past an end read the node at that end.
    read = op.Unsqueeze(op.Min(op.Max(taps, ints(0)), op.Sub(nodes, ints(1))), ints(1))
    folded = op.MatMul(weights, op.Cast(op.Equal(read, counting_to(nodes)), to=DOUBLE))
    return pixels, op.Cast(folded, to=real)


@translation
def heatmaps_to_keypoints(maps: Value, rois: Value) -> tuple[Value, Value]:
    real, (table, spoiler) = working_type(maps), _tamed(rois)
    origins = columns(table, 0, 2)
    lengths = op.Max(op.Sub(columns(table, 2, 4), origins), constant_like(1, table))
    counts = op.Min(op.Ceil(lengths), constant_like(2**23, table))

    def peaks(heatmaps: Value, size: Value) -> Value:
        """`[P, 3]` as (column, row, maximum)."""
        size = op.Max(size, ints(1))
        xs, across = _cubic_weights(op.Gather(size, ints(0)), size_of(maps, 3), real)
        ys, down = _cubic_weights(op.Gather(size, ints(1)), size_of(maps, 2), real)
        enlarged = op.MatMul(down, op.MatMul(heatmaps, op.Transpose(across)))
        of_rows = op.ReduceMax(enlarged, ints(2), keepdims=0)
        row = op.ArgMax(of_rows, axis=1)
        line = op.GatherND(enlarged, row, batch_dims=1)
        column = op.ArgMax(line, axis=1)
        places = op.Concat(op.Gather(xs, column), op.Gather(ys, row), axis=1)
        return op.Concat(op.Cast(places, to=real), op.GatherElements(line, column, axis=1), axis=1)

    values = op.Cast(maps, to=real)
    found = map_rows(peaks, [values, op.Cast(counts, to=INT64)], real)
    origins, pixel_sizes, spoiler = (
        op.Unsqueeze(op.Cast(each, to=FLOAT), ints(1))
        for each in (origins, op.Div(lengths, counts), spoiler)
    )
    found = op.Cast(found, to=FLOAT)
    centres = op.Add(op.Slice(found, ints(0), ints(2), ints(2)), constant_like(0.5, found))
    points = op.Add(op.Mul(centres, pixel_sizes), origins)
    # ONNX leaves a maximum over NaN undefined.
    zeros = op.Cast(op.ReduceSum(op.Sub(values, values), ints(2, 3), keepdims=0), to=FLOAT)
    scores = op.Add(op.Slice(found, ints(2), ints(3), ints(2)), op.Unsqueeze(zeros, ints(2)))
    points = op.Concat(points, op.Expand(constant_like(1, found), op.Shape(scores)), axis=2)
    return op.Add(points, spoiler), op.Squeeze(op.Add(scores, spoiler), ints(2))
