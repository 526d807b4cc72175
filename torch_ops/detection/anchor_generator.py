"""torchvision's anchor generators, on `grid_anchors` or from a cache."""

from typing import Any

import torch
from torch import Tensor
from torchvision.models.detection.anchor_utils import AnchorGenerator as TorchvisionsGenerator
from torchvision.models.detection.anchor_utils import DefaultBoxGenerator as TorchvisionsBoxes
from torchvision.models.detection.image_list import ImageList

from torch_ops.anchors import grid_anchors
from torch_ops.detection._stage import Stage, needs_torchvision, renamed, replaced


def custom_anchors(generator: Any) -> str | None:
    """Why its anchors may be more than a constant grid, if so."""
    return (
        replaced(TorchvisionsGenerator, "forward")
        or replaced(generator, "grid_anchors", "set_cell_anchors")
        or (
            "its anchors are learnt"
            if any(a.requires_grad for a in generator.cell_anchors)
            else None
        )
    )


def _grid(base: Tensor, size: list[int], stride: list[int]) -> Tensor:
    if not torch.jit.is_scripting():
        # A stride may be symbolic here, which the operator's cannot.
        if torch.compiler.is_compiling():
            y = torch.arange(size[0], device=base.device).view(-1, 1, 1, 1) * stride[0]
            x = torch.arange(size[1], device=base.device).view(1, -1, 1, 1) * stride[1]
            is_x = torch.arange(4, device=base.device) % 2 == 0
            return (torch.where(is_x, x, y) + base).flatten(0, 2)
    return grid_anchors(base, size, stride)


class AnchorGenerator(TorchvisionsGenerator, Stage):
    """A drop-in for torchvision's. Its anchors are float32 for half-precision features too."""

    def _customisation(self) -> str | None:
        return custom_anchors(self)

    def forward(self, image_list: ImageList, feature_maps: list[Tensor]) -> list[Tensor]:
        padded = image_list.tensors
        if not torch.jit.is_scripting():
            if self._customisation() or (feature_maps and needs_torchvision(feature_maps[0])):
                return super().forward(image_list, feature_maps)
        bases: list[Tensor] = self.cell_anchors  # type: ignore[has-type]
        if len(feature_maps) != len(bases):
            raise ValueError(
                f"AnchorGenerator: sizes and aspect_ratios describe {len(bases)} "
                f"levels; got {len(feature_maps)} feature maps"
            )
        first = feature_maps[0]
        dtype = torch.promote_types(first.dtype, torch.float32)
        bases = [each.to(first.device, dtype) for each in bases]
        # Kept on the device, they cost no copy in later calls, which a CUDA graph could not hold.
        is_exporting = False
        if not torch.jit.is_scripting():
            is_exporting = torch.compiler.is_exporting()
        if not is_exporting:
            self.cell_anchors = bases
        levels: list[Tensor] = []
        for index, features in enumerate(feature_maps):
            height, width = features.shape[-2], features.shape[-1]
            # Rounded down even where that is not the true stride: trained weights expect it.
            stride = [padded.shape[-2] // height, padded.shape[-1] // width]
            levels.append(_grid(bases[index], [height, width], stride))
        return [torch.cat(levels) for _ in image_list.image_sizes]


_KNOWN_BOXES: dict[Any, Tensor] = {}
_MOST_KNOWN = 8


class DefaultBoxGenerator(TorchvisionsBoxes, Stage):
    """SSD resizes every image to one size, so its boxes are computed once."""

    _torchvisions_forward = renamed(TorchvisionsBoxes.forward, "_torchvisions_forward")

    def _customisation(self) -> str | None:
        if any(each.requires_grad for each in self._wh_pairs):
            return "its anchors are learnt"
        return replaced(TorchvisionsBoxes, "forward") or replaced(self, "_grid_default_boxes")

    def _remembered(self, image_list: ImageList, feature_maps: list[Tensor]) -> Tensor:
        key = (
            (feature_maps[0].dtype, feature_maps[0].device, torch.get_default_dtype()),
            tuple(each.shape[-2:] for each in (image_list.tensors, *feature_maps)),
            tuple(tuple(each.flatten().tolist()) for each in self._wh_pairs),
            (self.clip, self.steps is None or tuple(self.steps)),
        )
        if (boxes := _KNOWN_BOXES.get(key)) is None:
            if len(_KNOWN_BOXES) >= _MOST_KNOWN:
                _KNOWN_BOXES.clear()
            boxes = super().forward(ImageList(image_list.tensors, [(0, 0)]), feature_maps)[0]
            if boxes.is_cuda:  # the next call may be on another stream
                torch.cuda.current_stream(boxes.device).synchronize()
            _KNOWN_BOXES[key] = boxes
        return boxes

    def forward(self, image_list: ImageList, feature_maps: list[Tensor]) -> list[Tensor]:
        if not torch.jit.is_scripting():
            first = feature_maps[0]
            is_recorded = torch.compiler.is_compiling() or type(first) is not Tensor
            if is_recorded or self._customisation() or needs_torchvision(first):
                return super().forward(image_list, feature_maps)
            boxes = self._remembered(image_list, feature_maps)
            return [boxes.clone() for _ in image_list.image_sizes]
        return self._torchvisions_forward(image_list, feature_maps)
