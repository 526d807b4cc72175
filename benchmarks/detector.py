"""Whole detectors with and without `accelerate`: python -m benchmarks.detector"""

import argparse
import copy
from functools import partial

import torch
from torchvision.models import get_model

import torch_ops
from benchmarks import measure
from tests.reference.engines import Peer
from tests.reference.scenes import IMAGE_SIZE, calibrated

# The thresholds are low enough that random weights find something.
MODELS = {
    "fasterrcnn_resnet50_fpn": {"box_score_thresh": 0.015},
    "maskrcnn_resnet50_fpn": {"box_score_thresh": 0.015},
    "keypointrcnn_resnet50_fpn": {"box_score_thresh": 0.015},
    "retinanet_resnet50_fpn": {"score_thresh": 0.0105},
    "fcos_resnet50_fpn": {"score_thresh": 0.12},
    "ssd300_vgg16": {"score_thresh": 0.05},
}


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.detector")
    parser.add_argument("--device", type=torch.device, default="cpu")
    parser.add_argument("words", nargs="*", help="time the models whose name holds all of these")
    args = parser.parse_args()
    device = args.device
    clock = measure.median_gpu_seconds if device.type == "cuda" else measure.median_seconds
    for name in MODELS:
        if not all(word in name for word in args.words):
            continue
        torch.manual_seed(0)
        images = [torch.rand(3, *IMAGE_SIZE).to(device)]
        model = get_model(name, weights=None, weights_backbone=None, **MODELS[name])
        models = {"torchvision": calibrated(model.to(device), images)}
        models["accelerated"] = torch_ops.accelerate(copy.deepcopy(model))
        runs = {label: partial(each, images) for label, each in models.items()}
        rounds = [[clock(Peer(run), 0) for run in runs.values()] for _ in range(6)]
        times = [min(column) for column in zip(*rounds, strict=True)]
        print(f"{name}: {times[0] / times[1]:.2f}x")
        for (label, run), seconds in zip(runs.items(), times, strict=True):
            (found,), peak = measure.run_with_peak(run, device)
            count = len(found["boxes"])
            print(f"  {label}: {seconds * 1e3:.1f} ms, +{peak >> 20} MiB, {count} detections")


if __name__ == "__main__":
    main()
