"""Every detector's transform as `accelerate` leaves it. Pickles name this class."""

import math

import torch
from torch import Tensor
from torchvision.models.detection import roi_heads, transform
from torchvision.models.detection.image_list import ImageList
from torchvision.models.detection.transform import (
    GeneralizedRCNNTransform as TorchvisionsTransform,
)

from torch_ops._call import call
from torch_ops.detection._boxes import rescale
from torch_ops.detection._resizing import (
    are_alike,
    batch_of,
    have_plain_masks,
    resize_target,
    resized_size,
    scale_for,
)
from torch_ops.detection._stage import (
    Stage,
    needs_torchvision,
    renamed,
    replaced,
    unusual_count,
    unusual_number,
)


def _paste(masks: Tensor, boxes: Tensor, shape: tuple[int, int]) -> Tensor:
    arguments = (masks[:, :1], boxes.detach(), shape[0], shape[1], None, True)
    if not torch.jit.is_scripting():
        return call("paste_masks", arguments)
    return torch.ops.torch_ops.paste_masks(*arguments)


class GeneralizedRCNNTransform(TorchvisionsTransform, Stage):
    _torchvisions_forward = renamed(TorchvisionsTransform.forward, "_torchvisions_forward")

    def _customisation(self) -> str | None:
        return (
            replaced(TorchvisionsTransform, "postprocess")
            or replaced(transform, "resize_boxes", "paste_masks_in_image")
            or replaced(roi_heads, "expand_masks", "expand_boxes", "paste_mask_in_image")
        )

    def _forward_customisation(self) -> str | None:
        for name, least in ("image_mean", -1e30), ("image_std", 1e-30), ("min_size", 1):
            values = getattr(self, name)
            if not isinstance(values, (list, tuple)):
                return f"its {name} is no list"
            for each in values:
                if reason := unusual_number(name, each, least, 1e30):
                    return reason
        return (
            replaced(TorchvisionsTransform, "forward")
            or replaced(self, "normalize", "resize", "batch_images", "max_by_axis")
            or replaced(transform, "_resize_image_and_masks")
            or unusual_count("size_divisible", self.size_divisible, 1)
            or unusual_number("max_size", self.max_size, 1, math.inf)
        )

    def forward(
        self, images: list[Tensor], targets: list[dict[str, Tensor]] | None = None
    ) -> tuple[ImageList, list[dict[str, Tensor]] | None]:
        images = list(images)
        if not torch.jit.is_scripting():
            if not images or self._forward_customisation() or needs_torchvision(images[0]):
                return super().forward(images, targets)
        means, deviations = len(self.image_mean), len(self.image_std)
        if not are_alike(images, means, deviations) or not have_plain_masks(targets):
            return self._torchvisions_forward(images, targets)
        if targets is not None:
            targets = [dict(each) for each in targets]
        sizes: list[tuple[int, int]] = []
        for index, image in enumerate(images):
            if self.training and self._skip_resize:
                sizes.append((image.shape[1], image.shape[2]))
                continue
            side = self.torch_choice(self.min_size) if self.training else self.min_size[-1]
            scale = scale_for(image, side, self.max_size)
            sizes.append(resized_size(image, scale, self.fixed_size))
            if targets is not None:
                resize_target(targets[index], image, scale, self.fixed_size)
        mean = [float(each) for each in self.image_mean]
        std = [float(each) for each in self.image_std]
        return ImageList(batch_of(images, sizes, self.size_divisible, mean, std), sizes), targets

    def postprocess(
        self,
        result: list[dict[str, Tensor]],
        image_shapes: list[tuple[int, int]],
        original_image_sizes: list[tuple[int, int]],
    ) -> list[dict[str, Tensor]]:
        if not torch.jit.is_scripting():
            if self._customisation() or not result or needs_torchvision(result[0]["boxes"]):
                return super().postprocess(result, image_shapes, original_image_sizes)
        if self.training:
            return result
        for index, found in enumerate(result):
            resized, original = image_shapes[index], original_image_sizes[index]
            found["boxes"] = rescale(found["boxes"], resized, original)
            if "masks" in found:
                found["masks"] = _paste(found["masks"], found["boxes"], original)
            if "keypoints" in found:
                found["keypoints"] = transform.resize_keypoints(
                    found["keypoints"], resized, original
                )
        return result
