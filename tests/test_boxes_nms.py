"""nms and batched_nms."""

import pytest
import torch
import torchvision
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers import FLOATS, INF, NAN, assert_equal
from tests.reference import boxes as reference
from tests.reference.scenes import clustered_boxes, random_boxes

TRIO = torch.tensor([[0.0, 0, 400, 400], [8, 8, 400, 400], [512, 512, 640, 640]])
FALLING = torch.tensor([0.9, 0.8, 0.7])


def lattice(count):
    corners = torch.stack([torch.arange(count) % 400, torch.arange(count) // 400], 1) * 10.0
    return torch.cat([corners, corners + 8], 1)


def intervals(count, direction):
    """Along a line in that direction, and 0 to 1 across it."""
    start, along = torch.rand(count, 1) * count, torch.tensor(direction)
    return torch.cat([start * along, (start + torch.rand(count, 1) * 9) * along + 1], 1)


def thin_and_crossing(count):
    """Around the aspect ratio at which the CPU gives them a grid of their own."""
    start, size = torch.rand(count, 2) * torch.tensor([9, 400]), torch.rand(count, 2) + 1
    boxes = torch.cat([start, start + size * torch.tensor([50, 3])], 1)
    return boxes.where(torch.rand(count, 1) < 0.5, boxes[:, [1, 0, 3, 2]])


def an_l(count):
    return intervals(count, [0, 1]).where(torch.rand(count, 1) < 0.5, intervals(count, [1, 0]))


def clumps(count):
    """Far apart, at distances of every order."""
    places = 4 ** (3 + 7 * torch.rand(7, 2))
    return random_boxes(count, (1, 4), (60, 60)) + places[torch.arange(count) % 7].repeat(1, 2)


def concentric(count):
    halves = 2 ** (20 * torch.rand(count, 2))
    return torch.cat([-halves, halves], 1)


SCENES = {
    "uniform": lambda count: random_boxes(count, (16, 400)),
    "clustered": lambda count: clustered_boxes(count, (16, 400)),
    "every size": lambda count: random_boxes(count, (0.01, 1000)) - 600,
    "whole pixels": lambda count: random_boxes(count, (1, 8), (40, 40)).round(),
    "far from the origin": lambda count: random_boxes(count, (1, 20), (200, 200)) + 4e6,
    "any corners": lambda count: torch.randn(count, 4),
    "a column": lambda count: intervals(count, [0, 1]),
    "a diagonal": lambda count: intervals(count, [1, 1]),
    "thin and crossing": thin_and_crossing,
    "an L": an_l,
    "clumps": clumps,
    "concentric": concentric,
}


@given(
    count=st.sampled_from([1, 2, 7, 9, 33, 64, 65, 200, 500, 1100]),
    scene=st.sampled_from(list(SCENES)),
    threshold=st.sampled_from([0, 0.01, 0.1, 0.3, 0.5, 0.7, 0.95, 1]),
    groups=st.sampled_from([1, 3, 80]),
    limit=st.sampled_from([None, None, 0, 1, 70]),
    dtype=st.sampled_from(FLOATS[:2]),
)
def test_any_scene_matches_the_reference(backend, count, scene, threshold, groups, limit, dtype):
    boxes = SCENES[scene](count).to(dtype)
    scores = torch.randn(count).round(decimals=2)  # with ties
    idxs = torch.randint(groups, (count,))
    expected = reference.nms(boxes, scores, threshold, idxs)[:limit]
    assert backend.batched_nms(boxes, scores, idxs, threshold, limit).tolist() == expected
    if groups == 1:
        assert backend.nms(boxes, scores, threshold, limit).tolist() == expected


@pytest.mark.parametrize(
    "scene",
    ["uniform", "clustered", "every size", "thin and crossing", "an L", "clumps", "concentric"],
)
@pytest.mark.parametrize("threshold", [0, 0.5])
def test_thousands_of_strided_boxes_match_torchvision(backend, scene, threshold):
    table = torch.cat([SCENES[scene](4500), torch.rand(4500, 1)], 1)
    boxes, scores = table[:, :4], table[:, 4]
    assert_equal(
        backend.nms(boxes, scores, threshold), torchvision.ops.nms(boxes, scores, threshold)
    )


@pytest.mark.parametrize("scene", ["uniform", "clustered"])
@pytest.mark.parametrize("levels", [1, 4, 2**20])
def test_a_limit_gives_the_start_of_the_whole_result(backend, scene, levels):
    """The CPU ranks only some scores then, and more if those keep too few boxes."""
    boxes, scores = SCENES[scene](2500), torch.randint(levels, (2500,))
    with_nans = scores.float().where(torch.rand(2500) < 0.1, NAN)
    for each in scores, with_nans:
        whole = backend.nms(boxes, each, 0.2)
        for limit in 1, 40, 200:
            assert_equal(backend.nms(boxes, each, 0.2, limit), whole[:limit])


def test_groups_on_several_threads_match_torchvision(backend, set_threads):
    set_threads(3)
    boxes, scores, groups = SCENES["clustered"](3200), torch.rand(3200), torch.randint(7, (3200,))
    expected = torchvision.ops.nms(boxes.double() + 4096 * groups[:, None], scores.double(), 0.5)
    assert_equal(backend.batched_nms(boxes.double(), scores, groups, 0.5), expected)


def test_an_iou_equal_to_the_threshold_is_kept(backend):
    for tenths in range(1, 11):
        boxes = torch.tensor([[0, 0, 10, 10], [0, 0, 10, tenths]])
        assert backend.nms(boxes, FALLING[:2], tenths / 10).tolist() == [0, 1]


@pytest.mark.parametrize("dtype", [*FLOATS, torch.int16, torch.int64], ids=str)
def test_any_type_of_boxes_scores_and_groups(backend, dtype):
    scores, idxs = torch.tensor([3, 2, -1]).to(dtype), torch.full((3,), 110).to(dtype)
    assert backend.batched_nms(TRIO.to(dtype), scores, idxs, 0.5).tolist() == [0, 2]


def test_scores_keep_their_precision(backend):
    assert backend.nms(
        TRIO, torch.tensor([1, 1 + 1e-12, 0], dtype=torch.float64), 0.5
    ).tolist() == [1, 2]


def test_nan_scores_rank_last_and_zeros_tie(backend):
    scores = torch.tensor([NAN, -0.0, -INF, 0.0, -NAN, INF, -0.0])
    assert backend.nms(lattice(7), scores, 0.5).tolist() == [5, 1, 3, 6, 2, 0, 4]


@pytest.mark.parametrize("count", [10, 1200])
def test_a_broken_box_harms_no_other(backend, count):
    boxes, scores = SCENES["clustered"](count), torch.rand(count)
    broken = torch.tensor(
        [[NAN] * 4, [0, 0, NAN, 900], [-INF, -INF, INF, INF], [5, 5, 5, 5], [5, 5, 5, 5]]
    )
    result = backend.nms(torch.cat([broken, boxes]), torch.cat([torch.full((5,), 2), scores]), 0.0)
    assert result.tolist() == [*range(5), *(backend.nms(boxes, scores, 0.0) + 5).tolist()]


def test_groups_are_compared_not_offset(backend):
    boxes = torch.tensor([[-50.0, -50, 10, 10]] * 4)
    idxs = torch.tensor([2**62, 2**62 + 1, -(2**63), 2**62])
    assert backend.batched_nms(boxes, torch.ones(4), idxs, 0.5).tolist() == [0, 1, 2]


def test_ties_keep_index_order_at_every_size(backend):
    for count in (0, 1000, 1001):
        result = backend.batched_nms(
            lattice(count), torch.ones(count), torch.arange(count) % 3, 0.5
        )
        assert_equal(result, torch.arange(count))


@pytest.mark.heavy
@pytest.mark.parametrize("threshold", [0, 0.5])
def test_a_million_disjoint_boxes_with_some_huge_ones(backend, threshold):
    """Comparing every pair would not finish."""
    if backend.cuda_kernels:
        pytest.skip("CUDA does compare every pair")
    boxes = torch.cat([lattice(1_000_000), torch.tensor([[0, 0, 1e9, 1e9]] * 20)])
    scores = torch.cat([torch.rand(1_000_000), -torch.ones(20)])
    assert len(backend.nms(boxes, scores, threshold)) == 1_000_000 + (threshold > 0)


@pytest.mark.heavy
def test_a_million_thin_boxes_that_cross(backend):
    if backend.cuda_kernels:
        pytest.skip("CUDA does compare every pair")
    rows = torch.arange(500_000.0)[:, None] * torch.tensor([0, 1, 0, 1])
    rows += torch.tensor([0, 0, 500_000, 1])
    boxes = torch.cat([rows, rows[:, [1, 0, 3, 2]]])
    assert len(backend.nms(boxes, torch.rand(len(boxes)), 0.5)) == len(boxes)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"boxes": torch.ones(3, 5)}, r"boxes must be \[K, 4\]; got \[3, 5\]"),
        ({"scores": torch.ones(3, 1)}, r"scores must be \[3\], one per box; got \[3, 1\]"),
        ({"scores": torch.ones(2)}, r"scores must be \[3\]"),
        ({"scores": torch.ones(3).bool()}, "scores must have a floating or integer type"),
        ({"idxs": torch.ones(4)}, r"idxs must be \[3\]"),
        ({"boxes": TRIO[:1].expand(2**30, 4)}, r"fewer than 2\^30"),
        ({"max_output": -1}, "max_output must be at least 0"),
        *[
            ({"iou_threshold": bad}, "iou_threshold must be from 0 to 1")
            for bad in (-0.1, 1.1, NAN)
        ],
    ],
)
def test_a_wrong_argument_is_named(backend, change, message):
    arguments = {"boxes": TRIO, "scores": FALLING, "idxs": torch.zeros(3), "iou_threshold": 0.5}
    with pytest.raises(ValueError, match=f"^batched_nms: .*{message}"):
        backend.batched_nms(**arguments | change)


@pytest.mark.parametrize(
    ("dtype", "values"),
    [
        (torch.int32, [-(2**31), 2**31 - 2, 0, 2**31 - 1]),
        (torch.int64, [-(2**63), 2**63 - 2, 0, 2**63 - 1]),
        (torch.uint64, [0, 2**64 - 2, 2**63, 2**64 - 1]),
    ],
)
def test_large_integer_scores_rank_exactly(backend, dtype, values):
    scores = torch.tensor(values, dtype=dtype)
    assert backend.nms(torch.zeros(4, 4), scores, 0.5).tolist() == [3, 1, 2, 0]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_threshold_of_minus_zero_is_zero(backend, dtype):
    boxes, scores = random_boxes(2000, (8, 40), (100, 100)).to(dtype), torch.rand(2000)
    assert backend.nms(boxes, scores, -0.0).equal(backend.nms(boxes, scores, 0.0))
