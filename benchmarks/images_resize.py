"""Cases for resize_batch, resize_masks and heatmaps_to_keypoints."""

import random
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torchvision.models.detection.roi_heads import heatmaps_to_keypoints
from torchvision.models.detection.transform import GeneralizedRCNNTransform
from torchvision.transforms.v2 import functional as transforms

import torch_ops
from benchmarks.case import Case, Cases, Setup, describe, on_gpu, random_map
from tests.reference.engines import Peer
from tests.reference.scenes import random_boxes

MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
FULL_HD = (1080, 1920)
Size = tuple[int, int]


def _within_a_grey_level_and_a_half(ours: Any, theirs: Tensor) -> bool:
    return bool((ours[0] - theirs).abs().max() < 1.5 / 255)


def _transform(count: int, size: Size, limits: Size, interleaved: bool) -> Case:
    shape = count, 3, *size

    def prepare(device: torch.device) -> Setup:
        images = list(random_map(shape, torch.float32, interleaved, device))
        transform = GeneralizedRCNNTransform(*limits, MEAN, STD).eval()
        batch, _ = transform(images)
        options = {"output_size": list(batch.tensors.shape[2:]), "sizes": batch.image_sizes}
        return Setup(
            torch_ops.resize_batch,
            (images,),
            options | {"mean": MEAN, "std": STD},
            {"torchvision": lambda: Peer(lambda: transform(images)[0].tensors)},
            agrees=lambda ours, theirs: torch.allclose(ours[0], theirs, atol=1e-5),
        )

    name = f"resize_batch {describe(shape, torch.float32, interleaved)}"
    return Case(f"{name} to sides of {limits[0]}-{limits[1]}", 4, prepare)


def _opencv_letterbox(photos: Tensor, side: int) -> Peer | None:
    if not photos.is_cpu:
        return None
    import cv2

    cv2.setNumThreads(torch.get_num_threads())
    arrays = list(photos.permute(0, 2, 3, 1).numpy())
    height, width = (round(each * side / max(photos.shape[2:])) for each in photos.shape[2:])
    top, left = (side - height) // 2, (side - width) // 2
    margins = top, side - height - top, left, side - width - left

    def run() -> Tensor:
        batch = np.empty((len(arrays), 3, side, side), np.uint8)
        for array, planes in zip(arrays, batch, strict=True):
            resized = cv2.resize(array, (width, height))
            boxed = cv2.copyMakeBorder(resized, *margins, cv2.BORDER_CONSTANT, value=(114,) * 3)
            cv2.split(boxed, list(planes[::-1]))
        return torch.from_numpy(batch).float().div_(255)

    return Peer(run)


def _letterbox(count: int, size: Size, side: int) -> Case:
    shape = count, 3, *size

    def prepare(device: torch.device) -> Setup:
        photos = random_map(shape, torch.uint8, True, device)
        fitted = [round(each * side / max(size)) for each in size]
        top, left = ((side - each) // 2 for each in fitted)
        margins = left, side - fitted[1] - left, top, side - fitted[0] - top

        def with_torch() -> Tensor:
            resized = F.interpolate(
                photos if photos.is_cpu else photos.float(), fitted, mode="bilinear"
            )
            return F.pad(resized, margins, value=114).flip(1).contiguous() / 255

        return Setup(
            torch_ops.resize_batch,
            (photos,),
            {"output_size": side, "center": True, "fill": 114, "flip_channels": True},
            {"OpenCV": lambda: _opencv_letterbox(photos, side), "torch": lambda: Peer(with_torch)},
            agrees=_within_a_grey_level_and_a_half,
        )

    return Case(
        f"resize_batch {describe(shape, torch.uint8, True)} letterboxed to {side}", 2, prepare
    )


def _thumbnails(count: int, size: Size, side: int, interleaved: bool) -> Case:
    shape = count, 3, *size

    def prepare(device: torch.device) -> Setup:
        photos = random_map(shape, torch.uint8, interleaved, device)
        peer = Peer(
            lambda: transforms.to_dtype(transforms.resize(photos, [side, side]), scale=True)
        )
        return Setup(
            torch_ops.resize_batch,
            (photos,),
            {"output_size": side, "sizes": [(side, side)] * count, "antialias": True},
            {"torchvision": lambda: peer},
            agrees=_within_a_grey_level_and_a_half,
        )

    name = f"resize_batch {describe(shape, torch.uint8, interleaved)}"
    return Case(f"{name} antialiased to {side}", 2, prepare)


def _masks(count: int, source: Size, size: Size, has_boxes: bool) -> Case:
    def prepare(device: torch.device) -> Setup:
        logits = torch.randn(count, *source, device=device)
        boxes = random_boxes(count, (32, 600), size).to(device)
        rows, columns = (torch.arange(each, device=device) for each in size)

        def with_torch() -> Tensor:
            masks = F.interpolate(logits[None], size, mode="bilinear")[0] > 0
            if has_boxes:
                x1, y1, x2, y2 = boxes.T[:, :, None]
                masks &= ((x1 <= columns) & (columns < x2))[:, None]
                masks &= ((y1 <= rows) & (rows < y2))[:, :, None]
            return masks

        return Setup(
            torch_ops.resize_masks,
            (logits,),
            {"output_size": size, "boxes": boxes if has_boxes else None},
            {"torch": lambda: Peer(with_torch)},
            agrees=lambda ours, theirs: (ours != theirs).count_nonzero() < 1e-6 * ours.numel() + 1,
        )

    name = f"resize_masks {count} of {source[0]}x{source[1]} to {size[0]}x{size[1]}"
    return Case(name + " with boxes" * has_boxes, 30 if has_boxes else 10, prepare)


def _nearest(count: int, source: Size, size: Size) -> Case:
    def prepare(device: torch.device) -> Setup:
        masks = torch.randint(2, (count, *source), dtype=torch.uint8, device=device)
        return Setup(
            torch_ops.resize_masks,
            (masks,),
            {"output_size": size, "mode": "nearest"},
            {"torch": lambda: Peer(lambda: F.interpolate(masks[:, None], size)[:, 0])},
            agrees=torch.equal,
        )

    name = f"resize_masks {count} uint8 of {source[0]}x{source[1]} to {size[0]}x{size[1]}"
    return Case(name + " nearest", 5, prepare)


def _keypoints(count: int, sides: Size, kind: str) -> Case:
    def prepare(device: torch.device) -> Setup:
        detail = {"smooth": 7, "noisy": 56, "flat": 1}[kind]
        maps = F.interpolate(torch.randn(count, 17, detail, detail), (56, 56), mode="bilinear")
        inputs = maps.to(device), random_boxes(count, sides, FULL_HD).to(device)
        return Setup(
            torch_ops.heatmaps_to_keypoints,
            inputs,
            {},
            {"torchvision": lambda: Peer(lambda: heatmaps_to_keypoints(*inputs))},
            agrees=lambda ours, theirs: torch.allclose(ours[1], theirs[1], atol=1e-5),
        )

    return Case(f"heatmaps_to_keypoints {count} {kind} of {sides[0]}-{sides[1]}", 30, prepare)


def standard_cases() -> Cases:
    yield _transform(1, FULL_HD, (800, 1333), interleaved=False)
    yield _letterbox(1, FULL_HD, 640)
    for has_boxes in (False, True):
        yield _masks(50, (96, 160), FULL_HD, has_boxes)
    yield _nearest(50, (480, 640), (800, 1066))
    for kind in ("smooth", "noisy"):
        yield _keypoints(20, (60, 600), kind)
    yield from on_gpu(
        _transform(8, FULL_HD, (800, 1333), interleaved=False),
        _transform(1, (240, 320), (320, 640), interleaved=True),
        _letterbox(32, FULL_HD, 640),
        _thumbnails(1, FULL_HD, 224, interleaved=True),
        _thumbnails(64, (480, 640), 224, interleaved=False),
        _masks(1, (256, 256), (480, 640), has_boxes=False),
        _masks(100, (160, 160), (750, 1333), has_boxes=False),
        _nearest(2, (480, 640), (750, 1333)),
        _keypoints(1, (60, 600), "smooth"),
        _keypoints(5, (300, 900), "flat"),
    )


def random_case(draw: random.Random) -> Case:
    sizes = [(240, 320), (480, 640), (640, 427), (720, 1280), FULL_HD]
    size, images, objects = (
        draw.choice(sizes),
        draw.choice([1, 1, 2, 8]),
        round(30 ** draw.random()),
    )
    match draw.randrange(6):
        case 0:
            limits = draw.choice([(320, 640), (800, 1333)])
            return _transform(images, size, limits, draw.random() < 0.3)
        case 1:
            return _letterbox(images, size, draw.choice([320, 416, 640, 1024]))
        case 2:
            return _thumbnails(images, size, draw.choice([224, 384]), draw.random() < 0.5)
        case 3:
            source = draw.choice([(96, 160), (160, 160), (256, 256)])
            return _masks(objects, source, size, draw.random() < 0.5)
        case 4:
            return _nearest(objects, size, draw.choice([(512, 512), (750, 1333), (800, 1066)]))
    sides = draw.choice([(16, 100), (60, 600), (300, 900)])
    return _keypoints(min(objects, 10), sides, draw.choice(["smooth", "noisy", "flat"]))
