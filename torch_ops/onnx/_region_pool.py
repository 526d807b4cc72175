"""Region pooling in ONNX."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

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
    positions_of,
    refuse,
    size_of,
    translation,
    working_type,
)


@dataclass
class Regions:
    """The boxes, with harmless ones in place of those that pool to zeros or NaN."""

    corners: Value  # [K, 4], or [K, 5] if they are rotated
    images: Value  # [K]
    is_valid: Value  # [K, 1]
    gives_zeros: Value  # [K, 1]

    def finish(self, pooled: Value, input: Value) -> Value:
        """Fills those rows in, and returns to the input's type."""
        zero, nan = constant_like(0, pooled), constant_like(math.nan, pooled)
        filler = op.Unsqueeze(op.Where(self.gives_zeros, zero, nan), ints(2, 3))
        pooled = op.Where(op.Unsqueeze(self.is_valid, ints(2, 3)), pooled, filler)
        return op.Cast(pooled, to=input.dtype if input.dtype.is_floating_point() else FLOAT)


def read_regions(
    input: Value,
    boxes: Sequence[Value],
    per_image: bool,
    indices: Value,
    needs_area: bool = False,
    coordinates: int = 4,
) -> Regions:
    """With `needs_area`, an inverted box has no samples, where ONNX would count fewer than none."""
    has_index = not per_image and indices is None
    width = coordinates + has_index
    # The Reshape is for torch.tensor([]), and the added table for an empty list.
    tables = [op.Reshape(op.Cast(each, to=DOUBLE), ints(-1, width)) for each in boxes]
    nothing = op.Expand(op.Cast(ints(0), to=DOUBLE), ints(0, width))
    table = op.Concat(*tables or [nothing], axis=0)
    if per_image:
        runs = [op.Expand(ints(image), size_of(each, 0)) for image, each in enumerate(tables)]
        indices = op.Concat(*runs or [counting_to(0)], axis=0)
    images = (
        columns(table, 0, 1) if has_index else op.Unsqueeze(op.Cast(indices, to=DOUBLE), ints(1))
    )
    corners, zero = columns(table, width - coordinates, width), constant_like(0, table)
    in_batch = op.And(
        op.GreaterOrEqual(images, zero), op.Less(images, op.Cast(size_of(input, 0), to=DOUBLE))
    )
    is_whole = op.Not(op.Less(op.Floor(images), images))
    is_valid = op.And(op.And(in_batch, is_whole), finite_rows(corners))
    if coordinates == 5:
        is_valid = op.And(is_valid, finite_rows(columns(corners, 1, 5)))
    gives_zeros = op.Equal(images, constant_like(-1, images))
    if needs_area:
        backwards = op.Less(columns(corners, 2, 4), columns(corners, 0, 2))
        is_inverted = op.And(is_valid, op.Or(columns(backwards, 0, 1), columns(backwards, 1, 2)))
        is_valid, gives_zeros = op.Xor(is_valid, is_inverted), op.Or(gives_zeros, is_inverted)
    return Regions(
        op.Cast(op.Where(is_valid, corners, zero), to=working_type(input)),
        op.Squeeze(op.Cast(op.Where(is_valid, images, zero), to=INT64), ints(1)),
        is_valid,
        gives_zeros,
    )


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
    constants("roi_align", *size, scale)
    return op.RoiAlign(
        op.Cast(input, to=working_type(input)),
        # The attribute for the scale is only float32.
        op.Mul(corners, constant_like(scale, corners)),
        images,
        coordinate_transformation_mode="half_pixel" if aligned else "output_half_pixel",
        mode=mode,
        output_height=size[0],
        output_width=size[1],
        sampling_ratio=max(ratio, 0),
    )


@translation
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
    regions = read_regions(input, boxes, per_image, indices, needs_area=aligned and ratio <= 0)
    options = (height, width), scale, ratio, aligned, mode.removeprefix("onnx_")
    return regions.finish(_align(input, regions.corners, regions.images, *options), input)


@translation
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
    if input.dtype == DOUBLE:
        refuse("roi_pool of float64 input")
    constants("roi_pool", height, width, scale)
    regions = read_regions(input, boxes, per_image, indices)
    first_column = op.Cast(op.Unsqueeze(regions.images, ints(1)), to=FLOAT)
    rois = op.Concat(first_column, regions.corners, axis=1)
    pooled = op.MaxRoiPool(
        op.Cast(input, to=FLOAT), rois, pooled_shape=[height, width], spatial_scale=float(scale)
    )
    return regions.finish(pooled, input)


@translation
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
    torchvision_backward: bool = False,
) -> Value:
    regions = read_regions(features[0], boxes, per_image, None, needs_area=aligned and ratio <= 0)
    corners, images = regions.corners, regions.images
    number = partial(constant_like, tensor=corners)
    sides = op.Sub(columns(corners, 2, 4), columns(corners, 0, 2))
    area = op.Mul(columns(sides, 0, 1), columns(sides, 1, 2))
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
        rows.append(positions_of(op.Equal(nearest, ints(position))))
        chosen = op.Gather(corners, rows[-1]), op.Gather(images, rows[-1])
        parts.append(
            _align(features[index], *chosen, (height, width), scales[index], ratio, aligned, "avg")
        )
    places = counting_to(size_of(corners, 0))
    order = op.ScatterElements(places, op.Concat(*rows, axis=0), places)
    return regions.finish(op.Gather(op.Concat(*parts, axis=0), order), features[0])
