"""The rearrangements as strided assignments."""

import itertools

import torch


def depth_to_space(input, block, mode):
    axes = input.dim() - 2
    positions = block**axes
    channels = input.shape[1] // positions
    result = input.new_empty(len(input), channels, *(size * block for size in input.shape[2:]))
    for t, offsets in enumerate(itertools.product(range(block), repeat=axes)):
        sources = (
            slice(t * channels, (t + 1) * channels) if mode == "DCR" else slice(t, None, positions)
        )
        result[(..., *(slice(offset, None, block) for offset in offsets))] = input[:, sources]
    return result


def deconv_upsample(input, strides, padding, value=0):
    sizes = [
        max((size - 1) * step + 1, 0) for size, step in zip(input.shape[2:], strides, strict=True)
    ]
    margin = max(0, *padding)
    canvas = torch.full(
        (*input.shape[:2], *(size + 2 * margin for size in sizes)), value, dtype=input.dtype
    )
    canvas[
        (
            ...,
            *(
                slice(margin, margin + size, step)
                for size, step in zip(sizes, strides, strict=True)
            ),
        )
    ] = input
    pads = zip(padding[-2::-2], padding[::-2], sizes, strict=True)
    for axis, (before, after, size) in enumerate(pads, 2):
        kept = torch.arange(margin - before, margin + size + after)
        canvas = canvas.index_select(axis, kept)
    return canvas
