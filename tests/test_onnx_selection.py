"""Proposals and detections in ONNX Runtime."""

import pytest
import torch

import torch_ops
from tests.helpers import INF, NAN
from tests.onnx_runs import in_onnx_runtime, sample_to_onnx
from tests.operators import SAMPLES
from tests.operators.sample import Sample

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")


def propose_as_caffe2(scores, deltas, anchors):
    sizes = anchors.new_full((scores.shape[0], 2), 3)
    return torch_ops.generate_proposals(scores, deltas, anchors, sizes, 999, 9, 0.4, 1.5, 1.0, True)


CASES = {name: each for name, each in SAMPLES.items() if each.op == "select_detections"} | {
    "proposals": SAMPLES["generate_proposals"],
    "caffe2": Sample("", propose_as_caffe2, SAMPLES["generate_proposals"].inputs),
}


def with_ties_and_faults(inputs):
    scores, *rest = inputs
    if rest:
        scores = (scores * 4).round() / 4
    for tensor in scores, *rest:
        for fault in NAN, INF, -INF:
            tensor[torch.rand(tensor.shape) < 0.01] = fault
    return scores, *rest


@pytest.mark.parametrize("sample", CASES.values(), ids=CASES)
def test_every_output_equals_eager_at_any_count(sample):
    program = in_onnx_runtime(sample_to_onnx(sample))
    nothing = [each * NAN for each in sample.inputs(2)]
    for inputs in *map(sample.inputs, (0, 1, 5)), with_ties_and_faults(sample.inputs(4)), nothing:
        torch.testing.assert_close(program(*inputs), sample.call(*inputs))
