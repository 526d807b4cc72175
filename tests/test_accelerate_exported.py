"""accelerate: scripted, traced, compiled and exported."""

import io

import pytest
import torch
from torchvision.models.detection.roi_heads import RoIHeads

import torch_ops
from tests.detectors import (
    KINDS,
    assert_same_detections,
    assert_same_gradients,
    detector,
    flat,
    images,
    operators_run,
    step,
    targets,
    with_accelerated,
)
from tests.helpers import SCRIPT, TRACE, needs_torchscript, reloaded

pytestmark = [
    pytest.mark.filterwarnings("ignore:.* always returns a"),
    pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning"),
    pytest.mark.filterwarnings("ignore:To copy construct"),
]
each_kind = pytest.mark.parametrize("kind", KINDS)


@needs_torchscript
@each_kind
def test_script(kind):
    # torchvision's scripted transform rounds the image size otherwise than its eager one.
    model, accelerated = (reloaded(torch.jit.script(each)) for each in with_accelerated(kind))
    assert_same_detections(accelerated(images())[1], model(images())[1])
    assert "select_detections" in operators_run(lambda: accelerated(images()))
    losses = []
    for each in model, accelerated:
        torch.manual_seed(1)
        losses.append(each.train()(images(), targets())[0])
    torch.testing.assert_close(*losses)


@needs_torchscript
@each_kind
@torch.no_grad()
def test_a_trace_of_a_landscape_image_takes_a_portrait_one(kind):
    landscape, portrait = images()
    model, accelerated = (
        reloaded(torch.jit.trace(flat(each), landscape, check_trace=False))
        for each in with_accelerated(kind)
    )
    assert len(model(portrait)[0]) >= 12
    torch.testing.assert_close(accelerated(portrait), model(portrait), rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize("kind", ["Mask", "RetinaNet", "SSD"])
@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::UserWarning")
@torch.no_grad()
def test_onnx_by_tracing(kind):
    onnxruntime = pytest.importorskip("onnxruntime")
    (landscape, portrait), results = images(), []
    for model in with_accelerated(kind):
        file, axes = io.BytesIO(), {"image": {1: "height", 2: "width"}}
        options = {"input_names": ["image"], "dynamic_axes": axes, "opset_version": 18}
        torch.onnx.export(flat(model), (landscape,), file, dynamo=False, **options)
        session = onnxruntime.InferenceSession(file.getvalue())
        results.append(session.run(None, {"image": portrait.numpy()}))
    assert len(results[0][0]) >= 12
    torch.testing.assert_close(*results, rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize("kind", ["Keypoint", "FCOS"])
def test_a_batch_exports_with_gradients_enabled(kind):
    model, accelerated = with_accelerated(kind)
    program = reloaded(torch.export.export(accelerated, (images(),)))
    assert_same_detections(program(images(1)), model(images(1)))
    assert_same_detections(accelerated(images(1)), model(images(1)))


@pytest.mark.parametrize(("threshold", "most", "count"), [(1.0, 12, 0), (0.05, 1, 1)])
def test_an_exported_detector_can_find_none_or_one(threshold, most, count):
    model = torch_ops.accelerate(
        detector("Mask", box_score_thresh=threshold, box_detections_per_img=most)
    )
    found = torch.export.export(model, (images(),)).module()(images(1))
    assert [each["masks"].shape for each in found] == [(count, 1, 100, 150), (count, 1, 128, 96)]


@pytest.mark.parametrize("route", [SCRIPT, TRACE, "compile", "fullgraph", "export"])
def test_saliency_on_every_route(route):
    torch.compiler.reset()
    pair, image = with_accelerated("Mask"), images()[0]
    if route == "script":
        scripted = map(torch.jit.script, pair)
        programs = [lambda x, each=each: tuple(each([x])[1][0].values()) for each in scripted]
    elif route == "trace":
        with torch.no_grad():
            programs = [torch.jit.trace(flat(each), image, check_trace=False) for each in pair]
    elif route == "export":
        programs = flat(pair[0]), torch.export.export(flat(pair[1]), (image,)).module()
    else:
        options = {"backend": "aot_eager", "fullgraph": route == "fullgraph"}
        programs = flat(pair[0]), torch.compile(flat(pair[1]), **options)
    gradients = []
    for program in programs:
        leaf = images(1)[0].requires_grad_()
        boxes, _, scores, masks = program(leaf)
        gradients.append(torch.autograd.grad(boxes.mean() + scores.sum() + masks.sum(), leaf))
    assert_same_gradients(*reversed(gradients))


@torch.no_grad()
@pytest.mark.slow
def test_a_compiled_detector_honours_a_later_edit(monkeypatch):
    torch.compiler.reset()
    model, accelerated = with_accelerated("Faster")
    compiled = torch.compile(accelerated, backend="eager")
    assert_same_detections(compiled(images()), model(images()))
    assert {"generate_proposals", "multiscale_roi_align"} < operators_run(
        lambda: compiled(images())
    )
    model.rpn.box_coder.weights = accelerated.rpn.box_coder.weights = (4.0, 4.0, 2.0, 2.0)
    assert_same_detections(compiled(images()), model(images()))
    plain = RoIHeads.postprocess_detections
    monkeypatch.setattr(
        RoIHeads,
        "postprocess_detections",
        lambda *arguments: [[found[:1] for found in each] for each in plain(*arguments)],
    )
    assert [len(each["boxes"]) for each in compiled(images())] == [1, 1]


@pytest.mark.slow
def test_a_compiled_training_step():
    torch.compiler.reset()
    model, accelerated = with_accelerated("Faster")
    compiled = torch.compile(accelerated, backend="eager")
    torch.testing.assert_close(step(compiled), step(model), rtol=1e-3, atol=1e-4)
