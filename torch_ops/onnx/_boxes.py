"""Non-maximum suppression in ONNX."""

from itertools import pairwise

from onnxscript import ir
from onnxscript import opset18 as op

from torch_ops.onnx._graph import (
    DOUBLE,
    FLOAT,
    INT64,
    Value,
    argsort,
    columns,
    constant_like,
    counting_to,
    finite_rows,
    ints,
    positions_of,
    refuse,
    size_of,
    translation,
)
from torch_ops.onnx._overlap import WIDE_TYPES, upright_corners

# Groups are batched with those of a similar size, so that padding costs at most a factor of 32.
_GROUP_SIZES = [0, 32, 32**2, 32**3, 32**4, 32**6]


def _ranking(scores: Value) -> Value:
    """Best first, with NaN last."""
    if not scores.dtype.is_floating_point():
        return argsort(op.Cast(scores, to=INT64), descending=True)
    scores = op.Cast(scores, to=DOUBLE)
    is_nan = op.IsNaN(scores)
    numbers = positions_of(op.Not(is_nan))
    order = argsort(op.Gather(scores, numbers), descending=True)
    return op.Concat(op.Gather(numbers, order), positions_of(is_nan), axis=0)


def _survivors(boxes: Value, starts: Value, lengths: Value, threshold: float, limit: int) -> Value:
    """The rows of `boxes` that are kept, within each of these runs of rows in ranked order."""
    # An empty run, and a box to pad with, keep every axis from being empty.
    starts, lengths = (
        op.Unsqueeze(op.Concat(each, ints(0), axis=0), ints(1)) for each in (starts, lengths)
    )
    places = counting_to(op.Max(op.ReduceMax(lengths, keepdims=0), ints(1)))
    rows = op.Min(op.Add(starts, places), size_of(boxes, 0))
    padded = op.Pad(boxes, ints(0, 0, 1, 0))
    # Ranks stand in for the scores. Those of the padding are 0 or less.
    ranks = op.Unsqueeze(op.Cast(op.Sub(lengths, places), to=FLOAT), ints(1))
    selected = op.NonMaxSuppression(
        op.Gather(padded, rows),
        ranks,
        op.Min(ints(limit), size_of(rows, 1)),
        constant_like(threshold, ranks),
        constant_like(0.5, ranks),
    )
    runs, kept = (op.Squeeze(columns(selected, axis, axis + 1), ints(1)) for axis in (0, 2))
    return op.Add(op.Gather(op.Squeeze(starts, ints(1)), runs), kept)


def _survivors_by_group(boxes: Value, groups: Value, threshold: float, limit: int) -> Value:
    order = argsort(groups, descending=False)
    groups, boxes = op.Gather(groups, order), op.Gather(boxes, order)
    earlier, later = op.Slice(groups, ints(0), ints(-1)), op.Slice(groups, ints(1), ints(2**62))
    changes = op.Add(positions_of(op.Not(op.Equal(earlier, later))), ints(1))
    starts = op.Concat(ints(0), changes, axis=0)
    lengths = op.Sub(op.Concat(changes, size_of(boxes, 0), axis=0), starts)
    parts = []
    for least, most in pairwise(_GROUP_SIZES):
        fits = op.And(op.Greater(lengths, ints(least)), op.LessOrEqual(lengths, ints(most)))
        chosen = positions_of(fits)
        runs = op.Gather(starts, chosen), op.Gather(lengths, chosen)
        parts.append(_survivors(boxes, *runs, threshold, limit))
    return op.Gather(order, op.Concat(*parts, axis=0))


def _group_keys(groups: Value) -> Value:
    if not groups.dtype.is_floating_point():
        return op.Cast(groups, to=INT64)
    groups = op.Cast(groups, to=DOUBLE)
    # NaN cannot be sorted, so it gets a number that is no plausible id.
    return op.Where(op.IsNaN(groups), constant_like(-1.2345678912345e308, groups), groups)


@translation
def batched_nms(
    boxes: Value,
    scores: Value,
    groups: Value,
    threshold: float,
    max_output: int | None,
    fmt: str = "xyxy",
) -> Value:
    # NonMaxSuppression takes only upright boxes in float32.
    if fmt not in ("xyxy", "xywh", "cxcywh"):
        refuse(f"nms with fmt '{fmt}'")
    if boxes.dtype in WIDE_TYPES:
        refuse(f"nms of {boxes.dtype.numpy()} boxes, unless they are first made float32,")
    if scores.dtype == ir.DataType.UINT64:
        refuse("nms of uint64 scores")
    order = _ranking(scores)
    boxes = op.Gather(upright_corners(boxes, fmt), order)
    # A box that is inverted or not finite touches nothing, so it is made empty.
    boxes = op.Where(finite_rows(boxes), boxes, constant_like(0, boxes))
    corner = columns(boxes, 0, 2)
    boxes = op.Concat(corner, op.Max(corner, columns(boxes, 2, 4)), axis=1)
    limit = 2**30 if max_output is None else max_output
    if groups is None:
        return op.Gather(order, _survivors(boxes, ints(0), size_of(boxes, 0), threshold, limit))
    kept = _survivors_by_group(boxes, op.Gather(_group_keys(groups), order), threshold, limit)
    best = op.Slice(argsort(kept, descending=False), ints(0), ints(limit))
    return op.Gather(order, op.Gather(kept, best))


@translation
def nms(
    boxes: Value, scores: Value, threshold: float, max_output: int | None, fmt: str = "xyxy"
) -> Value:
    return batched_nms(boxes, scores, None, threshold, max_output, fmt)
