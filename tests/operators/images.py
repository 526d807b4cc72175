import torch
from torch import Tensor

import torch_ops
from tests.helpers import random_boxes
from tests.operators.sample import BOXES, MAP, Sample, map_and_rois

MASKS = torch.rand(30, 1, 4, 4)


def _masks_and_boxes(count):
    return torch.rand(count, 1, 6, 6), random_boxes(count, 30, 40)


def crop(images: Tensor, rois: Tensor):
    return torch_ops.resized_crops([images[0], images[1, :, 4:]], rois, (5, 9), [0.5], [2.0])


def crop_to_bfloat16(images: Tensor, rois: Tensor):
    return torch_ops.resized_crops(images, rois, 4, dtype=torch.bfloat16)


def paste(masks: Tensor, boxes: Tensor):
    return torch_ops.paste_masks(masks, boxes, (30, 40))


def _photos(count):
    return (torch.rand(count, 3, 21, 37),)


def _two_photos(count):
    return torch.rand(12 + count, 30, 3), torch.rand(3, 25, 14)


def _heatmaps_and_boxes(count):
    return torch.randn(count, 2, 5, 9), random_boxes(count, 30, 40)


def letterbox(images: Tensor):
    return torch_ops.resize_batch(
        images, (16, 20), None, True, 0.4, antialias=True, flip_channels=True, channels_last=True
    )


def transform(interleaved: Tensor, planar: Tensor):
    """The sizes follow the first image's."""
    height = interleaved.shape[0] * 3 // 2
    return torch_ops.resize_batch(
        [interleaved.permute(2, 0, 1), planar],
        ((height + 7) // 8 * 8, 48),
        [(height, 45), (11, 6)],
        mean=[0.5, 0.4, 0.3],
        std=[0.25],
    )


def enlarge_masks(masks: Tensor, boxes: Tensor):
    return torch_ops.resize_masks(masks[:, 0], (30, 40), threshold=0.5, boxes=boxes)


def resize_to_nearest(images: Tensor):
    return torch_ops.resize_masks(images[:, 1], (30, 41), "nearest")


def find_keypoints(maps: Tensor, rois: Tensor):
    return torch_ops.heatmaps_to_keypoints(maps, rois)


SAMPLES = {
    "resize_batch letterbox": Sample("resize_batch", letterbox, _photos),
    "resize_batch sized": Sample("resize_batch", transform, _two_photos),
    "resize_masks": Sample("resize_masks", enlarge_masks, _masks_and_boxes, differentiable=False),
    "resize_masks nearest": Sample("resize_masks", resize_to_nearest, _photos),
    "heatmaps_to_keypoints": Sample("heatmaps_to_keypoints", find_keypoints, _heatmaps_and_boxes),
    "resized_crops narrowed": Sample("resized_crops", crop_to_bfloat16, map_and_rois),
    "resized_crops": Sample("resized_crops", crop, map_and_rois),
    "paste_masks": Sample("paste_masks", paste, _masks_and_boxes),
}
WORDS = ["bilinear", "nearest", "float16"]
INTS = {
    "canvas size": lambda n: torch_ops.resize_batch(MAP, (n, 5)),
    "resized size": lambda n: torch_ops.resize_batch(MAP, 4, [(2, n)]),
    "mask size": lambda n: torch_ops.resize_masks(MAP[0], (5, n)),
    "crop size": lambda n: torch_ops.resized_crops(MAP, [BOXES], n),
    "image_size": lambda n: torch_ops.paste_masks(MASKS, BOXES, (n, 5)),
}
NUMBERS = {
    "fill": lambda x: torch_ops.resize_batch(MAP, (2, 5), fill=x),
    "mask threshold": lambda x: torch_ops.resize_masks(MASKS[:, 0] * 4, 8, threshold=x),
    "mean and std": lambda x: torch_ops.resized_crops(MAP, [BOXES], 2, [x], [x]),
    "threshold": lambda x: torch_ops.paste_masks(MASKS * 4, BOXES, 8, x),
}
BOOLS = {
    "center": lambda flag: torch_ops.resize_batch(MAP, (2, 5), center=flag),
    "flip_channels": lambda flag: torch_ops.resize_batch(MAP, 2, flip_channels=flag),
    "antialias": lambda flag: torch_ops.resized_crops(MAP, [BOXES], 1, antialias=flag),
}
