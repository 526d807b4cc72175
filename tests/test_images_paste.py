"""paste_masks."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchvision.models.detection.roi_heads import paste_masks_in_image

from tests.helpers import FLOATS, LAYOUTS, NAN, assert_equal, assert_rounded, random_boxes


@given(
    count=st.integers(0, 5),
    mask_size=st.sampled_from([(1, 1), (14, 14), (28, 28), (5, 9)]),
    image_size=st.tuples(st.integers(1, 60), st.integers(1, 90)),
    dtype=st.sampled_from(FLOATS),
    layout=st.sampled_from(["contiguous", "transposed", "cropped"]),
)
def test_any_shape_matches_torchvision(backend, count, mask_size, image_size, dtype, layout):
    masks = LAYOUTS[layout](torch.rand(count, 1, *mask_size).to(dtype))
    boxes = random_boxes(count, *image_size)
    expected = paste_masks_in_image(
        masks.to(torch.promote_types(dtype, torch.float32)), boxes, image_size
    )
    result = backend.paste_masks(masks, boxes, image_size)
    assert result.dtype == dtype
    assert_rounded(result, expected)
    for threshold in (0.5, 0, -1):
        decided = ((expected - threshold).abs() > 1e-5) | (expected == 0)
        assert_equal(
            backend.paste_masks(masks, boxes, image_size, threshold)[decided],
            (expected > threshold)[decided],
        )


def test_boxes_over_the_edge_and_of_any_type(backend):
    masks, boxes = torch.rand(2, 1, 6, 6), torch.tensor([[-20, -7, 12, 9], [15, 10, 64, 80]])
    expected = paste_masks_in_image(masks, boxes.float(), (20, 30))
    for dtype in (torch.int64, torch.float16, torch.float64):
        assert_rounded(backend.paste_masks(masks, boxes.to(dtype), (20, 30)), expected)


def test_broken_outside_and_huge_boxes(backend):
    boxes = torch.tensor(
        [
            [NAN, 0, 5, 5],
            [9, 9, 2, 2],
            [50, 50, 60, 60],
            [-1e9, -1e9, 1e9, 1e9],
            [-3e38, -3e38, 3e38, 3e38],
        ]
    )
    masks, expected = (
        torch.ones(5, 1, 4, 4),
        torch.tensor([NAN, 0, 0, 1, 1]).view(5, 1, 1, 1).expand(5, 1, 9, 21),
    )
    assert_rounded(backend.paste_masks(masks, boxes, (9, 21)), expected)
    assert_equal(backend.paste_masks(masks, boxes, (9, 21), 0.5), expected > 0.5)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"masks": torch.ones(1, 4, 4)}, r"masks must be \[K, 1, h, w\]"),
        ({"masks": torch.ones(1, 1, 0, 4)}, "sides from 1"),
        ({"masks": torch.ones(1, 1, 4, 4).bool()}, "masks must have a floating type"),
        ({"boxes": torch.ones(2, 4)}, "boxes must have 1 rows, one per mask; got 2"),
        ({"image_size": (2, -1)}, "image_size must be at least 0"),
        ({"threshold": NAN}, "threshold must be"),
    ],
)
def test_a_wrong_argument_is_named(backend, change, message):
    arguments = {"masks": torch.ones(1, 1, 4, 4), "boxes": torch.ones(1, 4), "image_size": 8}
    with pytest.raises(ValueError, match=f"^paste_masks: .*{message}"):
        backend.paste_masks(**arguments | change)
