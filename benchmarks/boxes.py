"""Cases for nms, batched_nms, box_iou and match_boxes."""

import random
from functools import partial

import torch
import torchvision
from torch import Tensor
from torchvision.models.detection._utils import Matcher

import torch_ops
from benchmarks.case import Case, Cases, Setup
from tests.reference import engines
from tests.reference.engines import Peer
from tests.reference.scenes import IMAGE_SIZE, clustered_boxes, random_boxes


def _same_indices(ours: Tensor, theirs: Tensor) -> bool:
    # The peers order tied scores otherwise, and round an IoU at the threshold otherwise.
    return len(set(ours.tolist()) ^ set(theirs.tolist())) <= len(ours) // 500


def _engine_peers(setup: Setup, boxes: Tensor, scores: Tensor, threshold: float) -> None:
    inputs = [
        boxes[None],
        scores[None, None],
        torch.tensor([len(boxes)]),
        torch.tensor([threshold]),
    ]

    def indices_of(peer: Peer | None) -> Peer | None:
        return peer and Peer(peer.run, lambda output: peer.result(output)[:, 2])

    setup.peers["onnxruntime"] = lambda: indices_of(
        engines.onnx_runtime("NonMaxSuppression", inputs, torch.int64)
    )
    setup.peers["openvino"] = lambda: indices_of(
        engines.openvino(
            lambda ops, *each: ops.non_max_suppression(
                *each, *(limit.numpy() for limit in inputs[2:])
            ),
            inputs[:2],
        )
    )


def _suppression(count: int, groups: int, clustered: bool, threshold: float = 0.5) -> Case:
    op = "batched_nms" if groups > 1 else "nms"

    def prepare(device: torch.device) -> Setup:
        boxes = (clustered_boxes if clustered else random_boxes)(count, (16, 400)).to(device)
        scores = torch.rand(count, device=device)
        inputs = (boxes, scores, torch.randint(groups, (count,), device=device))[: 2 + (groups > 1)]
        setup = Setup(
            getattr(torch_ops, op), inputs, {"iou_threshold": threshold}, agrees=_same_indices
        )
        setup.peers["torchvision"] = lambda: Peer(
            partial(getattr(torchvision.ops, op), *inputs, threshold)
        )
        if groups == 1:
            _engine_peers(setup, boxes, scores, threshold)
        return setup

    name = f"{op} {count} {'clustered' if clustered else 'uniform'} boxes at {threshold}"
    if groups > 1:
        return Case(f"{name} in {groups} groups", 10, prepare)
    return Case(name, 3 if count >= 1000 else 2, prepare)


def _iou(rows: int, columns: int) -> Case:
    def prepare(device: torch.device) -> Setup:
        inputs = tuple(random_boxes(count, (16, 400)).to(device) for count in (rows, columns))
        return Setup(
            torch_ops.box_iou,
            inputs,
            {},
            {"torchvision": lambda: Peer(partial(torchvision.ops.box_iou, *inputs))},
        )

    return Case(f"box_iou {rows} by {columns}", 2, prepare)


def _matching(truths: int, strides: list[int], low_quality: bool = True) -> Case:
    grids = [(-(-IMAGE_SIZE[0] // stride), IMAGE_SIZE[1] // stride) for stride in strides]

    def prepare(device: torch.device) -> Setup:
        base = torch.tensor(
            [[-5.75, -2.75, 5.75, 2.75], [-4, -4, 4, 4], [-2.75, -5.75, 2.75, 5.75]]
        )
        levels = [
            torch_ops.grid_anchors(base * s, grid, s)
            for grid, s in zip(grids, strides, strict=True)
        ]
        inputs = random_boxes(truths, (16, 400)).to(device), torch.cat(levels).to(device)
        options = {
            "high_threshold": 0.7,
            "low_threshold": 0.3,
            "allow_low_quality_matches": low_quality,
        }
        matcher = Matcher(**options)
        peer = Peer(lambda: matcher(torchvision.ops.box_iou(*inputs)))
        return Setup(
            torch_ops.match_boxes,
            inputs,
            options,
            {"torchvision": lambda: peer},
            agrees=torch.equal,
        )

    anchors = sum(3 * height * width for height, width in grids)
    return Case(f"match_boxes {truths} by {anchors}{' low quality' * low_quality}", 50, prepare)


def standard_cases() -> Cases:
    for count in (10, 100, 1000, 20_000):
        for clustered in (False, True):
            yield _suppression(count, 1, clustered)
    yield _suppression(5000, 80, clustered=False)
    yield _iou(1000, 1000)
    yield _matching(50, [4, 8, 16, 32, 64])


def random_case(draw: random.Random) -> Case:
    count, kind = round(10 * 1000 ** draw.random()), draw.random()
    if kind < 0.15:
        return _iou(round(1000 ** draw.random()), count)
    if kind < 0.3:
        strides = draw.choice([[32], [16], [8, 16, 32], [4, 8, 16, 32, 64]])
        return _matching(round(100 ** draw.random()), strides, draw.random() < 0.5)
    return _suppression(
        count,
        draw.choice([1, 1, 1, 5, 80]),
        draw.random() < 0.5,
        draw.choice([0.05, 0.3, 0.5, 0.7]),
    )
