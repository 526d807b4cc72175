"""Draws rotated boxes on a photo before and after NMS, beside the crops of those that are kept."""

import argparse
from pathlib import Path

import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from photos import load_photo
from torch import Tensor

import torch_ops

# (cx, cy, w, h) as fractions of the photo, and degrees counter-clockwise. On the default one: the
# face, the shuttle, the patch and the helmet.
OBJECTS = torch.tensor(
    [
        [0.44, 0.22, 0.24, 0.32, -8],
        [0.80, 0.29, 0.22, 0.54, 0],
        [0.33, 0.75, 0.18, 0.18, 20],
        [0.76, 0.80, 0.36, 0.24, 25],
    ]
)


def detect(height: int, width: int) -> tuple[Tensor, Tensor]:
    """Stands in for a detector: many rough boxes per object, of which the closest score best."""
    objects = (OBJECTS * torch.tensor([width, height, width, height, 1])).repeat(12, 1)
    errors = torch.randn(objects.shape) * torch.linspace(0, 1, len(objects))[:, None]
    spread = torch.cat([objects[:, 2:4].repeat(1, 2) * 0.07, torch.full((len(objects), 1), 12)], 1)
    return objects + errors * spread, (-errors.square().mean(1)).exp()


def draw_boxes(axes: Axes, photo: Tensor, boxes: Tensor, colours: list[str], weight: float) -> None:
    # This extent puts pixel (0, 0) between 0 and 1, as the boxes have it.
    axes.imshow(photo.permute(1, 2, 0), extent=(0, photo.shape[2], photo.shape[1], 0))
    axes.set_axis_off()
    axes.set_autoscale_on(False)
    for (x, y, width, height, degrees), colour in zip(boxes.tolist(), colours, strict=True):
        corner = x - width / 2, y - height / 2
        # With y pointing down, matplotlib's angles turn clockwise.
        outline = Rectangle(corner, width, height, angle=-degrees, rotation_point="center")
        outline.set(fill=False, color=colour, linewidth=weight)
        axes.add_patch(outline)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo", nargs="?", type=Path, help="default: scikit-image's astronaut")
    parser.add_argument("--output", type=Path, default=Path("build/rotated.png"))
    args = parser.parse_args()
    photo = load_photo(args.photo)
    torch.manual_seed(0)
    boxes, scores = detect(*photo.shape[1:])

    kept = boxes[torch_ops.nms(boxes, scores, 0.3, fmt="cxcywhr")]
    crops = torch_ops.roi_align_rotated(photo[None].float(), [kept], 96)

    figure = Figure(figsize=(12, 5.8), layout="constrained")
    left, right = figure.subfigures(1, 2, squeeze=False, width_ratios=[8, 1])[0]
    before, after = left.subplots(1, 2)
    colours = [f"C{index}" for index in range(len(kept))]
    draw_boxes(before, photo, boxes, ["yellow"] * len(boxes), 0.8)
    draw_boxes(after, photo, kept, colours, 3)
    before.set_title(f"{len(boxes)} boxes")
    after.set_title(f"{len(kept)} after nms")
    column = right.subplots(len(kept), squeeze=False, subplot_kw={"xticks": [], "yticks": []})[:, 0]
    column[0].set_title("pooled")
    for axes, crop, colour in zip(column, crops, colours, strict=True):
        axes.imshow(crop.round().byte().permute(1, 2, 0))
        axes.spines[:].set(color=colour, linewidth=4)
    args.output.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(args.output)
    print(f"Kept {len(kept)} of {len(boxes)} boxes. Saved {args.output}")


if __name__ == "__main__":
    main()
