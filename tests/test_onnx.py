"""The ONNX translations, run in ONNX Runtime."""

import pytest
import torch
from torch.utils._pytree import tree_leaves

import torch_ops
from tests.helpers import INF, NAN
from tests.onnx_runs import in_onnx_runtime, sample_to_onnx
from tests.operators import SAMPLES
from tests.operators.images_onnx import ONNX_CASES
from tests.operators.sample import Sample
from tests.routes import PROMISED

onnx = pytest.importorskip("onnx")
pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")


def padded_rois(count):
    features, rois = SAMPLES["RoIAlign"].inputs(count)
    rois[1::3, 0] = -1
    return features, rois


def awkward_boxes(count):
    boxes, scores = SAMPLES["nms"].inputs(count)
    boxes[::4] = boxes[::4].roll(2, 1)
    scores[1::5], scores[2::5] = NAN, -INF
    boxes[3::7, 2], boxes[5::7, 0] = NAN, -INF
    return boxes, scores.round(decimals=1)


def awkward_rois(count):
    features, rois = SAMPLES["RoIAlign"].inputs(count)
    rois[::4, 1:], rois[1::7, 3] = rois[::4, 1:].roll(2, 1), INF
    rois[2::5] = torch.tensor([-1, NAN, NAN, 1e30, -INF])
    return features, rois


def grouped(scores_type, groups_type, offset=0):
    """Groups of very different sizes, with values that float32 may not tell apart."""

    def inputs(count):
        boxes, scores = SAMPLES["nms"].inputs(count)
        groups = (scores**6 * 30).long() + offset
        return boxes, (torch.randperm(count) + offset).to(scores_type), groups.to(groups_type)

    return Sample("batched_nms", lambda *each: torch_ops.batched_nms(*each, 0.3), inputs)


def copied(dtype):
    def rearrange(x):
        spread = torch_ops.deconv_upsample(
            torch_ops.depth_to_space(x.to(dtype), 2), 2, [1, 0] * 2, 1
        )
        return torch_ops.space_to_depth(spread, 2).float()

    return Sample("deconv_upsample", rearrange, lambda n: (torch.randint(9, (n, 4, 2, 3)),))


def volumes(count):
    return (torch.randn(count, 16, 2, 4, 6),)


TRANSLATED = [
    "RoIAlign",
    "roi_align list",
    "RoIPool",
    "DepthToSpace",
    "SpaceToDepth",
    "pixel_shuffle",
    "pixel_unshuffle",
    "DeconvUpsample",
    "deconv_upsample",
    "grid_anchors",
    "nms",
    "batched_nms",
    "multiscale_roi_align",
    "RoIAlignRotated",
    "PSRoIAlign",
    "PSRoIPool",
    "box_iou",
    "generalized_box_iou",
    "distance_box_iou",
    "complete_box_iou",
    "match_boxes",
    "generate_proposals",
    "select_detections transposed",
]
CASES = {name: SAMPLES[name] for name in TRANSLATED} | {
    **{f"images: {name}": sample for name, sample in ONNX_CASES.items()},
    "onnx_max": Sample("roi_align", torch_ops.RoIAlign(3, 0.5, 0, True, "onnx_max"), padded_rois),
    "masks": Sample("roi_align", lambda x, r: torch_ops.roi_align(x > 0, r, 3), padded_rois),
    "indexed": Sample(
        "roi_pool",
        lambda x, r: torch_ops.roi_pool(x, r[:, 1:], 3, batch_indices=r[:, 0].int()),
        padded_rois,
    ),
    "bad boxes": Sample("roi_align", torch_ops.RoIAlign(3, 0.5, 0, True), awkward_rois),
    "bad boxes pooled": Sample("roi_pool", torch_ops.RoIPool(3, 0.5), awkward_rois),
    "bad boxes in a pyramid": Sample("", SAMPLES["multiscale_roi_align"].call, awkward_rois),
    "float64": Sample(
        "roi_align", lambda x, r: torch_ops.roi_align(x.double() * 100, r, 2, 0.3), padded_rois
    ),
    "int32 groups": grouped(torch.int32, torch.int32, 2**30),
    "int64 scores": grouped(torch.int64, torch.int64, 2**60),
    "half groups": grouped(torch.float64, torch.float16),
    **{str(each): copied(each) for each in (torch.bool, torch.int16, torch.int64, torch.bfloat16)},
    "ties": Sample("nms", SAMPLES["nms"].call, awkward_boxes),
    "volume to space": Sample("depth_to_space", torch_ops.DepthToSpace(2), volumes),
    "volume to depth": Sample("space_to_depth", torch_ops.SpaceToDepth(2), volumes),
    "leading axes": Sample("pixel_unshuffle", SAMPLES["pixel_unshuffle"].call, volumes),
    "plain to depth": Sample(
        "space_to_depth", torch_ops.SpaceToDepth(2), SAMPLES["DepthToSpace"].inputs
    ),
}


@pytest.mark.parametrize("sample", CASES.values(), ids=CASES)
def test_onnx_runtime_equals_eager_at_any_count(sample):
    model = sample_to_onnx(sample)
    onnx.checker.check_model(model, full_check=True)
    assert {node.domain for node in model.graph.node} == {""}
    program = in_onnx_runtime(model)
    for inputs in map(sample.inputs, (0, 1, 60)):
        expected = tree_leaves(sample.call(*inputs))
        torch.testing.assert_close(program(*inputs), expected, equal_nan=True)


def test_the_manual_promises_the_operators_that_have_a_case():
    for sample in SAMPLES.values():
        promised = PROMISED[sample.op]["ONNX"]
        assert promised == any(sample.op == each.op for each in CASES.values()), sample.op
        if not promised:
            with pytest.raises(torch.onnx.OnnxExporterError, match=sample.op):
                sample_to_onnx(sample)


def values_fed_to(op_type, position, sample, inputs):
    """What each node of this type gets as one of its inputs."""
    model = sample_to_onnx(sample)
    names = [node.input[position] for node in model.graph.node if node.op_type == op_type]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    return in_onnx_runtime(model, names)(*inputs)


@pytest.mark.parametrize("name", ["nms", "batched_nms"])
def test_no_boxes_do_not_ask_topk_for_nothing(name):
    counts = values_fed_to("TopK", 1, CASES[name], CASES[name].inputs(0))
    assert min(each.item() for each in counts) > 0


def test_many_groups_cost_no_more_than_their_boxes():
    sample, count = CASES["int64 scores"], 6000
    boxes, scores, _ = sample.inputs(count)
    inputs = boxes, scores, torch.arange(count).clamp(min=2000)
    tables = values_fed_to("NonMaxSuppression", 1, sample, inputs)
    assert count <= sum(each.numel() for each in tables) < 2 * count


def on_inputs_of(name, call):
    return Sample("", call, SAMPLES[name].inputs)


REFUSED = {
    "mode 'max'": SAMPLES["roi_align sized"],
    "mode 'bilinear'": SAMPLES["roi_pool indexed"],
    "float64 images": on_inputs_of(
        "pixel_shuffle", lambda x: torch_ops.resize_batch(x.double(), 4, antialias=True)
    ),
    "int64 boxes": on_inputs_of("nms", lambda b, s: torch_ops.nms(b.long(), s, 0.5)),
    "float64 input": on_inputs_of("RoIPool", lambda x, r: torch_ops.roi_pool(x.double(), r, 2)),
    "dynamic shape": on_inputs_of("RoIPool", lambda x, r: torch_ops.roi_pool(x, r, r.shape[0])),
    "float8": on_inputs_of(
        "pixel_shuffle", lambda x: SAMPLES["pixel_shuffle"].call(x.to(torch.float8_e5m2))
    ),
    "mode must be": on_inputs_of("DepthToSpace", torch_ops.DepthToSpace(2, "RCD")),
    "iou_threshold must be": on_inputs_of("nms", lambda b, s: torch_ops.nms(b, s, 2)),
}


@pytest.mark.parametrize("message", REFUSED)
def test_what_cannot_equal_eager_mode_is_refused(message):
    with pytest.raises(torch.onnx.OnnxExporterError, match=message):
        sample_to_onnx(REFUSED[message])
