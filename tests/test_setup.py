"""When setup.py builds the CUDA kernels, on machines that shell scripts stand in for."""

import os
import runpy
import sys
from pathlib import Path

import pytest
import setuptools
import torch
from torch.utils import cpp_extension

ROOT = Path(__file__).parent.parent
PIP, MAKE = ["bdist_wheel"], ["build_ext", "--inplace"]


@pytest.fixture
def builds_cuda(tmp_path, monkeypatch):
    def program(name, output):
        path = tmp_path / "bin" / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(f"#!/bin/sh\necho '{output}'\n")
        path.chmod(0o755)

    def decide(command, nvcc="13.0", torch_cuda="13.0", gpu=False, asked=""):
        if nvcc:
            program("nvcc", f"release {nvcc} compute_90")
        program("nvidia-smi", "GPU 0: NVIDIA T4" if gpu else "No devices were found")
        built = {}
        monkeypatch.chdir(ROOT)
        monkeypatch.setattr(os, "environ", {"PATH": f"{tmp_path}/bin", "TORCH_OPS_CUDA": asked})
        monkeypatch.setattr(sys, "argv", ["setup.py", *command])
        monkeypatch.setattr(torch.version, "cuda", torch_cuda)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: gpu and torch_cuda == nvcc)
        monkeypatch.setattr(cpp_extension, "CUDA_HOME", str(tmp_path))
        monkeypatch.setattr(setuptools, "setup", lambda **options: built.update(options))
        runpy.run_path("setup.py")
        return "torch_ops._C_cuda" in [each.name for each in built["ext_modules"]]

    return decide


@pytest.mark.parametrize(
    ("command", "machine", "expected"),
    [
        (MAKE, {}, False),
        (MAKE, {"asked": "1"}, True),
        (MAKE, {"gpu": True}, True),
        (MAKE, {"gpu": True, "nvcc": "12.8"}, False),
        (PIP, {}, True),
        (PIP, {"gpu": True, "nvcc": "12.8", "torch_cuda": "12.6"}, True),
        (PIP, {"gpu": True, "nvcc": "12.8", "asked": "0"}, False),
        (PIP, {"gpu": True, "nvcc": None}, False),
        (PIP, {"nvcc": "that is broken"}, False),
        (PIP, {"nvcc": "12.8"}, False),
    ],
)
def test_cuda_is_built_where_it_can_be_used_or_is_asked_for(
    builds_cuda, capsys, command, machine, expected
):
    assert builds_cuda(command, **machine) == expected
    assert ("CPU only: " in capsys.readouterr().err) != expected


@pytest.mark.parametrize(
    ("command", "machine", "reason"),
    [
        (PIP, {"gpu": True, "nvcc": "12.8"}, "release 12.8 .* CUDA 13.0"),
        (PIP, {"gpu": True, "torch_cuda": None}, "has no CUDA"),
        (MAKE, {"asked": "1", "nvcc": None}, "no working nvcc"),
    ],
)
def test_a_build_that_would_silently_lack_cuda_fails(builds_cuda, command, machine, reason):
    with pytest.raises(SystemExit, match=f"(?s){reason}.*--no-build-isolation"):
        builds_cuda(command, **machine)
