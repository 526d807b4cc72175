"""The launcher that runs CUDA kernels on the CPU must notice the faults that it exists for."""

import subprocess

import pytest

from tests import native

pytestmark = pytest.mark.parametrize("order", ["forward", "reversed"])


def run(sanitizer, fault, order):
    command = ["setarch", "-R", native.build_planted_faults(sanitizer), fault, order]
    return subprocess.run(command, capture_output=True, text=True, timeout=60)


@pytest.mark.parametrize("sanitizer", list(native.SANITIZER_FLAGS))
def test_a_sound_kernel_passes(sanitizer, order):
    result = run(sanitizer, "none", order)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(
    ("sanitizer", "fault", "report"),
    [
        ("", "missing_barrier", "wrong result"),
        ("thread", "missing_barrier", "data race"),
        ("address", "global_overrun", "heap-buffer-overflow"),
        ("address", "shared_overrun", "out of bounds"),
        ("address", "misaligned_load", "misaligned address"),
        ("", "divergent_barrier", "same barrier"),
        ("", "divergent_vote", "never arrived"),
        ("", "too_many_threads", "planted: CUDA error: invalid configuration"),
    ],
)
def test_a_planted_fault_is_reported(sanitizer, fault, report, order):
    result = run(sanitizer, fault, order)
    assert result.returncode != 0
    assert report in result.stderr
