"""Cases for roi_align_rotated, ps_roi_align and ps_roi_pool."""

import random
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

import torch_ops
from benchmarks.case import Case, Cases, Setup, on_gpu
from benchmarks.region_pool import Pooling
from tests.reference import engines
from tests.reference.engines import Peer
from tests.reference.shapes import rotated

MODULES = {
    "roi_align_rotated": torch_ops.RoIAlignRotated,
    "ps_roi_align": torch_ops.PSRoIAlign,
    "ps_roi_pool": torch_ops.PSRoIPool,
}


@dataclass(frozen=True)
class Variant(Pooling):
    def case(self, target: float) -> Case:
        return replace(super().case(target), gpu_target=2)

    def prepare(self, device: torch.device) -> Setup:
        features, rois = self.inputs(device)
        options = self.options()
        peers: dict[str, Any] = {
            "torchvision": partial(self._torchvision, features, rois, dict(options))
        }
        if self.op == "roi_align_rotated":
            turned = rotated(rois)
            arguments = features, turned, self.size, 1 / self.stride, self.ratio
            peers = {"torchvision upright": partial(self._upright, rois, *arguments)}
            # Beyond this it takes seconds for a call, and is far from the fastest.
            if self.boxes * self.channels * self.size[0] * self.size[1] < 3e5:
                peers["openvino"] = partial(engines.openvino_rotated, *arguments)
            rois, options["channels_last"] = turned, self.channels_last
        module = MODULES[self.op](**options)
        function = getattr(torch_ops, self.op)
        return Setup(function, (features, rois), options, peers, module, self._agrees)

    def _upright(self, rois: Tensor, features: Tensor, *others: Any) -> Peer | None:
        """The kernel that detectron2's and mmcv's resemble. Only its time compares."""
        peer = replace(self, op="roi_align")._torchvision(features, rois, self.options())
        return peer and Peer(peer.run, lambda _: torch_ops.roi_align_rotated(features, *others))


def standard_cases() -> Cases:
    fine = Variant("roi_align_rotated")
    yield fine.case(15)
    yield replace(fine, channels_last=True).case(15)
    yield replace(fine, stride=16, sides=(32, 600), ratio=0).case(15)
    yield replace(fine, boxes=8).case(2)
    yield replace(fine, channels=3, stride=1, boxes=20, sides=(32, 300), size=(64, 64)).case(2)
    scores = Variant("ps_roi_align", channels=490, stride=16, sides=(32, 600))
    yield scores.case(5)
    yield replace(scores, ratio=0).case(5)
    yield replace(scores, op="ps_roi_pool").case(5)
    others = [
        replace(fine, dtype=torch.float16, channels_last=True),
        replace(fine, channels=3, stride=1, boxes=100, sides=(32, 600), size=(224, 224)),
        replace(fine, channels=4, boxes=20_000, sides=(4, 12), size=(1, 1)),
    ]
    for pooling in scores, replace(scores, op="ps_roi_pool"):
        others += [
            replace(pooling, boxes=8),
            replace(pooling, channels=49),
            replace(pooling, channels=81 * 49, boxes=2000),
        ]
    yield from on_gpu(*(pooling.case(2) for pooling in others))


def random_case(draw: random.Random) -> Case:
    while True:
        op = draw.choice(["roi_align_rotated", *MODULES])
        size = draw.choice([(1, 1), (3, 3), (7, 7), (7, 7), (14, 14), (3, 20)])
        bins, is_rotated = size[0] * size[1], op == "roi_align_rotated"
        channels = draw.choice([1, 3, 17, 64, 256] if is_rotated else [1, 4, 10, 21, 81])
        variant = Variant(
            op,
            images=draw.choice([1, 1, 2, 8]),
            channels=channels if is_rotated else channels * bins,
            stride=draw.choice([2, 4, 8, 16, 32]),
            boxes=round(5000 ** draw.random()),
            sides=draw.choice([(2, 16), (16, 112), (32, 600)]),
            clustered=draw.random() < 0.3,
            size=size,
            ratio=draw.choice([0, 1, 2, 2]),
            dtype=draw.choice([torch.float32] * 4 + [torch.float16, torch.float64]),
            channels_last=draw.random() < 0.3,
        )
        pixels = variant.sides[0] * variant.sides[1] / variant.stride**2
        work = variant.boxes * channels * max(pixels, 4 * bins)
        if torch.Size(variant.shape).numel() < 2e7 and work < 1e7:
            return variant.case(2)
