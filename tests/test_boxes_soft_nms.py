"""soft_nms."""

import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import torch_ops
from tests.helpers import FLOATS, INF, NAN, assert_equal
from tests.reference import boxes as reference
from tests.reference import engines
from tests.reference.scenes import clustered_boxes, random_boxes
from tests.reference.shapes import cuboids, rotated_boxes

SCENES = {
    "uniform": ("xyxy", lambda count: random_boxes(count, (16, 400))),
    "clustered": ("xyxy", lambda count: clustered_boxes(count, (16, 400))),
    "any corners": ("xyxy", lambda count: torch.randn(count, 4)),
    "rotated": ("cxcywhr", lambda count: rotated_boxes(count, (16, 400), clustered=True)),
    "cuboids": ("xyzxyz", lambda count: cuboids(count, (20, 60), 120)),
}
# The second covers half of the first, and the third is apart.
TRIO = torch.tensor([[0.0, 0, 10, 10], [0, 0, 10, 5], [20, 20, 30, 30]])


def assert_reference(backend, boxes, scores, options, idxs=None, limit=None, fmt="xyxy"):
    """In float64, where no rounding is likely to change the order."""
    boxes = boxes.double()
    indices, lowered = backend.soft_nms(boxes, scores, *options, idxs, limit, fmt)
    expected = reference.soft_nms(torch_ops.box_iou(boxes, boxes, fmt), scores, *options, idxs)
    assert indices.tolist() == expected[0][:limit]
    torch.testing.assert_close(lowered, expected[1][:limit], rtol=1e-12, atol=0)


@given(
    count=st.sampled_from([1, 2, 9, 33, 130]),
    scene=st.sampled_from(list(SCENES)),
    options=st.tuples(
        st.sampled_from([0, 0.3, 0.7, 1]),
        st.sampled_from([0.1, 0.5, 30]),
        st.sampled_from([0, 1e-3, 0.3]),
        st.sampled_from(["linear", "gaussian"]),
    ),
    groups=st.sampled_from([1, 1, 5]),
    limit=st.sampled_from([None, None, 0, 1, 20]),
)
def test_any_scene_matches_the_reference(backend, count, scene, options, groups, limit):
    fmt, make = SCENES[scene]
    scores = torch.rand(count).round(decimals=1)  # with ties
    idxs = torch.randint(groups, (count,))
    assert_reference(backend, make(count), scores, options, idxs, limit, fmt)


@pytest.mark.parametrize("scene", ["uniform", "any corners", "rotated", "cuboids"])
@pytest.mark.parametrize("method", ["linear", "gaussian"])
def test_enough_boxes_for_a_grid(backend, scene, method):
    fmt, make = SCENES[scene]
    limit = 150 if backend.cuda_kernels else None  # each pick is slow on the launcher
    scores = torch.rand(1100).round(decimals=2)
    assert_reference(backend, make(1100), scores, (0.3, 0.5, 1e-3, method), None, limit, fmt)


def test_groups_on_several_threads(backend, set_threads):
    set_threads(3)
    boxes, scores, idxs = clustered_boxes(950, (16, 400)), torch.rand(950), torch.randint(7, (950,))
    assert_reference(backend, boxes, scores, (0.3, 0.5, 0.1, "gaussian"), idxs, 100)


@pytest.mark.parametrize("sigma", [1e-300, 0.004, 0.03, 0.5, INF])
def test_float32_weights_are_accurate(backend, sigma):
    widths = torch.linspace(0.01, 1, 100)[:, None]
    boxes = torch.cat([torch.ones(1, 1), widths]) * torch.tensor([0, 0, 1, 0])
    boxes[:, 3] = 1
    # Pairs of the whole square and one part of it.
    pairs = torch.cat([boxes[:1].expand(100, 4), boxes[1:]])
    options = {
        "sigma": sigma,
        "min_score": 0,
        "method": "gaussian",
        "idxs": torch.arange(200) % 100,
    }
    indices, lowered = backend.soft_nms(pairs, torch.ones(200), **options)
    expected = (-(widths[:, 0].double() ** 2) / sigma).exp().float()
    torch.testing.assert_close(lowered[indices.argsort()][100:], expected, rtol=2e-5, atol=2e-38)


def test_gaussian_is_openvinos_with_twice_its_sigma():
    pytest.importorskip("openvino")
    boxes, scores = clustered_boxes(200, (16, 400)), torch.rand(200)
    settings = [torch.tensor(each).numpy() for each in (200, 1.0, 0.01, 0.25)]
    peer = engines.openvino(
        lambda ops, *inputs: ops.non_max_suppression(*inputs, *settings),
        [boxes[None], scores[None, None]],
    )
    outputs = peer.run()
    indices, lowered = torch_ops.soft_nms(boxes, scores, min_score=0.01, method="gaussian")
    assert indices.tolist() == outputs[0][:, 2].tolist()
    torch.testing.assert_close(lowered, torch.tensor(outputs[1][:, 2]))


def test_both_thresholds_include_equality(backend):
    scores = torch.tensor([1, 0.5, 0.25])
    indices, lowered = backend.soft_nms(TRIO, scores, 0.5, min_score=0.25)
    assert (indices.tolist(), lowered.tolist()) == ([0, 1, 2], [1, 0.25, 0.25])


@pytest.mark.parametrize(
    ("scores", "min_score", "indices", "lowered"),
    [
        ([0.25, 0.5, 0.5], 0.9, [1], [0.5]),
        ([NAN, -2, -1], 0, [2], [-1]),
        ([NAN, NAN, NAN], 0, [0], [NAN]),
        ([NAN, 1, 2], 0, [2, 1], [2, 1]),
        ([INF, INF, -INF], -INF, [0, 1, 2], [INF, INF, -INF]),
        ([1, -4, -3], -INF, [0, 2, 1], [1, -3, -4]),
    ],
)
def test_odd_scores(backend, scores, min_score, indices, lowered):
    actual = backend.soft_nms(TRIO, torch.tensor(scores).float(), min_score=min_score)
    assert_equal(actual, (torch.tensor(indices), torch.tensor(lowered).float()))


@pytest.mark.parametrize("dtype", [*FLOATS, torch.int16, torch.int64], ids=str)
def test_any_type(backend, dtype):
    boxes, scores = TRIO.to(dtype), torch.tensor([9, 5, 3]).to(dtype)
    indices, lowered = backend.soft_nms(boxes, scores, idxs=scores * 0, method="gaussian")
    real = torch.float64 if dtype == torch.float64 else torch.float32
    assert indices.tolist() == [0, 1, 2]
    torch.testing.assert_close(lowered, torch.tensor([9, 5 * math.exp(-0.5), 3], dtype=real))


@pytest.mark.heavy
def test_many_spread_boxes_with_equal_scores(backend):
    """Looking at every box for every pick would not finish."""
    if backend.cuda_kernels:
        pytest.skip("CUDA does look at every box")
    places = torch.cartesian_prod(*[torch.arange(700.0)] * 2)
    boxes = torch.cat([places, places + 1], 1)
    indices, _ = backend.soft_nms(boxes, torch.ones(len(boxes)), method="gaussian")
    assert_equal(indices, torch.arange(len(boxes)))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"method": "naive"}, "method must be 'linear' or 'gaussian'; got 'naive'"),
        ({"method": "gaussian", "sigma": 0}, "sigma must be above 0; got 0"),
        ({"method": "gaussian", "sigma": NAN}, "sigma must be above 0"),
        ({"min_score": NAN}, "min_score must be a number"),
        ({"iou_threshold": 2}, "iou_threshold must be from 0 to 1"),
        ({"idxs": torch.ones(2)}, r"idxs must be \[3\]"),
        ({"max_output": -1}, "max_output must be at least 0"),
    ],
)
def test_a_wrong_argument_is_named(backend, change, message):
    with pytest.raises(ValueError, match=f"^soft_nms: {message}"):
        backend.soft_nms(TRIO, torch.ones(3), **change)
