"""Times operators beside their peers, after checking that the results agree."""

import argparse
import inspect
import math
import pkgutil
import random
import sys
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

import benchmarks
from benchmarks import chart, measure
from benchmarks.case import Case, Setup
from benchmarks.report import REFERENCES, Report, table
from tests.reference.engines import Peer

INTERFACES = ["function", "module", "compile", *["script"] * hasattr(torch.jit, "script")]
# Below this, a result's memory is not what takes the time, so it gets no floor and no `out=`.
LARGE_RESULT = 1 << 20
# A peer that takes this many times as long as the fastest is not timed again.
OUT_OF_THE_RUNNING = 2
RETRIES = 10


def suites() -> list[ModuleType]:
    """Every module here that has `standard_cases` and `random_case`."""
    names = (each.name for each in pkgutil.iter_modules(benchmarks.__path__))
    modules = (import_module(f"benchmarks.{name}") for name in names if name != "__main__")
    return [module for module in modules if hasattr(module, "standard_cases")]


def through(interface: str, setup: Setup) -> Callable[[], Any]:
    function = setup.function
    if interface == "module" and setup.module:
        return partial(setup.module, *setup.inputs)
    if interface == "script":
        function = torch.jit.script(function)
    if interface == "compile":
        function = torch.compile(function, fullgraph=True)
    return partial(function, *setup.inputs, **setup.options)


def close(ours: torch.Tensor, theirs: torch.Tensor) -> bool:
    tolerance = 1e-3 if ours.element_size() > 2 else 5e-2
    return ours.shape == theirs.shape and torch.allclose(
        ours, theirs.to(ours), rtol=tolerance, atol=tolerance
    )


def best_times(
    own: dict[str, Peer], peers: dict[str, Peer], args: argparse.Namespace
) -> dict[str, float]:
    """Everyone keeps their best round, so that a disturbed one cannot flatter a ratio."""
    clock: Callable[[Peer, float], float]
    clock = measure.median_gpu_seconds if args.device.type == "cuda" else measure.median_seconds
    if args.kernels:
        clock = measure.kernel_seconds
    times = dict.fromkeys(own | peers, math.inf)

    def time_round(contenders: dict[str, Peer]) -> None:
        for name, contender in contenders.items():
            times[name] = min(times[name], clock(contender, args.seconds))

    for _ in range(args.rounds):
        time_round(own | peers)
        peers = {
            name: peers[name] for name in in_the_running({name: times[name] for name in peers})
        }
    # Memory that a virtual machine's host has taken back is slow to touch, for some calls. Readings
    # that contradict each other show that, and are taken again.
    floors = {name: own[name] for name in own if name.startswith("floor")}
    for _ in range(RETRIES):
        if floor_of(times) > times["ours"]:
            time_round(floors)
        if times["ours"] > 1.5 * (floor_of(times) + times.get("out", math.nan)):
            time_round({"ours": own["ours"]})
    return times


def floor_of(times: dict[str, float]) -> float:
    return min((times[name] for name in times if name.startswith("floor")), default=math.nan)


def in_the_running(times: dict[str, float]) -> list[str]:
    return [name for name in times if times[name] <= OUT_OF_THE_RUNNING * min(times.values())]


def large_result_contenders(
    setups: list[Setup], result: Any, size: int, args: argparse.Namespace
) -> dict[str, Peer]:
    """The floors, and our function with `out=` if it takes that."""
    ways = zip(*(measure.floors(size, setup.copies, args.device) for setup in setups), strict=True)
    contenders = {f"floor {index}": measure.rotating(list(way)) for index, way in enumerate(ways)}
    if args.interface == "function" and "out" in inspect.signature(setups[0].function).parameters:
        out = tree_leaves(result)[0]
        filling = (replace(each, options={**each.options, "out": out.clone()}) for each in setups)
        contenders["out"] = measure.rotating([Peer(through("function", each)) for each in filling])
    return contenders


def benchmark(
    case: Case, setups: list[Setup], peer_names: Sequence[str], args: argparse.Namespace
) -> Report:
    ours = [Peer(through(args.interface, setup)) for setup in setups]
    if args.interface in ("script", "compile"):
        ours[0].run()
    expected, peak = measure.run_with_peak(ours[0].run, args.device)
    size = sum(each.nbytes for each in tree_leaves(expected))
    own, extra_bytes = {"ours": measure.rotating(ours)}, {"ours": max(peak - size, 0)}
    peers, disagrees = {}, False
    for name in peer_names:
        copies = [peer for each in setups if name in each.peers and (peer := each.peers[name]())]
        if not copies:
            continue
        output, peak = measure.run_with_peak(copies[0].run, args.device)
        if (setups[0].agrees or close)(expected, copies[0].result(output)):
            peers[name], extra_bytes[name] = measure.rotating(copies), max(peak - size, 0)
        else:
            print(f"{case.name}: {name} gives another result, and is left out")
            disagrees |= name in REFERENCES
        del output
    is_gpu = args.device.type == "cuda"
    if is_gpu or (size >= LARGE_RESULT and torch.get_num_threads() == args.threads[0]):
        own |= large_result_contenders(setups, expected, size, args)
    del expected

    times = best_times(own, peers, args)
    return Report(
        case.name,
        torch.get_num_threads(),
        case.gpu_target if is_gpu else case.target,
        times["ours"],
        times.get("out", math.nan),
        floor_of(times) if floor_of(times) <= times["ours"] else math.nan,
        {name: times[name] for name in peers},
        extra_bytes,
        disagrees,
    )


def benchmark_on_each_thread_count(case: Case, args: argparse.Namespace) -> Report:
    torch.manual_seed(args.random or 0)
    torch.compiler.reset()
    torch.set_num_threads(args.threads[0])
    setups = [case.prepare(args.device) for _ in range(args.rotate)]
    report = benchmark(case, setups, args.peer or list(setups[0].peers), args)
    for threads in args.threads[1:]:
        torch.set_num_threads(threads)
        report.other_threads.append(benchmark(case, setups, in_the_running(report.peers), args))
        report.disagrees |= report.other_threads[-1].disagrees
    return report


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("words", nargs="*", help="run the cases whose name holds all of these")
    parser.add_argument("--random", type=int, metavar="SEED", help="draw fresh shapes")
    parser.add_argument("--count", type=int, default=10, help="random cases per suite")
    parser.add_argument("--worst", type=int, default=5, help="random cases to list at the end")
    parser.add_argument("--interface", choices=INTERFACES, default="function")
    parser.add_argument(
        "--threads",
        type=lambda text: [int(count) for count in text.split(",")],
        default=[torch.get_num_threads()],
        help="such as 2,1: each count after the first adds a column of ratios",
    )
    parser.add_argument("--device", type=torch.device, default="cpu")
    parser.add_argument("--peer", action="append", help="time only this peer; may be repeated")
    parser.add_argument("--rotate", type=int, default=1, help="sets of inputs to take turns with")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=0.06, help="per contender and round")
    parser.add_argument("--kernels", action="store_true", help="count only the GPU's own time")
    parser.add_argument("--chart", type=Path, help="draw the ratios into this file")
    return parser.parse_args()


def main() -> int:
    args = parse_arguments()
    warnings.simplefilter("ignore", FutureWarning)  # TorchScript's deprecation
    warnings.filterwarnings("ignore", module="torch.profiler")
    reports, failures = [], 0
    for suite in suites():
        draw = random.Random(args.random)
        cases = (
            suite.standard_cases()
            if args.random is None
            else (suite.random_case(draw) for _ in range(args.count))
        )
        for case in cases:
            fits_device = args.device.type == "cuda" or not case.gpu_only
            if not fits_device or not all(word in case.name for word in args.words):
                continue
            try:
                reports.append(benchmark_on_each_thread_count(case, args))
                print(reports[-1], flush=True)
            except Exception as error:  # the later cases' times are still wanted
                failures += 1
                print(f"FAILED {case.name}: {error!r}", flush=True)
    if args.random is not None:
        print("\nLowest ratios:")
        timed = (report for report in reports if report.peers)
        print(*sorted(timed, key=lambda report: report.ratio)[: args.worst], sep="\n")
    elif reports:
        print(f"\n{table(reports)}\n")
    if args.chart:
        chart.draw({report.name: report.ratio for report in reports if report.peers}, args.chart)
    wrong = [report.name for report in reports if report.disagrees]
    print(f"{len(reports)} cases; results that differ from torch's or torchvision's: {wrong or 0}")
    return 0 if reports and not wrong and not failures else 1


if __name__ == "__main__":
    sys.exit(main())
