"""Calls of the images family for the ONNX tests, with sizes that vary and awkward boxes."""

import torch

import torch_ops
from tests.helpers import INF, NAN, random_boxes, random_rois
from tests.operators.images import SAMPLES
from tests.operators.sample import Sample


def awkward_boxes(count):
    boxes = random_boxes(count, 30, 40, margin=9)
    boxes[1::6], boxes[2::6, 3], boxes[3::12, 0] = boxes[1::6].roll(2, 1), NAN, -INF
    boxes[4::12] += 100
    return boxes


def on_an_image(count):
    """Masks, their boxes, and something as long as the image is high."""
    return torch.rand(count, 2, 6, 7), awkward_boxes(count), torch.ones(20 + count)


def photos_and_rois(count):
    images = torch.randint(256, (2, 3, 30, 40), dtype=torch.uint8)
    rois = random_rois(count, images.shape)
    rois[:, 1:], rois[5::6, 0] = awkward_boxes(count), -1
    rois[9::12, 1:] = torch.tensor([-1e9, 3, 1e9, 1e35])
    return images, rois


def letterbox(images, rois):
    options = {"fill": [9, 114, 200], "mean": 0.5, "dtype": torch.float16}
    return torch_ops.resize_batch(images, (64, rois.shape[0] + 17), center=True, **options)


def crop(images, rois):
    size = rois.shape[0] + 1, 5
    return (
        torch_ops.resized_crops(images, rois, size, [0.1, 0.2, 0.3], antialias=False),
        torch_ops.resized_crops(images, [rois[:, 1:]], 3),
    )


def paste(masks, boxes, sized):
    size = sized.shape[0], 33
    return (
        torch_ops.paste_masks(masks[:, :1], boxes, size),
        torch_ops.paste_masks(masks[:, 1:].double(), boxes.double(), size, 0.5),
    )


def resize(masks, boxes, sized):
    size, first = (sized.shape[0], 33), masks[:, 0]
    return (
        torch_ops.resize_masks(first, size, threshold=0.5, boxes=boxes),
        torch_ops.resize_masks(first.double(), size, threshold=0.5),
        torch_ops.resize_masks(first, (first.shape[0], 0)),
        torch_ops.resize_masks(first > 0.5, size, "nearest", boxes=boxes),
        torch_ops.resize_masks((first * 256).byte(), size, "nearest", boxes=boxes),
    )


def find_among_the_kept(maps, boxes, _):
    """Their number depends on the data."""
    kept = (maps[:, 0, 0, 0] > 0.2).nonzero()[:, 0]
    return torch_ops.heatmaps_to_keypoints(maps[kept], boxes[kept] * 3)


ONNX_CASES = {
    "letterbox": SAMPLES["resize_batch letterbox"],
    "transform": SAMPLES["resize_batch sized"],
    "canvas of any size": Sample("resize_batch", letterbox, photos_and_rois),
    "crops of a list": SAMPLES["resized_crops"],
    "crops": Sample("resized_crops", crop, photos_and_rois),
    "paste": Sample("paste_masks", paste, on_an_image),
    "masks": Sample("resize_masks", resize, on_an_image),
    "keypoints": Sample("heatmaps_to_keypoints", find_among_the_kept, on_an_image),
}
