"""The IoU functions and matching in ONNX. The arithmetic is that of csrc/boxes/overlap.h."""

import math
from functools import reduce
from typing import NamedTuple

from onnxscript import ir
from onnxscript import opset18 as op

from torch_ops.onnx._graph import (
    DOUBLE,
    FLOAT,
    INT64,
    Value,
    constant_like,
    ints,
    refuse,
    translation,
)

_TYPES = ir.DataType
WIDE_TYPES = (DOUBLE, _TYPES.INT32, INT64, _TYPES.UINT32, _TYPES.UINT64)
_COLUMNS = {"cxcywhr": 5, "xywhr": 5, "xyxyxyxy": 8, "xyzxyz": 6}
_ROTATED = ("cxcywhr", "xywhr", "xyxyxyxy")


class _Term:
    """A tensor of the graph that has Python's arithmetic."""

    def __init__(self, value: Value) -> None:
        self.value = value

    def apply(self, node: Value, *others: "_Term | float") -> "_Term":
        return _Term(node(self.value, *map(self._operand, others)))

    def _operand(self, other: "_Term | float") -> Value:
        return other.value if isinstance(other, _Term) else constant_like(other, self.value)

    def where(self, condition: "_Term", other: "_Term | float") -> "_Term":
        return _Term(op.Where(condition.value, self.value, self._operand(other)))

    def within(self, low: "_Term | float", high: "_Term | float") -> "_Term":
        return self.apply(op.Max, low).apply(op.Min, high)

    def __add__(self, other: "_Term | float") -> "_Term":
        return self.apply(op.Add, other)

    def __sub__(self, other: "_Term | float") -> "_Term":
        return self.apply(op.Sub, other)

    def __mul__(self, other: "_Term | float") -> "_Term":
        return self.apply(op.Mul, other)

    def __truediv__(self, other: "_Term | float") -> "_Term":
        return self.apply(op.Div, other)

    def __lt__(self, other: "_Term | float") -> "_Term":
        return self.apply(op.Less, other)

    def __gt__(self, other: "_Term | float") -> "_Term":
        return self.apply(op.Greater, other)

    def __and__(self, other: "_Term") -> "_Term":
        return self.apply(op.And, other)

    def __neg__(self) -> "_Term":
        return self.apply(op.Neg)

    def __abs__(self) -> "_Term":
        return self.apply(op.Abs)


def _product(terms: list[_Term]) -> _Term:
    return reduce(_Term.__mul__, terms)


def _split(boxes: Value, fmt: str, real: ir.DataType, new_axis: int) -> list[_Term]:
    """The columns, with an axis for the other set of boxes."""
    count, is_empty_list = _COLUMNS.get(fmt, 4), len(boxes.shape) == 1
    boxes = op.Cast(boxes, to=real)
    if is_empty_list:
        boxes = op.Reshape(boxes, ints(0, count), allowzero=1)
    parts = (op.Slice(boxes, ints(i), ints(i + 1), ints(-1)) for i in range(count))
    return [_Term(op.Unsqueeze(op.Squeeze(each, ints(-1)), ints(new_axis))) for each in parts]


class _Aligned(NamedTuple):
    low: list[_Term]
    high: list[_Term]

    def sides(self) -> list[_Term]:
        return [high - low for low, high in zip(self.low, self.high, strict=True)]


def _aligned(values: list[_Term], fmt: str) -> _Aligned:
    first, second = values[: len(values) // 2], values[len(values) // 2 :]
    pairs = list(zip(first, second, strict=True))
    if fmt == "xywh":
        return _Aligned(first, [start + size for start, size in pairs])
    if fmt == "cxcywh":
        return _Aligned(
            [at - size / 2 for at, size in pairs], [at + size / 2 for at, size in pairs]
        )
    return _Aligned(first, second)


def upright_corners(boxes: Value, fmt: str) -> Value:
    """`[K, 4]` in float32."""
    box = _aligned(_split(boxes, fmt, FLOAT, -1), fmt)
    return op.Concat(*(each.value for each in box.low + box.high), axis=1)


def _sides_between(a: _Aligned, b: _Aligned, of_lows: Value, of_highs: Value) -> list[_Term]:
    low = [one.apply(of_lows, other) for one, other in zip(a.low, b.low, strict=True)]
    high = [one.apply(of_highs, other) for one, other in zip(a.high, b.high, strict=True)]
    return [side.apply(op.Max, 0) for side in _Aligned(low, high).sides()]


def _shared_and_union(a: _Aligned, b: _Aligned) -> tuple[_Term, _Term]:
    shared = _product(_sides_between(a, b, op.Max, op.Min))
    return shared, _product(a.sides()) + _product(b.sides()) - shared


class _Frame(NamedTuple):
    x: _Term
    y: _Term
    half_width: _Term
    half_height: _Term
    cos: _Term
    sin: _Term
    is_solid: _Term


def _frame(values: list[_Term], fmt: str, largest: float) -> _Frame:
    x, y, width, height = values[:4]
    if fmt == "xyxyxyxy":
        along, down = (values[2] - x, values[3] - y), (values[4] - values[2], values[5] - values[3])
        width, height = ((dx * dx + dy * dy).apply(op.Sqrt) for dx, dy in (along, down))
        cos, sin = along[0] / width, -along[1] / width
        signed_height = (-height).where(down[0] * sin + down[1] * cos < 0, height)
    else:
        degrees = values[4].apply(lambda a, b: op.Mod(a, b, fmod=1), 360)
        # Not every runtime has Cos in float64.
        cos, sin = ((each * (math.pi / 180)).apply(op.Sin) for each in (degrees + 90, degrees))
        signed_height = height
    if fmt != "cxcywhr":
        x, y = (
            x + (width * cos + signed_height * sin) / 2,
            y + (signed_height * cos - width * sin) / 2,
        )
    is_solid = reduce(_Term.__and__, [abs(each) < math.inf for each in values], width * height > 0)
    width, height = abs(width), abs(height)
    covered = (width * abs(cos) + height * abs(sin)) * (width * abs(sin) + height * abs(cos))
    return _Frame(x, y, width / 2, height / 2, cos, sin, is_solid & (covered < largest))


def _swept(x: _Term, y: _Term, dx: _Term, dy: _Term, half: _Term, window: _Frame) -> _Term:
    """Edge::swept."""
    at_y0, span_y = -y / dy, window.half_height / abs(dy)
    begin, end = (each.within(-half, half) for each in (at_y0 - span_y, at_y0 + span_y))
    at_x0, span_x = -x / dx, window.half_width / abs(dx)
    middle = ((at_x0 - span_x).within(begin, end) + (at_x0 + span_x).within(begin, end)) / 2
    first, last = ((x + t * dx).within(-window.half_width, window.half_width) for t in (begin, end))
    return dy * (first * (middle - begin) + last * (end - middle))


def _rotated_iou(a: _Frame, b: _Frame) -> _Term:
    x, y = (b.x - a.x) * a.cos - (b.y - a.y) * a.sin, (b.x - a.x) * a.sin + (b.y - a.y) * a.cos
    cos, sin = b.cos * a.cos + b.sin * a.sin, b.sin * a.cos - b.cos * a.sin
    meet = a.is_solid & b.is_solid
    for distance, own, along, across in (
        (x, a.half_width, b.half_width, b.half_height),
        (y, a.half_height, b.half_height, b.half_width),
        (x * cos - y * sin, b.half_width, a.half_width, a.half_height),
        (x * sin + y * cos, b.half_height, a.half_height, a.half_width),
    ):
        meet &= abs(distance) < (own + along * abs(cos) + across * abs(sin)) * (1 - 2**-48)
    cos, sin = (each.where(abs(each) > 1e-30, 1e-30) for each in (cos, sin))
    side_x, side_y = b.half_width * cos, -b.half_width * sin
    top_x, top_y = b.half_height * sin, b.half_height * cos
    side, top = (sin, cos, b.half_height, a), (cos, -sin, b.half_width, a)
    shared = _swept(x + side_x, y + side_y, *side) - _swept(x - side_x, y - side_y, *side)
    shared += _swept(x - top_x, y - top_y, *top) - _swept(x + top_x, y + top_y, *top)
    area_a, area_b = (each.half_width * each.half_height * 4 for each in (a, b))
    shared = shared.within(0, area_a.apply(op.Min, area_b))
    return (shared / (area_a + area_b - shared)).where(meet, 0)


def _real_type(first: Value, second: Value) -> ir.DataType:
    return DOUBLE if first.dtype in WIDE_TYPES or second.dtype in WIDE_TYPES else FLOAT


def _aligned_pair(first: Value, second: Value, fmt: str = "xyxy") -> tuple[_Aligned, _Aligned]:
    real = _real_type(first, second)
    return _aligned(_split(first, fmt, real, -1), fmt), _aligned(_split(second, fmt, real, -2), fmt)


def _ious(first: Value, second: Value, fmt: str) -> _Term:
    if fmt not in _ROTATED:
        shared, union = _shared_and_union(*_aligned_pair(first, second, fmt))
        return shared / union
    real = _real_type(first, second)
    largest = math.inf if real == DOUBLE else 2.0**128
    a = _frame(_split(first, fmt, DOUBLE, -1), fmt, largest)
    b = _frame(_split(second, fmt, DOUBLE, -2), fmt, largest)
    return _Term(op.Cast(_rotated_iou(a, b).value, to=real))


def _result(values: _Term, first: Value, second: Value) -> Value:
    return op.Cast(values.value, to=DOUBLE if DOUBLE in (first.dtype, second.dtype) else FLOAT)


@translation
def box_iou(boxes1: Value, boxes2: Value, fmt: str = "xyxy") -> Value:
    return _result(_ious(boxes1, boxes2, fmt), boxes1, boxes2)


@translation
def generalized_box_iou(boxes1: Value, boxes2: Value) -> Value:
    a, b = _aligned_pair(boxes1, boxes2)
    shared, union = _shared_and_union(a, b)
    enclosing = _product(_sides_between(a, b, op.Min, op.Max))
    return _result(shared / union - (enclosing - union) / enclosing, boxes1, boxes2)


def _plain_and_distance_iou(a: _Aligned, b: _Aligned) -> tuple[_Term, _Term]:
    shared, union = _shared_and_union(a, b)
    width, height = _sides_between(a, b, op.Min, op.Max)
    dx, dy = ((a.low[i] + a.high[i]) / 2 - (b.low[i] + b.high[i]) / 2 for i in range(2))
    plain = shared / union
    return plain, plain - (dx * dx + dy * dy) / (width * width + height * height + 1e-7)


@translation
def distance_box_iou(boxes1: Value, boxes2: Value) -> Value:
    return _result(_plain_and_distance_iou(*_aligned_pair(boxes1, boxes2))[1], boxes1, boxes2)


@translation
def complete_box_iou(boxes1: Value, boxes2: Value) -> Value:
    if _real_type(boxes1, boxes2) == DOUBLE:  # ONNX Runtime has Atan only in float32
        refuse("complete_box_iou of float64 or wide integer boxes, unless first made float32,")
    a, b = _aligned_pair(boxes1, boxes2)
    plain, by_distance = _plain_and_distance_iou(a, b)
    first, second = ((width / height).apply(op.Atan) for width, height in (a.sides(), b.sides()))
    mismatch = (first - second) * (first - second) * (4 / math.pi**2)
    return (by_distance - mismatch / (-plain + 1 + mismatch + 1e-7) * mismatch).value


@translation
def match_boxes(
    gt_boxes: Value,
    anchors: Value,
    high_threshold: float,
    low_threshold: float,
    allow_low_quality_matches: bool,
    fmt: str = "xyxy",
) -> Value:
    ious = _ious(gt_boxes, anchors, fmt)
    ious = ious.where(ious > 0, 0)
    # A last row and column that are below every threshold keep either axis from being empty.
    ious = _Term(op.Pad(ious.value, ints(0, 0, 1, 1), constant_like(-1, ious.value)))
    best = _Term(op.ReduceMax(ious.value, ints(0), keepdims=0))
    index = op.ArgMax(ious.value, axis=0, keepdims=0)
    verdict = op.Where((best < high_threshold).value, ints(-2), index)
    verdict = op.Where((best < low_threshold).value, ints(-1), verdict)
    if allow_low_quality_matches:
        ties = ious.apply(op.Equal, _Term(op.ReduceMax(ious.value, ints(1))))
        has_peak = _Term(op.ReduceMax(ious.where(ties, 0).value, ints(0), keepdims=0)) > 0
        verdict = op.Where(has_peak.value, index, verdict)
    return op.Slice(verdict, ints(0), ints(-1))
