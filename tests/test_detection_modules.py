"""The drop-in AnchorGenerator and MultiScaleRoIAlign."""

import pytest
import torch
import torchvision
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.image_list import ImageList

import torch_ops
from tests.helpers import HAS_TORCHSCRIPT, SCRIPT, TRACE, Calls, assert_equal, random_boxes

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
    if HAS_TORCHSCRIPT:
        assert_equal(torch.jit.script(generator)(images, features), expected)
    with pytest.raises(ValueError, match="2 levels; got 1"):
        generator(images, features[:1])


@pytest.mark.parametrize("route", ["eager", SCRIPT, "compile"])
def test_the_pooler_is_torchvisions_and_remembers_nothing(route):
    program = torch_ops.MultiScaleRoIAlign(["4", "8", "16"], 3, 2, canonical_scale=100)
    if route == "script":
        program = torch.jit.script(program)
    if route == "compile":
        program = torch.compile(program, fullgraph=True, backend="eager")
    for side in (256, 512):
        arguments = pyramid(), [random_boxes(20, side, side)], [(side, side)]
        theirs = torchvision.ops.MultiScaleRoIAlign(["4", "8", "16"], 3, 2, canonical_scale=100)
        torch.testing.assert_close(program(*arguments), theirs(*arguments))


@pytest.mark.parametrize("route", [TRACE, "onnx"])
@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning", "ignore::FutureWarning")
def test_both_modules_leave_python(route):
    generator, pooler = torch_ops.AnchorGenerator(*SIZES), torch_ops.MultiScaleRoIAlign("ab", 2, 2)

    def pool_anchors(image, fine, coarse):
        shapes = [tuple(image.shape[-2:])]
        anchors = generator(ImageList(image, shapes), [fine, coarse])
        return anchors[0], pooler({"a": fine, "b": coarse}, [3 * anchors[0]], shapes)

    wide, tall = (list(pyramid(*size, (1, 16, 32)).values()) for size in ((64, 96), (160, 32)))
    model = Calls(pool_anchors, generator, pooler).eval()
    if route == "trace":
        torch.testing.assert_close(torch.jit.trace(model, wide)(*tall), model(*tall))
    else:
        program = torch.onnx.export(model, tuple(wide), verbose=False)
        torch.testing.assert_close(program(*wide), model(*wide))


@pytest.mark.parametrize(
    ("image", "grid", "scale"),
    [
        ((20, 512), (8, 128), 1 / 4),  # padded
        ((512, 20), (128, 8), 1 / 4),
        ((320, 96), (9, 2), 1 / 32),  # AlexNet, which does not pad
        ((96, 320), (2, 9), 1 / 32),
        ((128, 160), (16, 10), 1 / 8),  # a stride for each axis, where torchvision takes the first
        ((128, 160), (8, 20), 1 / 16),
    ],
)
def test_the_scale_is_inferred(image, grid, scale):
    features, boxes = torch.randn(1, 2, *grid), [random_boxes(9, *image)]
    result = torch_ops.MultiScaleRoIAlign(["0"], 2, 2)({"0": features}, boxes, [image])
    assert_equal(result, torch_ops.roi_align(features, boxes, 2, scale, 2))


@pytest.mark.parametrize("strides", [(8, 8), (8, 8, 16), (8, 4, 16), (16, 8), 2 ** torch.arange(9)])
def test_unusual_pyramids_are_torchvisions(strides):
    features = {str(i): torch.randn(1, 2, 256 // s, 256 // s) for i, s in enumerate(strides)}
    arguments = features, [random_boxes(60, 256, 256)], [(256, 256)]
    ours, theirs = (
        each.MultiScaleRoIAlign(list(features), 3, 2, canonical_scale=100)(*arguments)
        for each in (torch_ops, torchvision.ops)
    )
    torch.testing.assert_close(ours, theirs)


@pytest.mark.parametrize("training", [False, True])
def test_a_half_precision_level_does_not_narrow_the_others(training):
    # The mean of neighbours is 1/4, which rounding them first would lose.
    coarse = torch.tensor([4096.5, -4096]).repeat(1, 1, 4, 2).requires_grad_()
    features = {"0": torch.zeros(1, 1, 8, 8).half(), "1": coarse}
    pooler = torch_ops.MultiScaleRoIAlign(["0", "1"], 1, 1, canonical_scale=1).train(training)
    result = pooler(features, [torch.tensor([[0.0, 0, 16, 16]])], [(64, 64)])
    assert_equal(result, torch.full((1, 1, 1, 1), 0.25).half())


@pytest.mark.parametrize("strides", [(4, 8, 16, 32), (4, 16), (8,)])
def test_training_and_evaluation_give_the_same_values_and_gradients(strides):
    features = {name: level.requires_grad_() for name, level in pyramid(strides=strides).items()}
    pooler = torch_ops.MultiScaleRoIAlign(list(features), 3, 2, canonical_scale=64)
    arguments = features, [random_boxes(60, 256, 256)], [(256, 256)]
    trained, evaluated = pooler(*arguments), pooler.eval()(*arguments)
    torch.testing.assert_close(trained, evaluated)
    weights, levels = torch.randn_like(trained), list(features.values())
    gradients = [torch.autograd.grad(each, levels, weights) for each in (trained, evaluated)]
    assert all(each.any() for each in gradients[0])
    torch.testing.assert_close(*gradients)


def test_names_that_match_no_map_are_reported():
    with pytest.raises(ValueError, match=r"featmap_names, \[4, 8\]"):
        torch_ops.MultiScaleRoIAlign([4, 8], 2, 2)(pyramid(), [torch.ones(1, 4)], [(256, 256)])
