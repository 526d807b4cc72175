import math

import torch
from torch import Tensor

import torch_ops
from tests.helpers import random_boxes
from tests.operators.sample import BOXES, Sample

HEAD = torch.rand(1, 30, 3), BOXES[None]


def _levels(count):
    # Powers of e are left out, since the last bits of CUDA's differ.
    count = min(count, 9)
    deltas = torch.randn(count, 40, 9, 4) * torch.tensor([1, 1, 0, 0])
    return torch.rand(count, 40, 9), deltas, random_boxes(40, 20, 20)


def _transposed_head(count):
    return (torch.rand(min(count, 9), 4 + 5, 70),)


def _centred_head(count):
    count = min(count, 9)
    distances, anchors = torch.rand(count, 30, 4), random_boxes(30, 20, 20)
    return torch.randn(count, 30, 3), distances, anchors, torch.randn(count, 30)


def detect_in_levels(scores: Tensor, deltas: Tensor, anchors: Tensor):
    return torch_ops.select_detections(
        [scores[:, :30], scores[:, 30:]],
        deltas,
        anchors,
        anchors.new_full((scores.shape[0], 2), 18),
        "delta",
        (10.0, 10.0, 5.0, 5.0),
        score_threshold=0.3,
        pre_nms_top_n=25,
        top_n_per="level",
        min_size=1.0,
        max_output=45,
    )


def detect_transposed(head: Tensor):
    rows = head.transpose(1, 2)
    return torch_ops.select_detections(
        rows[:, :, 4:], rows[:, :, :4], coding="cxcywh", best_class_only=True, class_agnostic=True
    )


def detect_by_class(logits: Tensor, distances: Tensor, anchors: Tensor, centerness: Tensor):
    return torch_ops.select_detections(
        logits,
        distances,
        anchors,
        coding="distance",
        sigmoid=True,
        pre_nms_top_n=8,
        top_n_per="class",
        min_size=-math.inf,
        max_output=20,
        centerness=centerness,
    )


def _detect(**options):
    return torch_ops.select_detections(*HEAD, **options)


SAMPLES = {
    "select_detections levels": Sample("select_detections", detect_in_levels, _levels),
    "select_detections transposed": Sample(
        "select_detections", detect_transposed, _transposed_head
    ),
    "select_detections by class": Sample("select_detections", detect_by_class, _centred_head),
}
INTS = {
    "candidates for NMS": lambda n: _detect(pre_nms_top_n=n, iou_threshold=1),
    "detections": lambda n: _detect(max_output=n),
}
NUMBERS = {
    "detections' threshold": lambda x: _detect(score_threshold=x / 4),
    "detections' overlap": lambda x: _detect(iou_threshold=x / 8),
    "detections' min_size": lambda x: _detect(min_size=x),
    "weights": lambda x: _detect(anchors=BOXES, coding="delta", weights=(x, 1, 9, 9)),
}
BOOLS = {
    "sigmoid": lambda flag: _detect(sigmoid=flag),
    "best_class_only": lambda flag: _detect(best_class_only=flag),
    "class_agnostic": lambda flag: _detect(class_agnostic=flag),
}
WORDS = ["xyxy", "cxcywh", "delta", "distance", "image", "level", "class"]
