"""Proposals and detections in ONNX. Both list their candidates, and end in `batched_nms`."""

import math
from collections.abc import Sequence
from typing import Any

from onnxscript import ir
from onnxscript import opset18 as op

from torch_ops.onnx._boxes import batched_nms
from torch_ops.onnx._graph import (
    DOUBLE,
    FLOAT,
    INT64,
    Value,
    argsort,
    columns,
    constant_like,
    constants,
    counting_to,
    finite_rows,
    ints,
    is_finite,
    positions_of,
    refuse,
    size_of,
    translation,
)

Table = dict[str, Value]  # a row for each candidate


def _taken(table: Table, rows: Value) -> Table:
    return {name: op.Gather(column, rows) for name, column in table.items()}


def _where(table: Table, wanted: Value) -> Table:
    return _taken(table, positions_of(op.Reshape(wanted, ints(-1))))


def _ranked(table: Table) -> Table:
    return _taken(table, argsort(table["score"], descending=True))


def _first_of_each(table: Table, groups: Value, count: int) -> Table:
    order = argsort(groups, descending=False)
    groups = op.Gather(groups, order)
    # Once sorted, a row is among its group's first if that many rows earlier is another group.
    earlier = op.Max(op.Sub(counting_to(size_of(groups, 0)), ints(count - 1)), ints(0))
    is_first = op.Not(op.Equal(op.Gather(op.Concat(ints(-1), groups, axis=0), earlier), groups))
    return _where(table, op.ScatterElements(is_first, order, is_first))


def _as_float(op_name: str, levels: Sequence[Value]) -> list[Value]:
    if any(each.dtype == DOUBLE for each in levels):
        refuse(f"{op_name} of float64 input")
    return [op.Cast(each, to=FLOAT) for each in levels]


def _narrow(bound: float) -> float:
    """The exporter warns of a constant that overflows float32."""
    return -math.inf if bound < -3.5e38 else bound


def _halves(boxes: Value) -> tuple[Value, Value]:
    return columns(boxes, 0, 2), columns(boxes, 2, 4)


def _around(centre: Value, size: Value) -> tuple[Value, Value]:
    half = op.Mul(size, constant_like(0.5, size))
    return op.Sub(centre, half), op.Add(centre, half)


def _from_deltas(deltas: Value, anchors: Value, extra: float) -> tuple[Value, Value]:
    (shift, growth), (start, end) = _halves(deltas), _halves(anchors)
    size = op.Add(op.Sub(end, start), constant_like(extra, end))
    centre = op.Add(op.Mul(shift, size), op.Add(start, op.Mul(constant_like(0.5, size), size)))
    factor = op.Exp(op.Min(growth, constant_like(math.log(1000 / 16), growth)))
    low, high = _around(centre, op.Mul(factor, size))
    return low, op.Sub(high, constant_like(extra, high))


def _from_distances(distances: Value, anchors: Value) -> tuple[Value, Value]:
    (before, after), (start, end) = _halves(distances), _halves(anchors)
    centre, size = op.Mul(constant_like(0.5, start), op.Add(start, end)), op.Sub(end, start)
    return op.Sub(centre, op.Mul(before, size)), op.Add(centre, op.Mul(after, size))


def _suppressed(
    table: Table,
    corners: tuple[Value, Value],
    image_sizes: Value | None,
    min_size: float,
    threshold: float,
    extra: float = 0,
) -> Table:
    """What clipping, the least size and NMS within each "group" leave, with its "box"."""
    low, high = corners
    plus = constant_like(extra, low)
    if image_sizes is not None:
        sizes = op.Gather(op.Cast(image_sizes, to=FLOAT), ints(1, 0), axis=1)
        limit = op.Sub(op.Gather(sizes, table["image"]), plus)
        low, high = (op.Min(op.Max(each, constant_like(0, each)), limit) for each in corners)
    box = op.Concat(low, high, axis=1)
    is_large = op.GreaterOrEqual(
        op.Add(op.Sub(high, low), plus), constant_like(_narrow(min_size), low)
    )
    is_large = op.And(columns(is_large, 0, 1), columns(is_large, 1, 2))
    table = table | {"box": box, "extent": op.Concat(low, op.Add(high, plus), axis=1)}
    table = _where(table, op.And(is_large, finite_rows(box)))
    boxes, scores, groups = table["extent"], table["score"], table["group"]
    boxes.dtype, scores.dtype, groups.dtype = FLOAT, FLOAT, INT64
    boxes.shape = ir.Shape([None, 4])
    return _taken(table, batched_nms(boxes, scores, groups, threshold, None))


def _by_image(table: Table, images: Value, rows: Value, **padding: float) -> list[Value]:
    """The named columns as `[N, rows, ...]`, with those values in the unused rows."""
    order = argsort(table["image"], descending=False)
    is_own = op.Equal(op.Unsqueeze(counting_to(images), ints(1)), table["image"])
    counts = op.ReduceSum(op.Pad(op.Cast(is_own, to=INT64), ints(0, 0, 0, 1)), ints(1))
    ranks, spare = counting_to(rows), size_of(order, 0)
    places = op.Add(op.CumSum(counts, op.Squeeze(ints(0)), exclusive=1), ranks)
    places = op.Gather(
        op.Concat(order, spare, axis=0), op.Where(op.Less(ranks, counts), places, spare)
    )
    return [
        op.Gather(
            op.Pad(table[name], ints(0, 1), constant_like(value, table[name]), ints(0)), places
        )
        for name, value in padding.items()
    ]


def _best_of_level(top_n: int, level: int, scores: Value, deltas: Value, anchors: Value) -> Table:
    images, count = size_of(scores, 0), size_of(anchors, 0)
    scores = op.Reshape(op.Transpose(scores, perm=[0, 2, 3, 1]), ints(-1))
    deltas = op.Reshape(op.Transpose(deltas, perm=[0, 2, 3, 1]), ints(-1, 4))
    anchors = op.Tile(op.Reshape(anchors, ints(-1, 4)), ints(images, 1))
    is_sound = op.Reshape(op.And(finite_rows(deltas), finite_rows(anchors)), ints(-1))
    nothing = constant_like(-math.inf, scores)
    scores = op.Where(op.And(is_sound, is_finite(scores)), scores, nothing)
    # TopK may not be asked for nothing.
    scores = op.Pad(op.Reshape(scores, ints(images, count), allowzero=1), ints(0, 0, 0, 1), nothing)
    best, index = op.TopK(scores, op.Min(size_of(scores, 1), ints(top_n)))
    image = op.Expand(op.Unsqueeze(counting_to(images), ints(1)), op.Shape(index))
    table = {"score": best, "image": image, "row": op.Add(op.Mul(image, count), index)}
    table = {name: op.Reshape(column, ints(-1)) for name, column in table.items()}
    table = _where(table, is_finite(table["score"]))
    group = op.Add(op.Mul(table["image"], ints(8)), ints(level))
    return table | {"group": group} | _taken({"deltas": deltas, "anchors": anchors}, table["row"])


@translation
def generate_proposals(
    scores: Sequence[Value],
    deltas: Sequence[Value],
    anchors: Sequence[Value],
    image_sizes: Value,
    top_n: int,
    rows: int,
    threshold: float,
    min_size: float,
    score_threshold: float | None,
    legacy_plus_one: bool,
) -> tuple[Value, Value]:
    constants("generate_proposals", top_n, rows)
    inputs = (_as_float("generate_proposals", each) for each in (scores, deltas, anchors))
    levels = [_best_of_level(top_n, i, *level) for i, level in enumerate(zip(*inputs, strict=True))]
    table = {name: op.Concat(*(level[name] for level in levels), axis=0) for name in levels[0]}
    if score_threshold is not None:
        lowest = constant_like(score_threshold, table["score"])
        table = _where(table, op.GreaterOrEqual(table["score"], lowest))
    extra = float(legacy_plus_one)
    corners = _from_deltas(table["deltas"], table["anchors"], extra)
    table = _suppressed(table, corners, image_sizes, min_size, threshold, extra)
    image, box, score = _by_image(
        table, size_of(image_sizes, 0), rows, image=-1, box=0, score=-math.inf
    )
    rois = op.Concat(op.Unsqueeze(op.Cast(image, to=FLOAT), ints(2)), box, axis=2)
    return op.Reshape(rois, ints(-1, 5)), op.Reshape(score, ints(-1))


def _sigmoid(logits: Value) -> Value:
    # ONNX Runtime's own is a polynomial, which is coarse for small results.
    return op.Reciprocal(op.Add(op.Exp(op.Neg(logits)), constant_like(1, logits)))


def _lowest_logit(score: float) -> float:
    """Below it, no sigmoid reaches `score`."""
    least = min(score, 1) * (1 - 1e-5)
    return math.log(least / (1 - least)) if least > 1e-30 else -math.inf


def _pairs_above(
    threshold: float, values: Value, sigmoid: bool, centerness: Sequence[Value]
) -> Table:
    """Of `[N, A, C]`. A "row" counts anchors across the images."""
    floor = threshold
    if sigmoid:
        floor = _lowest_logit(max(threshold, 0) ** 2 if centerness else threshold)
    flat = op.Reshape(values, ints(-1))
    # ONNX Runtime refuses a divisor of 0 even where there is nothing to divide.
    count, classes = (op.Max(size_of(values, axis), ints(1)) for axis in (1, 2))
    pair = positions_of(op.GreaterOrEqual(flat, constant_like(floor, flat)))
    row, score = op.Div(pair, classes), op.Gather(flat, pair)
    if sigmoid:
        score = _sigmoid(score)
    if centerness:
        logits = op.Reshape(op.Concat(*(op.Flatten(each) for each in centerness), axis=1), ints(-1))
        score = op.Sqrt(op.Mul(score, _sigmoid(op.Gather(logits, row))))
    table = {
        "score": score,
        "row": row,
        "label": op.Mod(pair, classes),
        "image": op.Div(row, count),
        "index": op.Mod(row, count),
    }
    passes = op.Greater(score, constant_like(threshold, score))
    return _where(table, op.And(passes, is_finite(score)))


def _rows_of(table: Table, levels: Sequence[Value], keys: Sequence[str]) -> Value:
    """`[K, 4]`, from levels whose leading axes those columns index."""
    index = op.Concat(*(op.Unsqueeze(table[key], ints(1)) for key in keys), axis=1)
    return op.GatherND(op.Concat(*levels, axis=keys.index("index")), index)


def _level_of(index: Value, inputs: Sequence[tuple[Sequence[Value], int]]) -> tuple[Value, int]:
    levels, axis = max(inputs, key=lambda each: len(each[0]))
    level, end = op.Mul(index, ints(0)), ints(0)
    for each in levels[:-1]:
        end = op.Add(end, op.Gather(op.Shape(each), ints(axis)))
        level = op.Add(level, op.Cast(op.GreaterOrEqual(index, end), to=INT64))
    return level, len(levels)


def _rank_of(name: str, levels: Sequence[Any]) -> int:
    if len({len(each.shape) for each in levels}) > 1:
        refuse(f"select_detections with {name} whose levels differ in rank")
    return len(levels[0].shape) if levels else 0


@translation
def select_detections(
    scores: Sequence[Value],
    boxes: Sequence[Value],
    anchors: Sequence[Value] | None,
    centerness: Sequence[Value] | None,
    image_sizes: Value | None,
    coding: str,
    weights: Sequence[float],
    sigmoid: bool,
    score_threshold: float,
    best_class_only: bool,
    top_n: int,
    top_n_per: str,
    min_size: float,
    iou_threshold: float,
    class_agnostic: bool,
    rows: Value,
) -> tuple[Value, ...]:
    constants("select_detections", top_n)
    anchors, centerness = anchors or [], centerness or []
    box_keys = ["image", "index", "label"][: _rank_of("boxes", boxes) - 1]
    anchor_keys = ["image", "index"] if _rank_of("anchors", anchors) == 3 else ["index"]
    scores, boxes, anchors, centerness = (
        _as_float("select_detections", each) for each in (scores, boxes, anchors, centerness)
    )
    values = op.Concat(*scores, axis=1)
    table = _ranked(_pairs_above(_narrow(score_threshold), values, sigmoid, centerness))
    if best_class_only:
        table = _first_of_each(table, table["row"], 1)
    table["codes"] = _rows_of(table, boxes, box_keys)
    table["anchors"] = _rows_of(table, anchors, anchor_keys) if anchors else table["codes"]
    table = _where(table, op.And(finite_rows(table["codes"]), finite_rows(table["anchors"])))

    by_class = op.Add(op.Mul(table["image"], size_of(values, 2)), table["label"])
    table["group"] = table["image"] if class_agnostic else by_class
    quota = by_class if top_n_per == "class" else table["image"]
    if top_n_per == "level":
        inputs = (scores, 1), (boxes, 1), (anchors, -2), (centerness, 1)
        level, levels = _level_of(table["index"], inputs)
        quota = op.Add(op.Mul(quota, ints(levels)), level)
    table = _first_of_each(table, quota, top_n)

    corners = _halves(table["codes"])
    if coding == "cxcywh":
        corners = _around(*corners)
    elif coding == "distance":
        corners = _from_distances(table["codes"], table["anchors"])
    elif coding == "delta":
        deltas = op.Div(table["codes"], op.Constant(value_floats=[float(w) for w in weights]))
        corners = _from_deltas(deltas, table["anchors"], 0)
    table = _suppressed(table, corners, image_sizes, min_size, iou_threshold)
    padding = {"box": 0, "score": -math.inf, "label": -1, "index": -1}
    return tuple(_by_image(table, size_of(values, 0), rows, **padding))
