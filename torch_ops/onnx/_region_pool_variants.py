"""Rotated and position-sensitive pooling in ONNX, which has neither: the samples are gathered."""

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce

from onnxscript import opset18 as op

from torch_ops.onnx._graph import (
    DOUBLE,
    INT64,
    Value,
    columns,
    constant_like,
    constants,
    counting_to,
    ints,
    scalar,
    size_of,
    translation,
    working_type,
)
from torch_ops.onnx._region_pool import Regions, read_regions


def _column(table: Value, index: int) -> Value:
    """`[K, 1, 1, 1]`, to broadcast over (box or sample, row, column, channel)."""
    return op.Unsqueeze(columns(table, index, index + 1), ints(2, 3))


def _ceil(value: Value) -> Value:
    return op.Neg(op.Floor(op.Neg(value)))  # ONNX Runtime's Ceil may lack float64


class _Sampler:
    """Sums a grid of samples in each bin. An axis is 0 for x and 1 for y."""

    def __init__(
        self, input: Value, regions: Regions, height: int, width: int, is_sensitive: bool
    ) -> None:
        self.input, self.regions, self.bins = input, regions, (width, height)
        self.real = partial(op.Cast, to=working_type(input))
        self.number = partial(constant_like, tensor=regions.corners)
        self.sizes = size_of(input, 3), size_of(input, 2)
        self.groups = height * width if is_sensitive else 1
        self.channels = op.Div(size_of(input, 1), ints(self.groups))
        area = op.Mul(*self.sizes)
        grouped = ints(size_of(input, 0), self.channels, op.Mul(area, ints(self.groups)))
        # A row for each (image, group, y, x).
        self.pixels = op.Flatten(
            op.Transpose(op.Reshape(self.real(input), grouped, allowzero=1), perm=[0, 2, 1]), axis=2
        )
        group = op.Mod(
            op.Reshape(counting_to(height * width), ints(height, width, 1)), ints(self.groups)
        )
        image = op.Unsqueeze(regions.images, ints(1, 2, 3))
        self.first_pixel = op.Mul(op.Add(op.Mul(image, ints(self.groups)), group), area)

    def bin_numbers(self, axis: int) -> Value:
        shape = ints(-1, 1, 1) if axis else ints(-1, 1)
        return op.Reshape(self.real(counting_to(self.bins[axis])), shape)

    def last_pixel(self, axis: int) -> Value:
        return self.real(op.Sub(self.sizes[axis], ints(1)))

    def clamped(self, position: Value, axis: int) -> Value:
        return op.Min(op.Max(position, self.number(0)), self.last_pixel(axis))

    def read(self, box: Value, x: Value, y: Value) -> Value:
        offset = op.Add(op.Mul(op.Cast(y, to=INT64), self.sizes[0]), op.Cast(x, to=INT64))
        rows = op.Add(op.Gather(self.first_pixel, box), offset)
        return op.Gather(self.pixels, op.Squeeze(rows, ints(3)))

    def interpolate(self, box: Value, x: Value, y: Value) -> Value:
        corners, limits = [], []
        for axis, position in enumerate((x, y)):
            limits.append(op.GreaterOrEqual(position, self.number(-1)))
            limits.append(op.LessOrEqual(position, self.real(self.sizes[axis])))
            inside = self.clamped(position, axis)
            low = op.Floor(inside)
            past = op.Sub(inside, low)
            corners.append([(low, op.Sub(self.number(1), past)), (_ceil(inside), past)])
        terms = (
            op.Mul(self.read(box, column, row), op.Mul(x_weight, y_weight))
            for row, y_weight in corners[1]
            for column, x_weight in corners[0]
        )
        return op.Where(reduce(op.And, limits), reduce(op.Add, terms), self.number(0))

    def pool(
        self, counts: list[Value], sample: Callable[[Value, list[Value]], Value], ratio: int = 0
    ) -> Value:
        """Adds up sample(box, place in the grid). Each box has `counts` along the two axes."""
        across, down = (op.Cast(op.Squeeze(each, ints(1, 2, 3)), to=INT64) for each in counts)
        # All boxes' samples are listed one after another, so that none is padded to the largest.
        lengths = op.Mul(across, down)
        ends, total = (
            op.CumSum(lengths, scalar(0)),
            op.ReduceSum(op.Concat(lengths, ints(0), axis=0)),
        )
        ones = op.Expand(ints(1), op.Shape(ends))
        marks = op.Expand(ints(0), op.Add(total, ints(1)))
        marks = op.ScatterElements(marks, ends, ones, reduction="add")
        box = op.Slice(op.CumSum(marks, scalar(0)), ints(0), total)
        rank = op.Sub(counting_to(total), op.Gather(op.Sub(ends, lengths), box))
        places = [each(rank, op.Gather(across, box)) for each in (op.Mod, op.Div)]
        values = sample(box, [op.Unsqueeze(self.real(each), ints(1, 2, 3)) for each in places])

        boxes, shape = op.Shape(ends), ints(self.bins[1], self.bins[0], self.channels)
        if ratio > 0:
            by_box = op.Concat(boxes, ints(ratio * ratio), shape, axis=0)
            sums = op.ReduceSum(op.Reshape(values, by_box, allowzero=1), ints(1), keepdims=0)
        else:
            zeros = op.Expand(self.number(0), op.Concat(boxes, shape, axis=0))
            owners = op.Expand(op.Unsqueeze(box, ints(1, 2, 3)), op.Shape(values))
            sums = op.ScatterElements(zeros, owners, values, reduction="add")
        return self.regions.finish(op.Transpose(sums, perm=[0, 3, 1, 2]), self.input)

    def align(
        self,
        starts: list[Value],
        lengths: list[Value],
        ratio: int,
        to_map: Callable[..., Sequence[Value]] = lambda box, *point: point,
    ) -> Value:
        """RoIAlign's mean. to_map(box, u, v) takes a sample to the map's (x, y)."""
        bins = [op.Div(lengths[axis], self.number(self.bins[axis])) for axis in (0, 1)]
        counts = [
            op.Expand(self.number(ratio), op.Shape(each))
            if ratio > 0
            else op.Max(_ceil(each), self.number(0))
            for each in bins
        ]

        def sample(box: Value, places: list[Value]) -> Value:
            point = []
            for axis, place in enumerate(places):
                start, bin, count = (op.Gather(each[axis], box) for each in (starts, bins, counts))
                within = op.Div(op.Mul(op.Add(place, self.number(0.5)), bin), count)
                point.append(op.Add(op.Add(start, op.Mul(self.bin_numbers(axis), bin)), within))
            values = self.interpolate(box, *to_map(box, *point))
            return op.Div(values, op.Gather(op.Mul(*counts), box))

        return self.pool(counts, sample, ratio)


def _scaled(regions: Regions, scale: float) -> list[Value]:
    table = op.Mul(regions.corners, constant_like(scale, regions.corners))
    return [_column(table, index) for index in range(4)]


@translation
def roi_align_rotated(
    input: Value,
    boxes: Sequence[Value],
    per_image: bool,
    indices: Value,
    height: int,
    width: int,
    scale: float,
    ratio: int,
    channels_last: bool,
) -> Value:
    constants("roi_align_rotated", height, width, scale)
    regions = read_regions(input, boxes, per_image, indices, coordinates=5)
    sampler = _Sampler(input, regions, height, width, is_sensitive=False)
    x, y, *lengths = _scaled(regions, scale)
    centre = [op.Sub(each, sampler.number(0.5)) for each in (x, y)]
    degrees = op.Cast(_column(regions.corners, 4), to=DOUBLE)
    wide = partial(constant_like, tensor=degrees)
    angle = op.Mul(op.Mod(degrees, wide(360), fmod=1), wide(math.pi / 180))
    # ONNX Runtime's Cos may lack float64.
    turn = [sampler.real(op.Sin(op.Add(angle, wide(shift)))) for shift in (math.pi / 2, 0)]

    def to_map(box: Value, u: Value, v: Value) -> Sequence[Value]:
        x, y, cos, sin = (op.Gather(each, box) for each in (*centre, *turn))
        return (
            op.Add(op.Add(x, op.Mul(v, sin)), op.Mul(u, cos)),
            op.Sub(op.Add(y, op.Mul(v, cos)), op.Mul(u, sin)),
        )

    starts = [op.Mul(each, sampler.number(-0.5)) for each in lengths]
    return sampler.align(starts, lengths, ratio, to_map)


@translation
def ps_roi_align(
    input: Value,
    boxes: Sequence[Value],
    per_image: bool,
    indices: Value,
    height: int,
    width: int,
    scale: float,
    ratio: int,
) -> Value:
    constants("ps_roi_align", height, width, scale)
    regions = read_regions(input, boxes, per_image, indices)
    sampler = _Sampler(input, regions, height, width, is_sensitive=True)
    x1, y1, x2, y2 = (op.Sub(each, sampler.number(0.5)) for each in _scaled(regions, scale))
    return sampler.align([x1, y1], [op.Sub(x2, x1), op.Sub(y2, y1)], ratio)


def _rounded(value: Value) -> Value:
    """Halves go away from zero."""
    whole = op.Floor(op.Abs(value))
    goes_up = op.GreaterOrEqual(op.Sub(op.Abs(value), whole), constant_like(0.5, value))
    return op.Mul(op.Sign(value), op.Add(whole, op.CastLike(goes_up, value)))


@translation
def ps_roi_pool(
    input: Value,
    boxes: Sequence[Value],
    per_image: bool,
    indices: Value,
    height: int,
    width: int,
    scale: float,
) -> Value:
    constants("ps_roi_pool", height, width, scale)
    regions = read_regions(input, boxes, per_image, indices)
    sampler = _Sampler(input, regions, height, width, is_sensitive=True)
    corners, one = [_rounded(each) for each in _scaled(regions, scale)], sampler.number(1)
    begins, lengths, counts = [], [], []
    for axis in (0, 1):
        start, numbers = corners[axis], sampler.bin_numbers(axis)
        length = op.Max(op.Sub(corners[axis + 2], start), one)
        bin = op.Div(length, sampler.number(sampler.bins[axis]))
        edges = op.Floor(op.Mul(numbers, bin)), _ceil(op.Mul(op.Add(numbers, one), bin))
        begin, end = (sampler.clamped(op.Add(start, each), axis) for each in edges)
        begins.append(begin)
        lengths.append(op.Sub(end, begin))
        counts.append(op.ReduceMax(lengths[axis], ints(1, 2)))

    def sample(box: Value, places: list[Value]) -> Value:
        sides = [op.Gather(each, box) for each in lengths]
        point = [
            sampler.clamped(op.Add(op.Gather(begins[axis], box), places[axis]), axis)
            for axis in (0, 1)
        ]
        values = op.Div(sampler.read(box, *point), op.Mul(*sides))
        return op.Where(op.And(*map(op.Less, places, sides)), values, sampler.number(0))

    return sampler.pool(counts, sample)
