"""Cases for depth_to_space and space_to_depth."""

import random
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F

import torch_ops
from benchmarks.case import Case, Cases, Setup, describe, on_gpu, random_map
from tests.reference import engines
from tests.reference.engines import Peer


def _case(
    to_space: bool,
    deep_shape: tuple[int, int, int, int],
    block: int,
    mode: str = "CRD",
    dtype: torch.dtype = torch.float32,
    channels_last: bool = False,
) -> Case:
    op = "depth_to_space" if to_space else "space_to_depth"
    n, c, h, w = deep_shape
    shape = deep_shape if to_space else (n, c // block**2, h * block, w * block)

    def with_torch(input: torch.Tensor) -> torch.Tensor:
        if mode == "CRD":
            return (F.pixel_shuffle if to_space else F.pixel_unshuffle)(input, block)
        if to_space:
            blocks = input.reshape(n, block, block, -1, h, w).permute(0, 3, 4, 1, 5, 2)
            return blocks.reshape(n, -1, h * block, w * block)
        return (
            input.reshape(n, -1, h, block, w, block).permute(0, 3, 5, 1, 2, 4).reshape(deep_shape)
        )

    def with_openvino(ops: Any, input: Any) -> Any:
        return getattr(ops, op)(input, "blocks_first" if mode == "DCR" else "depth_first", block)

    def prepare(device: torch.device) -> Setup:
        input = random_map(shape, dtype, channels_last, device)
        setup = Setup(getattr(torch_ops, op), (input,), {"block_size": block, "mode": mode})
        setup.module = (torch_ops.DepthToSpace if to_space else torch_ops.SpaceToDepth)(block, mode)
        setup.copies = True
        setup.peers["torch"] = lambda: Peer(partial(with_torch, input))
        if not channels_last:  # the engines take only contiguous input
            setup.peers["openvino"] = partial(engines.openvino, with_openvino, [input])
        if not channels_last and (to_space or mode == "DCR"):
            node, options = ("DepthToSpace", {"mode": mode}) if to_space else ("SpaceToDepth", {})
            setup.peers["onnxruntime"] = partial(
                engines.onnx_runtime, node, [input], dtype, blocksize=block, **options
            )
        return setup

    return Case(f"{op} {mode} {describe(shape, dtype, channels_last)} block {block}", 2, prepare)


def standard_cases() -> Cases:
    for shape, block in [((1, 256, 180, 320), 2), ((1, 27, 360, 640), 3), ((1, 64, 32, 32), 2)]:
        for to_space in (True, False):
            for channels_last in (False, True):
                yield _case(to_space, shape, block, channels_last=channels_last)
    for block, side in (3, 52), (4, 38), (8, 19):
        yield _case(True, (1, 64 * block**2, side, side), block, channels_last=True)
    for to_space in (True, False):
        yield from on_gpu(
            _case(to_space, (1, 256, 181, 321), 2),
            _case(to_space, (4, 48, 270, 480), 4, dtype=torch.float16),
            _case(to_space, (4, 12, 540, 960), 2, "DCR", torch.uint8, channels_last=True),
        )


def random_case(draw: random.Random) -> Case:
    while True:
        block = draw.choice([2, 2, 3, 4, 5, 8])
        channels = draw.choice([1, 3, 17, 64, 490]) * block**2
        height, width = (round(4 * 160 ** draw.random()) for _ in range(2))
        shape = draw.choice([1, 1, 2, 16]), channels, height, width
        dtype = draw.choice(
            [torch.uint8, torch.float16, torch.float32, torch.float32, torch.float64]
        )
        if torch.Size(shape).numel() < 2e7:
            mode = draw.choice(["DCR", "CRD"])
            return _case(draw.random() < 0.5, shape, block, mode, dtype, draw.random() < 0.4)
