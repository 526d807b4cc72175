"""Moving blocks of pixels between channels and space."""

import torch
from torch import Tensor, nn

from torch_ops import _layout
from torch_ops._call import call
from torch_ops._registration import register_operator
from torch_ops._scalars import setting


@torch.fx.wrap
def depth_to_space(
    input: Tensor, block_size: int, mode: str = "DCR", out: Tensor | None = None
) -> Tensor:
    """Spreads channels over blocks of `block_size` along each of 1 to 3 spatial axes.

    `[N, C * block_size**k, *spatial]` becomes `[N, C, *(spatial * block_size)]`. With B positions
    in a block, position t of channel c comes from channel t * C + c in mode "DCR" (ONNX's
    default), and from c * B + t in mode "CRD" (`pixel_shuffle`'s).
    """
    if not torch.jit.is_scripting():
        return call("depth_to_space", (input, block_size, mode), out)
    if out is not None:
        torch.ops.torch_ops._depth_to_space_into(out, input, block_size, mode)
        return out
    return torch.ops.torch_ops.depth_to_space(input, block_size, mode)


@torch.fx.wrap
def space_to_depth(
    input: Tensor, block_size: int, mode: str = "DCR", out: Tensor | None = None
) -> Tensor:
    """The inverse of `depth_to_space`."""
    if not torch.jit.is_scripting():
        return call("space_to_depth", (input, block_size, mode), out)
    if out is not None:
        torch.ops.torch_ops._space_to_depth_into(out, input, block_size, mode)
        return out
    return torch.ops.torch_ops.space_to_depth(input, block_size, mode)


@torch.fx.wrap
def pixel_shuffle(input: Tensor, upscale_factor: int, out: Tensor | None = None) -> Tensor:
    """`[*, C * r * r, H, W]` to `[*, C, H * r, W * r]`, as `torch.nn.functional`'s."""
    if not torch.jit.is_scripting():
        return call("pixel_shuffle", (input, upscale_factor), out)
    if out is not None:
        torch.ops.torch_ops._pixel_shuffle_into(out, input, upscale_factor)
        return out
    return torch.ops.torch_ops.pixel_shuffle(input, upscale_factor)


@torch.fx.wrap
def pixel_unshuffle(input: Tensor, downscale_factor: int, out: Tensor | None = None) -> Tensor:
    """The inverse of `pixel_shuffle`."""
    if not torch.jit.is_scripting():
        return call("pixel_unshuffle", (input, downscale_factor), out)
    if out is not None:
        torch.ops.torch_ops._pixel_unshuffle_into(out, input, downscale_factor)
        return out
    return torch.ops.torch_ops.pixel_unshuffle(input, downscale_factor)


def _fake_rearrange(input: Tensor, block: int, axes: int, to_space: bool) -> Tensor:
    *batch, channels = input.shape[:-axes]
    spatial, positions = input.shape[-axes:], block**axes
    divisible = [(channels, positions)] if to_space else [(size, block) for size in spatial]
    if block < 1 or any(size % divisor != 0 for size, divisor in divisible):
        raise ValueError(
            f"input of shape {list(input.shape)} is not divisible into blocks of {block}"
        )
    if to_space:
        shape = [*batch, channels // positions, *(size * block for size in spatial)]
    else:
        shape = [*batch, channels * positions, *(size // block for size in spatial)]
    return _layout.empty(input, shape, len(batch) == 1 and _layout.is_channels_last(input))


@register_operator("depth_to_space", "torch.nn.functional.pixel_shuffle, or reshape and permute")
def _fake_depth_to_space(input: Tensor, block_size: int) -> Tensor:
    return _fake_rearrange(input, block_size, input.dim() - 2, to_space=True)


@register_operator("space_to_depth", "torch.nn.functional.pixel_unshuffle, or reshape and permute")
def _fake_space_to_depth(input: Tensor, block_size: int) -> Tensor:
    return _fake_rearrange(input, block_size, input.dim() - 2, to_space=False)


@register_operator("pixel_shuffle", "torch.nn.functional.pixel_shuffle")
def _fake_pixel_shuffle(input: Tensor, upscale_factor: int) -> Tensor:
    return _fake_rearrange(input, upscale_factor, 2, to_space=True)


@register_operator("pixel_unshuffle", "torch.nn.functional.pixel_unshuffle")
def _fake_pixel_unshuffle(input: Tensor, downscale_factor: int) -> Tensor:
    return _fake_rearrange(input, downscale_factor, 2, to_space=False)


class _Blocks(nn.Module):
    def __init__(self, block_size: int, mode: str = "DCR") -> None:
        super().__init__()
        self.block_size = setting(self, "block_size", "int", block_size)
        self.mode = mode

    def extra_repr(self) -> str:
        return f"block_size={self.block_size}, mode={self.mode!r}"


class DepthToSpace(_Blocks):
    """`depth_to_space` as a module."""

    def forward(self, input: Tensor) -> Tensor:
        return depth_to_space(input, self.block_size, self.mode)


class SpaceToDepth(_Blocks):
    """`space_to_depth` as a module."""

    def forward(self, input: Tensor) -> Tensor:
        return space_to_depth(input, self.block_size, self.mode)


class PixelShuffle(nn.Module):
    """`pixel_shuffle` as a module."""

    def __init__(self, upscale_factor: int) -> None:
        super().__init__()
        self.upscale_factor = setting(self, "upscale_factor", "int", upscale_factor)

    def forward(self, input: Tensor) -> Tensor:
        return pixel_shuffle(input, self.upscale_factor)

    def extra_repr(self) -> str:
        return f"upscale_factor={self.upscale_factor}"


class PixelUnshuffle(nn.Module):
    """`pixel_unshuffle` as a module."""

    def __init__(self, downscale_factor: int) -> None:
        super().__init__()
        self.downscale_factor = setting(self, "downscale_factor", "int", downscale_factor)

    def forward(self, input: Tensor) -> Tensor:
        return pixel_unshuffle(input, self.downscale_factor)

    def extra_repr(self) -> str:
        return f"downscale_factor={self.downscale_factor}"
