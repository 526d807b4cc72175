import os
import zlib

import pytest
import torch
from hypothesis import HealthCheck, settings

from tests.backends import BACKENDS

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


def pytest_collection_modifyitems(config, items):
    if chosen := config.getoption("backend"):
        items[:] = [
            item
            for item in items
            if hasattr(item, "callspec") and item.callspec.params.get("backend") in chosen
        ]


@pytest.fixture(autouse=True)
def _seed(request):
    # By the function alone, so that every back end sees the same input.
    torch.manual_seed(zlib.crc32(request.node.originalname.encode()))


@pytest.fixture(params=list(BACKENDS))
def backend(request):
    """Runs the test once on each set of kernels."""
    with BACKENDS[request.param]() as active:
        yield active


@pytest.fixture
def set_threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)
