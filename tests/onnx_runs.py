"""Exports with our translations, and runs the result in ONNX Runtime."""

import pytest
import torch

import torch_ops


def to_onnx(model, example=(), **options):
    pytest.importorskip("onnxscript")
    table = torch_ops.onnx.translation_table()
    return torch.onnx.export(
        model, example, custom_translation_table=table, verbose=False, **options
    ).model_proto


def sample_to_onnx(sample):
    return to_onnx(sample.module().eval(), sample.inputs(3), dynamic_shapes=sample.dynamic_shapes())


def in_onnx_runtime(proto, outputs=None):
    """A function from tensors to a list of tensors."""
    session = pytest.importorskip("onnxruntime").InferenceSession(proto.SerializeToString())

    def run(*inputs):
        pairs = zip(session.get_inputs(), inputs, strict=True)
        feed = {each.name: tensor.contiguous().numpy() for each, tensor in pairs}
        return list(map(torch.tensor, session.run(outputs, feed)))

    return run
