"""The stages of an R-CNN that `accelerate` swaps in.

Pickled models name these classes, so they stay here. TorchScript cannot call `super()`.
"""

import torch
from torch import Tensor
from torchvision.models.detection import _utils, roi_heads, rpn, transform
from torchvision.models.detection.image_list import ImageList
from torchvision.ops import clip_boxes_to_image

from torch_ops.boxes import batched_nms, match_boxes
from torch_ops.images import paste_masks
from torch_ops.proposals import generate_proposals


def _match(matcher: _utils.Matcher, truths: Tensor, boxes: Tensor) -> Tensor:
    return match_boxes(
        truths,
        boxes,
        matcher.high_threshold,
        matcher.low_threshold,
        matcher.allow_low_quality_matches,
    )


def _labels(matches: Tensor, matched: Tensor) -> Tensor:
    """`matched` where there is a match, 0 for background (-1), and -1 for ignored (-2)."""
    return torch.where(matches >= 0, matched, (matches + 1).to(matched.dtype))


def _take(rows: Tensor, matches: Tensor) -> Tensor:
    """The row of each match: the first where there is none, or zeros if there are no rows."""
    padded = torch.cat([rows, rows.new_zeros([1] + list(rows.shape[1:]))])  # noqa: RUF005
    return padded[matches.clamp(min=0)]


class RegionProposalNetwork(rpn.RegionProposalNetwork):
    def assign_targets_to_anchors(
        self, anchors: list[Tensor], targets: list[dict[str, Tensor]]
    ) -> tuple[list[Tensor], list[Tensor]]:
        labels, matched_boxes = [], []
        for index, target in enumerate(targets):
            truths = target["boxes"].reshape(-1, 4)
            matches = _match(self.proposal_matcher, truths, anchors[index])
            labels.append(_labels(matches, torch.ones((), device=matches.device)))
            matched_boxes.append(_take(truths, matches))
        return labels, matched_boxes

    def _propose(
        self, images: ImageList, scores: list[Tensor], deltas: list[Tensor], anchors: Tensor
    ) -> list[Tensor]:
        rois, logits = generate_proposals(
            [level.detach() for level in scores],
            [level.detach() for level in deltas],
            list(
                anchors.split(
                    [level.shape[1] * level.shape[2] * level.shape[3] for level in scores]
                )
            ),
            torch.tensor([list(size) for size in images.image_sizes], device=anchors.device),
            self.pre_nms_top_n(),
            self.post_nms_top_n(),
            self.nms_thresh,
            self.min_size,
        )
        # A box suppresses only worse ones, so the score threshold may as well come last.
        wanted = (rois[:, 0] >= 0) & (logits.sigmoid() >= self.score_thresh)
        count = len(images.image_sizes)
        boxes, wanted = rois[:, 1:].unflatten(0, (count, -1)), wanted.unflatten(0, (count, -1))
        return [boxes[index][wanted[index]] for index in range(count)]

    def forward(
        self,
        images: ImageList,
        features: dict[str, Tensor],
        targets: list[dict[str, Tensor]] | None = None,
    ) -> tuple[list[Tensor], dict[str, Tensor]]:
        levels = list(features.values())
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


class RoIHeads(roi_heads.RoIHeads):
    def assign_targets_to_proposals(
        self, proposals: list[Tensor], gt_boxes: list[Tensor], gt_labels: list[Tensor]
    ) -> tuple[list[Tensor], list[Tensor]]:
        indices, labels = [], []
        for index, boxes in enumerate(proposals):
            matches = _match(self.proposal_matcher, gt_boxes[index].reshape(-1, 4), boxes)
            indices.append(matches.clamp(min=0))
            labels.append(_labels(matches, _take(gt_labels[index], matches).long()))
        return indices, labels

    def postprocess_detections(
        self,
        class_logits: Tensor,
        box_regression: Tensor,
        proposals: list[Tensor],
        image_shapes: list[tuple[int, int]],
    ) -> tuple[list[Tensor], list[Tensor], list[Tensor]]:
        counts = [boxes.shape[0] for boxes in proposals]
        dtype = torch.promote_types(box_regression.dtype, torch.float32)
        probabilities = class_logits.softmax(-1).split(counts)
        deltas = box_regression.to(dtype).unflatten(1, (class_logits.shape[1], 4)).split(counts)
        all_boxes, all_scores, all_labels = [], [], []
        for index, shape in enumerate(image_shapes):
            # Only the pairs of proposal and class that score well enough are decoded.
            pairs = (probabilities[index][:, 1:] > self.score_thresh).nonzero()
            rows, labels = pairs[:, 0], pairs[:, 1] + 1
            boxes = self.box_coder.decode_single(
                deltas[index][rows, labels], proposals[index][rows]
            )
            boxes = clip_boxes_to_image(boxes, shape)
            large = (boxes[:, 2:] - boxes[:, :2] >= 1e-2).all(1).nonzero()[:, 0]
            boxes, scores, labels = (
                boxes[large],
                probabilities[index][rows, labels][large],
                labels[large],
            )
            kept = batched_nms(boxes, scores, labels, self.nms_thresh, self.detections_per_img)
            all_boxes.append(boxes[kept])
            all_scores.append(scores[kept])
            all_labels.append(labels[kept])
        return all_boxes, all_scores, all_labels


class GeneralizedRCNNTransform(transform.GeneralizedRCNNTransform):
    def postprocess(
        self,
        result: list[dict[str, Tensor]],
        image_shapes: list[tuple[int, int]],
        original_image_sizes: list[tuple[int, int]],
    ) -> list[dict[str, Tensor]]:
        if self.training:
            return result
        for index, found in enumerate(result):
            resized, original = image_shapes[index], original_image_sizes[index]
            found["boxes"] = transform.resize_boxes(found["boxes"], resized, original)
            if "masks" in found:
                found["masks"] = paste_masks(found["masks"], found["boxes"], original)
            if "keypoints" in found:
                found["keypoints"] = transform.resize_keypoints(
                    found["keypoints"], resized, original
                )
        return result
