"""Cases for multiscale_roi_align."""

import random

import torch
import torchvision

import torch_ops
from benchmarks.case import Case, Cases, Setup, describe, on_gpu, random_map
from tests.reference.engines import Peer
from tests.reference.scenes import IMAGE_SIZE, clustered_boxes, random_boxes

STRIDES = (4, 8, 16, 32)


def _case(
    images: int, channels: int, count: int, size: int, clustered: bool, channels_last: bool
) -> Case:
    shapes = [
        (images, channels, IMAGE_SIZE[0] // stride, IMAGE_SIZE[1] // stride) for stride in STRIDES
    ]

    def prepare(device: torch.device) -> Setup:
        features = [random_map(shape, torch.float32, channels_last, device) for shape in shapes]
        boxes = [
            (clustered_boxes if clustered else random_boxes)(count, (16, 800)).to(device)
            for _ in range(images)
        ]
        levels = dict(zip("abcd", features, strict=True))
        pooler = torchvision.ops.MultiScaleRoIAlign(list(levels), size, 2)
        options = {
            "output_size": size,
            "spatial_scales": [1 / stride for stride in STRIDES],
            "sampling_ratio": 2,
        }
        peer = Peer(lambda: pooler(levels, boxes, [IMAGE_SIZE] * images))
        return Setup(
            torch_ops.multiscale_roi_align,
            (features, boxes),
            options,
            {"torchvision": lambda: peer},
        )

    finest = describe(shapes[0], torch.float32, channels_last)
    return Case(
        f"multiscale_roi_align {finest} {count} {'clustered ' * clustered}boxes to {size}x{size}",
        25,
        prepare,
        5,
    )


def standard_cases() -> Cases:
    for clustered in (False, True):
        yield _case(1, 256, 1000, 7, clustered, channels_last=False)
    yield from on_gpu(_case(2, 256, 100, 14, clustered=True, channels_last=False))


def random_case(draw: random.Random) -> Case:
    images, channels = draw.choice([1, 2]), draw.choice([17, 64, 256])
    return _case(
        images,
        channels,
        round(500 ** draw.random()),
        draw.choice([7, 14]),
        draw.random() < 0.5,
        draw.random() < 0.3,
    )
