"""The operators that only copy, in ONNX."""

from collections.abc import Sequence
from functools import reduce

from onnxscript import ir
from onnxscript import opset18 as op

from torch_ops.onnx._graph import (
    DOUBLE,
    FLOAT,
    Value,
    constant_like,
    ints,
    refuse,
    scalar,
    size_of,
    translation,
)

# ONNX Runtime cannot pad these. float32 holds all their values.
_UNPADDABLE = (ir.DataType.BFLOAT16, ir.DataType.INT16, ir.DataType.UINT16)


def _check_type(input: Value) -> None:
    if input.dtype.is_floating_point() and input.dtype.itemsize < 2:
        refuse(f"copying {input.dtype.name.lower()} values")


def _rearrange(input: Value, block: int, mode: str, axes: int, to_space: bool) -> Value:
    _check_type(input)
    leading = len(input.shape) - axes - 1
    # ONNX Runtime has these two operators for few types.
    is_standard = (leading, axes) == (1, 2) and input.dtype in (FLOAT, DOUBLE)
    if is_standard and to_space:
        return op.DepthToSpace(input, blocksize=block, mode=mode)
    if is_standard and mode == "DCR":
        return op.SpaceToDepth(input, blocksize=block)

    # Split into axes that are whole on both sides, permute them, and merge them again.
    sizes = [size_of(input, axis) for axis in range(len(input.shape))]
    batch, spatial = [f"batch{i}" for i in range(leading)], [f"space{i}" for i in range(axes)]
    within = [f"block{i}" for i in range(axes)]
    size = dict(zip([*batch, "channel", *spatial], sizes, strict=True))
    size |= dict.fromkeys(within, ints(block))
    for name, divisor in (
        {"channel": block**axes}.items() if to_space else dict.fromkeys(spatial, block).items()
    ):
        size[name] = op.Div(size[name], ints(divisor))
    depth = [*within, "channel"] if mode == "DCR" else ["channel", *within]
    deep = [*([name] for name in batch), depth, *([name] for name in spatial)]
    wide = [*([name] for name in batch), ["channel"], *map(list, zip(spatial, within, strict=True))]
    source, target = (deep, wide) if to_space else (wide, deep)
    names = [name for group in source for name in group]
    split = op.Reshape(input, ints(*(size[name] for name in names)), allowzero=1)
    permuted = op.Transpose(split, perm=[names.index(name) for group in target for name in group])
    merged = (reduce(op.Mul, (size[name] for name in group)) for group in target)
    return op.Reshape(permuted, ints(*merged), allowzero=1)


@translation
def depth_to_space(input: Value, block: int, mode: str) -> Value:
    return _rearrange(input, block, mode, len(input.shape) - 2, to_space=True)


@translation
def space_to_depth(input: Value, block: int, mode: str) -> Value:
    return _rearrange(input, block, mode, len(input.shape) - 2, to_space=False)


@translation
def pixel_shuffle(input: Value, factor: int) -> Value:
    return _rearrange(input, factor, "CRD", 2, to_space=True)


@translation
def pixel_unshuffle(input: Value, factor: int) -> Value:
    return _rearrange(input, factor, "CRD", 2, to_space=False)


@translation
def deconv_upsample(
    input: Value, stride: Sequence[int], padding: Sequence[int], value: float
) -> Value:
    _check_type(input)
    rank = len(input.shape)
    result = op.Cast(input, to=FLOAT) if input.dtype in _UNPADDABLE else input
    for back in range(rank - 2):
        axis, step = rank - 1 - back, stride[(-1 - back) % len(stride)]
        before, after = (padding[(2 * back + side) % len(padding)] for side in (0, 1))
        # Each output position gathers its source, or one slice of the fill value added at the end.
        count = size_of(input, axis)
        spread = op.Max(op.Add(op.Mul(count, ints(step)), ints(1 - step)), ints(0))
        positions = op.Range(scalar(-before), scalar(op.Add(spread, ints(after))), scalar(1))
        inside = op.And(op.GreaterOrEqual(positions, ints(0)), op.Less(positions, spread))
        lands = op.And(inside, op.Equal(op.Mod(positions, ints(step)), ints(0)))
        extended = op.Pad(result, ints(0, 1), constant_like(value, result), ints(axis))
        result = op.Gather(
            extended, op.Where(lands, op.Div(positions, ints(step)), count), axis=axis
        )
    return op.Cast(result, to=input.dtype)
