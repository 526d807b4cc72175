"""Results past 2^31 elements on a GPU, and running out of its memory."""

import pytest
import torch

import torch_ops
from tests.helpers import assert_equal, random_boxes

pytestmark = [pytest.mark.parametrize("backend", ["gpu"], indirect=True), pytest.mark.heavy]

SIDE = 46342  # its square passes 2^31


@pytest.mark.parametrize("side", [SIDE, 46368], ids=["odd rows", "aligned rows"])
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_rearranging(backend, layout, side):
    deep = torch.randint(256, (1, 4, side // 2, side // 2), dtype=torch.uint8, device="cuda")
    deep = deep.contiguous(memory_format=layout)
    wide = torch_ops.depth_to_space(deep, 2)
    assert wide[0, 0, 1::2, ::2].equal(deep[0, 2])
    assert torch_ops.space_to_depth(wide, 2).equal(deep)


def test_upsampling(backend):
    small = torch.randint(8, 256, (1, 1, SIDE // 2, SIDE // 2), dtype=torch.uint8, device="cuda")
    result = torch_ops.deconv_upsample(small, 2, 1, value=7)
    assert result[..., 1::2, 1::2].equal(small)
    result[..., 1::2, 1::2] = 7
    assert result.min() == 7 == result.max()


def test_pasting_and_cropping(backend):
    box = torch.tensor([[SIDE - 40, SIDE - 40, SIDE - 10, SIDE - 10]], device="cuda")
    pasted = torch_ops.paste_masks(torch.ones(1, 1, 28, 28, device="cuda"), box, SIDE, 0.5)
    assert pasted[0, 0, -25, -25]
    assert not pasted[0, 0, :-50].any()
    assert torch_ops.resized_crops(pasted.view(torch.uint8), [box], 3, dtype=torch.uint8).all()


@pytest.mark.parametrize(("channels", "size"), [(1, 1024), (1024, 32)])
def test_pooling(backend, channels, size):
    features = torch.randn(1, channels, 4, 4, dtype=torch.float16, device="cuda")
    box = torch.tensor([[0, 0, 4, 4]], device="cuda")
    pooled = torch_ops.roi_align(features, [box.expand(2**11 + 1, 4)], size)
    assert pooled[-1:].equal(torch_ops.roi_align(features, [box], size))


@pytest.mark.parametrize(("channels", "size"), [(1, 1024), (1024, 32)])
@pytest.mark.parametrize("op", ["roi_align_rotated", "ps_roi_align", "ps_roi_pool"])
def test_the_other_kinds_of_pooling(backend, op, channels, size):
    is_rotated = op == "roi_align_rotated"
    shape = 1, channels * (1 if is_rotated else size * size), 4, 4
    features = torch.randn(shape, dtype=torch.float16, device="cuda")
    box = torch.tensor([[2, 2, 3, 3, 30] if is_rotated else [0, 0, 3, 3]], device="cuda")
    pool = getattr(torch_ops, op)
    pooled = pool(features, [box.expand(2**11 + 1, -1)], size)
    assert pooled[-1:].equal(pool(features, [box], size))


@pytest.mark.parametrize("antialias", [False, True])
def test_resizing_images(backend, antialias):
    image = torch.tensor([[[[0, 1], [2, 3]]]], dtype=torch.uint8, device="cuda")
    large, _ = torch_ops.resize_batch(image, SIDE, antialias=antialias, dtype=torch.uint8)
    assert large[..., :: SIDE - 1, :: SIDE - 1].equal(image)
    small, _ = torch_ops.resize_batch(large, 64, antialias=antialias, dtype=torch.uint8)
    assert small[..., ::63, ::63].equal(image)


@pytest.mark.parametrize("mode", ["bilinear", "nearest"])
def test_resizing_masks(backend, mode):
    box = torch.tensor([[SIDE - 40, SIDE - 40, SIDE, SIDE - 1]], device="cuda")
    masks = torch.ones(1, 2, 2, dtype=torch.bool, device="cuda")
    large = torch_ops.resize_masks(masks, SIDE, mode, boxes=box)
    assert large[0, -41:-1, -41:].sum() == 39 * 40
    assert not large[0, :-40].any()
    assert not large[0, -1].any()


@pytest.mark.parametrize("fmt", ["xyxy", "cxcywhr"])
def test_iou(backend, fmt):
    boxes = random_boxes(SIDE, 900, 900).cuda()
    boxes = boxes if fmt == "xyxy" else torch.cat([boxes / 9, boxes[:, :1]], 1)
    last = torch_ops.box_iou(boxes, boxes, fmt)[-2:]
    assert_equal(last, torch_ops.box_iou(boxes[-2:], boxes, fmt))


def test_detections_and_keypoints_read_that_far(backend):
    scores = torch.zeros(3, 2**20, 1000, dtype=torch.float16, device="cuda")
    scores[2, -1, -1] = 1
    boxes = torch.tensor([0.0, 0, 40, 25], device="cuda")
    found = torch_ops.select_detections(scores, boxes.expand(3, 2**20, 4), max_output=1)
    assert found[3].flatten().tolist() == [-1, -1, 2**20 - 1]
    maps = scores[:, -1:].unflatten(2, (25, 40))
    points, _ = torch_ops.heatmaps_to_keypoints(maps, boxes.expand(3, 4))
    assert points[2].tolist() == [[39.5, 24.5, 1]]


def test_a_full_gpu_raises_torchs_own_error(backend):
    base = torch.ones(1000, 4, device="cuda")
    with pytest.raises(torch.OutOfMemoryError, match=r"^grid_anchors: CUDA out of memory\."):
        torch_ops.grid_anchors(base, 2**16, 1)
    assert torch_ops.grid_anchors(base, 1, 1).equal(base)


def test_so_does_scratch_memory(backend):
    scores = torch.ones(1, device="cuda").expand(2**20, 2**20, 1)
    with pytest.raises(torch.OutOfMemoryError, match=r"^select_detections: CUDA out of memory\."):
        torch_ops.select_detections(scores, scores.expand(-1, -1, 4), max_output=1)


def test_so_does_a_sort_that_does_not_fit(backend):
    count = 2**26
    boxes, scores = (torch.ones(1, device="cuda").expand(size) for size in ((count, 4), count))
    torch.cuda.empty_cache()
    # For the candidates and their keys, but not for their order.
    room = torch.cuda.memory_reserved() + (32 + 6) * count
    torch.cuda.set_per_process_memory_fraction(room / torch.cuda.mem_get_info()[1])
    try:
        with pytest.raises(torch.OutOfMemoryError, match=r"CUDA out of memory\..*cannot sort"):
            torch_ops.nms(boxes, scores, 0.5)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
