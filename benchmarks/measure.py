"""Clocks, the memory gauge and the floor."""

import ctypes
import functools
import itertools
import mmap
import re
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch

from tests.reference.engines import Peer

LIBC = ctypes.CDLL(None)
HUGE_PAGE = 2 << 20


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
    LIBC.malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = _status_bytes("VmRSS")
    result = run()
    return result, _status_bytes("VmHWM") - before


@functools.cache
def _threads(count: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(count)


def _write_on_huge_pages(target: torch.Tensor, source: torch.Tensor | None) -> None:
    """Each thread writes whole pages with the C library, since two that share one both clear it."""
    start, end = target.data_ptr(), target.data_ptr() + target.nbytes
    first_page = start - start % mmap.PAGESIZE
    LIBC.madvise(ctypes.c_void_p(first_page), ctypes.c_size_t(end - first_page), mmap.MADV_HUGEPAGE)
    edges = [start, *range(start - start % HUGE_PAGE + HUGE_PAGE, end, HUGE_PAGE), end]
    pages = iter(list(itertools.pairwise(edges)))

    def write() -> None:
        # A page at a time, since the kernel leaves one that it has just cleared in cache.
        for at, until in pages:
            if source is None:
                ctypes.memset(at, 0, until - at)
            else:
                ctypes.memmove(at, source.data_ptr() + at - start, until - at)

    count = torch.get_num_threads()
    others = [_threads(count).submit(write) for _ in range(1, count)]
    write()
    for other in others:
        other.result()


def floors(size: int, copies: bool, device: torch.device) -> list[Peer]:
    """Ways to allocate `size` bytes as our results are, and to fill them or copy into them.

    The floor is the fastest.
    """
    allocate = functools.partial(torch.empty, size // 4, dtype=torch.int32, device=device)
    if device.type == "cpu" and size > 16 * HUGE_PAGE:
        # The allocator maps these afresh for every call. Small pages then always lose, and so does
        # the C library's copy, which is no bound on ours.
        return [Peer(lambda: _write_on_huge_pages(allocate(), None))]
    source = allocate().fill_(1) if copies else None
    ways = [Peer(lambda: allocate().fill_(1) if source is None else allocate().copy_(source))]
    if device.type == "cpu" and size >= 2 * HUGE_PAGE:
        ways.append(Peer(lambda: _write_on_huge_pages(allocate(), source)))
    return ways
