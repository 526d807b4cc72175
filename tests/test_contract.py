"""What every operator promises, whatever it computes."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch.utils._pytree import tree_leaves, tree_map

from tests.helpers import SCRIPT, TRACE, assert_equal, random_boxes, reloaded
from tests.operators import SAMPLES


def test_every_operator_has_a_sample():
    names = [name.split("::") for name in torch._C._dispatch_get_all_op_names()]
    public = {name for space, name in names if space == "torch_ops" and not name.startswith("_")}
    assert public == {sample.op for sample in SAMPLES.values()}


def test_importing_needs_only_torch():
    code = "import sys, torch_ops; assert 'torchvision' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


WITHOUT_PRIVATE_NAMES = """
import pytest, torch
from torch.autograd import forward_ad
with pytest.MonkeyPatch.context() as patch:
    for name in (
        "_are_functorch_transforms_active",
        "_any_requires_grad",
        "_dispatch_tls_is_dispatch_key_excluded",
        "_dispatch_tls_set_dispatch_key_excluded",
        "_AutoDispatchBelowAutograd",
        "_after_autograd_keyset",
    ):
        patch.delattr(torch._C, name)
    patch.delattr(forward_ad, "_current_level")
    patch.delattr(torch.autograd.function, "_SingleLevelFunction")
    import torch_ops
x = torch.rand(1, 4, 2, 2)
assert torch_ops.pixel_shuffle(x, 2).equal(torch.pixel_shuffle(x, 2))
with pytest.raises(NotImplementedError), forward_ad.dual_level():
    torch_ops.pixel_shuffle(forward_ad.make_dual(x, x), 2)
with pytest.raises(NotImplementedError):
    torch_ops.pixel_shuffle(x.requires_grad_(), 2).sum().backward()
"""


def test_a_torch_without_the_private_names_gets_the_plain_route():
    subprocess.run([sys.executable, "-c", WITHOUT_PRIVATE_NAMES], check=True)


def test_opcheck(sample):
    results = torch.library.opcheck(*sample.native_call(5))
    assert set(results.values()) == {"SUCCESS"}


@pytest.mark.parametrize("route", [SCRIPT, TRACE, "compile", "export"])
def test_programs_equal_eager_at_any_count(sample, route):
    if route == "script":
        program = reloaded(torch.jit.script(sample.call))
    elif route == "trace":
        program = reloaded(torch.jit.trace(sample.call, sample.inputs(3)))
    elif route == "export":
        exported = torch.export.export(
            sample.module(), sample.inputs(3), dynamic_shapes=sample.dynamic_shapes()
        )
        program = reloaded(exported)
    else:
        program = torch.compile(sample.call, fullgraph=True, dynamic=True, backend="aot_eager")
    for count in (5, 0, 1, 9):
        inputs = sample.inputs(count)
        assert_equal(program(*inputs), sample.call(*inputs))


@pytest.mark.parametrize("count", [0, 1, 5])
def test_meta_tensors_give_the_real_form(sample, count):
    def form(result):
        return [(each.shape, each.dtype, each.stride()) for each in tree_leaves(result)]

    if sample.data_dependent:
        pytest.skip("a meta tensor has no data for the length to depend on")
    inputs = sample.inputs(count)
    assert form(sample.call(*(each.to("meta") for each in inputs))) == form(sample.call(*inputs))


def test_results_are_fresh_and_inputs_untouched(sample, backend):
    inputs = backend.to_device(sample.inputs(5))
    before = tree_map(torch.clone, inputs)
    results = tree_leaves(sample.call(*inputs))
    assert_equal(inputs, before)
    storages = {each.untyped_storage().data_ptr() for each in inputs}
    assert all(each.untyped_storage().data_ptr() not in storages for each in results)


def test_the_thread_count_changes_nothing(sample, set_threads):
    for inputs in (sample.inputs(2), sample.inputs(300)):
        set_threads(1)
        expected = sample.call(*inputs)
        for threads in (2, 3, 16):
            set_threads(threads)
            assert_equal(sample.call(*inputs), expected)


def test_python_threads_do_not_disturb_each_other(sample):
    batches = [sample.inputs(count) for count in range(20, 180, 10)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda inputs: sample.call(*inputs), batches))
    assert_equal(results, [sample.call(*inputs) for inputs in batches])


@pytest.mark.parametrize("mode", [torch.inference_mode, lambda: torch.autocast("cpu")])
def test_modes_change_nothing(sample, mode):
    inputs = sample.inputs(5)
    with mode():
        result = sample.call(*inputs)
    assert_equal(result, sample.call(*inputs))


@pytest.mark.filterwarnings("ignore:.*quantiz")
@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (torch.Tensor.to_sparse, "must be dense"),
        (lambda tensor: torch.quantize_per_tensor(tensor, 0.1, 0, torch.qint8), "quantised"),
    ],
)
def test_tensors_that_are_not_plain_are_refused(sample, spoil, message):
    overload, (first, *rest) = sample.native_call(2)
    with pytest.raises(ValueError, match=message):
        overload(tree_map(spoil, first), *rest)


def test_mixed_devices_are_refused(sample):
    first, *rest = sample.inputs(2)
    if not rest:
        pytest.skip("it takes one tensor")
    with pytest.raises(ValueError, match=f"{sample.op}: .*device"):
        sample.call(first, *(each.to("meta") for each in rest))


def test_an_empty_list_made_into_a_tensor_is_no_boxes(backend):
    none, boxes = torch.tensor([]), random_boxes(3, 9, 9)
    assert backend.batched_nms(none, none, none, 0.5).shape == (0,)
    assert backend.box_iou(boxes, none).shape == (3, 0)
    assert backend.match_boxes(none, boxes, 0.5, 0.3).tolist() == [-1] * 3
    features = torch.rand(2, 1, 9, 9)
    assert_equal(
        backend.roi_align(features, [none, boxes], 2), backend.roi_align(features[1:], [boxes], 2)
    )
