"""What a sample call is, and the inputs that several families use."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from tests.helpers import Calls, random_boxes, random_rois

torch.manual_seed(0)
MAP, BOXES, SCORES = torch.randn(1, 36, 6, 6), random_boxes(30, 8, 8), torch.rand(30)


@dataclass
class Sample:
    op: str  # the native operator that it calls
    call: Callable  # a scriptable function or module of tensors
    inputs: Callable[[int], tuple]  # for a count of boxes or images; the first input is floating
    differentiable: bool = True  # whether the result is floating
    data_dependent: bool = False  # whether the result's shape is

    def module(self):
        return Calls(self.call)

    def native_call(self, count):
        """The member of `torch.ops.torch_ops` that it calls, and the arguments."""
        inputs = self.inputs(count)
        with _Recorder() as recorder:
            self.call(*inputs)
        return recorder.call

    def dynamic_shapes(self):
        """For `module()`: the axes that change with the count."""
        pairs = zip(self.inputs(3), self.inputs(4), strict=True)
        return (
            tuple({0: torch.export.Dim.DYNAMIC} if len(a) != len(b) else None for a, b in pairs),
        )


class _Recorder(TorchDispatchMode):
    def __torch_dispatch__(self, operator, types, arguments=(), options=None):
        if operator.namespace == "torch_ops":
            defaults = [each.default_value for each in operator._schema.arguments[len(arguments) :]]
            self.call = operator, [*arguments, *defaults]
        return operator(*arguments, **options or {})


def map_and_rois(count):
    return torch.randn(2, 12, 20, 24), random_rois(count, (2, 12, 20, 24))


def batch(count):
    return (torch.randn(count, 8, 10, 12),)


def channels_last_batch(count):
    return (batch(count)[0].contiguous(memory_format=torch.channels_last),)
