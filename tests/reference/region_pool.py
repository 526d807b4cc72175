"""Region pooling sample by sample, in float64."""

import cmath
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


def _samples(start, length, bins, index, sampling_ratio):
    step = length / bins
    count = sampling_ratio if sampling_ratio > 0 else math.ceil(step)
    return [start + (index + (i + 0.5) / count) * step for i in range(count)]


def _rounded(value):
    return int(math.copysign(math.floor(abs(value) + 0.5), value))


def roi_align(input, rois, size, spatial_scale=1.0, sampling_ratio=-1, aligned=False, mode="avg"):
    def samples(start, end, bins, index):
        start, end = (v * spatial_scale - 0.5 * aligned for v in (start, end))
        length = end - start if aligned else max(end - start, 1)
        return _samples(start, length, bins, index, sampling_ratio)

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
        start, end = (_rounded(v * spatial_scale) for v in (start, end))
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


def roi_align_rotated(input, rois, size, spatial_scale=1.0, sampling_ratio=-1):
    def pool_bin(image, box, i, j):
        _, height, width = image.shape
        x, y, w, h = (each * spatial_scale for each in box[:4])
        # With y down, counter-clockwise is the negative sense of the complex plane.
        turn = cmath.rect(1, -math.radians(box[4] % 360))
        points = [
            complex(x - 0.5, y - 0.5) + complex(u, v) * turn
            for v in _samples(-h / 2, h, size[0], i, sampling_ratio)
            for u in _samples(-w / 2, w, size[1], j, sampling_ratio)
        ]
        on_map = (each for each in points if -1 <= each.imag <= height and -1 <= each.real <= width)
        return sum(sum(_terms(image, each.imag, each.real)) for each in on_map) / (len(points) or 1)

    return _pool(input, rois, size, pool_bin)


def _own_channels(pooled):
    """Of `[K, C, height, width]`, the channels that belong to each bin."""
    by_bin = pooled.flatten(2).unflatten(1, (-1, pooled.shape[2:].numel()))
    return by_bin.diagonal(dim1=2, dim2=3).unflatten(2, pooled.shape[2:])


def ps_roi_align(input, rois, size, spatial_scale=1.0, sampling_ratio=-1):
    return _own_channels(roi_align(input, rois, size, spatial_scale, sampling_ratio, aligned=True))


def ps_roi_pool(input, rois, size, spatial_scale=1.0):
    """With exact bin edges, as `roi_pool`."""

    def pixels(start, end, bins, index, extent):
        start, end = (_rounded(v * spatial_scale) for v in (start, end))
        length = max(end - start, 1)
        edges = index * length // bins, -(-(index + 1) * length // bins)
        return slice(*(min(max(start + each, 0), extent - 1) for each in edges))

    def mean(image, box, i, j):
        rows = pixels(box[1], box[3], size[0], i, image.shape[1])
        window = image[:, rows, pixels(box[0], box[2], size[1], j, image.shape[2])]
        return window.mean((1, 2)) if window.size else 0

    return _own_channels(_pool(input, rois, size, mean))
