"""Cases for roi_align and roi_pool."""

import random
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
import torchvision
from torch import Tensor

import torch_ops
from benchmarks.case import Case, Cases, Setup, describe, on_gpu, random_map
from tests.reference import engines
from tests.reference.engines import Peer
from tests.reference.scenes import IMAGE_SIZE, clustered_boxes, random_boxes


@dataclass(frozen=True)
class Pooling:
    op: str = "roi_align"
    mode: str = "avg"
    images: int = 1
    channels: int = 256
    stride: int = 4
    boxes: int = 1000
    sides: tuple[int, int] = (16, 112)
    clustered: bool = False
    size: tuple[int, int] = (7, 7)
    ratio: int = 2
    dtype: torch.dtype = torch.float32
    channels_last: bool = False
    image_size: tuple[int, int] = IMAGE_SIZE

    @property
    def shape(self) -> tuple[int, int, int, int]:
        height, width = (side // self.stride for side in self.image_size)
        return self.images, self.channels, height, width

    def case(self, target: float) -> Case:
        words = [
            f"{self.op} {self.mode} {describe(self.shape, self.dtype, self.channels_last)}",
            f"{self.boxes} {'clustered ' * self.clustered}boxes of {self.sides[0]}-{self.sides[1]}",
            f"to {self.size[0]}x{self.size[1]}",
        ]
        if "align" in self.op:
            words.append(f"ratio {self.ratio}" if self.ratio else "adaptive")
        return Case(
            " ".join(words),
            target,
            self.prepare,
            5 if self.channels_last or self.dtype.itemsize == 2 else 3,
        )

    def inputs(self, device: torch.device) -> tuple[Tensor, Tensor]:
        # Not negative, since OpenVINO's maximum never is.
        features = random_map(self.shape, self.dtype, self.channels_last, device)
        scatter = clustered_boxes if self.clustered else random_boxes
        corners = scatter(self.boxes, self.sides, self.image_size)
        if self.mode == "bilinear":
            corners = corners / torch.tensor(self.image_size[::-1] * 2)
        images = torch.randint(self.images, (self.boxes, 1)).sort(0).values
        # Rounded to the features' type, which is how the peers must get them.
        return features, torch.cat([images, corners], 1).to(device, self.dtype)

    def options(self) -> dict[str, Any]:
        scale = 1.0 if self.mode == "bilinear" else 1 / self.stride
        options: dict[str, Any] = {"output_size": self.size, "spatial_scale": scale}
        if "align" in self.op:
            options["sampling_ratio"] = self.ratio
        return options

    def prepare(self, device: torch.device) -> Setup:
        (features, rois), options = self.inputs(device), self.options()
        scale = options["spatial_scale"]
        peers = {
            "torchvision": partial(self._torchvision, features, rois, dict(options)),
            "onnxruntime": partial(self._onnx_runtime, features, rois, scale),
            "openvino": partial(self._openvino, features, rois, scale),
        }
        options |= {"mode": self.mode, "channels_last": self.channels_last}
        module = torch_ops.RoIAlign if self.op == "roi_align" else torch_ops.RoIPool
        return Setup(
            getattr(torch_ops, self.op),
            (features, rois),
            options,
            dict(peers),
            module(**options),
            self._agrees,
        )

    def _agrees(self, ours: Tensor, theirs: Tensor) -> bool:
        difference = (ours - theirs.to(ours)).abs()
        # Engines round a few bin edges otherwise, and so read another pixel.
        tolerance = max(1e-3, torch.finfo(ours.dtype).eps)
        return bool((difference > tolerance).float().mean() < 0.01)

    def _torchvision(self, features: Tensor, rois: Tensor, options: dict[str, Any]) -> Peer | None:
        if self.mode != ("max" if self.op == "roi_pool" else "avg"):
            return None
        function = getattr(torchvision.ops, self.op)
        if self.dtype == torch.bfloat16:
            return Peer(lambda: function(features.float(), rois.float(), **options).bfloat16())
        run = partial(function, features, rois, **options)
        if self.dtype == torch.float16:
            # It would compute coordinates in that type, so its float32 result is the one to equal.
            return Peer(run, lambda _: function(features.float(), rois.float(), **options))
        return Peer(run)

    def _onnx_runtime(self, features: Tensor, rois: Tensor, scale: float) -> Peer | None:
        if (self.op, self.mode) == ("roi_pool", "max"):
            return engines.onnx_runtime(
                "MaxRoiPool",
                [features, rois],
                self.dtype,
                pooled_shape=self.size,
                spatial_scale=scale,
            )
        if self.mode not in ("avg", "onnx_max"):
            return None
        return engines.onnx_runtime(
            "RoiAlign",
            [features, rois[:, 1:], rois[:, 0].long()],
            self.dtype,
            mode=self.mode.removeprefix("onnx_"),
            output_height=self.size[0],
            output_width=self.size[1],
            sampling_ratio=self.ratio,
            spatial_scale=scale,
            coordinate_transformation_mode="output_half_pixel",
        )

    def _openvino(self, features: Tensor, rois: Tensor, scale: float) -> Peer | None:
        if self.op == "roi_pool":
            return engines.openvino(
                lambda ops, *inputs: ops.roi_pooling(*inputs, self.size, scale, self.mode),
                [features, rois],
                node_only=self.channels_last,
            )
        if self.mode == "onnx_max":
            return None
        return engines.openvino(
            lambda ops, *inputs: ops.roi_align(*inputs, *self.size, self.ratio, scale, self.mode),
            [features, rois[:, 1:], rois[:, 0].int()],
            node_only=self.channels_last,
        )


def corner_cases() -> Cases:
    """Where the cost of a box or of an image, and not of its samples, could take over."""
    points = Pooling(stride=1, image_size=(200, 304), boxes=20_000, sides=(1, 3), size=(1, 1))
    thumbnails = replace(
        points, images=5000, channels=8, image_size=(4, 4), boxes=5000, sides=(2, 3), size=(2, 2)
    )
    for pooling in (*(replace(points, channels=count, ratio=0) for count in (1, 8)), thumbnails):
        yield pooling.case(1)
        yield replace(pooling, op="roi_pool", mode="max").case(1)
    signal = replace(points, channels=8, image_size=(1, 100_000), size=(1, 7))
    yield replace(signal, boxes=5000, sides=(10_000, 50_000)).case(1)
    odd = Pooling("roi_pool", "max", 3, 490, 16, 400, (32, 480), size=(6, 6), image_size=(656, 912))
    for channels_last in (False, True):
        yield replace(odd, channels_last=channels_last).case(2)


def standard_cases() -> Cases:
    fine = Pooling()
    coarse = Pooling(stride=16, sides=(32, 600), ratio=0)
    masks = Pooling(stride=8, boxes=100, sides=(32, 224), size=(14, 14))
    for pooling in (fine, coarse, masks):
        yield pooling.case(20)
        yield replace(pooling, channels_last=True).case(2)
    for channels_last in (False, True):
        yield replace(fine, boxes=8, channels_last=channels_last).case(4)
    for pooling in (fine, coarse):
        for channels_last in (False, True):
            yield replace(pooling, op="roi_pool", mode="max", channels_last=channels_last).case(2)
        yield replace(pooling, op="roi_pool", mode="bilinear").case(2)
    for dtype in (torch.float16, torch.bfloat16):
        yield replace(fine, dtype=dtype).case(20)
    yield from corner_cases()
    photo = Pooling(channels=3, stride=1, boxes=100, sides=(32, 600), size=(224, 224))
    others = [
        photo,
        replace(photo, boxes=4),
        Pooling(channels=4, boxes=20_000, sides=(4, 12), size=(1, 1)),
        replace(coarse, size=(1, 1)),
        replace(fine, boxes=210),
        replace(fine, boxes=210, op="roi_pool", mode="max"),
        replace(fine, dtype=torch.float16, channels_last=True),
    ]
    yield from on_gpu(*(pooling.case(2) for pooling in others))


def random_case(draw: random.Random) -> Case:
    modes = [("roi_align", "avg")] * 4 + [("roi_align", "max"), ("roi_align", "onnx_max")]
    modes += [("roi_pool", "max"), ("roi_pool", "max"), ("roi_pool", "bilinear")]
    while True:
        op, mode = draw.choice(modes)
        pooling = Pooling(
            op,
            mode,
            images=draw.choice([1, 1, 2, 5, 16]),
            channels=draw.choice([1, 3, 17, 64, 256, 490, 2048]),
            stride=draw.choice([1, 2, 4, 8, 16, 32]),
            boxes=round(20_000 ** draw.random()),
            sides=draw.choice([(2, 16), (16, 112), (32, 600), (400, 1200)]),
            clustered=draw.random() < 0.3,
            size=draw.choice(
                [(1, 1), (2, 2), (7, 7), (7, 7), (14, 14), (3, 20), (28, 28), (56, 56)]
            ),
            ratio=draw.choice([0, 0, 1, 2, 2, 4]),
            dtype=draw.choice([torch.float32] * 4 + [torch.float16, torch.bfloat16, torch.float64]),
            channels_last=draw.random() < 0.35,
        )
        bins = pooling.size[0] * pooling.size[1]
        pixels = pooling.sides[0] * pooling.sides[1] / pooling.stride**2
        dense = mode != "bilinear" and (op == "roi_pool" or not pooling.ratio)
        samples = max(pixels, bins) if dense else bins * max(pooling.ratio, 1) ** 2
        work = pooling.boxes * pooling.channels * samples
        if torch.Size(pooling.shape).numel() < 4e7 and work < 6e7:
            planar_average = mode == "avg" and not pooling.channels_last
            return pooling.case(20 if planar_average and pooling.boxes >= 100 else 2)
