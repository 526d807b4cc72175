"""roi_align and roi_pool on arguments and data that are wrong or extreme."""

import numpy as np
import pytest
import torch
import torchvision
from hypothesis import given
from hypothesis import strategies as st

import torch_ops
from tests.helpers import FLOATS, INF, LAYOUTS, NAN, assert_equal, assert_rounded
from tests.pooling import each_method, rois_for
from tests.reference import region_pool as reference

MAP = torch.arange(1.0, 129).reshape(2, 1, 8, 8)
ROIS = torch.tensor([[0.0, 1, 1, 6, 5]])
CORNERS = ROIS[:, 1:]
each_op = pytest.mark.parametrize("op", ["roi_align", "roi_pool"])


@each_op
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"input": MAP[0]}, r"input must be 4-D, \[N, C, H, W\]; got \[1, 8, 8\]"),
        ({"input": MAP.long()}, "input must be float32.*got int64"),
        ({"input": MAP[:, :, :0]}, "empty map; got height 0"),
        ({"input": MAP[..., :1].expand(2, 1, 8, 2**24)}, r"below 2\^24"),
        ({"boxes": CORNERS}, r"\[K, 5\], a list of \[L, 4\], or \[K, 4\] with .*got \[1, 4\]"),
        ({"boxes": ROIS[0]}, r"boxes must be .*got \[5\]"),
        ({"boxes": [ROIS]}, r"got a list with \[1, 5\]"),
        ({"boxes": [CORNERS] * 3}, "3 tensors for 2 images"),
        ({"boxes": ROIS.bool()}, "boxes must have a floating or integer type; got bool"),
        ({"boxes": ROIS.cfloat()}, "got complex64"),
        ({"batch_indices": ROIS[:, 0]}, r"got \[1, 5\] with batch_indices"),
        ({"boxes": [CORNERS], "batch_indices": ROIS[:, 0]}, "batch_indices goes with one"),
        ({"boxes": CORNERS, "batch_indices": ROIS[0]}, r"batch_indices must be \[1\].*got \[5\]"),
        ({"output_size": 0}, r"output_size must be at least 1.*got \(0, 0\)"),
        ({"output_size": (2, -1)}, "output_size must be at least 1"),
        ({"output_size": (2, 2, 2)}, "output_size must be one int or"),
        ({"output_size": (1, 2**24)}, r"output_size .* below 2\^24"),
        ({"output_size": 2**70}, "must fit 64 bits"),
        ({"output_size": 2**23, "boxes": ROIS.expand(2**20, 5)}, "overflows"),
        *[({"spatial_scale": bad}, "spatial_scale must be positive") for bad in (0, -1, NAN, INF)],
        ({"mode": "sum"}, "mode must be .*got 'sum'"),
    ],
)
def test_a_wrong_argument_is_named(backend, op, change, message):
    with pytest.raises(ValueError, match=f"^{op}: .*{message}"):
        getattr(backend, op)(**{"input": MAP, "boxes": ROIS, "output_size": 2, **change})


def test_limits_of_one_operator(backend):
    with pytest.raises(ValueError, match="sampling_ratio must be at most 1024; got 1025"):
        backend.roi_align(MAP, ROIS, 2, 1.0, 1025)
    with pytest.raises(ValueError, match="spatial_scale must be 1 in mode 'bilinear'"):
        backend.roi_pool(MAP, ROIS, 2, 0.5, "bilinear")
    with pytest.raises(ValueError, match="got uint8"):
        backend.roi_pool(MAP.byte(), ROIS, 2)


@each_op
@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("input", MAP.numpy()),
        ("input", None),
        ("boxes", ROIS.numpy()),
        ("boxes", ROIS.tolist()),
        ("output_size", 2.5),
        ("output_size", None),
        ("spatial_scale", "1"),
        ("mode", 1),
        ("batch_indices", [0]),
    ],
)
def test_a_wrong_kind_of_object_is_named(op, name, value):
    with pytest.raises(TypeError, match=f"^{op}: .*{name} must be"):
        getattr(torch_ops, op)(**{"input": MAP, "boxes": ROIS, "output_size": 2, name: value})


def test_numpy_numbers_are_numbers():
    expected = torch_ops.roi_align(MAP, ROIS, 2, 0.5, 2)
    for size in (np.int64(2), np.array([2, 2]), torch.Size([2, 2])):
        assert_equal(torch_ops.roi_align(MAP, ROIS, size, np.float32(0.5), np.int32(2)), expected)


@each_op
def test_nothing_to_pool_gives_an_empty_result(backend, op):
    pool = getattr(backend, op)
    for features, boxes in [
        (MAP, ROIS[:0]),
        (MAP, [CORNERS[:0]] * 2),
        (MAP, []),
        (MAP[:0], ROIS[:0]),
        (MAP[:, :, :0], ROIS[:0]),
    ]:
        assert pool(features, boxes, (2, 3)).shape == (0, 1, 2, 3)
    assert pool(MAP[:, :0], ROIS, (2, 3)).shape == (1, 0, 2, 3)


@each_method
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("channels_last", [False, True])
def test_padding_and_broken_rows_leave_the_others_alone(backend, op, mode, dtype, channels_last):
    features = torch.randn(2, 18, 8, 8).to(dtype)
    rois = rois_for(mode, 9, features.shape)
    expected = getattr(backend, op)(features, rois, 3, mode=mode)
    rois[1, 0], rois[3, 1], rois[4, 4], rois[5, 2], rois[6] = -1, NAN, INF, -INF, NAN
    rois[8] = torch.tensor([-1, NAN, 0, 0, 0])
    expected[[1, 8]], expected[3:7] = 0, NAN
    result = getattr(backend, op)(features, rois, 3, mode=mode, channels_last=channels_last)
    assert_equal(result, expected)


@each_op
@pytest.mark.parametrize("index", [2, -2, 0.5, 1e30, INF, NAN])
def test_an_index_that_is_no_image_reads_nothing(backend, op, index):
    pool, rois = getattr(backend, op), ROIS.repeat(3, 1)
    rois[1, 0] = index
    if backend.cuda_kernels:
        good = pool(MAP, ROIS, 2)
        assert_equal(pool(MAP, rois, 2), torch.cat([good, good * NAN, good]))
    else:
        with pytest.raises(IndexError, match=f"^{op}: row 1 of boxes has image index .* 2 images"):
            pool(MAP, rois, 2)


@pytest.mark.parametrize("aligned", [False, True])
@pytest.mark.parametrize("ratio", [0, 2])
def test_inverted_and_empty_boxes(backend, aligned, ratio):
    rois = torch.tensor([[0.0, 3, 3, 3, 3], [1, 6, 5, 1, 2], [0, 7, 1, 1, 6], [0, 20, 20, 30, 30]])
    for mode in ("avg", "max", "onnx_max"):
        arguments = MAP, rois, (2, 2), 1.0, ratio, aligned, mode
        assert_rounded(backend.roi_align(*arguments), reference.roi_align(*arguments))
    assert_equal(backend.roi_pool(MAP, rois, 2), torchvision.ops.roi_pool(MAP, rois, 2))


@pytest.mark.parametrize("reach", [300.0, 1e5, 1e9, 1e18, 3e38])
def test_a_huge_box_costs_what_the_map_does(backend, reach):
    """Anything slower would not finish."""
    features = torch.full((1, 2, 8, 8), 5.0, dtype=torch.float64)
    rois = torch.tensor([[0, -reach, 0, reach, 4]], dtype=torch.float64)
    for each in (features, features.float()):
        largest = torch.tensor([0, 5, 0.0]).expand(1, 2, 1, 3)
        assert_rounded(backend.roi_align(each, rois, (1, 3), mode="max"), largest)
        assert_rounded(backend.roi_pool(each, rois, (1, 3)), largest)
        # Nine of the 2 * reach samples along x lie between -1 and 8.
        mean = backend.roi_align(each, rois, 1).double()
        assert 8 <= mean.min() / 5 * 2 * min(reach, 1e30) <= 10.01


@given(
    corners=st.lists(
        st.floats(allow_nan=False, allow_infinity=False) | st.floats(-20, 20),
        min_size=4,
        max_size=4,
    ),
    scale=st.sampled_from([1.0, 1e-300, 1e300, 1e7]),
    ratio=st.sampled_from([0, 3]),
    aligned=st.booleans(),
    dtype=st.sampled_from(FLOATS[:2]),
)
def test_any_finite_box_stays_on_the_map(backend, corners, scale, ratio, aligned, dtype):
    features = LAYOUTS["cropped"](torch.ones(1, 3, 9, 17, dtype=dtype))
    rois = torch.tensor([[0, *corners]], dtype=torch.float64)
    results = [
        backend.roi_align(features, rois, 3, scale, ratio, aligned, mode)
        for mode in ("avg", "max", "onnx_max")
    ]
    results.append(backend.roi_pool(features, rois, 3, scale))
    results.append(backend.roi_pool(features, rois, 3, mode="bilinear"))
    assert all(((result >= 0) & (result <= 1 + 1e-5)).all() for result in results)


@each_method
@pytest.mark.parametrize("value", [NAN, INF, -INF])
def test_a_bad_pixel_reaches_only_the_bins_that_sample_it(backend, op, mode, value):
    features = torch.randn(1, 17, 12, 20)
    features[:, ::2, 0, 0] = features[:, :, 5, 7] = features[:, 1, 8:] = value
    rois = rois_for(mode, 10, features.shape)
    expected = getattr(reference, op)(features, rois, (4, 4), mode=mode)
    assert 0 < expected.isfinite().float().mean() < 1
    for layout in ("contiguous", "channels_last", "stepped"):
        for part in (slice(None), slice(1)):
            arranged = LAYOUTS[layout](features[:, part])
            assert_rounded(getattr(backend, op)(arranged, rois, 4, mode=mode), expected[:, part])


def test_a_crop_on_pixel_centres_ignores_its_neighbours(backend):
    features = torch.full((1, 1, 8, 8), NAN)
    features[..., 1:5, 2:6] = torch.tensor([1, INF, -INF, 4])
    for mode in ("avg", "max"):
        result = backend.roi_align(features, torch.tensor([[0, 2, 1, 6, 5]]), 4, 1.0, 1, True, mode)
        assert_equal(result, features[..., 1:5, 2:6])


def test_half_sums_do_not_overflow(backend):
    features = torch.full((1, 1, 40, 40), 60000.0, dtype=torch.float16)
    assert backend.roi_align(features, torch.tensor([[0, 0, 0, 32, 32]]), 1).item() == 60000


@each_op
@pytest.mark.heavy
def test_an_input_past_two_to_the_31(backend, op):
    for shape in ((2049, 1, 1024, 1024), (1, 1, 2049 * 1024, 1024)):
        features = torch.empty(
            shape, dtype=torch.float16, device=backend.device
        )  # mostly untouched
        features[-1, :, -8:] = 5
        rois = torch.tensor([[shape[0] - 1, 1, shape[2] - 6, 5, shape[2] - 2]])
        assert_rounded(getattr(backend, op)(features, rois, 4), 5)
