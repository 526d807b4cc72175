"""Every numeric argument of every function, in each form and on each route that can vary it."""

from fractions import Fraction

import numpy as np
import pytest
import torch

import torch_ops as ops
from tests.helpers import Calls, assert_equal, needs_torchscript, random_boxes, reloaded

torch.manual_seed(0)
MAP, BOXES, SCORES = torch.randn(1, 36, 6, 6), random_boxes(30, 8, 8), torch.rand(30)
MASKS, GROUPS = torch.rand(30, 1, 4, 4), torch.arange(30) % 2
HEAD = torch.randn(1, 30, 1, 1), torch.randn(1, 120, 1, 1) / 4, BOXES
PYRAMID = [MAP, MAP[..., ::2, ::2]], [BOXES]

# Each gives different results for 2 and 3.
INTS = {
    "output_size": lambda n: ops.roi_align(MAP, [BOXES], n),
    "output width": lambda n: ops.roi_pool(MAP, [BOXES], (2, n)),
    "sampling_ratio": lambda n: ops.roi_align(MAP, [BOXES], 2, 1, n),
    "pyramid size": lambda n: ops.multiscale_roi_align(*PYRAMID, [n, 2], [1, 0.5], n),
    "crop size": lambda n: ops.resized_crops(MAP, [BOXES], n),
    "image_size": lambda n: ops.paste_masks(MASKS, BOXES, (n, 5)),
    "grid_size": lambda n: ops.grid_anchors(BOXES, (n, 2), 4),
    "max_output": lambda n: ops.nms(BOXES, SCORES, 0.5, n),
    "batched max_output": lambda n: ops.batched_nms(BOXES, SCORES, GROUPS, 0.5, n),
    "pre_nms_top_n": lambda n: ops.generate_proposals(*HEAD, [(8, 8)], n, 5),
    "post_nms_top_n": lambda n: ops.generate_proposals(*HEAD, [(8, 8)], 9, n),
    "block_size": lambda n: ops.depth_to_space(MAP, n),
    "inverse block_size": lambda n: ops.space_to_depth(MAP, n),
    "upscale_factor": lambda n: ops.pixel_shuffle(MAP, n),
    "downscale_factor": lambda n: ops.pixel_unshuffle(MAP, n),
    "stride": lambda n: ops.deconv_upsample(MAP, n),
    "padding": lambda n: ops.deconv_upsample(MAP, 1, [0, n, 1, 0]),
    "kernel_size": lambda n: ops.deconv_upsample(MAP, 1, ops.deconv_padding(n, 0, 1)),
}
NUMBERS = {
    "spatial_scale": lambda x: ops.roi_align(MAP, [BOXES], 2, x),
    "spatial_scales": lambda x: ops.multiscale_roi_align(*PYRAMID, 2, [x, 0.5], 2, False, 4, 0),
    "canonical_scale": lambda x: ops.multiscale_roi_align(*PYRAMID, 2, [1, 0.5], 2, False, x, 0),
    "canonical_level": lambda x: ops.multiscale_roi_align(*PYRAMID, 2, [1, 0.5], 2, False, 16, x),
    "mean and std": lambda x: ops.resized_crops(MAP, [BOXES], 2, [x], [x]),
    "threshold": lambda x: ops.paste_masks(MASKS * 4, BOXES, 8, x),
    "anchor stride": lambda x: ops.grid_anchors(BOXES, 2, x),
    "anchor strides": lambda x: ops.grid_anchors(BOXES, 2, (1, x)),
    "quant_scale": lambda x: ops.grid_anchors(BOXES.short(), 2, 12, x),
    "iou_threshold": lambda x: ops.nms(BOXES, SCORES, x / 8),
    "high_threshold": lambda x: ops.match_boxes(BOXES[:5], BOXES, x / 8, 0.1),
    "image_sizes": lambda x: ops.generate_proposals(*HEAD, [(x, 8)], 30, 30),
    "min_size": lambda x: ops.generate_proposals(*HEAD, [(8, 8)], 30, 30, 0.7, x),
    "value": lambda x: ops.deconv_upsample(MAP, 2, 0, x),
}
BOOLS = {
    "aligned": lambda flag: ops.roi_align(MAP, [BOXES], 2, aligned=flag),
    "module": lambda flag: ops.RoIAlign(2, 1, 2, flag)(MAP, [BOXES]),
    "antialias": lambda flag: ops.resized_crops(MAP, [BOXES], 1, antialias=flag),
    "low quality": lambda flag: ops.match_boxes(BOXES[:5], BOXES[5:], 1, 1, flag),
    "legacy_plus_one": lambda flag: ops.generate_proposals(*HEAD, [(8, 8)], legacy_plus_one=flag),
}
MODULES = {
    "RoIAlign": lambda n: ops.RoIAlign((n, n), n, n),
    "RoIPool": lambda n: ops.RoIPool(n, n),
    "DepthToSpace": lambda n: ops.DepthToSpace(n),
    "DeconvUpsample": lambda n: ops.DeconvUpsample(n, n, n),
}


def each_of(table):
    return pytest.mark.parametrize("use", table.values(), ids=table)


@each_of(INTS | NUMBERS)
def test_an_int_may_come_from_numpy_or_torch(use):
    with pytest.raises(AssertionError):
        assert_equal(use(2), use(3))
    for value in np.int64(3), np.uint8(3), np.array(3), torch.tensor(3), torch.tensor(3).byte():
        assert_equal(use(value), use(3))


@each_of(NUMBERS)
def test_a_number_keeps_its_fraction(use):
    for value in np.float32(2.5), np.float16(2.5), torch.tensor(2.5), Fraction(5, 2):
        assert_equal(use(value), use(2.5))
    for value in 2j, np.complex64(2), torch.tensor(2j):
        with pytest.raises(TypeError, match=r"must be a number; got .*complex"):
            use(value)


@each_of(INTS | MODULES)
def test_a_fraction_is_never_truncated(use):
    for value in 2.9, np.float32(2.9), np.array(2.9), torch.tensor(2.9), Fraction(29, 10):
        with pytest.raises(TypeError, match=r"must be an int; got .*(float|Fraction)"):
            use(value)
    with pytest.raises(TypeError, match="must be an int"):
        torch.compile(use, backend="eager")(torch.tensor(2.9))


@each_of(BOOLS)
def test_a_bool_may_come_from_numpy_or_torch(use):
    for flag in False, True:
        for value in np.bool_(flag), torch.tensor(flag), int(flag):
            assert_equal(use(value), use(flag))
    for value in 0.5, "False", None:
        with pytest.raises(TypeError, match=f"must be a bool; got {type(value).__name__}$"):
            use(value)


@each_of(INTS)
def test_a_huge_int_is_named(use):
    with pytest.raises(ValueError, match="must fit 64 bits"):
        use(2**70)


@each_of(INTS | NUMBERS)
def test_compile_follows_a_changed_value(use):
    values = (2, 3, 2) if use in INTS.values() else (2, 3, 2.5, 3.5, 2.25)
    torch.compiler.reset()
    compiled = torch.compile(use, fullgraph=True, backend="aot_eager")
    for value in values:
        assert_equal(compiled(value), use(value))


@pytest.mark.parametrize("name", ["block_size", "output width", "spatial_scale", "anchor stride"])
@pytest.mark.parametrize("form", [np.int64, torch.tensor])
def test_compile_reads_numpy_and_tensors_outside_the_graph(name, form):
    torch.compiler.reset()
    use = (INTS | NUMBERS)[name]
    with pytest.raises(RuntimeError, match=r"\w: \w+ must be a Python number"):
        torch.compile(use, fullgraph=True, backend="aot_eager")(form(2))
    compiled = torch.compile(use, backend="aot_eager")
    for value in 2, 3:
        assert_equal(compiled(form(value)), use(value))


@needs_torchscript
@each_of(INTS | NUMBERS)
@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning")
def test_a_traced_size_follows_the_input(use):
    traced = reloaded(torch.jit.trace(lambda sized: use(sized.shape[0]), torch.ones(2)))
    assert_equal(traced(torch.ones(3)), use(3))


@pytest.mark.parametrize("name", ["output_size", "image_size", "grid_size", "image_sizes"])
def test_an_exported_size_follows_the_input(name):
    use = (INTS | NUMBERS)[name]
    program = torch.export.export(
        Calls(lambda sized: use(sized.shape[0])),
        (torch.ones(2),),
        dynamic_shapes=(({0: torch.export.Dim.DYNAMIC},),),
    )
    assert_equal(reloaded(program)(torch.ones(3)), use(3))


@needs_torchscript
@each_of(MODULES)
def test_a_module_made_from_numpy_numbers_can_be_scripted(use):
    inputs = (MAP, [BOXES]) if hasattr(use(3), "output_size") else (MAP,)
    assert_equal(torch.jit.script(use(np.int32(3)))(*inputs), use(3)(*inputs))
