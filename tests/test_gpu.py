"""What only a real GPU can show: streams, graphs, and not waiting for the host."""

import pytest
import torch
from torch.utils._pytree import tree_leaves, tree_map

from tests.helpers import assert_equal
from tests.operators import SAMPLES
from torch_ops._call import TWINS

pytestmark = [
    pytest.mark.parametrize("backend", ["gpu"], indirect=True),
    pytest.mark.parametrize("sample", SAMPLES.values(), ids=SAMPLES),
]


def refill(targets, sources):
    for target, source in zip(targets, sources, strict=True):
        target.copy_(source)


def test_results_equal_the_cpus(backend, sample):
    for count in (0, 1, 300):
        inputs = sample.inputs(count)
        result = tree_map(torch.Tensor.cpu, sample.call(*backend.to_device(inputs)))
        torch.testing.assert_close(result, sample.call(*inputs))


def test_work_goes_on_the_current_stream(backend, sample):
    stale, fresh = backend.to_device((sample.inputs(50), sample.inputs(50)))
    expected = sample.call(*fresh)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(50_000_000)  # a kernel on another stream would see the stale inputs
        refill(stale, fresh)
        result = sample.call(*stale)
    torch.cuda.synchronize()
    assert_equal(result, expected)


def test_a_captured_graph_replays_on_new_data(backend, sample):
    if sample.data_dependent:
        pytest.skip("the result's length has to reach the host")
    captured, fresh = backend.to_device((sample.inputs(50), sample.inputs(50)))
    expected, graph = sample.call(*fresh), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = sample.call(*captured)
    refill(captured, fresh)
    graph.replay()
    assert_equal(result, expected)


def test_a_captured_graph_fills_out(backend, sample):
    if sample.op not in TWINS:
        pytest.skip("it has no out=")
    operator, arguments = sample.native_call(50)
    arguments, graph = backend.to_device(arguments), torch.cuda.CUDAGraph()
    expected = tree_leaves(operator(*arguments))[0]
    out = torch.empty_like(expected)
    with torch.cuda.graph(graph):
        TWINS[sample.op].overload(out, *arguments)
    out.zero_()
    graph.replay()
    assert_equal(out, expected)


def test_the_current_device_does_not_matter(backend, sample):
    if torch.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    inputs = sample.inputs(5)
    result = sample.call(*(each.cuda(1) for each in inputs))
    assert torch.cuda.current_device() == 0
    torch.testing.assert_close(tree_map(torch.Tensor.cpu, result), sample.call(*inputs))


def test_a_cpu_tensor_among_cuda_ones_is_refused(backend, sample):
    first, *rest = sample.inputs(2)
    if not rest:
        pytest.skip("it takes one tensor")
    for inputs in (first.cuda(), *rest), (first, *backend.to_device(rest)):
        with pytest.raises(ValueError, match="device"):
            sample.call(*inputs)


def test_nothing_else_waits_for_the_gpu(backend, sample):
    if sample.data_dependent:
        pytest.skip("the result's length has to reach the host")
    inputs = backend.to_device(sample.inputs(50))
    sample.call(*inputs)  # loads the kernels
    torch.cuda._sleep(200_000_000)
    sample.call(*inputs)
    assert not torch.cuda.current_stream().query()


def test_autocast_narrows_nothing(backend, sample):
    inputs = backend.to_device(sample.inputs(9))
    with torch.autocast("cuda"):
        result = sample.call(*inputs)
    assert_equal(result, sample.call(*inputs))


def test_compiled_and_exported_calls_take_other_counts(backend, sample):
    torch.compiler.reset()
    example = backend.to_device(sample.inputs(3))
    exported = torch.export.export(sample.module(), example, dynamic_shapes=sample.dynamic_shapes())
    for route in exported.module(), torch.compile(sample.module(), fullgraph=True, dynamic=True):
        for count in (3, 7):
            inputs = backend.to_device(sample.inputs(count))
            assert_equal(route(*inputs), sample.call(*inputs))
