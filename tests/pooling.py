"""What the tests of region pooling share."""

import pytest
import torch

from tests.helpers import random_rois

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
