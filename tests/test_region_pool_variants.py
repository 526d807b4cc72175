"""roi_align_rotated, ps_roi_align and ps_roi_pool."""

import math
import random
import tempfile
from functools import partial

import pytest
import torch
import torchvision
from torchvision import tv_tensors
from torchvision.ops import box_convert

import torch_ops
from tests.helpers import (
    FLOATS,
    INF,
    LAYOUTS,
    NAN,
    Calls,
    assert_equal,
    assert_rounded,
    random_rois,
)
from tests.onnx_runs import in_onnx_runtime, to_onnx
from tests.pooling import assert_as_torchvision
from tests.reference import engines
from tests.reference import region_pool as reference
from tests.reference.shapes import rotated

ROTATED, SENSITIVE = "roi_align_rotated", ["ps_roi_align", "ps_roi_pool"]
each_op = pytest.mark.parametrize("op", [ROTATED, *SENSITIVE])
each_sensitive_op = pytest.mark.parametrize("op", SENSITIVE)


def rois_for(op, count, shape):
    """On the map and over its edges."""
    rois = random_rois(count, shape, margin=3)
    return rotated(rois) if op == ROTATED else rois


def inputs_for(op, count=6, shape=(2, 12, 9, 11)):
    return torch.randn(shape), rois_for(op, count, shape)


def options_for(op, scale, ratio):
    return (scale,) if op == "ps_roi_pool" else (scale, ratio)


@each_op
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_random_calls_equal_the_reference(backend, op, dtype):
    draw = random.Random(f"{op} {dtype}")
    for layout in [*LAYOUTS, "channels_last"]:
        size = draw.choice([(1, 1), (2, 3), (3, 2), (4, 4)])
        channels = draw.choice([1, 2, 3, 5, 16, 37, 72] if op == ROTATED else [1, 2, 5, 9])
        channels *= 1 if op == ROTATED else math.prod(size)
        shape = draw.randint(1, 3), channels, draw.choice([1, 2, 9]), draw.choice([1, 2, 14])
        features, rois = inputs_for(op, draw.choice([1, 7]), shape)
        features = LAYOUTS[layout](features.to(dtype))
        rois[::3, 3] -= 4  # some of these are inverted
        options = options_for(op, draw.choice([1, 0.5, 1.25]), draw.choice([-1, 0, 1, 2, 3]))
        actual = getattr(backend, op)(features, rois, size, *options)
        assert actual.dtype == dtype
        assert actual.is_contiguous()
        assert_rounded(actual, getattr(reference, op)(features, rois, size, *options))


@pytest.mark.parametrize("size", [(1, 300), (300, 1), (9, 70), (20, 20)], ids=str)
@pytest.mark.parametrize("channels", [3, 80])
def test_rotated_results_of_many_tiles(backend, size, channels):
    features, rois = inputs_for(ROTATED, 2, (1, channels, 6, 7))
    rois[0, 1:5] = torch.tensor([3.5, 3, 4, 2])  # wholly on the map, which has a path of its own
    expected = reference.roi_align_rotated(features, rois, size, 1, 1)
    for channels_last in (False, True):
        actual = backend.roi_align_rotated(features, rois, size, 1, 1, channels_last=channels_last)
        assert actual.stride(1) == (1 if channels_last else math.prod(size))
        assert_rounded(actual, expected)


@each_sensitive_op
@pytest.mark.parametrize(
    ("channels", "size"), [(10, (7, 7)), (300, (1, 2)), (1, (2, 260))], ids=str
)
def test_the_sensitive_pair_equals_torchvision(backend, op, channels, size):
    features, rois = inputs_for(op, 12, (2, channels * math.prod(size), 13, 70))
    rois[::2] = rois[::2].round()
    for scale, ratio in [(1.0, -1), (0.5, 2), (0.7, 0)]:
        arguments = features, rois, size, *options_for(op, scale, ratio)
        expected = getattr(torchvision.ops, op)(*arguments).nan_to_num(0)
        assert_as_torchvision(getattr(backend, op)(*arguments), expected, features)


def test_a_sensitive_bin_with_no_samples_is_zero(backend):
    features, flat = torch.ones(1, 4, 5, 5), torch.tensor([[0.0, 1, 2, 4, 2]])
    assert torchvision.ops.ps_roi_align(features, flat, 2).isnan().all()
    assert not backend.ps_roi_align(features, flat, 2).any()


@pytest.mark.parametrize("ratio", [0, 2])
def test_rotated_boxes_equal_openvino(ratio):
    pytest.importorskip("openvino")
    features, rois = inputs_for(ROTATED, 30, (2, 5, 20, 24))
    rois[:, 1:5] *= 2
    peer = engines.openvino_rotated(features, rois, (3, 4), 0.5, ratio)
    actual = torch_ops.roi_align_rotated(features, rois, (3, 4), 0.5, ratio)
    torch.testing.assert_close(actual, peer.result(peer.run()), rtol=0, atol=1e-4)


@pytest.mark.parametrize("quarters", [-3, 0, 1, 2, 3, 4001])
def test_right_angles_turn_the_pixels_exactly(backend, quarters):
    features = torch.randn(1, 2, 6, 6)
    features[0, 0, 1, 2], features[0, 1, 4, 4] = NAN, INF
    box = torch.tensor([[0, 3, 3, 6, 6, 90 * quarters]])
    assert_equal(backend.roi_align_rotated(features, box, 6), features.rot90(-quarters, (2, 3)))


@pytest.mark.parametrize("ratio", [0, 3])
def test_no_angle_is_aligned_roi_align(backend, ratio):
    features, rois = inputs_for("roi_align")
    rois[:, 1:] = (rois[:, 1:] * 8).round() / 8
    boxes = rotated(rois) * torch.tensor([1, 1, 1, 1, 1, 0])
    expected = torchvision.ops.roi_align(features, rois, (2, 4), 1, ratio, aligned=True)
    assert_rounded(backend.roi_align_rotated(features, boxes, (2, 4), 1, ratio), expected)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_rotated_bins_of_many_samples(backend, dtype):
    features = torch.rand(1, 17, 20, 30, dtype=dtype) + 1
    rois = torch.tensor([[0, 14, 9, 150, 41, 33], [0, 40, 20, 12, 300, 80], [0, 9, 9, 140, 9, 0]])
    assert_rounded(
        backend.roi_align_rotated(features, rois, (1, 2)),
        reference.roi_align_rotated(features, rois, (1, 2)),
    )
    assert_rounded(
        backend.roi_align_rotated(features, rois[:1], (1, 2), 0.2, 32),
        reference.roi_align_rotated(features, rois[:1], (1, 2), 0.2, 32),
    )


@pytest.mark.parametrize("ratio", [-1, 1, 3, 16, 17])
def test_rotated_boxes_wholly_on_the_map(backend, ratio):
    features, rois = inputs_for(ROTATED, 3, (2, 5, 30, 30))
    rois[:, 1:5] = torch.tensor([14.0, 14, 5, 5]) + torch.rand(3, 4) * torch.tensor([2, 2, 12, 12])
    rois[0, 3] *= -1
    expected = reference.roi_align_rotated(features, rois, (2, 3), 1, ratio)
    assert_rounded(backend.roi_align_rotated(features, rois, (2, 3), 1, ratio), expected)


@pytest.mark.parametrize("degrees", [0, 30, 90, 225])
def test_a_huge_rotated_box_costs_only_the_map(backend, degrees):
    features = torch.ones(1, 1, 40, 50, dtype=torch.float64)
    for side in (1e4, 1e7, 1e12):
        box = torch.tensor([[0, 20.2, 20.2, side, side, degrees]], dtype=torch.float64)
        covered = backend.roi_align_rotated(features, box, 1).item() * side**2
        assert covered == pytest.approx(41 * 51, rel=0.01)
    sides = [1e-30, 3, 1e9, 1e30, 1e300]
    rois = [[0, x, 9, w, h, degrees] for x in (9, -1e30) for w in sides for h in sides[2:]]
    for each in (features, features.float().expand(1, 16, 40, 50).contiguous()):
        pooled = backend.roi_align_rotated(each, torch.tensor(rois, dtype=torch.float64), 2)
        assert pooled.abs().max() < 1e-5


@each_sensitive_op
def test_a_huge_sensitive_box_costs_only_the_map(backend, op):
    features, box = torch.ones(1, 4, 9, 9), torch.tensor([[0, -1e30, -1e30, 3e38, 3e38]])
    pooled = getattr(backend, op)(features, box, 2)
    assert ((pooled >= 0) & (pooled <= 1 + 1e-6)).all()


@pytest.mark.parametrize(
    ("route", "layout"),
    [("direct", "stepped"), ("interleaved", "cropped_channels_last"), ("staged", "cropped")],
)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_every_rotated_route_gives_the_same_bits(backend, route, layout, dtype, set_threads):
    if backend.cuda_kernels:
        pytest.skip("these are the CPU's routes")
    features, rois = inputs_for(ROTATED, 150, (2, 45, 150, 21))
    features = features.to(dtype)
    rois[:, 4] /= 8  # so that the ring of staged rows wraps
    set_threads(1)
    expected = backend.roi_align_rotated(features, rois, (3, 5))
    set_threads(3)
    backend.force_route(route)
    try:
        actual = backend.roi_align_rotated(LAYOUTS[layout](features), rois, (3, 5))
    finally:
        runs = backend.force_route("")
    assert runs >= 2
    assert_equal(actual, expected)


@pytest.mark.heavy
@each_op
def test_rows_past_32_bit_offsets(backend, op):
    if backend.device == "cuda":
        pytest.skip("moving the map would touch all its memory")
    features, rois = inputs_for(op, 9, (1, 16, 3, 4))
    with tempfile.NamedTemporaryFile() as sparse:
        memory = torch.from_file(sparse.name, True, 2**32 + 128, dtype=torch.float16)
    apart = memory.as_strided(features.shape, (0, 1, 2**31 + 16, 16)).copy_(features)
    pool = partial(getattr(backend, op), boxes=rois, output_size=2)
    assert_equal(pool(apart), pool(features.half()))


@each_op
def test_the_three_forms_of_boxes_agree(backend, op):
    features, rois = inputs_for(op, 40, (20, 16, 5, 6))
    rois = rois[rois[:, 0].argsort()].round()
    pool = partial(getattr(backend, op), features, output_size=2)
    expected = pool(rois)
    assert_equal(pool(tuple(rois[rois[:, 0] == image, 1:] for image in range(20))), expected)
    assert_equal(pool(rois[:, 1:].half(), batch_indices=rois[:, 0].int()), expected)
    assert_equal(pool(rois.long()), expected)
    assert pool(torch.tensor([])).shape == (0, *expected.shape[1:])


@pytest.mark.parametrize("format", ["cxcywhr", "xywhr", "xyxyxyxy", "xyxy", "xywh", "cxcywh"])
def test_labelled_boxes_are_read_in_their_own_format(format):
    features, boxes = torch.rand(1, 2, 20, 20), torch.tensor([[9.0, 8, 6, 10, 30]])
    if format in ("xyxy", "xywh", "cxcywh"):
        boxes[:, 4] = 0
        values = box_convert(boxes[:, :4], "cxcywh", format)
    else:
        values = box_convert(boxes, "cxcywhr", format)
    labelled = tv_tensors.BoundingBoxes(values, format=format.upper(), canvas_size=(20, 20))
    torch.compiler.reset()
    pool = torch_ops.RoIAlignRotated(3, 1, 2)
    for each in (pool, torch.compile(pool, backend="eager", fullgraph=True)):
        actual = each(tv_tensors.Image(features), [labelled])
        assert type(actual) is torch.Tensor
        assert_rounded(actual, pool(features, [boxes]))


def test_labelled_corners_may_run_either_way():
    features, boxes = torch.rand(1, 2, 20, 20), torch.tensor([[9.0, 8, 6, 10, 30]])
    corners = box_convert(boxes, "cxcywhr", "xyxyxyxy").view(1, 4, 2).flip(1).flatten(1)
    labelled = tv_tensors.BoundingBoxes(corners, format="XYXYXYXY", canvas_size=(20, 20))
    pool = torch_ops.RoIAlignRotated(3, 1, 2)
    assert_rounded(pool(features, [labelled]), pool(features, [boxes]))


@each_op
@pytest.mark.parametrize("channels", [4, 32])
def test_padding_and_broken_boxes_fill_only_their_rows(backend, op, channels):
    features, rois = inputs_for(op, 9, (2, channels, 5, 6))
    expected = getattr(backend, op)(features, rois, 2)
    rois[0], rois[0, 0], expected[0] = NAN, -1, 0
    for column in range(1, rois.shape[1]):
        rois[column, column], expected[column] = [NAN, INF, -INF][column % 3], NAN
    rois[rois.shape[1] - 1, 0] = 7  # is not checked
    assert_equal(getattr(backend, op)(features, rois, 2), expected)

    rois[8, 0], expected[8] = 2, NAN
    if backend.cuda_kernels:
        assert_equal(getattr(backend, op)(features, rois, 2), expected)
    else:
        with pytest.raises(IndexError, match=f"^{op}: row 8 of boxes has image index 2"):
            getattr(backend, op)(features, rois, 2)


@each_op
def test_nan_and_inf_reach_only_the_bins_that_weigh_them(backend, op):
    features, rois = inputs_for(op, 12)
    features[:, ::2, 0, 0], features[:, 1::2, 4, 5] = NAN, INF
    expected = getattr(reference, op)(features, rois, (2, 2))
    assert_rounded(getattr(backend, op)(features, rois, 2), expected)


@pytest.mark.parametrize(
    ("op", "change", "message"),
    [
        (ROTATED, {"boxes": torch.ones(3, 5)}, r"\[K, 6\], a list of \[L, 5\], or \[K, 5\] with"),
        (ROTATED, {"boxes": [torch.ones(3, 4)]}, r"got a list with \[3, 4\]"),
        (ROTATED, {"input": torch.ones(1, 4, 5, 5).byte()}, "input must be float32.*got uint8"),
        (ROTATED, {"sampling_ratio": 1025}, "sampling_ratio must be at most 1024"),
        (ROTATED, {"spatial_scale": 0}, "spatial_scale must be positive"),
        ("ps_roi_align", {"output_size": (5, 1)}, r"divisible by the 5 bins .* got \[2, 12, 9"),
        ("ps_roi_align", {"boxes": torch.ones(3, 6)}, r"boxes must be \[K, 5\]"),
        ("ps_roi_pool", {"output_size": 2**23}, "channels must be divisible"),
        ("ps_roi_pool", {"output_size": 0}, "output_size must be at least 1"),
        ("ps_roi_pool", {"input": torch.ones(1, 4, 0, 5)}, "empty map"),
    ],
)
def test_a_wrong_argument_is_named(op, change, message):
    features, rois = inputs_for(op)
    with pytest.raises(ValueError, match=f"^{op}: .*{message}"):
        getattr(torch_ops, op)(**{"input": features, "boxes": rois, "output_size": 2, **change})


def test_the_modules_show_their_settings():
    for name, settings in [("PSRoIAlign", (7, 0.5, 2)), ("PSRoIPool", ((2, 3), 0.5))]:
        assert repr(getattr(torch_ops, name)(*settings)) == repr(
            getattr(torchvision.ops, name)(*settings)
        )


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(
    ("op", "ratio", "dtype"),
    [
        (ROTATED, 0, torch.float32),
        (ROTATED, 2, torch.float64),
        ("ps_roi_align", 0, torch.float64),
        ("ps_roi_align", 3, torch.float32),
        ("ps_roi_pool", 0, torch.float32),
    ],
    ids=str,
)
def test_onnx_runtime_equals_eager_at_any_size(op, ratio, dtype):
    def pool(features, rois):
        return getattr(torch_ops, op)(features, rois, (2, 3), *options_for(op, 0.5, ratio))

    def inputs(count, shape):
        features, rois = inputs_for(op, count, shape)
        rois[:, 1:5] *= 2
        rois[1::2, 1:] = rois[1::2, 1:].round()
        rois[::4, 3] -= 9
        rois[1::7, 0], rois[2::7, -1], rois[3::7, 1] = -1, NAN, INF
        return features.to(dtype), rois

    free = torch.export.Dim.DYNAMIC
    any_size = (({0: free, 2: free, 3: free}, {0: free}),)
    model = to_onnx(Calls(pool), inputs(3, (2, 12, 9, 11)), dynamic_shapes=any_size)
    assert {node.domain for node in model.graph.node} == {""}
    program = in_onnx_runtime(model)
    for count, shape in [(0, (1, 12, 5, 5)), (1, (1, 12, 1, 1)), (60, (3, 12, 17, 8))]:
        tensors = inputs(count, shape)
        assert_rounded(*program(*tensors), pool(*tensors))
