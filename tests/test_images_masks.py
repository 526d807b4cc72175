"""resize_masks."""

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

import torch_ops
from tests.helpers import (
    EVERY_SIZE,
    FLOATS,
    INF,
    LAYOUTS,
    NAN,
    assert_equal,
    assert_same_bits,
    random_bits,
    random_boxes,
)
from tests.reference import images as reference

SIZES = st.tuples(st.integers(1, 20), st.integers(1, 200))


@given(
    count=st.integers(1, 3),
    source=SIZES,
    size=SIZES,
    dtype=st.sampled_from([*FLOATS, torch.uint8, torch.bool]),
    layout=st.sampled_from(list(LAYOUTS)),
    threshold=st.sampled_from([0, 0.5, -0.25]),
)
def test_bilinear_matches_the_reference(backend, count, source, size, dtype, layout, threshold):
    masks = torch.randn(count, *source)
    masks = LAYOUTS[layout]((masks if dtype.is_floating_point else masks > 0).to(dtype))
    exact = reference.resize_batch([masks], size, [size])[0][0]
    decided = (exact - threshold).abs() > 2e-4
    result = backend.resize_masks(masks, size, threshold=threshold)
    assert_equal(result[decided], (exact > threshold)[decided])
    boxes = random_boxes(count, *size, margin=3)
    assert_equal(
        backend.resize_masks(masks, size, threshold=threshold, boxes=boxes),
        result & reference.inside_boxes(boxes, size),
    )


@pytest.mark.parametrize("size", [(70, 1333), (9, 160), (4, 77)])
def test_bilinear_equals_interpolate(backend, size):
    masks = torch.randn(2, 9, 160)
    masks[1, 2, 30:40], masks[1, 6, 159] = NAN, -INF
    resized = F.interpolate(masks[None], size, mode="bilinear")[0]
    decided = ~(resized.abs() < 1e-6)
    assert_equal(backend.resize_masks(masks, size)[decided], (resized > 0)[decided])


@given(
    source=SIZES,
    size=SIZES,
    dtype=st.sampled_from([*EVERY_SIZE, torch.uint8, torch.bool]),
    layout=st.sampled_from(["contiguous", "contiguous", "offset", "transposed"]),
)
def test_nearest_takes_interpolates_pixels(backend, source, size, dtype, layout):
    masks = random_bits((2, *source), dtype)
    places = torch.arange(masks[0].numel()).float().view(1, 1, *source)
    expected = masks.flatten(1)[:, F.interpolate(places, size)[0, 0].long()]
    masks = LAYOUTS[layout](masks)
    assert_same_bits(backend.resize_masks(masks, size, "nearest"), expected)
    boxes = random_boxes(2, *size, margin=3)
    expected[~reference.inside_boxes(boxes, size)] = 0
    assert_same_bits(backend.resize_masks(masks, size, "nearest", boxes=boxes), expected)


@pytest.mark.parametrize("sides", [(640, 1066), (1920, 1333), (427, 854), (4000, 600), (26, 1222)])
def test_nearest_on_long_sides(backend, sides):
    masks = random_bits((1, 2, sides[0]), torch.uint8)
    for each, size in (masks, (3, sides[1])), (masks.mT, (sides[1], 3)):
        expected = F.interpolate(each[:, None].float(), size)[:, 0].byte()
        assert_equal(backend.resize_masks(each, size, "nearest"), expected)


def test_awkward_boxes(backend):
    boxes = torch.tensor(
        [[2, 1, 5, 3], [5, 3, 2, 1], [NAN, 0, 5, 5], [-INF, 2, INF, 1e30], [2.5, 0, 2.9, 9]]
    )
    masks = torch.ones(5, 2, 2)
    expected = reference.inside_boxes(boxes, (6, 9))
    assert expected.sum((1, 2)).tolist() == [6, 0, 0, 36, 0]
    assert_equal(backend.resize_masks(masks, (6, 9), threshold=-1, boxes=boxes), expected)
    assert_equal(backend.resize_masks(masks[:2], (6, 9), boxes=boxes[:2].long()), expected[:2])
    assert backend.resize_masks(masks[:0], 3, boxes=torch.tensor([])).shape == (0, 3, 3)
    assert backend.resize_masks(masks, (0, 3)).shape == (5, 0, 3)


@pytest.mark.parametrize("mode", ["bilinear", "nearest"])
def test_a_result_past_two_to_the_31(mode):
    side = 46342
    box = torch.tensor([[side - 40, side - 40, side, side - 1]])
    result = torch_ops.resize_masks(torch.ones(1, 2, 2, dtype=torch.bool), side, mode, boxes=box)
    assert result[0, -2:, -1].tolist() == [True, False]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"masks": torch.ones(1, 1, 4, 4)}, r"masks must be \[K, h, w\]"),
        ({"masks": torch.ones(1, 0, 4)}, "sides from 1"),
        ({"masks": torch.ones(1, 4, 4).long()}, "floating, uint8 or bool in mode 'bilinear'"),
        ({"output_size": (2, -1)}, "output_size must be at least 0"),
        ({"mode": "bicubic"}, "mode must be 'bilinear' or 'nearest'; got 'bicubic'"),
        ({"threshold": NAN}, "threshold must be a number"),
        ({"threshold": 0.5, "mode": "nearest"}, "threshold goes with mode 'bilinear'"),
        ({"boxes": torch.ones(2, 4)}, "boxes must have 1 rows, one per mask; got 2"),
    ],
)
def test_a_wrong_argument_is_named(backend, change, message):
    with pytest.raises(ValueError, match=f"^resize_masks: .*{message}"):
        backend.resize_masks(**{"masks": torch.ones(1, 4, 4), "output_size": 8} | change)
