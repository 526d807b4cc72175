"""The IoU functions and match_boxes, on corners."""

import pytest
import torch
import torchvision
from hypothesis import given
from hypothesis import strategies as st
from torchvision.models.detection._utils import Matcher

import torch_ops
from tests.helpers import FLOATS, INF, LAYOUTS, NAN, assert_equal, random_boxes

PENALISED = ["generalized_box_iou", "distance_box_iou", "complete_box_iou"]


@given(
    rows=st.sampled_from([0, 1, 5, 33, 70]),
    columns=st.sampled_from([0, 1, 7, 16, 17, 300, 1030]),
    dtype=st.sampled_from([*FLOATS, torch.int32]),
    layout=st.sampled_from(["contiguous", "transposed", "cropped"]),
)
def test_box_iou_is_torchvisions(backend, rows, columns, dtype, layout):
    first, second = (random_boxes(count, 20, 20, margin=5).to(dtype) for count in (rows, columns))
    real = torch.promote_types(dtype, torch.float32)
    expected = torchvision.ops.box_iou(first.to(real), second.to(real))
    assert_equal(backend.box_iou(LAYOUTS[layout](first), LAYOUTS[layout](second)), expected)


def boxes_of_shape(*shape):
    return random_boxes(torch.Size(shape).numel(), 20, 20, margin=5).view(*shape, 4)


@given(
    op=st.sampled_from(["box_iou", *PENALISED]),
    leading=st.sampled_from(
        [((), ()), ((3,), (3,)), ((2,), ()), ((1,), (2, 3)), ((2, 1, 3), (2, 1)), ((0,), (1,))]
    ),
    counts=st.sampled_from([(0, 3), (1, 1), (5, 17), (70, 33), (3, 1030)]),
    dtype=st.sampled_from([*FLOATS, torch.int32]),
    layout=st.sampled_from(["contiguous", "transposed", "cropped", "channels_last"]),
)
def test_every_iou_broadcasts_as_torchvisions(backend, op, leading, counts, dtype, layout):
    sets = [
        boxes_of_shape(*axes, count).to(dtype) for axes, count in zip(leading, counts, strict=True)
    ]
    real = torch.promote_types(dtype, torch.float32)
    expected = getattr(torchvision.ops, op)(*(each.to(real) for each in sets))
    actual = getattr(backend, op)(*map(LAYOUTS[layout], sets))
    torch.testing.assert_close(actual, expected, equal_nan=True)


@pytest.mark.parametrize("op", ["box_iou", *PENALISED])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.int64], ids=str)
def test_many_matrices_of_a_few_pairs(backend, op, dtype):
    real = torch.float64 if dtype == torch.int64 else torch.float32
    for shapes in [(301, 1), (301, 1)], [(2, 5, 2), (2, 1, 3)]:
        sets = [boxes_of_shape(*shape).to(dtype) for shape in shapes]
        expected = getattr(torchvision.ops, op)(*(each.to(real) for each in sets))
        actual = getattr(backend, op)(*map(LAYOUTS["cropped"], sets))
        torch.testing.assert_close(actual, expected.float(), equal_nan=True)


@pytest.mark.parametrize(("fmt", "columns"), [("xywh", 4), ("xywhr", 5), ("xyzxyz", 6)])
def test_every_shape_broadcasts_on_several_threads(backend, set_threads, fmt, columns):
    set_threads(3)
    first, second = (torch.rand(*shape, columns) for shape in [(2, 1, 150), (3, 90)])
    first[..., -3:] += 1
    second[..., -3:] += 1
    expected = [torch.stack([backend.box_iou(a[0], b, fmt) for b in second]) for a in first]
    assert_equal(backend.box_iou(first, second, fmt), torch.stack(expected))


@pytest.mark.parametrize(
    ("dtype", "offset"), [(torch.int32, 10**9), (torch.uint32, 4 * 10**9), (torch.int64, -(10**15))]
)
def test_large_integer_boxes_stay_exact(backend, dtype, offset):
    boxes, scores = random_boxes(70, 40, 40).long(), torch.rand(70)
    boxes[:, 2:] += 1
    near, far, groups = boxes.double(), (boxes + offset).to(dtype), torch.arange(70) % 3
    assert_equal(backend.box_iou(far, far), torchvision.ops.box_iou(boxes, boxes))
    assert_equal(backend.nms(far, scores, 0.3), backend.nms(near, scores, 0.3))
    assert_equal(*(backend.batched_nms(each, scores, groups, 0.3) for each in (far, near)))
    assert_equal(*(backend.match_boxes(each[:9], each[9:], 0.5, 0.2, True) for each in (far, near)))


def test_box_iou_of_broken_boxes_is_torchvisions(backend):
    boxes = torch.tensor(
        [[0, 0, 4, 4], [NAN, 0, 4, 4], [0, 0, INF, 4], [2, 2, 2, 2], [4, 4, 0, 1], [4, 0, 0, 4]]
    )
    assert_equal(backend.box_iou(boxes, boxes), torchvision.ops.box_iou(boxes, boxes))
    for op in PENALISED:
        actual, expected = (getattr(each, op)(boxes, boxes) for each in (backend, torchvision.ops))
        torch.testing.assert_close(actual, expected, equal_nan=True)


@given(
    truths=st.sampled_from([1, 3, 40, 300]),
    grid=st.tuples(st.integers(1, 30), st.integers(1, 30)),
    thresholds=st.sampled_from([(0.7, 0.3), (0.5, 0.5), (0.25, 0), (0, 0), (1, 1)]),
    low_quality=st.booleans(),
    dtype=st.sampled_from(FLOATS[:2]),
)
def test_matches_are_torchvisions_with_ties(backend, truths, grid, thresholds, low_quality, dtype):
    base = torch.tensor([[-4, -4, 4, 4], [-8, -4, 8, 4], [-8, -8, 8, 8]], dtype=dtype)
    anchors = torch_ops.grid_anchors(base, grid, 4)
    corners = (torch.rand(truths, 2) * 4 * torch.tensor(grid[::-1])).floor()
    gt_boxes = torch.cat([corners, corners + 2 * torch.randint(1, 10, (truths, 2))], 1).to(dtype)
    expected = Matcher(*thresholds, low_quality)(torchvision.ops.box_iou(gt_boxes, anchors))
    assert_equal(backend.match_boxes(gt_boxes, anchors, *thresholds, low_quality), expected)


def test_low_quality_matches_on_several_threads(backend, set_threads):
    """Enough pairs that the second pass has two workers as well."""
    set_threads(3)
    gt_boxes, anchors = random_boxes(190, 200, 200), random_boxes(8200, 200, 200).round()
    expected = Matcher(0.95, 0.5, True)(torchvision.ops.box_iou(gt_boxes, anchors))
    assert_equal(backend.match_boxes(gt_boxes, anchors, 0.95, 0.5, True), expected)


def test_a_truth_that_overlaps_nothing_matches_nothing(backend):
    anchors = torch.tensor([[0, 0, 4, 4], [10, 10, 14, 14], [NAN, 0, 4, 4], [3, 3, 3, 3]])
    gt_boxes = torch.tensor([[NAN] * 4, [50, 50, 60, 60], [3, 3, 3, 3], [0, 0, 1, 1]])
    assert backend.match_boxes(gt_boxes, anchors, 0.7, 0.3, True).tolist() == [3, -1, -1, -1]


def test_nothing_to_match(backend):
    boxes = random_boxes(3, 9, 9)
    assert backend.match_boxes(boxes[:0], boxes, 0, 0, True).tolist() == [-1] * 3
    assert backend.match_boxes(boxes, boxes[:0], 0.5, 0.5, True).shape == (0,)


@pytest.mark.parametrize(
    ("op", "shapes", "thresholds", "message"),
    [
        ("box_iou", [(4,), (2, 4)], (), r"boxes1 must be \[K, 4\]; got \[4\]"),
        ("box_iou", [(2, 4), (2, 5)], (), "boxes2 must be"),
        ("box_iou", [(2**40, 4), (2**40, 4)], (), "overflows"),
        ("box_iou", [(2, 1, 4), (3, 1, 4)], (), r"must broadcast; got \[2, 1, 4\] and"),
        ("box_iou", [(2,) * 10 + (4,), (2, 4)], (), "at most 8 leading axes"),
        ("distance_box_iou", [(2, 4), (3, 2, 5)], (), r"\[..., K, 4\]; got \[3, 2, 5\]$"),
        ("match_boxes", [(2, 4), (1, 2, 4)], (0.5, 0.5), "anchors must be"),
        ("match_boxes", [(2, 4), (2, 4)], (0.3, 0.7), "low_threshold must be at most"),
        ("match_boxes", [(2, 4), (2, 4)], (NAN, 0.7), "high_threshold must be from 0 to 1"),
    ],
)
def test_a_wrong_argument_is_named(backend, op, shapes, thresholds, message):
    with pytest.raises(ValueError, match=f"^{op}: .*{message}"):
        getattr(backend, op)(*(torch.zeros(()).expand(shape) for shape in shapes), *thresholds)
