"""Sizes at which the CUDA kernels take another route. The CPU's kernels must agree there too."""

import pytest
import torch
import torch.nn.functional as F
import torchvision

import torch_ops
from tests.helpers import (
    INF,
    LAYOUTS,
    NAN,
    assert_equal,
    assert_proposals,
    assert_rounded,
    assert_same_bits,
    random_bits,
    random_boxes,
    random_rois,
)
from tests.reference import boxes as reference_boxes
from tests.reference import region_pool as reference

ALIGN_MODES = ["avg", "max", "onnx_max"]


@pytest.mark.parametrize("mode", ALIGN_MODES)
@pytest.mark.parametrize("ratio", [0, 2])
def test_every_route_takes_a_box_far_larger_than_the_map(backend, mode, ratio):
    """Its taps outgrow a block's table, unlike those of the boxes around it."""
    features = torch.randn(1, 20, 9, 11)
    rois = random_rois(5, features.shape)
    rois[2, 1:] = torch.tensor([-40.3, -31.7, 52.1, 44.9])
    rois[4, 1] = NAN
    expected = reference.roi_align(features, rois[:4], (6, 6), 1.0, ratio, mode=mode)
    results = [
        backend.roi_align(LAYOUTS[layout](features[:, :channels]), rois, 6, 1.0, ratio, mode=mode)
        for layout, channels in [("contiguous", 3), ("contiguous", 20), ("channels_last", 20)]
    ]
    for result in results:
        assert_rounded(result[:4], expected[:, : result.shape[1]])
        assert_equal(result[:, :3], results[0])
        assert result[4].isnan().all()


def test_every_route_takes_more_taps_than_a_table_holds(backend):
    features, rois = torch.randn(1, 16, 3, 3300), torch.tensor([[0, 0.5, 0, 3290, 3]])
    for arranged in features, LAYOUTS["channels_last"](features):
        assert_rounded(
            backend.roi_align(arranged, rois, (1, 2)),
            torchvision.ops.roi_align(features, rois, (1, 2)),
        )
        assert_equal(
            backend.roi_pool(arranged, rois, (1, 2)),
            torchvision.ops.roi_pool(features, rois, (1, 2)),
        )


@pytest.mark.parametrize("mode", ALIGN_MODES)
@pytest.mark.parametrize("size", [(1, 1), (5, 3)], ids=str)
def test_every_route_sums_wide_bins_alike(backend, mode, size):
    """With few channels a warp shares each bin."""
    features = torch.randn(1, 16, 7, 150)
    rois = torch.tensor([[0, 0.3, 0.2, 149.1, 6.6], [0, 3, 1, 9, 5], [0, 20.5, 2, 119, 4]])
    for pool, options in (backend.roi_align, {"mode": mode}), (backend.roi_pool, {}):
        by_table = pool(LAYOUTS["channels_last"](features), rois, size, **options)
        assert_equal(pool(features[:, :3], rois, size, **options), by_table[:, :3])


@pytest.mark.parametrize(
    ("channels", "count", "size"),
    [
        pytest.param(4, 300, (2, 2), id="a thread per value"),
        pytest.param(3, 1, (70, 45), id="ragged tiles"),
        pytest.param(3, 40, (64, 64), id="runs of rows", marks=pytest.mark.heavy),
        pytest.param(64, 600, (3, 7), id="runs of columns", marks=pytest.mark.heavy),
        pytest.param(24, 3, (5, 13), id="tiles of odd size in a larger output"),
        pytest.param(24, 3, (2, 70), id="parts of rows"),
        pytest.param(1100, 3, (1, 1), id="wide slabs"),
    ],
)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16], ids=str)
def test_every_route_covers_its_tiles(backend, channels, count, size, dtype):
    features = torch.randn(2, channels, 12, 15).to(dtype)
    rois = random_rois(count, features.shape, margin=2)
    expected = torchvision.ops.roi_align(features.float(), rois, size, 1.0, 2)
    for last in (False, True):
        arranged = LAYOUTS["channels_last" if last else "contiguous"](features)
        assert_rounded(
            backend.roi_align(arranged, rois, size, 1.0, 2, channels_last=last), expected
        )


@pytest.mark.parametrize(
    ("count", "size"),
    [(300, (1, 1)), (90, (1, 3)), pytest.param(180_000, (3, 1), marks=pytest.mark.heavy)],
    ids=["a box per thread", "boxes across blocks", "several rounds"],
)
def test_every_route_gathers_many_small_results(backend, count, size):
    features = torch.randn(2, 3, 12, 15)
    rois = random_rois(count, features.shape)
    rois[:, 3:] += 0.5
    expected = torchvision.ops.ps_roi_align(features, rois, size, 1.0, 1)
    assert_rounded(backend.ps_roi_align(features, rois, size, 1.0, 1), expected)


def test_a_crop_of_no_image_is_black_where_it_cannot_be_nan(backend):
    if not backend.cuda_kernels:
        pytest.skip("the CPU raises an error")
    image = torch.full((1, 3, 8, 8), 200, dtype=torch.uint8)
    rois = torch.tensor([[0, 0, 0, 8, 8], [1, 0, 0, 8, 8]])
    pixels = backend.resized_crops(image, rois, 4, dtype=torch.uint8)
    assert pixels.flatten(1).unique(dim=1).tolist() == [[200], [0]]
    assert backend.resized_crops(image, rois, 4, [0.5], [0.5])[1].isnan().all()


def spread(tensor, strides, device):
    size = sum((n - 1) * stride for n, stride in zip(tensor.shape, strides, strict=True)) + 1
    storage = torch.empty(size, dtype=tensor.dtype, device=device)
    return storage.as_strided(tensor.shape, strides).copy_(tensor)


@pytest.mark.heavy
def test_rows_too_far_apart_for_32_bits(backend):
    features, rois = torch.randn(1, 16, 3, 5).half(), torch.tensor([[0.0, 0, 0, 5, 3]])
    far = spread(features, (0, 1, 2**30 + 8, 16), backend.device)
    assert_equal(backend.roi_align(far, rois, 3), backend.roi_align(features, rois, 3))
    assert_equal(backend.roi_pool(far, rois, 3), backend.roi_pool(features, rois, 3))
    assert_equal(backend.pixel_shuffle(far, 2), F.pixel_shuffle(features, 2))
    assert_equal(backend.deconv_upsample(far, 2, 1), backend.deconv_upsample(features, 2, 1))


@pytest.mark.heavy
def test_columns_too_far_apart_for_32_bits(backend):
    masks, box = torch.randn(2, 5, 3).half(), torch.tensor([[0.0, 0, 9, 7]])
    far = spread(masks, (5, 1, 2**30 + 8), backend.device)
    for mode in "bilinear", "nearest":
        assert_equal(backend.resize_masks(far, 9, mode), backend.resize_masks(masks, 9, mode))
    assert_equal(backend.resize_batch([far], 9), backend.resize_batch([masks], 9))
    assert_equal(*(backend.heatmaps_to_keypoints(each[None], box) for each in (far, masks)))


@pytest.mark.heavy
def test_results_large_enough_for_strips_of_rows(backend):
    images, size = torch.randn(3, 1, 40, 5), (5501, 9)
    resized, _ = backend.resize_batch(images, (5503, 11), [size] * 3, center=True, fill=7)
    masks = backend.resize_masks(images[:, 0], size)
    for index, image in enumerate(images):
        alone, _ = backend.resize_batch([image], size, [size])
        assert_equal(resized[index], F.pad(alone[0], (1, 1, 1, 1), value=7))
        assert_equal(masks[index], alone[0, 0] > 0)


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int16, torch.int32], ids=str)
@pytest.mark.parametrize("width", [241, 242, 248, 249, 256, 497])
def test_rows_of_masks_that_start_inside_words(backend, width, dtype):
    masks = random_bits((2, 9, width), dtype)
    assert_equal(backend.resize_masks(masks, (9, width), "nearest"), masks)


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float16, torch.float32], ids=str)
@pytest.mark.parametrize("shape", [(2, 18, 3, 301), (1, 27, 41, 37), (1, 2700, 2, 3)], ids=str)
def test_every_route_rearranges_long_odd_rows(backend, dtype, shape):
    deep = random_bits(shape, dtype)
    wide = F.pixel_shuffle(deep, 3)
    for layout in ("contiguous", "channels_last", "cropped"):
        assert_same_bits(backend.pixel_shuffle(LAYOUTS[layout](deep), 3), wide)
        assert_same_bits(backend.pixel_unshuffle(LAYOUTS[layout](wide), 3), deep)


@pytest.mark.parametrize("limit", [None, 700, 2550])
def test_suppression_across_chunks_with_groups_and_a_limit(backend, limit):
    corners = torch.rand(4300, 2) * 200
    boxes = torch.cat([corners, corners + 10 + torch.rand(4300, 2) * 5], 1)
    scores, groups = torch.rand(4300).round(decimals=3), torch.randint(3, (4300,))
    # Far enough apart that the groups cannot meet, and exact in float64.
    apart = boxes.double() + 1024 * groups[:, None]
    expected = torchvision.ops.nms(apart, scores.double(), 0.5)
    assert len(expected) > 2550
    assert_equal(backend.batched_nms(boxes.double(), scores, groups, 0.5, limit), expected[:limit])


@pytest.mark.parametrize("limit", [40, 512, 513])
@pytest.mark.parametrize("threshold", [0.0, 0.7])
def test_every_route_of_detections_keeps_what_nms_keeps(backend, limit, threshold):
    """Most boxes are suppressed, so the limit is reached late or never. Some are too small."""
    corners = torch.rand(1, 2300, 2, dtype=torch.float64) * 130
    boxes = torch.cat([corners, corners + 9.5 + torch.rand(1, 2300, 2) * 5], 2)
    scores = torch.rand(1, 2300, 1, dtype=torch.float64)
    options = {"pre_nms_top_n": 9999, "min_size": 10, "iou_threshold": 0.25, "max_output": limit}
    *_, (kept,) = backend.select_detections(scores, boxes, score_threshold=threshold, **options)
    is_large = (boxes[0, :, 2:] - boxes[0, :, :2] >= 10).all(1)
    (rows,) = torch.where(is_large & (scores[0, :, 0] > threshold))
    expected = rows[torchvision.ops.nms(boxes[0, rows], scores[0, rows, 0], 0.25)][:limit]
    assert_equal(kept, F.pad(expected, (0, limit - len(expected)), value=-1))


def test_a_chain_of_boxes_settles_across_chunks(backend):
    """Each box's fate hangs on that of the one before."""
    starts = torch.arange(1100.0)[:, None] * torch.tensor([1, 0, 1, 0])
    boxes = starts + torch.tensor([0, 0, 4, 1])
    assert_equal(backend.nms(boxes, torch.ones(1100), 0.5), torch.arange(0, 1100, 2))


@pytest.mark.heavy
def test_more_boxes_than_are_ranked_by_counting(backend):
    boxes, scores = random_boxes(17_000, 300, 300), torch.rand(17_000).round(decimals=3)
    assert_equal(backend.nms(boxes, scores, 0.3, 50), torchvision.ops.nms(boxes, scores, 0.3)[:50])


def network_outputs(images, grids, dtype=torch.float32):
    base = torch.tensor([[-8.0, -8, 8, 8], [-20, -10, 20, 10], [-12, -24, 12, 24]])
    return (
        [torch.randn(images, 3, *grid, dtype=dtype) for grid in grids],
        [torch.randn(images, 12, *grid, dtype=dtype) * 0.2 for grid in grids],
        [torch_ops.grid_anchors(base, grid, 8) for grid in grids],
        torch.tensor([[700, 700]] * images),
    )


def check_proposals(backend, outputs, *top_n):
    expected = reference_boxes.generate_proposals(*outputs, *top_n, 0.7, 1e-3)
    actual = backend.generate_proposals(*outputs, *top_n, 0.7, 1e-3)
    assert_proposals(actual, expected)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("scores", ["close", "all tied", "two values", "few finite"])
def test_selection_breaks_ties_by_index(backend, scores, dtype):
    outputs = network_outputs(1, [(30, 31), (3, 4)], dtype)
    for level in outputs[0]:
        if scores == "close":
            level.mul_(1e-6).add_(1)
        if scores == "all tied":
            level.fill_(-2)
        if scores == "two values":
            level.copy_(level > 2.2)
        if scores == "few finite":
            level[level < 2.2] = -INF
    check_proposals(backend, outputs, 100, 120)


@pytest.mark.heavy
@pytest.mark.parametrize("pre_nms_top_n", [6000, pytest.param(17_000, marks=pytest.mark.slow)])
def test_proposals_at_their_default_size_and_beyond(backend, pre_nms_top_n):
    check_proposals(backend, network_outputs(1, [(80, 80), (5, 5)]), pre_nms_top_n, 300)
