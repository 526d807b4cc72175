"""Runs a torchvision Mask R-CNN on a photo with and without `accelerate`, and draws the result."""

import argparse
import copy
import time
from pathlib import Path

import torch
from photos import load_photo
from torch import Tensor, nn
from torchvision.io import write_png
from torchvision.models import detection, get_model
from torchvision.utils import draw_bounding_boxes, draw_segmentation_masks

import torch_ops


def seeded_model(image: Tensor, name: str = "maskrcnn_resnet50_fpn") -> nn.Module:
    """Random weights. Batch norm sees the photo once, or the activations would explode."""
    torch.manual_seed(0)
    threshold = {"box_score_thresh" if "rcnn" in name else "score_thresh": 0.01}
    model = get_model(name, weights=None, weights_backbone=None, **threshold)
    for layer in model.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = 1.0
    with torch.no_grad():
        model.backbone(model.transform.eval()([image])[0].tensors)
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo", nargs="?", type=Path, help="default: scikit-image's astronaut")
    parser.add_argument("--pretrained", action="store_true", help="download the COCO weights")
    parser.add_argument("--output", type=Path, default=Path("build/detections.png"))
    args = parser.parse_args()
    photo = load_photo(args.photo)
    image, weights = photo / 255, detection.MaskRCNN_ResNet50_FPN_Weights.DEFAULT
    original = (
        detection.maskrcnn_resnet50_fpn(weights=weights) if args.pretrained else seeded_model(image)
    )
    accelerated = torch_ops.accelerate(copy.deepcopy(original))

    for name, model in {"torchvision": original, "accelerated": accelerated}.items():
        times = []
        for _ in range(2):
            start = time.perf_counter()
            with torch.inference_mode():
                (found,) = model.eval()([image])
            times.append(time.perf_counter() - start)
        print(f"{name}: {len(found['boxes'])} detections in {min(times):.2f} s")

    # Random weights find nothing real, so any five of theirs will do.
    shown = found["scores"] > 0.7 if args.pretrained else slice(5)
    labels = [weights.meta["categories"][label] for label in found["labels"][shown]]
    picture = draw_segmentation_masks(photo, found["masks"][shown, 0] > 0.5, alpha=0.4)
    picture = draw_bounding_boxes(picture, found["boxes"][shown], labels, width=2)
    args.output.parent.mkdir(parents=True, exist_ok=True)
    write_png(picture, str(args.output))
    print(
        f"Saved {args.output}" + ("" if args.pretrained else " (random weights; try --pretrained)")
    )


if __name__ == "__main__":
    main()
