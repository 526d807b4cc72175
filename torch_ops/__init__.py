"""Fast, safe forward kernels for detection and upsampling operators."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from torch_ops._native import library_path
from torch_ops._patch import patch
from torch_ops.anchors import grid_anchors
from torch_ops.boxes import (
    batched_nms,
    box_iou,
    complete_box_iou,
    distance_box_iou,
    generalized_box_iou,
    match_boxes,
    nms,
    soft_nms,
)
from torch_ops.images import (
    heatmaps_to_keypoints,
    paste_masks,
    resize_batch,
    resize_masks,
    resized_crops,
)
from torch_ops.postprocess import select_detections
from torch_ops.proposals import generate_proposals
from torch_ops.rearrange import (
    DepthToSpace,
    PixelShuffle,
    PixelUnshuffle,
    SpaceToDepth,
    depth_to_space,
    pixel_shuffle,
    pixel_unshuffle,
    space_to_depth,
)
from torch_ops.region_pool import RoIAlign, RoIPool, multiscale_roi_align, roi_align, roi_pool
from torch_ops.region_pool_variants import (
    PSRoIAlign,
    PSRoIPool,
    RoIAlignRotated,
    ps_roi_align,
    ps_roi_pool,
    roi_align_rotated,
)
from torch_ops.upsample import DeconvUpsample, deconv_padding, deconv_upsample

__version__ = "0.2.0"

# Leaves out the names that need torchvision, so that `import *` works without it.
__all__ = [
    "DeconvUpsample",
    "DepthToSpace",
    "PSRoIAlign",
    "PSRoIPool",
    "PixelShuffle",
    "PixelUnshuffle",
    "RoIAlign",
    "RoIAlignRotated",
    "RoIPool",
    "SpaceToDepth",
    "batched_nms",
    "box_iou",
    "complete_box_iou",
    "deconv_padding",
    "deconv_upsample",
    "depth_to_space",
    "distance_box_iou",
    "generalized_box_iou",
    "generate_proposals",
    "grid_anchors",
    "heatmaps_to_keypoints",
    "library_path",
    "match_boxes",
    "multiscale_roi_align",
    "nms",
    "paste_masks",
    "patch",
    "pixel_shuffle",
    "pixel_unshuffle",
    "ps_roi_align",
    "ps_roi_pool",
    "resize_batch",
    "resize_masks",
    "resized_crops",
    "roi_align",
    "roi_align_rotated",
    "roi_pool",
    "select_detections",
    "soft_nms",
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
