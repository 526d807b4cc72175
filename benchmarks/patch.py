"""Times torchvision's and torch's own calls with and without `torch_ops.patch()`."""

import argparse
import io
import random
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import nn
from torchvision import ops

import torch_ops
from benchmarks import measure
from benchmarks.case import describe, random_map
from benchmarks.region_pool import Pooling
from tests.reference.engines import Peer
from tests.reference.scenes import clustered_boxes, random_boxes
from tests.reference.shapes import rotated

Call = tuple[str, Callable[[], Any]]


def pool(device: torch.device, pooling: Pooling, saved: bool = False) -> Call:
    modules = {
        "roi_align": ops.RoIAlign,
        "ps_roi_align": ops.PSRoIAlign,
        "ps_roi_pool": ops.PSRoIPool,
    }
    module = modules[pooling.op](**pooling.options())
    return called(pooling.case(0).name, module, pooling.inputs(device), saved)


def rotated_iou(device: torch.device, rows: int, columns: int) -> Call:
    corners = nn.functional.pad(random_boxes(rows + columns, (16, 256)), (1, 0))
    boxes = rotated(corners)[:, 1:].contiguous().to(device).split([rows, columns])
    return f"box_iou {rows} by {columns} rotated", partial(ops.box_iou, *boxes, "cxcywhr")


def nms(device: torch.device, count: int, clustered: bool) -> Call:
    boxes = (clustered_boxes if clustered else random_boxes)(count, (16, 256)).to(device)
    name = f"nms {count} {'clustered' if clustered else 'uniform'} boxes"
    return name, partial(ops.nms, boxes, torch.rand(count, device=device), 0.5)


def shuffle(
    device: torch.device,
    module: nn.Module,
    shape: tuple[int, ...],
    channels_last: bool = False,
    dtype: torch.dtype = torch.float32,
    saved: bool = False,
) -> Call:
    name = f"{module} {describe(shape, dtype, channels_last)}"
    return called(name, module, (random_map(shape, dtype, channels_last, device),), saved)


def called(name: str, module: nn.Module, inputs: tuple[Any, ...], saved: bool) -> Call:
    if saved:
        file = io.BytesIO(torch.jit.script(module).save_to_buffer())
        return f"{name}, saved", partial(torch.jit.load(file), *inputs)
    return name, partial(module, *inputs)


def standard_calls(device: torch.device) -> Iterator[Call]:
    for saved in [False, True][: 1 + hasattr(torch.jit, "script")]:
        yield pool(device, Pooling(), saved)
        yield shuffle(device, nn.PixelShuffle(2), (1, 256, 180, 320), saved=saved)
    yield pool(device, Pooling(stride=16, sides=(32, 600), ratio=0))
    yield pool(device, Pooling(boxes=8))
    yield pool(device, Pooling(boxes=1, channels=3))
    for op in ("ps_roi_align", "ps_roi_pool"):
        yield pool(device, Pooling(op, channels=490, stride=16, sides=(32, 600)))
    yield rotated_iou(device, 500, 500)
    for count in (10, 1000, 5000):
        for clustered in (False, True):
            yield nms(device, count, clustered)
    yield shuffle(device, nn.PixelShuffle(3), (1, 27, 360, 640))
    yield shuffle(device, nn.PixelShuffle(2), (1, 256, 180, 320), channels_last=True)
    yield shuffle(device, nn.PixelUnshuffle(2), (1, 64, 360, 640))
    yield shuffle(device, nn.PixelShuffle(2), (1, 4, 8, 8))


def random_call(device: torch.device, draw: random.Random) -> Call:
    """Small ones, where it matters whether a call is taken."""
    kind, channels_last = draw.random(), draw.random() < 0.4
    channels = draw.choice([1, 3, 8, 16, 64])
    if kind < 0.1:
        return nms(device, round(3000 ** draw.random()), draw.random() < 0.5)
    if kind < 0.2:
        return rotated_iou(device, round(300 ** draw.random()), round(30 ** draw.random()))
    if kind < 0.7:
        op = draw.choice(["roi_align", "roi_align", "ps_roi_align", "ps_roi_pool"])
        side = draw.choice([1, 2, 7, 14] if op == "roi_align" else [1, 3, 7])
        pooling = Pooling(
            op,
            channels=channels if op == "roi_align" else channels * side**2,
            stride=draw.choice([16, 32]),
            boxes=round((5000 / side**2) ** draw.random()),
            sides=draw.choice([(2, 16), (16, 112), (32, 600)]),
            size=(side, side),
            ratio=draw.choice([0, 1, 2]),
            channels_last=channels_last,
        )
        return pool(device, pooling)
    factor = draw.choice([2, 2, 3, 4, 8])
    side = max(round((2 ** draw.uniform(12, 21) / channels) ** 0.5 / factor), 1)
    dtype = draw.choice([torch.float32, torch.float32, torch.bfloat16, torch.float64, torch.uint8])
    if draw.random() < 0.6:
        shape = 1, channels * factor**2, side, side
        return shuffle(device, nn.PixelShuffle(factor), shape, channels_last, dtype)
    shape = 1, channels, side * factor, side * factor
    return shuffle(device, nn.PixelUnshuffle(factor), shape, channels_last, dtype)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.patch", description=__doc__)
    parser.add_argument("--random", type=int, metavar="SEED", help="draw small shapes")
    parser.add_argument("--count", type=int, default=200, help="random calls")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--device", type=torch.device, default="cpu")
    args = parser.parse_args()
    warnings.simplefilter("ignore", FutureWarning)  # TorchScript's deprecation
    torch.set_num_threads(args.threads)
    torch.manual_seed(0)
    calls, seconds = standard_calls(args.device), 0.2
    if args.random is not None:
        draw = random.Random(args.random)
        calls, seconds = (random_call(args.device, draw) for _ in range(args.count)), 0.004
    clock: Callable[[Peer, float], float] = partial(measure.median_seconds, pause=0)
    if args.device.type == "cuda":
        clock = measure.median_gpu_seconds

    rows = []
    for name, call in calls:
        expected = call()
        with torch_ops.patch():
            torch.testing.assert_close(call(), expected, rtol=1e-4, atol=1e-4, check_stride=True)
        before = after = float("inf")
        for _ in range(2):
            before = min(before, clock(Peer(call), seconds))
            with torch_ops.patch():
                after = min(after, clock(Peer(call), seconds))
        rows.append((name, before * 1e3, after * 1e3))
    if args.random is not None:
        print("Most time lost:")
        rows = sorted(rows, key=lambda row: row[1] - row[2])[:10]
    for name, before, after in rows:
        print(f"{name}: {before:.3g} ms, patched {after:.3g} ms, {before / after:.1f}x")


if __name__ == "__main__":
    main()
