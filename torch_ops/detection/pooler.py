"""torchvision's multi-scale pooler on `multiscale_roi_align`."""

import torch
from torch import Tensor
from torchvision.ops import poolers
from torchvision.ops.poolers import LevelMapper
from torchvision.ops.poolers import MultiScaleRoIAlign as TorchvisionsPooler

from torch_ops._arguments import pair
from torch_ops._call import call
from torch_ops._labelled import unlabelled
from torch_ops.detection._exporting import may_lack_the_translation_table
from torch_ops.detection._levels import (
    fill_gaps,
    infer_scale,
    level_of,
    pool_by_torchvision,
)
from torch_ops.detection._stage import Stage, needs_torchvision, replaced


def _maps_in_use(count: int, scales: list[float], mapper: LevelMapper) -> int:
    """How many maps torchvision reads, or 0 if it may not read the nearest to each box's level."""
    levels = 1 if count == 1 else mapper.k_max - mapper.k_min + 1
    if levels < 1 or levels > min(count, len(scales)) or mapper.eps != 1e-6:
        return 0
    is_regular = [scales[index] == 2.0 ** -(mapper.k_min + index) for index in range(levels)]
    return levels if levels == 1 or all(is_regular) else 0


class MultiScaleRoIAlign(TorchvisionsPooler, Stage):
    """A drop-in for torchvision's. Unless they have been set, it infers the scales on every call.

    Its gradient is torchvision's.
    """

    def _customisation(self) -> str | None:
        mapper = LevelMapper if self.map_levels is None else self.map_levels
        return (
            replaced(TorchvisionsPooler, "forward")
            or replaced(poolers, "_setup_scales", "_infer_scale", "initLevelMapper", "box_area")
            or replaced(poolers, "_multiscale_roi_align", "_convert_to_roi_format", "roi_align")
            or replaced(poolers.LevelMapper, "__init__", "__call__")
            or replaced(mapper, "__call__")
        )

    def forward(
        self, x: dict[str, Tensor], boxes: list[Tensor], image_shapes: list[tuple[int, int]]
    ) -> Tensor:
        features = poolers._filter_input(x, self.featmap_names)
        if len(features) == 0 or len(image_shapes) == 0:
            raise ValueError(
                "MultiScaleRoIAlign: needs image_shapes and a map named in featmap_names, "
                f"{self.featmap_names}; got {len(image_shapes)} shapes and maps {list(x.keys())}"
            )
        # In training backward is sure to follow, and it would repeat torchvision's forward.
        is_ours = not (
            self.training
            and torch.is_grad_enabled()
            and any([level.requires_grad for level in features])
        )
        if not torch.jit.is_scripting():
            boxes = [unlabelled("MultiScaleRoIAlign", "boxes", each) for each in boxes]
            if self._customisation():
                if not torch.is_autocast_enabled(features[0].device.type):
                    boxes = [each.to(features[0].dtype) for each in boxes]
                return super().forward(x, boxes, image_shapes)
            is_ours &= not needs_torchvision(features[0]) and not may_lack_the_translation_table()

        scales, mapper, rises = self.scales, self.map_levels, False
        if scales is None or mapper is None:
            scales = [infer_scale(level, image_shapes) for level in features]
            finest, coarsest = level_of(scales[0]), level_of(scales[-1])
            mapper = LevelMapper(finest, coarsest, self.canonical_scale, self.canonical_level)
            rises = all([scales[i] > scales[i + 1] for i in range(len(scales) - 1)])
        count = len(features) if rises else _maps_in_use(len(features), scales, mapper)
        size = pair("MultiScaleRoIAlign", "output_size", self.output_size)
        if is_ours and 1 <= count <= 8 and self.sampling_ratio <= 1024:
            return self._pool(features[:count], boxes, size, scales[:count], mapper)
        if rises:
            features, scales = fill_gaps(features, scales)
        return pool_by_torchvision(features, boxes, size, self.sampling_ratio, scales, mapper)

    def _pool(
        self,
        features: list[Tensor],
        boxes: list[Tensor],
        size: tuple[int, int],
        scales: list[float],
        mapper: LevelMapper,
    ) -> Tensor:
        # Under autocast, levels can differ in type.
        widest = features[0].dtype
        for level in features:
            widest = torch.promote_types(widest, level.dtype)
        arguments = (
            [level.to(widest) for level in features],
            [each.detach() for each in boxes],
            True,  # boxes_per_image
            size[0],
            size[1],
            list(scales),
            self.sampling_ratio,
            False,  # aligned
            float(mapper.s0),
            float(mapper.lvl0),
            False,  # channels_last
            True,  # torchvision_backward
        )
        if not torch.jit.is_scripting():
            return call("multiscale_roi_align", arguments).to(features[0].dtype)
        return torch.ops.torch_ops.multiscale_roi_align(*arguments).to(features[0].dtype)
