"""Saves what users store, into tests/data/<version>: python -m tests.save_release

Run it on the oldest supported torch, since torch does not open a later one's TorchScript.
"""

import zipfile
from pathlib import Path

import torch
from torch import nn
from torch.utils._pytree import tree_leaves
from torchvision.models import detection
from torchvision.models.detection import faster_rcnn, fcos, keypoint_rcnn, mask_rcnn
from torchvision.models.detection.anchor_utils import AnchorGenerator, DefaultBoxGenerator
from torchvision.ops import MultiScaleRoIAlign

import torch_ops
from tests.helpers import random_rois
from tests.operators import SAMPLES

FOLDER = Path(__file__).parent / "data" / torch_ops.__version__
ONE_EACH = list({sample.op: sample for sample in SAMPLES.values()}.values())


def without_source_paths(path):
    with zipfile.ZipFile(path) as saved:
        records = {name: saved.read(name) for name in saved.namelist()}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as stripped:
        for name in (name for name in records if not name.endswith(".debug_pkl")):
            stripped.writestr(name, records[name])


def save_exported(program, name):
    for node in program.graph.nodes:
        node.meta.pop("stack_trace", None)
    torch.export.save(program, FOLDER / f"{name}.pt2")
    without_source_paths(FOLDER / f"{name}.pt2")


def save_scripted(module, name):
    torch.jit.script(module).save(f"{FOLDER}/{name}.torchscript")
    without_source_paths(FOLDER / f"{name}.torchscript")


def save_pickled(name, **contents):
    torch.save(contents, FOLDER / f"{name}.pickle")
    without_source_paths(FOLDER / f"{name}.pickle")


class EveryOperator(nn.Module):
    """Holds its inputs, and returns its results beside those of today."""

    def __init__(self):
        super().__init__()
        self.inputs = [sample.inputs(1) for sample in ONE_EACH]
        self.expected = self.results()

    def results(self):
        pairs = zip(ONE_EACH, self.inputs, strict=True)
        return tree_leaves([sample.call(*inputs) for sample, inputs in pairs])

    def forward(self):
        return self.results(), self.expected


def call_twins(x: torch.Tensor, rois: torch.Tensor):
    """Only a scripted program embeds their schemas."""
    pooled, sensitive = x.new_zeros(6, 3, 4, 2, 2), x.new_zeros(2, 3, 1, 2, 2)
    wide, deep = x.new_zeros(2, 1, 1, 12, 12), x.new_zeros(2, 1, 16, 3, 3)
    upsampled = x.new_zeros(1, 4, 11, 11)
    torch_ops.roi_align(x, rois, 2, out=pooled[0])
    torch_ops.roi_pool(x, rois, 2, out=pooled[1])
    torch_ops.multiscale_roi_align([x], rois, [2, 2], [1.0], out=pooled[2])
    torch_ops.roi_align_rotated(x, torch.cat([rois, rois[:, 1:2]], 1), 2, out=pooled[3])
    torch_ops.resized_crops(x, rois, 2, out=pooled[4])
    torch_ops.resize_batch(x, 2, out=pooled[5, :1])
    torch_ops.ps_roi_align(x, rois, 2, out=sensitive[0])
    torch_ops.ps_roi_pool(x, rois, 2, out=sensitive[1])
    torch_ops.depth_to_space(x, 2, out=wide[0])
    torch_ops.pixel_shuffle(x, 2, out=wide[1])
    torch_ops.space_to_depth(x, 2, out=deep[0])
    torch_ops.pixel_unshuffle(x, 2, out=deep[1])
    torch_ops.deconv_upsample(x, 2, out=upsampled)
    return pooled, sensitive, wide, deep, upsampled


def save_twins():
    inputs = torch.rand(1, 4, 6, 6), random_rois(3, (1, 4, 6, 6))
    save_scripted(call_twins, "twins")
    save_pickled("twins", inputs=inputs, expected=call_twins(*inputs))


def save_modules():
    modules = {type(s.call): s for s in SAMPLES.values() if isinstance(s.call, nn.Module)}
    calls = [(sample.call, sample.inputs(1)) for sample in modules.values()]
    calls += [(torch_ops.PixelShuffle(2), (torch.rand(1, 4, 2, 2),))]
    calls += [(torch_ops.PixelUnshuffle(2), (torch.rand(1, 1, 4, 4),))]
    save_pickled("modules", calls=calls, expected=[module(*inputs) for module, inputs in calls])


def tiny_detector(kind):
    """Made of torch's and torchvision's classes alone, so that its pickle needs no test code."""
    channels = 32 if kind == "FCOS" else 4
    backbone = nn.Conv2d(3, channels, 8, 8)
    backbone.out_channels = [channels] if kind == "SSD" else channels
    anchors = AnchorGenerator(((16,),), ((1.0,),))
    options = {"min_size": 48, "max_size": 64}
    if kind == "SSD":
        boxes = DefaultBoxGenerator([[2]])
        return detection.ssd.SSD(backbone, boxes, (48, 48), 3, detections_per_img=5)
    if kind in ("RetinaNet", "FCOS"):
        head = fcos.FCOSHead(channels, 1, 3, num_convs=1) if kind == "FCOS" else None
        options |= {"score_thresh": 0.0, "detections_per_img": 5, "head": head}
        model = getattr(detection, kind)(backbone, 3, anchor_generator=anchors, **options)
        # Spread out, the scores do not tie.
        for layer in (each for each in model.head.modules() if isinstance(each, nn.Conv2d)):
            layer.reset_parameters()
        return model
    pooler = MultiScaleRoIAlign(["0"], 2, 2)
    options |= {
        "rpn_anchor_generator": anchors,
        "box_detections_per_img": 3,
        "box_roi_pool": pooler,
        "box_head": faster_rcnn.TwoMLPHead(4 * channels, 8),
        "box_predictor": faster_rcnn.FastRCNNPredictor(8, 3),
    }
    if kind == "MaskRCNN":
        options |= {
            "mask_roi_pool": MultiScaleRoIAlign(["0"], 2, 2),
            "mask_head": mask_rcnn.MaskRCNNHeads(channels, [4], 1),
            "mask_predictor": mask_rcnn.MaskRCNNPredictor(4, 4, 3),
        }
    if kind == "KeypointRCNN":
        options |= {
            "keypoint_roi_pool": MultiScaleRoIAlign(["0"], 2, 2),
            "keypoint_head": keypoint_rcnn.KeypointRCNNHeads(channels, [4]),
            "keypoint_predictor": keypoint_rcnn.KeypointRCNNPredictor(4, 2),
        }
    return getattr(detection, kind)(backbone, **options)


def save_detector(kind):
    model, name = torch_ops.accelerate(tiny_detector(kind)).eval(), f"detector-{kind}"
    images = [torch.rand(3, 24, 32)]
    save_pickled(name, model=model, images=images, expected=model(images))
    if kind in ("KeypointRCNN", "FCOS"):
        any_size = ([{1: torch.export.Dim.DYNAMIC, 2: torch.export.Dim.DYNAMIC}],)
        save_exported(torch.export.export(model, (images,), dynamic_shapes=any_size), name)
        save_scripted(model, name)


if __name__ == "__main__":
    FOLDER.mkdir()  # fails rather than replace a release's files
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    save_exported(torch.export.export(EveryOperator(), ()), "operators")
    save_twins()
    save_modules()
    for kind in "FasterRCNN", "MaskRCNN", "KeypointRCNN", "RetinaNet", "FCOS", "SSD":
        save_detector(kind)
