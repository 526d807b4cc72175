"""Fast, safe forward kernels for detection and upsampling operators."""

from torch_ops.anchors import grid_anchors
from torch_ops.rearrange import (
    DepthToSpace,
    SpaceToDepth,
    depth_to_space,
    pixel_shuffle,
    pixel_unshuffle,
    space_to_depth,
)
from torch_ops.region_pool import RoIAlign, RoIPool, roi_align, roi_pool
from torch_ops.upsample import DeconvUpsample, deconv_padding, deconv_upsample

__all__ = [
    "DeconvUpsample",
    "DepthToSpace",
    "RoIAlign",
    "RoIPool",
    "SpaceToDepth",
    "deconv_padding",
    "deconv_upsample",
    "depth_to_space",
    "grid_anchors",
    "pixel_shuffle",
    "pixel_unshuffle",
    "roi_align",
    "roi_pool",
    "space_to_depth",
]
