"""An R-CNN's region proposal network as `accelerate` leaves it. Pickles name this class."""

import torch
from torch import Tensor
from torchvision.models.detection import rpn
from torchvision.models.detection.image_list import ImageList
from torchvision.models.detection.rpn import RegionProposalNetwork as TorchvisionsRPN

from torch_ops._torch import has_forward_hooks
from torch_ops.detection._boxes import leading_rows, sizes_on
from torch_ops.detection._losses import proposal_losses
from torch_ops.detection._matching import labels_of, match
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

    def _forward_customisation(self) -> str | None:
        return (
            replaced(self, "compute_loss", "assign_targets_to_anchors")
            or replaced(self.box_coder, "encode", "encode_single")
            or replaced(self.fg_bg_sampler, "__call__")
        )

    def _losses(
        self,
        scores: Tensor,
        deltas: Tensor,
        anchors: list[Tensor],
        targets: list[dict[str, Tensor]],
    ) -> tuple[Tensor, Tensor]:
        if not torch.jit.is_scripting():
            if self._forward_customisation():
                labels, truths = self.assign_targets_to_anchors(anchors, targets)
                wanted = self.box_coder.encode(truths, anchors)
                return self.compute_loss(scores, deltas, labels, wanted)
        truths = [target["boxes"].reshape(-1, 4) for target in targets]
        matches = [match(self.proposal_matcher, truths[i], own) for i, own in enumerate(anchors)]
        positive, negative = self.fg_bg_sampler([(each + 1).sign() for each in matches])
        # Only the sampled anchors get a target.
        rows = [torch.where(each)[0] for each in positive]
        wanted = self.box_coder.encode_single(
            torch.cat([truths[i][matches[i][own]] for i, own in enumerate(rows)]),
            torch.cat([anchors[i][own] for i, own in enumerate(rows)]),
        )
        return proposal_losses(scores, deltas, wanted, positive, negative)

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
            flat_scores, flat_deltas = rpn.concat_box_prediction_layers(scores, deltas)
            both = self._losses(flat_scores, flat_deltas, anchors, targets)
            losses = {"loss_objectness": both[0], "loss_rpn_box_reg": both[1]}
        return self._propose(images, scores, deltas, anchors[0]), losses
