"""The stages of an R-CNN that `accelerate` swaps in. Pickles name these classes, so they stay here.

Each method first hands the call to torchvision's if that could differ. TorchScript leaves that test
out only where it is an `if` of its own.
"""

from typing import Any

import torch
from torch import Tensor
from torchvision.models.detection import roi_heads, rpn, transform
from torchvision.models.detection.image_list import ImageList
from torchvision.models.detection.roi_heads import RoIHeads as TorchvisionsHeads
from torchvision.models.detection.rpn import RegionProposalNetwork as TorchvisionsRPN
from torchvision.models.detection.transform import (
    GeneralizedRCNNTransform as TorchvisionsTransform,
)

from torch_ops._call import call
from torch_ops._torch import has_forward_hooks
from torch_ops.detection._boxes import leading_rows, rescale, sizes_on, weights_of
from torch_ops.detection._convolutions import SafeConvolutions
from torch_ops.detection._heads import add_keypoints, add_masks, have_plain_types, mask_loss
from torch_ops.detection._matching import labels_of, match
from torch_ops.detection._resizing import (
    are_alike,
    batch_of,
    resize_target,
    resized_size,
    scale_for,
)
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
    unusual_number,
)
from torch_ops.detection.anchor_generator import custom_anchors
from torch_ops.proposals import generate_proposals

# generate_proposals pads each image's proposals to a fixed number. Past this, that is a waste.
_MOST_PROPOSALS = 1 << 20


class RegionProposalNetwork(TorchvisionsRPN, Stage):
    def _customisation(self) -> str | None:
        generator, coder = self.anchor_generator, self.box_coder
        pre, post = self.pre_nms_top_n(), self.post_nms_top_n()
        if reason := (
            replaced(TorchvisionsRPN, "forward", "assign_targets_to_anchors")
            or replaced(self, "filter_proposals", "_get_top_n_idx")
            or replaced(rpn, "concat_box_prediction_layers", "permute_and_flatten")
            or replaced(generator, "forward")
            or custom_anchors(generator)
            or custom_decoding(self)
            or custom_filtering(self, rpn.box_ops)
            or custom_matching(self, rpn.box_ops)
            or unusual_number("min_size", self.min_size, 0, 1e30)
            or unusual_count("pre_nms_top_n", pre, 1)
            or unusual_count("post_nms_top_n", post, 1)
        ):
            return reason
        if self.box_similarity is not rpn.box_ops.box_iou:
            return "its box_similarity has been replaced"
        if tuple(coder.weights) != (1, 1, 1, 1):
            return "its box_coder has other settings than the default"
        if has_forward_hooks(generator):
            return "a hook may change its anchors"
        if len(generator.cell_anchors) > 8 or min(pre, post) > _MOST_PROPOSALS:
            return "it has more than 8 levels, or no limit on its proposals"
        return None

    def assign_targets_to_anchors(
        self, anchors: list[Tensor], targets: list[dict[str, Tensor]]
    ) -> tuple[list[Tensor], list[Tensor]]:
        if not torch.jit.is_scripting():
            if self._customisation() or needs_torchvision(anchors[0]):
                return super().assign_targets_to_anchors(anchors, targets)
        labels, matched_boxes = [], []
        for index in range(min(len(anchors), len(targets))):
            truths = targets[index]["boxes"]
            matches = match(self.proposal_matcher, truths, anchors[index])
            labels.append(labels_of(matches, matches.new_ones((), dtype=torch.float32)))
            if truths.numel() == 0:
                matched_boxes.append(torch.zeros_like(anchors[index], dtype=torch.float32))
            else:
                matched_boxes.append(truths.index_select(0, matches.clamp(min=0)))
        return labels, matched_boxes

    def _propose(
        self, images: ImageList, scores: list[Tensor], deltas: list[Tensor], anchors: Tensor
    ) -> list[Tensor]:
        counts = [level.shape[1] * level.shape[2] * level.shape[3] for level in scores]
        rows = min(self.post_nms_top_n(), min(self.pre_nms_top_n(), 1 << 30) * len(scores))
        rois, logits = generate_proposals(
            [level.detach() for level in scores],
            [level.detach() for level in deltas],
            list(anchors.split(counts)),
            sizes_on(anchors.device, images.image_sizes),
            self.pre_nms_top_n(),
            rows,
            self.nms_thresh,
            self.min_size,
        )
        # A box suppresses only worse ones, so the score threshold may as well come last. What
        # passes it leads each image's rows.
        wanted = (rois[:, 0] >= 0) & (logits.sigmoid() >= self.score_thresh)
        boxes, wanted = rois[:, 1:].contiguous().view(-1, rows, 4), wanted.view(-1, rows)
        return [own[0] for own in leading_rows([boxes], wanted)]

    def forward(
        self,
        images: ImageList,
        features: dict[str, Tensor],
        targets: list[dict[str, Tensor]] | None = None,
    ) -> tuple[list[Tensor], dict[str, Tensor]]:
        levels = list(features.values())
        if not torch.jit.is_scripting():
            if self._customisation() or needs_torchvision(levels[0]):
                return super().forward(images, features, targets)
        scores, deltas = self.head(levels)
        anchors = self.anchor_generator(images, levels)
        losses: dict[str, Tensor] = {}
        if self.training:
            if targets is None:
                raise ValueError("a region proposal network in training mode needs targets")
            labels, truths = self.assign_targets_to_anchors(anchors, targets)
            flat_scores, flat_deltas = rpn.concat_box_prediction_layers(scores, deltas)
            both = self.compute_loss(
                flat_scores, flat_deltas, labels, self.box_coder.encode(truths, anchors)
            )
            losses = {"loss_objectness": both[0], "loss_rpn_box_reg": both[1]}
        return self._propose(images, scores, deltas, anchors[0]), losses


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
        if not torch.compiler.is_compiling() or torch.onnx.is_in_onnx_export():
            return super().__call__(*args, **kwargs)
        with SafeConvolutions():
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


def _paste(masks: Tensor, boxes: Tensor, shape: tuple[int, int]) -> Tensor:
    arguments = (masks[:, :1], boxes.detach(), shape[0], shape[1], None, True)
    if not torch.jit.is_scripting():
        return call("paste_masks", arguments)
    return torch.ops.torch_ops.paste_masks(*arguments)


class GeneralizedRCNNTransform(TorchvisionsTransform, Stage):
    _torchvisions_forward = renamed(TorchvisionsTransform.forward, "_torchvisions_forward")

    def _customisation(self) -> str | None:
        return (
            replaced(TorchvisionsTransform, "postprocess")
            or replaced(transform, "resize_boxes", "paste_masks_in_image")
            or replaced(roi_heads, "expand_masks", "expand_boxes", "paste_mask_in_image")
        )

    def _forward_customisation(self) -> str | None:
        if not all(isinstance(each, (list, tuple)) for each in (self.image_mean, self.image_std)):
            return "its image_mean or image_std is no list"
        numbers = [unusual_number("image_mean", each, -1e30, 1e30) for each in self.image_mean]
        numbers += [unusual_number("image_std", each, 1e-30, 1e30) for each in self.image_std]
        return (
            replaced(TorchvisionsTransform, "forward")
            or replaced(self, "normalize", "resize", "batch_images", "max_by_axis")
            or replaced(transform, "_resize_image_and_masks")
            or unusual_count("size_divisible", self.size_divisible, 1)
            or ("its image_mean or image_std is unusual" if any(numbers) else None)
        )

    def forward(
        self, images: list[Tensor], targets: list[dict[str, Tensor]] | None = None
    ) -> tuple[ImageList, list[dict[str, Tensor]] | None]:
        images = list(images)
        if not torch.jit.is_scripting():
            if not images or self._forward_customisation() or needs_torchvision(images[0]):
                return super().forward(images, targets)
        if not are_alike(images, len(self.image_mean), len(self.image_std)):
            return self._torchvisions_forward(images, targets)
        if targets is not None:
            targets = [dict(each) for each in targets]
        sizes: list[tuple[int, int]] = []
        for index, image in enumerate(images):
            if self.training and self._skip_resize:
                sizes.append((image.shape[1], image.shape[2]))
                continue
            side = self.torch_choice(self.min_size) if self.training else self.min_size[-1]
            scale = scale_for(image, side, self.max_size)
            sizes.append(resized_size(image, scale, self.fixed_size))
            if targets is not None:
                resize_target(targets[index], image, scale, self.fixed_size)
        mean = [float(each) for each in self.image_mean]
        std = [float(each) for each in self.image_std]
        return ImageList(batch_of(images, sizes, self.size_divisible, mean, std), sizes), targets

    def postprocess(
        self,
        result: list[dict[str, Tensor]],
        image_shapes: list[tuple[int, int]],
        original_image_sizes: list[tuple[int, int]],
    ) -> list[dict[str, Tensor]]:
        if not torch.jit.is_scripting():
            if self._customisation() or not result or needs_torchvision(result[0]["boxes"]):
                return super().postprocess(result, image_shapes, original_image_sizes)
        if self.training:
            return result
        for index, found in enumerate(result):
            resized, original = image_shapes[index], original_image_sizes[index]
            found["boxes"] = rescale(found["boxes"], resized, original)
            if "masks" in found:
                found["masks"] = _paste(found["masks"], found["boxes"], original)
            if "keypoints" in found:
                found["keypoints"] = transform.resize_keypoints(
                    found["keypoints"], resized, original
                )
        return result
