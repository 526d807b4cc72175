"""Each of the CPU's routes, forced, so that retuning the costs cannot leave one untested."""

import pytest
import torch
from torchvision.ops import roi_align

from tests.helpers import LAYOUTS, assert_equal, assert_rounded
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


@pytest.mark.parametrize("route", ROUTES)
@each_method
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_a_forced_route_gives_the_same_bits(backend, route, op, mode, dtype):
    if backend.cuda_kernels:
        pytest.skip("these are the CPU's routes")
    layout, channels = ROUTES[route]
    features = LAYOUTS[layout](torch.randn(2, channels, 11, 21).to(dtype))
    rois = rois_for(mode, 6, features.shape)

    def pool(**options):
        return getattr(backend, op)(features, rois, (3, 5), mode=mode, **options)

    backend.force_route(route)
    try:
        forced = pool(), pool(channels_last=True)
    finally:
        runs = backend.force_route("")
    assert runs >= 2
    assert_equal(forced, (pool(), pool()))
    assert_rounded(forced[0], getattr(reference, op)(features, rois, (3, 5), mode=mode))


@pytest.mark.parametrize("route", ROUTES)
def test_few_samples_of_wide_boxes(backend, route):
    if backend.cuda_kernels:
        pytest.skip("these are the CPU's routes")
    layout, channels = ROUTES[route]
    features = LAYOUTS[layout](torch.randn(1, channels, 2, 6000))
    # The last box runs backwards, from a sample in the map's last vector.
    rois = torch.tensor([[0, 3, 0, 5900, 2], [0, 4000, 0, 8000, 1], [0, 7200, 0, 0, 2.0]])
    backend.force_route(route)
    try:
        forced = backend.roi_align(features, rois, (2, 3), 1, 1, True)
    finally:
        runs = backend.force_route("")
    assert runs >= 1
    assert_equal(forced, backend.roi_align(features, rois, (2, 3), 1, 1, True))
    torch.testing.assert_close(forced, roi_align(features, rois, (2, 3), 1, 1, True))
