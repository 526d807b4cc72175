"""The single-stage detectors as `accelerate` leaves them. Pickles name these classes.

They score, decode and suppress only the candidates that can make the cut.
"""

import math
from typing import Any

import torch
from torch import Tensor
from torchvision.models.detection import fcos, retinanet, ssd
from torchvision.models.detection.fcos import FCOS as TorchvisionsFCOS
from torchvision.models.detection.retinanet import RetinaNet as TorchvisionsRetinaNet
from torchvision.models.detection.ssd import SSD as TorchvisionsSSD
from torchvision.ops import clip_boxes_to_image

from torch_ops.detection._boxes import decode, match, suppress, widened
from torch_ops.detection._stage import (
    Stage,
    custom_decoding,
    custom_filtering,
    custom_matching,
    needs_torchvision,
    replaced,
    unusual_count,
)


def _custom_selection(model: Any, box_ops: Any) -> str | None:
    return (
        custom_filtering(model, box_ops)
        or unusual_count("topk_candidates", model.topk_candidates, 0)
        or unusual_count("detections_per_img", model.detections_per_img, 0)
    )


def _scores(logits: Tensor, centredness: Tensor | None) -> Tensor:
    scores = logits.sigmoid()
    if centredness is not None:
        scores = (scores * centredness.sigmoid()).sqrt()
    # NaN passes no threshold, but would rank first.
    return scores.masked_fill(scores.isnan(), -math.inf)


def _take(table: Tensor, rows: Tensor) -> Tensor:
    """`[N, K, C]` from `[N, A, C]` and `[N, K]`."""
    return table.gather(1, rows[:, :, None].expand(-1, -1, table.shape[2]))


def _best_logits(logits: Tensor) -> Tensor:
    """`[N, A, 1]`, passing over NaN without a second pass over all the classes."""
    best = logits.amax(2, keepdim=True)
    images, rows = best[:, :, 0].isnan().nonzero().unbind(1)
    spoilt = logits[images, rows]
    best[images, rows] = spoilt.masked_fill(spoilt.isnan(), -math.inf).amax(1, keepdim=True)
    return best


def _best_pairs(
    logits: Tensor, centredness: Tensor | None, most: int
) -> tuple[Tensor, Tensor, Tensor]:
    """The scores, anchors and classes of each image's `most` best pairs, from `[N, A, C]`."""
    classes = logits.shape[2]
    # Each of them belongs to one of the anchors whose best class is among the best.
    peaks = _scores(_best_logits(logits.detach()), centredness)[:, :, 0]
    rows = peaks.topk(min(most, peaks.shape[1]), sorted=False)[1]
    if centredness is not None:
        centredness = _take(centredness, rows)
    scores = _scores(_take(logits, rows), centredness).flatten(1)
    scores, pairs = scores.topk(min(most, scores.shape[1]))
    return scores, rows.gather(1, pairs // classes), pairs % classes


def _candidates(
    outputs: dict[str, list[Tensor]],
    centredness: list[Tensor] | None,
    anchors: list[list[Tensor]],
    most: int,
    threshold: float,
) -> list[tuple[Tensor, Tensor, Tensor, Tensor]]:
    """For each image, the regressions, anchors, scores and labels of every level's best."""
    regressions, scores, labels, rows = [], [], [], []
    for level, logits in enumerate(outputs["cls_logits"]):
        best = _best_pairs(logits, None if centredness is None else centredness[level], most)
        regressions.append(_take(outputs["bbox_regression"][level], best[1]))
        scores.append(best[0])
        rows.append(best[1])
        labels.append(best[2])
    regression, score, label = torch.cat(regressions, 1), torch.cat(scores, 1), torch.cat(labels, 1)
    found: list[tuple[Tensor, Tensor, Tensor, Tensor]] = []
    for image, levels in enumerate(anchors):
        anchor = torch.cat([each[rows[level][image]] for level, each in enumerate(levels)])
        good = (score[image] > threshold).nonzero()[:, 0]
        found.append(
            (regression[image][good], anchor[good], score[image][good], label[image][good])
        )
    return found


class RetinaNet(TorchvisionsRetinaNet, Stage):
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
        if not torch.jit.is_scripting():
            if self._customisation() or needs_torchvision(head_outputs["cls_logits"][0]):
                return super().postprocess_detections(head_outputs, anchors, image_shapes)
        best = _candidates(head_outputs, None, anchors, self.topk_candidates, self.score_thresh)
        found: list[dict[str, Tensor]] = []
        for index, (deltas, chosen, scores, labels) in enumerate(best):
            boxes = decode(self.box_coder, deltas, chosen, image_shapes[index])
            found.append(suppress(boxes, scores, labels, self.nms_thresh, self.detections_per_img))
        return found


class FCOS(TorchvisionsFCOS, Stage):
    def _customisation(self) -> str | None:
        return (
            replaced(TorchvisionsFCOS, "postprocess_detections")
            or replaced(self.box_coder, "decode")
            or _custom_selection(self, fcos.box_ops)
        )

    def postprocess_detections(
        self,
        head_outputs: dict[str, list[Tensor]],
        anchors: list[list[Tensor]],
        image_shapes: list[tuple[int, int]],
    ) -> list[dict[str, Tensor]]:
        if not torch.jit.is_scripting():
            if self._customisation() or needs_torchvision(head_outputs["cls_logits"][0]):
                return super().postprocess_detections(head_outputs, anchors, image_shapes)
        centredness, most = head_outputs["bbox_ctrness"], self.topk_candidates
        best = _candidates(head_outputs, centredness, anchors, most, self.score_thresh)
        found: list[dict[str, Tensor]] = []
        for index, (distances, chosen, scores, labels) in enumerate(best):
            boxes = self.box_coder.decode(widened(distances), chosen)
            boxes = clip_boxes_to_image(boxes, image_shapes[index])
            found.append(suppress(boxes, scores, labels, self.nms_thresh, self.detections_per_img))
        return found


class SSD(TorchvisionsSSD, Stage):
    def _customisation(self) -> str | None:
        return (
            replaced(TorchvisionsSSD, "postprocess_detections")
            or custom_decoding(self)
            or _custom_selection(self, ssd.box_ops)
        )

    def postprocess_detections(
        self,
        head_outputs: dict[str, Tensor],
        image_anchors: list[Tensor],
        image_shapes: list[tuple[int, int]],
    ) -> list[dict[str, Tensor]]:
        logits = head_outputs["cls_logits"]
        if not torch.jit.is_scripting():
            if self._customisation() or needs_torchvision(logits):
                return super().postprocess_detections(head_outputs, image_anchors, image_shapes)
        probabilities = logits.softmax(-1)[:, :, 1:]
        has_candidate = probabilities.detach().amax(2) > self.score_thresh
        found: list[dict[str, Tensor]] = []
        for index, shape in enumerate(image_shapes):
            rows = has_candidate[index].nonzero()[:, 0]
            by_class = probabilities[index].index_select(0, rows).t()
            best, places = by_class.topk(min(self.topk_candidates, rows.shape[0]), sorted=False)
            classes, ranks = (best > self.score_thresh).nonzero().unbind(1)
            rows, scores = rows[places[classes, ranks]], best[classes, ranks]
            deltas = head_outputs["bbox_regression"][index][rows]
            boxes = decode(self.box_coder, deltas, image_anchors[index][rows], shape)
            found.append(
                suppress(boxes, scores, classes + 1, self.nms_thresh, self.detections_per_img)
            )
        return found
