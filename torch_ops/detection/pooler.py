"""torchvision's multi-scale pooler on `multiscale_roi_align`."""

import math

import torch
from torch import Tensor
from torchvision.ops import poolers

from torch_ops.region_pool import multiscale_roi_align


def _nearest_exponent(ratio: float) -> int:
    return math.floor(math.log(ratio) / math.log(2.0) + 0.5)


def _infer_scale(features: Tensor, image_shapes: list[tuple[int, int]]) -> float:
    """The power of two nearest to the map's size over the images'.

    Padding inflates that ratio, most on a thin image's short side, so the smaller one counts.
    """
    height = max([shape[0] for shape in image_shapes])
    width = max([shape[1] for shape in image_shapes])
    ratio = min(float(features.shape[-2]) / float(height), float(features.shape[-1]) / float(width))
    return 2.0 ** _nearest_exponent(ratio)


class MultiScaleRoIAlign(poolers.MultiScaleRoIAlign):
    """A drop-in for torchvision's, which infers the scales anew on every call.

    In training mode, features that need a gradient go through torchvision's operator.
    """

    def forward(
        self, x: dict[str, Tensor], boxes: list[Tensor], image_shapes: list[tuple[int, int]]
    ) -> Tensor:
        features = poolers._filter_input(x, self.featmap_names)
        if len(features) == 0 or len(image_shapes) == 0:
            raise ValueError(
                "MultiScaleRoIAlign: needs image_shapes and a map named in featmap_names, "
                f"{self.featmap_names}; got {len(image_shapes)} shapes and maps {list(x.keys())}"
            )
        # Under autocast, levels can differ in type.
        features = [level.to(features[0].dtype) for level in features]
        scales = [_infer_scale(level, image_shapes) for level in features]
        needs_gradient = [level.requires_grad for level in features]
        if self.training and torch.is_grad_enabled() and any(needs_gradient):
            return self._pool_with_gradient(features, boxes, scales)
        return multiscale_roi_align(
            features,
            boxes,
            self.output_size,
            scales,
            self.sampling_ratio,
            canonical_scale=self.canonical_scale,
            canonical_level=self.canonical_level,
        )

    def _pool_with_gradient(
        self, features: list[Tensor], boxes: list[Tensor], scales: list[float]
    ) -> Tensor:
        # torchvision needs every level from the finest to the coarsest, so gaps get the nearest.
        present = [-_nearest_exponent(scale) for scale in scales]
        nearest: list[int] = []
        for level in range(min(present), max(present) + 1):
            distances = [2 * abs(each - level) + int(each > level) for each in present]
            nearest.append(distances.index(min(distances)))
        # Its operator also needs the boxes in the features' type, which must not be a half type.
        dtype = torch.promote_types(features[0].dtype, torch.float32)
        pooled = poolers._multiscale_roi_align(
            [features[index].to(dtype) for index in nearest],
            [each.to(dtype) for each in boxes],
            self.output_size,
            self.sampling_ratio,
            [scales[index] for index in nearest],
            poolers.initLevelMapper(
                min(present), max(present), self.canonical_scale, self.canonical_level
            ),
        )
        return pooled.to(features[0].dtype)
