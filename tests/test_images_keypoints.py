"""heatmaps_to_keypoints."""

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torchvision.models.detection.roi_heads import heatmaps_to_keypoints

from tests.helpers import FLOATS, INF, LAYOUTS, NAN, assert_equal, random_boxes
from tests.reference import images as reference


def _bumps(shape):
    y, x = torch.rand(2, *shape[:2], 1, 1) * torch.tensor(shape[2:]).view(2, 1, 1, 1, 1)
    rows, columns = torch.arange(shape[2])[:, None] - y, torch.arange(shape[3]) - x
    return 5 * torch.exp(-(rows**2 + (columns + rows) ** 2) / 20) - 3


MAPS = {
    "noise": torch.randn,
    "faint noise": lambda shape: torch.randn(shape) * 1e-3 - 4,
    "smooth noise": lambda shape: F.interpolate(
        torch.randn(*shape[:2], 4, 4), shape[2:], mode="bilinear"
    ),
    "bumps": _bumps,
    "flat": lambda shape: torch.randn(*shape[:2], 1, 1).expand(shape),
    "stripes": lambda shape: torch.randn(*shape[:3], 1).expand(shape),
    "steps": lambda shape: torch.randint(2, shape).float(),
}


def assert_finds_the_maxima(actual, maps, rois):
    """The scores are torchvision's. So are the points, unless another is as high."""
    points, scores = actual
    expected_points, expected_scores = heatmaps_to_keypoints(maps, rois)
    torch.testing.assert_close(scores, expected_scores, rtol=1e-5, atol=1e-6)
    for index, box in enumerate(rois):
        sides = (box[2:] - box[:2]).clamp(min=1)
        exact = reference.bicubic(maps[index], sides.ceil().int().tolist()[::-1])
        x, y = ((points[index, :, :2] - box[:2]) * sides.ceil() / sides).long().T
        ranked = F.pad(exact.flatten(1), (0, 1), value=-INF).topk(2).values
        assert (ranked[:, 0] - exact[range(len(x)), y, x] < 5e-5).all()
        is_clear = ranked[:, 0] - ranked[:, 1] > 5e-5
        assert_equal(points[index, is_clear], expected_points[index, is_clear])


@given(
    size=st.tuples(st.integers(1, 14), st.integers(1, 20)),
    reach=st.sampled_from([3, 30, 200]),
    kind=st.sampled_from(list(MAPS)),
    dtype=st.sampled_from(FLOATS),
    layout=st.sampled_from(list(LAYOUTS)),
)
def test_any_call_matches_torchvision(backend, size, reach, kind, dtype, layout):
    maps = LAYOUTS[layout](MAPS[kind]((2, 2, *size)).to(dtype))
    rois = random_boxes(2, reach, reach)
    wide = maps.to(torch.promote_types(dtype, torch.float32))
    assert_finds_the_maxima(backend.heatmaps_to_keypoints(maps, rois), wide, rois)


@pytest.mark.parametrize("kind", MAPS)
def test_a_keypoint_heads_maps(backend, kind):
    maps = MAPS[kind]((2, 2, 56, 56))
    rois = torch.tensor([[10.3, 20.7, 45.1, 90.2], [300.5, 7.25, 461.9, 250.0]])
    assert_finds_the_maxima(backend.heatmaps_to_keypoints(maps, rois), maps, rois)


@pytest.mark.parametrize("kind", MAPS)
def test_cells_too_large_to_scan(backend, kind):
    maps = MAPS[kind]((2, 3, 4, 3))
    rois = torch.tensor([[0, 0, 700.5, 600], [5, 5, 3000, 40]])
    assert_finds_the_maxima(backend.heatmaps_to_keypoints(maps, rois), maps, rois)


@pytest.mark.parametrize("kind", ["noise", "bumps", "flat"])
@pytest.mark.parametrize("side", [1e5, 1e9, 3e38])
def test_a_huge_box_gives_the_maximum_of_the_surface(backend, kind, side):
    maps, rois = MAPS[kind]((1, 2, 9, 9)), torch.tensor([[-side, -side, side, side]])
    points, scores = backend.heatmaps_to_keypoints(maps, rois)
    exact = reference.bicubic(maps[0], (900, 900))
    x, y = ((points[0, :, :2] / min(side, 1e30) + 1) * 450).long().clamp(max=899).T
    for near in exact.amax((1, 2)), exact[range(2), y, x]:
        torch.testing.assert_close(scores[0].double(), near, rtol=0, atol=2e-3)


def test_the_first_of_equal_maxima_wins(backend):
    maps = torch.zeros(3, 2, 8, 8)
    maps[:, 1, 5, 1] = maps[:, 1, 2, 6] = maps[:, 1, 2, 3] = 1
    rois = torch.tensor([[0.0, 0, 8, 8], [1, 2, 25, 26], [0, 0, 4, 4]])
    points, _ = backend.heatmaps_to_keypoints(maps, rois)
    assert points[0].tolist() == [[0.5, 0.5, 1], [3.5, 2.5, 1]]
    assert_equal(points, heatmaps_to_keypoints(maps, rois)[0])


def test_maps_that_are_not_finite_give_torchvisions_result(backend):
    maps, rois = torch.randn(2, 5, 9, 9), torch.tensor([[0.0, 0, 40, 31], [0, 0, 2, 2]])
    maps[:, 0, 4, 4], maps[:, 1, 0, 8], maps[:, 2, 6, 1] = NAN, INF, -INF
    maps[:, 3], maps[:, 4] = NAN, -INF
    torch.testing.assert_close(
        backend.heatmaps_to_keypoints(maps, rois), heatmaps_to_keypoints(maps, rois), equal_nan=True
    )


def test_boxes_of_any_type_inverted_broken_or_none(backend):
    maps, rois = torch.randn(2, 2, 6, 6), torch.tensor([[3, 4, 30, 21], [9, 9, 2, 2]])
    expected = backend.heatmaps_to_keypoints(maps, rois.float())
    assert_finds_the_maxima(expected, maps, rois.float())
    for dtype in torch.int64, torch.float16, torch.float64:
        assert_equal(backend.heatmaps_to_keypoints(maps, rois.to(dtype)), expected)
    for broken in NAN, INF:
        results = backend.heatmaps_to_keypoints(maps, rois * torch.tensor([[1], [broken]]))
        for result, clean in zip(results, expected, strict=True):
            assert_equal(result, torch.stack([clean[0], clean[1] * NAN]))
    points, scores = backend.heatmaps_to_keypoints(maps[:0], torch.tensor([]))
    assert (points.shape, scores.shape) == ((0, 2, 3), (0, 2))


@pytest.mark.parametrize(
    ("maps", "rois", "message"),
    [
        (torch.ones(1, 4, 4), torch.ones(1, 4), r"maps must be \[K, P, h, w\]"),
        (torch.ones(1, 1, 0, 4), torch.ones(1, 4), "sides from 1"),
        (torch.ones(1, 1, 4, 4).byte(), torch.ones(1, 4), "maps must have a floating type"),
        (torch.ones(1, 1, 4, 4), torch.ones(1, 5), r"rois must be \[K, 4\]"),
        (torch.ones(1, 1, 4, 4), torch.ones(2, 4), "rois must have 1 rows"),
    ],
)
def test_a_wrong_argument_is_named(backend, maps, rois, message):
    with pytest.raises(ValueError, match=f"^heatmaps_to_keypoints: .*{message}"):
        backend.heatmaps_to_keypoints(maps, rois)
