"""An R-CNN's heads on the proposed regions as `accelerate` leaves them. Pickles name this class."""

from typing import Any

import torch
from torch import Tensor
from torchvision.models.detection import roi_heads
from torchvision.models.detection.roi_heads import RoIHeads as TorchvisionsHeads

from torch_ops.detection._boxes import weights_of
from torch_ops.detection._convolutions import SafeConvolutions
from torch_ops.detection._exporting import expecting_the_translation_table
from torch_ops.detection._heads import add_keypoints, add_masks
from torch_ops.detection._losses import have_plain_types, mask_loss
from torch_ops.detection._matching import labels_of, match
from torch_ops.detection._selection import Head, Limits, detect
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


class RoIHeads(TorchvisionsHeads, Stage):
    _torchvisions_forward = renamed(TorchvisionsHeads.forward, "_torchvisions_forward")

    def _customisation(self) -> str | None:
        return (
            replaced(TorchvisionsHeads, "assign_targets_to_proposals", "postprocess_detections")
            or custom_decoding(self)
            or custom_filtering(self, roi_heads.box_ops)
            or custom_matching(self, roi_heads.box_ops)
            or unusual_count("detections_per_img", self.detections_per_img, 0)
        )

    def _forward_customisation(self) -> str | None:
        return (
            replaced(TorchvisionsHeads, "forward")
            or replaced(self, "has_mask", "has_keypoint")
            or replaced(roi_heads, "maskrcnn_loss", "project_masks_on_boxes", "roi_align")
            or replaced(roi_heads, "maskrcnn_inference")
            or replaced(roi_heads, "keypointrcnn_inference", "heatmaps_to_keypoints")
        )

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if not torch.compiler.is_compiling():
            return super().__call__(*args, **kwargs)
        is_for_onnx = torch.onnx.is_in_onnx_export() and not torch.compiler.is_dynamo_compiling()
        with expecting_the_translation_table() if is_for_onnx else SafeConvolutions():
            return super().__call__(*args, **kwargs)

    def assign_targets_to_proposals(
        self, proposals: list[Tensor], gt_boxes: list[Tensor], gt_labels: list[Tensor]
    ) -> tuple[list[Tensor], list[Tensor]]:
        if not torch.jit.is_scripting():
            if self._customisation() or needs_torchvision(proposals[0]):
                return super().assign_targets_to_proposals(proposals, gt_boxes, gt_labels)
        indices, labels = [], []
        for index, boxes in enumerate(proposals):
            matches = match(self.proposal_matcher, gt_boxes[index], boxes)
            indices.append(matches.clamp(min=0))
            if gt_boxes[index].numel() == 0:
                labels.append(torch.zeros_like(matches))
            else:
                labels.append(labels_of(matches, gt_labels[index][indices[-1]].long()))
        return indices, labels

    def postprocess_detections(
        self,
        class_logits: Tensor,
        box_regression: Tensor,
        proposals: list[Tensor],
        image_shapes: list[tuple[int, int]],
    ) -> tuple[list[Tensor], list[Tensor], list[Tensor]]:
        if not torch.jit.is_scripting():
            if self._customisation() or needs_torchvision(class_logits):
                arguments = class_logits, box_regression, proposals, image_shapes
                return super().postprocess_detections(*arguments)
        counts = [boxes.shape[0] for boxes in proposals]
        probabilities = class_logits.softmax(-1).split(counts)
        deltas = box_regression.reshape(sum(counts), class_logits.shape[1], 4).split(counts)
        threshold, overlap = float(self.score_thresh), float(self.nms_thresh)
        limits = Limits(threshold, 1 << 30, "image", 1e-2, overlap, self.detections_per_img)
        weights = weights_of(self.box_coder)
        found: list[dict[str, Tensor]] = []
        for index, shape in enumerate(image_shapes):
            scores, codes = probabilities[index][None, :, 1:], deltas[index][None, :, 1:]
            head = Head([scores], [codes], [proposals[index][None]], [], "delta", weights, False)
            found += detect(head, limits, [shape])
        boxes, labels = [each["boxes"] for each in found], [each["labels"] for each in found]
        return boxes, [each["scores"] for each in found], labels

    def _detections(
        self, features: dict[str, Tensor], proposals: list[Tensor], shapes: list[tuple[int, int]]
    ) -> list[dict[str, Tensor]]:
        pooled = self.box_roi_pool(features, proposals, shapes)
        logits, deltas = self.box_predictor(self.box_head(pooled))
        boxes, scores, labels = self.postprocess_detections(logits, deltas, proposals, shapes)
        found = [
            {"boxes": own, "labels": labels[index], "scores": scores[index]}
            for index, own in enumerate(boxes)
        ]
        if (
            self.mask_roi_pool is not None
            and self.mask_head is not None
            and self.mask_predictor is not None
        ):
            pooled = self.mask_roi_pool(features, boxes, shapes)
            add_masks(found, self.mask_predictor(self.mask_head(pooled)))
        if (
            self.keypoint_roi_pool is not None
            and self.keypoint_head is not None
            and self.keypoint_predictor is not None
        ):
            pooled = self.keypoint_roi_pool(features, boxes, shapes)
            add_keypoints(found, self.keypoint_predictor(self.keypoint_head(pooled)))
        return found

    def _losses(
        self,
        features: dict[str, Tensor],
        proposals: list[Tensor],
        shapes: list[tuple[int, int]],
        targets: list[dict[str, Tensor]],
    ) -> dict[str, Tensor]:
        boxes, matches, labels, wanted = self.select_training_samples(proposals, targets)
        pooled = self.box_roi_pool(features, boxes, shapes)
        logits, deltas = self.box_predictor(self.box_head(pooled))
        both = roi_heads.fastrcnn_loss(logits, deltas, labels, wanted)
        losses = {"loss_classifier": both[0], "loss_box_reg": both[1]}
        if (
            self.mask_roi_pool is not None
            and self.mask_head is not None
            and self.mask_predictor is not None
        ):
            objects = [torch.where(each > 0)[0] for each in labels]
            boxes = [boxes[index][rows] for index, rows in enumerate(objects)]
            matches = [matches[index][rows] for index, rows in enumerate(objects)]
            logits = self.mask_predictor(
                self.mask_head(self.mask_roi_pool(features, boxes, shapes))
            )
            losses["loss_mask"] = mask_loss(logits, boxes, targets, matches)
        return losses

    def forward(
        self,
        features: dict[str, Tensor],
        proposals: list[Tensor],
        image_shapes: list[tuple[int, int]],
        targets: list[dict[str, Tensor]] | None = None,
    ) -> tuple[list[dict[str, Tensor]], dict[str, Tensor]]:
        if not torch.jit.is_scripting():
            if self._forward_customisation() or needs_torchvision(proposals[0]):
                return super().forward(features, proposals, image_shapes, targets)
        if not self.training and targets is None:
            return self._detections(features, proposals, image_shapes), {}
        # In training, only the masks' targets have something to gain.
        if self.training and targets is not None and self.keypoint_roi_pool is None:
            if self.has_mask() and have_plain_types(targets):
                return [], self._losses(features, proposals, image_shapes, targets)
        return self._torchvisions_forward(features, proposals, image_shapes, targets)
