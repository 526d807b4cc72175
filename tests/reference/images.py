"""Resampling as a product of weight matrices, in float64."""

import math

import torch


def _weights(start, end, count, size, antialias):
    step = (end - start) / count
    pixels = torch.arange(math.floor(start), math.ceil(end))
    centres = start + step * (torch.arange(count, dtype=torch.float64) + 0.5)
    distances = (pixels + 0.5 - centres[:, None]).abs() / (max(step, 1) if antialias else 1)
    weights = (1 - distances).clamp(min=0)
    return weights / weights.sum(1, keepdim=True) @ (pixels[:, None] == torch.arange(size)).double()


def resized_crops(images, rois, size, antialias=True):
    crops = []
    for index, x1, y1, x2, y2 in rois.tolist():
        image = images[int(index)].double()
        rows = _weights(y1, y2, size[0], image.shape[1], antialias)
        crops.append(rows @ image @ _weights(x1, x2, size[1], image.shape[2], antialias).T)
    return torch.stack(crops)
