"""Cases for rotated and 3-D boxes, and the GPU's further ones for soft NMS and IoU."""

import random
from functools import partial
from importlib import import_module
from typing import Any

import torch
import torchvision
from torch import Tensor
from torchvision.models.detection._utils import Matcher

import torch_ops
from benchmarks.boxes import _iou, _soft, same_indices
from benchmarks.case import Case, Cases, Setup, on_gpu
from tests.reference import engines
from tests.reference.engines import Peer
from tests.reference.shapes import cuboids, rotated_boxes

_CAN_IMPORT_MONAI = hasattr(torch.jit, "interface")
_HAS_ROTATED_IOU = hasattr(torch.ops.torchvision, "box_iou_rotated")


def _for_powerboxes(boxes: Tensor) -> Any:
    """It takes float64, and turns clockwise."""
    return (boxes.double() * torch.tensor([1, 1, 1, 1, -1])).numpy()


def _mostly_close(ours: Tensor, theirs: Tensor) -> bool:
    # The peers are far off on a few thin or nearly equal pairs.
    return int(((ours - theirs).abs() > 1e-3).sum()) <= ours.numel() // 1000


def _rotated_iou(rows: int, columns: int) -> Case:
    def prepare(device: torch.device) -> Setup:
        inputs = tuple(rotated_boxes(count, (16, 400)).to(device) for count in (rows, columns))
        setup = Setup(torch_ops.box_iou, inputs, {"fmt": "cxcywhr"}, agrees=_mostly_close)
        peer = Peer(partial(torchvision.ops.box_iou, *inputs, "cxcywhr"))
        if _HAS_ROTATED_IOU:
            setup.peers["torchvision"] = lambda: peer
        if device.type == "cpu":
            powerboxes = import_module("powerboxes")
            # The parallel one takes every core, whatever the number of threads.
            is_parallel = torch.get_num_threads() > 1
            function = getattr(powerboxes, "parallel_" * is_parallel + "rotated_iou_distance")
            run = partial(function, *map(_for_powerboxes, inputs))
            setup.peers["powerboxes"] = lambda: Peer(run, lambda each: 1 - torch.tensor(each))
        return setup

    return Case(f"box_iou rotated {rows} by {columns}", 3, prepare)


def _rotated_nms(count: int, clustered: bool, threshold: float = 0.5) -> Case:
    def prepare(device: torch.device) -> Setup:
        boxes = rotated_boxes(count, (16, 400), clustered).to(device)
        scores = torch.rand(count, device=device)
        options = {"iou_threshold": threshold, "fmt": "cxcywhr"}
        setup = Setup(torch_ops.nms, (boxes, scores), options, agrees=same_indices)
        if device.type != "cpu":
            return setup
        powerboxes = import_module("powerboxes")

        def indices_of(output: Any) -> Tensor:
            return torch.tensor(output.astype("int64"))

        def openvino() -> Peer | None:
            radians = torch.cat([boxes[:, :4], boxes[:, 4:].deg2rad()], 1)
            limits = [torch.tensor(each).numpy() for each in (count, threshold, -1.0)]
            peer = engines.openvino(
                lambda ops, *each: ops.nms_rotated(*each, *limits, clockwise=False),
                [radians[None], scores[None, None]],
            )
            return peer and Peer(peer.run, lambda outputs: peer.result(outputs)[:, 2])

        arguments = _for_powerboxes(boxes), scores.double().numpy(), threshold, 0.0
        plain, tree = (
            Peer(partial(each, *arguments), indices_of)
            for each in (powerboxes.rotated_nms, powerboxes.rtree_rotated_nms)
        )
        setup.peers = {
            "powerboxes": lambda: plain,
            "powerboxes-rtree": lambda: tree,
            "openvino": openvino,
        }
        return setup

    scene = "clustered" if clustered else "uniform"
    return Case(f"nms rotated {count} {scene} boxes at {threshold}", 5, prepare)


def _rotated_matching(truths: int, anchors: int) -> Case:
    def prepare(device: torch.device) -> Setup:
        inputs = tuple(rotated_boxes(count, (16, 400)).to(device) for count in (truths, anchors))
        options = {"high_threshold": 0.5, "low_threshold": 0.4}
        matcher = Matcher(**options)
        peer = Peer(lambda: matcher(torchvision.ops.box_iou(*inputs, "cxcywhr")))
        return Setup(
            torch_ops.match_boxes,
            inputs,
            {**options, "fmt": "cxcywhr"},
            {"torchvision": lambda: peer} if _HAS_ROTATED_IOU else {},
            agrees=_mostly_close,
        )

    return Case(f"match_boxes rotated {truths} by {anchors}", 3, prepare)


def _cuboid_nms(count: int, threshold: float = 0.3) -> Case:
    def prepare(device: torch.device) -> Setup:
        inputs = cuboids(count, (8, 64)).to(device), torch.rand(count, device=device)

        def monai() -> Peer | None:
            if device.type != "cpu" or not _CAN_IMPORT_MONAI:
                return None
            box_utils = import_module("monai.data.box_utils")
            return Peer(partial(box_utils.non_max_suppression, *inputs, threshold))

        options = {"iou_threshold": threshold, "fmt": "xyzxyz"}
        return Setup(torch_ops.nms, inputs, options, {"monai": monai}, agrees=same_indices)

    return Case(f"nms 3-D {count} boxes at {threshold}", 100, prepare)


def _cuboid_matching(truths: int, grid: tuple[int, int, int]) -> Case:
    def prepare(device: torch.device) -> Setup:
        axes = [(torch.arange(cells) + 0.5) * 256 / cells for cells in grid]
        centres = torch.cartesian_prod(*axes)[:, None]
        halves = torch.tensor([[8.0, 8, 8], [16, 16, 12], [24, 24, 32]])
        anchors = torch.cat([centres - halves, centres + halves], 2).flatten(0, 1)
        inputs = cuboids(truths, (8, 64)).to(device), anchors.to(device)
        options = {"high_threshold": 0.4, "low_threshold": 0.2}

        def monai() -> Peer | None:
            if device.type != "cpu" or not _CAN_IMPORT_MONAI:
                return None
            box_utils = import_module("monai.data.box_utils")
            matcher = Matcher(**options)
            return Peer(lambda: matcher(box_utils.box_iou(*inputs)))

        peers = {"monai": monai}
        return Setup(
            torch_ops.match_boxes,
            inputs,
            {**options, "fmt": "xyzxyz"},
            {**peers},
            agrees=torch.equal,
        )

    return Case(f"match_boxes 3-D {truths} by {3 * grid[0] * grid[1] * grid[2]}", 30, prepare)


def standard_cases() -> Cases:
    yield _rotated_iou(1000, 1000)
    for clustered in (False, True):
        yield _rotated_nms(5000, clustered)
    yield _cuboid_nms(2000)
    yield _cuboid_matching(10, (50, 50, 40))
    yield from on_gpu(
        _rotated_iou(10, 100),
        _rotated_iou(50, 200_000),
        _rotated_nms(100, clustered=True),
        _rotated_nms(20_000, clustered=True),
        _rotated_matching(50, 200_000),
        _cuboid_nms(100),
        _cuboid_matching(1, (8, 8, 8)),
        _soft(100, clustered=True),
        _iou(5, 20, "generalized_box_iou"),
        _iou(50, 200_000, "complete_box_iou"),
    )


def random_case(draw: random.Random) -> Case:
    count, kind = round(30 * 100 ** draw.random()), draw.random()
    threshold = draw.choice([0.05, 0.3, 0.5, 0.7])
    if kind < 0.3:
        return _rotated_iou(round(300 ** draw.random()), count)
    if kind < 0.7:
        return _rotated_nms(count, draw.random() < 0.5, threshold)
    if kind < 0.85:
        return _cuboid_nms(count, threshold)
    grid = draw.randint(8, 48), draw.randint(8, 48), draw.randint(8, 48)
    return _cuboid_matching(round(40 ** draw.random()), grid)
