import torch
from torch import Tensor

import torch_ops
from tests.helpers import random_boxes
from tests.operators.sample import BOXES, Sample

HEAD = torch.randn(1, 30, 1, 1), torch.randn(1, 120, 1, 1) / 4, BOXES


def _network_outputs(count):
    # On an image this small, the last bits of CUDA's expf move a corner by less than 1e-5.
    count = min(count, 9)
    return torch.randn(count, 3, 6, 7), torch.randn(count, 12, 6, 7), random_boxes(126, 2.2, 2.2)


def propose(scores: Tensor, deltas: Tensor, anchors: Tensor):
    sizes = anchors.new_full((scores.shape[0], 2), 2)
    return torch_ops.generate_proposals(
        [scores, -scores], [deltas, deltas], [anchors, anchors], sizes, 60, 70
    )


SAMPLES = {
    "generate_proposals": Sample("generate_proposals", propose, _network_outputs),
}
INTS = {
    "pre_nms_top_n": lambda n: torch_ops.generate_proposals(*HEAD, [(8, 8)], n, 5),
    "post_nms_top_n": lambda n: torch_ops.generate_proposals(*HEAD, [(8, 8)], 9, n),
}
NUMBERS = {
    "image_sizes": lambda x: torch_ops.generate_proposals(*HEAD, [(x, 8)], 30, 30),
    "min_size": lambda x: torch_ops.generate_proposals(*HEAD, [(8, 8)], 30, 30, 0.7, x),
}
BOOLS = {
    "legacy_plus_one": lambda flag: torch_ops.generate_proposals(
        *HEAD, [(8, 8)], legacy_plus_one=flag
    ),
}
