"""grid_anchors."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchvision.models.detection.anchor_utils import AnchorGenerator

from tests.helpers import FLOATS, INF, LAYOUTS, NAN, assert_equal


@given(
    count=st.sampled_from([1, 3, 9, 15, 600]),
    grid=st.tuples(st.integers(0, 5), st.integers(0, 70)),
    stride=st.tuples(st.integers(1, 64), st.integers(1, 64)),
    dtype=st.sampled_from(FLOATS),
    layout=st.sampled_from(["contiguous", "transposed", "cropped"]),
)
def test_any_grid_is_torchvisions_rounded_once(backend, count, grid, stride, dtype, layout):
    base = (torch.randn(count, 4) * 100).to(dtype)
    generator = AnchorGenerator()
    generator.cell_anchors = [base if dtype == torch.float64 else base.float()]
    (expected,) = generator.grid_anchors([grid], [list(map(torch.tensor, stride))])
    assert_equal(backend.grid_anchors(LAYOUTS[layout](base), grid, stride), expected.to(dtype))


def test_a_fractional_stride(backend):
    result = backend.grid_anchors(torch.tensor([[0.0, 0, 1, 1]]), (2, 2), 0.5)
    assert result.tolist() == [
        [0, 0, 1, 1],
        [0.5, 0, 1.5, 1],
        [0, 0.5, 1, 1.5],
        [0.5, 0.5, 1.5, 1.5],
    ]


def test_half_anchors_are_not_rounded_on_the_way(backend):
    assert backend.grid_anchors(torch.ones(1, 4).half(), (1, 684), 3)[-1, 0] == 2050


def test_quantised_halves_round_away_from_zero(backend):
    base = torch.tensor([[-1, 0, 2, -3]], dtype=torch.int16)
    assert backend.grid_anchors(base, 2, 0.0625, 0.125)[-1].tolist() == [-1, 1, 3, -3]


def test_quantised_anchors_saturate(backend):
    base = torch.tensor([[-32768, -8, 32000, 8]], dtype=torch.int16)
    result = backend.grid_anchors(base, (2, 2), (5000, 100), 0.125)
    assert result.dtype == torch.int16
    assert result[[0, 3]].tolist() == [[-32768, -8, 32000, 8], [-31968, 32767, 32767, 32767]]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"base_anchors": torch.ones(4)}, r"\[A, 4\]; got \[4\]"),
        ({"base_anchors": torch.ones(1, 4).long()}, "got int64"),
        ({"base_anchors": torch.ones(1, 4).short()}, "quant_scale .* int16 without it"),
        (
            {"base_anchors": torch.ones(1, 4).short(), "quant_scale": 0},
            "quant_scale must be positive",
        ),
        ({"quant_scale": 0.125}, "quant_scale .* float32 with it"),
        ({"grid_size": -1}, "grid_size must be at least 0"),
        ({"grid_size": (1, 2**24)}, r"below 2\^24"),
        ({"grid_size": 2**23, "base_anchors": torch.ones(4).expand(2**20, 4)}, "overflows"),
        *[({"stride": bad}, "stride must be") for bad in (0, (1, -1), NAN, INF, (1, 1, 1))],
    ],
)
def test_a_wrong_argument_is_named(backend, change, message):
    arguments = {"base_anchors": torch.ones(1, 4), "grid_size": 2, "stride": 8, **change}
    with pytest.raises(ValueError, match=f"^grid_anchors: .*{message}"):
        backend.grid_anchors(**arguments)
