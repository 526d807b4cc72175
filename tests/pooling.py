"""What the tests of region pooling share."""

import platform

import pytest
import torch

from tests.helpers import assert_rounded, random_rois

METHODS = [
    ("roi_align", "avg"),
    ("roi_align", "max"),
    ("roi_align", "onnx_max"),
    ("roi_pool", "max"),
    ("roi_pool", "bilinear"),
]
each_method = pytest.mark.parametrize(("op", "mode"), METHODS)


def rois_for(mode, count, shape):
    """Boxes on the map and over its edges, in the mode's coordinates."""
    rois = random_rois(count, shape, margin=3)
    if mode == "bilinear":
        rois[:, 1:] /= torch.tensor([shape[3], shape[2]] * 2)
    return rois


def assert_as_torchvision(actual, expected, features):
    """Its aarch64 build puts samples a last bit away from where its x86-64 build and ours do."""
    if platform.machine() == "aarch64":
        last_bit = torch.finfo(features.dtype).eps * max(features.shape[2:])
        reach = float(last_bit * (features.max() - features.min()))
        expected = actual.clamp(expected - reach, expected + reach)
    assert_rounded(actual, expected)
