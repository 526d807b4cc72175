"""Everything that needs torchvision."""

from torch_ops.detection._accelerate import accelerate
from torch_ops.detection.anchor_generator import AnchorGenerator
from torch_ops.detection.pooler import MultiScaleRoIAlign

__all__ = ["AnchorGenerator", "MultiScaleRoIAlign", "accelerate"]
