"""generate_proposals."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import torch_ops
from tests.helpers import FLOATS, INF, LAYOUTS, NAN, assert_equal, assert_proposals
from tests.reference import boxes as reference
from tests.reference import proposals as peers
from torch_ops._size_table import _written_by_kernels

BASE = torch.tensor([[-8.0, -8, 8, 8], [-20, -10, 20, 10], [-12, -24, 12, 24]])


def network_outputs(images, grids, dtype=torch.float32):
    scores = [torch.randn(images, 3, *grid).to(dtype) for grid in grids]
    deltas = [(torch.randn(images, 12, *grid) * 0.4).to(dtype) for grid in grids]
    anchors = [
        torch_ops.grid_anchors(BASE * 2**level, grid, 4 << level)
        for level, grid in enumerate(grids)
    ]
    return scores, deltas, anchors, torch.tensor([[90, 110], [70, 120], [100, 50]])[:images]


@given(
    images=st.integers(0, 3),
    grids=st.lists(st.tuples(st.integers(0, 12), st.integers(1, 12)), min_size=1, max_size=3),
    top_n=st.tuples(st.sampled_from([1, 40, 6000]), st.sampled_from([1, 25, 400])),
    options=st.tuples(
        st.sampled_from([0, 0.7]),
        st.sampled_from([0, 12]),
        st.sampled_from([None, 0.5]),
        st.booleans(),
    ),
    dtype=st.sampled_from(FLOATS),
    layout=st.sampled_from(["contiguous", "channels_last", "cropped"]),
)
def test_any_pyramid_matches_the_reference(backend, images, grids, top_n, options, dtype, layout):
    scores, deltas, *rest = network_outputs(images, grids, dtype)
    arranged = ([LAYOUTS[layout](each) for each in head] for head in (scores, deltas))
    result = backend.generate_proposals(*arranged, *rest, *top_n, *options)
    assert result[0].dtype == torch.promote_types(dtype, torch.float32)
    assert_proposals(result, reference.generate_proposals(scores, deltas, *rest, *top_n, *options))


@pytest.mark.parametrize("spoil", ["nothing", "ties", "best deltas", "most scores", "anchors"])
def test_choosing_the_best_of_many(backend, spoil):
    (scores,), (deltas,), (anchors,), sizes = outputs = network_outputs(2, [(30, 30)])
    if spoil == "ties":
        scores.round_()
    if spoil == "best deltas":
        deltas[:, 2::4][scores > 1] = INF
    if spoil == "most scores":
        scores[:, 0], scores[:, 1, ::2], scores[0, 2] = NAN, INF, -INF
    if spoil == "anchors":
        anchors[::2, 3] = NAN
    result = backend.generate_proposals(scores, deltas, anchors, sizes.tolist(), 200, 100)
    assert_proposals(result, reference.generate_proposals(*outputs, 200, 100, 0.7))


def test_torchvisions_filter_agrees(backend):
    outputs = network_outputs(2, [(24, 28), (12, 14), (6, 7)])
    rois, _ = backend.generate_proposals(*outputs, 300, 200, 0.7, 1e-3)
    expected = peers.torchvision_proposals(*outputs, 300, 200).run()
    # CUDA's expf may be 2 ulp off, on sides of up to 400 pixels.
    slack = {"rtol": 0, "atol": 400 * 2**-22} if backend.device == "cuda" else {}
    found = [rois[rois[:, 0] == image, 1:] for image in range(2)]
    torch.testing.assert_close(found, expected, **slack)


def test_a_box_clipped_to_nothing_is_dropped_by_default(backend):
    anchors = torch.tensor([[-30.0, -30, -10, -10], [2, 2, 9, 9]])
    scores, deltas = torch.tensor([2.0, 1]).view(1, 2, 1, 1), torch.zeros(1, 8, 1, 1)
    rois, _ = backend.generate_proposals(scores, deltas, anchors, [(16, 16)], post_nms_top_n=2)
    assert rois.tolist() == [[0, 2, 2, 9, 9], [-1, 0, 0, 0, 0]]


@pytest.mark.parametrize(
    "form",
    [
        torch.Tensor.tolist,
        list,
        lambda sizes: [tuple(size) for size in sizes],
        lambda sizes: list(sizes.numpy()),
        lambda sizes: [torch.Size(size) for size in sizes.tolist()],
        lambda sizes: _written_by_kernels(sizes.tolist(), sizes.device),
    ],
)
def test_image_sizes_take_any_form(backend, form):
    *outputs, sizes = network_outputs(3, [(20, 20)])
    sizes[1, 0] = sizes[0, 0]
    expected = backend.generate_proposals(*outputs, sizes, 100, 20)
    assert_equal(backend.generate_proposals(*outputs, form(sizes), 100, 20), expected)


def test_openvino_agrees():
    pytest.importorskip("openvino")
    outputs = network_outputs(1, [(24, 28)])
    rois, _ = torch_ops.generate_proposals(*outputs, 300, 50, 0.7, 1e-3)
    peer = peers.openvino_proposals(*outputs, 300, 50)
    torch.testing.assert_close(rois[:, 1:], peer.result(peer.run()), rtol=0, atol=1e-3)


def test_padding_rows_pool_to_zeros(backend):
    rois, scores = backend.generate_proposals(*network_outputs(1, [(1, 1)]), post_nms_top_n=5)
    pooled = backend.roi_align(torch.ones(1, 1, 90, 110), rois, 1).flatten()
    assert_equal(pooled == 0, scores == -INF)
    assert scores[3:].tolist() == [-INF] * 2


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"scores": torch.ones(3, 2, 2)}, r"scores must be \[1, A, H, W\]"),
        ({"scores": torch.ones(1, 3, 2, 2).long()}, "scores must have a floating type"),
        (
            {"deltas": torch.ones(1, 3, 2, 2)},
            r"deltas must be .*\[1, 12, 2, 2\]; got \[1, 3, 2, 2\]",
        ),
        ({"anchors": BASE}, r"anchors must have H \* W \* A = 12 rows; got 3"),
        ({"anchors": [BASE] * 2}, "same number of levels.*got 1, 1 and 2"),
        ({"scores": [], "deltas": [], "anchors": []}, "levels, 1 to 8"),
        ({"image_sizes": torch.ones(2)}, r"image_sizes must be \[N, 2\]"),
        ({"image_sizes": [3, 4]}, r"image_sizes must hold a \(height, width\) per image"),
        ({"pre_nms_top_n": 0}, "pre_nms_top_n must be at least 1"),
        ({"post_nms_top_n": 2**40}, "post_nms_top_n must be"),
        ({"nms_threshold": 2}, "nms_threshold must be from 0 to 1"),
        ({"min_size": NAN}, "min_size must be"),
        ({"score_threshold": NAN}, "score_threshold must be"),
    ],
)
def test_a_wrong_argument_is_named(backend, change, message):
    arguments = dict(
        zip(
            ["scores", "deltas", "anchors", "image_sizes"],
            network_outputs(1, [(2, 2)]),
            strict=True,
        )
    )
    with pytest.raises(ValueError, match=f"^generate_proposals: .*{message}"):
        backend.generate_proposals(**arguments | change)
