"""From a region proposal network's outputs to boxes."""

import torch
from torch import Tensor

from torch_ops._arguments import tensor_list
from torch_ops._call import call
from torch_ops._layout import real_type
from torch_ops._registration import register_operator
from torch_ops._size_table import device_of, size_table


@torch.fx.wrap
def generate_proposals(
    scores: Tensor | list[Tensor],
    deltas: Tensor | list[Tensor],
    anchors: Tensor | list[Tensor],
    image_sizes: Tensor,
    pre_nms_top_n: int = 6000,
    post_nms_top_n: int = 300,
    nms_threshold: float = 0.7,
    min_size: float = 1e-3,
    score_threshold: float | None = None,
    legacy_plus_one: bool = False,
) -> tuple[Tensor, Tensor]:
    """Decodes, clips, filters and suppresses each level's best candidates, and merges the levels.

    Args:
        scores: `[N, A, H, W]`, or a list with one per level. Only their order matters.
        deltas: `[N, 4A, H, W]` as (dx, dy, dw, dh), or a list.
        anchors: `[H * W * A, 4]` as `grid_anchors` gives them, or a list.
        image_sizes: `[N, 2]` as (height, width).
        pre_nms_top_n: How many candidates to decode, per image and level.
        post_nms_top_n: How many rows each image gets.
        nms_threshold: The IoU above which a box is suppressed within its level.
        min_size: The shortest side that a clipped box may have.
        score_threshold: The lowest score to consider.
        legacy_plus_one: Whether a box includes its last pixel, as in Caffe2.

    Returns:
        `[N * post_nms_top_n, 5]` as (image, x1, y1, x2, y2), best first within each image, and
        their scores. Unused rows are (-1, 0, 0, 0, 0), with score -inf.
    """
    score_levels = tensor_list("generate_proposals", "scores", scores)[0]
    if not torch.jit.is_scripting() and isinstance(image_sizes, (list, tuple)):
        image_sizes = size_table("generate_proposals", image_sizes, device_of(score_levels))
    arguments = (
        score_levels,
        tensor_list("generate_proposals", "deltas", deltas)[0],
        tensor_list("generate_proposals", "anchors", anchors)[0],
        image_sizes,
        pre_nms_top_n,
        post_nms_top_n,
        nms_threshold,
        min_size,
        score_threshold,
        legacy_plus_one,
    )
    if not torch.jit.is_scripting():
        return call("generate_proposals", arguments)
    return torch.ops.torch_ops.generate_proposals(*arguments)


@register_operator("generate_proposals", "torchvision's BoxCoder.decode and filter_proposals")
def _fake_generate_proposals(
    scores: list[Tensor],
    deltas: list[Tensor],
    anchors: list[Tensor],
    image_sizes: Tensor,
    post_nms_top_n: int,
) -> tuple[Tensor, Tensor]:
    rows, dtype = image_sizes.shape[0] * post_nms_top_n, real_type(*scores, *deltas, *anchors)
    return image_sizes.new_empty(rows, 5, dtype=dtype), image_sizes.new_empty(rows, dtype=dtype)
