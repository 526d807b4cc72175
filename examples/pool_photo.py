"""Pools boxes from a photo, draws them beside their crops, and races torchvision."""

import argparse
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
import torchvision
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from photos import load_photo
from torch import Tensor

import torch_ops

# As fractions of the photo. On the default one: the face, the shuttle, the patch and the helmet.
BOXES = torch.tensor(
    [
        [0.30, 0.05, 0.59, 0.38],
        [0.68, 0.00, 0.93, 0.56],
        [0.24, 0.66, 0.42, 0.84],
        [0.53, 0.66, 0.99, 0.99],
    ]
)


def draw(photo: Tensor, boxes: Tensor, crops: dict[str, Tensor], path: Path) -> None:
    figure = Figure(figsize=(12, 5), layout="constrained")
    left, right = figure.subfigures(1, 2, squeeze=False, width_ratios=[2, 3])[0]
    whole = left.subplots()
    whole.imshow(photo.byte().permute(1, 2, 0))
    whole.set_axis_off()
    grid = right.subplots(len(crops), len(boxes), subplot_kw={"xticks": [], "yticks": []})
    for index, (x1, y1, x2, y2) in enumerate(boxes.tolist()):
        whole.add_patch(Rectangle((x1, y1), x2 - x1, y2 - y1, fill=False, color=f"C{index}", lw=3))
        for row, (name, pooled) in zip(grid, crops.items(), strict=True):
            row[index].imshow(pooled[index].round().byte().permute(1, 2, 0))
            row[index].spines[:].set(color=f"C{index}", linewidth=4)
            row[0].set_ylabel(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path)


def race(title: str, ours: Callable[[], Tensor], theirs: Callable[[], Tensor]) -> None:
    difference = (ours() - theirs()).abs().max()
    our_time, their_time = (min(timeit.repeat(run, number=1, repeat=5)) for run in (ours, theirs))
    print(
        f"{title}: torch_ops {our_time * 1e3:.2f} ms, torchvision {their_time * 1e3:.2f} ms "
        f"({their_time / our_time:.0f}x); largest difference {difference:.1e}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo", nargs="?", type=Path, help="default: scikit-image's astronaut")
    parser.add_argument("--output", type=Path, default=Path("build/pooled.png"))
    args = parser.parse_args()
    photo = load_photo(args.photo)[None].float().contiguous()
    corner = torch.tensor([photo.shape[3], photo.shape[2]] * 2)
    boxes = [BOXES * corner]

    crops = {
        "roi_align": torch_ops.roi_align(photo, boxes, 56, aligned=True),
        "roi_pool": torch_ops.roi_pool(photo, boxes, 56),
    }
    draw(photo[0], boxes[0], crops, args.output)
    print(f"Saved {args.output}")

    # What a detector does: a thousand proposals on a 256-channel map of the photo.
    torch.manual_seed(0)
    small = torch.nn.functional.interpolate(photo / 255, (512, 512), mode="area")
    features = torch.nn.Conv2d(3, 256, 4, stride=4)(small).detach()
    starts = torch.rand(1000, 2) * 400
    proposals = [torch.cat([starts, starts + 16 + torch.rand(1000, 2) * 96], 1)]
    for name in crops:
        for title, arguments in {
            "4 boxes of the photo": (photo / 255, boxes, 56),
            "1000 boxes of its features": (features, proposals, 7, 0.25),
        }.items():
            ours, theirs = (
                partial(getattr(each, name), *arguments) for each in (torch_ops, torchvision.ops)
            )
            race(f"{name}, {title}", ours, theirs)


if __name__ == "__main__":
    main()
