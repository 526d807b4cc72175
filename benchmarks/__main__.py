"""Times operators beside their peers, after checking that the results agree."""

import argparse
import pkgutil
import random
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass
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
from tests.reference.engines import Peer

INTERFACES = ["function", "module", "compile", *["script"] * hasattr(torch.jit, "script")]
REFERENCES = ["torch", "torchvision"]  # the peers whose results we promise
MIB = 1 << 20


@dataclass
class Report:
    name: str
    target: float
    ours: float
    floor: float
    peers: dict[str, float]
    extra_bytes: dict[str, int]
    disagrees: bool

    @property
    def ratio(self) -> float:
        return min(self.peers.values(), default=float("nan")) / self.ours

    def __str__(self) -> str:
        verdict = "met" if self.ratio >= self.target else "MISSED"
        if verdict == "MISSED" and self.ours <= 1.25 * self.floor:
            verdict = "at the floor"
        if self.disagrees:
            verdict = "WRONG"
        times = {"ours": self.ours, **self.peers}
        columns = (
            f"{name} {seconds * 1e3:.3g} ms +{self.extra_bytes[name] / MIB:.0f} MiB"
            for name, seconds in times.items()
        )
        return (
            f"{self.name}\n  {self.ratio:6.1f}x of {self.target:g}x, {verdict}: "
            f"{', '.join(columns)}, floor {self.floor * 1e3:.3g} ms"
        )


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


def benchmark(case: Case, args: argparse.Namespace) -> Report:
    torch.manual_seed(args.random or 0)
    torch.compiler.reset()
    setups = [case.prepare(args.device) for _ in range(args.rotate)]
    ours = [Peer(through(args.interface, setup)) for setup in setups]
    if args.interface in ("script", "compile"):
        ours[0].run()
    expected, peak = measure.run_with_peak(ours[0].run, args.device)
    size = sum(each.nbytes for each in tree_leaves(expected))
    contenders, extra_bytes = {"ours": measure.rotating(ours)}, {"ours": max(peak - size, 0)}
    disagrees = False
    for name in args.peer or setups[0].peers:
        peers = [peer for setup in setups if name in setup.peers and (peer := setup.peers[name]())]
        if not peers:
            continue
        output, peak = measure.run_with_peak(peers[0].run, args.device)
        if (setups[0].agrees or close)(expected, peers[0].result(output)):
            contenders[name], extra_bytes[name] = measure.rotating(peers), max(peak - size, 0)
        else:
            print(f"{case.name}: {name} gives another result, and is left out")
            disagrees |= name in REFERENCES
        del output
    del expected

    is_gpu = args.device.type == "cuda"
    floors = [measure.floor(size, setup.copies, args.device) for setup in setups]
    contenders["floor"] = measure.rotating(floors)
    clock: Callable[[Peer, float], float]
    clock = measure.median_gpu_seconds if is_gpu else measure.median_seconds
    if args.kernels:
        clock = measure.kernel_seconds
    # Everyone keeps their best round, so that a disturbed one cannot flatter a ratio.
    times = dict.fromkeys(contenders, float("inf"))
    for _ in range(args.rounds):
        for name, peer in contenders.items():
            times[name] = min(times[name], clock(peer, args.seconds))
    target = case.gpu_target if is_gpu else case.target
    our_time, floor = times.pop("ours"), times.pop("floor")
    return Report(case.name, target, our_time, floor, times, extra_bytes, disagrees)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("words", nargs="*", help="run the cases whose name holds all of these")
    parser.add_argument("--random", type=int, metavar="SEED", help="draw fresh shapes")
    parser.add_argument("--count", type=int, default=10, help="random cases per suite")
    parser.add_argument("--worst", type=int, default=5, help="random cases to list at the end")
    parser.add_argument("--interface", choices=INTERFACES, default="function")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--device", type=torch.device, default="cpu")
    parser.add_argument("--peer", action="append", help="time only this peer; may be repeated")
    parser.add_argument("--rotate", type=int, default=1, help="sets of inputs to take turns with")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=0.15, help="per contender and round")
    parser.add_argument("--kernels", action="store_true", help="count only the GPU's own time")
    parser.add_argument("--chart", type=Path, help="draw the ratios into this file")
    return parser.parse_args()


def main() -> int:
    args = parse_arguments()
    warnings.simplefilter("ignore", FutureWarning)  # TorchScript's deprecation
    warnings.filterwarnings("ignore", module="torch.profiler")
    torch.set_num_threads(args.threads)
    reports = []
    for suite in suites():
        draw = random.Random(args.random)
        cases = (
            suite.standard_cases()
            if args.random is None
            else (suite.random_case(draw) for _ in range(args.count))
        )
        for case in cases:
            fits_device = args.device.type == "cuda" or not case.gpu_only
            if fits_device and all(word in case.name for word in args.words):
                reports.append(benchmark(case, args))
                print(reports[-1], flush=True)
    if args.random is not None:
        print("\nLowest ratios:")
        timed = (report for report in reports if report.peers)
        print(*sorted(timed, key=lambda report: report.ratio)[: args.worst], sep="\n")
    if args.chart:
        chart.draw({report.name: report.ratio for report in reports if report.peers}, args.chart)
    wrong = [report.name for report in reports if report.disagrees]
    print(f"{len(reports)} cases; results that differ from torch's or torchvision's: {wrong or 0}")
    return 0 if reports and not wrong else 1


if __name__ == "__main__":
    sys.exit(main())
