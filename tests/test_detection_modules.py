"""The drop-in AnchorGenerator and MultiScaleRoIAlign."""

import pytest
import torch
import torchvision
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.image_list import ImageList

import torch_ops
from tests.helpers import assert_equal, random_boxes

SIZES = ((32,), (64, 90)), ((0.5, 1.0, 2.0),) * 2


def pyramid(height=256, width=256, strides=(4, 8, 16, 32)):
    return {str(s): torch.randn(1, 3, -(-height // s), -(-width // s)) for s in strides}


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float64], ids=str)
def test_anchors_are_torchvisions_in_full_precision(dtype):
    images = ImageList(torch.empty(2, 3, 800, 1216), [(800, 1216), (700, 900)])
    features = [torch.empty(2, 1, *grid, dtype=dtype) for grid in ((50, 76), (13, 19))]
    real = torch.promote_types(dtype, torch.float32)
    expected = AnchorGenerator(*SIZES)(images, [each.to(real) for each in features])
    generator = torch_ops.AnchorGenerator(*SIZES)
    assert isinstance(generator, AnchorGenerator)
    assert_equal(generator(images, features), expected)
    assert_equal(torch.jit.script(generator)(images, features), expected)
    with pytest.raises(ValueError, match="2 levels; got 1"):
        generator(images, features[:1])


def test_the_pooler_is_torchvisions_and_remembers_nothing():
    ours = torch_ops.MultiScaleRoIAlign(["4", "8", "16"], 3, 2, canonical_scale=100)
    for program in (
        ours,
        torch.jit.script(ours),
        torch.compile(ours, fullgraph=True, backend="eager"),
    ):
        for side in (256, 512):
            arguments = pyramid(), [random_boxes(20, side, side)], [(side, side)]
            theirs = torchvision.ops.MultiScaleRoIAlign(["4", "8", "16"], 3, 2, canonical_scale=100)
            torch.testing.assert_close(program(*arguments), theirs(*arguments))


def test_the_scale_of_a_thin_image():
    features, boxes = pyramid(32, 512), [torch.tensor([[100.0, 2, 140, 18]])]
    result = torch_ops.MultiScaleRoIAlign(list(features), 2, 2)(features, boxes, [(20, 512)])
    assert_equal(result, torch_ops.roi_align(features["4"], boxes, 2, 0.25, 2))


@pytest.mark.parametrize("strides", [(4, 8, 16, 32), (4, 16), (8,)])
def test_training_gets_the_same_values_and_a_gradient(strides):
    features = {name: level.requires_grad_() for name, level in pyramid(strides=strides).items()}
    pooler = torch_ops.MultiScaleRoIAlign(list(features), 3, 2, canonical_scale=64)
    arguments = features, [random_boxes(60, 256, 256)], [(256, 256)]
    trained, evaluated = pooler(*arguments), pooler.eval()(*arguments)
    torch.testing.assert_close(trained, evaluated)
    trained.sum().backward()
    assert all(level.grad.any() for level in features.values())
    with pytest.raises(NotImplementedError, match="multiscale_roi_align is forward only"):
        evaluated.sum().backward()


def test_names_that_match_no_map_are_reported():
    with pytest.raises(ValueError, match=r"featmap_names, \[4, 8\]"):
        torch_ops.MultiScaleRoIAlign([4, 8], 2, 2)(pyramid(), [torch.ones(1, 4)], [(256, 256)])
