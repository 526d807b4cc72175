"""What a benchmark case is, and the inputs that several operators' cases share."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor

from tests.reference.engines import Peer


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
