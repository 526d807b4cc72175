"""accelerate: settings and patches, made before or after."""

import copy
import functools
import math
import subprocess
import sys
import warnings
from operator import attrgetter

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils._pytree import tree_map_only
from torchvision import ops
from torchvision.models import detection
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.rpn import RegionProposalNetwork
from torchvision.ops.poolers import LevelMapper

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
from tests.helpers import needs_torchscript

before_and_after = pytest.mark.parametrize("when", ["before", "after"])


def assert_behaves_as_the_original(kind, when, change):
    model, accelerated = detector(kind), detector(kind)
    if when == "after":
        torch_ops.accelerate(accelerated)
    change(model)
    change(accelerated)
    if when == "before":
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "accelerate: left")
            torch_ops.accelerate(accelerated)
    with torch.no_grad():
        torch.testing.assert_close(accelerated(images()), model(images()), rtol=1e-4, atol=1e-3)
    torch.testing.assert_close(step(accelerated), step(model), rtol=1e-3, atol=1e-4)


def limits(count):
    return {"training": count, "testing": count}


SETTINGS = {
    "Faster": [
        {"rpn.box_coder.weights": (4.0, 4.0, 2.0, 2.0)},
        {"rpn.box_coder.bbox_xform_clip": 0.1},
        {"rpn.score_thresh": 0.55},
        {"rpn.score_thresh": 1.0},
        {"rpn.nms_thresh": 1.1},
        {"rpn.nms_thresh": np.float32(0.4)},
        {"rpn.min_size": -1},
        {"rpn.min_size": 30},
        {"rpn._post_nms_top_n": limits(sys.maxsize), "rpn._pre_nms_top_n": limits(20)},
        {"rpn._post_nms_top_n": limits(None)},
        {"rpn._post_nms_top_n": limits(0)},
        {"rpn._pre_nms_top_n": limits(sys.maxsize)},
        {"rpn._pre_nms_top_n": limits(math.inf), "rpn._post_nms_top_n": limits(sys.maxsize)},
        {"rpn._pre_nms_top_n": limits(sys.maxsize), "rpn._post_nms_top_n": limits(sys.maxsize)},
        {"rpn.box_similarity": ops.generalized_box_iou},
        {"rpn.proposal_matcher.high_threshold": 1.1},
        {"rpn.proposal_matcher.low_threshold": 0.9},
        {"rpn.proposal_matcher": detection._utils.SSDMatcher(0.5)},
        {"roi_heads.proposal_matcher.BELOW_LOW_THRESHOLD": -2},
        {"roi_heads.box_coder.weights": (1.0, 2.0, 3.0, 4.0)},
        {"roi_heads.box_coder.bbox_xform_clip": 0.0},
        {"roi_heads.nms_thresh": 1.1},
        {"roi_heads.nms_thresh": -1.0},
        {"roi_heads.score_thresh": 1.0},
        {"roi_heads.detections_per_img": None},
        {"roi_heads.detections_per_img": -20},
        {"roi_heads.box_roi_pool.canonical_level": 5},
        {"roi_heads.box_roi_pool.featmap_names": ["1"]},
        *(
            {"roi_heads.box_roi_pool.scales": scales, "roi_heads.box_roi_pool.map_levels": mapper}
            for scales, mapper in [
                ([1 / 4, 1 / 8, 1 / 16], LevelMapper(2, 4, 40, 3)),
                ([0.1, 0.05, 0.03], LevelMapper(3, 5, 24)),
                ([0.1, 0.05, 0.03], LevelMapper(4, 4)),
                ([1 / 8, 1 / 16, 1 / 32], LevelMapper(3, 5, 24, eps=0.5)),
                ([1 / 8, 1 / 16, 1 / 32], lambda boxes: torch.ones(sum(map(len, boxes)))),
            ]
        ),
    ],
    **{
        kind: [
            {"topk_candidates": 0},
            {"topk_candidates": 3},
            {"topk_candidates": sys.maxsize},
            {"score_thresh": 0.6},
            {"score_thresh": 1.0},
            {"nms_thresh": 1.1},
            {"detections_per_img": None},
            {"box_coder.normalize_by_size": False}
            if kind == "FCOS"
            else {"box_coder.weights": (1.0, 2.0, 3.0, 4.0)},
        ]
        for kind in KINDS[3:]
    },
}


@before_and_after
@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        pytest.param(kind, each, id=f"{kind} {next(iter(each))}")
        for kind, table in SETTINGS.items()
        for each in table
    ],
)
def test_any_setting(kind, settings, when):
    def change(model):
        for path, value in settings.items():
            owner, _, name = path.rpartition(".")
            setattr(attrgetter(owner)(model) if owner else model, name, value)

    assert_behaves_as_the_original(kind, when, change)


def functions_called(model):
    """(module or class, name) of each function of torchvision's detectors that the model runs."""
    codes = set()
    sys.setprofile(lambda frame, event, _: codes.add(frame.f_code))
    try:
        model(images())
        model.train()(images(), targets())
    finally:
        sys.setprofile(None)
    prefixes = "torchvision.models.detection.", "torchvision.ops.boxes", "torchvision.ops.poolers"
    modules = [each for name, each in sys.modules.items() if name.startswith(prefixes)]
    classes = {
        each
        for module in modules
        for each in vars(module).values()
        if isinstance(each, type) and each.__module__ == module.__name__
    }
    return [
        (owner, name)
        for owner in [*modules, *classes]
        for name, each in vars(owner).items()
        if getattr(each, "__code__", None) in codes
        and each.__module__.startswith("torchvision.")
        and name != "_log_api_usage_once"
        and not name.startswith(("_assert", "_upcast"))
    ]


@pytest.mark.parametrize("kind", KINDS[1:])
@torch.no_grad()
def test_a_patch_on_any_function_of_torchvisions_is_not_bypassed(kind, monkeypatch):
    pair, bypassed = with_accelerated(kind), []
    patchable = functions_called(detector(kind))
    assert len(patchable) > 20
    for owner, name in patchable:
        plain, counts = getattr(owner, name), []

        @functools.wraps(plain)
        def counted(*arguments, plain=plain, counts=counts, **options):
            counts[-1] += 1
            return plain(*arguments, **options)

        with monkeypatch.context() as patch:
            patch.setattr(owner, name, counted)
            for model in map(copy.deepcopy, pair):
                counts.append(0)
                model(images())
                model.train()(images(), targets())
        if counts[1] < counts[0]:
            bypassed.append((owner.__name__, name, counts))
    assert not bypassed
    assert "select_detections" in operators_run(lambda: pair[1](images()))


@before_and_after
@pytest.mark.parametrize(
    "path",
    [
        "rpn.filter_proposals",
        "rpn.box_coder.decode",
        "rpn.box_coder.decode_single",
        "rpn.anchor_generator.forward",
        "rpn.anchor_generator.grid_anchors",
        "roi_heads.box_coder.decode",
        "roi_heads.box_roi_pool.forward",
        "roi_heads.postprocess_detections",
    ],
)
def test_a_patch_on_an_instance(path, when):
    def change(model):
        owner, _, name = path.rpartition(".")
        plain = attrgetter(path)(model)

        def moved(*arguments):
            return tree_map_only(
                torch.Tensor,
                lambda x: x.flip(-1) if x.dim() == 4 else x + (x.dim() > 1),
                plain(*arguments),
            )

        setattr(attrgetter(owner)(model), name, moved)

    assert_behaves_as_the_original("Faster", when, change)


class Shifting(AnchorGenerator):
    def forward(self, *inputs):
        return [each + index for index, each in enumerate(super().forward(*inputs))]


def test_learnt_anchors_get_their_gradient():
    gradients = []
    for model in with_accelerated("Faster"):
        generator = model.rpn.anchor_generator
        generator.cell_anchors = list(map(nn.Parameter, generator.cell_anchors))
        boxes = model(images())[0]["boxes"]
        gradients.append(torch.autograd.grad(boxes.sum(), generator.cell_anchors))
    assert_same_gradients(*reversed(gradients))


@before_and_after
@pytest.mark.parametrize(
    "change",
    [
        lambda model: setattr(model.rpn.anchor_generator, "__class__", Shifting),
        lambda model: model.rpn.anchor_generator.register_forward_hook(
            lambda generator, inputs, anchors: [each + 3 * i for i, each in enumerate(anchors)]
        ),
    ],
)
def test_anchors_that_are_no_constant_grid(change, when):
    assert_behaves_as_the_original("Faster", when, change)


@needs_torchscript
@pytest.mark.filterwarnings("ignore:RCNN always returns")
@torch.no_grad()
def test_scripting_honours_a_later_edit():
    pair = with_accelerated("Faster")
    for model in pair:
        model.rpn.box_coder.weights, model.roi_heads.nms_thresh = (4.0, 4.0, 2.0, 2.0), 1.1
    expected, actual = (torch.jit.script(model)(images())[1] for model in pair)
    assert_same_detections(actual, expected)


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


def test_a_model_that_has_already_run_keeps_our_pooler():
    model = detector("Faster")
    expected = model(images())
    assert_same_detections(torch_ops.accelerate(model)(images()), expected)
    assert "multiscale_roi_align" in operators_run(lambda: model(images()))


PATCHED_BEFORE_IMPORT = """
import functools
from torchvision.models.detection.transform import GeneralizedRCNNTransform as Transform
def wrapped(plain):
    return functools.wraps(plain)(lambda *arguments: plain(*arguments))
Transform.forward = wrapped(Transform.forward)
import torch_ops.detection
"""


def test_a_forward_may_be_patched_before_our_import():
    subprocess.run([sys.executable, "-c", PATCHED_BEFORE_IMPORT], check=True)
