import torch
from torch import Tensor

import torch_ops
from tests.helpers import random_boxes
from tests.operators.sample import BOXES, MAP, Sample, map_and_rois
from tests.reference.shapes import rotated

PYRAMID = [MAP, MAP[..., ::2, ::2]], [BOXES]
TURNED = [torch.cat([BOXES, BOXES[:, :1] * 40], 1)]


def _map_and_boxes(count):
    return torch.randn(2, 12, 20, 24), random_boxes(count, 20, 24)


def _map_and_rotated_rois(count):
    features, rois = map_and_rois(count)
    return features, rotated(rois)


def align_rotated_list(features: Tensor, rois: Tensor):
    boxes = [rois[:, 1:], rois[:, 1:] + 1]
    return torch_ops.roi_align_rotated(features, boxes, (3, 4), 0.5, channels_last=True)


def align_list(features: Tensor, boxes: Tensor):
    return torch_ops.roi_align(features, [boxes, boxes + 1], (3, 4), 0.5, channels_last=True)


def align_to_input_size(features: Tensor, rois: Tensor):
    return torch_ops.roi_align(features, rois, [features.shape[2] // 4, 3], mode="max")


def pool_indexed(features: Tensor, boxes: Tensor):
    indices = (boxes[:, 0] > 8).long()
    return torch_ops.roi_pool(features, boxes / 32, 3, mode="bilinear", batch_indices=indices)


def align_pyramid(features: Tensor, rois: Tensor):
    levels = [features, features[:, :, ::2, ::2]]
    return torch_ops.multiscale_roi_align(levels, rois, 3, [1.0, 0.5], 2, False, 8, 1)


SAMPLES = {
    "RoIAlign": Sample("roi_align", torch_ops.RoIAlign(7, 1, 2), map_and_rois),
    "roi_align list": Sample("roi_align", align_list, _map_and_boxes),
    "roi_align sized": Sample("roi_align", align_to_input_size, map_and_rois),
    "RoIPool": Sample("roi_pool", torch_ops.RoIPool((7, 5), 1), map_and_rois),
    "roi_pool indexed": Sample("roi_pool", pool_indexed, _map_and_boxes),
    "multiscale_roi_align": Sample("multiscale_roi_align", align_pyramid, map_and_rois),
    "RoIAlignRotated": Sample(
        "roi_align_rotated", torch_ops.RoIAlignRotated(3, 1, 2), _map_and_rotated_rois
    ),
    "roi_align_rotated list": Sample(
        "roi_align_rotated", align_rotated_list, _map_and_rotated_rois
    ),
    "PSRoIAlign": Sample("ps_roi_align", torch_ops.PSRoIAlign((2, 3), 1, -1), map_and_rois),
    "PSRoIPool": Sample("ps_roi_pool", torch_ops.PSRoIPool(2, 0.5), map_and_rois),
}
INTS = {
    "output_size": lambda n: torch_ops.roi_align(MAP, [BOXES], n),
    "output width": lambda n: torch_ops.roi_pool(MAP, [BOXES], (2, n)),
    "sampling_ratio": lambda n: torch_ops.roi_align(MAP, [BOXES], 2, 1, n),
    "pyramid size": lambda n: torch_ops.multiscale_roi_align(*PYRAMID, [n, 2], [1, 0.5], n),
    "rotated size": lambda n: torch_ops.roi_align_rotated(MAP, TURNED, n, 1, n),
    "ps_roi_align size": lambda n: torch_ops.ps_roi_align(MAP, [BOXES], n, 1, n),
    "ps_roi_pool size": lambda n: torch_ops.ps_roi_pool(MAP, [BOXES], n),
}
NUMBERS = {
    "spatial_scale": lambda x: torch_ops.roi_align(MAP, [BOXES], 2, x),
    "rotated scale": lambda x: torch_ops.roi_align_rotated(MAP, TURNED, 2, x),
    "ps_roi_align scale": lambda x: torch_ops.ps_roi_align(MAP, [BOXES], 2, x),
    "ps_roi_pool scale": lambda x: torch_ops.ps_roi_pool(MAP, [BOXES], 2, x),
    "spatial_scales": lambda x: torch_ops.multiscale_roi_align(
        *PYRAMID, 2, [x, 0.5], 2, False, 4, 0
    ),
    "canonical_scale": lambda x: torch_ops.multiscale_roi_align(
        *PYRAMID, 2, [1, 0.5], 2, False, x, 0
    ),
    "canonical_level": lambda x: torch_ops.multiscale_roi_align(
        *PYRAMID, 2, [1, 0.5], 2, False, 16, x
    ),
}
BOOLS = {
    "aligned": lambda flag: torch_ops.roi_align(MAP, [BOXES], 2, aligned=flag),
    "module": lambda flag: torch_ops.RoIAlign(2, 1, 2, flag)(MAP, [BOXES]),
}
MODULES = {
    "RoIAlign": lambda n: torch_ops.RoIAlign((n, n), n, n),
    "RoIPool": lambda n: torch_ops.RoIPool(n, n),
    "RoIAlignRotated": lambda n: torch_ops.RoIAlignRotated(n, n, n),
    "PSRoIAlign": lambda n: torch_ops.PSRoIAlign(n, n, n),
    "PSRoIPool": lambda n: torch_ops.PSRoIPool(n, n),
}
WORDS = ["avg", "max", "onnx_max", "bilinear"]
