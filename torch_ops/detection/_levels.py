"""The scales of a pyramid's maps, and pooling from them with torchvision's operator."""

import math

import torch
from torch import Tensor
from torchvision.ops import poolers
from torchvision.ops.poolers import LevelMapper


def level_of(scale: float) -> int:
    return -math.floor(math.log(scale) / math.log(2.0) + 0.5)


def infer_scale(features: Tensor, image_shapes: list[tuple[int, int]]) -> float:
    """The power of two nearest to the map's height over the images'.

    Padding adds up to 32 pixels to a side, and unpadded layers take up to 3 cells off it. Where
    that explains the height of a wide image's map, the width tells the scale better.
    """
    height = float(max([int(shape[0]) for shape in image_shapes]))
    width = float(max([int(shape[1]) for shape in image_shapes]))
    rows, columns = float(features.shape[-2]), float(features.shape[-1])
    by_width = 2.0 ** -level_of(columns / width)
    if width > height and -3.0 <= rows - height * by_width <= 32 * by_width + 1:
        return by_width
    return 2.0 ** -level_of(rows / height)


def fill_gaps(features: list[Tensor], scales: list[float]) -> tuple[list[Tensor], list[float]]:
    """torchvision needs every level from the finest to the coarsest, so gaps get the nearest."""
    present = [level_of(scale) for scale in scales]
    nearest: list[int] = []
    for level in range(min(present), max(present) + 1):
        distances = [2 * abs(each - level) + int(each > level) for each in present]
        nearest.append(distances.index(min(distances)))
    return [features[index] for index in nearest], [scales[index] for index in nearest]


def pool_by_torchvision(
    features: list[Tensor],
    boxes: list[Tensor],
    output_size: tuple[int, int],
    sampling_ratio: int,
    scales: list[float],
    mapper: LevelMapper,
) -> Tensor:
    # Its operator needs the boxes in the features' type, which must not be a half type.
    dtype = torch.promote_types(features[0].dtype, torch.float32)
    pooled = poolers._multiscale_roi_align(
        [each.to(dtype) for each in features],
        [each.to(dtype) for each in boxes],
        output_size,
        sampling_ratio,
        scales,
        mapper,
    )
    return pooled.to(features[0].dtype)
