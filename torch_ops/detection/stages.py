"""The stages of an R-CNN that `accelerate` swaps in. Pickles name these classes, so they stay here.

Each method first hands the call to torchvision's if that could differ. TorchScript leaves that test
out only where it is an `if` of its own.
"""

import math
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
from torch_ops._size_table import size_table
from torch_ops._torch import has_forward_hooks
from torch_ops.detection._boxes import decode, labels_of, match, rescale, suppress, take
from torch_ops.detection._convolutions import SafeConvolutions
from torch_ops.detection._stage import (
    Stage,
    custom_decoding,
    custom_filtering,
    custom_matching,
    needs_torchvision,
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
        if tuple(coder.weights) != (1, 1, 1, 1) or coder.bbox_xform_clip != math.log(1000 / 16):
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
                matched_boxes.append(truths[matches.clamp(min=0)])
        return labels, matched_boxes

    def _propose(
        self, images: ImageList, scores: list[Tensor], deltas: list[Tensor], anchors: Tensor
    ) -> list[Tensor]:
        if torch.jit.is_scripting():
            sizes = torch.tensor([list(size) for size in images.image_sizes])
            sizes = sizes.to(anchors.device, non_blocking=True)
        else:
            sizes = size_table("RegionProposalNetwork", images.image_sizes, anchors.device)
        counts = [level.shape[1] * level.shape[2] * level.shape[3] for level in scores]
        rows = min(self.post_nms_top_n(), min(self.pre_nms_top_n(), 1 << 30) * len(scores))
        rois, logits = generate_proposals(
            [level.detach() for level in scores],
            [level.detach() for level in deltas],
            list(anchors.split(counts)),
            sizes,
            self.pre_nms_top_n(),
            rows,
            self.nms_thresh,
            self.min_size,
        )
        # A box suppresses only worse ones, so the score threshold may as well come last. What
        # passes it leads each image's rows.
        wanted = (rois[:, 0] >= 0) & (logits.sigmoid() >= self.score_thresh)
        boxes, wanted = rois[:, 1:].contiguous().view(-1, rows, 4), wanted.view(-1, rows)
        if not torch.jit.is_scripting():
            if torch.compiler.is_compiling():
                return [each[mask] for each, mask in zip(boxes, wanted)]  # noqa: B905
        lengths: list[int] = wanted.sum(1).tolist()
        return [boxes[index, :length] for index, length in enumerate(lengths)]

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
    def _customisation(self) -> str | None:
        return (
            replaced(TorchvisionsHeads, "assign_targets_to_proposals", "postprocess_detections")
            or custom_decoding(self)
            or custom_filtering(self, roi_heads.box_ops)
            or custom_matching(self, roi_heads.box_ops)
            or unusual_count("detections_per_img", self.detections_per_img, 0)
        )

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if not torch.compiler.is_compiling():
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
        all_boxes, all_scores, all_labels = [], [], []
        for index, shape in enumerate(image_shapes):
            # Only the pairs of proposal and class that score well enough are decoded.
            rows, labels = (probabilities[index][:, 1:] > self.score_thresh).nonzero().unbind(1)
            labels = labels + 1
            anchors = proposals[index].index_select(0, rows)
            boxes = decode(self.box_coder, deltas[index][rows, labels], anchors, shape)
            large = (boxes[:, 2:] - boxes[:, :2] >= 1e-2).all(1).nonzero()[:, 0]
            boxes, scores, labels = take(large, boxes, probabilities[index][rows, labels], labels)
            found = suppress(boxes, scores, labels, self.nms_thresh, self.detections_per_img)
            all_boxes.append(found["boxes"])
            all_scores.append(found["scores"])
            all_labels.append(found["labels"])
        return all_boxes, all_scores, all_labels


def _paste(masks: Tensor, boxes: Tensor, shape: tuple[int, int]) -> Tensor:
    arguments = (masks[:, :1], boxes.detach(), shape[0], shape[1], None, True)
    if not torch.jit.is_scripting():
        return call("paste_masks", arguments)
    return torch.ops.torch_ops.paste_masks(*arguments)


class GeneralizedRCNNTransform(TorchvisionsTransform, Stage):
    def _customisation(self) -> str | None:
        return (
            replaced(TorchvisionsTransform, "postprocess")
            or replaced(transform, "resize_boxes", "paste_masks_in_image")
            or replaced(roi_heads, "expand_masks", "expand_boxes", "paste_mask_in_image")
        )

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
