"""Clocks, the memory gauge and the floor."""

import ctypes
import re
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks.case import Peer


def median_seconds(peer: Peer, budget: float) -> float:
    """The median of as many runs as fit in `budget` seconds."""
    time.sleep(0.02)  # lets the previous contender's threads stop spinning
    times: list[float] = []
    deadline = time.perf_counter() + budget
    while not times or time.perf_counter() < deadline:
        start = time.perf_counter()
        peer.run()
        elapsed = time.perf_counter() - start
        times.append(peer.own_time() if peer.own_time else elapsed)
    return statistics.median(times)


def _status_bytes(field: str) -> int:
    match = re.search(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())
    assert match
    return int(match[1]) * 1024


def run_with_peak(run: Callable[[], Any]) -> tuple[Any, int]:
    """The result, and by how many bytes resident memory rose at most while making it."""
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = _status_bytes("VmRSS")
    result = run()
    return result, _status_bytes("VmHWM") - before


def floor(size: int, copies: bool) -> Peer:
    """Allocates `size` bytes on huge pages, as NumPy does, and fills them or copies into them."""
    source = torch.ones(size // 4, dtype=torch.int32)

    def allocate() -> torch.Tensor:
        return torch.from_numpy(np.empty(len(source), np.int32))

    return Peer(lambda: allocate().copy_(source) if copies else allocate().fill_(1))
