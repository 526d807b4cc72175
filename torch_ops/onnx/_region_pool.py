"""Region pooling in ONNX."""

import math
from collections.abc import Sequence
from functools import partial

from onnxscript import ir
from onnxscript import opset18 as op

from torch_ops.onnx._graph import (
    FLOAT,
    INT64,
    Value,
    columns,
    constant_like,
    ints,
    refuse,
    size_of,
    working_type,
)


def _regions(
    boxes: Sequence[Value], per_image: bool, indices: Value | None, dtype: ir.DataType
) -> tuple[Value, Value]:
    """`[K, 4]` corners and `[K]` image indices, from any form of boxes."""
    tables = [op.Cast(each, to=dtype) for each in boxes]
    if per_image:
        images = [op.Expand(ints(image), size_of(each, 0)) for image, each in enumerate(tables)]
        return op.Concat(*tables, axis=0), op.Concat(*images, axis=0)
    if indices is None:
        indices = op.Squeeze(columns(tables[0], 0, 1), ints(1))
        return columns(tables[0], 1, 5), op.Cast(indices, to=INT64)
    return tables[0], op.Cast(indices, to=INT64)


def _finish_pooling(pooled: Value, images: Value, input: Value) -> Value:
    """Zeroes the padding rows, and returns to the input's type."""
    valid = op.Unsqueeze(op.GreaterOrEqual(images, ints(0)), ints(1, 2, 3))
    pooled = op.Where(valid, pooled, constant_like(0, pooled))
    return op.Cast(pooled, to=input.dtype if input.dtype.is_floating_point() else FLOAT)


def _align(
    input: Value,
    corners: Value,
    images: Value,
    size: tuple[int, int],
    scale: float,
    ratio: int,
    aligned: bool,
    mode: str,
) -> Value:
    return op.RoiAlign(
        op.Cast(input, to=working_type(input)),
        corners,
        op.Max(images, ints(0)),
        coordinate_transformation_mode="half_pixel" if aligned else "output_half_pixel",
        mode=mode,
        output_height=size[0],
        output_width=size[1],
        sampling_ratio=max(ratio, 0),
        spatial_scale=float(scale),
    )


def roi_align(
    input: Value,
    boxes: Sequence[Value],
    per_image: bool,
    indices: Value,
    height: int,
    width: int,
    scale: float,
    ratio: int,
    aligned: bool,
    mode: str,
    channels_last: bool,
) -> Value:
    if mode == "max":
        refuse("roi_align in mode 'max' (ONNX's maximum is mode 'onnx_max')")
    corners, images = _regions(boxes, per_image, indices, working_type(input))
    pooled = _align(
        input, corners, images, (height, width), scale, ratio, aligned, mode.removeprefix("onnx_")
    )
    return _finish_pooling(pooled, images, input)


def roi_pool(
    input: Value,
    boxes: Sequence[Value],
    per_image: bool,
    indices: Value,
    height: int,
    width: int,
    scale: float,
    mode: str,
    channels_last: bool,
) -> Value:
    if mode != "max":
        refuse(f"roi_pool in mode {mode!r}")
    dtype = working_type(input)
    corners, images = _regions(boxes, per_image, indices, dtype)
    first_column = op.Cast(op.Unsqueeze(op.Max(images, ints(0)), ints(1)), to=dtype)
    rois = op.Concat(first_column, corners, axis=1)
    pooled = op.MaxRoiPool(
        op.Cast(input, to=dtype), rois, pooled_shape=[height, width], spatial_scale=float(scale)
    )
    return _finish_pooling(pooled, images, input)


def multiscale_roi_align(
    features: Sequence[Value],
    boxes: Sequence[Value],
    per_image: bool,
    height: int,
    width: int,
    scales: Sequence[float],
    ratio: int,
    aligned: bool,
    canonical_scale: float,
    canonical_level: float,
    channels_last: bool,
) -> Value:
    corners, images = _regions(boxes, per_image, None, working_type(features[0]))
    number = partial(constant_like, tensor=corners)
    area = op.ReduceProd(op.Sub(columns(corners, 2, 4), columns(corners, 0, 2)), ints(1))
    size = op.Div(op.Sqrt(op.Max(area, number(1e-30))), number(canonical_scale))
    octaves = op.Div(op.Log(size), number(math.log(2)))
    wanted = op.Floor(op.Add(op.Add(number(canonical_level), octaves), number(1e-6)))
    finest_first = sorted(range(len(scales)), key=lambda index: -scales[index])
    levels = op.CastLike(
        op.Constant(value_floats=[-math.log2(scales[i]) for i in finest_first]), corners
    )
    nearest = op.ArgMin(op.Abs(op.Sub(wanted, levels)), axis=1, keepdims=0)

    parts, rows = [], []
    for position, index in enumerate(finest_first):
        rows.append(op.Squeeze(op.NonZero(op.Equal(nearest, ints(position))), ints(0)))
        chosen = op.Gather(corners, rows[-1]), op.Gather(images, rows[-1])
        parts.append(
            _align(features[index], *chosen, (height, width), scales[index], ratio, aligned, "avg")
        )
    order = op.TopK(op.Concat(*rows, axis=0), size_of(corners, 0), largest=0)[1]
    return _finish_pooling(op.Gather(op.Concat(*parts, axis=0), order), images, features[0])
