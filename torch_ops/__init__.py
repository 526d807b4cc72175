"""Fast, safe forward kernels for detection and upsampling operators."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from torch_ops._native import library_path
from torch_ops.anchors import grid_anchors
from torch_ops.boxes import batched_nms, box_iou, match_boxes, nms
from torch_ops.images import paste_masks, resized_crops
from torch_ops.proposals import generate_proposals
from torch_ops.rearrange import (
    DepthToSpace,
    SpaceToDepth,
    depth_to_space,
    pixel_shuffle,
    pixel_unshuffle,
    space_to_depth,
)
from torch_ops.region_pool import RoIAlign, RoIPool, multiscale_roi_align, roi_align, roi_pool
from torch_ops.upsample import DeconvUpsample, deconv_padding, deconv_upsample

__version__ = "0.1.0"

# Leaves out the names that need torchvision, so that `import *` works without it.
__all__ = [
    "DeconvUpsample",
    "DepthToSpace",
    "RoIAlign",
    "RoIPool",
    "SpaceToDepth",
    "batched_nms",
    "box_iou",
    "deconv_padding",
    "deconv_upsample",
    "depth_to_space",
    "generate_proposals",
    "grid_anchors",
    "library_path",
    "match_boxes",
    "multiscale_roi_align",
    "nms",
    "paste_masks",
    "pixel_shuffle",
    "pixel_unshuffle",
    "resized_crops",
    "roi_align",
    "roi_pool",
    "space_to_depth",
]

if TYPE_CHECKING:
    from torch_ops.detection import AnchorGenerator as AnchorGenerator
    from torch_ops.detection import MultiScaleRoIAlign as MultiScaleRoIAlign
    from torch_ops.detection import accelerate as accelerate


def __getattr__(name: str) -> Any:
    if name in ("detection", "onnx"):
        return import_module(f"torch_ops.{name}")
    if name in ("AnchorGenerator", "MultiScaleRoIAlign", "accelerate"):
        return getattr(import_module("torch_ops.detection"), name)
    raise AttributeError(f"module 'torch_ops' has no attribute {name!r}")
