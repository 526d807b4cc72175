"""The single-stage detectors as `accelerate` leaves them. Pickles name these classes."""

import math
from typing import Any

import torch
from torch import Tensor
from torchvision.models.detection import _utils, fcos, retinanet, ssd
from torchvision.models.detection.fcos import FCOS as TorchvisionsFCOS
from torchvision.models.detection.retinanet import RetinaNet as TorchvisionsRetinaNet
from torchvision.models.detection.ssd import SSD as TorchvisionsSSD

from torch_ops.detection._boxes import weights_of
from torch_ops.detection._exporting import call_for_any_size
from torch_ops.detection._matching import match, match_as_fcos, match_as_ssd
from torch_ops.detection._selection import Head, Limits, detect, stacked
from torch_ops.detection._stage import (
    Stage,
    custom_decoding,
    custom_filtering,
    custom_matching,
    needs_torchvision,
    renamed,
    replaced,
    unusual_count,
)


def _custom_selection(model: Any, box_ops: Any) -> str | None:
    if len(getattr(model.anchor_generator, "cell_anchors", ())) > 8:
        return "it has more than 8 levels"
    return (
        custom_filtering(model, box_ops)
        or unusual_count("topk_candidates", model.topk_candidates, 1)
        or unusual_count("detections_per_img", model.detections_per_img, 0)
    )


def _limits(score: float, candidates: int, per: str, overlap: float, detections: int) -> Limits:
    return Limits(score, candidates, per, -math.inf, overlap, detections)


def _by_level(anchors: list[list[Tensor]]) -> list[Tensor]:
    return [stacked([own[level] for own in anchors]) for level in range(len(anchors[0]))]


def _suits_kernels(levels: list[Tensor]) -> bool:
    return len(levels) <= 8 and not needs_torchvision(levels[0])


class RetinaNet(TorchvisionsRetinaNet, Stage):
    __call__ = call_for_any_size

    def _customisation(self) -> str | None:
        return (
            replaced(TorchvisionsRetinaNet, "postprocess_detections", "compute_loss")
            or custom_decoding(self)
            or custom_matching(self, retinanet.box_ops)
            or _custom_selection(self, retinanet.box_ops)
        )

    def compute_loss(
        self,
        targets: list[dict[str, Tensor]],
        head_outputs: dict[str, Tensor],
        anchors: list[Tensor],
    ) -> dict[str, Tensor]:
        if not torch.jit.is_scripting():
            if self._customisation() or needs_torchvision(anchors[0]):
                return super().compute_loss(targets, head_outputs, anchors)
        matches = [
            match(self.proposal_matcher, targets[index]["boxes"], anchors[index])
            for index in range(min(len(anchors), len(targets)))
        ]
        return self.head.compute_loss(targets, head_outputs, anchors, matches)

    def postprocess_detections(
        self,
        head_outputs: dict[str, list[Tensor]],
        anchors: list[list[Tensor]],
        image_shapes: list[tuple[int, int]],
    ) -> list[dict[str, Tensor]]:
        logits, deltas = head_outputs["cls_logits"], head_outputs["bbox_regression"]
        if not torch.jit.is_scripting():
            if self._customisation() or not _suits_kernels(logits):
                return super().postprocess_detections(head_outputs, anchors, image_shapes)
        weights = weights_of(self.box_coder)
        head = Head(logits, deltas, _by_level(anchors), [], "delta", weights, True)
        most, kept = self.topk_candidates, self.detections_per_img
        limits = _limits(float(self.score_thresh), most, "level", float(self.nms_thresh), kept)
        return detect(head, limits, image_shapes)


class FCOS(TorchvisionsFCOS, Stage):
    __call__ = call_for_any_size

    def _customisation(self) -> str | None:
        if reason := (
            replaced(TorchvisionsFCOS, "postprocess_detections", "compute_loss")
            or replaced(self.box_coder, "decode")
            or _custom_selection(self, fcos.box_ops)
        ):
            return reason
        is_default = type(self.box_coder) is _utils.BoxLinearCoder
        return None if is_default and self.box_coder.normalize_by_size else "its box_coder differs"

    def compute_loss(
        self,
        targets: list[dict[str, Tensor]],
        head_outputs: dict[str, Tensor],
        anchors: list[Tensor],
        num_anchors_per_level: list[int],
    ) -> dict[str, Tensor]:
        if not torch.jit.is_scripting():
            if self._customisation() or needs_torchvision(anchors[0]):
                return super().compute_loss(targets, head_outputs, anchors, num_anchors_per_level)
        radius = float(self.center_sampling_radius)
        matches = [
            match_as_fcos(targets[index]["boxes"], anchors[index], radius, num_anchors_per_level)
            for index in range(min(len(anchors), len(targets)))
        ]
        return self.head.compute_loss(targets, head_outputs, anchors, matches)

    def postprocess_detections(
        self,
        head_outputs: dict[str, list[Tensor]],
        anchors: list[list[Tensor]],
        image_shapes: list[tuple[int, int]],
    ) -> list[dict[str, Tensor]]:
        logits, distances = head_outputs["cls_logits"], head_outputs["bbox_regression"]
        if not torch.jit.is_scripting():
            if self._customisation() or not _suits_kernels(logits):
                return super().postprocess_detections(head_outputs, anchors, image_shapes)
        centerness, ones = head_outputs["bbox_ctrness"], (1.0, 1.0, 1.0, 1.0)
        head = Head(logits, distances, _by_level(anchors), centerness, "distance", ones, True)
        most, kept = self.topk_candidates, self.detections_per_img
        limits = _limits(float(self.score_thresh), most, "level", float(self.nms_thresh), kept)
        return detect(head, limits, image_shapes)


def _have_sound_boxes(targets: Any) -> bool:
    boxes = [target["boxes"] for target in targets]
    return all(
        isinstance(each, Tensor) and each.shape[1:] == (4,) and (each[:, 2:] > each[:, :2]).all()
        for each in boxes
    )


class SSD(TorchvisionsSSD, Stage):
    __call__ = call_for_any_size
    _torchvisions_forward = renamed(TorchvisionsSSD.forward, "_torchvisions_forward")

    def _customisation(self) -> str | None:
        return (
            replaced(TorchvisionsSSD, "postprocess_detections")
            or custom_decoding(self)
            or _custom_selection(self, ssd.box_ops)
        )

    def _forward_customisation(self) -> str | None:
        return replaced(TorchvisionsSSD, "forward") or custom_matching(
            self, ssd.box_ops, _utils.SSDMatcher
        )

    def forward(
        self, images: list[Tensor], targets: list[dict[str, Tensor]] | None = None
    ) -> tuple[dict[str, Tensor], list[dict[str, Tensor]]]:
        if not torch.jit.is_scripting():
            # torchvision's matches anchors in the middle of this method, and reports bad targets.
            if self.training and targets and not self._forward_customisation():
                if not needs_torchvision(images[0]) and _have_sound_boxes(targets):
                    return self.eager_outputs(self._losses(images, targets), [])
            return super().forward(images, targets)
        return self._torchvisions_forward(images, targets)

    def _losses(self, images: list[Tensor], targets: list[dict[str, Tensor]]) -> dict[str, Tensor]:
        batch, targets = self.transform(images, targets)
        maps = self.backbone(batch.tensors)
        levels = [maps] if isinstance(maps, Tensor) else list(maps.values())
        outputs, anchors = self.head(levels), self.anchor_generator(batch, levels)
        matches = [
            match_as_ssd(self.proposal_matcher, target["boxes"], own)
            for target, own in zip(targets, anchors, strict=False)
        ]
        return self.compute_loss(targets, outputs, anchors, matches)

    def postprocess_detections(
        self,
        head_outputs: dict[str, Tensor],
        image_anchors: list[Tensor],
        image_shapes: list[tuple[int, int]],
    ) -> list[dict[str, Tensor]]:
        logits, deltas = head_outputs["cls_logits"], head_outputs["bbox_regression"]
        if not torch.jit.is_scripting():
            if self._customisation() or needs_torchvision(logits):
                return super().postprocess_detections(head_outputs, image_anchors, image_shapes)
        scores, weights = logits.softmax(-1)[:, :, 1:], weights_of(self.box_coder)
        head = Head([scores], [deltas], [stacked(image_anchors)], [], "delta", weights, False)
        most, kept = self.topk_candidates, self.detections_per_img
        limits = _limits(float(self.score_thresh), most, "class", float(self.nms_thresh), kept)
        return detect(head, limits, image_shapes)
