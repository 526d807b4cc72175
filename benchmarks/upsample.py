"""Cases for deconv_upsample."""

import random

import torch

import torch_ops
from benchmarks.case import Case, Cases, Setup, describe, on_gpu, random_map
from tests.reference.engines import Peer


def _case(
    shape: tuple[int, ...], stride: int, padding: int, dtype: torch.dtype, channels_last: bool
) -> Case:
    def prepare(device: torch.device) -> Setup:
        input = random_map(shape, dtype, channels_last, device)
        spread = [(size - 1) * stride + 1 for size in shape[2:]]
        result_shape = *shape[:2], *(size + 2 * padding for size in spread)
        rows, columns = (slice(padding, padding + size, stride) for size in spread)
        layout = torch.channels_last if channels_last else torch.contiguous_format

        def with_torch() -> torch.Tensor:
            result = torch.empty(result_shape, dtype=dtype, device=device, memory_format=layout)
            result.zero_()[..., rows, columns] = input
            return result

        return Setup(
            torch_ops.deconv_upsample,
            (input,),
            {"stride": stride, "padding": padding},
            {"torch": lambda: Peer(with_torch)},
            torch_ops.DeconvUpsample(stride, padding),
        )

    name = f"deconv_upsample {describe(shape, dtype, channels_last)} stride {stride} pad {padding}"
    return Case(name, 5, prepare)


def standard_cases() -> Cases:
    for channels_last in (False, True):
        yield _case((1, 256, 100, 152), 2, 0, torch.float32, channels_last)
    yield _case((1000, 256, 1, 1), 2, 1, torch.float32, channels_last=False)
    yield from on_gpu(_case((8, 64, 90, 160), 3, 2, torch.float16, channels_last=False))


def random_case(draw: random.Random) -> Case:
    while True:
        stride = draw.choice([2, 2, 3, 4, 5, 8])
        sides = (round(4 * 100 ** draw.random()) for _ in range(2))
        shape = draw.choice([1, 2, 16]), draw.choice([1, 3, 17, 256, 490]), *sides
        dtype = draw.choice(
            [torch.uint8, torch.float16, torch.float32, torch.float32, torch.float64]
        )
        if torch.Size(shape).numel() * stride**2 < 2e7:
            return _case(shape, stride, draw.randrange(3), dtype, draw.random() < 0.4)
