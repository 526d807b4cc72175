"""Resizing and cropping images in ONNX."""

from collections.abc import Sequence
from functools import partial, reduce

import torch
from onnxscript import ir
from onnxscript import opset18 as op

from torch_ops.onnx._graph import (
    DOUBLE,
    INT64,
    Value,
    constant_like,
    constants,
    counting_to,
    ints,
    refuse,
    scalar,
    size_of,
    translation,
    working_type,
)
from torch_ops.onnx._images_loop import at_least_one, map_rows
from torch_ops.onnx._region_pool import read_regions

_UINT8 = ir.DataType.UINT8
_RESULT_TYPES = {
    "float32": ir.DataType.FLOAT,
    "float64": DOUBLE,
    "float16": ir.DataType.FLOAT16,
    "bfloat16": ir.DataType.BFLOAT16,
    "uint8": _UINT8,
}
Numbers = Sequence[float] | None


def _per_channel(numbers: Sequence[float], like: Value) -> Value:
    constants("a mean, std or fill", *numbers)
    table = ir.tensor([[[float(each)]] for each in numbers], dtype=DOUBLE)
    return op.CastLike(op.Constant(value=table), like)


def _normalised(values: Value, image: Value, mean: Numbers, std: Numbers, dtype_name: str) -> Value:
    """From the units of `image` to those of the result."""
    if dtype_name == "uint8":
        return op.Floor(op.Add(values, constant_like(0.5, values)))
    full_scale = 255 if image.dtype == _UINT8 else 1
    if mean:
        values = op.Sub(values, _per_channel([each * full_scale for each in mean], values))
    if std or full_scale != 1:
        values = op.Div(values, _per_channel([each * full_scale for each in std or [1]], values))
    return values


def _as_batches(images: Sequence[Value], are_listed: bool) -> list[Value]:
    return [op.Unsqueeze(each, ints(0)) if are_listed else each for each in images]


def _fitted(batch: Value, canvas: Value) -> Value:
    sides = op.Cast(op.Shape(batch, start=2), to=DOUBLE)
    ratio = op.ReduceMin(op.Div(op.Cast(canvas, to=DOUBLE), sides))
    return op.Max(op.Cast(op.Round(op.Mul(sides, ratio)), to=INT64), ints(1))


def source_positions(pixels: Value, source: Value, target: Value, real: ir.DataType) -> Value:
    """Where pixels of a resized axis lie on the source, rounded as F.interpolate has them."""
    scale = op.Cast(op.Div(op.Cast(source, to=real), op.Cast(target, to=real)), to=DOUBLE)
    half = constant_like(0.5, scale)
    return op.Cast(op.Sub(op.Mul(scale, op.Add(op.Cast(pixels, to=DOUBLE), half)), half), to=real)


def interpolated(batch: Value, size: Value, real: ir.DataType) -> Value:
    """`[N, C, H, W]`, bilinearly and as F.interpolate rounds. It gathers rows, which is quick."""
    for axis in range(2):
        source, target = size_of(batch, 2), op.Gather(size, ints(axis))
        positions = source_positions(counting_to(target), source, target, real)
        positions = op.Max(positions, constant_like(0, positions))
        first = op.Cast(positions, to=INT64)
        second = op.Min(op.Add(first, ints(1)), op.Sub(source, ints(1)))
        share = op.Unsqueeze(op.Sub(positions, op.Floor(positions)), ints(1))
        blended = op.Add(
            op.Mul(op.Gather(batch, first, axis=2), op.Sub(constant_like(1, share), share)),
            op.Mul(op.Gather(batch, second, axis=2), share),
        )
        batch = op.Transpose(blended, perm=[0, 1, 3, 2])
    return batch


def resized(batch: Value, size: Value, antialias: bool = False) -> Value:
    """The same by Resize, which takes only float32 and rounds its positions otherwise."""
    count, batch = size_of(batch, 0), at_least_one(batch)  # it takes nothing empty either
    shape = op.Concat(op.Shape(batch, end=2), op.Max(size, ints(1)), axis=0)
    options = {"antialias": int(antialias), "exclude_outside": int(antialias)}
    result = op.Resize(batch, None, None, shape, mode="linear", **options)
    return op.Slice(result, ints(0, 0, 0), op.Concat(count, size, axis=0), ints(0, 2, 3))


@translation
def resize_batch(
    images: Sequence[Value],
    are_listed: bool,
    height: Value,
    width: Value,
    sizes: Sequence[Value] | None,
    center: bool,
    fill: Numbers,
    mean: Numbers,
    std: Numbers,
    antialias: bool,
    flip_channels: bool,
    dtype: torch.dtype,
    channels_last: bool,
    dtype_name: str,
) -> tuple[Value, Value]:
    real = working_type(images[0])
    if antialias and real == DOUBLE:
        refuse("resize_batch of float64 images with antialias")
    canvas, batches = ints(height, width), _as_batches(images, are_listed)
    if sizes and not are_listed:
        batches = [op.Slice(images[0], ints(i), ints(i + 1)) for i in range(len(sizes) // 2)]
    results, placements = [], []
    for index, batch in enumerate(batches):
        size = ints(*sizes[2 * index : 2 * index + 2]) if sizes else _fitted(batch, canvas)
        spare = op.Sub(canvas, size)
        before = op.Div(spare, ints(2)) if center else ints(0, 0)
        margins = op.Concat(before, op.Sub(spare, before), axis=0)
        pad = partial(op.Pad, pads=margins, axes=ints(2, 3))

        values = op.Cast(batch, to=real)
        values = resized(values, size, True) if antialias else interpolated(values, size, real)
        if flip_channels:
            values = op.Slice(values, ints(-1), ints(-(2**62)), ints(1), ints(-1))
        result = pad(_normalised(values, images[0], mean, std, dtype_name))
        if fill:
            window = op.Expand(constant_like(1, values), op.Concat(ints(1, 1), size, axis=0))
            border = _normalised(_per_channel(fill, values), images[0], mean, std, dtype_name)
            result = op.Where(op.Cast(pad(window), to=ir.DataType.BOOL), result, border)
        results.append(result)
        corners = op.Gather(op.Concat(before, op.Add(before, size), axis=0), ints(1, 0, 3, 2))
        placements.append(op.Expand(corners, ints(size_of(batch, 0), 4)))
    return (
        op.Cast(op.Concat(*results, axis=0), to=_RESULT_TYPES[dtype_name]),
        op.Cast(op.Concat(*placements, axis=0), to=ir.DataType.FLOAT),
    )


def _crop_weights(
    start: Value, end: Value, bins: Value, size: Value, antialias: bool
) -> tuple[Value, Value, Value]:
    """The range of pixels under a box, and their weights in its bins, as ResizeSampler has them."""
    number = partial(constant_like, tensor=start)
    one, half = number(1), number(0.5)
    step = op.Div(op.Sub(end, start), op.Cast(ints(bins), to=DOUBLE))
    radius = op.Max(step, one) if antialias else one
    places = op.Add(op.Cast(op.Unsqueeze(counting_to(bins), ints(1)), to=DOUBLE), half)
    centre = op.Sub(op.Add(start, op.Mul(step, places)), half)
    low, high = op.Floor(start), op.Ceil(end)
    first = op.Max(op.Add(op.Floor(op.Sub(centre, radius)), one), low)
    last = op.Sub(op.Min(op.Ceil(op.Add(centre, radius)), high), one)
    peak = op.Min(op.Max(op.Floor(centre), op.Sub(first, one)), last)

    def weight(pixel: Value) -> Value:
        return op.Sub(radius, op.Abs(op.Sub(pixel, centre)))

    def series(first: Value, last: Value) -> Value:
        return op.Mul(op.Add(op.Sub(last, first), one), weight(op.Mul(op.Add(first, last), half)))

    total = op.Add(series(first, peak), series(op.Add(peak, one), last))
    limit = op.Cast(size, to=DOUBLE)
    begin = op.Min(op.Max(low, number(0)), op.Sub(limit, one))
    stop = op.Min(op.Max(high, op.Add(begin, one)), limit)
    begin, stop = op.Cast(begin, to=INT64), op.Cast(stop, to=INT64)
    pixels = op.Cast(op.Range(scalar(begin), scalar(stop), scalar(1)), to=DOUBLE)
    counts = op.And(
        op.And(op.Greater(step, number(0)), op.Greater(total, number(0))),
        op.And(op.GreaterOrEqual(pixels, first), op.LessOrEqual(pixels, last)),
    )
    return begin, stop, op.Where(counts, op.Div(weight(pixels), total), number(0))


def _stacked(batches: list[Value]) -> Value:
    """Padded to one size, which changes nothing: what lies outside an image counts as zeros."""
    sides = [op.Shape(each, start=2) for each in batches]
    largest = reduce(op.Max, sides)
    margins = [op.Concat(ints(0, 0), op.Sub(largest, each), axis=0) for each in sides]
    return op.Concat(*map(partial(op.Pad, axes=ints(2, 3)), batches, margins), axis=0)


@translation
def resized_crops(
    images: Sequence[Value],
    are_listed: bool,
    boxes: Sequence[Value],
    per_image: bool,
    height: Value,
    width: Value,
    mean: Numbers,
    std: Numbers,
    antialias: bool,
    dtype: torch.dtype,
    channels_last: bool,
    dtype_name: str,
) -> Value:
    real = working_type(images[0])
    batch = _stacked([op.Cast(each, to=real) for each in _as_batches(images, are_listed)])
    batch.dtype = real
    regions = read_regions(batch, boxes, per_image, None)
    source = at_least_one(batch)
    corners = op.Cast(regions.corners, to=DOUBLE)
    corners = op.Clip(corners, constant_like(-1e30, corners), constant_like(1e30, corners))

    def crop(box: Value, index: Value) -> Value:
        x1, y1, x2, y2 = (op.Gather(box, ints(column)) for column in range(4))
        top, bottom, down = _crop_weights(y1, y2, height, size_of(batch, 2), antialias)
        left, right, across = _crop_weights(x1, x2, width, size_of(batch, 3), antialias)
        begins, ends = ints(index, top, left), ints(op.Add(index, scalar(1)), bottom, right)
        window = op.Squeeze(op.Slice(source, begins, ends, ints(0, 2, 3)), ints(0))
        rows = op.MatMul(op.Cast(down, to=real), window)
        return op.MatMul(rows, op.Transpose(op.Cast(across, to=real)))

    crops = map_rows(crop, [corners, regions.images], real)
    crops = regions.finish(_normalised(crops, images[0], mean, std, dtype_name), batch)
    if dtype_name == "uint8":
        crops = op.Where(op.IsNaN(crops), constant_like(0, crops), crops)
    return op.Cast(crops, to=_RESULT_TYPES[dtype_name])
