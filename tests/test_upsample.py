"""deconv_upsample and deconv_padding."""

import pytest
import torch
import torch.nn.functional as F
from hypothesis import assume, given
from hypothesis import strategies as st

import torch_ops
from tests.helpers import (
    EVERY_SIZE,
    INF,
    LAYOUTS,
    NAN,
    SCRIPT,
    assert_equal,
    assert_same_bits,
    random_bits,
)
from tests.reference import rearrange as reference


def per_axis(*values):
    return st.lists(st.tuples(*values), min_size=1, max_size=3)


@given(
    leading=st.tuples(st.integers(1, 2), st.integers(1, 9)),
    axes=per_axis(st.integers(0, 9), st.integers(1, 4), st.integers(-4, 5), st.integers(-4, 5)),
    layout=st.sampled_from(list(LAYOUTS)),
    dtype=st.sampled_from([*EVERY_SIZE, torch.bool, torch.float16]),
    value=st.sampled_from([0, 1]),
)
def test_any_shape_matches_the_reference(backend, leading, axes, layout, dtype, value):
    assume(
        all(max((size - 1) * step + 1, 0) + min(a, 0) + min(b, 0) >= 0 for size, step, a, b in axes)
    )
    input = random_bits((*leading, *(axis[0] for axis in axes)), dtype)
    strides = [axis[1] for axis in axes]
    padding = [pad for axis in reversed(axes) for pad in axis[2:]]
    result = backend.deconv_upsample(LAYOUTS[layout](input), strides, padding, value)
    assert_same_bits(result, reference.deconv_upsample(input, strides, padding, value))


@pytest.mark.parametrize("spatial", [(1, 1), (2, 3), (1,), (5, 1, 2)])
@pytest.mark.parametrize(("stride", "pad"), [(1, 0), (2, 0), (2, 1)])
@pytest.mark.parametrize("planes", [(7, 300), (200, 1), (70, 3)])
def test_many_planes_of_few_pixels(backend, planes, spatial, stride, pad):
    input, axes = random_bits((*planes, *spatial), torch.float32), len(spatial)
    expected = reference.deconv_upsample(input, [stride] * axes, [pad] * 2 * axes, 1)
    for layout in "contiguous", "channels_last", "cropped":
        assert_same_bits(backend.deconv_upsample(LAYOUTS[layout](input), stride, pad, 1), expected)


@pytest.mark.parametrize("dtype", EVERY_SIZE, ids=str)
@pytest.mark.parametrize("stride", [1, 2, 3, 4, 5, 8, 17, 70])
def test_rows_around_each_vector_width(backend, dtype, stride):
    for channels, width in [
        (2, 7),
        (3, 33),
        (2, 67),
        (40, 5),
        (2, 40_000 // stride // dtype.itemsize),
    ]:
        input = random_bits((1, channels, 2, width), dtype)
        for padding in ([3, 1, 0, 1], [-1, stride + 2, 0, 0]):
            expected = reference.deconv_upsample(input, [2, stride], padding, 7)
            for layout in ("contiguous", "channels_last"):
                result = backend.deconv_upsample(LAYOUTS[layout](input), (2, stride), padding, 7)
                assert_same_bits(result, expected)
                assert result.is_contiguous() == (layout == "contiguous")


@given(
    axes=per_axis(
        st.integers(1, 4),
        st.integers(1, 3),
        st.integers(0, 4),
        st.integers(0, 2),
        st.integers(1, 3),
    )
)
def test_a_convolution_of_the_result_is_the_transposed_one(backend, axes):
    kernel, stride, padding, extra, dilation = map(list, zip(*axes, strict=True))
    extra = [min(each, step - 1) for each, step in zip(extra, stride, strict=True)]
    input = torch.randn(1, 2, *[9] * len(axes), dtype=torch.float64)
    weight = torch.randn(2, 3, *kernel, dtype=torch.float64)
    transposed = getattr(F, f"conv_transpose{len(axes)}d")
    expected = transposed(input, weight, None, stride, padding, extra, 1, dilation)

    pads = torch_ops.deconv_padding(kernel, padding, extra, dilation)
    flipped = weight.flip(list(range(2, weight.dim()))).transpose(0, 1)
    upsampled = backend.deconv_upsample(input, stride, pads)
    torch.testing.assert_close(
        getattr(F, f"conv{len(axes)}d")(upsampled, flipped, dilation=dilation), expected
    )


@pytest.mark.parametrize("route", ["eager", SCRIPT])
def test_plain_numbers_pad_two_axes(route):
    function = torch_ops.deconv_padding
    function = torch.jit.script(function) if route == "script" else function
    assert function(3, 1, 1) == [1, 2, 1, 2]
    assert function([3], 1, 1) == [1, 2]
    assert function((3, 5), 0, (1, 0), 2) == [8, 8, 4, 5]


@pytest.mark.parametrize(
    "arguments", [(0,), (3, -1), ((3, 3), (1, 1, 1)), ([1] * 4,), ([],), (3, 0, 0, 0)]
)
def test_impossible_kernels_are_refused(arguments):
    with pytest.raises(ValueError, match=r"^deconv_padding: "):
        torch_ops.deconv_padding(*arguments)


def test_values_are_copied_not_multiplied(backend):
    input = torch.tensor([[[INF, NAN, -INF]]])
    assert_equal(backend.deconv_upsample(input, 2), torch.tensor([[[INF, 0, NAN, 0, -INF]]]))
    assert_equal(
        backend.deconv_upsample(input[..., :1], 2, 1, -INF), torch.tensor([[[-INF, INF, -INF]]])
    )
    assert backend.deconv_upsample(input, 2, 0, -0.0)[0, 0, 1].signbit()


def test_cropping_past_the_input_leaves_the_fill(backend):
    assert backend.deconv_upsample(torch.ones(1, 1, 2), 2, [-5, 4], 9).tolist() == [[[9, 9]]]


@pytest.mark.parametrize(
    ("input", "arguments", "message"),
    [
        (torch.ones(2, 2), (2,), "1 to 3 spatial axes"),
        (torch.ones(1, 1, 2, 2), (0,), "stride must be positive"),
        (torch.ones(1, 1, 2, 2), ([2, 2, 2],), r"stride must be one number or 2.*got \[2, 2, 2\]"),
        (torch.ones(1, 1, 2, 2), (2, [1, 1]), "padding must be one number or 4"),
        (torch.ones(1, 1, 2, 2), (2, -2), "at least 0.*got -1"),
        (torch.ones(1, 1, 2, 2), (2, 2**62), r"padding must be below 2\^24"),
        (torch.ones(1, 1, 4, 4), (2**23,), r"below 2\^24"),
        (torch.ones(1, 1, 2, 2, 2), (2**23,), "overflows"),
        (torch.ones(1, 1, 2, dtype=torch.uint8), (2, 0, 256), "from 0 to 255 for uint8; got 256"),
        (torch.ones(1, 1, 2, dtype=torch.int32), (2, 0, 0.5), "whole number"),
        (torch.ones(1, 1, 2, dtype=torch.int64), (2, 0, 2**53 + 1), "whole number"),
        (torch.ones(1, 1, 2, dtype=torch.float16), (2, 0, 1e5), "to 65504 for float16"),
    ],
)
def test_a_wrong_argument_is_named(backend, input, arguments, message):
    with pytest.raises(ValueError, match=f"^deconv_upsample: .*{message}"):
        backend.deconv_upsample(input, *arguments)
