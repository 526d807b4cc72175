"""torchvision's anchor generator on `grid_anchors`."""

import torch
from torch import Tensor
from torchvision.models.detection import anchor_utils
from torchvision.models.detection.image_list import ImageList

from torch_ops.anchors import grid_anchors


class AnchorGenerator(anchor_utils.AnchorGenerator):
    """A drop-in for torchvision's. Its anchors are float32 for half-precision features too."""

    def forward(self, image_list: ImageList, feature_maps: list[Tensor]) -> list[Tensor]:
        if len(feature_maps) != len(self.cell_anchors):
            raise ValueError(
                f"AnchorGenerator: sizes and aspect_ratios describe {len(self.cell_anchors)} "
                f"levels; got {len(feature_maps)} feature maps"
            )
        padded = image_list.tensors
        levels: list[Tensor] = []
        for index, features in enumerate(feature_maps):
            height, width = features.shape[-2], features.shape[-1]
            dtype = torch.promote_types(features.dtype, torch.float32)
            base = self.cell_anchors[index].to(
                features.device, dtype, non_blocking=features.is_cuda
            )
            # Rounded down even where that is not the true stride: trained weights expect it.
            stride = [padded.shape[-2] // height, padded.shape[-1] // width]
            levels.append(grid_anchors(base, [height, width], stride))
        return [torch.cat(levels) for _ in image_list.image_sizes]
