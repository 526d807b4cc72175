"""select_detections against a plain reference and torchvision's detectors."""

import random

import pytest
import torch
from hypothesis import settings
from torch.utils._pytree import tree_map_only

from tests.helpers import FLOATS, INF, LAYOUTS, NAN, assert_equal, random_boxes
from tests.reference import postprocess as reference
from tests.reference.scenes import clustered_boxes


def assert_as_the_reference(backend, *inputs, **options):
    actual = backend.select_detections(*inputs, **options)
    expected = reference.select_detections(*inputs, **options)
    assert_equal(actual[2:], expected[2:])
    torch.testing.assert_close(actual[0].double(), expected[0], rtol=1e-5, atol=1e-4)
    torch.testing.assert_close(actual[1].double(), expected[1], rtol=1e-6, atol=0)
    return actual


def spoilt(tensor):
    bad = torch.tensor([NAN, INF, -INF])[torch.randint(3, tensor.shape)]
    return bad.where(torch.rand(tensor.shape) < 0.03, tensor)


def random_call(draw):
    images, classes = draw.choice([1, 1, 2]), draw.choice([1, 2, 7, 8, 17, 33, 70])
    lengths = draw.choices([0, 1, 5, 16, 37, 150], k=draw.choice([1, 1, 3]))
    count, coding = sum(lengths), draw.choice(["xyxy", "cxcywh", "delta", "distance"])
    # Few distinct scores, which tie often, and never nearly.
    scores = torch.randint(-24, 24, (images, count, classes)) / draw.choice([8, 8, 32])
    shape = (images, count, *[classes] * (draw.random() < 0.3), 4)
    boxes = random_boxes(torch.Size(shape[:-1]).numel(), 60, 80, 5).view(shape)
    inputs = {"scores": scores, "boxes": boxes}
    if coding in ("delta", "distance"):
        inputs["boxes"] = torch.rand(shape) - 0.2
        inputs["anchors"] = random_boxes(images * count, 60, 80).view(images, count, 4)
    options = {
        "coding": coding,
        "weights": (2, 3, 4, 5) if coding == "delta" else (1, 1, 1, 1),
        "image_sizes": draw.choice([None, [(50, 70), (60.5, 30)][:images]]),
        "sigmoid": draw.random() < 0.5,
        "score_threshold": draw.choice([-INF, -1, 0, 0.25, 0.625, 0.875]),
        "best_class_only": draw.random() < 0.3,
        "pre_nms_top_n": draw.choice([1, 3, 20, 300, 2**62]),
        "top_n_per": draw.choice(["image", "level", "class"]),
        "min_size": draw.choice([-INF, 0, 0, 8]),
        "iou_threshold": draw.choice([0, 0.1, 0.5, 1]),
        "class_agnostic": draw.random() < 0.4,
        "max_output": draw.choice([1, 10, 60]),
    }
    if options["sigmoid"] and draw.random() < 0.4:
        inputs["centerness"] = torch.randn(images, count, 1)
    if draw.random() < 0.4:
        inputs = tree_map_only(torch.Tensor, spoilt, inputs)
    inputs["scores"] = inputs["scores"].to(draw.choice(FLOATS))
    for name, tensor in inputs.items():
        layout = draw.choice(list(LAYOUTS.values()))
        is_split = name == "scores" or draw.random() < 0.7
        inputs[name] = list(map(layout, tensor.split(lengths, 1))) if is_split else layout(tensor)
    return inputs | options


def test_random_calls(backend):
    draw, found = random.Random(0), 0
    calls = (1 if backend.cuda_kernels else 3) * settings().max_examples
    for _ in range(calls):
        found += (assert_as_the_reference(backend, **random_call(draw))[2] >= 0).sum()
    assert found > calls


@pytest.mark.parametrize("top_n_per", ["image", "level", "class"])
@pytest.mark.parametrize("values", ["distinct", "equal", "one class leads"])
def test_suppression_that_goes_far_down_the_ranking(backend, top_n_per, values, set_threads):
    set_threads(3)
    scores = {
        "distinct": torch.randperm(2 * 70_000).view(2, 3500, 20) / 140_000,
        "equal": torch.ones(2, 3500, 20),
        "one class leads": torch.rand(2, 3500, 20) + (torch.arange(20) == 3),
    }[values]
    boxes = clustered_boxes(40, (30, 90))[torch.randint(40, (2, 3500))]
    options = {"pre_nms_top_n": 250 if top_n_per == "class" else 1500, "max_output": 50}
    levels = [scores[:, :3000].mT.contiguous().mT, scores[:, 3000:]]
    assert_as_the_reference(backend, levels, boxes, top_n_per=top_n_per, **options)


@pytest.mark.parametrize("best_class_only", [False, True])
def test_scores_that_the_sigmoid_makes_equal_are_ties(backend, best_class_only):
    logits, boxes = torch.tensor([[[0, 20, 30], [INF, 25, 0]]]), torch.zeros(1, 2, 4)
    _, scores, labels, indices = backend.select_detections(
        logits, boxes, sigmoid=True, best_class_only=best_class_only, max_output=2
    )
    assert scores.tolist() == [[1, 1]]
    assert (indices.tolist(), labels.tolist()) == (
        ([[0, 1]], [[1, 0]]) if best_class_only else ([[0, 0]], [[1, 2]])
    )


@pytest.mark.parametrize("logit", [-100.0, -40.0, -3.0, 0.0, 9.0, 15.0])
def test_the_threshold_is_exact_under_the_sigmoid(backend, logit):
    def scores_above(threshold):
        options = {"sigmoid": True, "score_threshold": threshold, "max_output": 41}
        return backend.select_detections(logits, torch.zeros(1, 41, 4), **options)[1][0]

    logits = (logit + torch.arange(-20, 21) * (abs(logit) + 1) * 2e-7).view(1, 41, 1)
    every = scores_above(-1)
    assert_equal(scores_above(every[20].item()), every.where(every > every[20], -INF))


def assert_as_torchvision(found, peer, first_label=0):
    expected = peer.run()
    assert all(len(each["boxes"]) > 20 for each in expected)
    torch.testing.assert_close(
        reference.as_dictionaries(found, first_label), expected, rtol=1e-5, atol=1e-3
    )


SIZES = torch.tensor([[700, 1000], [800, 900]])


@pytest.mark.parametrize("preset", ["RETINANET", "FCOS"])
def test_torchvisions_pyramids(backend, preset):
    options, lengths = getattr(reference, preset) | {"pre_nms_top_n": 150}, [900, 250, 30]
    logits = [torch.randn(2, length, 11) - 2 for length in lengths]
    codes = [torch.rand(2, length, 4) for length in lengths]
    anchors = [clustered_boxes(length, (30, 300)) for length in lengths]
    if preset == "FCOS":
        options["centerness"] = [torch.randn(2, length, 1) for length in lengths]
    inputs = logits, codes, anchors, SIZES
    assert_as_torchvision(
        backend.select_detections(*inputs, **options),
        reference.torchvision_pyramid(*inputs, **options),
    )


def test_torchvisions_ssd(backend):
    options, logits = reference.SSD | {"pre_nms_top_n": 40}, torch.randn(2, 500, 11)
    rest = torch.randn(2, 500, 4), clustered_boxes(500, (30, 300)), SIZES
    found = backend.select_detections(logits.softmax(2)[..., 1:], *rest, **options)
    assert_as_torchvision(found, reference.torchvision_ssd(logits, *rest, **options), 1)


def test_torchvisions_rcnn(backend):
    logits, codes = torch.randn(1, 300, 11), torch.randn(1, 300, 11, 4)
    rest = clustered_boxes(300, (30, 300)), torch.tensor([[500, 600]])
    scores = logits.softmax(2)[..., 1:]
    found = backend.select_detections(scores, codes[:, :, 1:], *rest, **reference.RCNN)
    peer = reference.torchvision_rcnn(logits, codes, *rest, **reference.RCNN)
    assert_as_torchvision(found, peer, 1)


@pytest.mark.parametrize("shape", [(0, 5, 3), (2, 0, 3), (2, 5, 0), (2, 5, 3)])
@pytest.mark.parametrize("max_output", [0, 4])
def test_no_candidates_give_padding(backend, shape, max_output):
    boxes = torch.rand(*shape[:2], 4)
    found = backend.select_detections(torch.full(shape, NAN), boxes, max_output=max_output)
    rows = shape[0], max_output
    unused = torch.full(rows, -1)
    assert_equal(found, (torch.zeros(*rows, 4), torch.full(rows, -INF), unused, unused))


def test_integer_and_half_boxes(backend):
    scores, boxes = torch.rand(1, 50, 2), random_boxes(50, 200, 200).round()[None]
    expected = backend.select_detections(scores, boxes)
    for dtype in torch.uint8, torch.int64, torch.float16, torch.bfloat16:
        assert_equal(backend.select_detections((scores,), boxes.to(dtype)), expected)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"scores": torch.rand(5, 3)}, r"scores must be \[N, A, C\]; got \[5, 3\]"),
        ({"scores": torch.ones(1, 5, 3).long()}, "scores must have a floating type"),
        ({"scores": []}, "at least one level"),
        ({"scores": [torch.rand(1, 2, 3), torch.rand(1, 3, 2)]}, r"must be \[1, A, 3\]"),
        ({"scores": [torch.rand(1, 1, 3)] * 9}, "at most 8 levels"),
        ({"scores": torch.ones(1, 1, 1).expand(1, 2**20, 2**10)}, r"fewer than 2\^30 scores"),
        ({"boxes": torch.rand(1, 4, 5)}, r"boxes must be \[1, A, 4\] or \[1, A, 3, 4\]"),
        ({"boxes": torch.rand(1, 6, 4)}, "boxes must have A = 5, as scores has"),
        ({"coding": "delta"}, "'delta' without them"),
        ({"anchors": torch.rand(5, 4)}, "'xyxy' with them"),
        ({"coding": "xywh"}, "coding must be"),
        ({"top_n_per": "anchor"}, "top_n_per must be"),
        ({"weights": (10, 10, 5, 5)}, "need the coding 'delta'"),
        ({"weights": (1, 1)}, "weights must be 4 numbers"),
        ({"centerness": torch.rand(1, 5)}, "needs sigmoid=True"),
        ({"image_sizes": [(4, 4), (4, 4)]}, r"image_sizes must be \[1, 2\]"),
        ({"score_threshold": NAN}, "score_threshold must be a number"),
        ({"pre_nms_top_n": 0}, "pre_nms_top_n must be at least 1"),
        ({"max_output": -1}, "max_output must be at least 0"),
        ({"iou_threshold": 50}, "iou_threshold must be from 0 to 1"),
    ],
)
def test_a_bad_argument_is_named(backend, change, message):
    with pytest.raises(ValueError, match=f"select_detections: .*{message}"):
        backend.select_detections(
            **{"scores": torch.rand(1, 5, 3), "boxes": torch.rand(1, 5, 4)} | change
        )
