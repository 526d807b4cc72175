"""Results past 2^31 elements on a GPU, and running out of its memory."""

import pytest
import torch

import torch_ops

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


def test_a_full_gpu_raises_torchs_own_error(backend):
    base = torch.ones(1000, 4, device="cuda")
    with pytest.raises(torch.OutOfMemoryError, match=r"^grid_anchors: CUDA out of memory\."):
        torch_ops.grid_anchors(base, 2**16, 1)
    assert torch_ops.grid_anchors(base, 1, 1).equal(base)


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
