"""Cases for select_detections."""

import random
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torchvision import ops

import torch_ops
from benchmarks.case import Case, Cases, Setup, on_gpu
from tests.reference import engines, postprocess
from tests.reference.engines import Peer
from tests.reference.scenes import IMAGE_SIZE, clustered_boxes, random_boxes


def _agrees(ours: Any, theirs: list[dict[str, Tensor]]) -> bool:
    # Scores that tie may come in either order.
    pairs = zip(postprocess.as_dictionaries(ours), theirs, strict=True)
    return all(
        len(a["boxes"]) == len(b["boxes"])
        and not (torch.cdist(a["boxes"], b["boxes"], p=1).lt(0.01).any(1).float().mean() < 0.99)
        for a, b in pairs
    )


def _pyramid(name: str, images: int, classes: int, shrink: int, mean_logit: float) -> Case:
    shapes = 9 if name == "RetinaNet" else 1
    strides = [shrink * 2**level for level in range(3, 8)]
    lengths = [shapes * (-IMAGE_SIZE[0] // each) * (-IMAGE_SIZE[1] // each) for each in strides]

    def prepare(device: torch.device) -> Setup:
        def levels(columns: int, mean: float, spread: float) -> list[Tensor]:
            values = torch.randn(images, sum(lengths), columns, device=device) * spread + mean
            return list(values.split(lengths, 1))

        pairs = zip(lengths, strides, strict=True)
        anchors = [random_boxes(length, (3 * s, 6 * s)).to(device) for length, s in pairs]
        sizes = torch.tensor([IMAGE_SIZE] * images, device=device)
        options: dict[str, Any] = postprocess.RETINANET
        codes = levels(4, 0, 0.2)
        if name == "FCOS":
            options, codes = postprocess.FCOS | {"centerness": levels(1, 0, 1)}, levels(4, 0.6, 0.1)
        inputs = levels(classes, mean_logit, 1), codes, anchors, sizes
        peers = {"torchvision": partial(postprocess.torchvision_pyramid, *inputs, **options)}
        return Setup(torch_ops.select_detections, inputs, options, dict(peers), agrees=_agrees)

    shape = f"{images}x{sum(lengths)}x{classes}"
    target = 10 if name == "RetinaNet" else 5
    return Case(f"select_detections {name} {shape} logits near {mean_logit}", target, prepare)


def _after_softmax(
    logits: Tensor,
    boxes: Tensor,
    anchors: Tensor,
    sizes: Tensor,
    coding: str,
    weights: tuple[float, float, float, float],
    score_threshold: float,
    pre_nms_top_n: int,
    top_n_per: str,
    iou_threshold: float,
    max_output: int,
    min_size: float = 0.0,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    return torch_ops.select_detections(
        logits.softmax(2)[:, :, 1:],
        boxes[:, :, 1:] if boxes.dim() == 4 else boxes,
        anchors,
        sizes,
        coding,
        weights,
        score_threshold=score_threshold,
        pre_nms_top_n=pre_nms_top_n,
        top_n_per=top_n_per,
        min_size=min_size,
        iou_threshold=iou_threshold,
        max_output=max_output,
    )


def _softmax(name: str, count: int, classes: int, background: float) -> Case:
    def prepare(device: torch.device) -> Setup:
        logits = torch.randn(1, count, classes, device=device) * 1.5
        logits[..., 0] += background
        inputs = (
            logits,
            torch.randn(1, count, *[classes] * (name == "R-CNN"), 4, device=device),
            clustered_boxes(count, (30, 400)).to(device),
            torch.tensor([IMAGE_SIZE], device=device),
        )
        options: dict[str, Any] = postprocess.SSD if name == "SSD" else postprocess.RCNN
        peer = postprocess.torchvision_ssd if name == "SSD" else postprocess.torchvision_rcnn
        peers = {"torchvision": partial(peer, *inputs, **options)}
        return Setup(_after_softmax, inputs, options, dict(peers), agrees=_agrees)

    title = f"select_detections {name} {count}x{classes} background {background}, softmax included"
    return Case(title, 10 if name == "SSD" else 2, prepare)


def _yolo_by_torchvision(scores: Tensor, boxes: Tensor, options: dict[str, Any]) -> Peer:
    def run() -> list[dict[str, Tensor]]:
        if options["best_class_only"]:
            values, labels = scores[0].max(1)
            (rows,) = torch.where(values > options["score_threshold"])
            values, labels = values[rows], labels[rows]
        else:
            rows, labels = torch.where(scores[0] > options["score_threshold"])
            values = scores[0, rows, labels]
        corners = ops.box_convert(boxes[0, rows], "cxcywh", "xyxy")
        kept = ops.batched_nms(corners, values, labels, options["iou_threshold"])
        return [{"boxes": corners[kept[: options["max_output"]]]}]

    return Peer(run)


def _yolo_by_openvino(scores: Tensor, boxes: Tensor, options: dict[str, Any]) -> Peer | None:
    """Its NMS alone, which leaves the best of all classes to be picked."""
    limit, threshold = options["max_output"], options["score_threshold"]
    numbers = np.int64(limit), np.float32(options["iou_threshold"]), np.float32(threshold)

    def build(opset: Any, *inputs: Any) -> Any:
        return opset.non_max_suppression(*inputs, *numbers, box_encoding="center")

    peer = None if options["best_class_only"] else engines.openvino(build, [boxes, scores.mT])
    if peer is None:
        return None
    corners, rows = ops.box_convert(boxes[0], "cxcywh", "xyxy"), peer.result
    return Peer(peer.run, lambda outputs: [{"boxes": corners[rows(outputs)[:limit, 2]]}])


def _yolo(count: int, classes: int, candidates: int, objects: int, best_class_only: bool) -> Case:
    """The candidates are on some objects, of a few classes each. With none, they are anywhere."""

    def prepare(device: torch.device) -> Setup:
        rows, labels = torch.randint(count, (candidates,)), torch.randint(classes, (candidates,))
        boxes = random_boxes(count, (16, 300), (640, 640))
        if objects:
            owner = torch.arange(count) % objects
            sizes = (boxes[owner, 2:] - boxes[owner, :2]).repeat(1, 2)
            boxes = boxes[owner] + 0.02 * sizes * torch.randn(count, 4)
            labels = (owner[rows] * 7 + labels % 3) % classes
        head = torch.rand(1, 4 + classes, count) * 1e-3
        head[0, :4] = ops.box_convert(boxes, "xyxy", "cxcywh").T
        head[0, 4 + labels, rows] = 0.002 + torch.randperm(candidates) / candidates
        head = head.to(device).mT
        options = {
            "coding": "cxcywh",
            "score_threshold": 0.001,
            "best_class_only": best_class_only,
            "pre_nms_top_n": 30_000,
            "iou_threshold": 0.7,
            "max_output": 300,
        }
        inputs = head[..., 4:], head[..., :4]
        setup = Setup(torch_ops.select_detections, inputs, options, agrees=_agrees)
        setup.peers["torchvision"] = partial(_yolo_by_torchvision, *inputs, options)
        setup.peers["openvino"] = partial(_yolo_by_openvino, *inputs, options)
        return setup

    scene = f"{candidates} candidates{f' on {objects} objects' * bool(objects)}"
    mode = ", best class" * best_class_only
    return Case(f"select_detections YOLO {count}x{classes} {scene}{mode}", 2, prepare)


def standard_cases() -> Cases:
    yield _pyramid("RetinaNet", 1, 91, 1, -6)
    yield _pyramid("FCOS", 1, 91, 1, -5)
    yield _softmax("SSD", 3234, 91, 5)
    yield _softmax("R-CNN", 1000, 91, 5)
    yield _yolo(8400, 80, 10_000, 0, False)
    yield _yolo(8400, 80, 10_000, 50, False)
    yield _yolo(8400, 80, 200, 20, True)
    yield from on_gpu(
        _pyramid("RetinaNet", 8, 91, 1, -6),
        _pyramid("RetinaNet", 1, 2, 8, -5),
        _softmax("R-CNN", 1000, 1204, 7),
        _softmax("R-CNN", 100, 2, 0),
        _yolo(8400, 1, 20, 5, True),
    )


def random_case(draw: random.Random) -> Case:
    name, classes = (
        draw.choice(["RetinaNet", "FCOS", "SSD", "R-CNN", "YOLO"]),
        draw.choice([2, 5, 21, 91]),
    )
    if name in ("RetinaNet", "FCOS"):
        scale = draw.choice([1, 2, 8]), draw.choice([-8, -6, -4])
        return _pyramid(name, draw.choice([1, 1, 3]), classes, *scale)
    if name != "YOLO":
        return _softmax(name, draw.choice([100, 1000, 8732]), classes, draw.choice([0, 5, 9]))
    scene = draw.choice([50, 2000, 20_000]), draw.choice([0, 5, 100]), draw.random() < 0.3
    return _yolo(draw.choice([2100, 8400, 33_600]), classes - 1, *scene)
