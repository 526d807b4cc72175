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


def resize_batch(images, canvas, sizes=None, center=False, fill=0.0, antialias=False):
    """Before any normalisation."""
    batch = torch.zeros(len(images), len(images[0]), *canvas, dtype=torch.float64)
    batch += torch.tensor(fill, dtype=torch.float64).view(-1, 1, 1)
    placements = []
    for index, image in enumerate(images):
        _, height, width = image.shape
        ratio = min(canvas[0] / height, canvas[1] / width)
        fitted = [max(round(side * ratio), 1) for side in (height, width)]
        size = sizes[index] if sizes else fitted
        top, left = ((canvas[axis] - size[axis]) // 2 * center for axis in (0, 1))
        whole = torch.tensor([[0, 0, 0, width, height]])
        resized = resized_crops([image], whole, size, antialias)[0]
        batch[index, :, top : top + size[0], left : left + size[1]] = resized
        placements.append([left, top, left + size[1], top + size[0]])
    return batch, torch.tensor(placements, dtype=torch.float32)


def inside_boxes(boxes, size):
    """`[K, height, width]`, bool."""
    x1, y1, x2, y2 = boxes.double().T[:, :, None, None]
    rows, columns = torch.arange(size[0])[:, None], torch.arange(size[1])
    return (x1 <= columns) & (columns < x2) & (y1 <= rows) & (rows < y2)


def _cubic_weights(count, size):
    centres = (torch.arange(count, dtype=torch.float64) + 0.5) * size / count - 0.5
    pixels = torch.arange(-2, size + 2)
    d = (pixels - centres[:, None]).abs()
    near, far = 1.25 * d**3 - 2.25 * d**2 + 1, -0.75 * (d - 1) * (d - 2) ** 2
    weights = torch.where(d < 1, near, far * (d < 2))
    return weights @ (pixels.clamp(0, size - 1)[:, None] == torch.arange(size)).double()


def bicubic(maps, size):
    rows, columns = map(_cubic_weights, size, maps.shape[-2:])
    return rows @ maps.double() @ columns.T
