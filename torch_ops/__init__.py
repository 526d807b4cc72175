"""Fast, safe forward kernels for detection and upsampling operators."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from torch_ops import boxes, images, region_pool
from torch_ops._native import library_path
from torch_ops._patch import patch
from torch_ops.anchors import grid_anchors
from torch_ops.boxes import *  # noqa: F403
from torch_ops.images import *  # noqa: F403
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
from torch_ops.region_pool import *  # noqa: F403
from torch_ops.upsample import DeconvUpsample, deconv_padding, deconv_upsample

__version__ = "0.1.0"

# Leaves out the names that need torchvision, so that `import *` works without it.
__all__ = [
    "DeconvUpsample",
    "DepthToSpace",
    "PixelShuffle",
    "PixelUnshuffle",
    "SpaceToDepth",
    "deconv_padding",
    "deconv_upsample",
    "depth_to_space",
    "generate_proposals",
    "grid_anchors",
    "library_path",
    "patch",
    "pixel_shuffle",
    "pixel_unshuffle",
    "select_detections",
    "space_to_depth",
]
__all__ += boxes.__all__
__all__ += images.__all__
__all__ += region_pool.__all__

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
