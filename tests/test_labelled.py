"""torchvision's `tv_tensors`."""

import pytest
import torch
from torch.utils._pytree import tree_leaves
from torchvision import tv_tensors
from torchvision.ops import box_convert

import torch_ops as ops
from tests.helpers import assert_equal

torch.manual_seed(0)
PIXELS = torch.randint(256, (1, 3, 200, 200), dtype=torch.uint8)
MAP, SCORES = PIXELS.float(), torch.tensor([0.5, 0.9, 0.7])
CORNERS = torch.tensor([[20.0, 30, 90, 100], [24, 30, 94, 110], [150, 160, 280, 270]])
HEAD = SCORES.view(1, 3, 1, 1), torch.zeros(1, 12, 1, 1)
USES = {
    "roi_align": lambda boxes: ops.roi_align(tv_tensors.Mask(PIXELS > 128), [boxes], 3),
    "roi_pool": lambda boxes: ops.roi_pool(MAP, boxes, 3, batch_indices=torch.zeros(3)),
    "multiscale_roi_align": lambda boxes: ops.multiscale_roi_align([MAP], [boxes], 3, [1]),
    "pooler": lambda boxes: ops.MultiScaleRoIAlign(["0"], 3, 2)({"0": MAP}, [boxes], [(200, 200)]),
    "resized_crops": lambda boxes: ops.resized_crops(tv_tensors.Image(PIXELS), [boxes], 3),
    "paste_masks": lambda boxes: ops.paste_masks(MAP.transpose(0, 1), boxes, 200),
    "nms": lambda boxes: ops.nms(boxes, SCORES, 0.7),
    "batched_nms": lambda boxes: ops.batched_nms(boxes, SCORES, torch.zeros(3), 0.7),
    "box_iou": lambda boxes: ops.box_iou(CORNERS, boxes),
    "generalized_box_iou": lambda boxes: ops.generalized_box_iou(CORNERS, boxes),
    "soft_nms": lambda boxes: ops.soft_nms(boxes, SCORES),
    "match_boxes": lambda boxes: ops.match_boxes(boxes, CORNERS, 0.9, 0.9),
    "grid_anchors": lambda boxes: ops.grid_anchors(boxes, 2, 8).float(),
    "generate_proposals": lambda boxes: ops.generate_proposals(*HEAD, boxes, [(200, 200)])[
        0
    ].float(),
}


def labelled(format, dtype=torch.float32):
    boxes = box_convert(CORNERS, "xyxy", format.lower()).to(dtype)
    return tv_tensors.BoundingBoxes(boxes, format=format, canvas_size=(200, 200))


@pytest.mark.parametrize("name", USES)
@pytest.mark.parametrize("format", ["XYXY", "XYWH", "CXCYWH"])
def test_boxes_are_read_in_their_own_format(name, format):
    use = USES[name]
    # The corners do not fit uint8, although the sizes do.
    for dtype in [torch.float32] + [torch.int64, torch.uint8] * (format != "XYXY"):
        result = use(labelled(format, dtype))
        assert {type(each) for each in tree_leaves(result)} == {torch.Tensor}
        # The boxes family computes wide integers in float64.
        is_wide = dtype == torch.int64 and hasattr(ops.boxes, name)
        assert_equal(result, use(CORNERS.long() if is_wide else CORNERS))


@pytest.mark.parametrize("name", ["nms", "box_iou", "paste_masks"])
def test_compile_reads_the_format_too(name):
    torch.compiler.reset()
    compiled = torch.compile(USES[name], backend="eager", fullgraph=True)
    for format in "XYXY", "XYWH", "CXCYWH":
        assert_equal(compiled(labelled(format)), USES[name](CORNERS))


# The IoU and matching above also get upright boxes, which rotated ones cannot be compared with.
@pytest.mark.parametrize("name", [name for name in USES if not name.endswith("nms")])
@pytest.mark.parametrize(("format", "columns"), [("XYWHR", 5), ("CXCYWHR", 5), ("XYXYXYXY", 8)])
def test_rotated_boxes_are_refused(name, format, columns):
    rotated = tv_tensors.BoundingBoxes(torch.zeros(3, columns), format=format, canvas_size=(9, 9))
    with pytest.raises(ValueError, match=f"must be upright boxes; got BoundingBoxes in {format}"):
        USES[name](rotated)


TURNED = torch.tensor([[50.0, 60, 70, 20, 30], [54, 60, 70, 24, 35], [150, 160, 80, 70, -100]])
ROTATED = ["CXCYWHR", "XYWHR", "XYXYXYXY"]
TAKE_FMT = {
    "nms": lambda boxes, _, **fmt: ops.nms(boxes, SCORES, 0.5, **fmt),
    "batched_nms": lambda boxes, _, **fmt: ops.batched_nms(boxes, SCORES, SCORES * 0, 0.5, **fmt),
    "soft_nms": lambda boxes, _, **fmt: ops.soft_nms(boxes, SCORES, **fmt),
    "box_iou": lambda boxes, other, **fmt: ops.box_iou(boxes, other, **fmt),
    "match_boxes": lambda boxes, other, **fmt: ops.match_boxes(boxes, other, 0.9, 0.9, **fmt),
}
each_with_fmt = pytest.mark.parametrize("use", TAKE_FMT.values(), ids=TAKE_FMT)


def turned(format):
    boxes = box_convert(TURNED, "cxcywhr", format.lower())
    return tv_tensors.BoundingBoxes(boxes, format=format, canvas_size=(200, 200))


@each_with_fmt
@pytest.mark.parametrize("format", ROTATED)
def test_rotated_boxes_are_read_in_their_own_format(use, format):
    expected, boxes = use(TURNED, TURNED, fmt="cxcywhr"), turned(format)
    results = [use(boxes, turned(other)) for other in ROTATED]
    results += [use(boxes, boxes.as_subclass(torch.Tensor), fmt=format.lower())]
    assert {type(each) for each in tree_leaves(results)} == {torch.Tensor}
    torch.testing.assert_close(results, [expected] * 4)


@pytest.mark.parametrize("name", ["nms", "box_iou"])
def test_compile_reads_rotated_formats_too(name):
    torch.compiler.reset()
    compiled = torch.compile(TAKE_FMT[name], backend="eager", fullgraph=True)
    for format in ROTATED:
        boxes = turned(format), turned("XYWHR")
        assert_equal(compiled(*boxes), TAKE_FMT[name](*boxes))


@each_with_fmt
def test_fmt_may_repeat_the_label_but_not_contradict_it(use):
    boxes = labelled("XYWH")
    assert_equal(use(boxes, boxes.as_subclass(torch.Tensor), fmt="xywh"), use(CORNERS, CORNERS))
    for boxes, fmt in (labelled("XYXY"), "xywh"), (turned("XYWHR"), "cxcywhr"):
        with pytest.raises(ValueError, match=f"fmt is '{fmt}', but .* in {boxes.format.name}"):
            use(boxes, boxes, fmt=fmt)


def test_large_integer_boxes_keep_their_half_pixels():
    centred = torch.tensor([[10**9, 5, 3, 2], [10**9 + 1, 5, 3, 2]])
    boxes = tv_tensors.BoundingBoxes(centred, format="CXCYWH", canvas_size=(9, 9))
    assert_equal(ops.box_iou(boxes, boxes)[0], torch.tensor([1, 0.5]))
