"""roi_align and roi_pool on valid input."""

import pytest
import torch
import torchvision
from hypothesis import given
from hypothesis import strategies as st

import torch_ops
from tests.helpers import (
    FLOATS,
    LAYOUTS,
    assert_equal,
    assert_rounded,
    needs_torchscript,
    random_rois,
)
from tests.pooling import assert_as_torchvision, each_method, rois_for
from tests.reference import region_pool as reference


@each_method
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_every_layout_matches_the_reference(backend, op, mode, dtype):
    features = torch.randn(2, 19, 13, 18).to(dtype)
    rois = rois_for(mode, 7, features.shape)
    expected = getattr(reference, op)(features, rois, (3, 5), mode=mode)
    for arrange in LAYOUTS.values():
        for channels_last in (False, True):
            result = getattr(backend, op)(
                arrange(features), rois, (3, 5), mode=mode, channels_last=channels_last
            )
            layout = torch.channels_last if channels_last else torch.contiguous_format
            assert result.dtype == dtype
            assert result.is_contiguous(memory_format=layout)
            assert_rounded(result, expected)


@pytest.mark.parametrize("channels", [1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 33, 64, 65, 257, 490])
def test_channel_counts_match_torchvision(backend, channels):
    features = torch.randn(2, channels, 17, 23)
    # Few boxes and many take different routes through the kernels.
    for rois in (random_rois(1, features.shape, 2), random_rois(24, features.shape, 2)):
        average = torchvision.ops.roi_align(features, rois, 7, 1.0, 2)
        largest = torchvision.ops.roi_pool(features, rois, 7)
        for layout in ("contiguous", "channels_last"):
            arranged = LAYOUTS[layout](features)
            for last in (False, True):
                assert_rounded(
                    backend.roi_align(arranged, rois, 7, 1.0, 2, channels_last=last), average
                )
                assert_equal(backend.roi_pool(arranged, rois, 7, channels_last=last), largest)


@given(
    shape=st.tuples(st.integers(1, 3), st.integers(1, 40), st.integers(1, 50), st.integers(1, 70)),
    count=st.integers(1, 20),
    size=st.tuples(st.integers(1, 17), st.integers(1, 17)),
    scale=st.sampled_from([1.0, 0.25, 0.3, 2.0]),
    ratio=st.sampled_from([-1, 0, 1, 2, 3, 5]),
    aligned=st.booleans(),
    layout=st.sampled_from(list(LAYOUTS)),
    channels_last=st.booleans(),
    dtype=st.sampled_from(FLOATS[:2]),
)
def test_any_shape_matches_torchvision(
    backend, shape, count, size, scale, ratio, aligned, layout, channels_last, dtype
):
    features = LAYOUTS[layout](torch.randn(shape, dtype=dtype))
    rois = random_rois(count, shape, margin=6).to(dtype)
    rois[:, 1:] /= scale
    assert_as_torchvision(
        backend.roi_align(features, rois, size, scale, ratio, aligned, channels_last=channels_last),
        torchvision.ops.roi_align(features, rois, size, scale, ratio, aligned),
        features,
    )
    assert_equal(
        backend.roi_pool(features, rois, size, scale, channels_last=channels_last),
        torchvision.ops.roi_pool(features, rois, size, scale),
    )


@given(
    shape=st.tuples(st.just(1), st.integers(1, 20), st.integers(1, 12), st.integers(1, 20)),
    corners=st.lists(st.integers(-8, 40), min_size=4, max_size=4),
    size=st.tuples(st.sampled_from([1, 2, 4]), st.sampled_from([1, 2, 4, 8])),
    ratio=st.sampled_from([1, 2, 4]),
    aligned=st.booleans(),
    mode=st.sampled_from(["avg", "max", "onnx_max"]),
    layout=st.sampled_from(list(LAYOUTS)),
)
def test_samples_exactly_on_pixels_and_edges(
    backend, shape, corners, size, ratio, aligned, mode, layout
):
    """Every position is exact in binary, and the corners come in any order."""
    features = LAYOUTS[layout](torch.randn(shape) - 1)
    rois = torch.tensor([[0, *corners]])
    arguments = features, rois, size, 0.5, ratio, aligned, mode
    assert_rounded(backend.roi_align(*arguments), reference.roi_align(*arguments))


@each_method
def test_a_box_gets_the_same_bits_on_every_route(backend, op, mode):
    features = torch.randn(1, 40, 20, 37)
    rois = rois_for(mode, 30, features.shape)

    def pool(features, rois, size):
        return getattr(backend, op)(features, rois, size, mode=mode)

    for size in (1, 6):
        together = pool(features, rois, size)
        assert_equal(pool(features, rois[:1], size), together[:1])
        assert_equal(pool(features[:, :1], rois, size), together[:, :1])
        for arrange in LAYOUTS.values():
            assert_equal(pool(arrange(features), rois[:3], size), together[:3])


@pytest.mark.parametrize(
    ("shape", "count", "side", "size"),
    [
        pytest.param((1, 16, 300, 40), 300, 9, (7, 7), id="staged rows are replaced"),
        pytest.param((1, 9, 30, 3000), 3, 3000, (2, 9), id="wide boxes"),
        pytest.param((1, 2, 2500, 5), 2, 2500, (1, 1), id="thousands of taps in a bin"),
        pytest.param((1, 33, 20, 20), 2, 20, (40, 45), id="several tiles per box"),
        pytest.param((1, 2, 20, 20), 2, 20, (700, 3), id="tall output"),
        pytest.param((1, 9, 20, 20), 2, 20, (2, 700), id="wide output"),
    ],
)
def test_unusual_proportions_match_torchvision(backend, shape, count, side, size):
    features, rois = torch.randn(shape), random_rois(count, shape)
    rois[:, 3:] = rois[:, 3:].minimum(rois[:, 1:3] + side)
    for layout in ("contiguous", "channels_last"):
        arranged = LAYOUTS[layout](features)
        for ratio in (0, 2):
            assert_as_torchvision(
                backend.roi_align(arranged, rois, size, 1.0, ratio),
                torchvision.ops.roi_align(features, rois, size, 1.0, ratio),
                features,
            )
        assert_equal(
            backend.roi_pool(arranged, rois, size), torchvision.ops.roi_pool(features, rois, size)
        )


@pytest.mark.parametrize(("channels", "channels_last"), [(250, False), (250, True), (256, True)])
@pytest.mark.heavy
def test_an_output_larger_than_the_cache_equals_its_parts(backend, channels, channels_last):
    features = torch.randn(1, channels, 12, 12)
    rois = random_rois(700, features.shape)
    parts = [backend.roi_align(features, part, 7) for part in rois.split(100)]
    for arranged in (features, LAYOUTS["channels_last"](features)):
        assert torch.equal(
            backend.roi_align(arranged, rois, 7, channels_last=channels_last), torch.cat(parts)
        )


@pytest.mark.parametrize("mode", ["avg", "max", "onnx_max"])
@pytest.mark.parametrize("channels", [1, 3, 20])
def test_masks_pool_as_their_float_copy(backend, mode, channels):
    pixels = torch.randint(256, (2, channels, 30, 41), dtype=torch.uint8)
    rois = random_rois(9, pixels.shape, margin=2)
    true_is_255 = (pixels > 127).to(torch.uint8).mul(255).view(torch.bool)
    for masks, values in ((pixels, pixels), (pixels > 127,) * 2, (true_is_255, pixels > 127)):
        expected = backend.roi_align(values.float(), rois, 5, mode=mode)
        for arranged in (masks, LAYOUTS["channels_last"](masks), LAYOUTS["transposed"](masks)):
            assert_equal(backend.roi_align(arranged, rois, 5, mode=mode), expected)


@pytest.mark.parametrize("dtype", FLOATS[2:], ids=str)
def test_half_types_round_as_torch_does(backend, dtype):
    """Each bin is the mean of two neighbouring values of the type: a tie."""
    values = torch.arange(-(2**15), 2**15).short().view(dtype)
    pairs = torch.stack([values, values.roll(1)], 1).reshape(1, 256, 256, 2)
    box = torch.tensor([[0, 0, 0, 2, 256]])
    expected = (pairs.float() / 2).sum(3, keepdim=True).to(dtype)
    assert_equal(backend.roi_align(pairs, box, (256, 1), aligned=True), expected)


@pytest.mark.parametrize("op", ["roi_align", "roi_pool"])
def test_box_forms_and_types_agree(backend, op):
    pool = getattr(backend, op)
    features = torch.randn(4, 3, 9, 9)
    rois = torch.tensor([[0, 1, 2, 7, 8], [0, 0, 0, 3, 3], [2, 4, 1, 8, 6]])
    expected = pool(features, rois.float(), 2)
    for dtype in [*FLOATS, torch.int8, torch.int16, torch.int32, torch.uint8, torch.uint32]:
        typed = rois.to(dtype)
        per_image = [typed[:2, 1:], typed[:0, 1:], rois[2:, 1:]]
        assert_equal(pool(features, LAYOUTS["transposed"](typed), 2), expected)
        assert_equal(pool(features, per_image, 2), expected)
        assert_equal(pool(features, tuple(per_image), [2, 2]), expected)
        assert_equal(pool(features, rois[:, 1:], 2, batch_indices=typed[:, 0]), expected)


def test_a_long_list_of_half_boxes_keeps_its_image_numbers(backend):
    features = torch.arange(300.0).reshape(300, 1, 1, 1).expand(-1, -1, 4, 4)
    boxes = [torch.tensor([[0, 0, 2, 2]], dtype=torch.bfloat16)] * 300
    assert_equal(backend.roi_pool(features, boxes, 1).flatten(), torch.arange(300.0))


def test_the_three_maxima_differ(backend):
    features, box = torch.tensor([[[[1.0, 2], [3, 4]]]]), torch.tensor([[0, 0, 0, 1, 1]])
    for sign, mode, expected in [
        (1, "max", 2.5),
        (-1, "max", -2.5),
        (1, "onnx_max", 1),
        (-1, "onnx_max", -0.25),
    ]:
        assert backend.roi_align(sign * features, box, 1, 1.0, 1, mode=mode).item() == expected


def test_pool_bin_edges_round_as_torchvisions(backend):
    features = torch.arange(140.0).expand(1, 1, 2, 140)
    rois = torch.tensor([[0.0, 0, 0, width, 1] for width in range(131)])
    for size in ((1, 7), (1, 14)):
        expected = torchvision.ops.roi_pool(features, rois, size)
        assert_equal(backend.roi_pool(features, rois, size), expected)


def test_pool_rounds_corners_away_from_zero(backend):
    features = torch.randn(1, 1, 8, 8)
    result = backend.roi_pool(features, torch.tensor([[0, 1, 1, 5, 5]]), 3, 0.5)
    assert_equal(result, features[..., 1:4, 1:4])


def test_the_last_bilinear_sample_stays_on_the_map(backend):
    box = torch.tensor([[0, 0.248046786, 0.248046786, 1, 1]])
    assert_rounded(backend.roi_pool(torch.ones(1, 1, 50, 50), box, 4, mode="bilinear"), 1)


def test_modules_pass_on_their_arguments():
    features = torch.randn(2, 3, 9, 9)
    rois = random_rois(4, features.shape)
    for module, function, options in [
        (torch_ops.RoIAlign, torch_ops.roi_align, ((2, 3), 0.5, 2, True, "max")),
        (torch_ops.RoIPool, torch_ops.roi_pool, ((2, 3), 1, "bilinear")),
    ]:
        layer = module(*options, channels_last=True)
        result = layer(features, rois[:, 1:] / 9, rois[:, 0])
        assert_equal(result, function(features, rois[:, 1:] / 9, *options, rois[:, 0]))
        assert result.is_contiguous(memory_format=torch.channels_last)
        assert "output_size=(2, 3)" in repr(layer)


@needs_torchscript
@pytest.mark.parametrize("op", ["roi_align", "roi_pool"])
def test_scripted_functions_take_every_form(op):
    function, features = getattr(torch_ops, op), torch.randn(1, 2, 9, 9)
    boxes = random_rois(3, features.shape)[:, 1:]
    scripted, expected = torch.jit.script(function), function(features, [boxes], 2)
    assert_equal(scripted(features, [boxes], 2), expected)
    assert_equal(scripted(features, boxes, (2, 2), batch_indices=torch.zeros(3)), expected)
