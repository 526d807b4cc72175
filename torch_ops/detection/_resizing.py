"""The sizes that torchvision's detector transform picks, and resizing to them."""

import torch
from torch import Tensor
from torch.nn import functional
from torchvision.models.detection import transform

from torch_ops.detection._exporting import larger, needs_gradient, smaller, sym_min
from torch_ops.images import resize_batch, resize_masks


def are_alike(images: list[Tensor], means: int, deviations: int) -> bool:
    """Whether all are floating `[C, H, W]` of one kind, with a mean and deviation per channel."""
    first = images[0]
    return (
        first.is_floating_point()
        and means <= 32
        and all(
            [
                each.dim() == 3
                and each.shape[0] == means
                and each.shape[0] == deviations
                and each.dtype == first.dtype
                and each.device == first.device
                for each in images
            ]
        )
    )


def have_plain_masks(targets: list[dict[str, Tensor]] | None) -> bool:
    if targets is None:
        return True
    return all(["masks" not in each or each["masks"].dim() == 3 for each in targets])


def scale_for(image: Tensor, min_size: int, max_size: int) -> float:
    short, long = smaller(image.shape[1], image.shape[2]), larger(image.shape[1], image.shape[2])
    if not torch.jit.is_scripting():
        return sym_min(min_size / short, max_size / long)
    # Scripted, torchvision's divides in float32, and that can change a side by one.
    sides = torch.tensor([short, long], dtype=torch.float32)
    return float(torch.min(float(min_size) / sides[0], float(max_size) / sides[1]))


def resized_size(tensor: Tensor, scale: float, fixed: tuple[int, int] | None) -> tuple[int, int]:
    if fixed is not None:
        return fixed[1], fixed[0]
    height, width = tensor.shape[-2] * scale, tensor.shape[-1] * scale
    if not torch.jit.is_scripting():
        return torch.sym_int(height), torch.sym_int(width)
    return int(height), int(width)


def resize_target(
    target: dict[str, Tensor], image: Tensor, scale: float, fixed: tuple[int, int] | None
) -> None:
    old, new = [image.shape[1], image.shape[2]], list(resized_size(image, scale, fixed))
    target["boxes"] = transform.resize_boxes(target["boxes"], old, new)
    if "keypoints" in target:
        target["keypoints"] = transform.resize_keypoints(target["keypoints"], old, new)
    if "masks" in target:
        size = list(resized_size(target["masks"], scale, fixed))
        target["masks"] = resize_masks(target["masks"].detach(), size, "nearest").to(torch.uint8)


def batch_of(
    images: list[Tensor],
    sizes: list[tuple[int, int]],
    divisor: int,
    mean: list[float],
    std: list[float],
) -> Tensor:
    height, width = sizes[0]
    for size in sizes[1:]:
        height, width = larger(height, size[0]), larger(width, size[1])
    height = (height + (divisor - 1)) // divisor * divisor
    width = (width + (divisor - 1)) // divisor * divisor
    first = images[0]
    is_ours = not needs_gradient(images)
    if not torch.jit.is_scripting():
        # A model that has no other operator of ours needs no translation table.
        is_ours = is_ours and not torch.onnx.is_in_onnx_export()
    if is_ours:
        batch, _ = resize_batch(
            images, [height, width], sizes, mean=mean, std=std, dtype=first.dtype
        )
        return batch
    shift = torch.tensor(mean, dtype=first.dtype, device=first.device).view(-1, 1, 1)
    spread = torch.tensor(std, dtype=first.dtype, device=first.device).view(-1, 1, 1)
    padded: list[Tensor] = []
    for index, (rows, columns) in enumerate(sizes):
        image = ((images[index] - shift) / spread).unsqueeze(0)
        image = functional.interpolate(image, [rows, columns], mode="bilinear")
        padded.append(functional.pad(image, [0, width - columns, 0, height - rows]))
    return torch.cat(padded).contiguous()
