"""DataLoader workers make a detector's inputs and targets, with each of two libraries."""

import argparse
import time
from collections.abc import Callable

import torch
import torch.nn.functional as F
import torchvision
from photos import load_photo
from torch import Tensor
from torch.utils.data import DataLoader, Dataset
from torchvision.models.detection._utils import Matcher
from torchvision.transforms.v2 import functional as transforms

import torch_ops

MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
OBJECTS, CROP_SIZE, MASK_SIZE = 16, 112, 28
INPUT_SIZE = (416, 416)
NAMES = "photos", "resized masks", "crops", "matches", "mask targets"
Targets = tuple[Tensor, ...]


def with_torch_ops(photo: Tensor, rois: Tensor, masks: Tensor, anchors: Tensor) -> Targets:
    return (
        torch_ops.resize_batch([photo], INPUT_SIZE, [INPUT_SIZE], mean=MEAN, std=STD)[0],
        torch_ops.resize_masks(masks[:, 0], INPUT_SIZE, "nearest"),
        torch_ops.resized_crops([photo], [rois[:, 1:]], CROP_SIZE, MEAN, STD),
        torch_ops.match_boxes(rois[:, 1:], anchors, 0.7, 0.3, allow_low_quality_matches=True),
        torch_ops.roi_align(masks, rois, MASK_SIZE),
    )


def with_torchvision(photo: Tensor, rois: Tensor, masks: Tensor, anchors: Tensor) -> Targets:
    crops = [
        transforms.resized_crop(photo, y1, x1, y2 - y1, x2 - x1, [CROP_SIZE] * 2)
        for _, x1, y1, x2, y2 in rois.int().tolist()
    ]
    resized = transforms.resize(photo[None], list(INPUT_SIZE), antialias=False)
    return (
        transforms.normalize(resized / 255, MEAN, STD),
        F.interpolate(masks.byte(), INPUT_SIZE)[:, 0].bool(),
        transforms.normalize(torch.stack(crops) / 255, MEAN, STD),
        Matcher(0.7, 0.3, True)(torchvision.ops.box_iou(rois[:, 1:], anchors)),
        torchvision.ops.roi_align(masks.float(), rois, MASK_SIZE),
    )


class AnnotatedPhotos(Dataset[Targets]):
    """Real photos with made-up objects: random boxes, each with a mask of the brighter pixels."""

    def __init__(self, length: int, make_targets: Callable[..., Targets]) -> None:
        self.length, self.make_targets = length, make_targets
        self.samples = [
            self._annotate(name) for name in ("astronaut", "coffee", "chelsea", "rocket")
        ]

    @staticmethod
    def _annotate(name: str) -> tuple[Tensor, ...]:
        torch.manual_seed(0)
        photo = load_photo(sample=name)
        _, height, width = photo.shape
        half = torch.tensor([width, height]) // 2
        corners = (torch.rand(OBJECTS, 2) * half).floor()
        ends = corners + 24 + (torch.rand(OBJECTS, 2) * (half - 24)).floor()
        rois = torch.cat([torch.arange(OBJECTS)[:, None], corners, ends], 1)
        masks = photo[1] > torch.linspace(40, 200, OBJECTS).view(-1, 1, 1, 1)
        base = torch.tensor([[-6.0, -3, 6, 3], [-4, -4, 4, 4], [-3, -6, 3, 6]])
        levels = [
            torch_ops.grid_anchors(base * s, (height // s, width // s), s) for s in (4, 8, 16, 32)
        ]
        return photo, rois, masks, torch.cat(levels)

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, index: int) -> Targets:
        return self.make_targets(*self.samples[index % len(self.samples)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=400)
    parser.add_argument("--workers", type=int, default=2)
    args = parser.parse_args()
    last = []
    for make_targets in (with_torchvision, with_torch_ops):
        loader = DataLoader(
            AnnotatedPhotos(args.images, make_targets), batch_size=None, num_workers=args.workers
        )
        start = time.perf_counter()
        for targets in loader:  # noqa: B007
            pass
        print(
            f"{make_targets.__name__}: {args.images / (time.perf_counter() - start):.0f} images/s"
        )
        last.append(targets)
    for name, theirs, ours in zip(NAMES, *last, strict=True):
        print(f"largest difference in {name}: {(ours.float() - theirs.float()).abs().max():.2g}")


if __name__ == "__main__":
    main()
