"""Exports a whole torchvision detector for images of any size, and checks it on other photos."""

import argparse
import copy
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from detect import seeded_model
from photos import load_photo
from torch import Tensor, nn
from torchvision.models import get_model
from torchvision.ops import box_iou

import torch_ops

Program = Callable[[Tensor], dict[str, Tensor]]
ANY_SIZE = ({1: torch.export.Dim.DYNAMIC, 2: torch.export.Dim.DYNAMIC},)


class OneImage(nn.Module):
    def __init__(self, detector: nn.Module) -> None:
        super().__init__()
        self.detector = detector

    def forward(self, image: Tensor) -> dict[str, Tensor]:
        return self.detector([image])[0]


def by_export(model: nn.Module, example: Tensor, path: Path) -> Program:
    torch.export.save(torch.export.export(model, (example,), dynamic_shapes=ANY_SIZE), path)
    return torch.export.load(path).module()


def by_aotinductor(model: nn.Module, example: Tensor, path: Path) -> Program:
    program = torch.export.export(model, (example,), dynamic_shapes=ANY_SIZE)
    torch._inductor.aoti_compile_and_package(program, package_path=str(path))
    return torch._inductor.aoti_load_package(str(path))


def by_onnx(model: nn.Module, example: Tensor, path: Path) -> Program:
    import onnxruntime

    names = list(model(example))
    torch.onnx.export(
        model,
        (example,),
        path,
        dynamic_shapes=ANY_SIZE,
        output_names=names,
        custom_translation_table=torch_ops.onnx.translation_table(),
        verbose=False,
    )
    session = onnxruntime.InferenceSession(path)

    def run(image: Tensor) -> dict[str, Tensor]:
        outputs = session.run(None, {"image": image.numpy()})
        return dict(zip(names, map(torch.from_numpy, outputs), strict=True))

    return run


ROUTES: dict[str, Any] = {"export": by_export, "aotinductor": by_aotinductor, "onnx": by_onnx}


def count_found(expected: dict[str, Tensor], actual: dict[str, Tensor]) -> int:
    """Rounding may swap scores that nearly tie, so the order is not compared."""
    overlap = box_iou(expected["boxes"], actual["boxes"]) > 0.99
    is_same = overlap & (expected["labels"][:, None] == actual["labels"])
    return int(
        (is_same & ((expected["scores"][:, None] - actual["scores"]).abs() < 1e-3)).any(1).sum()
    )


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="fasterrcnn_mobilenet_v3_large_320_fpn")
    parser.add_argument("--route", choices=ROUTES, default="export")
    parser.add_argument("--pretrained", action="store_true", help="download the COCO weights")
    parser.add_argument("--folder", type=Path, default=Path("build"))
    args = parser.parse_args()
    example = (load_photo(sample="coffee") / 255).contiguous()
    model = (
        get_model(args.model, weights="DEFAULT")
        if args.pretrained
        else seeded_model(example, args.model)
    )
    original = OneImage(model).eval()
    ending = "onnx" if args.route == "onnx" else f"{args.route}.pt2"
    path = args.folder / f"{args.model}.{ending}"
    args.folder.mkdir(parents=True, exist_ok=True)
    program = ROUTES[args.route](torch_ops.accelerate(copy.deepcopy(original)), example, path)
    print(f"Saved {path}")

    for photo in load_photo(), load_photo(sample="chelsea").mT:
        image = (photo / 255).contiguous()
        expected, actual = original(image), program(image)
        found, count = count_found(expected, actual), len(expected["boxes"])
        print(f"{image.shape[1]}x{image.shape[2]}: {found} of torchvision's {count} detections")
        if found < 0.9 * count:
            raise SystemExit("The exported detector differs from the original")


if __name__ == "__main__":
    main()
