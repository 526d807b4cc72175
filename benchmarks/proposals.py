"""Cases for generate_proposals."""

import random
from functools import partial
from typing import Any

import torch
from torch import Tensor

import torch_ops
from benchmarks.case import Case, Cases, Setup
from tests.reference.proposals import openvino_proposals, torchvision_proposals
from tests.reference.scenes import IMAGE_SIZE


def _agrees(ours: Any, theirs: Tensor) -> bool:
    # Scores that tie after a sigmoid may come in either order.
    boxes = ours[0][ours[0][:, 0] >= 0, 1:]
    return bool((torch.cdist(boxes, theirs, p=1).amin(1) < 0.01).float().mean() > 0.99)


def _case(images: int, shapes: int, strides: list[int], pre: int, post: int) -> Case:
    grids = [(IMAGE_SIZE[0] // stride, IMAGE_SIZE[1] // stride) for stride in strides]

    def prepare(device: torch.device) -> Setup:
        halves = 2 * 8 ** torch.rand(shapes, 2, device=device)
        base = torch.cat([-halves, halves], 1)
        inputs = (
            [torch.randn(images, shapes, *grid, device=device) for grid in grids],
            [torch.randn(images, 4 * shapes, *grid, device=device) * 0.2 for grid in grids],
            [
                torch_ops.grid_anchors(base * s, grid, s)
                for grid, s in zip(grids, strides, strict=True)
            ],
            torch.tensor([IMAGE_SIZE] * images, device=device),
        )
        options = {"pre_nms_top_n": pre, "post_nms_top_n": post, "min_size": 1e-3}
        setup = Setup(torch_ops.generate_proposals, inputs, options, agrees=_agrees)
        setup.peers["torchvision"] = partial(torchvision_proposals, *inputs, pre, post)
        setup.peers["openvino"] = partial(openvino_proposals, *inputs, pre, post)
        return setup

    shape = f"{images}x{shapes}x{grids[0][0]}x{grids[0][1]}"
    return Case(f"generate_proposals {shape} {len(grids)} levels {pre} to {post}", 25, prepare)


def standard_cases() -> Cases:
    yield _case(1, 15, [16], 6000, 300)
    yield _case(1, 3, [4, 8, 16, 32, 64], 1000, 1000)


def random_case(draw: random.Random) -> Case:
    strides = draw.choice([[16], [8], [64], [16, 32], [4, 8, 16, 32, 64]])
    pre, post = draw.choice([(100, 10), (1000, 1000), (2000, 2000), (6000, 300)])
    return _case(draw.choice([1, 1, 2, 4]), draw.choice([1, 3, 9]), strides, pre, post)
