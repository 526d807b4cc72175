"""Reads torchvision's `tv_tensors`, without importing torchvision."""

import sys
from typing import Any

import torch
from torch import Tensor

from torch_ops._torch import without_subclass

_ROTATED_COLUMNS = {"CXCYWHR": 5, "XYWHR": 5, "XYXYXYXY": 8}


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


def _formats_of(boxes: dict[str, Any]) -> dict[str, str]:
    labels = sys.modules.get("torchvision.tv_tensors")
    if labels is None:
        return {}
    return {
        name: each.format.name
        for name, each in boxes.items()
        if isinstance(each, labels.BoundingBoxes)
    }


def _four_corners(op: str, name: str, boxes: Tensor, format: str) -> Tensor:
    """Rotated boxes in XYXYXYXY. They are float64, since rounding would bend a thin one."""
    if boxes.shape[-1] != _ROTATED_COLUMNS[format]:
        expected = f"[K, {_ROTATED_COLUMNS[format]}]"
        raise ValueError(f"{op}: {name} in {format} must be {expected}; got {list(boxes.shape)}")
    if format == "XYXYXYXY":
        return boxes
    position, size, degrees = boxes.double().split([2, 2, 1], -1)
    width, height = size.where(size.prod(-1, keepdim=True) > 0, 0).split(1, -1)
    cos, sin = degrees.deg2rad().cos(), degrees.deg2rad().sin()
    along, down = width * torch.cat([cos, -sin], -1), height * torch.cat([sin, cos], -1)
    first = position if format == "XYWHR" else position - (along + down) / 2
    return torch.cat([first, first + along, first + along + down, first + down], -1)


def in_one_format(op: str, fmt: str, **boxes: Tensor) -> tuple[Any, ...]:
    """The boxes of a call that takes `fmt`, then the `fmt` in which to read them all.

    Under the default, upright `BoundingBoxes` are left for `unlabelled` to make into corners.
    """
    formats = _formats_of(boxes)
    if not isinstance(fmt, str):
        return *boxes.values(), fmt
    if fmt == "xyxy":
        rotated = [name for name, format in formats.items() if format in _ROTATED_COLUMNS]
        if not rotated:
            return *boxes.values(), fmt
        fmt = formats[rotated[0]].lower()
        for name, each in boxes.items():
            # torch.tensor([]) is no boxes, in any format.
            if name not in rotated and not (type(each) is Tensor and each.shape == (0,)):
                raise ValueError(
                    f"{op}: {rotated[0]} must be upright boxes; got BoundingBoxes in "
                    f"{fmt.upper()}, while {name} is read as upright. If it is a plain tensor of "
                    f"rotated boxes, pass fmt='{fmt}'"
                )
        if len(set(formats.values())) > 1:
            plain = [(name, without_subclass(each), formats[name]) for name, each in boxes.items()]
            return *[_four_corners(op, *each) for each in plain], "xyxyxyxy"
    for name, format in formats.items():
        if format.lower() != fmt:
            raise ValueError(f"{op}: fmt is '{fmt}', but {name} is BoundingBoxes in {format}")
    return *[
        without_subclass(each) if name in formats else each for name, each in boxes.items()
    ], fmt
