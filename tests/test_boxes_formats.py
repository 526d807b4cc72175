"""`fmt`: other ways to write upright boxes, and rotated and 3-D ones."""

import pytest
import torch
import torchvision
from hypothesis import given
from hypothesis import strategies as st
from torchvision.models.detection._utils import Matcher
from torchvision.ops import box_convert

import torch_ops
from tests.helpers import (
    FLOATS,
    INF,
    LAYOUTS,
    NAN,
    assert_equal,
    needs_torchscript,
    torchvision_has_rotated_iou,
)
from tests.reference import boxes as reference
from tests.reference.shapes import cuboids, rotated_boxes


def log_uniform(shape, low, high):
    return 10 ** torch.empty(shape, dtype=torch.float64).uniform_(low, high)


def moved(boxes, along, down):
    """By these multiples of each box's own width and height."""
    cos, sin = boxes[:, 4].deg2rad().cos(), boxes[:, 4].deg2rad().sin()
    u, v = along * boxes[:, 2], down * boxes[:, 3]
    step = torch.stack([u * cos + v * sin, v * cos - u * sin], 1)
    return torch.cat([boxes[:, :2] + step, boxes[:, 2:]], 1)


def nearly_equal(boxes):
    return boxes * (1 + log_uniform((len(boxes), 1), -9, -2) * torch.randn_like(boxes))


def slid(boxes):
    return moved(boxes, *torch.rand(2, len(boxes)))


RIVALS = {
    "equal": lambda boxes: boxes,
    "nearly equal": nearly_equal,
    "written sideways": lambda boxes: boxes[:, [0, 1, 3, 2, 4]] + torch.tensor([0, 0, 0, 0, 90]),
    "sharing two edges": lambda boxes: moved(boxes, torch.rand(len(boxes)), 0),
    "inside, on three edges": lambda b: moved(b, 0.25, 0) * torch.tensor([1, 1, 0.5, 1, 1]),
    "touching": lambda boxes: moved(boxes, 1, torch.randint(-2, 3, (len(boxes),)) / 2),
    "slid": slid,
    "crossing": lambda b: torch.cat([slid(b)[:, :4], torch.rand(len(b), 1) * 720 - 360], 1),
}
KINDS = {
    "usual": lambda boxes: boxes,
    "right angles": lambda boxes: torch.cat([boxes[:, :4], (boxes[:, 4:] / 45).round() * 45], 1),
    "thin": lambda b: b * log_uniform((len(b), 1), -6, -2) ** torch.tensor([0, 0, 0, 1, 0]),
    "tiny": lambda b: b * log_uniform((len(b), 1), -30, -4) ** torch.tensor([1, 1, 1, 1, 0]),
    "huge": lambda b: b * log_uniform((len(b), 1), 4, 14) ** torch.tensor([1, 1, 1, 1, 0]),
    "far off": lambda b: b + log_uniform((len(b), 1), 4, 8) * torch.tensor([1, -1, 0, 0, 0]),
    "wound up": lambda b: b + log_uniform((len(b), 1), 2, 9) * torch.tensor([0, 0, 0, 0, -1]),
}


@pytest.mark.parametrize("dtype", FLOATS[:2], ids=str)
@pytest.mark.parametrize("kind", KINDS)
def test_rotated_iou_is_the_polygons_and_symmetric(backend, kind, dtype):
    boxes = KINDS[kind](rotated_boxes(40, (1, 400)).double())
    first = boxes.repeat(len(RIVALS), 1).to(dtype)
    second = torch.cat([rival(boxes) for rival in RIVALS.values()]).to(dtype)
    ious = backend.box_iou(first, second, "cxcywhr")
    expected = reference.paired_rotated_iou(first, second)
    torch.testing.assert_close(ious.diagonal().double(), expected, rtol=0, atol=1e-6)
    assert_equal(backend.box_iou(second, first, "cxcywhr"), ious.T)
    assert 0 <= ious.min() <= ious.max() <= 1


def test_pairs_that_torchvision_gets_wrong(backend):
    first = [65.18435668945312, 203.96197509765625, 5.0527262687683105, 199.7569122314453]
    second = [65.18346405029297, 203.96165466308594, 5.053369522094727, 199.78367614746094]
    boxes = torch.tensor([[*first, -33.44403076171875], [*second, -33.4447021484375]])
    assert backend.box_iou(boxes, boxes, "cxcywhr").min() > 0.999
    tiny = torch.tensor([[0.5, 0.5, 0.002, 0.002, 0], [0.501, 0.5, 0.002, 0.002, 0]])
    assert backend.box_iou(tiny, tiny, "cxcywhr")[0, 1] == pytest.approx(1 / 3, abs=1e-4)


@pytest.mark.parametrize("fmt", ["cxcywhr", "xywhr", "xyxyxyxy"])
@pytest.mark.parametrize("layout", ["contiguous", "transposed", "cropped"])
def test_every_rotated_format_is_torchvisions(backend, fmt, layout):
    first, second = rotated_boxes(9, (16, 400)).double(), rotated_boxes(530, (16, 400)).double()
    written = [LAYOUTS[layout](box_convert(each, "cxcywhr", fmt)) for each in (first, second)]
    ious, expected = backend.box_iou(*written, fmt), reference.rotated_iou(first, second)
    torch.testing.assert_close(ious, expected, rtol=0, atol=1e-9)
    assert_equal(ious == 0, expected == 0)
    if torchvision_has_rotated_iou():
        torch.testing.assert_close(ious.float(), torchvision.ops.box_iou(*written, fmt).float())


def test_corners_may_wind_either_way_and_start_anywhere(backend):
    corners = reference.four_corners(rotated_boxes(40, (16, 400), clustered=True))
    expected = backend.box_iou(corners.flatten(1), corners.flatten(1), "xyxyxyxy")
    for other in corners.flip(1), corners.roll(1, 1):
        ious = backend.box_iou(other.flatten(1), corners.flatten(1), "xyxyxyxy")
        torch.testing.assert_close(ious, expected)


@pytest.mark.parametrize("dtype", [*FLOATS, torch.int16, torch.int64], ids=str)
def test_rotated_tiles_only_touch(backend, dtype):
    steps = torch.tensor([[3, -4], [4, 3]])
    tile = torch.tensor([[0, 0], [1, 0], [1, 1], [0, 1]])
    places = torch.cartesian_prod(torch.arange(5), torch.arange(5))
    tiles = ((places[:, None] + tile) @ steps).flatten(1).to(dtype)
    ious = backend.box_iou(tiles, tiles, "xyxyxyxy")
    assert_equal(ious.float(), torch.eye(25))
    assert len(backend.nms(tiles, torch.rand(25), 0, fmt="xyxyxyxy")) == 25


def test_unturned_boxes_tie_with_the_threshold_as_upright_ones_do(backend):
    for tenths in range(1, 11):
        boxes = torch.tensor([[0.0, 0, 10, 10, 0], [0, 0, tenths, 10, 90]])
        assert backend.nms(boxes, torch.ones(2), tenths / 10, fmt="cxcywhr").tolist() == [0, 1]


@pytest.mark.parametrize("fmt", ["xywh", "cxcywh"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.uint8], ids=str)
def test_upright_formats_equal_their_corners(backend, fmt, dtype):
    boxes, scores = (torch.rand(70, 4) * 250 + 1).to(dtype), torch.rand(70)
    corners = box_convert(boxes.to(torch.promote_types(dtype, torch.float32)), fmt, "xyxy")
    for call in (
        lambda each, **fmt: backend.box_iou(each, each, **fmt),
        lambda each, **fmt: backend.nms(each, scores, 0.3, **fmt),
        lambda each, **fmt: backend.batched_nms(each, scores, scores.round(), 0.3, **fmt),
        lambda each, **fmt: backend.soft_nms(each, scores, **fmt),
        lambda each, **fmt: backend.match_boxes(each[:9], each[9:], 0.5, 0.2, True, **fmt),
    ):
        assert_equal(call(boxes, fmt=fmt), call(corners))


@pytest.mark.parametrize("dtype", FLOATS[:2], ids=str)
@pytest.mark.parametrize("layout", ["contiguous", "transposed", "cropped"])
def test_iou_in_three_dimensions(backend, dtype, layout):
    first, second = (cuboids(count, (8, 150)).to(dtype) for count in (35, 1030))
    ious = backend.box_iou(first, LAYOUTS[layout](second), "xyzxyz")
    assert_equal(ious, reference.aligned_iou(first, second))


@needs_torchscript  # MONAI does, to be imported
def test_three_dimensions_are_monais():
    monai = pytest.importorskip("monai.data.box_utils")
    boxes, scores = cuboids(200, (30, 90)), torch.rand(200)
    torch.testing.assert_close(
        torch_ops.box_iou(boxes, boxes, "xyzxyz"), monai.box_iou(boxes, boxes)
    )
    kept = torch_ops.nms(boxes, scores, 0.2, fmt="xyzxyz")
    assert_equal(kept, monai.non_max_suppression(boxes, scores, 0.2))


def flat_cuboids(count):
    """Many are thin along one axis or two."""
    boxes = cuboids(count, (20, 60), 100)
    sizes = (boxes[:, 3:] - boxes[:, :3]) * torch.where(torch.rand(count, 3) < 0.4, 0.06, 1)
    return torch.cat([boxes[:, :3].round(decimals=-1), boxes[:, :3].round(decimals=-1) + sizes], 1)


SCENES = {
    "spread": ("cxcywhr", lambda count: rotated_boxes(count, (16, 200))),
    "clustered": ("cxcywhr", lambda count: rotated_boxes(count, (16, 200), clustered=True)),
    "every size": ("cxcywhr", lambda count: rotated_boxes(count, (0.01, 1000))),
    "thin": (
        "xywhr",
        lambda n: rotated_boxes(n, (50, 400), True) * torch.tensor([1, 1, 1, 0.03, 0.1]),
    ),
    "far off": (
        "cxcywhr",
        lambda n: rotated_boxes(n, (8, 200)) / 32 + torch.tensor([4e6] * 2 + [0] * 3),
    ),
    "any numbers": ("xyxyxyxy", lambda count: torch.randn(count, 8)),
    "cuboids": ("xyzxyz", lambda count: cuboids(count, (20, 60), 150)),
    "flat cuboids": ("xyzxyz", flat_cuboids),
}
any_scene = st.sampled_from(list(SCENES))


@given(
    count=st.sampled_from([1, 9, 65, 500, 1100]),
    scene=any_scene,
    threshold=st.sampled_from([0, 0.01, 0.1, 0.3, 0.5, 0.8, 1]),
    groups=st.sampled_from([1, 1, 3]),
    limit=st.sampled_from([None, None, 70]),
    dtype=st.sampled_from(FLOATS[:2]),
)
def test_nms_is_greedy_on_the_iou(backend, count, scene, threshold, groups, limit, dtype):
    fmt, make = SCENES[scene]
    boxes, scores = make(count).to(dtype), torch.randn(count).round(decimals=2)
    idxs, ious = torch.randint(groups, (count,)), backend.box_iou(boxes, boxes, fmt)
    expected = reference.greedy(ious.__getitem__, scores, threshold, idxs)[:limit]
    assert backend.batched_nms(boxes, scores, idxs, threshold, limit, fmt).tolist() == expected


@pytest.mark.parametrize("scene", ["spread", "cuboids"])
def test_nms_of_thousands(backend, scene):
    fmt, make = SCENES[scene]
    boxes, scores = make(4300), torch.rand(4300)
    expected = reference.greedy(
        lambda i: torch_ops.box_iou(boxes[i, None], boxes, fmt)[0], scores, 0.1
    )
    assert backend.nms(boxes, scores, 0.1, fmt=fmt).tolist() == expected


@pytest.mark.heavy
@pytest.mark.parametrize("fmt", ["cxcywhr", "xyzxyz"])
def test_many_disjoint_boxes_and_a_huge_one(backend, fmt):
    """Comparing every pair would not finish."""
    if backend.cuda_kernels:
        pytest.skip("CUDA does compare every pair")
    if fmt == "xyzxyz":
        places = torch.cartesian_prod(*[torch.arange(80.0)] * 3)
        boxes = torch.cat([places, places + 0.9], 1)
    else:
        places = torch.cartesian_prod(*[torch.arange(700.0)] * 2)
        boxes = torch.cat([places, torch.tensor([0.7, 0.7, 30]).expand(len(places), 3)], 1)
    boxes[0, -3:] = 1e6
    assert len(backend.nms(boxes, torch.rand(len(boxes)), 0.3, fmt=fmt)) == len(boxes)


@given(
    truths=st.sampled_from([1, 7, 270]),
    anchors=st.sampled_from([1, 130, 700]),
    scene=any_scene,
    low_quality=st.booleans(),
    dtype=st.sampled_from(FLOATS[:2]),
)
def test_matches_are_the_matchers_on_the_iou(backend, truths, anchors, scene, low_quality, dtype):
    fmt, make = SCENES[scene]
    gt_boxes, anchors = make(truths + anchors).to(dtype).split([truths, anchors])
    ious = backend.box_iou(gt_boxes, anchors, fmt)
    # A truth that overlaps nothing matches nothing, so its zeros must not tie.
    ious[ious.amax(1) == 0] = NAN if low_quality else 0
    best = ious.nan_to_num(0)
    expected = Matcher(0.5, 0.2)(best)
    if low_quality:
        expected = best.argmax(0).where((ious == ious.amax(1, keepdim=True)).any(0), expected)
    assert_equal(backend.match_boxes(gt_boxes, anchors, 0.5, 0.2, low_quality, fmt), expected)


GOOD = {
    "cxcywhr": [2, 2, 4, 4, 30],
    "xywhr": [0, 0, 4, 4, 30],
    "xyxyxyxy": [0, 0, 4, 0, 4, 4, 0, 4],
    "xyzxyz": [0, 0, 0, 4, 4, 4],
}


@pytest.mark.parametrize("fmt", GOOD)
def test_a_broken_box_overlaps_nothing(backend, fmt):
    good = torch.tensor([GOOD[fmt]], dtype=torch.float32)
    one_column = torch.eye(good.shape[1], dtype=torch.bool)
    broken = [good.where(~one_column, value) for value in (NAN, INF, -INF)]
    broken += [good * 0, good * 1e30]
    if fmt != "xyxyxyxy":
        broken += [good.where(~one_column[3], value) for value in (0, -4)]
    boxes = torch.cat([*broken, good, good])
    count = len(boxes) - 2
    assert not (backend.box_iou(boxes[:count], boxes, fmt) > 0).any()
    scores = torch.ones(count + 2)
    assert backend.nms(boxes, scores, 0, fmt=fmt).tolist() == list(range(count + 1))
    indices, lowered = backend.soft_nms(boxes, scores, 0, fmt=fmt)
    assert (indices.tolist(), lowered.tolist()) == (list(range(count + 1)), [1] * (count + 1))
    matches = backend.match_boxes(boxes, boxes, 0.5, 0.1, True, fmt)
    assert matches.tolist() == [-1] * count + [count] * 2


@pytest.mark.parametrize("fmt", GOOD)
def test_no_boxes(backend, fmt):
    none, good = torch.tensor([]), torch.tensor([GOOD[fmt]])
    assert backend.box_iou(good[None], none, fmt).shape == (1, 1, 0)
    assert backend.nms(good[:0], none, 0.5, fmt=fmt).shape == (0,)
    assert backend.match_boxes(none, good, 0.5, 0.5, fmt=fmt).tolist() == [-1]


@pytest.mark.parametrize(
    ("columns", "fmt", "message"),
    [
        (5, "xyxy", r"\[K, 4\]; got \[3, 5\] with fmt 'xyxy'. That would fit 'cxcywhr' or 'xywhr'"),
        (4, "xyzxyz", r"\[K, 6\]; got .* That would fit 'xyxy', 'xywh' or 'cxcywh'"),
        (7, "xywhr", r"\[K, 5\]; got \[3, 7\] with fmt 'xywhr'$"),
        (4, "XYXY", "fmt must be 'xyxy', .* or 'xyzxyz'; got 'XYXY'"),
    ],
)
def test_a_wrong_format_names_those_that_fit(backend, columns, fmt, message):
    boxes, ones = torch.ones(3, columns), torch.ones(3)
    for op, arguments in {
        "box_iou": (boxes,),
        "nms": (ones, 0.5),
        "batched_nms": (ones, ones, 0.5),
        "soft_nms": (ones,),
        "match_boxes": (boxes, 0.5, 0.5),
    }.items():
        with pytest.raises(ValueError, match=f"^{op}: .*{message}"):
            getattr(backend, op)(boxes, *arguments, fmt=fmt)
