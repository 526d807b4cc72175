import torch
from torch import Tensor

import torch_ops
from tests.helpers import random_boxes
from tests.operators.sample import BOXES, SCORES, Sample

GROUPS = torch.arange(30) % 2


def _scored_boxes(count):
    return random_boxes(count, 50, 50), torch.rand(count)


def _two_box_sets(count):
    return random_boxes(count, 50, 50), random_boxes(3 * count, 50, 50)


def _turned(count):
    corners = random_boxes(count, 50, 50)
    return torch.cat(
        [corners[:, :2], corners[:, 2:] - corners[:, :2], torch.rand(count, 1) * 360], 1
    )


def _scored_rotated_boxes(count):
    return _turned(count), torch.rand(count)


def _two_rotated_sets(count):
    return _turned(count), _turned(3 * count)


def _two_cuboid_sets(count):
    return tuple(torch.rand(each, 2, 3).sort(1).values.flatten(1) for each in (count, 3 * count))


def _two_batches(count):
    return random_boxes(4 * count, 50, 50).view(count, 1, 4, 4), random_boxes(6, 50, 50).view(
        2, 3, 4
    )


def suppress(boxes: Tensor, scores: Tensor):
    return torch_ops.nms(boxes, scores, 0.3)


def suppress_in_groups(boxes: Tensor, scores: Tensor):
    return torch_ops.batched_nms(boxes, scores, (boxes[:, 0] / 10).long(), 0.3, 40)


def overlap(first: Tensor, second: Tensor):
    return torch_ops.box_iou(first, second)


def match(truths: Tensor, anchors: Tensor):
    return torch_ops.match_boxes(truths, anchors, 0.5, 0.2, True)


def suppress_rotated(boxes: Tensor, scores: Tensor):
    return torch_ops.nms(boxes, scores, 0.1, fmt="xywhr")


def soften(boxes: Tensor, scores: Tensor):
    groups = (boxes[:, 0] / 25).long()
    indices, lowered = torch_ops.soft_nms(boxes, scores, 0.3, 0.5, 0.1, "gaussian", groups)
    return lowered, indices


def overlap_rotated(first: Tensor, second: Tensor):
    return torch_ops.box_iou(first, second, "cxcywhr")


def overlap_generalized(first: Tensor, second: Tensor):
    return torch_ops.generalized_box_iou(first, second)


def overlap_by_distance(first: Tensor, second: Tensor):
    return torch_ops.distance_box_iou(first, second)


def overlap_completely(first: Tensor, second: Tensor):
    return torch_ops.complete_box_iou(first, second)


def match_cuboids(truths: Tensor, anchors: Tensor):
    return torch_ops.match_boxes(truths, anchors, 0.2, 0.05, True, "xyzxyz")


SAMPLES = {
    "nms": Sample("nms", suppress, _scored_boxes, differentiable=False, data_dependent=True),
    "batched_nms": Sample(
        "batched_nms", suppress_in_groups, _scored_boxes, differentiable=False, data_dependent=True
    ),
    "box_iou": Sample("box_iou", overlap, _two_box_sets),
    "match_boxes": Sample("match_boxes", match, _two_box_sets, differentiable=False),
    "nms rotated": Sample(
        "nms", suppress_rotated, _scored_rotated_boxes, differentiable=False, data_dependent=True
    ),
    "soft_nms": Sample("soft_nms", soften, _scored_boxes, data_dependent=True),
    "box_iou rotated": Sample("box_iou", overlap_rotated, _two_rotated_sets),
    "generalized_box_iou": Sample("generalized_box_iou", overlap_generalized, _two_batches),
    "distance_box_iou": Sample("distance_box_iou", overlap_by_distance, _two_box_sets),
    "complete_box_iou": Sample("complete_box_iou", overlap_completely, _two_box_sets),
    "match_boxes 3-D": Sample("match_boxes", match_cuboids, _two_cuboid_sets, differentiable=False),
}
WORDS = ["xyxy", "xywh", "cxcywh", "cxcywhr", "xywhr", "xyxyxyxy", "xyzxyz", "linear", "gaussian"]
INTS = {
    "soft max_output": lambda n: torch_ops.soft_nms(BOXES, SCORES, max_output=n),
    "max_output": lambda n: torch_ops.nms(BOXES, SCORES, 0.5, n),
    "batched max_output": lambda n: torch_ops.batched_nms(BOXES, SCORES, GROUPS, 0.5, n),
}
NUMBERS = {
    "soft iou_threshold": lambda x: torch_ops.soft_nms(BOXES, SCORES, x / 8),
    "sigma": lambda x: torch_ops.soft_nms(BOXES, SCORES, sigma=x, method="gaussian"),
    "min_score": lambda x: torch_ops.soft_nms(BOXES, SCORES, min_score=x / 8),
    "iou_threshold": lambda x: torch_ops.nms(BOXES, SCORES, x / 8),
    "high_threshold": lambda x: torch_ops.match_boxes(BOXES[:5], BOXES, x / 8, 0.1),
}
BOOLS = {
    "low quality": lambda flag: torch_ops.match_boxes(BOXES[:5], BOXES[5:], 1, 1, flag),
}
