"""Times each of the CPU's pooling routes against the one that the costs choose.

python -m benchmarks.region_pool_routes [--count 200] [--seed 0]
"""

import argparse
import random
import statistics
from functools import partial

import torch

from benchmarks import measure, region_pool
from benchmarks.case import Case
from tests.reference.engines import Peer

ROUTES = ["windows", "across", "direct", "interleaved", "staged", "planar", "packed", "scalar"]
CHOSEN = ""


def seconds_by_route(case: Case) -> dict[str, float]:
    """Leaves out the routes that the case's map rules out."""
    setup = case.prepare(torch.device("cpu"))
    call = Peer(partial(setup.function, *setup.inputs, **setup.options))
    times = {}
    for route in (CHOSEN, *ROUTES):
        torch.ops.torch_ops._force_route(route)
        seconds = min(measure.median_seconds(call, 0.005, pause=0) for _ in range(3))
        if torch.ops.torch_ops._force_route(CHOSEN) > 0 or route == CHOSEN:
            times[route] = seconds
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    torch.set_num_threads(1)
    torch.manual_seed(args.seed)
    draw = random.Random(args.seed)
    losses = []
    for case in (region_pool.random_case(draw) for _ in range(args.count)):
        times = seconds_by_route(case)
        columns = ", ".join(
            f"{route or 'chosen'} {each * 1e3:.3g}" for route, each in times.items()
        )
        losses.append((times[CHOSEN] / min(times.values()), f"{case.name}\n  ms: {columns}"))
    for loss, description in sorted(losses, reverse=True)[:10]:
        print(f"{loss:.2f}x the best: {description}")
    mean = statistics.geometric_mean(loss for loss, _ in losses)
    print(f"The chosen route takes {mean:.3f} times as long as the best, on geometric average.")


if __name__ == "__main__":
    main()
