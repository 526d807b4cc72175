from torch import Tensor

import torch_ops
from tests.helpers import random_boxes
from tests.operators.sample import BOXES, Sample


def anchors(base: Tensor):
    return torch_ops.grid_anchors(base, (30, 20), (16, 8))


SAMPLES = {
    "grid_anchors": Sample("grid_anchors", anchors, lambda count: (random_boxes(count, 9, 9),)),
}
INTS = {
    "grid_size": lambda n: torch_ops.grid_anchors(BOXES, (n, 2), 4),
}
NUMBERS = {
    "anchor stride": lambda x: torch_ops.grid_anchors(BOXES, 2, x),
    "anchor strides": lambda x: torch_ops.grid_anchors(BOXES, 2, (1, x)),
    "quant_scale": lambda x: torch_ops.grid_anchors(BOXES.short(), 2, 12, x),
}
