"""The sentences of docs/rules.md that differ between operators."""

import pytest
import torch

import torch_ops
from tests.helpers import INF, NAN, assert_equal
from torch_ops._errors import raise_with_true_type

GOOD = torch.tensor([[0.0, 0, 4, 4]])
each_broken_box = pytest.mark.parametrize(
    "broken", [[NAN, 0, 4, 4], [0, 0, INF, 4], [-INF, 0, 4, NAN]]
)


@each_broken_box
def test_a_broken_box_fills_its_own_row_of_an_image_result(backend, broken):
    boxes, ones = torch.cat([GOOD, torch.tensor([broken])]), torch.ones(2, 1, 6, 6)
    for call in (
        lambda boxes: backend.roi_align(ones, [boxes], 2),
        lambda boxes: backend.roi_pool(ones, [boxes], 2),
        lambda boxes: backend.multiscale_roi_align([ones, ones], [boxes], 2, [1, 0.5]),
        lambda boxes: backend.resized_crops(ones, [boxes], 2),
        lambda boxes: backend.paste_masks(ones[: len(boxes)], boxes, 5),
    ):
        assert_equal(call(boxes), torch.cat([call(GOOD), call(GOOD) * NAN]))
    assert not backend.resized_crops(ones.byte(), [boxes], 2, dtype=torch.uint8)[1].any()
    assert not backend.paste_masks(ones, boxes, 5, -1.0)[1].any()


@each_broken_box
def test_a_broken_box_overlaps_nothing(backend, broken):
    boxes = torch.cat([torch.tensor([broken] * 2), GOOD])
    assert not (backend.box_iou(boxes[:2], boxes) > 0).any()
    assert backend.nms(boxes, torch.zeros(3), 0.0).tolist() == [0, 1, 2]
    assert backend.batched_nms(boxes, torch.zeros(3), torch.zeros(3), 0.0).tolist() == [0, 1, 2]
    assert backend.match_boxes(boxes, boxes, 0.5, 0.1, True).tolist() == [-1, -1, 2]
    outputs = torch.zeros(1, 3, 1, 1), torch.zeros(1, 12, 1, 1), boxes, [(9, 9)]
    rois, _ = backend.generate_proposals(*outputs, post_nms_top_n=2)
    assert rois.tolist() == [[0, 0, 0, 4, 4], [-1, 0, 0, 0, 0]]
    assert_equal(backend.grid_anchors(boxes, 1, 8), boxes)


def test_an_empty_list_made_into_a_tensor_is_no_boxes_anywhere(backend):
    none, image = torch.tensor([]), torch.ones(1, 1, 4, 4)
    assert backend.grid_anchors(none, 2, 8).shape == (0, 4)
    assert backend.paste_masks(image[:0], none, 3).shape == (0, 1, 3, 3)
    assert backend.resized_crops(image, none, 3).shape == (0, 1, 3, 3)


@pytest.mark.parametrize(
    ("dtype", "value"),
    [
        (torch.float8_e4m3fn, 1000),
        (torch.float8_e4m3fn, INF),
        (torch.float8_e5m2, 1e9),
        (torch.bits8, 1),
        (torch.uint4, NAN),
    ],
)
def test_a_value_that_a_rare_type_cannot_hold_is_refused_quietly(dtype, value, capfd):
    bits = torch.ones(1, 1, 2, dtype=torch.uint8)
    assert torch_ops.deconv_upsample(bits.view(dtype), 2).view(torch.uint8).tolist() == [
        [[1, 0, 1]]
    ]
    with pytest.raises(ValueError, match=r"^deconv_upsample: value must be"):
        torch_ops.deconv_upsample(bits.view(dtype), 2, 0, value)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("dtype", [torch.qint8, torch.bits8, torch.int32, torch.float8_e5m2])
def test_an_unsuitable_dtype_is_refused(dtype):
    with pytest.raises(ValueError, match=r"^resized_crops: dtype must be"):
        torch_ops.resized_crops(torch.ones(1, 1, 4, 4), [GOOD], 2, dtype=dtype)


def test_faults_of_the_gpu_are_not_blamed_on_the_arguments():
    with pytest.raises(torch.OutOfMemoryError, match=r"CUDA out of memory\."):
        raise_with_true_type("nms", RuntimeError("nms: CUDA out of memory. On cuda:0, cannot sort"))
    for fault in "CUDA error: launch failed", "cannot sort 9 scores on cuda:0: device lost":
        assert raise_with_true_type("nms", RuntimeError(f"nms: {fault}")) is None
