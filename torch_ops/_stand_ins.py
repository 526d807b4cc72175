"""Which calls of torch's and torchvision's operators `patch` takes, and how it makes them ours.

A call is taken only if ours is faster and gives the original's result, strides included.
"""

import struct
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import DispatchKeySet, Tensor

from torch_ops import _native  # noqa: F401  (defines our operators)
from torch_ops._wins import CPU, CUDA, Wins

_OURS = torch.ops.torch_ops

# Those that torch's CPU kernels take.
_SHUFFLED_TYPES = frozenset(
    {torch.float16, torch.bfloat16, torch.float32, torch.float64, torch.complex64, torch.complex128}
    | {torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64}
)


@dataclass(frozen=True)
class StandIn:
    operator: str
    device: str  # a dispatch key
    takes: Callable[..., bool]  # of the original's arguments, which nothing has checked yet
    run: Callable[..., Any]  # of the dispatch keys and those arguments; it may refuse


def _are_alike(wins: Wins, boxes: Tensor, other: Tensor) -> bool:
    """Ours also takes mixed types and `torch.tensor([])`, where the original must raise."""
    return boxes.dtype in wins.types and other.dtype is boxes.dtype and boxes.dim() == 2


def _are_regions(wins: Wins, input: Tensor, rois: Tensor) -> bool:
    return _are_alike(wins, rois, input) and input.dim() == 4 and rois.shape[1] == 5


def _takes_roi_align(
    wins: Wins,
    input: Tensor,
    rois: Tensor,
    scale: float,
    height: int,
    width: int,
    ratio: int,
    aligned: bool,
) -> bool:
    return _are_regions(wins, input, rois) and wins.at_roi_align(
        input, rois, scale, height * width, ratio
    )


def _as_boxes(rois: Tensor) -> tuple[list[Tensor], bool, Tensor]:
    """Our three arguments for them. torchvision drops the fraction of an image index."""
    return [rois.narrow(1, 1, 4)], False, rois.select(1, 0).trunc()


def _roi_align(keys: DispatchKeySet, input: Tensor, rois: Tensor, *options: Any) -> Tensor:
    scale, height, width, ratio, aligned = options
    return _OURS.roi_align.default.redispatch(
        keys, input, *_as_boxes(rois), height, width, scale, ratio, aligned, "avg", False
    )


def _takes_sensitive(
    wins: Wins,
    input: Tensor,
    rois: Tensor,
    scale: float,
    height: int,
    width: int,
    ratio: int | None = None,
) -> bool:
    if not _are_regions(wins, input, rois) or not wins.at_sensitive(
        input, rois, scale, height * width, ratio
    ):
        return False
    if ratio is None or ratio > 0:
        return True
    # A box with no samples gives NaN in torchvision, and 0 here.
    low, high = (rois[:, 1:] * scale - 0.5).split(2, 1)
    return not (high <= low).any()


def _sensitive(
    ours: Any, keys: DispatchKeySet, input: Tensor, rois: Tensor, *options: Any
) -> tuple[Tensor, Tensor]:
    """The second tensor names each value's channel, for torchvision's backward."""
    scale, height, width, *ratio = options
    pooled = ours.redispatch(keys, input, *_as_boxes(rois), height, width, scale, *ratio)
    channels = torch.arange(input.shape[1], dtype=torch.int32, device=input.device)
    return pooled, channels.repeat(rois.shape[0]).view(pooled.shape)


def _takes_rotated_iou(wins: Wins, boxes1: Tensor, boxes2: Tensor) -> bool:
    """However few, so that a pair's IoU does not depend on the others."""
    return _are_alike(wins, boxes1, boxes2) and boxes2.dim() == 2


def _rotated_iou(keys: DispatchKeySet, boxes1: Tensor, boxes2: Tensor) -> Tensor:
    return _OURS.box_iou.default.redispatch(keys, boxes1, boxes2, "cxcywhr").float()


def _takes_nms(wins: Wins, boxes: Tensor, scores: Tensor, threshold: float) -> bool:
    if not _are_alike(wins, boxes, scores) or not 0 <= threshold <= 1:
        return False
    if scores.numel() < wins.least_suppressed_boxes:
        return False
    best = scores.max().item()
    return best == best  # torchvision ranks NaN first


def _float32_at_most(number: float) -> float:
    packed = struct.pack("f", number)
    if struct.unpack("f", packed)[0] > number:
        packed = struct.pack("I", struct.unpack("I", packed)[0] - 1)
    return struct.unpack("f", packed)[0]


def _nms(keys: DispatchKeySet, boxes: Tensor, scores: Tensor, threshold: float) -> Tensor:
    # On the CPU, torchvision compares a float32 IoU with the unrounded threshold.
    if boxes.is_cpu and boxes.dtype is torch.float32:
        threshold = _float32_at_most(threshold)
    return _OURS.nms.default.redispatch(keys, boxes, scores, threshold, None)


def _takes_shuffle(to_space: bool, wins: Wins, input: Tensor, factor: int) -> bool:
    if not wins.at_shuffling(input) or input.dim() < 3 or input.dtype not in _SHUFFLED_TYPES:
        return False
    # torch has its own rule for the layout of the result. These are the cases where both agree.
    strides = input.stride()
    if strides[-1] == 1 and strides[1] > 1:
        return True
    if input.dim() != 4 or not input.is_cpu:
        return False
    _, channels, height, width = input.shape
    row = width * channels
    if min(channels, width) == 1 or strides != (height * row, 1, row, channels):
        return False
    return not to_space or wins.at_interleaved_shuffle(input, factor)


_Row = tuple[str, Callable[..., bool], Callable[..., Any]]
_ON_BOTH_DEVICES: list[_Row] = [
    ("torchvision::roi_align", _takes_roi_align, _roi_align),
    ("torchvision::nms", _takes_nms, _nms),
    ("aten::pixel_shuffle", partial(_takes_shuffle, True), _OURS.pixel_shuffle.default.redispatch),
    (
        "aten::pixel_unshuffle",
        partial(_takes_shuffle, False),
        _OURS.pixel_unshuffle.default.redispatch,
    ),
]
# Our CUDA kernels of these have not been timed.
_ON_THE_CPU: list[_Row] = [
    *_ON_BOTH_DEVICES,
    ("torchvision::box_iou_rotated", _takes_rotated_iou, _rotated_iou),
    (
        "torchvision::ps_roi_align",
        _takes_sensitive,
        partial(_sensitive, _OURS.ps_roi_align.default),
    ),
    ("torchvision::ps_roi_pool", _takes_sensitive, partial(_sensitive, _OURS.ps_roi_pool.default)),
]
STAND_INS = [
    StandIn(operator, device, partial(takes, wins), run)
    for device, wins, rows in (("CPU", CPU, _ON_THE_CPU), ("CUDA", CUDA, _ON_BOTH_DEVICES))
    for operator, takes, run in rows
]
