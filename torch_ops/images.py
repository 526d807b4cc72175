"""Cutting crops out of images, and pasting masks into them."""

import torch
from torch import Tensor

from torch_ops import _layout
from torch_ops._arguments import BroadcastingList2, number_list, pair, tensor_list
from torch_ops._call import call
from torch_ops._registration import register_operator

__all__ = ["paste_masks", "resized_crops"]


@torch.fx.wrap
def resized_crops(
    images: Tensor | list[Tensor],
    boxes: Tensor | list[Tensor],
    output_size: BroadcastingList2[int],
    mean: list[float] | None = None,
    std: list[float] | None = None,
    antialias: bool = True,
    dtype: torch.dtype = torch.float32,
    channels_last: bool = False,
) -> Tensor:
    """Crops, resizes bilinearly, converts and normalises in one pass.

    Args:
        images: `[N, C, H, W]`, or a list of `[C, H, W]` of any sizes; uint8 or floating.
        boxes: `[K, 5]` as (image, x1, y1, x2, y2), or a list with one `[L, 4]` per image.
            They are not rounded. What lies outside an image counts as zeros.
        output_size: One int or (height, width).
        mean: Subtracted from each channel, after uint8 is scaled to [0, 1].
        std: Divides each channel after that.
        antialias: Whether the filter widens when shrinking.
        dtype: A floating type, or uint8 to get uint8 images' pixels as they are.
        channels_last: Whether the result has that memory format.

    Returns:
        `[K, C, height, width]`.
    """
    image_tensors, listed = tensor_list("resized_crops", "images", images)
    box_tensors, per_image = tensor_list("resized_crops", "boxes", boxes)
    height, width = pair("resized_crops", "output_size", output_size)
    dtype_name = ""
    if not torch.jit.is_scripting():
        if torch.compiler.is_exporting() and isinstance(dtype, torch.dtype):
            # AOTInductor may mistake the dtype, but for float32 only as another valid one.
            dtype, dtype_name = torch.float32, str(dtype).removeprefix("torch.")
        mean = None if mean is None else number_list(mean)
        std = None if std is None else number_list(std)
    arguments = (
        image_tensors,
        listed,
        box_tensors,
        per_image,
        height,
        width,
        mean,
        std,
        antialias,
        dtype,
        channels_last,
        dtype_name,
    )
    if not torch.jit.is_scripting():
        return call("resized_crops", arguments)
    return torch.ops.torch_ops.resized_crops(*arguments)


@torch.fx.wrap
def paste_masks(
    masks: Tensor, boxes: Tensor, image_size: BroadcastingList2[int], threshold: float | None = None
) -> Tensor:
    """Resizes each mask to its box on an image of zeros, as torchvision's `paste_masks_in_image`.

    Args:
        masks: `[K, 1, h, w]`, floating.
        boxes: `[K, 4]`.
        image_size: One int or (height, width).
        threshold: If given, the result is bool: whether each pixel is above it.

    Returns:
        `[K, 1, height, width]`.
    """
    height, width = pair("paste_masks", "image_size", image_size)
    if not torch.jit.is_scripting():
        return call("paste_masks", (masks, boxes, height, width, threshold, False))
    return torch.ops.torch_ops.paste_masks(masks, boxes, height, width, threshold)


@register_operator("resized_crops", "torchvision.transforms.v2.functional.resized_crop")
def _fake_resized_crops(
    images: list[Tensor],
    boxes: list[Tensor],
    output_height: int,
    output_width: int,
    dtype: torch.dtype,
    channels_last: bool,
    dtype_name: str,
) -> Tensor:
    dtype = getattr(torch, dtype_name) if dtype_name else dtype
    shape = sum(each.shape[0] for each in boxes), images[0].shape[-3], output_height, output_width
    return _layout.empty(images[0], shape, channels_last, dtype)


@register_operator("paste_masks", "torchvision's paste_masks_in_image")
def _fake_paste_masks(
    masks: Tensor, image_height: int, image_width: int, threshold: float | None
) -> Tensor:
    dtype = masks.dtype if threshold is None else torch.bool
    return masks.new_empty(masks.shape[0], 1, image_height, image_width, dtype=dtype)
