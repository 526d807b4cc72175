import ctypes
import os
import zlib
from functools import partial

import pytest
import torch
from hypothesis import HealthCheck, settings

from tests import native
from tests.backends import BACKENDS
from tests.operators import SAMPLES

settings.register_profile(
    "seeded",
    max_examples=int(os.environ.get("TORCH_OPS_EXAMPLES", "60")),
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption(
        "--backend",
        action="append",
        choices=list(BACKENDS),
        help="run only the tests that use this back end; may be repeated",
    )
    parser.addoption(
        "--shard", default="0/1", metavar="I/N", help="run every Nth test, from the Ith"
    )


def _backend_of(item):
    if item.name.startswith("test_on_a_gpu"):
        return "gpu"
    return item.callspec.params.get("backend") if hasattr(item, "callspec") else None


@pytest.hookimpl(trylast=True)  # after -k and -m, so that the shards are even
def pytest_collection_modifyitems(config, items):
    # Only the back ends are instrumented.
    if chosen := config.getoption("backend") or (native.SANITIZER and BACKENDS):
        items[:] = [item for item in items if _backend_of(item) in chosen]
    # The heavy ones share a shard, so that they never need their memory at once.
    shard, shards = map(int, config.getoption("shard").split("/"))
    items[:] = [
        item
        for index, item in enumerate(items)
        if (0 if item.get_closest_marker("heavy") else index % shards) == shard
    ]


@pytest.fixture(autouse=True)
def _seed(request):
    # By the function alone, so that every back end sees the same input.
    torch.manual_seed(zlib.crc32(request.node.originalname.encode()))


@pytest.fixture(params=list(BACKENDS))
def backend(request):
    """Runs the test once on each set of kernels."""
    heavy = request.node.get_closest_marker("heavy")
    if heavy and request.param == "launcher-reversed":
        pytest.skip("once on the launcher is enough")
    # Fresh memory gets a pattern, so that an unwritten output cannot hold an earlier right answer.
    set_fill_byte = partial(ctypes.CDLL(None).mallopt, -6)
    with BACKENDS[request.param]() as active:
        set_fill_byte(0 if heavy else 0x81)
        yield active
        set_fill_byte(0)


@pytest.fixture(params=list(SAMPLES))
def sample(request):
    """Runs the test once on a call of each operator."""
    torch.compiler.reset()
    return SAMPLES[request.param]


@pytest.fixture
def set_threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)
