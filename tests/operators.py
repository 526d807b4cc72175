"""One sample call of each operator and module. Every entry joins tests/test_contract.py."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

import torch_ops
from tests.helpers import Calls, random_boxes, random_rois


@dataclass
class Sample:
    op: str  # the native operator that it calls
    call: Callable  # a scriptable function or module of tensors
    inputs: Callable[[int], tuple]  # for a count of boxes or images; the first input is floating
    differentiable: bool = True  # whether the result is floating
    data_dependent: bool = False  # whether the result's shape is

    def module(self):
        return Calls(self.call)

    def native_call(self, count):
        """The member of `torch.ops.torch_ops` that it calls, and the arguments."""
        inputs = self.inputs(count)
        with _Recorder() as recorder:
            self.call(*inputs)
        return recorder.call

    def dynamic_shapes(self):
        """For `module()`: the axes that change with the count."""
        pairs = zip(self.inputs(3), self.inputs(4), strict=True)
        return (
            tuple({0: torch.export.Dim.DYNAMIC} if len(a) != len(b) else None for a, b in pairs),
        )


class _Recorder(TorchDispatchMode):
    def __torch_dispatch__(self, operator, types, arguments=(), options=None):
        if operator.namespace == "torch_ops":
            defaults = [each.default_value for each in operator._schema.arguments[len(arguments) :]]
            self.call = operator, [*arguments, *defaults]
        return operator(*arguments, **options or {})


def _map_and_rois(count):
    return torch.randn(2, 12, 20, 24), random_rois(count, (2, 12, 20, 24))


def _map_and_boxes(count):
    return torch.randn(2, 12, 20, 24), random_boxes(count, 20, 24)


def align_list(features: Tensor, boxes: Tensor):
    return torch_ops.roi_align(features, [boxes, boxes + 1], (3, 4), 0.5, channels_last=True)


def align_to_input_size(features: Tensor, rois: Tensor):
    return torch_ops.roi_align(features, rois, [features.shape[2] // 4, 3], mode="max")


def pool_indexed(features: Tensor, boxes: Tensor):
    indices = (boxes[:, 0] > 8).long()
    return torch_ops.roi_pool(features, boxes / 32, 3, mode="bilinear", batch_indices=indices)


def _batch(count):
    return (torch.randn(count, 8, 10, 12),)


def _channels_last_batch(count):
    return (_batch(count)[0].contiguous(memory_format=torch.channels_last),)


def shuffle(input: Tensor):
    return torch_ops.pixel_shuffle(input, 2)


def unshuffle(input: Tensor):
    return torch_ops.pixel_unshuffle(input, 2)


def upsample(input: Tensor):
    return torch_ops.deconv_upsample(input, (2, 3), torch_ops.deconv_padding(3, (1, 4), 1))


def anchors(base: Tensor):
    return torch_ops.grid_anchors(base, (30, 20), (16, 8))


def _scored_boxes(count):
    return random_boxes(count, 50, 50), torch.rand(count)


def _two_box_sets(count):
    return random_boxes(count, 50, 50), random_boxes(3 * count, 50, 50)


def _network_outputs(count):
    # On an image this small, the last bits of CUDA's expf move a corner by less than 1e-5.
    count = min(count, 9)
    return torch.randn(count, 3, 6, 7), torch.randn(count, 12, 6, 7), random_boxes(126, 2.2, 2.2)


def _masks_and_boxes(count):
    return torch.rand(count, 1, 6, 6), random_boxes(count, 30, 40)


def suppress(boxes: Tensor, scores: Tensor):
    return torch_ops.nms(boxes, scores, 0.3)


def suppress_in_groups(boxes: Tensor, scores: Tensor):
    return torch_ops.batched_nms(boxes, scores, (boxes[:, 0] / 10).long(), 0.3, 40)


def overlap(first: Tensor, second: Tensor):
    return torch_ops.box_iou(first, second)


def match(truths: Tensor, anchors: Tensor):
    return torch_ops.match_boxes(truths, anchors, 0.5, 0.2, True)


def propose(scores: Tensor, deltas: Tensor, anchors: Tensor):
    sizes = anchors.new_full((scores.shape[0], 2), 2)
    return torch_ops.generate_proposals(
        [scores, -scores], [deltas, deltas], [anchors, anchors], sizes, 60, 70
    )


def align_pyramid(features: Tensor, rois: Tensor):
    levels = [features, features[:, :, ::2, ::2]]
    return torch_ops.multiscale_roi_align(levels, rois, 3, [1.0, 0.5], 2, False, 8, 1)


def crop(images: Tensor, rois: Tensor):
    return torch_ops.resized_crops([images[0], images[1, :, 4:]], rois, (5, 9), [0.5], [2.0])


def crop_to_bfloat16(images: Tensor, rois: Tensor):
    return torch_ops.resized_crops(images, rois, 4, dtype=torch.bfloat16)


def paste(masks: Tensor, boxes: Tensor):
    return torch_ops.paste_masks(masks, boxes, (30, 40))


SAMPLES = {
    "RoIAlign": Sample("roi_align", torch_ops.RoIAlign(7, 1, 2), _map_and_rois),
    "roi_align list": Sample("roi_align", align_list, _map_and_boxes),
    "roi_align sized": Sample("roi_align", align_to_input_size, _map_and_rois),
    "RoIPool": Sample("roi_pool", torch_ops.RoIPool((7, 5), 1), _map_and_rois),
    "roi_pool indexed": Sample("roi_pool", pool_indexed, _map_and_boxes),
    "DepthToSpace": Sample("depth_to_space", torch_ops.DepthToSpace(2), _batch),
    "SpaceToDepth": Sample(
        "space_to_depth", torch_ops.SpaceToDepth(2, "CRD"), _channels_last_batch
    ),
    "pixel_shuffle": Sample("pixel_shuffle", shuffle, _channels_last_batch),
    "pixel_unshuffle": Sample("pixel_unshuffle", unshuffle, _batch),
    "DeconvUpsample": Sample(
        "deconv_upsample", torch_ops.DeconvUpsample(2, 1, 3), _channels_last_batch
    ),
    "deconv_upsample": Sample("deconv_upsample", upsample, _batch),
    "grid_anchors": Sample("grid_anchors", anchors, lambda count: (random_boxes(count, 9, 9),)),
    "nms": Sample("nms", suppress, _scored_boxes, differentiable=False, data_dependent=True),
    "batched_nms": Sample(
        "batched_nms", suppress_in_groups, _scored_boxes, differentiable=False, data_dependent=True
    ),
    "box_iou": Sample("box_iou", overlap, _two_box_sets),
    "match_boxes": Sample("match_boxes", match, _two_box_sets, differentiable=False),
    "generate_proposals": Sample("generate_proposals", propose, _network_outputs),
    "multiscale_roi_align": Sample("multiscale_roi_align", align_pyramid, _map_and_rois),
    "resized_crops narrowed": Sample("resized_crops", crop_to_bfloat16, _map_and_rois),
    "resized_crops": Sample("resized_crops", crop, _map_and_rois),
    "paste_masks": Sample("paste_masks", paste, _masks_and_boxes),
}
