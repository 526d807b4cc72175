"""The sets of kernels that the tests run on."""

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


@dataclass
class Backend:
    """Has torch_ops's functions, taking and returning CPU tensors wherever the kernels run."""

    device: str = "cpu"
    cuda_kernels: bool = False

    def to_device(self, tree):
        return tree_map_only(torch.Tensor, partial(_moved, device=self.device), tree)

    def __getattr__(self, name):
        function = getattr(torch_ops, name)

        def call(*args, **kwargs):
            result = function(*self.to_device(args), **self.to_device(kwargs))
            return tree_map_only(torch.Tensor, torch.Tensor.cpu, result)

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
def _test_library(build, variant):
    library = native.load(build)
    library.activate(variant.encode())
    try:
        yield Backend(cuda_kernels=build is native.build_cuda_kernels)
    finally:
        library.deactivate()


@contextmanager
def _gpu():
    if not torch.cuda.is_available():
        pytest.skip("no GPU")
    yield Backend("cuda", cuda_kernels=True)


_ISAS = ("baseline", "avx2", "avx512")
_LAUNCHER = {
    f"launcher-{order}": partial(_test_library, native.build_cuda_kernels, order)
    for order in ("forward", "reversed")
}
BACKENDS = {
    "": {**{isa: partial(_cpu, isa) for isa in _ISAS}, **_LAUNCHER, "gpu": _gpu},
    "address": {
        **{isa: partial(_test_library, native.build_cpu_kernels, isa) for isa in _ISAS},
        **_LAUNCHER,
    },
    "thread": _LAUNCHER,
}[native.SANITIZER]
