"""resize_batch."""

import subprocess
import sys

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torchvision.models.detection.transform import GeneralizedRCNNTransform

import torch_ops
from tests.helpers import FLOATS, INF, LAYOUTS, NAN, assert_equal, assert_rounded
from tests.reference import images as reference

MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
SIZES = st.tuples(st.integers(1, 24), st.integers(1, 70))


def random_images(shape, dtype):
    return (torch.rand(shape) * (256 if dtype == torch.uint8 else 1)).to(dtype)


@given(
    image_sizes=st.lists(SIZES, min_size=1, max_size=3),
    channels=st.sampled_from([1, 2, 3, 3, 4, 6]),
    canvas=SIZES,
    stretches=st.booleans(),
    flags=st.tuples(*[st.booleans()] * 4),
    source=st.sampled_from([torch.uint8, torch.uint8, *FLOATS]),
    dtype=st.sampled_from(FLOATS),
    layout=st.sampled_from(list(LAYOUTS)),
)
def test_any_call_matches_the_reference(
    backend, image_sizes, channels, canvas, stretches, flags, source, dtype, layout
):
    center, antialias, flips, channels_last = flags
    dense = [random_images((channels, *size), source) for size in image_sizes]
    images = [LAYOUTS[layout](each[None])[0] for each in dense]
    sizes = [canvas] * len(images) if stretches else None
    fill, mean, std = (torch.rand(3, channels, dtype=torch.float64) + 1).unbind()
    options = canvas, sizes, center, fill.tolist(), mean.tolist(), std.tolist(), antialias, flips
    batch, placements = backend.resize_batch(images, *options, dtype, channels_last)
    assert batch.dtype == dtype
    assert batch.is_contiguous(
        memory_format=torch.channels_last if channels_last else torch.contiguous_format
    )
    assert_equal(batch, backend.resize_batch(dense, *options, dtype)[0])

    flipped = [each.flip(0) if flips else each for each in dense]
    exact, windows = reference.resize_batch(flipped, *options[:4], antialias)
    exact = (exact / (255 if source == torch.uint8 else 1) - mean.view(-1, 1, 1)) / std.view(
        -1, 1, 1
    )
    assert_rounded(batch.float() if dtype == torch.float64 != source else batch, exact)
    assert_equal(placements, windows)


@given(
    size=st.tuples(st.integers(1, 40), st.sampled_from([5, 33, 47, 130, 200, 601])),
    channels=st.sampled_from([1, 2, 3, 3, 4, 6]),
    scales=st.tuples(*[st.sampled_from([1, 1, 0.1, 0.5, 1.3])] * 2),
    flags=st.tuples(*[st.booleans()] * 3),
    layout=st.sampled_from(["channels_last", *LAYOUTS]),
)
def test_pixels_are_rounded_values_in_any_layout(backend, size, channels, scales, flags, layout):
    antialias, flips, channels_last = flags
    dense = random_images((1, channels, *size), torch.uint8)
    window = [max(round(side * scale), 1) for side, scale in zip(size, scales, strict=True)]
    options = [side + 2 for side in window], [window], True, 7, None, None, antialias, flips
    pixels, _ = backend.resize_batch(LAYOUTS[layout](dense), *options, torch.uint8, channels_last)
    values, _ = backend.resize_batch(dense, *options)
    fixed_point = window[1] == size[1] >= 128  # each of up to 64 taps may lose 1/256
    taps = 2 * max(size[0] / window[0], 1) + 2
    assert (pixels - values * 255).abs().max() < 0.5001 + fixed_point * taps / 256
    spaced = dense.repeat_interleave(40, 3)[..., ::40]
    assert_equal(pixels, backend.resize_batch(spaced, *options, torch.uint8)[0])


@pytest.mark.parametrize("height", [7, 31, 100, 200_003])
def test_flat_pixels_stay_flat_and_never_wrap(backend, height):
    row = torch.arange(256).byte()
    if height > 100:
        row, height = torch.full_like(row[:64], 255), 2003 if backend.cuda_kernels else height
    size, options = (1, len(row)), {"antialias": True, "dtype": torch.uint8}
    result, _ = backend.resize_batch(row.expand(1, 1, height, -1), size, [size], **options)
    assert (result.flatten().int() - row).abs().max() <= (height > 100)


def test_it_equals_torchvisions_transform(backend):
    images = [torch.rand(3, 40, 1900), torch.rand(3, 13, 289)]
    expected, _ = GeneralizedRCNNTransform(30, 1333, MEAN, STD).eval()(images)
    batch, placements = backend.resize_batch(
        images, expected.tensors.shape[2:], expected.image_sizes, mean=MEAN, std=STD
    )
    torch.testing.assert_close(batch, expected.tensors, rtol=0, atol=2e-6)
    assert placements.tolist() == [[0, 0, width, height] for height, width in expected.image_sizes]


@pytest.mark.parametrize("antialias", [False, True])
@pytest.mark.parametrize("size", [(3, 1333), (9, 2500), (5, 1920), (2, 1920), (5, 31), (9, 31)])
def test_long_sides_round_as_interpolate_does(backend, size, antialias):
    for images, axes in (torch.rand(1, 1, 5, 1920), size), (torch.rand(1, 1, 1920, 5), size[::-1]):
        # Without antialiasing, each device follows torch's kernel for it.
        source = images if antialias else images.to(backend.device)
        expected = F.interpolate(source, axes, mode="bilinear", antialias=antialias).cpu()
        batch, _ = backend.resize_batch(images, axes, [axes], antialias=antialias)
        torch.testing.assert_close(batch, expected, rtol=0, atol=1e-6)


@pytest.mark.parametrize("shape", [(108, 192), (50, 35), (333, 100), (64, 40)])
def test_a_letterbox_is_opencvs(backend, shape):
    cv2 = pytest.importorskip("cv2")
    photo = random_images((*shape, 3), torch.uint8)
    options = {"center": True, "fill": 114, "flip_channels": True}
    batch, placements = backend.resize_batch([photo.permute(2, 0, 1)], 64, **options)
    x1, y1, x2, y2 = placements[0].int().tolist()
    resized = cv2.resize(photo.numpy(), (x2 - x1, y2 - y1))
    boxed = cv2.copyMakeBorder(resized, y1, 64 - y2, x1, 64 - x2, 0, value=(114,) * 3)
    expected = torch.from_numpy(boxed).permute(2, 0, 1).flip(0)
    assert (batch[0] * 255 - expected).abs().max() < 1.5
    pixels, _ = backend.resize_batch([photo.permute(2, 0, 1)], 64, dtype=torch.uint8, **options)
    assert (pixels - batch * 255).abs().max() < 0.5001
    assert (pixels[0].int() - expected).abs().max() <= 1


def test_fitted_sides_round_halves_to_even(backend):
    images = [torch.ones(1, height, 16) for height in (5, 7, 1)]
    _, placements = backend.resize_batch(images, (9, 8), center=True)
    assert placements.tolist() == [[0, 3, 8, 5], [0, 2, 8, 6], [0, 4, 8, 5]]


def test_a_batch_equals_the_list_of_its_images(backend):
    images = torch.rand(45, 2, 5, 7)
    for sizes in None, [(1 + index % 6, 1 + index % 9) for index in range(45)]:
        assert_equal(
            backend.resize_batch(images, 9, sizes), backend.resize_batch(list(images), 9, sizes)
        )
    batch, placements = backend.resize_batch(images[:0], 9, [])
    assert (batch.shape, placements.shape) == ((0, 2, 9, 9), (0, 4))


def test_sizes_may_be_a_tensor(backend):
    images, sizes = torch.rand(2, 1, 5, 7), [(3, 4), (9, 2)]
    assert_equal(
        backend.resize_batch(images, 9, torch.tensor(sizes)), backend.resize_batch(images, 9, sizes)
    )


@pytest.mark.parametrize("antialias", [False, True])
@pytest.mark.parametrize("size", [(9, 40), (4, 17), (20, 90), (20, 17)])
def test_nan_and_inf_reach_only_their_neighbours(backend, size, antialias):
    images = torch.rand(1, 3, 9, 40)
    images[0, 0, 4, 20], images[0, 2, 8, 39] = NAN, INF
    reached = F.interpolate(
        (~images.isfinite()).float(), size, mode="bilinear", antialias=antialias
    )
    for layout in "contiguous", "channels_last":
        batch, _ = backend.resize_batch(LAYOUTS[layout](images), size, [size], antialias=antialias)
        assert_equal(~batch.isfinite(), reached > 0)


@pytest.mark.parametrize("antialias", [False, True])
def test_threads_share_one_image(backend, set_threads, antialias):
    images, results = random_images((1, 3, 150, 260), torch.uint8), []
    for threads in 1, 3:
        set_threads(threads)
        results.append(backend.resize_batch(images, 190, center=True, antialias=antialias))
    assert_equal(*results)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"images": []}, "a list of at least one image; got 0"),
        ({"images": torch.ones(3, 4, 4)}, r"must be \[N, C, H, W\] or a list"),
        ({"images": [torch.ones(3, 0, 4)]}, "sides from 1"),
        ({"images": [torch.ones(3, 4, 4), torch.ones(1, 4, 4)]}, "agree in channels and type"),
        ({"images": torch.ones(1, 3, 4, 4).int()}, "must be uint8 or floating; got int32"),
        ({"output_size": (0, 4)}, "output_size must be at least 1"),
        ({"sizes": [(9, 4)]}, r"fit output_size, \(8, 8\); got \(9, 4\) for image 0"),
        ({"sizes": [(4, 0)]}, "sizes must be at least 1"),
        ({"sizes": []}, "for each of 1 images; got 0"),
        ({"sizes": (4, 4)}, r"a \(height, width\) per image; got 4"),
        ({"fill": NAN}, "fill must be finite"),
        ({"fill": [1, 2]}, "fill must hold one value, or 3"),
        ({"std": 0}, "std must not be zero"),
        ({"dtype": torch.uint8}, "or uint8 for uint8 images"),
        (
            {"images": torch.ones(1, 3, 4, 4).byte(), "dtype": torch.uint8, "fill": 256},
            "fill must be from 0 to 255",
        ),
    ],
)
def test_a_wrong_argument_is_named(backend, change, message):
    with pytest.raises(ValueError, match=f"^resize_batch: .*{message}"):
        backend.resize_batch(**{"images": torch.ones(1, 3, 4, 4), "output_size": 8} | change)


FIRST_CALL_UNDER_A_MODE = """
import sys, torch, torch_ops
from torch._dispatch.python import enable_python_dispatcher
image, expected = torch.load(sys.argv[1])
with enable_python_dispatcher():
    assert torch_ops.resize_batch(image, (77, 99))[0].equal(expected)
"""


def test_the_rounding_does_not_depend_on_the_first_calls_modes(tmp_path):
    image = torch.rand(1, 3, 20, 24)
    torch.save((image, torch_ops.resize_batch(image, (77, 99))[0]), tmp_path / "case.pt")
    subprocess.run(
        [sys.executable, "-c", FIRST_CALL_UNDER_A_MODE, tmp_path / "case.pt"], check=True
    )
