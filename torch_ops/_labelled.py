"""Reads torchvision's `tv_tensors`, without importing torchvision."""

import sys

import torch
from torch import Tensor

from torch_ops._torch import without_subclass


def _corners(op: str, name: str, boxes: Tensor, format: str) -> Tensor:
    if format not in ("XYWH", "CXCYWH"):
        raise ValueError(f"{op}: {name} must be upright boxes; got BoundingBoxes in {format}")
    if boxes.numel() == 0:
        return boxes
    if boxes.shape[-1] != 4:
        raise ValueError(f"{op}: {name} in {format} must be [K, 4]; got {list(boxes.shape)}")
    # In the boxes' own type, a sum could overflow or be rounded.
    is_wide = boxes.dtype != torch.float32 and boxes.element_size() >= 4
    position, size = boxes.to(torch.float64 if is_wide else torch.float32).split(2, -1)
    if format == "XYWH":
        return torch.cat([position, position + size], -1)
    return torch.cat([position - size / 2, position + size / 2], -1)


def unlabelled(op: str, name: str, tensor: Tensor) -> Tensor:
    """A plain tensor for one of `tv_tensors`, with boxes as corners. Others are left alone."""
    if type(tensor) is Tensor:
        return tensor
    labels = sys.modules.get("torchvision.tv_tensors")
    if labels is None or not isinstance(tensor, labels.TVTensor):
        return tensor
    format = tensor.format.name if isinstance(tensor, labels.BoundingBoxes) else "XYXY"
    plain = without_subclass(tensor)
    return plain if format == "XYXY" else _corners(op, name, plain, format)
