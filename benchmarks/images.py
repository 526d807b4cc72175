"""Cases for resized_crops, paste_masks and mask targets."""

import random

import torch
import torchvision
from torch import Tensor
from torchvision.models.detection.roi_heads import paste_masks_in_image
from torchvision.transforms.v2 import functional as transforms

import torch_ops
from benchmarks.case import Case, Cases, Setup, describe, random_map
from tests.reference.engines import Peer
from tests.reference.scenes import IMAGE_SIZE, random_boxes


def _crops(
    count: int,
    shape: tuple[int, int, int, int],
    sides: tuple[int, int],
    size: int,
    interleaved: bool,
) -> Case:
    def prepare(device: torch.device) -> Setup:
        image = random_map(shape, torch.uint8, interleaved, device)
        boxes = random_boxes(count, sides, shape[2:]).round()
        windows = [(y1, x1, y2 - y1, x2 - x1) for x1, y1, x2, y2 in boxes.int().tolist()]

        def loop() -> Tensor:
            crops = [transforms.resized_crop(image[0], *window, [size, size]) for window in windows]
            return transforms.to_dtype(torch.stack(crops), torch.float32, scale=True)

        return Setup(
            torch_ops.resized_crops,
            (image, [boxes.to(device)]),
            {"output_size": size},
            {"torchvision": lambda: Peer(loop)},
            agrees=lambda ours, theirs: (ours - theirs).abs().max() < 1.5 / 255,
        )

    image = describe(shape, torch.uint8, interleaved)
    name = f"resized_crops {image} {count} boxes of {sides[0]}-{sides[1]} to {size}"
    return Case(name, 5, prepare)


def _whole_photo(source: tuple[int, int], size: tuple[int, int]) -> Case:
    """Interleaved uint8 in and out, for which torchvision has kernels in integers."""
    shape = 1, 3, *source

    def prepare(device: torch.device) -> Setup:
        image = random_map(shape, torch.uint8, True, device)
        peer = Peer(lambda: transforms.resized_crop(image, 0, 0, *source, list(size)))
        return Setup(
            torch_ops.resized_crops,
            (image, torch.tensor([[0, 0, 0, *source[::-1]]], device=device)),
            {"output_size": size, "dtype": torch.uint8, "channels_last": True},
            {"torchvision": lambda: peer},
            agrees=lambda ours, theirs: (ours.int() - theirs).abs().max() <= 1,
        )

    image = describe(shape, torch.uint8, True)
    return Case(f"resized_crops {image} whole to uint8 {size[0]}x{size[1]}", 1, prepare)


def _pasting(
    count: int, image_size: tuple[int, int], sides: tuple[int, int], threshold: float | None
) -> Case:
    def prepare(device: torch.device) -> Setup:
        inputs = (
            torch.rand(count, 1, 28, 28, device=device),
            random_boxes(count, sides, image_size).to(device),
        )

        def paste() -> Tensor:
            pasted = paste_masks_in_image(*inputs, image_size)
            return pasted if threshold is None else pasted > threshold

        return Setup(
            torch_ops.paste_masks,
            inputs,
            {"image_size": image_size, "threshold": threshold},
            {"torchvision": lambda: Peer(paste)},
            agrees=None
            if threshold is None
            else lambda a, b: (a != b).sum() < 1e-5 * a.numel() + 1,
        )

    name = f"paste_masks {count} of {sides[0]}-{sides[1]} on {image_size[0]}x{image_size[1]}"
    return Case(name + ("" if threshold is None else " thresholded"), 10, prepare)


def _mask_targets(masks: int, count: int, sides: tuple[int, int], dtype: torch.dtype) -> Case:
    def prepare(device: torch.device) -> Setup:
        truths = torch.randint(2, (masks, 1, *IMAGE_SIZE), dtype=torch.uint8, device=device).to(
            dtype
        )
        rois = torch.cat([torch.randint(masks, (count, 1)), random_boxes(count, sides)], 1).to(
            device
        )
        peer = Peer(lambda: torchvision.ops.roi_align(truths.float(), rois, 28))
        return Setup(
            torch_ops.roi_align, (truths, rois), {"output_size": 28}, {"torchvision": lambda: peer}
        )

    image = describe((masks, 1, *IMAGE_SIZE), dtype, channels_last=False)
    return Case(f"mask_targets {image} {count} boxes of {sides[0]}-{sides[1]}", 2, prepare)


def standard_cases() -> Cases:
    for interleaved in (False, True):
        yield _crops(100, (1, 3, 1080, 1920), (32, 600), 224, interleaved)
    for size in (540, 1920), (1080, 960):
        yield _whole_photo((1080, 1920), size)
    for threshold in (None, 0.5):
        yield _pasting(100, IMAGE_SIZE, (16, 400), threshold)
    yield _mask_targets(100, 128, (16, 400), torch.uint8)


def random_case(draw: random.Random) -> Case:
    count, kind = round(100 ** draw.random()), draw.random()
    sides = draw.choice([(8, 64), (32, 600), (400, 2000)])
    image_size = draw.choice([(240, 320), (480, 640), (1080, 1920)])
    if kind < 0.15:
        return _mask_targets(
            draw.choice([1, 20]), count, sides, draw.choice([torch.uint8, torch.bool])
        )
    if kind < 0.4:
        return _pasting(min(count, 30), image_size, sides, draw.choice([None, 0.5]))
    if kind < 0.55:
        height, width = (
            round(side * draw.choice([1, draw.uniform(0.2, 1.5)])) for side in image_size
        )
        return _whole_photo(
            image_size, (height - 1, width) if (height, width) == image_size else (height, width)
        )
    shape = 1, draw.choice([1, 3, 3, 4]), *image_size
    return _crops(count, shape, sides, draw.choice([32, 112, 224, 384]), draw.random() < 0.5)
