"""Cases for suppression, IoU and matching of upright boxes."""

import math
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

_PENALISED = ["generalized_box_iou", "distance_box_iou", "complete_box_iou"]


def same_indices(ours: Tensor, theirs: Tensor) -> bool:
    # The peers order tied scores otherwise, and round an IoU at the threshold otherwise.
    return len(set(ours.tolist()) ^ set(theirs.tolist())) <= len(ours) // 500


def _engine_peers(
    setup: Setup, boxes: Tensor, scores: Tensor, threshold: float, limit: int | None
) -> None:
    inputs = [
        boxes[None],
        scores[None, None],
        torch.tensor([limit or len(boxes)]),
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
                *each, *(setting.numpy() for setting in inputs[2:])
            ),
            inputs[:2],
        )
    )


def _suppression(
    count: int, groups: int, clustered: bool, threshold: float = 0.5, limit: int | None = None
) -> Case:
    op = "batched_nms" if groups > 1 else "nms"

    def prepare(device: torch.device) -> Setup:
        boxes = (clustered_boxes if clustered else random_boxes)(count, (16, 400)).to(device)
        scores = torch.rand(count, device=device)
        inputs = (boxes, scores, torch.randint(groups, (count,), device=device))[: 2 + (groups > 1)]
        options = {"iou_threshold": threshold, "max_output": limit}
        setup = Setup(getattr(torch_ops, op), inputs, options, agrees=same_indices)
        setup.peers["torchvision"] = lambda: Peer(
            partial(getattr(torchvision.ops, op), *inputs, threshold), lambda kept: kept[:limit]
        )
        if groups == 1:
            _engine_peers(setup, boxes, scores, threshold, limit)
        return setup

    name = f"{op} {count} {'clustered' if clustered else 'uniform'} boxes at {threshold}"
    name += f", the best {limit}" if limit else ""
    if groups > 1:
        return Case(f"{name} in {groups} groups", 30, prepare)
    return Case(name, 2 if limit or count < 1000 else 3 if count < 20_000 else 12, prepare)


def _arranged(count: int, arrangement: str) -> Case:
    """Boxes that suppress nothing. The peer is our own time on as many in a square."""

    def prepare(device: torch.device) -> Setup:
        steps, scores = (
            torch.arange(count, device=device)[:, None],
            torch.rand(count, device=device),
        )
        side, sizes = round(count**0.5), torch.ones(count, 2, device=device)
        places = torch.cat([steps % side, steps // side], 1).float()
        square = torch.cat([places, places + sizes], 1)
        if arrangement == "crossing":
            upright = torch.cat([steps % 2, 1 - steps % 2], 1)
            places, sizes = (steps * upright).float(), sizes + count * (1 - upright)
        elif arrangement == "an L":
            places = ((steps // 2 + 1) * torch.cat([steps % 2, 1 - steps % 2], 1)).float()
        elif arrangement == "clumps":
            corners = torch.randperm(1000, device=device)[:20].view(10, 2)[steps[:, 0] % 10] * 1000
            side = round((count / 10) ** 0.5)
            places = (corners + torch.cat([steps // 10 % side, steps // 10 // side], 1)).float()
        else:
            direction = {"row": [1, 0], "column": [0, 1], "diagonal": [1, 1]}[arrangement]
            places = steps * places.new_tensor(direction)
        peer = Peer(partial(torch_ops.nms, square, scores, 0.5))
        inputs = torch.cat([places, places + sizes], 1), scores
        options = {"iou_threshold": 0.5}
        return Setup(torch_ops.nms, inputs, options, {"a square": lambda: peer}, agrees=torch.equal)

    return Case(f"nms {count} boxes arranged: {arrangement}", 0.5, prepare, gpu_target=0.5)


def _soft(count: int, clustered: bool) -> Case:
    def prepare(device: torch.device) -> Setup:
        boxes = (clustered_boxes if clustered else random_boxes)(count, (16, 400)).to(device)
        scores = torch.rand(count, device=device)

        def openvino() -> Peer | None:
            # Its sigma is half of ours.
            settings = [torch.tensor(each).numpy() for each in (count, 1.0, 1e-3, 0.25)]
            peer = engines.openvino(
                lambda ops, *each: ops.non_max_suppression(*each, *settings),
                [boxes[None], scores[None, None]],
            )
            return peer and Peer(peer.run, lambda outputs: peer.result(outputs)[:, 2])

        return Setup(
            torch_ops.soft_nms,
            (boxes, scores),
            {"method": "gaussian"},
            {"openvino": openvino},
            agrees=lambda ours, theirs: same_indices(ours[0], theirs),
        )

    return Case(
        f"soft_nms gaussian {count} {'clustered' if clustered else 'uniform'} boxes", 3, prepare
    )


def _iou(rows: int, columns: int, op: str = "box_iou", leading: tuple[int, ...] = ()) -> Case:
    def prepare(device: torch.device) -> Setup:
        shapes = [(*leading, count) for count in (rows, columns)]
        inputs = tuple(
            random_boxes(math.prod(each), (16, 400)).view(*each, 4).to(device) for each in shapes
        )
        peer = Peer(partial(getattr(torchvision.ops, op), *inputs))
        return Setup(getattr(torch_ops, op), inputs, {}, {"torchvision": lambda: peer})

    sizes = " by ".join(map(str, (*leading, rows, columns)))
    return Case(f"{op} {sizes}", 2 if op == "box_iou" else 10, prepare)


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
    return Case(f"match_boxes {truths} by {anchors}{' low quality' * low_quality}", 100, prepare)


def standard_cases() -> Cases:
    for count in (10, 100, 1000, 20_000):
        for clustered in (False, True):
            yield _suppression(count, 1, clustered)
    yield _suppression(5000, 80, clustered=False)
    for clustered in (False, True):
        yield _suppression(10_000, 1, clustered, limit=300)
        yield _soft(2000, clustered)
    for arrangement in ("row", "column", "diagonal", "crossing", "an L", "clumps"):
        yield _arranged(200_000, arrangement)
    yield _iou(1000, 1000)
    yield _iou(1, 1, leading=(100_000,))
    for op in _PENALISED:
        yield _iou(900, 100, op, (4,))
    yield _matching(50, [4, 8, 16, 32, 64])


def random_case(draw: random.Random) -> Case:
    count, kind = round(10 * 1000 ** draw.random()), draw.random()
    if kind < 0.1:
        return _iou(round(1000 ** draw.random()), count)
    if kind < 0.2:
        sizes = round(1000 ** draw.random()), round(300 ** draw.random())
        return _iou(*sizes, draw.choice(_PENALISED), (draw.randint(1, 16),))
    if kind > 0.85:
        return _soft(count, draw.random() < 0.5)
    if kind < 0.3:
        strides = draw.choice([[32], [16], [8, 16, 32], [4, 8, 16, 32, 64]])
        return _matching(round(100 ** draw.random()), strides, draw.random() < 0.5)
    return _suppression(
        count,
        draw.choice([1, 1, 1, 5, 80]),
        draw.random() < 0.5,
        draw.choice([0.05, 0.3, 0.5, 0.7]),
        draw.choice([None, None, None, 100, 300]),
    )
