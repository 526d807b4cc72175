"""Translates the operators to standard ONNX ones, for `torch.onnx.export`. Needs onnxscript."""

from collections.abc import Callable
from typing import Any

import torch

from torch_ops.onnx import _anchors, _rearrange, _region_pool, _suppression


def translation_table() -> dict[Any, Callable[..., Any]]:
    """The `custom_translation_table` for `torch.onnx.export`, at opset 18 or later."""
    translations: list[Callable[..., Any]] = [
        _region_pool.roi_align,
        _region_pool.roi_pool,
        _region_pool.multiscale_roi_align,
        _rearrange.depth_to_space,
        _rearrange.space_to_depth,
        _rearrange.pixel_shuffle,
        _rearrange.pixel_unshuffle,
        _rearrange.deconv_upsample,
        _anchors.grid_anchors,
        _suppression.nms,
        _suppression.batched_nms,
    ]
    return {getattr(torch.ops.torch_ops, each.__name__).default: each for each in translations}
