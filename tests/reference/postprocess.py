"""select_detections, one step after another, and what torchvision's detectors do in its place."""

import math
from collections import Counter
from functools import partial
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor
from torchvision import ops
from torchvision.models import detection
from torchvision.models.detection._utils import BoxCoder, BoxLinearCoder

from tests.reference.engines import Peer

Levels = Tensor | list[Tensor]


def _joined(levels: Levels, axis: int) -> Tensor:
    return levels if isinstance(levels, Tensor) else torch.cat(levels, axis)


def _decoded(codes: Tensor, anchors: Tensor, coding: str, weights: Any) -> Tensor:
    if coding == "delta":
        return BoxCoder(weights).decode_single(codes, anchors)
    if coding == "distance":
        return BoxLinearCoder().decode(codes, anchors)
    return ops.box_convert(codes, coding, "xyxy")


def select_detections(
    scores: Levels,
    boxes: Levels,
    anchors: Levels | None = None,
    image_sizes: Any = None,
    coding: str = "xyxy",
    weights: Any = (1, 1, 1, 1),
    sigmoid: bool = False,
    score_threshold: float = 0.0,
    best_class_only: bool = False,
    pre_nms_top_n: int = 1000,
    top_n_per: str = "image",
    min_size: float = 0.0,
    iou_threshold: float = 0.5,
    class_agnostic: bool = False,
    max_output: int = 300,
    centerness: Levels | None = None,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """In float64."""
    lengths = [each.shape[1] for each in ([scores] if isinstance(scores, Tensor) else scores)]
    level_of = torch.arange(len(lengths)).repeat_interleave(torch.tensor(lengths))
    values, codes = _joined(scores, 1).double(), _joined(boxes, 1).double()
    images, count, classes = values.shape
    codes = (codes if codes.dim() == 4 else codes[:, :, None]).expand(-1, -1, classes, -1)
    priors = torch.zeros(4) if anchors is None else _joined(anchors, -2)
    priors = priors.double().expand(images, count, 4)
    if sigmoid:
        values = 1 / (1 + (-values).exp())
    if centerness is not None:
        values = (values * _joined(centerness, 1).double().view(images, count, 1).sigmoid()).sqrt()
    values = values.where(values.isfinite() & (values > score_threshold), -math.inf)
    if best_class_only and classes:
        values = values.where(torch.arange(classes) == values.argmax(2, keepdim=True), -math.inf)
    is_sound = codes.isfinite().all(3) & priors.isfinite().all(2, keepdim=True)
    values = values.where(is_sound, -math.inf)

    rows = images, max_output
    result = (
        values.new_zeros(*rows, 4),
        values.new_full(rows, -math.inf),
        torch.full(rows, -1),
        torch.full(rows, -1),
    )
    for image in range(images):
        index, label = values[image].isfinite().nonzero().T
        order = values[image, index, label].argsort(descending=True, stable=True)
        quota = {"image": 0 * index, "level": level_of[index], "class": label}[top_n_per]
        taken: Counter[int] = Counter()
        best = []
        for pair, name in zip(order.tolist(), quota[order].tolist(), strict=True):
            taken[name] += 1
            best += [pair] * (taken[name] <= pre_nms_top_n)
        index, label = index[best], label[best]
        box = _decoded(codes[image, index, label], priors[image, index], coding, weights)
        if image_sizes is not None:
            box = ops.clip_boxes_to_image(box, [float(side) for side in image_sizes[image]])
        is_alive = box.isfinite().all(1) & (box[:, 2:] - box[:, :2] >= min_size).all(1)
        for rank in range(max_output):
            if not is_alive.any():
                break
            first = int(is_alive.nonzero()[0])
            found = (
                box[first],
                values[image, index[first], label[first]],
                label[first],
                index[first],
            )
            for table, value in zip(result, found, strict=True):
                table[image, rank] = value
            is_rival = (label == label[first]) | class_agnostic
            is_alive &= ~(is_rival & (ops.box_iou(box[first, None], box)[0] > iou_threshold))
            is_alive[first] = False
    return result


def _torchvisions(kind: Any, settings: dict[str, Any], *arguments: Any) -> Peer:
    return Peer(partial(kind.postprocess_detections, SimpleNamespace(**settings), *arguments))


def _settings(coder: Any, options: dict[str, Any]) -> dict[str, Any]:
    return {
        "box_coder": coder,
        "score_thresh": options["score_threshold"],
        "topk_candidates": options["pre_nms_top_n"],
        "nms_thresh": options["iou_threshold"],
        "detections_per_img": options["max_output"],
    }


def torchvision_pyramid(
    logits: list[Tensor], codes: list[Tensor], anchors: list[Tensor], sizes: Tensor, **options: Any
) -> Peer:
    """RetinaNet's, or with `centerness` FCOS's."""
    outputs = {"cls_logits": logits, "bbox_regression": codes}
    kind, coder = detection.RetinaNet, BoxCoder((1, 1, 1, 1))
    if "centerness" in options:
        kind, coder, outputs["bbox_ctrness"] = (
            detection.FCOS,
            BoxLinearCoder(),
            options["centerness"],
        )
    settings = _settings(coder, options)
    return _torchvisions(kind, settings, outputs, [anchors] * len(sizes), sizes.tolist())


def torchvision_ssd(
    logits: Tensor, codes: Tensor, anchors: Tensor, sizes: Tensor, **options: Any
) -> Peer:
    """It takes the softmax itself, and counts the background as class 0."""
    outputs = {"cls_logits": logits, "bbox_regression": codes}
    settings = _settings(BoxCoder(options["weights"]), options)
    return _torchvisions(
        detection.ssd.SSD, settings, outputs, [anchors] * len(sizes), sizes.tolist()
    )


def torchvision_rcnn(
    logits: Tensor, codes: Tensor, proposals: Tensor, sizes: Tensor, **options: Any
) -> Peer:
    """As SSD's, for one image."""
    settings = _settings(BoxCoder(options["weights"]), options)
    arguments = logits[0], codes[0].flatten(1), [proposals], sizes.tolist()
    run = _torchvisions(detection.roi_heads.RoIHeads, settings, *arguments).run
    names = "boxes", "scores", "labels"
    return Peer(lambda: [{name: each[0] for name, each in zip(names, run(), strict=True)}])


def as_dictionaries(found: tuple[Tensor, ...], first_label: int = 0) -> list[dict[str, Tensor]]:
    """select_detections' result in torchvision's form."""
    return [
        {"boxes": boxes[used], "scores": scores[used], "labels": labels[used] + first_label}
        for boxes, scores, labels, used in zip(*found[:3], found[2] >= 0, strict=True)
    ]


RETINANET = {
    "coding": "delta",
    "sigmoid": True,
    "score_threshold": 0.05,
    "pre_nms_top_n": 1000,
    "top_n_per": "level",
    "iou_threshold": 0.5,
    "max_output": 300,
}
FCOS = RETINANET | {
    "coding": "distance",
    "score_threshold": 0.2,
    "iou_threshold": 0.6,
    "max_output": 100,
}
SSD = {
    "coding": "delta",
    "weights": (10.0, 10.0, 5.0, 5.0),
    "score_threshold": 0.01,
    "pre_nms_top_n": 400,
    "top_n_per": "class",
    "iou_threshold": 0.45,
    "max_output": 200,
}
RCNN = SSD | {
    "score_threshold": 0.05,
    "pre_nms_top_n": 2**30,
    "top_n_per": "image",
    "min_size": 0.01,
    "iou_threshold": 0.5,
    "max_output": 100,
}
