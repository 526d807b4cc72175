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


def suppress(boxes: Tensor, scores: Tensor):
    return torch_ops.nms(boxes, scores, 0.3)


def suppress_in_groups(boxes: Tensor, scores: Tensor):
    return torch_ops.batched_nms(boxes, scores, (boxes[:, 0] / 10).long(), 0.3, 40)


def overlap(first: Tensor, second: Tensor):
    return torch_ops.box_iou(first, second)


def match(truths: Tensor, anchors: Tensor):
    return torch_ops.match_boxes(truths, anchors, 0.5, 0.2, True)


SAMPLES = {
    "nms": Sample("nms", suppress, _scored_boxes, differentiable=False, data_dependent=True),
    "batched_nms": Sample(
        "batched_nms", suppress_in_groups, _scored_boxes, differentiable=False, data_dependent=True
    ),
    "box_iou": Sample("box_iou", overlap, _two_box_sets),
    "match_boxes": Sample("match_boxes", match, _two_box_sets, differentiable=False),
}
INTS = {
    "max_output": lambda n: torch_ops.nms(BOXES, SCORES, 0.5, n),
    "batched max_output": lambda n: torch_ops.batched_nms(BOXES, SCORES, GROUPS, 0.5, n),
}
NUMBERS = {
    "iou_threshold": lambda x: torch_ops.nms(BOXES, SCORES, x / 8),
    "high_threshold": lambda x: torch_ops.match_boxes(BOXES[:5], BOXES, x / 8, 0.1),
}
BOOLS = {
    "low quality": lambda flag: torch_ops.match_boxes(BOXES[:5], BOXES[5:], 1, 1, flag),
}
