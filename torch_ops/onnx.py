"""Translates the operators to standard ONNX ones, for `torch.onnx.export`. Needs onnxscript."""

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any, NoReturn

import torch
from onnxscript import ir
from onnxscript import opset18 as op

Value = Any  # a node's output in the graph being built
_INT64, _FLOAT = ir.DataType.INT64, ir.DataType.FLOAT
_END = 2**63 - 1


def _refuse(what: str) -> NoReturn:
    raise NotImplementedError(f"{what} has no exact equivalent in ONNX")


def _ints(*values: int | Value) -> Value:
    """A 1-D tensor from sizes that are constant or symbolic."""
    parts = [
        op.Constant(value_ints=[each])
        if isinstance(each, int)
        else op.Reshape(each, op.Constant(value_ints=[1]))
        for each in values
    ]
    return op.Concat(*parts, axis=0)


def _size(tensor: Value, axis: int) -> Value:
    return op.Shape(tensor, start=axis, end=axis + 1)


def _like(number: float, tensor: Value) -> Value:
    return op.CastLike(op.Constant(value=ir.tensor(number, dtype=ir.DataType.DOUBLE)), tensor)


def _columns(table: Value, begin: int, end: int) -> Value:
    return op.Slice(table, _ints(begin), _ints(end), _ints(1))


def _working_type(tensor: Value) -> ir.DataType:
    return ir.DataType.DOUBLE if tensor.dtype == ir.DataType.DOUBLE else _FLOAT


def _regions(
    boxes: Sequence[Value], per_image: bool, indices: Value | None, dtype: ir.DataType
) -> tuple[Value, Value]:
    """`[K, 4]` corners and `[K]` image indices, from any form of boxes."""
    tables = [op.Cast(each, to=dtype) for each in boxes]
    if per_image:
        images = [op.Expand(_ints(image), _size(each, 0)) for image, each in enumerate(tables)]
        return op.Concat(*tables, axis=0), op.Concat(*images, axis=0)
    if indices is None:
        indices = op.Squeeze(_columns(tables[0], 0, 1), _ints(1))
        return _columns(tables[0], 1, 5), op.Cast(indices, to=_INT64)
    return tables[0], op.Cast(indices, to=_INT64)


def _finish_pooling(pooled: Value, images: Value, input: Value) -> Value:
    """Zeroes the padding rows, and returns to the input's type."""
    valid = op.Unsqueeze(op.GreaterOrEqual(images, _ints(0)), _ints(1, 2, 3))
    pooled = op.Where(valid, pooled, _like(0, pooled))
    return op.Cast(pooled, to=input.dtype if input.dtype.is_floating_point() else _FLOAT)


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
        op.Cast(input, to=_working_type(input)),
        corners,
        op.Max(images, _ints(0)),
        coordinate_transformation_mode="half_pixel" if aligned else "output_half_pixel",
        mode=mode,
        output_height=size[0],
        output_width=size[1],
        sampling_ratio=max(ratio, 0),
        spatial_scale=float(scale),
    )


def _roi_align(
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
        _refuse("roi_align in mode 'max' (ONNX's maximum is mode 'onnx_max')")
    corners, images = _regions(boxes, per_image, indices, _working_type(input))
    pooled = _align(
        input, corners, images, (height, width), scale, ratio, aligned, mode.removeprefix("onnx_")
    )
    return _finish_pooling(pooled, images, input)


def _roi_pool(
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
        _refuse(f"roi_pool in mode {mode!r}")
    dtype = _working_type(input)
    corners, images = _regions(boxes, per_image, indices, dtype)
    first_column = op.Cast(op.Unsqueeze(op.Max(images, _ints(0)), _ints(1)), to=dtype)
    rois = op.Concat(first_column, corners, axis=1)
    pooled = op.MaxRoiPool(
        op.Cast(input, to=dtype), rois, pooled_shape=[height, width], spatial_scale=float(scale)
    )
    return _finish_pooling(pooled, images, input)


def _multiscale_roi_align(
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
    corners, images = _regions(boxes, per_image, None, _working_type(features[0]))
    number = partial(_like, tensor=corners)
    area = op.ReduceProd(op.Sub(_columns(corners, 2, 4), _columns(corners, 0, 2)), _ints(1))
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
        rows.append(op.Squeeze(op.NonZero(op.Equal(nearest, _ints(position))), _ints(0)))
        chosen = op.Gather(corners, rows[-1]), op.Gather(images, rows[-1])
        parts.append(
            _align(features[index], *chosen, (height, width), scales[index], ratio, aligned, "avg")
        )
    order = op.TopK(op.Concat(*rows, axis=0), _size(corners, 0), largest=0)[1]
    return _finish_pooling(op.Gather(op.Concat(*parts, axis=0), order), images, features[0])


def _rearrange(input: Value, block: int, mode: str, axes: int, to_space: bool) -> Value:
    leading = len(input.shape) - axes - 1
    if (leading, axes) == (1, 2) and to_space:
        return op.DepthToSpace(input, blocksize=block, mode=mode)
    if (leading, axes) == (1, 2) and mode == "DCR":
        return op.SpaceToDepth(input, blocksize=block)

    # Split into axes that are whole on both sides, permute them, and merge them again.
    sizes = [_size(input, axis) for axis in range(len(input.shape))]
    batch, spatial = [f"batch{i}" for i in range(leading)], [f"space{i}" for i in range(axes)]
    within = [f"block{i}" for i in range(axes)]
    size = dict(zip([*batch, "channel", *spatial], sizes, strict=True))
    size |= dict.fromkeys(within, _ints(block))
    for name, divisor in (
        {"channel": block**axes}.items() if to_space else dict.fromkeys(spatial, block).items()
    ):
        size[name] = op.Div(size[name], _ints(divisor))
    depth = [*within, "channel"] if mode == "DCR" else ["channel", *within]
    deep = [*([name] for name in batch), depth, *([name] for name in spatial)]
    wide = [*([name] for name in batch), ["channel"], *map(list, zip(spatial, within, strict=True))]
    source, target = (deep, wide) if to_space else (wide, deep)
    names = [name for group in source for name in group]
    split = op.Reshape(input, _ints(*(size[name] for name in names)), allowzero=1)
    permuted = op.Transpose(split, perm=[names.index(name) for group in target for name in group])
    merged = (reduce(op.Mul, (size[name] for name in group)) for group in target)
    return op.Reshape(permuted, _ints(*merged), allowzero=1)


def _depth_to_space(input: Value, block: int, mode: str) -> Value:
    return _rearrange(input, block, mode, len(input.shape) - 2, to_space=True)


def _space_to_depth(input: Value, block: int, mode: str) -> Value:
    return _rearrange(input, block, mode, len(input.shape) - 2, to_space=False)


def _pixel_shuffle(input: Value, factor: int) -> Value:
    return _rearrange(input, factor, "CRD", 2, to_space=True)


def _pixel_unshuffle(input: Value, factor: int) -> Value:
    return _rearrange(input, factor, "CRD", 2, to_space=False)


def _deconv_upsample(
    input: Value, stride: Sequence[int], padding: Sequence[int], value: float
) -> Value:
    rank, result = len(input.shape), input
    for back in range(rank - 2):
        axis, step = rank - 1 - back, stride[(-1 - back) % len(stride)]
        before, after = (padding[(2 * back + side) % len(padding)] for side in (0, 1))
        # Each output position gathers its source, or one slice of the fill value added at the end.
        count = _size(input, axis)
        spread = op.Max(op.Add(op.Mul(count, _ints(step)), _ints(1 - step)), _ints(0))
        start, stop, one = (
            op.Squeeze(each) for each in (_ints(-before), op.Add(spread, _ints(after)), _ints(1))
        )
        positions = op.Range(start, stop, one)
        inside = op.And(op.GreaterOrEqual(positions, _ints(0)), op.Less(positions, spread))
        lands = op.And(inside, op.Equal(op.Mod(positions, _ints(step)), _ints(0)))
        extended = op.Pad(result, _ints(0, 1), _like(value, input), _ints(axis))
        result = op.Gather(
            extended, op.Where(lands, op.Div(positions, _ints(step)), count), axis=axis
        )
    return result


def _grid_anchors(
    base: Value,
    height: Value,
    width: Value,
    stride_y: float,
    stride_x: float,
    quant_scale: float | None,
) -> Value:
    if quant_scale is not None:
        _refuse("grid_anchors with quant_scale")
    anchors = op.Cast(base, to=_working_type(base))

    def shifts(count: Value, stride: float, corners: list[float]) -> Value:
        cells = op.Range(*(op.Squeeze(_ints(each)) for each in (0, count, 1)))
        offsets = op.Mul(op.CastLike(cells, anchors), _like(stride, anchors))
        return op.Mul(
            op.Unsqueeze(offsets, _ints(1, 2)),
            op.CastLike(op.Constant(value_floats=corners), anchors),
        )

    rows = op.Unsqueeze(shifts(height, stride_y, [0.0, 1.0, 0.0, 1.0]), _ints(1))
    grid = op.Add(op.Add(rows, shifts(width, stride_x, [1.0, 0.0, 1.0, 0.0])), anchors)
    return op.Cast(op.Flatten(grid, axis=3), to=base.dtype)


def _batched_nms(
    boxes: Value, scores: Value, groups: Value, threshold: float, max_output: int | None
) -> Value:
    if boxes.dtype == ir.DataType.DOUBLE:
        _refuse("nms of float64 boxes")
    # Ranks stand in for the scores, which settles ties and NaN as the kernels do.
    scores = op.Cast(scores, to=_working_type(scores))
    count = _size(scores, 0)
    order = op.TopK(op.Where(op.IsNaN(scores), _like(-math.inf, scores), scores), count)[1]
    ranks = op.Unsqueeze(
        op.Cast(
            op.Range(op.Squeeze(count), op.Squeeze(_ints(0)), op.Squeeze(_ints(-1))), to=_FLOAT
        ),
        _ints(0),
    )
    if groups is not None:
        groups = op.Gather(groups, order)
        member = op.Equal(op.Unsqueeze(op.Unique(groups)[0], _ints(1)), groups)
        ranks = op.Where(member, ranks, _like(0, ranks))
    # ONNX would turn an inverted box around, where it should touch nothing.
    boxes = op.Cast(op.Gather(boxes, order), to=_FLOAT)
    corner = _columns(boxes, 0, 2)
    boxes = op.Concat(corner, op.Max(corner, _columns(boxes, 2, 4)), axis=1)
    limit = _ints(_END if max_output is None else max_output)
    selected = op.NonMaxSuppression(
        op.Unsqueeze(boxes, _ints(0)),
        op.Unsqueeze(ranks, _ints(0)),
        op.Min(limit, count),
        _like(threshold, ranks),
        _like(0.5, ranks),
    )
    kept = op.Squeeze(_columns(selected, 2, 3), _ints(1))
    return op.Gather(order, op.TopK(kept, op.Min(limit, _size(kept, 0)), largest=0)[0])


def _nms(boxes: Value, scores: Value, threshold: float, max_output: int | None) -> Value:
    return _batched_nms(boxes, scores, None, threshold, max_output)


def translation_table() -> dict[Any, Callable[..., Any]]:
    """The `custom_translation_table` for `torch.onnx.export`, at opset 18 or later."""
    translations: list[Callable[..., Any]] = [
        _roi_align,
        _roi_pool,
        _multiscale_roi_align,
        _depth_to_space,
        _space_to_depth,
        _pixel_shuffle,
        _pixel_unshuffle,
        _deconv_upsample,
        _grid_anchors,
        _nms,
        _batched_nms,
    ]
    return {getattr(torch.ops.torch_ops, each.__name__[1:]).default: each for each in translations}
