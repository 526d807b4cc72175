"""Resampling: images and crops on their way into a network, masks and keypoints on the way out."""

from typing import Any

import torch
from torch import Tensor

from torch_ops import _layout
from torch_ops._arguments import BroadcastingList2, Numbers, number_list, pair, tensor_list
from torch_ops._call import call
from torch_ops._registration import register_operator
from torch_ops._scalars import is_sequence, refuse_type


def _type_and_name(dtype: torch.dtype) -> tuple[torch.dtype, str]:
    if torch.compiler.is_exporting() and isinstance(dtype, torch.dtype):
        # AOTInductor may mistake the dtype, but for float32 only as another valid one.
        return torch.float32, str(dtype).removeprefix("torch.")
    return dtype, ""


def _checked_pairs(sizes: Any) -> Any:
    is_recorded = torch.compiler.is_compiling() or torch.jit.is_tracing()
    if type(sizes) is Tensor and sizes.dim() == 2 and not is_recorded:
        sizes = sizes.tolist()  # far quicker than a tensor for each side
    if not is_sequence(sizes):
        refuse_type("resize_batch", "sizes", "a list of (height, width)", sizes)
    for size in sizes:
        if not is_sequence(size) or len(size) != 2:
            raise ValueError(
                f"resize_batch: sizes must hold a (height, width) per image; got {size}"
            )
    return sizes


def _sides(sizes: list[tuple[int, int]]) -> list[int]:
    if not torch.jit.is_scripting():
        sizes = _checked_pairs(sizes)
    sides: list[int] = []
    for height, width in sizes:
        sides += [height, width]
    return sides


@torch.fx.wrap
def resize_batch(
    images: Tensor | list[Tensor],
    output_size: BroadcastingList2[int],
    sizes: list[tuple[int, int]] | None = None,
    center: bool = False,
    fill: Numbers | None = None,
    mean: list[float] | None = None,
    std: list[float] | None = None,
    antialias: bool = False,
    flip_channels: bool = False,
    dtype: torch.dtype = torch.float32,
    channels_last: bool = False,
    out: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """Resizes images bilinearly, normalises them and places each on a canvas, in one pass.

    Args:
        images: `[N, C, H, W]`, or a list of `[C, H, W]` of any sizes; uint8 or floating.
        output_size: The canvas, as one int or (height, width).
        sizes: A (height, width) per image. By default each is as large as fits, with its aspect.
        center: Whether images are centred, rather than at the top left.
        fill: The border, in the images' own units: one value, or one per channel of the result.
            By default it is 0 after normalising.
        mean: Subtracted from each channel of the result, after uint8 is scaled to [0, 1].
        std: Divides each channel after that.
        antialias: Whether the filter widens when shrinking.
        flip_channels: Whether the order of the channels is reversed, as from BGR to RGB.
        dtype: A floating type, or uint8 to get uint8 images' pixels as they are.
        channels_last: Whether the batch has that memory format.
        out: A tensor of the result's shape, type and layout, to fill and return.

    Returns:
        The batch, `[N, C, height, width]`, and each image's (x1, y1, x2, y2) on it, `[N, 4]`.
    """
    image_tensors, listed = tensor_list("resize_batch", "images", images)
    height, width = pair("resize_batch", "output_size", output_size)
    dtype_name = ""
    if not torch.jit.is_scripting():
        dtype, dtype_name = _type_and_name(dtype)
        mean = None if mean is None else number_list(mean)
        std = None if std is None else number_list(std)
    arguments = (
        image_tensors,
        listed,
        height,
        width,
        None if sizes is None else _sides(sizes),
        center,
        None if fill is None else number_list(fill),
        mean,
        std,
        antialias,
        flip_channels,
        dtype,
        channels_last,
        dtype_name,
    )
    if not torch.jit.is_scripting():
        return call("resize_batch", arguments, out)
    if out is not None:
        return out, torch.ops.torch_ops._resize_batch_into(out, *arguments)
    return torch.ops.torch_ops.resize_batch(*arguments)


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
    out: Tensor | None = None,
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
        out: A tensor of the result's shape, type and layout, to fill and return.

    Returns:
        `[K, C, height, width]`.
    """
    image_tensors, listed = tensor_list("resized_crops", "images", images)
    box_tensors, per_image = tensor_list("resized_crops", "boxes", boxes)
    height, width = pair("resized_crops", "output_size", output_size)
    dtype_name = ""
    if not torch.jit.is_scripting():
        dtype, dtype_name = _type_and_name(dtype)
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
        return call("resized_crops", arguments, out)
    if out is not None:
        torch.ops.torch_ops._resized_crops_into(out, *arguments)
        return out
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


@torch.fx.wrap
def resize_masks(
    masks: Tensor,
    output_size: BroadcastingList2[int],
    mode: str = "bilinear",
    threshold: float = 0.0,
    boxes: Tensor | None = None,
) -> Tensor:
    """Resizes masks as `F.interpolate` does, without a floating image of the full size.

    Args:
        masks: `[K, h, w]`.
        output_size: One int or (height, width).
        mode: `"bilinear"` gives bool: whether each pixel is above `threshold`. `"nearest"` takes
            any type, and keeps it.
        threshold: For mode `"bilinear"`.
        boxes: `[K, 4]` in pixels of the result. A mask is 0 except where x1 <= column < x2 and
            y1 <= row < y2.

    Returns:
        `[K, height, width]`.
    """
    height, width = pair("resize_masks", "output_size", output_size)
    if not torch.jit.is_scripting():
        return call("resize_masks", (masks, height, width, mode, threshold, boxes))
    return torch.ops.torch_ops.resize_masks(masks, height, width, mode, threshold, boxes)


@torch.fx.wrap
def heatmaps_to_keypoints(maps: Tensor, rois: Tensor) -> tuple[Tensor, Tensor]:
    """Finds the maximum of each heatmap, resized bicubically to its box, as torchvision does.

    Args:
        maps: `[K, P, h, w]`, floating.
        rois: `[K, 4]`.

    Returns:
        The keypoints, `[K, P, 3]` as (x, y, 1), and the maxima, `[K, P]`. Both are float32.
    """
    if not torch.jit.is_scripting():
        return call("heatmaps_to_keypoints", (maps, rois))
    return torch.ops.torch_ops.heatmaps_to_keypoints(maps, rois)


@register_operator("resize_batch", "torch.nn.functional.interpolate and pad")
def _fake_resize_batch(
    images: list[Tensor],
    images_are_listed: bool,
    output_height: int,
    output_width: int,
    dtype: torch.dtype,
    channels_last: bool,
    dtype_name: str,
) -> tuple[Tensor, Tensor]:
    dtype = getattr(torch, dtype_name) if dtype_name else dtype
    count = len(images) if images_are_listed else images[0].shape[0]
    shape = count, images[0].shape[-3], output_height, output_width
    placements = images[0].new_empty(count, 4, dtype=torch.float32)
    return _layout.empty(images[0], shape, channels_last, dtype), placements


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


@register_operator("resize_masks", "torch.nn.functional.interpolate")
def _fake_resize_masks(masks: Tensor, output_height: int, output_width: int, mode: str) -> Tensor:
    dtype = masks.dtype if mode == "nearest" else torch.bool
    return masks.new_empty(masks.shape[0], output_height, output_width, dtype=dtype)


@register_operator("heatmaps_to_keypoints", "torchvision's heatmaps_to_keypoints")
def _fake_heatmaps_to_keypoints(maps: Tensor) -> tuple[Tensor, Tensor]:
    count, keypoints = maps.shape[:2]
    points = maps.new_empty(count, keypoints, 3, dtype=torch.float32)
    return points, points.new_empty(count, keypoints)
