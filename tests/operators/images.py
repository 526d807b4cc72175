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


SAMPLES = {
    "resized_crops narrowed": Sample("resized_crops", crop_to_bfloat16, map_and_rois),
    "resized_crops": Sample("resized_crops", crop, map_and_rois),
    "paste_masks": Sample("paste_masks", paste, _masks_and_boxes),
}
INTS = {
    "crop size": lambda n: torch_ops.resized_crops(MAP, [BOXES], n),
    "image_size": lambda n: torch_ops.paste_masks(MASKS, BOXES, (n, 5)),
}
NUMBERS = {
    "mean and std": lambda x: torch_ops.resized_crops(MAP, [BOXES], 2, [x], [x]),
    "threshold": lambda x: torch_ops.paste_masks(MASKS * 4, BOXES, 8, x),
}
BOOLS = {
    "antialias": lambda flag: torch_ops.resized_crops(MAP, [BOXES], 1, antialias=flag),
}
