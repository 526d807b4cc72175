"""accelerate."""

import copy
import io
import pickle

import pytest
import torch
from torch import distributed, nn
from torchvision.models.detection.rpn import RegionProposalNetwork

import torch_ops
from tests.detectors import detector, images, targets
from tests.test_contract import reloaded

each_kind = pytest.mark.parametrize("kind", ["Faster", "Mask", "Keypoint"])
pytestmark = pytest.mark.filterwarnings("ignore:RCNN always returns")


def assert_same_detections(actual, expected):
    assert all(len(each["boxes"]) > 0 for each in expected)
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-3)


def step(model):
    torch.manual_seed(1)
    losses = model.train()(images(), targets())
    sum(losses.values()).backward()
    return losses, [parameter.grad for parameter in model.parameters()]


@each_kind
@torch.no_grad()
def test_detections_survive_every_way_of_copying(kind):
    model = detector(kind)
    expected, keys = model(images()), list(model.state_dict())
    # torchvision's scripted transform rounds the image size otherwise than its eager one.
    expected_scripted = torch.jit.script(model)(images())[1]
    assert torch_ops.accelerate(model) is model
    classes = [type(module) for module in model.modules()]
    assert sum(each.__module__.startswith("torch_ops") for each in classes) == 5 + (
        kind != "Faster"
    )
    for each in (
        torch_ops.accelerate(model),
        copy.deepcopy(model),
        pickle.loads(pickle.dumps(model)),
    ):
        assert [type(module) for module in each.modules()] == classes
        assert list(each.state_dict()) == keys
        assert_same_detections(each(images()), expected)
    scripted = reloaded(torch.jit.script(model))
    assert "torch_ops::generate_proposals" in str(scripted.inlined_graph)
    assert_same_detections(scripted(images())[1], expected_scripted)


@pytest.mark.parametrize(
    "options", [{"box_score_thresh": 1.0}, {"rpn_score_thresh": 1.0}, {"rpn_score_thresh": 0.55}]
)
@torch.no_grad()
def test_thresholds_that_leave_little_or_nothing(options):
    model = detector("Mask", **options)
    expected = model(images())
    torch.testing.assert_close(
        torch_ops.accelerate(model)(images()), expected, rtol=1e-4, atol=1e-3
    )


@torch.no_grad()
def test_autocast_keeps_boxes_in_float32():
    with torch.autocast("cpu"):
        found = torch_ops.accelerate(detector("Mask"))(images())[0]
    assert found["boxes"].dtype == torch.float32
    assert len(found["masks"]) == 12


@each_kind
def test_losses_and_gradients_are_the_originals(kind):
    model = detector(kind)
    accelerated = torch_ops.accelerate(copy.deepcopy(model))
    torch.testing.assert_close(step(accelerated), step(model), rtol=1e-3, atol=1e-4)


def _distributed_step(rank, folder):
    distributed.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
    model = detector("Mask")
    accelerated = torch_ops.accelerate(copy.deepcopy(model))
    results = []
    for each in (accelerated, model):
        torch.manual_seed(rank)
        wrapped = nn.parallel.DistributedDataParallel(each.train())
        sum(wrapped(images(rank), targets()).values()).backward()
        results.append([parameter.grad for parameter in each.parameters()])
    torch.testing.assert_close(*results, rtol=1e-3, atol=1e-4)
    distributed.destroy_process_group()


def test_a_distributed_step_has_the_originals_gradients(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    torch.multiprocessing.spawn(_distributed_step, (tmp_path,), nprocs=2)


@pytest.mark.parametrize("kind", ["Faster", "Mask"])
def test_the_whole_detector_exports(kind):
    model = detector(kind)
    with torch.no_grad():
        expected = model(images(1))
    buffer = io.BytesIO()
    torch.export.save(torch.export.export(torch_ops.accelerate(model), (images(),)), buffer)
    assert_same_detections(torch.export.load(buffer).module()(images(1)), expected)


@pytest.mark.parametrize(("threshold", "most", "count"), [(1.0, 12, 0), (0.05, 1, 1)])
def test_an_exported_detector_can_find_none_or_one(threshold, most, count):
    model = torch_ops.accelerate(
        detector("Mask", box_score_thresh=threshold, box_detections_per_img=most)
    )
    found = torch.export.export(model, (images(),)).module()(images(1))
    assert [each["masks"].shape for each in found] == [(count, 1, 100, 150), (count, 1, 128, 96)]


@pytest.mark.parametrize(
    ("customise", "reason"),
    [
        (lambda rpn: setattr(rpn, "__class__", type("Mine", (RegionProposalNetwork,), {})), "Mine"),
        (lambda rpn: setattr(rpn, "filter_proposals", print), "filter_proposals"),
        (lambda rpn: setattr(rpn, "box_similarity", print), "box_similarity"),
        (lambda rpn: setattr(rpn, "proposal_matcher", print), "proposal_matcher"),
        (lambda rpn: setattr(rpn.box_coder, "weights", (2, 2, 1, 1)), "box_coder"),
    ],
)
def test_a_customised_stage_is_left_with_a_warning(customise, reason):
    model = detector("Faster")
    customise(model.rpn)
    before = type(model.rpn)
    with pytest.warns(UserWarning, match=f"left rpn as it is: .*{reason}"):
        torch_ops.accelerate(model)
    assert type(model.rpn) is before
    assert isinstance(model.roi_heads.box_roi_pool, torch_ops.MultiScaleRoIAlign)


def test_a_model_with_nothing_to_replace_is_refused():
    with pytest.raises(ValueError, match="nothing to replace in Linear"):
        torch_ops.accelerate(nn.Linear(1, 1))
