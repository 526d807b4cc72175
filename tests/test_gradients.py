"""A derivative is refused exactly when it flows through one of our results."""

import subprocess
import sys

import pytest
import torch
from torch import nn
from torch.autograd import forward_ad
from torch.utils._pytree import tree_leaves, tree_map_only

import torch_ops
from tests.helpers import SCRIPT, TRACE, assert_equal
from tests.operators import SAMPLES

MAP, ROIS = torch.arange(256.0).view(1, 4, 8, 8), torch.tensor([[0.0, 1, 1, 5, 5]])
each_floating_sample = pytest.mark.parametrize(
    "sample",
    [pytest.param(each, id=name) for name, each in SAMPLES.items() if each.differentiable],
)


def refusal(op):
    return pytest.raises(NotImplementedError, match=f"^{op} is forward only.* use torch")


def total(result):
    return tree_leaves(result)[0].sum()


@pytest.mark.parametrize("route", ["eager", SCRIPT, TRACE, "compile", "export"])
def test_backward_raises(sample, route):
    inputs = sample.inputs(4)
    program = {
        "eager": lambda: sample.call,
        "script": lambda: torch.jit.script(sample.call),
        "trace": lambda: torch.jit.trace(sample.call, inputs),
        "compile": lambda: torch.compile(sample.call, fullgraph=True, backend="aot_eager"),
        "export": lambda: torch.export.export(sample.module(), inputs).module(),
    }[route]()
    expected = sample.call(*inputs)
    inputs[0].requires_grad_()
    result = program(*inputs)
    assert_equal(result, expected)
    assert total(result).requires_grad == sample.differentiable
    if sample.differentiable:
        with refusal(sample.op):
            total(result).backward()


@each_floating_sample
def test_no_other_kind_of_derivative_is_dropped(sample):
    first, *rest = sample.inputs(4)

    def through(each):
        return total(sample.call(each, *rest))

    def through_an_outer_level(each):
        return torch.func.grad(lambda factor: factor * through(each))(torch.tensor(1.0))

    ones = torch.ones_like(first)
    with forward_ad.dual_level(), refusal(sample.op):
        through(forward_ad.make_dual(first, ones))
    for differentiate in (
        torch.func.grad(through),
        torch.func.jacrev(through),
        torch.func.grad(through_an_outer_level),
        lambda each: torch.func.jvp(through, (each,), (ones,)),
        # This one differentiates a gradient of zeros.
        lambda each: torch.autograd.functional.jvp(through, each, ones),
    ):
        with refusal(sample.op):
            differentiate(first)


@each_floating_sample
def test_a_result_that_is_not_differentiated_is_no_obstacle(sample):
    torch.compiler.reset()
    first, *rest = sample.inputs(4)
    expected = sample.call(first, *rest)

    def both(each):
        return each.square().sum(), sample.call(each, *rest)

    leaf = first.clone().requires_grad_()
    torch.compile(both, backend="aot_eager", fullgraph=True)(leaf)[0].backward()
    assert_equal(leaf.grad, 2 * first)
    assert_equal(torch.func.grad(both, has_aux=True)(first), (2 * first, expected))

    def scaled(factor):
        return factor * total(sample.call(first, *rest))

    one = total(expected).new_ones(())
    assert_equal(torch.func.grad(scaled)(one), total(expected))
    assert_equal(torch.func.jvp(scaled, (one,), (one,))[1], total(expected))


def test_results_that_are_not_floating_need_no_gradient():
    masks, boxes = MAP[:, :1].clone().requires_grad_(), ROIS[:, 1:]
    with forward_ad.dual_level():
        pasted = torch_ops.paste_masks(forward_ad.make_dual(masks, MAP[:, :1]), boxes, 8, 0.5)
    assert_equal(pasted, torch_ops.paste_masks(masks.detach(), boxes, 8, 0.5))


@pytest.mark.parametrize(
    "use",
    [
        lambda value: torch_ops.deconv_upsample(MAP, 2, 0, value),
        lambda value: torch_ops.roi_align(MAP, ROIS, 2, value),
        lambda value: torch_ops.grid_anchors(ROIS[:, 1:], 2, value),
        lambda value: torch_ops.resized_crops(MAP, ROIS, 2, mean=value.expand(4)),
        lambda value: torch_ops.multiscale_roi_align([MAP], ROIS, 2, [value]),
        lambda value: torch_ops.multiscale_roi_align([MAP], ROIS, 2, [1], canonical_level=value),
        lambda value: torch_ops.DeconvUpsample(2, 0, value)(MAP),
        lambda value: torch_ops.RoIAlign(2, value, 2)(MAP, ROIS),
        lambda value: torch_ops.RoIPool(2, value)(MAP, ROIS),
    ],
)
def test_a_number_that_needs_a_gradient_is_refused(use):
    half = torch.tensor(0.5)
    assert_equal(use(half), use(half.double()))
    for differentiate in (
        lambda: use(nn.Parameter(half)),
        lambda: torch.compile(use, backend="eager")(nn.Parameter(half)),
        lambda: torch.func.grad(lambda value: use(value).sum())(half),
        lambda: torch.func.jvp(use, (half,), (half,)),
    ):
        with pytest.raises(TypeError, match="must be a constant"):
            differentiate()


class Holder(torch.Tensor):
    """Needs no gradient itself, but stands for a tensor that does."""

    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        return function(*tree_map_only(cls, lambda each: each.held, args), **kwargs or {})


def held(tensor):
    holder = tensor.as_subclass(Holder)
    holder.held = tensor.clone().requires_grad_()
    return holder


@pytest.mark.parametrize(
    ("op", "arguments"),
    [
        ("roi_align", (held(MAP), ROIS, 2)),
        ("roi_align", (MAP, [held(ROIS[:, 1:])], 2)),
        ("multiscale_roi_align", ([held(MAP)], ROIS, 2, [1])),
        ("resized_crops", ([held(MAP[0])], ROIS, 2)),
    ],
)
def test_a_wrapper_cannot_hide_a_gradient(op, arguments):
    with refusal(op):
        getattr(torch_ops, op)(*arguments).sum().backward()


WITHOUT_THE_PACKAGE = """
import sys, torch
torch.ops.load_library(sys.argv[1])
ops, boxes = torch.ops.torch_ops, torch.ones(4, 4, requires_grad=True)
for call in (
    lambda: ops.box_iou(boxes.detach(), boxes),
    lambda: ops.roi_pool(torch.ones(1, 1, 2, 2), [boxes * 2], True, None, 1, 1, 1.0, "max", False),
    lambda: ops.pixel_shuffle(boxes[..., None], 2),
):
    with torch.no_grad():
        call()
    try:
        call()
    except RuntimeError as error:
        print(error)
ops.box_iou(boxes.detach(), boxes.detach())
ops.nms(boxes, boxes[0], 0.5, None)
"""


def test_a_caller_with_only_the_library_is_refused_at_the_call():
    command = [sys.executable, "-c", WITHOUT_THE_PACKAGE, torch_ops.library_path()]
    lines = subprocess.check_output(command, text=True).splitlines()
    assert [line.partition(" requires")[0] for line in lines] == [
        "box_iou: cannot give the gradient that boxes2",
        "roi_pool: cannot give the gradient that boxes",
        "pixel_shuffle: cannot give the gradient that input",
    ]
