"""Clocks, the memory gauge and the floor."""

import ctypes
import itertools
import re
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

from tests.reference.engines import Peer


def median_seconds(peer: Peer, budget: float, pause: float = 0.02) -> float:
    """The median of as many runs as fit in `budget` seconds."""
    time.sleep(pause)  # lets the previous contender's threads stop spinning
    times: list[float] = []
    deadline = time.perf_counter() + budget
    while not times or time.perf_counter() < deadline:
        start = time.perf_counter()
        peer.run()
        elapsed = time.perf_counter() - start
        times.append(peer.own_time() if peer.own_time else elapsed)
    return statistics.median(times)


def median_gpu_seconds(peer: Peer, budget: float) -> float:
    """The same by CUDA events, over bursts of calls so that the GPU does not wait for the host."""
    burst = 16
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)

    def run() -> None:
        start.record()
        for _ in range(burst):
            peer.run()
        end.record()
        end.synchronize()

    timed = Peer(run, own_time=lambda: start.elapsed_time(end) / 1e3 / burst)
    return median_seconds(timed, budget, pause=0)


def kernel_seconds(peer: Peer, budget: float) -> float:
    """The mean time that the GPU itself works for a call. Profiling slows all later launches."""
    calls = 0
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        deadline = time.perf_counter() + budget
        while calls < 4 or (calls < 32 and time.perf_counter() < deadline):
            peer.run()
            calls += 1
        torch.cuda.synchronize()
    return sum(each.self_device_time_total for each in profile.key_averages()) / 1e6 / calls


def rotating(peers: list[Peer]) -> Peer:
    """Takes turns between copies with their own inputs, so that none stays in cache."""
    turns = itertools.cycle(peers)
    return peers[0] if len(peers) == 1 else Peer(lambda: next(turns).run(), peers[0].result)


def _status_bytes(field: str) -> int:
    match = re.search(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())
    assert match
    return int(match[1]) * 1024


def run_with_peak(run: Callable[[], Any], device: torch.device) -> tuple[Any, int]:
    """The result, and by how many bytes the device's memory in use rose at most while making it."""
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
        before = torch.cuda.memory_allocated(device)
        return run(), torch.cuda.max_memory_allocated(device) - before
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = _status_bytes("VmRSS")
    result = run()
    return result, _status_bytes("VmHWM") - before


def floor(size: int, copies: bool, device: torch.device) -> Peer:
    """Allocates `size` bytes, on the CPU on huge pages as NumPy does, and fills or copies."""
    source = torch.ones(size // 4, dtype=torch.int32, device=device)

    def allocate() -> torch.Tensor:
        if device.type == "cuda":
            return torch.empty_like(source)
        return torch.from_numpy(np.empty(len(source), np.int32))

    return Peer(lambda: allocate().copy_(source) if copies else allocate().fill_(1))
