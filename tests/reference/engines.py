"""ONNX Runtime and OpenVINO as peers, each set up to be as fast as it can."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor


@dataclass
class Peer:
    """Another library's way to get a case's result."""

    run: Callable[[], Any]
    # Brings what `run` returned into our form, outside the timing.
    result: Callable[[Any], Any] = lambda output: output
    # The last run's time in seconds, where the wall clock would include other work.
    own_time: Callable[[], float] | None = None


def _can_run(inputs: Sequence[Tensor]) -> bool:
    return all(each.is_cpu and each.dtype != torch.bfloat16 for each in inputs)


def onnx_runtime(
    op_type: str, inputs: Sequence[Tensor], output_type: torch.dtype, **attributes: Any
) -> Peer | None:
    """A model of one standard node."""
    if not _can_run(inputs):
        return None
    import onnxruntime
    from onnx import helper

    def declare(name: str, dtype: torch.dtype, shape: Sequence[int] | None) -> Any:
        element = helper.np_dtype_to_tensor_dtype(torch.empty(0, dtype=dtype).numpy().dtype)
        return helper.make_tensor_value_info(name, element, shape)

    feed = {f"input{i}": each.contiguous().numpy() for i, each in enumerate(inputs)}
    graph = helper.make_graph(
        [helper.make_node(op_type, list(feed), ["output"], **attributes)],
        op_type,
        [declare(name, each.dtype, each.shape) for name, each in zip(feed, inputs, strict=True)],
        [declare("output", output_type, None)],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 16)], ir_version=9)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    onnxruntime.set_default_logger_severity(3)
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    try:
        session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    except onnxruntime.capi.onnxruntime_pybind11_state.NotImplemented:
        return None
    return Peer(lambda: session.run(None, feed)[0], torch.from_numpy)


def openvino(
    build: Callable[..., Any], inputs: Sequence[Tensor], node_only: bool = False
) -> Peer | None:
    """The model that `build(opset, *parameters)` returns the last node of.

    With `node_only`, a convolution produces the first input, so that it arrives in the layout
    that OpenVINO likes best, and only that node's own time counts.
    """
    # It would run float64 in float32.
    if not _can_run(inputs) or inputs[0].dtype == torch.float64:
        return None
    import openvino as ov
    from openvino import opset13

    arrays = [each.contiguous().numpy() for each in inputs]
    parameters = [opset13.parameter(each.shape, each.dtype) for each in arrays]
    first = parameters[0]
    if node_only:
        identity = np.eye(arrays[0].shape[1], dtype=arrays[0].dtype)[:, :, None, None]
        first = opset13.convolution(first, identity, [1, 1], [0, 0], [0, 0], [1, 1])
    node = build(opset13, first, *parameters[1:])
    settings = {
        "INFERENCE_PRECISION_HINT": "f32",
        "INFERENCE_NUM_THREADS": torch.get_num_threads(),
        "PERF_COUNT": node_only,
    }
    model = ov.Core().compile_model(ov.Model(node.outputs(), parameters), "CPU", settings)
    request = model.create_infer_request()
    runs, total = 0, 0.0

    def run() -> Any:
        nonlocal runs
        runs += 1
        return request.infer(arrays, share_inputs=True, share_outputs=True)

    def node_time() -> float:
        # The counter holds the mean of all runs so far.
        nonlocal runs, total
        counters = (
            each for each in request.profiling_info if each.node_type == node.get_type_name()
        )
        previous, total = total, runs * next(counters).real_time.total_seconds()
        return total - previous

    return Peer(run, lambda outputs: torch.tensor(outputs[0]), node_time if node_only else None)


def openvino_rotated(
    features: Tensor, rois: Tensor, size: tuple[int, int], scale: float, ratio: int
) -> Peer | None:
    """OpenVINO's ROIAlignRotated, for the arguments of `roi_align_rotated`."""

    def build(_: Any, *inputs: Any) -> Any:
        from openvino import opset15

        return opset15.roi_align_rotated(*inputs, *size, ratio, scale, clockwise_mode=False)

    boxes = torch.cat([rois[:, 1:5], rois[:, 5:].deg2rad()], 1)
    return openvino(build, [features, boxes, rois[:, 0].int()])
