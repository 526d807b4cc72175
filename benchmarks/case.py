"""What a benchmark case is, and the inputs that several operators' cases share."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor

IMAGE_SIZE = (800, 1216)


@dataclass
class Peer:
    """Another library's way to get a case's result."""

    run: Callable[[], Any]
    # Brings what `run` returned into our form, outside the timing.
    result: Callable[[Any], Any] = lambda output: output
    # The last run's time in seconds, where the wall clock would include other work.
    own_time: Callable[[], float] | None = None


@dataclass
class Setup:
    """A case with its inputs made."""

    function: Callable[..., Any]
    inputs: tuple[Any, ...]
    options: dict[str, Any]
    # Each is built when its turn comes, and gives None if it cannot do this case.
    peers: dict[str, Callable[[], Peer | None]] = field(default_factory=dict)
    module: torch.nn.Module | None = None
    # Whether a peer's result is ours. The default is torch.testing's closeness.
    agrees: Callable[[Any, Any], bool] | None = None
    # The floor copies the output, rather than only filling it.
    copies: bool = False


@dataclass
class Case:
    name: str
    target: float
    prepare: Callable[[torch.device], Setup]
    gpu_target: float = 2
    gpu_only: bool = False


Cases = Iterator[Case]


def on_gpu(*cases: Case) -> Cases:
    """Cases that are timed on a GPU alone."""
    return (replace(case, gpu_only=True) for case in cases)


def random_boxes(
    count: int, sides: tuple[float, float], image_size: tuple[int, int] = IMAGE_SIZE
) -> Tensor:
    """`[count, 4]`: log-uniform in size, from 1:2 to 2:1, and placed uniformly on the image."""
    side = torch.empty(count, 1).uniform_(math.log(sides[0]), math.log(sides[1])).exp()
    stretch = torch.empty(count, 1).uniform_(-0.5, 0.5).exp2()
    limits = torch.tensor(image_size[::-1], dtype=torch.float32)
    size = torch.minimum(side * torch.cat([stretch, 1 / stretch], 1), limits - 1)
    corner = torch.rand(count, 2) * (limits - 1 - size)
    return torch.cat([corner, corner + size], 1)


def clustered_boxes(
    count: int, sides: tuple[float, float], image_size: tuple[int, int] = IMAGE_SIZE
) -> Tensor:
    """As a detector makes them: about 40 jittered copies of each object."""
    objects = random_boxes(max(count // 40, 1), sides, image_size)
    boxes = objects[torch.randint(len(objects), (count,))]
    size = (boxes[:, 2:] - boxes[:, :2]).repeat(1, 2)
    limits = torch.tensor(image_size[::-1]).repeat(2) - 1
    return (boxes + size * 0.1 * torch.randn(count, 4).clamp(-3, 3)).clamp(min=0).minimum(limits)


def type_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def describe(shape: tuple[int, ...], dtype: torch.dtype, channels_last: bool) -> str:
    layout = "channels_last" if channels_last else "contiguous"
    return f"{'x'.join(map(str, shape))} {type_name(dtype)} {layout}"


def random_map(
    shape: tuple[int, ...], dtype: torch.dtype, channels_last: bool, device: torch.device
) -> Tensor:
    """From 0 to 1, or to 255 for an integer type."""
    layout = torch.channels_last if channels_last else torch.contiguous_format
    values = torch.rand(shape, device=device) * (1 if dtype.is_floating_point else 256)
    return values.to(dtype, memory_format=layout)
