"""The boxes family's formats, IoUs and matching in ONNX Runtime."""

import pytest
import torch

import torch_ops as ops
from tests.helpers import INF, NAN, Calls
from tests.onnx_runs import in_onnx_runtime, to_onnx

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")


def export(call):
    any_counts = (({0: torch.export.Dim.DYNAMIC},) * 2,)
    return to_onnx(Calls(call), (numbers(3), numbers(4)), dynamic_shapes=any_counts, optimize=False)


def numbers(count):
    """Eight columns, of which each format takes the first few. Some make broken boxes."""
    table = torch.rand(count, 8) * 20 + torch.tensor([0, 0, 9, 9, 9, 9, 0, 0])
    table[3::9, 2], table[5::11, 0], table[7::13, 1], table[9::17, 3] = NAN, -INF, INF, -4
    table[1::8] = table[:1]
    return table


def upright(a, b):
    first, second = a[:, :4], b[:, :4]
    return (
        ops.box_iou(first.half(), second, "cxcywh"),
        ops.box_iou(first[:, None], torch.stack([second, second / 2], 1)[:, None, None]),
        ops.box_iou(first.nan_to_num(0, 0, 0).long(), second, "xywh"),
        ops.box_iou(a[:, :6].double(), b[:, :6], "xyzxyz"),
        ops.generalized_box_iou(first, second),
        ops.distance_box_iou(first, second),
        ops.complete_box_iou(first, second),
        ops.match_boxes(first, second, 0.6, 0.3, True, "xywh"),
        ops.match_boxes(first, second, 0, 0),
        ops.nms(first, a[:, 7], 0.4, fmt="cxcywh"),
    )


def rotated(a, b):
    first, second = (each[:, :5] * torch.tensor([1, 1, 1, 1, 40]) for each in (a, b))
    return (
        ops.box_iou(first, torch.cat([first, second]), "cxcywhr"),
        ops.box_iou(a.double(), b, "xyxyxyxy"),
        ops.match_boxes(first, second, 0.5, 0.2, True, "xywhr"),
    )


@pytest.mark.parametrize("call", [upright, rotated])
def test_onnx_runtime_equals_eager_at_any_count(call):
    program = in_onnx_runtime(export(call))
    for counts in (0, 0), (0, 5), (5, 0), (1, 1), (30, 60):
        inputs = [numbers(count) for count in counts]
        torch.testing.assert_close(program(*inputs), call(*inputs), equal_nan=True)


REFUSED = {
    "nms with fmt 'xywhr'": lambda a, _: ops.nms(a[:, :5], a[:, 5], 0.5, fmt="xywhr"),
    "complete_box_iou of float64": lambda a, b: ops.complete_box_iou(a[:, :4].double(), b[:, :4]),
}


@pytest.mark.parametrize("message", REFUSED)
def test_what_cannot_equal_eager_mode_is_refused(message):
    with pytest.raises(torch.onnx.OnnxExporterError, match=message):
        export(REFUSED[message])
