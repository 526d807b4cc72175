"""torchvision's and OpenVINO's proposals."""

import torch
from torch import Tensor
from torchvision.models.detection import rpn

from tests.reference import engines
from tests.reference.engines import Peer

Levels = list[Tensor]


def torchvision_proposals(
    scores: Levels, deltas: Levels, anchors: Levels, sizes: Tensor, pre: int, post: int
) -> Peer:
    network = rpn.RegionProposalNetwork(
        None, None, 0.7, 0.3, 256, 0.5, {"testing": pre}, {"testing": post}, 0.7
    ).eval()
    every_anchor, shapes = [torch.cat(anchors)] * len(sizes), sizes.tolist()

    def run() -> list[Tensor]:
        flat_scores, flat_deltas = rpn.concat_box_prediction_layers(scores, deltas)
        boxes = network.box_coder.decode(flat_deltas, every_anchor).view(len(sizes), -1, 4)
        return network.filter_proposals(boxes, flat_scores, shapes, list(map(len, anchors)))[0]

    return Peer(run, torch.cat)


def openvino_proposals(
    scores: Levels, deltas: Levels, anchors: Levels, sizes: Tensor, pre: int, post: int
) -> Peer | None:
    if len(scores) > 1:
        return None
    info = torch.cat([sizes, torch.ones_like(sizes[:, :1])], 1).float()
    inputs = [info, anchors[0].view(*scores[0].shape[2:], -1, 4), deltas[0], scores[0]]
    return engines.openvino(
        lambda ops, *each: ops.generate_proposals(*each, 1e-3, 0.7, pre, post), inputs
    )
