"""Each of the CPU's routes, forced, so that retuning the costs cannot leave one untested."""

from itertools import product
from math import inf, nan

import pytest
import torch
from torchvision.ops import roi_align

from tests.helpers import LAYOUTS, assert_equal, assert_rounded, random_rois
from tests.pooling import each_method, rois_for
from tests.reference import region_pool as reference

# A layout and a number of channels that allow each.
ROUTES = {
    "direct": ("stepped", 7),
    "interleaved": ("cropped_channels_last", 37),
    "staged": ("cropped", 37),
    "planar": ("cropped", 7),
    "packed": ("channels_last", 3),
    "scalar": ("transposed", 7),
}


def forced(backend, route, op, *arguments, **options):
    if backend.cuda_kernels:
        pytest.skip("these are the CPU's routes")
    backend.force_route(route)
    try:
        result = getattr(backend, op)(*arguments, **options)
    finally:
        runs = backend.force_route("")
    assert runs >= 1
    return result


@pytest.mark.parametrize("route", ROUTES)
@each_method
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_a_forced_route_gives_the_same_bits(backend, route, op, mode, dtype):
    layout, channels = ROUTES[route]
    features = LAYOUTS[layout](torch.randn(2, channels, 11, 21).to(dtype))
    rois = rois_for(mode, 6, features.shape)
    arguments = features, rois, (3, 5)
    results = tuple(
        forced(backend, route, op, *arguments, mode=mode, channels_last=channels_last)
        for channels_last in (False, True)
    )
    assert_equal(results, (getattr(backend, op)(*arguments, mode=mode),) * 2)
    assert_rounded(results[0], getattr(reference, op)(*arguments, mode=mode))


@pytest.mark.parametrize("route", ROUTES)
def test_few_samples_of_wide_boxes(backend, route):
    layout, channels = ROUTES[route]
    features = LAYOUTS[layout](torch.randn(1, channels, 2, 6000))
    # The last box runs backwards, from a sample in the map's last vector.
    rois = torch.tensor([[0, 3, 0, 5900, 2], [0, 4000, 0, 8000, 1], [0, 7200, 0, 0, 2.0]])
    arguments = features, rois, (2, 3), 1, 1, True
    result = forced(backend, route, "roi_align", *arguments)
    assert_equal(result, backend.roi_align(*arguments))
    torch.testing.assert_close(result, roi_align(*arguments))


@pytest.mark.parametrize(
    ("op", "options"),
    [
        ("roi_pool", {}),
        *(
            ("roi_align", {"sampling_ratio": ratio, "aligned": aligned})
            for ratio in (0, 1, 6)
            for aligned in (False, True)
        ),
    ],
)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.float16], ids=str)
def test_a_box_in_each_lane_gives_the_same_bits(backend, op, options, dtype):
    features = torch.randn(3, 3, 13, 29).to(dtype)
    features[0, 0, 5, 7], features[1, 1, :, 0], features[2, 2, 6] = nan, inf, -inf
    rois = random_rois(200, features.shape, margin=3)
    rois[100:, 3:] = rois[100:, 1:3] + 4 * torch.rand(100, 2)
    rois[::3] = (rois[::3] * 2).round() / 2  # samples on pixels, and halves to round
    # Between the others lie boxes that no lane takes.
    rois[5, 0], rois[6, 1], rois[7, 3], rois[8, 4], rois[9, 1] = -1, nan, 1e9, -2, -1e9

    def pool(route, size, features=features, **layout):
        return forced(backend, route, op, features, rois, size, **options, **layout)

    for size in (1, 1), (2, 3):
        expected = pool("direct", size)
        assert_equal(pool("across", size), expected)
        assert_equal(
            pool("across", size, LAYOUTS["stepped"](features), channels_last=True), expected
        )


@pytest.mark.parametrize("layout", ["contiguous", "channels_last"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16], ids=str)
def test_windows_give_the_same_maxima(backend, layout, dtype):
    features = LAYOUTS[layout](torch.randn(2, 19, 17, 23).to(dtype))
    features[0, 0, 5, 7], features[1, 1, :, 0], features[1, 2] = nan, inf, -inf
    rois = random_rois(60, features.shape, margin=3)
    rois[5, 0], rois[6, 1] = -1, nan
    arguments = "roi_pool", features, rois, (2, 3)
    assert_equal(forced(backend, "windows", *arguments), forced(backend, "direct", *arguments))


@pytest.mark.parametrize(
    ("op", "route"),
    [
        ("roi_pool", "windows"),
        *product(["roi_align", "roi_pool"], ["across", "staged", "planar", "scalar"]),
    ],
)
def test_no_route_shows_in_the_sign_of_a_zero(backend, op, route):
    features = torch.zeros(1, 16, 9, 20).copysign(torch.randn(1, 16, 9, 20))
    arguments = op, features, random_rois(40, features.shape), 2
    expected = forced(backend, "direct", *arguments)
    assert_equal(forced(backend, route, *arguments).signbit(), expected.signbit())


@pytest.mark.parametrize("channels", [33, 64, 100, 260, 1028])
@pytest.mark.parametrize("layout", ["contiguous", "channels_last"])
def test_every_width_of_bin_and_slab(backend, channels, layout):
    features = LAYOUTS[layout](torch.randn(1, channels, 12, 9))
    rois = torch.tensor([[0, 1, 0, 8, height] for height in (0.5, 2, 3, 5, 7, 11)])
    route = "staged" if layout == "contiguous" else "interleaved"
    for op in "roi_align", "roi_pool":
        expected = forced(backend, "direct", op, features, rois, 2)
        for channels_last in False, True:
            result = forced(backend, route, op, features, rois, 2, channels_last=channels_last)
            assert_equal(result, expected)


@pytest.mark.parametrize("shape", [(1, 2, 1, 150), (1, 1, 150, 2), (40, 1, 1, 3)])
def test_long_bins_in_lanes_reach_the_end_of_the_map(backend, shape):
    features = torch.randn(shape)
    rois = random_rois(300, shape, margin=2)
    for size in (1, 1), (2, 128):
        for op in "roi_align", "roi_pool":
            arguments = op, features, rois, size
            assert_equal(
                forced(backend, "across", *arguments), forced(backend, "direct", *arguments)
            )
