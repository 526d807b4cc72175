"""torchvision's anchor generator on `grid_anchors`."""

from typing import Any

import torch
from torch import Tensor
from torchvision.models.detection.anchor_utils import AnchorGenerator as TorchvisionsGenerator
from torchvision.models.detection.image_list import ImageList

from torch_ops.anchors import grid_anchors
from torch_ops.detection._stage import Stage, needs_torchvision, replaced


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
            levels.append(grid_anchors(bases[index], [height, width], stride))
        return [torch.cat(levels) for _ in image_list.image_sizes]
