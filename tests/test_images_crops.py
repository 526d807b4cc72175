"""resized_crops."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchvision.transforms.v2 import functional as transforms

from tests.helpers import FLOATS, LAYOUTS, NAN, assert_equal, assert_rounded, random_rois
from tests.reference import images as reference

MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
PIXELS = torch.full((1, 3, 8, 8), 255, dtype=torch.uint8)
ROIS = torch.tensor([[0, 1, 1, 5, 5]])


@pytest.mark.parametrize("name", ["astronaut", "coffee", "camera"])
@pytest.mark.parametrize("antialias", [True, False])
def test_photos_are_within_a_grey_level_of_torchvision(backend, name, antialias):
    photo = torch.from_numpy(getattr(pytest.importorskip("skimage.data"), name)())
    photo = photo.permute(2, 0, 1) if photo.dim() == 3 else photo[None]
    boxes = torch.tensor(
        [[0, 0, 512, 400], [100, 50, 131, 90], [-30, 300, 200, 600], [7, 9, 8, 209]]
    )
    expected = torch.stack(
        [
            transforms.resized_crop(photo, y1, x1, y2 - y1, x2 - x1, [48, 64], antialias=antialias)
            for x1, y1, x2, y2 in boxes.tolist()
        ]
    )
    for image in (photo, photo.contiguous()):
        result = backend.resized_crops(
            [image], [boxes], (48, 64), antialias=antialias, dtype=torch.uint8
        )
        assert result.dtype == torch.uint8
        assert (result.int() - expected).abs().max() <= 1


@given(
    shape=st.tuples(
        st.integers(1, 2),
        st.sampled_from([1, 2, 3, 4, 9, 20]),
        st.integers(1, 40),
        st.integers(1, 50),
    ),
    size=st.tuples(st.integers(1, 40), st.integers(1, 20)),
    source=st.sampled_from([torch.uint8, *FLOATS]),
    dtype=st.sampled_from(FLOATS),
    layout=st.sampled_from(
        ["contiguous", "channels_last", "channels_last", "cropped_channels_last"]
    ),
    antialias=st.booleans(),
    channels_last=st.booleans(),
)
def test_any_shape_matches_the_reference(
    backend, shape, size, source, dtype, layout, antialias, channels_last
):
    full_scale = 255 if source == torch.uint8 else 1
    images = LAYOUTS[layout]((torch.rand(shape) * full_scale).to(source))
    rois = random_rois(4, shape, margin=4)
    mean, std = torch.rand(shape[1], 1, 1).double(), torch.rand(shape[1], 1, 1).double() + 0.5
    options = mean.flatten().tolist(), std.flatten().tolist(), antialias, dtype, channels_last
    result = backend.resized_crops(images, rois, size, *options)
    assert result.dtype == dtype
    assert result.is_contiguous(
        memory_format=torch.channels_last if channels_last else torch.contiguous_format
    )
    expected = (reference.resized_crops(images, rois, size, antialias) / full_scale - mean) / std
    # Sums are in float32 unless the images are float64.
    assert_rounded(result.float() if dtype == torch.float64 != source else result, expected)


@given(
    shape=st.tuples(st.integers(1, 2), st.integers(1, 4), st.integers(1, 40), st.integers(1, 120)),
    size=st.tuples(st.integers(8, 30), st.integers(32, 70)),
    margin=st.sampled_from([0, 0, 30]),
    flags=st.tuples(*[st.booleans()] * 3),
    layout=st.sampled_from(list(LAYOUTS)),
)
def test_large_crops_of_pixels_match_the_reference(backend, shape, size, margin, flags, layout):
    antialias, channels_last, are_whole = flags
    images, rois = torch.randint(256, shape, dtype=torch.uint8), random_rois(4, shape, margin)
    rois[0, 1:] = torch.tensor([0, 0, *size[::-1]])
    if are_whole:
        rois[:, 1:3], rois[:, 3:] = rois[:, 1:3].floor(), rois[:, 3:].ceil()
    options = {"antialias": antialias, "channels_last": channels_last}
    result = backend.resized_crops(LAYOUTS[layout](images), rois, size, **options)
    assert_rounded(result, reference.resized_crops(images, rois, size, antialias) / 255)
    assert_equal(
        result[1:], backend.resized_crops(list(images), rois[1:], size, antialias=antialias)
    )


@pytest.mark.parametrize("antialias", [True, False])
@pytest.mark.parametrize("height", [8, 33])
def test_pixels_that_keep_their_width_match_the_reference(backend, antialias, height):
    images = LAYOUTS["channels_last"](torch.randint(256, (1, 4, 30, 140), dtype=torch.uint8))
    spans = [(0, 30), (2.5, 9), (-9, 12), (20, 70), (40, 50), (-400, 400), (9, 3)]
    rois = torch.tensor([[0, 5, top, 135, bottom] for top, bottom in spans])
    for each in images, images[:, :3]:
        options = {"antialias": antialias, "dtype": torch.uint8}
        result = backend.resized_crops(each, rois, (height, 130), **options)
        expected = reference.resized_crops(each, rois[:-1], (height, 130), antialias)
        assert not result[-1].any()
        assert (result[:-1] - expected).abs().max() < 0.5 + 30 / 256  # 30 taps at most


def test_many_images_of_different_sizes(backend):
    images = [torch.rand(3, 5 + i % 7, 30 - i % 11) for i in range(60)]
    images[1] = images[1].permute(1, 2, 0).contiguous().permute(2, 0, 1)
    rois = random_rois(60, (60, 3, 8, 20))
    assert_rounded(
        backend.resized_crops(images, rois, 9), reference.resized_crops(images, rois, (9, 9))
    )
    rois[:, 0] = torch.arange(60)
    assert_equal(
        backend.resized_crops(images, rois[:, 1:].split(1), 9),
        backend.resized_crops(images, rois, 9),
    )


@pytest.mark.parametrize("size", [2, 32])
def test_padding_broken_empty_and_huge_boxes(backend, size):
    rois = torch.tensor(
        [
            [0, 1, 1, 5, 5],
            [-1, 1, 1, 5, 5],
            [0, NAN, 1, 5, 5],
            [0, 5, 1, 5, 5],
            [0, 5, 5, 1, 1],
            [0, -1e9, 0, 1e30, 1e9],
        ]
    )
    normalised = backend.resized_crops(PIXELS, rois, size, [0.25], [0.5])
    assert_rounded(
        normalised,
        torch.tensor([1.5, 0, NAN, -0.5, -0.5, -0.5]).view(6, 1, 1, 1).expand(6, 3, size, size),
    )
    pixels = backend.resized_crops(PIXELS, rois, size + 7, dtype=torch.uint8)
    assert [row.unique().tolist() for row in pixels] == [[255]] + [[0]] * 5


@pytest.mark.parametrize("antialias", [True, False])
def test_pixels_and_floats_agree_on_any_box(backend, antialias):
    corners = torch.tensor([-3e38, -1e9, -70, -0.5, 0, 1e-30, 3.25, 3.5, 19, 20, 21, 2e7, 1e30])
    boxes = [corners[torch.randint(len(corners), (150, 4))]]
    image = torch.randint(256, (1, 2, 20, 20), dtype=torch.uint8)
    assert_rounded(
        backend.resized_crops(image, boxes, (8, 32), antialias=antialias),
        backend.resized_crops(image / 255, boxes, (8, 32), antialias=antialias),
    )


def test_mean_and_std_in_any_sequence(backend):
    expected = backend.resized_crops(PIXELS, ROIS, 2, MEAN, STD)
    assert_rounded(backend.resized_crops(PIXELS, ROIS, 2, tuple(MEAN), torch.tensor(STD)), expected)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"mean": MEAN[:2]}, "mean must hold one value, or 3, one per channel; got 2"),
        ({"std": [1, 0, 1]}, "std must not be zero"),
        ({"std": [NAN]}, "std must be finite"),
        ({"mean": MEAN, "dtype": torch.uint8}, "mean and std need a floating dtype"),
        ({"dtype": torch.int32}, "dtype must be floating.*got int32"),
        ({"images": PIXELS.float(), "dtype": torch.uint8}, "uint8 for uint8 images"),
        ({"images": PIXELS.long()}, "images must be uint8 or floating"),
        ({"images": PIXELS[0]}, "images must be 4-D"),
        ({"images": [PIXELS]}, r"list of \[C, H, W\]"),
        ({"images": []}, "at least one image"),
        ({"images": [PIXELS[0], PIXELS[0, :1]]}, "1 of uint8 in image 1"),
        ({"images": [PIXELS[0], PIXELS[0, :, :0]]}, "empty map"),
        ({"boxes": ROIS[:, 1:]}, r"\[K, 5\] or a list of \[L, 4\]; got \[1, 4\]"),
    ],
)
def test_a_wrong_argument_is_named(backend, change, message):
    with pytest.raises(ValueError, match=f"^resized_crops: .*{message}"):
        backend.resized_crops(**{"images": PIXELS, "boxes": ROIS, "output_size": 2} | change)
