from torch import Tensor

import torch_ops
from tests.operators.sample import MAP, Sample, batch, channels_last_batch


def shuffle(input: Tensor):
    return torch_ops.pixel_shuffle(input, 2)


def unshuffle(input: Tensor):
    return torch_ops.pixel_unshuffle(input, 2)


SAMPLES = {
    "DepthToSpace": Sample("depth_to_space", torch_ops.DepthToSpace(2), batch),
    "SpaceToDepth": Sample("space_to_depth", torch_ops.SpaceToDepth(2, "CRD"), channels_last_batch),
    "pixel_shuffle": Sample("pixel_shuffle", shuffle, channels_last_batch),
    "pixel_unshuffle": Sample("pixel_unshuffle", unshuffle, batch),
}
INTS = {
    "block_size": lambda n: torch_ops.depth_to_space(MAP, n),
    "inverse block_size": lambda n: torch_ops.space_to_depth(MAP, n),
    "upscale_factor": lambda n: torch_ops.pixel_shuffle(MAP, n),
    "downscale_factor": lambda n: torch_ops.pixel_unshuffle(MAP, n),
}
MODULES = {
    "DepthToSpace": lambda n: torch_ops.DepthToSpace(n),
    "PixelShuffle": lambda n: torch_ops.PixelShuffle(n),
    "PixelUnshuffle": lambda n: torch_ops.PixelUnshuffle(n),
}
WORDS = ["DCR", "CRD"]
