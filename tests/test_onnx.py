"""The ONNX translations, run in ONNX Runtime."""

import pytest
import torch

import torch_ops
from tests.helpers import INF, NAN
from tests.operators import SAMPLES, Sample

onnxruntime = pytest.importorskip("onnxruntime")
pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")


def padded_rois(count):
    features, rois = SAMPLES["RoIAlign"].inputs(count)
    rois[1::3, 0] = -1
    return features, rois


def awkward_boxes(count):
    boxes, scores = SAMPLES["nms"].inputs(count)
    boxes[::4] = boxes[::4].roll(2, 1)
    scores[1::5], scores[2::5] = NAN, -INF
    # The translation ranks NaN with -inf.
    return boxes, scores.round(decimals=1).nan_to_num(NAN, neginf=-1)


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
]
CASES = {name: SAMPLES[name] for name in TRANSLATED} | {
    "onnx_max": Sample("roi_align", torch_ops.RoIAlign(3, 0.5, 0, True, "onnx_max"), padded_rois),
    "masks": Sample("roi_align", lambda x, r: torch_ops.roi_align(x > 0, r, 3), padded_rois),
    "indexed": Sample(
        "roi_pool",
        lambda x, r: torch_ops.roi_pool(x, r[:, 1:], 3, batch_indices=r[:, 0].int()),
        padded_rois,
    ),
    "ties": Sample("nms", SAMPLES["nms"].call, awkward_boxes),
    "volume to space": Sample("depth_to_space", torch_ops.DepthToSpace(2), volumes),
    "volume to depth": Sample("space_to_depth", torch_ops.SpaceToDepth(2), volumes),
    "leading axes": Sample("pixel_unshuffle", SAMPLES["pixel_unshuffle"].call, volumes),
    "plain to depth": Sample(
        "space_to_depth", torch_ops.SpaceToDepth(2), SAMPLES["DepthToSpace"].inputs
    ),
}


def export(sample):
    return torch.onnx.export(
        sample.module().eval(),
        sample.inputs(3),
        dynamic_shapes=sample.dynamic_shapes(),
        custom_translation_table=torch_ops.onnx.translation_table(),
        verbose=False,
    ).model_proto


@pytest.mark.parametrize("sample", CASES.values(), ids=CASES)
def test_onnx_runtime_equals_eager_at_any_count(sample):
    model = export(sample)
    assert {node.domain for node in model.graph.node} == {""}
    session = onnxruntime.InferenceSession(model.SerializeToString())
    for count in (0, 1, 60):
        inputs = sample.inputs(count)
        feed = {
            each.name: tensor.contiguous().numpy()
            for each, tensor in zip(session.get_inputs(), inputs, strict=True)
        }
        torch.testing.assert_close(torch.tensor(session.run(None, feed)[0]), sample.call(*inputs))


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("roi_align sized", "mode 'max'"),
        ("roi_pool indexed", "mode 'bilinear'"),
        ("paste_masks", "paste_masks"),
    ],
)
def test_what_onnx_lacks_is_named(name, message):
    with pytest.raises(torch.onnx.OnnxExporterError, match=message):
        export(SAMPLES[name])
