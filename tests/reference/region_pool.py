"""Region pooling sample by sample, in float64."""

import math

import numpy as np
import torch


def _corners(position, size):
    """The two (pixel, weight) pairs that interpolate a position on the map."""
    position = min(max(position, 0), size - 1)
    low = math.floor(position)
    return [(low, 1 - (position - low)), (min(low + 1, size - 1), position - low)]


def _terms(image, y, x):
    """weight * value at a sample's four corners. A corner of no weight gives 0."""
    _, height, width = image.shape
    return [
        wy * wx * image[:, row, column] if wy * wx else np.zeros(len(image))
        for row, wy in _corners(y, height)
        for column, wx in _corners(x, width)
    ]


def _pool(input, rois, size, pool_bin):
    features = input.detach().cpu().double().numpy()
    result = np.zeros((len(rois), features.shape[1], *size))
    with np.errstate(invalid="ignore"):
        for k, (image, *box) in enumerate(rois.tolist()):
            for i, j in np.ndindex(size):
                result[k, :, i, j] = pool_bin(features[int(image)], box, i, j)
    return torch.from_numpy(result)


def roi_align(input, rois, size, spatial_scale=1.0, sampling_ratio=-1, aligned=False, mode="avg"):
    def samples(start, end, bins, index):
        start, end = (v * spatial_scale - 0.5 * aligned for v in (start, end))
        step = (end - start if aligned else max(end - start, 1)) / bins
        count = sampling_ratio if sampling_ratio > 0 else math.ceil(step)
        return [start + (index + (i + 0.5) / count) * step for i in range(count)]

    def pool_bin(image, box, i, j):
        channels, height, width = image.shape
        terms = [
            _terms(image, y, x)
            if -1 <= y <= height and -1 <= x <= width
            else np.zeros((4, channels))
            for y in samples(box[1], box[3], size[0], i)
            for x in samples(box[0], box[2], size[1], j)
        ]
        if not terms:
            return 0
        if mode == "onnx_max":
            return np.max(terms, (0, 1))
        return (np.mean if mode == "avg" else np.max)(np.sum(terms, 1), 0)

    return _pool(input, rois, size, pool_bin)


def roi_pool(input, rois, size, spatial_scale=1.0, mode="max"):
    """Mode "max" has exact bin edges, which equal torchvision's for boxes under 57 pixels."""

    def pixels(start, end, bins, index):
        start, end = (
            int(math.copysign(math.floor(abs(v * spatial_scale) + 0.5), v)) for v in (start, end)
        )
        length = max(end - start + 1, 1)
        first, last = index * length // bins, -(-(index + 1) * length // bins)
        return slice(max(start + first, 0), max(start + last, 0))

    def largest(image, box, i, j):
        window = image[:, pixels(box[1], box[3], size[0], i), pixels(box[0], box[2], size[1], j)]
        return window.max((1, 2)) if window.size else 0

    def position(start, end, bins, index, extent):
        share = index / (bins - 1) if bins > 1 else 0.5
        return (start * (1 - share) + end * share) * (extent - 1)

    def sample(image, box, i, j):
        _, height, width = image.shape
        y = position(box[1], box[3], size[0], i, height)
        x = position(box[0], box[2], size[1], j, width)
        return sum(_terms(image, y, x)) if 0 <= y <= height - 1 and 0 <= x <= width - 1 else 0

    return _pool(input, rois, size, largest if mode == "max" else sample)
