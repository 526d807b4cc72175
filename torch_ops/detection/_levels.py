"""The scales of a pyramid's maps, and pooling from them with torchvision's operator."""

import math

import torch
from torch import Tensor
from torchvision.ops import poolers
from torchvision.ops.poolers import LevelMapper

from torch_ops._torch import example_size
from torch_ops.detection._exporting import larger


def level_of(scale: float) -> int:
    return -math.floor(math.log(scale) / math.log(2.0) + 0.5)


def _nearest_power_of_two(ratio: float) -> float:
    # Comparisons leave a compiled model valid for other sizes, where a logarithm would not.
    scale = 2.0**8
    while scale > 2.0**-24 and ratio < scale * math.sqrt(0.5):
        scale /= 2
    return scale


def _side(size: int) -> int:
    if not torch.jit.is_scripting():
        if torch.compiler.is_dynamo_compiling():
            return size
        if isinstance(size, torch.SymInt):
            return example_size(size)
    return int(size)


def infer_scale(features: Tensor, image_shapes: list[tuple[int, int]]) -> float:
    """The power of two nearest to the map's height over the images'.

    Padding adds up to 32 pixels to a side, and unpadded layers take up to 3 cells off it. Where
    that explains the height of a wide image's map, the width tells the scale better.
    """
    height, width = _side(image_shapes[0][0]), _side(image_shapes[0][1])
    for shape in image_shapes[1:]:
        height, width = larger(height, _side(shape[0])), larger(width, _side(shape[1]))
    rows, columns = _side(features.shape[-2]), _side(features.shape[-1])
    # No test here tells landscape from portrait, for the same reason.
    scale = _nearest_power_of_two(larger(rows, columns) / larger(height, width))
    lie_alike = (2 * (width - height) - 1) * (columns - rows) >= 0
    if lie_alike and -3.0 <= rows - height * scale <= 32 * scale + 1:
        return scale
    return _nearest_power_of_two(rows / height)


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
