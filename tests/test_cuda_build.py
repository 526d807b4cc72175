"""What can be known about the real CUDA build without a GPU."""

import re
import subprocess
import sys

import pytest
import torch

from tests import native
from torch_ops import _native


@pytest.fixture
def cuda_build():
    if _native.WHY_NO_CUDA:
        native.unavailable(_native.WHY_NO_CUDA)


def test_the_cuda_library_serves_every_operator(cuda_build):
    names = [
        name for name in torch._C._dispatch_get_all_op_names() if re.match("torch_ops::[^_]", name)
    ]
    assert names
    assert all(torch._C._dispatch_has_kernel_for_dispatch_key(name, "CUDA") for name in names)


def test_interleaved_pooling_moves_sixteen_bytes_at_a_time(cuda_build):
    native.cuda_headers()
    command = [
        "nvcc",
        "-std=c++17",
        "-arch=sm_80",
        "-ptx",
        "-o",
        "/dev/stdout",
        f"-I{native.SOURCE}",
    ]
    ptx = subprocess.check_output([*command, native.SOURCE / "pool/cuda/run.cu"], text=True)
    kernels = [each for each in ptx.split(".entry ") if re.match(r"\w*pool_kernel\w*Lb1E", each)]
    assert len(kernels) == 16
    for kernel in kernels:
        assert re.search(r"ld(\.global)?(\.nc)?\.(v4\.[ubf]32|v2\.[ubf]64)", kernel)
        assert re.search(r"st(\.global)?(\.cs)?\.(v4\.[ubf]32|v2\.[ubf]64)", kernel)


def test_a_cuda_tensor_without_cuda_kernels_gets_the_reason_and_the_remedy():
    code = """
import torch
torch.version.cuda = None
import torch_ops
arguments = torch.ones(1, 1, 2, 2), [torch.ones(1, 5)], False, None, 1, 1, 1.0, "max", False
keys = torch.DispatchKeySet(torch.DispatchKey.CUDA)
torch.ops.torch_ops.roi_pool.default.redispatch(keys, *arguments)
"""
    error = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert re.search("RuntimeError: roi_pool: .* has no CUDA kernels: .+ reinstall", error)
