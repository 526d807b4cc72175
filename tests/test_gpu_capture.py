"""CUDA graphs of the calls that start from Python numbers."""

from functools import partial

import pytest
import torch
from torchvision.models.detection.image_list import ImageList

import torch_ops
from tests.helpers import assert_equal, random_boxes

pytestmark = pytest.mark.parametrize("backend", ["gpu"], indirect=True)


def replayed(call):
    call()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = call()
    graph.replay()
    return result


def test_a_list_of_image_sizes(backend):
    outputs = torch.randn(3, 2, 4, 5), torch.randn(3, 8, 4, 5), random_boxes(40, 50, 50)
    outputs, sizes = backend.to_device(outputs), [(30, 40), (30, 20), (45, 40)]
    expected = torch_ops.generate_proposals(*outputs, torch.tensor(sizes).cuda())
    assert_equal(replayed(lambda: torch_ops.generate_proposals(*outputs, sizes)), expected)


def test_a_list_of_image_sizes_for_detections(backend):
    head = backend.to_device((torch.rand(2, 40, 3), random_boxes(80, 50, 50).view(2, 40, 4)))
    detect, sizes = partial(torch_ops.select_detections, *head, None), [(30, 40), (30, 20)]
    assert_equal(replayed(lambda: detect(sizes)), detect(torch.tensor(sizes).cuda()))


def test_more_listed_images_than_one_launch_takes(backend):
    images = [torch.rand(3, 5 + index, 9, device="cuda") for index in range(45)]
    resize = partial(torch_ops.resize_batch, images, 16, fill=0.5, mean=0.4, std=[1, 2, 3])
    assert_equal(replayed(resize), resize())


def test_the_anchor_generator(backend):
    images, features = ImageList(torch.empty(1, 3, 32, 48), [(32, 48)]), torch.empty(1, 1, 4, 6)
    generator, on_gpu = torch_ops.AnchorGenerator(), features.cuda()
    expected = generator(images, [features])
    assert_equal(replayed(lambda: generator(images, [on_gpu]))[0].cpu(), expected[0])
