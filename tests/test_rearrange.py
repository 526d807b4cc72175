"""depth_to_space, space_to_depth, pixel_shuffle and pixel_unshuffle."""

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

import torch_ops
from tests.helpers import EVERY_SIZE, LAYOUTS, assert_same_bits, random_bits
from tests.reference import engines
from tests.reference import rearrange as reference


def check_both_ways(backend, deep, block, mode, layouts):
    wide = reference.depth_to_space(deep, block, mode)
    for layout in layouts:
        assert_same_bits(backend.depth_to_space(LAYOUTS[layout](deep), block, mode), wide)
        assert_same_bits(backend.space_to_depth(LAYOUTS[layout](wide), block, mode), deep)


@pytest.mark.parametrize("dtype", EVERY_SIZE, ids=str)
@pytest.mark.parametrize("block", [1, 2, 3, 4, 5, 8, 17])
def test_runs_around_each_vector_width(backend, dtype, block):
    for length in (1, 3, 5, 8, 17, 32, 33, 67):
        planar = random_bits((1, 2 * block**2, 3, length), dtype)
        check_both_ways(backend, planar, block, "DCR", ["contiguous"])
        interleaved = random_bits((1, length * block**2, 2, 5), dtype)
        for mode in ("DCR", "CRD"):
            check_both_ways(backend, interleaved, block, mode, ["channels_last"])


@given(
    leading=st.tuples(st.integers(0, 3), st.integers(1, 9)),
    spatial=st.lists(st.integers(1, 9), min_size=1, max_size=3),
    block=st.integers(1, 4),
    mode=st.sampled_from(["DCR", "CRD"]),
    layout=st.sampled_from(list(LAYOUTS)),
    dtype=st.sampled_from([*EVERY_SIZE, torch.bool, torch.float16, torch.complex64]),
)
def test_any_shape_matches_the_reference(backend, leading, spatial, block, mode, layout, dtype):
    deep = random_bits((leading[0], leading[1] * block ** len(spatial), *spatial), dtype)
    check_both_ways(backend, deep, block, mode, [layout])


@pytest.mark.parametrize(
    ("shape", "block"),
    [
        ((1, 3, 40_001), 3),
        ((1, 4, 3000, 3), 2),
        ((1, 12, 2, 3001), 2),
        ((1, 4 * 9000, 1, 2), 2),
        ((1, 2200, 3), 1100),
    ],
)
def test_long_rows_and_many_short_ones(backend, shape, block):
    for dtype in (torch.uint8, torch.float32):
        check_both_ways(
            backend, random_bits(shape, dtype), block, "CRD", ["contiguous", "channels_last"]
        )


@pytest.mark.parametrize("leading", [(), (2,), (0,), (2, 1, 3), (2,) * 9])
def test_pixel_shuffle_is_torchs(backend, leading):
    deep = torch.randn(*leading, 18, 3, 4)
    # With its axes in reverse order in memory, no two loops can be merged.
    backwards = list(reversed(range(deep.dim())))
    for each in (deep, deep.permute(backwards).contiguous().permute(backwards)):
        assert_same_bits(backend.pixel_shuffle(each, 3), F.pixel_shuffle(deep, 3))
    assert_same_bits(backend.pixel_unshuffle(F.pixel_shuffle(deep, 3), 3), deep)


def test_float8_and_expanded_input(backend):
    deep = torch.randn(1, 8, 1, 5).to(torch.float8_e4m3fn).expand(2, 8, 3, 5)
    result = backend.pixel_shuffle(deep, 2)
    assert_same_bits(result.view(torch.uint8), F.pixel_shuffle(deep.view(torch.uint8), 2))


@pytest.mark.parametrize("spatial", [(4, 6), (2, 4, 6)])
def test_the_result_follows_the_inputs_format(backend, spatial):
    input = torch.randn(2, 16, *spatial)
    for function in (backend.depth_to_space, backend.space_to_depth):
        assert function(input, 2).is_contiguous()
        for layout in ("channels_last", "cropped_channels_last"):
            assert function(LAYOUTS[layout](input), 2).movedim(1, -1).is_contiguous()


def test_onnx_runtime_agrees():

    deep = torch.randn(2, 18, 4, 5)
    for mode in ("DCR", "CRD"):
        peer = engines.onnx_runtime("DepthToSpace", [deep], deep.dtype, blocksize=3, mode=mode)
        assert_same_bits(torch_ops.depth_to_space(deep, 3, mode), peer.result(peer.run()))
    wide = torch.randn(2, 2, 6, 9)
    peer = engines.onnx_runtime("SpaceToDepth", [wide], wide.dtype, blocksize=3)
    assert_same_bits(torch_ops.space_to_depth(wide, 3), peer.result(peer.run()))


@pytest.mark.parametrize(
    ("op", "shape", "arguments", "message"),
    [
        (
            "depth_to_space",
            (1, 6, 2, 2),
            (2,),
            r"divisible by block_size\^2 = 4; got \[1, 6, 2, 2\]",
        ),
        ("depth_to_space", (4, 4), (2,), "1 to 3 spatial axes"),
        ("depth_to_space", (1, 4, 1, 1, 1, 1), (1,), "1 to 3 spatial axes"),
        ("depth_to_space", (1, 4, 2, 2), (2, "dcr"), "mode must be 'DCR' or 'CRD'; got 'dcr'"),
        ("depth_to_space", (1, 2, 2**23), (2,), r"below 2\^24"),
        ("depth_to_space", (1, 0, 1, 1, 1), (2**23,), "overflows"),
        ("space_to_depth", (1, 2**40, 0, 0), (2**20,), "overflows"),
        ("space_to_depth", (1, 1, 4, 5), (2,), "spatial sizes must be divisible by block_size 2"),
        ("space_to_depth", (1, 1, 4, 4), (-2,), "block_size must be positive"),
        ("pixel_shuffle", (4, 2, 2), (0,), "upscale_factor must be positive"),
        ("pixel_unshuffle", (2, 2), (2,), r"\[\*, C, H, W\]; got \[2, 2\]"),
    ],
)
def test_a_wrong_argument_is_named(backend, op, shape, arguments, message):
    with pytest.raises(ValueError, match=f"^{op}: .*{message}"):
        getattr(backend, op)(torch.zeros(()).expand(shape), *arguments)
