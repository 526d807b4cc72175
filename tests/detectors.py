"""Small detectors with seeded weights."""

import copy

import torch
from torch import nn
from torchvision.models import detection
from torchvision.models.detection.anchor_utils import AnchorGenerator, DefaultBoxGenerator
from torchvision.models.detection.faster_rcnn import FastRCNNConvFCHead, FastRCNNPredictor
from torchvision.models.detection.keypoint_rcnn import KeypointRCNNHeads, KeypointRCNNPredictor
from torchvision.models.detection.mask_rcnn import MaskRCNNHeads, MaskRCNNPredictor
from torchvision.ops import MultiScaleRoIAlign

import torch_ops
from tests.helpers import Calls
from tests.reference.scenes import calibrated

CLASSES, CHANNELS = 4, 32
KINDS = ["Faster", "Mask", "Keypoint", "RetinaNet", "FCOS", "SSD"]


def images(seed=0):
    generator = torch.Generator().manual_seed(seed)
    return [torch.rand(3, *size, generator=generator) for size in ((100, 150), (128, 96))]


def targets():
    boxes = torch.tensor([[10.0, 12, 60, 70], [40, 30, 90, 95]])
    masks = torch.zeros(2, 100, 150, dtype=torch.uint8)
    masks[:, 20:60, 30:70] = 1
    keypoints = torch.tensor([[[45.0, 40, 1], [50, 60, 1]]] * 2)
    full = {"boxes": boxes, "labels": torch.tensor([1, 3]), "masks": masks, "keypoints": keypoints}
    empty = {name: value[:0] for name, value in full.items()}
    return [full, empty | {"masks": masks.new_zeros(0, 128, 96)}]


class Pyramid(nn.Module):
    """Maps of stride 8, 16 and 32."""

    def __init__(self, out_channels):
        super().__init__()
        self.out_channels = out_channels
        self.layers = nn.ModuleList(
            nn.Sequential(nn.Conv2d(inputs, CHANNELS, step, step), nn.BatchNorm2d(CHANNELS))
            for inputs, step in ((3, 8), (CHANNELS, 2), (CHANNELS, 2))
        )

    def forward(self, x):
        maps: dict[str, torch.Tensor] = {}
        for index, layer in enumerate(self.layers):
            x = layer(x)
            maps[str(index)] = x
        return maps


def _anchors(ratios):
    return AnchorGenerator(((16,), (32,), (64,)), (ratios,) * 3)


def _pooler(size):
    return MultiScaleRoIAlign(["0", "1", "2"], size, 2, canonical_scale=24)


def _rcnn(kind, options):
    parts = {
        "rpn_anchor_generator": _anchors((0.5, 1.0, 2.0)),
        # More would reach the scores on the padding, which tie in an order of torchvision's own.
        "rpn_pre_nms_top_n_train": 100,
        "rpn_post_nms_top_n_train": 60,
        "rpn_pre_nms_top_n_test": 200,
        "rpn_post_nms_top_n_test": 100,
        "box_batch_size_per_image": 32,
        "box_detections_per_img": 12,
        "box_roi_pool": _pooler(3),
        "box_head": FastRCNNConvFCHead((CHANNELS, 3, 3), [8], [32]),
        "box_predictor": FastRCNNPredictor(32, CLASSES),
    }
    if kind == "Mask":
        parts |= {
            "mask_roi_pool": _pooler(6),
            "mask_head": MaskRCNNHeads(CHANNELS, [8], 1),
            "mask_predictor": MaskRCNNPredictor(8, 8, CLASSES),
        }
    if kind == "Keypoint":
        parts |= {
            "keypoint_roi_pool": _pooler(4),
            "keypoint_head": KeypointRCNNHeads(CHANNELS, [8]),
            "keypoint_predictor": KeypointRCNNPredictor(8, 2),
        }
    model = getattr(detection, f"{kind}RCNN")(Pyramid(CHANNELS), **parts | options)
    return model, model.rpn.head


def _single_stage(kind, options):
    options = {"topk_candidates": 50, "detections_per_img": 30, **options}
    if kind == "SSD":
        sizes = options.pop("min_size"), options.pop("max_size")
        boxes = DefaultBoxGenerator([[2]] * 3)
        return detection.ssd.SSD(Pyramid([CHANNELS] * 3), boxes, sizes, CLASSES, **options), None
    anchors = _anchors((1.0,) if kind == "FCOS" else (0.5, 2.0))
    model = getattr(detection, kind)(
        Pyramid(CHANNELS), CLASSES, anchor_generator=anchors, **options
    )
    return model, model.head


def detector(kind, **options):
    torch.manual_seed(0)
    build = _rcnn if kind in KINDS[:3] else _single_stage
    model, head = build(kind, {"min_size": 128, "max_size": 192, **options})
    # Spread out, the scores pass the thresholds, and rounding does not reorder them.
    for layer in head.modules() if head else []:
        if isinstance(layer, nn.Conv2d):
            nn.init.normal_(layer.weight, std=0.6 * layer.weight[0].numel() ** -0.5)
            nn.init.constant_(layer.bias, 0.5 if kind == "FCOS" else 0)
    return calibrated(model, images())


def with_accelerated(kind, **options):
    model = detector(kind, **options)
    return model, torch_ops.accelerate(copy.deepcopy(model))


def flat(model):
    return Calls(lambda image: tuple(model([image])[0].values()), model)


def assert_same_detections(actual, expected):
    assert all(len(each["boxes"]) > 0 for each in expected)
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-3)


def step(model):
    """The losses and gradients of one training step."""
    torch.manual_seed(1)
    losses = model.train()(images(), targets())
    sum(losses.values()).backward()
    return losses, [parameter.grad for parameter in model.parameters()]


def operators_run(call):
    """The names of our operators that it calls."""
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        call()
    names = (event.name.partition("::") for event in profile.events())
    return {name for space, _, name in names if space == "torch_ops"}


def assert_same_gradients(actual, expected):
    assert any(each.any() for each in expected)
    # Where the true gradient is 0, as for a bias before a norm, both hold only rounding errors.
    rounding = torch.finfo(torch.float32).eps * max(each.norm() for each in expected)
    for ours, theirs in zip(actual, expected, strict=True):
        assert (ours - theirs).norm() <= 1e-3 * theirs.norm() + rounding
