"""multiscale_roi_align."""

import pytest
import torch
import torchvision
from torchvision.ops.poolers import LevelMapper

from tests.helpers import FLOATS, LAYOUTS, NAN, assert_equal, assert_rounded
from tests.reference.scenes import random_boxes

STRIDES = (4, 8, 16, 32)


def strides_chosen(backend, boxes, strides=STRIDES, **options):
    """Each level is filled with its own stride."""
    features = [
        torch.full((1, 1, 1, 1), float(stride)).expand(1, 1, 300, 300) for stride in strides
    ]
    scales = [1 / stride for stride in strides]
    return (
        backend.multiscale_roi_align(features, [boxes], 1, scales, 1, **options).flatten().round()
    )


def squares(*sides):
    return torch.tensor([[0.0, 0, side, side] for side in sides])


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("count", [2, 80])
def test_pyramids_match_torchvision(backend, dtype, count):
    features = [torch.randn(2, 24, 256 // stride, 320 // stride).to(dtype) for stride in STRIDES]
    boxes = [random_boxes(count, (8, 300), (256, 320)) for _ in range(2)]
    real = torch.promote_types(dtype, torch.float32)
    pooler = torchvision.ops.MultiScaleRoIAlign(list("abcd"), 3, 2, canonical_scale=100)
    levels = {name: level.to(real) for name, level in zip("abcd", features, strict=True)}
    expected = pooler(levels, [each.to(real) for each in boxes], [(256, 320)] * 2)
    for layouts in (["contiguous"] * 4, ["channels_last"] * 4, list(LAYOUTS)[:4]):
        arranged = [LAYOUTS[name](level) for name, level in zip(layouts, features, strict=True)]
        scales = [1 / stride for stride in STRIDES]
        assert_rounded(
            backend.multiscale_roi_align(arranged, boxes, 3, scales, 2, False, 100), expected
        )


def test_levels_are_torchvisions_ulp_by_ulp_around_each_boundary(backend):
    steps = torch.arange(-60, 20, dtype=torch.int32)
    sides = (torch.tensor([112.0, 224, 448]).view(torch.int32)[:, None] + steps).view(torch.float32)
    boxes = squares(*sides.flatten().tolist())
    boxes[:, 3] = boxes[:, 3].round()
    # On some processors torch's sqrt is an ulp off. Ours never is, so those boxes prove nothing.
    areas = boxes[:, 2] * boxes[:, 3]
    boxes = boxes[areas.sqrt() == areas.double().sqrt().float()]
    assert len(boxes) > 150
    expected = 4.0 * 2 ** LevelMapper(2, 5)([boxes])
    assert len(expected.unique()) == 4
    assert_equal(strides_chosen(backend, boxes), expected)


def test_a_missing_level_gives_way_to_the_nearest(backend):
    boxes = squares(0, 100, 150, 300, 500, 2000)
    assert strides_chosen(backend, boxes, (4, 16)).tolist() == [4, 4, 4, 16, 16, 16]
    assert strides_chosen(backend, boxes, (32, 4)).tolist() == [4, 4, 4, 32, 32, 32]
    assert strides_chosen(backend, boxes, canonical_level=3).tolist() == [4, 4, 4, 8, 16, 32]


def test_broken_boxes_leave_the_others_alone(backend):
    boxes = torch.cat([squares(300, NAN), torch.tensor([[9.0, 0, 0, 9]])])
    assert_equal(strides_chosen(backend, boxes), torch.tensor([16, NAN, 4]))


@pytest.mark.parametrize(
    ("shapes", "scales", "options", "message"),
    [
        ([(1, 2, 4, 4)] * 9, [1] * 9, {}, "1 to 8 maps; got 9"),
        ([(1, 2, 4, 4)] * 2, [1], {}, "spatial_scales must hold 2 scales"),
        ([(1, 2, 4, 4), (1, 3, 2, 2)], [1, 0.5], {}, "agree in batch, channels and type"),
        ([(1, 2, 4, 4), (2, 2, 2)], [1, 0.5], {}, "features must be 4-D"),
        ([(1, 2, 4, 4), (1, 2, 0, 2)], [1, 0.5], {}, "empty map"),
        ([(1, 2, 4, 4)], [0], {}, "positive and finite"),
        ([(1, 2, 4, 4)], [1], {"canonical_scale": 0}, "canonical_scale must be"),
    ],
)
def test_a_wrong_argument_is_named(backend, shapes, scales, options, message):
    with pytest.raises(ValueError, match=f"^multiscale_roi_align: .*{message}"):
        backend.multiscale_roi_align(
            [torch.ones(each) for each in shapes], [squares(2)], 2, scales, **options
        )
