"""accelerate: an unchanged detector, in eager mode."""

import copy
import pickle

import pytest
import torch
from torch import distributed, nn
from torch.autograd import forward_ad
from torchvision.models import detection

import torch_ops
from tests.detectors import (
    KINDS,
    assert_same_detections,
    assert_same_gradients,
    detector,
    images,
    operators_run,
    step,
    targets,
    with_accelerated,
)
from tests.reference.scenes import calibrated

each_kind = pytest.mark.parametrize("kind", KINDS)
EVERY = {"resize_batch", "select_detections"}
RCNN = EVERY | {"grid_anchors", "generate_proposals", "multiscale_roi_align"}
OPERATORS = {
    "Faster": RCNN,
    "Mask": RCNN | {"paste_masks"},
    "Keypoint": RCNN | {"heatmaps_to_keypoints"},
    "RetinaNet": EVERY | {"grid_anchors"},
    "FCOS": EVERY | {"grid_anchors"},
    "SSD": EVERY,
}


@each_kind
@torch.no_grad()
def test_detections_survive_every_way_of_copying(kind):
    model = detector(kind)
    expected, keys = model(images()), list(model.state_dict())
    assert torch_ops.accelerate(model) is model
    classes = [type(module) for module in model.modules()]
    for each in (
        torch_ops.accelerate(model),
        copy.deepcopy(model),
        pickle.loads(pickle.dumps(model)),
    ):
        assert [type(module) for module in each.modules()] == classes
        assert list(each.state_dict()) == keys
        found = each(images())
        assert_same_detections(found, expected)
        assert list(found[0]) == list(expected[0])


@each_kind
@pytest.mark.parametrize("mode", [torch.inference_mode, torch.no_grad, torch.enable_grad])
def test_our_operators_run_in_every_mode(kind, mode):
    model = torch_ops.accelerate(detector(kind))
    with mode():
        assert operators_run(lambda: model(images())) == OPERATORS[kind]


@pytest.mark.parametrize(
    "name", ["ssdlite320_mobilenet_v3_large", "fasterrcnn_mobilenet_v3_large_320_fpn"]
)
@torch.no_grad()
def test_torchvisions_own_builders(name):
    options = {"num_classes": 3, "detections_per_img": 20}
    model = getattr(detection, name)(weights=None, weights_backbone=None, **options)
    accelerated = torch_ops.accelerate(copy.deepcopy(calibrated(model, images())))
    assert_same_detections(accelerated(images()), model(images()))
    assert "select_detections" in operators_run(lambda: accelerated(images()))


@torch.no_grad()
def test_autocast_keeps_boxes_in_float32():
    for kind in KINDS:
        model = torch_ops.accelerate(detector(kind))
        with torch.autocast("cpu"):
            found = model(images())[0]
        assert found["boxes"].dtype == torch.float32
        assert len(found["boxes"]) >= 12


@each_kind
@torch.no_grad()
def test_float64(kind):
    model, accelerated = (each.double() for each in with_accelerated(kind))
    pixels = [each.double() for each in images()]
    assert_same_detections(accelerated(pixels), model(pixels))


@each_kind
def test_losses_and_gradients_are_the_originals(kind):
    model, accelerated = with_accelerated(kind)
    torch.testing.assert_close(step(accelerated), step(model), rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("kind", ["Faster", "RetinaNet"])
def test_the_labels_of_an_image_without_boxes_are_not_read(kind):
    background = [{"boxes": torch.zeros(0, 4), "labels": torch.zeros(0, 1).long()}]
    losses = []
    for model in with_accelerated(kind):
        torch.manual_seed(1)
        losses.append(model.train()(images()[:1], background))
    torch.testing.assert_close(*losses)


@each_kind
def test_every_output_has_the_originals_gradient_in_evaluation(kind):
    gradients = []
    for model in with_accelerated(kind):
        pixels = [each.requires_grad_() for each in images()]
        found, inputs = model(pixels), [*pixels, *model.parameters()]
        gradients.append(
            {
                name: torch.autograd.grad(
                    sum(each[name].square().sum() for each in found),
                    inputs,
                    retain_graph=True,
                    materialize_grads=True,
                )
                for name, output in found[0].items()
                if output.requires_grad
            }
        )
    expected, actual = gradients
    assert list(actual) == list(expected)
    for name in expected:
        assert_same_gradients(actual[name], expected[name])


def test_boxes_may_be_changed_before_backward():
    gradients = []
    for model in with_accelerated("Mask"):
        image = images()[0].requires_grad_()
        (found,) = model([image])
        found["boxes"].detach().mul_(0.5)
        gradients.append(torch.autograd.grad(found["masks"].sum(), image))
    assert_same_gradients(*reversed(gradients))


def test_finding_nothing_has_a_gradient_of_zero():
    model, image = torch_ops.accelerate(detector("Mask", box_score_thresh=1.0)), images()[0]
    (gradient,) = torch.autograd.grad(model([image.requires_grad_()])[0]["masks"].sum(), image)
    assert not gradient.any()


def test_second_and_forward_derivatives_of_masks():
    derivatives = []
    for model in with_accelerated("Mask"):
        layer = model.roi_heads.mask_predictor.mask_fcn_logits
        masks = model(images())[0]["masks"]
        (first,) = torch.autograd.grad(masks.square().sum(), layer.bias, create_graph=True)
        (second,) = torch.autograd.grad(first.square().sum(), layer.bias)
        layer.register_forward_hook(lambda _, inputs, x: forward_ad.make_dual(x, x.detach()))
        with forward_ad.dual_level():
            derivatives.append([second, forward_ad.unpack_dual(model(images())[0]["masks"])[1]])
    assert_same_gradients(*reversed(derivatives))


@pytest.mark.parametrize("kind", ["RetinaNet", "SSD"])
def test_torch_func(kind):
    (model, accelerated), pixels = with_accelerated(kind), images()[0]
    gradients = [
        [torch.func.grad(lambda image, each=each: each([image])[0]["scores"].sum())(pixels)]
        for each in (accelerated, model)
    ]
    assert_same_gradients(*gradients)


def _distributed_step(rank, folder):
    distributed.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
    results = []
    for each in with_accelerated("Mask"):
        torch.manual_seed(rank)
        wrapped = nn.parallel.DistributedDataParallel(each.train())
        sum(wrapped(images(rank), targets()).values()).backward()
        results.append([parameter.grad for parameter in each.parameters()])
    torch.testing.assert_close(*results, rtol=1e-3, atol=1e-4)
    distributed.destroy_process_group()


@pytest.mark.slow
def test_a_distributed_step_has_the_originals_gradients(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    torch.multiprocessing.spawn(_distributed_step, (tmp_path,), nprocs=2)


def test_a_model_with_nothing_to_replace_is_refused():
    with pytest.raises(ValueError, match="nothing to replace in Linear"):
        torch_ops.accelerate(nn.Linear(1, 1))


@pytest.mark.parametrize("kind", ["RetinaNet", "FCOS", "SSD"])
@torch.no_grad()
def test_nan_logits_take_no_candidates_place(kind):
    def spoil(head, inputs, outputs):
        outputs["cls_logits"][:, ::2, 1] = torch.nan
        if "bbox_ctrness" in outputs:
            outputs["bbox_ctrness"][:, ::3] = torch.nan

    original, accelerated = with_accelerated(kind)
    for model in original, accelerated:
        model.head.register_forward_hook(spoil)
    assert_same_detections(accelerated(images()), original(images()))


@pytest.mark.parametrize("shape", [(100, 150), (2, 1, 100, 150)])
def test_masks_that_only_the_transform_reads_may_have_any_rank(shape):
    target, losses = targets()[0] | {"masks": torch.ones(shape, dtype=torch.uint8)}, []
    for model in with_accelerated("RetinaNet"):
        losses.append(model.train()(images()[:1], [target]))
    torch.testing.assert_close(*losses)


@pytest.mark.parametrize(
    ("settings", "channels"),
    [
        ({"image_mean": [0.5] * 33, "image_std": [0.2] * 33}, 33),
        ({"min_size": (None,), "max_size": None, "fixed_size": (160, 128)}, 3),
        ({"min_size": (torch.tensor(120),)}, 3),
        ({"max_size": float("inf")}, 3),
        ({}, 1),
    ],
)
def test_unusual_transforms(settings, channels):
    image, batches = torch.rand(channels, 50, 60), []
    for model in with_accelerated("RetinaNet"):
        vars(model.transform).update(settings)
        batches.append(model.transform([image])[0].tensors)
    torch.testing.assert_close(*batches)


@each_kind
def test_outputs_hold_no_padding_and_may_be_changed_in_place(kind):
    limit = {"box_detections_per_img" if kind in KINDS[:3] else "detections_per_img": 10**9}
    model = torch_ops.accelerate(detector(kind, **limit))
    with torch.no_grad():
        for output in model(images()[:1])[0].values():
            assert output.untyped_storage().nbytes() == output.nbytes > 0
    for output in model(images())[0].values():
        assert not output.mul_(0).any()
