"""The sets of kernels that the tests run on."""

from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import pytest
import torch
from torch.utils._pytree import tree_map_only

import torch_ops
from tests import native


def _moved(tensor, device):
    """The same strides and offset on another device, which `.to` does not keep."""
    if tensor.device.type == device:
        return tensor
    storage = tensor.new_empty(0).set_(tensor.untyped_storage()).to(device)
    return storage.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())


def _poison_free_gpu_memory():
    """So that an unwritten result or scratch array cannot hold an earlier right answer."""
    sizes = []
    for segment in torch.cuda.memory_snapshot():
        # Larger requests are served from the other pool.
        most = 1 << 20 if segment["segment_type"] == "small" else segment["total_size"]
        for block in segment["blocks"]:
            free = block["size"] if block["state"] == "inactive" else 0
            sizes += [min(free - start, most) for start in range(0, free, most)]
    return [torch.full((size,), 0x81, dtype=torch.uint8, device="cuda") for size in sizes]


@dataclass
class Backend:
    """Has torch_ops's functions, taking and returning CPU tensors wherever the kernels run."""

    device: str = "cpu"
    cuda_kernels: bool = False
    # Has the CPU's region pooling take a route, and returns how many runs took the last one.
    force_route: Callable[[str], int] = torch.ops.torch_ops._force_route

    def to_device(self, tree):
        moved = tree_map_only(torch.Tensor, partial(_moved, device=self.device), tree)
        if self.device == "cuda":
            _poison_free_gpu_memory()
        return moved

    def __getattr__(self, name):
        function = getattr(torch_ops, name)

        def call(*args, **kwargs):
            args, kwargs = self.to_device((args, kwargs))
            return tree_map_only(torch.Tensor, torch.Tensor.cpu, function(*args, **kwargs))

        return call


@contextmanager
def _cpu(isa):
    limit_isa = torch.ops.torch_ops._limit_isa
    before = limit_isa("")
    try:
        if limit_isa(isa) != isa:
            pytest.skip(f"this processor lacks {isa}")
        yield Backend()
    finally:
        limit_isa(before)


@contextmanager
def _test_library(build, variant, misaligned=False):
    library = native.load(build)
    library.activate(variant.encode(), misaligned)
    try:
        if build is native.build_cuda_kernels:
            yield Backend(cuda_kernels=True)
        else:
            yield Backend(force_route=lambda name: library.force_route(name.encode()))
    finally:
        library.deactivate()


@contextmanager
def _gpu():
    if not torch.cuda.is_available():
        pytest.skip("no GPU")
    yield Backend("cuda", cuda_kernels=True)
    torch.cuda.empty_cache()


_ISAS = torch.ops.torch_ops._isa_names()
_cpu_copy = partial(_test_library, native.build_cpu_kernels)
_LAUNCHER = {
    "launcher-forward": partial(_test_library, native.build_cuda_kernels, "forward"),
    "launcher-reversed": partial(_test_library, native.build_cuda_kernels, "reversed", True),
}
BACKENDS = {
    "": {**{isa: partial(_cpu, isa) for isa in _ISAS}, **_LAUNCHER, "gpu": _gpu},
    "address": {
        **{isa: partial(_cpu_copy, isa, misaligned=isa == _ISAS[-1]) for isa in _ISAS},
        **_LAUNCHER,
    },
    # TSan finds a race in whichever order the threads ran.
    "thread": {
        "baseline": partial(_cpu_copy, "baseline"),
        "launcher-forward": _LAUNCHER["launcher-forward"],
    },
}[native.SANITIZER]
