"""out=, for every operator that takes it."""

import pytest
import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

import torch_ops
from tests.helpers import SCRIPT, TRACE, Calls, assert_equal, random_rois, reloaded
from tests.operators import SAMPLES
from torch_ops._call import TWINS

each_twin = pytest.mark.parametrize("name", [n for n, each in SAMPLES.items() if each.op in TWINS])
ROIS, MAP = random_rois(6, (2, 8, 12, 12)), torch.randn(2, 8, 12, 12)
ARGUMENTS = {
    "roi_align": (MAP, ROIS, 3),
    "roi_pool": (MAP, ROIS, 3),
    "multiscale_roi_align": ([MAP], ROIS, (3, 3), [1.0]),
    "roi_align_rotated": (MAP, torch.cat([ROIS, ROIS[:, 1:2]], 1), 3),
    "ps_roi_align": (MAP, ROIS, 2),
    "ps_roi_pool": (MAP, ROIS, 2),
    "resized_crops": (MAP, ROIS, 5),
    "resize_batch": (MAP, 9),
    "depth_to_space": (MAP, 2),
    "space_to_depth": (MAP, 2),
    "pixel_shuffle": (MAP, 2),
    "pixel_unshuffle": (MAP, 2),
    "deconv_upsample": (MAP, 2),
}


def fenced_like(tensor, offset=1):
    """A tensor of the same form inside a larger one of 7s, and that one."""
    whole = tensor.new_full((tensor.numel() + offset + 64,), 7)
    return whole.as_strided(tensor.shape, tensor.stride(), offset), whole


def test_every_twin_is_tested():
    assert set(ARGUMENTS) == set(TWINS)


@each_twin
@pytest.mark.parametrize("count", [0, 5])
def test_a_slice_is_filled_and_nothing_beside_it(backend, name, count):
    operator, arguments = SAMPLES[name].native_call(count)
    arguments = backend.to_device(arguments)
    expected, *second = tree_leaves(operator(*arguments))
    out, whole = fenced_like(expected)
    returned = TWINS[SAMPLES[name].op].overload(out, *arguments)
    assert_equal([out, returned], [expected, *(second or [None])])
    assert whole[0] == 7
    assert (whole[1 + out.numel() :] == 7).all()


@pytest.mark.parametrize("op", ARGUMENTS)
@pytest.mark.parametrize("route", ["eager", SCRIPT, "compile"])
@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
def test_each_function_returns_it_with_a_new_version(op, route, mode):
    torch.compiler.reset()
    function = getattr(torch_ops, op)
    expected = function(*ARGUMENTS[op])
    if route == "script":
        function = torch.jit.script(function)
    if route == "compile":
        function = torch.compile(function, fullgraph=True, backend="aot_eager")
    out = torch.zeros_like(tree_leaves(expected)[0]).share_memory_()
    version = out._version
    with mode():
        result = function(*ARGUMENTS[op], out=out)
    assert tree_leaves(result)[0] is out
    assert_equal(result, expected)
    assert out._version > version


def pool_into_rows(features: Tensor, rois: Tensor, batch: Tensor):
    before = batch.sum()
    torch_ops.roi_align(features, rois, 3, out=batch[1:])
    return before, batch * 2


@pytest.mark.parametrize("route", [SCRIPT, TRACE, "compile", "export"])
@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning")
def test_programs_write_into_their_input_in_order(route):
    def inputs(count):
        return MAP, ROIS[:count].clone(), torch.ones(count + 1, 8, 3, 3)

    torch.compiler.reset()
    if route == "script":
        program = reloaded(torch.jit.script(pool_into_rows))
    elif route == "trace":
        program = reloaded(torch.jit.trace(pool_into_rows, inputs(3), check_trace=False))
    elif route == "export":
        shapes = ((None, *[{0: torch.export.Dim.DYNAMIC}] * 2),)
        program = reloaded(
            torch.export.export(Calls(pool_into_rows), inputs(3), None, dynamic_shapes=shapes)
        )
    else:
        program = torch.compile(pool_into_rows, fullgraph=True)
    for count in 4, 6:
        ours, plain = inputs(count), inputs(count)
        torch.testing.assert_close(program(*ours), pool_into_rows(*plain))
        assert_equal(ours[2][1:], torch_ops.roi_align(*ours[:2], 3))


WRONG = {
    r"must be (torch.)?float32 \[6, 8, 3, 3\].*; got.* \[5,": torch.zeros(5, 8, 3, 3),
    "must be (torch.)?float32 .*; got (torch.)?float64": torch.zeros(6, 8, 3, 3).double(),
    "must be contiguous": torch.zeros(6, 3, 3, 8).movedim(3, 1),
    r"must be contiguous; got strides \[0": torch.zeros(8, 3, 3).expand(6, 8, 3, 3),
}


@pytest.mark.parametrize("message", WRONG)
@pytest.mark.parametrize("needs_gradient", [False, True])
def test_a_wrong_one_is_refused_untouched(message, needs_gradient):
    with pytest.raises(ValueError, match=f"roi_align: out {message}"):
        torch_ops.roi_align(MAP.clone().requires_grad_(needs_gradient), ROIS, 3, out=WRONG[message])
    assert not WRONG[message].any()


def test_other_devices_and_objects_are_refused():
    with pytest.raises(ValueError, match=r"pixel_shuffle: out must be .* on cpu; got .* on meta"):
        torch_ops.pixel_shuffle(MAP, 2, torch.empty(2, 2, 24, 24, device="meta"))
    with pytest.raises(TypeError, match="pixel_shuffle: out must be a tensor; got list"):
        torch_ops.pixel_shuffle(MAP, 2, [])


def test_overlap_is_refused_and_adjacency_is_not(backend):
    memory = backend.to_device(torch.arange(48.0))
    input = memory[16:32].view(1, 4, 2, 2)
    for start in 1, 16, 31:
        with pytest.raises(ValueError, match="pixel_shuffle: out must not overlap input"):
            torch_ops.pixel_shuffle(input, 2, memory[start : start + 16].view(1, 1, 4, 4))
    for start in 0, 32:
        out = torch_ops.pixel_shuffle(input, 2, memory[start : start + 16].view(1, 1, 4, 4))
        assert_equal(out, torch.pixel_shuffle(input, 2))
    features, out = backend.to_device((MAP, torch.zeros(6, 8, 3, 3)))
    with pytest.raises(ValueError, match="roi_align: out must not overlap boxes"):
        torch_ops.roi_align(features, out.view(-1)[-30:].view(6, 5), 3, out=out)
    assert not torch_ops.pixel_shuffle(input, 2).is_set_to(out)  # the refused offer has lapsed


@pytest.mark.parametrize("route", ["eager", SCRIPT, "compile"])
def test_a_gradient_through_it_is_refused(route):
    torch.compiler.reset()
    program = pool_into_rows
    if route != "eager":
        program = (
            torch.jit.script(program)
            if route == "script"
            else torch.compile(program, backend="aot_eager")
        )
    _, doubled = program(MAP.clone().requires_grad_(), ROIS, torch.ones(7, 8, 3, 3))
    with pytest.raises(RuntimeError, match="roi_align is forward only"):
        doubled.sum().backward()


def test_overwriting_what_backward_needs_is_noticed():
    weight, out = torch.ones((), requires_grad=True), torch.ones(2, 2, 24, 24)
    loss = (weight * out).sum()
    torch_ops.pixel_shuffle(MAP, 2, out)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
