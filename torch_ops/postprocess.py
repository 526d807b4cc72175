"""From a detector's head to its detections."""

import math
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, TypeAlias

import torch
from torch import Tensor

from torch_ops._arguments import number_list, tensor_list
from torch_ops._call import call
from torch_ops._layout import real_type
from torch_ops._registration import register_operator
from torch_ops._size_table import device_of, size_table
from torch_ops._torch import aotinductor_assumes_a_size_of_one

# Python callers may pass any sequence. TorchScript needs the form spelled out.
if TYPE_CHECKING:
    _Weights: TypeAlias = Sequence[float]
else:
    _Weights = tuple[float, float, float, float]


def _levels(name: str, value: Tensor | list[Tensor] | None) -> list[Tensor] | None:
    if value is None:
        return None
    levels = tensor_list("select_detections", name, value)[0]
    return levels if len(levels) > 0 else None


def _bound(value: float) -> float:
    """An AOTInductor package cannot hold an infinite argument."""
    return -sys.float_info.max if isinstance(value, float) and value == -math.inf else value


@torch.fx.wrap
def select_detections(
    scores: Tensor | list[Tensor],
    boxes: Tensor | list[Tensor],
    anchors: Tensor | list[Tensor] | None = None,
    image_sizes: Tensor | None = None,
    coding: str = "xyxy",
    weights: _Weights = (1.0, 1.0, 1.0, 1.0),
    sigmoid: bool = False,
    score_threshold: float = 0.0,
    best_class_only: bool = False,
    pre_nms_top_n: int = 1000,
    top_n_per: str = "image",
    min_size: float = 0.0,
    iou_threshold: float = 0.5,
    class_agnostic: bool = False,
    max_output: int = 300,
    centerness: Tensor | list[Tensor] | None = None,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Thresholds, ranks, decodes and suppresses each image's pairs of anchor and class.

    Args:
        scores: `[N, A, C]`, or a list with one per level.
        boxes: `[N, A, 4]` or `[N, A, C, 4]` in the form that `coding` names, or a list.
        anchors: `[A, 4]` or `[N, A, 4]`, or a list, for the codings "delta" and "distance".
        image_sizes: `[N, 2]` or a list, as (height, width), to clip the boxes to.
        coding: "xyxy", "cxcywh", "delta" (torchvision's `BoxCoder`) or "distance" (its
            `BoxLinearCoder`).
        weights: What (dx, dy, dw, dh) are divided by in the coding "delta".
        sigmoid: Whether `scores` are logits.
        score_threshold: The score that a pair must be above.
        best_class_only: Whether only each anchor's best class takes part.
        pre_nms_top_n: How many pairs go on to NMS.
        top_n_per: Whether that counts per "image", "level" or "class".
        min_size: The shortest side that a clipped box may have.
        iou_threshold: The IoU above which a box is suppressed.
        class_agnostic: Whether a box suppresses those of other classes too.
        max_output: How many rows each image gets, D.
        centerness: FCOS's logits, `[N, A]` or `[N, A, 1]`, or a list. A score is then the
            geometric mean of the two sigmoids.

    Returns:
        Boxes `[N, D, 4]` as (x1, y1, x2, y2), and their scores, classes and anchors' indices, each
        `[N, D]`, best first. Unused rows have box 0, score -inf, and class and index -1.
    """
    score_levels = tensor_list("select_detections", "scores", scores)[0]
    if torch.jit.is_scripting():
        divisors = list(weights)
    else:
        divisors = number_list(weights)
        if torch.compiler.is_compiling():
            score_threshold, min_size = _bound(score_threshold), _bound(min_size)
        if isinstance(image_sizes, (list, tuple)):
            image_sizes = size_table("select_detections", image_sizes, device_of(score_levels))
    arguments = (
        score_levels,
        tensor_list("select_detections", "boxes", boxes)[0],
        _levels("anchors", anchors),
        _levels("centerness", centerness),
        image_sizes,
        coding,
        divisors,
        sigmoid,
        score_threshold,
        best_class_only,
        pre_nms_top_n,
        top_n_per,
        min_size,
        iou_threshold,
        class_agnostic,
        max_output,
    )
    if not torch.jit.is_scripting():
        return call("select_detections", arguments)
    return torch.ops.torch_ops.select_detections(*arguments)


@register_operator("select_detections", "torch.gather and BoxCoder on its indices")
def _fake_select_detections(
    scores: list[Tensor],
    boxes: list[Tensor],
    anchors: list[Tensor] | None,
    centerness: list[Tensor] | None,
    max_output: int,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    if aotinductor_assumes_a_size_of_one(scores[0]):
        raise ValueError(
            "select_detections: for the example image a feature map is one cell high or wide, and "
            "AOTInductor would assume that of every image. Export with another example, or compile "
            "under `torch.fx.experimental._config.patch(backed_size_oblivious=True)`"
        )
    first, dtype = scores[0], real_type(*scores, *boxes, *anchors or (), *centerness or ())
    rows = first.shape[0], max_output
    return (
        first.new_empty(*rows, 4, dtype=dtype),
        first.new_empty(rows, dtype=dtype),
        first.new_empty(rows, dtype=torch.int64),
        first.new_empty(rows, dtype=torch.int64),
    )
