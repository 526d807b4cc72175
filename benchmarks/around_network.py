"""A detector's time outside its network: python -m benchmarks.around_network [NAME ...]

The backbone and the heads are replaced by modules that return stored outputs. With --training, the
losses and the pooling, which need a gradient, are left out too.
"""

import argparse
import copy
from collections.abc import Callable
from functools import partial
from typing import Any
from unittest import mock

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.models import detection, get_model

import torch_ops
from benchmarks import measure
from tests.reference.engines import Peer
from tests.reference.scenes import random_boxes

CLASSES, PEOPLE, OBJECTS = 91, 20, 20
MODELS = {  # with the ratio aimed at in evaluation
    "Faster": ("fasterrcnn_resnet50_fpn", 20),
    "Mask": ("maskrcnn_resnet50_fpn", 15),
    "Keypoint": ("keypointrcnn_resnet50_fpn", 20),
    "RetinaNet": ("retinanet_resnet50_fpn", 8),
    "FCOS": ("fcos_resnet50_fpn", 5),
    "SSD": ("ssdlite320_mobilenet_v3_large", 10),
}


class Stored(nn.Module):
    """Returns the same for every input of one shape, and makes that only once."""

    def __init__(self, make: Callable[[Any], Any]) -> None:
        super().__init__()
        self.make = make
        self.outputs: dict[Any, Any] = {}

    def __deepcopy__(self, memo: Any) -> "Stored":
        return self

    def forward(self, inputs: Any, *rest: Any) -> Any:
        key = inputs.shape if isinstance(inputs, Tensor) else tuple(map(_shape_of, inputs))
        if key not in self.outputs:
            with torch.random.fork_rng([]):
                self.outputs[key] = self.make(inputs)
        return self.outputs[key]


def _shape_of(item: Any) -> Any:
    return getattr(item, "shape", item)


def _noise(like: Tensor, *shape: int, mean: float = 0, spread: float = 1) -> Tensor:
    return torch.randn(len(like), *shape, device=like.device) * spread + mean


def _maps(names: list[str], strides: list[int], batch: Tensor) -> dict[str, Tensor]:
    height, width = batch.shape[2:]
    pairs = zip(names, strides, strict=True)
    return {name: _noise(batch, 256, -(-height // s), -(-width // s)) for name, s in pairs}


def _proposal_head(levels: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
    scores = [_noise(each, 3, *each.shape[2:]) for each in levels]
    return scores, [_noise(each, 12, *each.shape[2:], spread=0.2) for each in levels]


def _box_head(classes: int, pooled: Tensor) -> tuple[Tensor, Tensor]:
    logits = _noise(pooled, classes, spread=1.5)
    logits[:, 0] += 4
    return logits, _noise(pooled, 4 * classes)


def _heatmaps(pooled: Tensor) -> Tensor:
    return functional.interpolate(_noise(pooled, 17, 14, 14), 56, mode="bicubic")


def _dense_head(name: str, levels: list[Tensor]) -> dict[str, Tensor]:
    shapes = {"RetinaNet": 9, "FCOS": 1, "SSD": 6}[name]
    count, first = shapes * sum(each.shape[2] * each.shape[3] for each in levels), levels[0]
    logits = _noise(first, count, CLASSES, mean=-6 if name == "RetinaNet" else -5)
    outputs = {"cls_logits": logits, "bbox_regression": _noise(first, count, 4, spread=0.2)}
    if name == "FCOS":
        outputs["bbox_regression"] += 2
        outputs["bbox_ctrness"] = _noise(first, count, 1)
    if name == "SSD":
        logits *= 1.5
        logits[..., 0] += 5
    return outputs


def _no_losses(*arguments: Any) -> dict[str, Tensor]:
    return {}


def _two_zeros(*arguments: Any) -> tuple[Tensor, Tensor]:
    return torch.zeros(()), torch.zeros(())


def without_network(name: str) -> Any:
    options = {"box_detections_per_img": PEOPLE} if name == "Keypoint" else {}
    model = get_model(MODELS[name][0], weights=None, weights_backbone=None, **options)
    if not hasattr(model, "rpn"):
        strides = [2**level for level in (range(4, 10) if name == "SSD" else range(3, 8))]
        model.backbone = Stored(partial(_maps, list(map(str, strides)), strides))
        model.head = Stored(partial(_dense_head, name))
        model.head.compute_loss = _no_losses
        return model
    model.backbone = Stored(partial(_maps, ["0", "1", "2", "3", "pool"], [4, 8, 16, 32, 64]))
    model.rpn.head, heads = Stored(_proposal_head), model.roi_heads
    heads.box_head = nn.Identity()
    heads.box_predictor = Stored(partial(_box_head, 2 if name == "Keypoint" else CLASSES))
    if name == "Mask":
        heads.mask_head = nn.Identity()
        heads.mask_predictor = Stored(lambda pooled: _noise(pooled, CLASSES, 28, 28))
    if name == "Keypoint":
        heads.keypoint_head, heads.keypoint_predictor = nn.Identity(), Stored(_heatmaps)
    return model


class NoPooling(nn.Module):
    def forward(self, features: Any, boxes: list[Tensor], shapes: Any) -> Tensor:
        return torch.cat(boxes)


def _target(name: str, size: tuple[int, int], device: torch.device) -> dict[str, Tensor]:
    boxes = random_boxes(OBJECTS, (30, 300), size)
    target = {"boxes": boxes, "labels": torch.ones(OBJECTS, dtype=torch.int64)}
    if name == "Mask":
        target["masks"] = torch.randint(2, (OBJECTS, *size), dtype=torch.uint8)
    if name == "Keypoint":
        centres = (boxes[:, None, :2] + boxes[:, None, 2:]).expand(-1, 17, -1) / 2
        target["keypoints"] = functional.pad(centres, [0, 1], value=1)
    return {key: each.to(device) for key, each in target.items()}


def _step(model: nn.Module, images: list[Tensor], targets: Any) -> Any:
    torch.default_generator.manual_seed(0)  # the same samples each time, for the stored outputs
    return model(images, targets)


def compare(name: str, args: argparse.Namespace) -> None:
    torch.manual_seed(0)
    size = args.size or ((480, 640) if args.training else (1080, 1920))
    images, original = [torch.rand(3, *size).to(args.device)], without_network(name)
    targets = [_target(name, size, args.device)] if args.training else None
    if args.training and hasattr(original, "rpn"):
        for head in ["box", name.lower()][: 1 + (name != "Faster")]:
            setattr(original.roi_heads, f"{head}_roi_pool", NoPooling())
    original.to(args.device).train(args.training)
    models = {"torchvision": original, "accelerated": torch_ops.accelerate(copy.deepcopy(original))}
    runs = {label: partial(_step, each, images, targets) for label, each in models.items()}
    expected, actual = (run() for run in runs.values())
    if args.training:
        torch.testing.assert_close(actual, expected, rtol=1e-3, atol=1e-3)
    else:
        torch.testing.assert_close(actual[0]["scores"], expected[0]["scores"], rtol=0, atol=1e-2)
    found = "" if args.training else f", {len(actual[0]['boxes'])} detections"
    del expected, actual

    clock = measure.median_gpu_seconds if args.device.type == "cuda" else measure.median_seconds
    rounds = [[clock(Peer(run), 0.1) for run in runs.values()] for _ in range(args.rounds)]
    times = [min(column) for column in zip(*rounds, strict=True)]
    print(
        f"{name}: {times[0] / times[1]:.1f}x of {10 if args.training else MODELS[name][1]}x{found}"
    )
    for (label, run), seconds in zip(runs.items(), times, strict=True):
        peak = measure.run_with_peak(run, args.device)[1]
        print(f"  {label}: {seconds * 1e3:.1f} ms, +{peak >> 20} MiB")


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.around_network")
    parser.add_argument("names", nargs="*", default=list(MODELS), help=", ".join(MODELS))
    parser.add_argument("--training", action="store_true")
    parser.add_argument("--size", type=int, nargs=2, metavar=("HEIGHT", "WIDTH"))
    parser.add_argument("--device", type=torch.device, default="cpu")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    with (
        mock.patch.object(detection.ssd.SSD, "compute_loss", _no_losses),
        mock.patch.object(detection.roi_heads, "fastrcnn_loss", _two_zeros),
    ):
        for name in args.names:
            compare(name, args)


if __name__ == "__main__":
    main()
