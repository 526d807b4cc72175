"""The upsampling step of a transposed convolution."""

from typing import Any

import torch
from torch import Tensor, nn

from torch_ops import _layout
from torch_ops._arguments import Ints, int_list
from torch_ops._call import call
from torch_ops._registration import register_operator
from torch_ops._scalars import is_sequence, scalar, setting


@torch.fx.wrap
def deconv_upsample(
    input: Tensor, stride: Ints, padding: Ints = 0, value: float = 0.0, out: Tensor | None = None
) -> Tensor:
    """Puts `stride - 1` copies of `value` between neighbours on each spatial axis, then pads.

    Args:
        input: `[N, C, *spatial]` with 1 to 3 spatial axes, of any type.
        stride: One number, or one per axis.
        padding: One number, or two per axis in `F.pad`'s order. A negative entry crops.
        value: What fills the gaps and the padding.
        out: A tensor of the result's shape, type and layout, to fill and return.
    """
    arguments = (input, int_list(stride), int_list(padding), value)
    if not torch.jit.is_scripting():
        return call("deconv_upsample", arguments, out)
    if out is not None:
        torch.ops.torch_ops._deconv_upsample_into(out, *arguments)
        return out
    return torch.ops.torch_ops.deconv_upsample(*arguments)


def deconv_padding(
    kernel_size: Ints,
    padding: Ints = 0,
    output_padding: Ints = 0,
    dilation: Ints = 1,
) -> list[int]:
    """The padding with which `deconv_upsample` and a convolution equal `conv_transpose`.

    The arguments are `conv_transpose`'s, each one number or one per axis. If all are plain
    numbers, the result is for two axes; for one axis, give `kernel_size` as `[k]`.
    """
    names = ["kernel_size", "padding", "output_padding", "dilation"]
    values = [
        int_list(kernel_size),
        int_list(padding),
        int_list(output_padding),
        int_list(dilation),
    ]
    if torch.jit.is_scripting():
        is_one_number = isinstance(kernel_size, int)
    else:
        is_one_number = not is_sequence(kernel_size)
        values = [
            [scalar("deconv_padding", name, "int", item) for item in each]
            for name, each in zip(names, values)  # noqa: B905, since TorchScript parses this too
        ]
    axes = max([len(each) for each in values])
    if axes == 1 and is_one_number:
        axes = 2
    for index, each in enumerate(values):
        name, least = names[index], [1, 0, 0, 1][index]
        if len(each) not in (1, axes) or axes > 3 or min(each) < least:
            raise ValueError(
                f"deconv_padding: {name} must be at least {least}, and one number or one for "
                f"each of 1 to 3 axes; got {each}"
            )
    result: list[int] = []
    for axis in range(axes - 1, -1, -1):
        kernel, cropped, extra, spacing = [each[axis % len(each)] for each in values]
        before = spacing * (kernel - 1) - cropped
        result += [before, before + extra]
    return result


@register_operator("deconv_upsample", "torch.nn.functional.conv_transpose1d, 2d or 3d")
def _fake_deconv_upsample(input: Tensor, stride: list[int], padding: list[int]) -> Tensor:
    shape: list[Any] = list(input.shape)
    for back in range(input.dim() - 2):
        spread = (shape[-1 - back] - 1) * stride[(-1 - back) % len(stride)] + 1
        pads = padding[2 * back % len(padding)] + padding[(2 * back + 1) % len(padding)]
        shape[-1 - back] = torch.sym_max(spread, 0) + pads
    return _layout.empty(input, shape, _layout.is_channels_last(input))


class DeconvUpsample(nn.Module):
    """`deconv_upsample` as a module."""

    def __init__(self, stride: Ints, padding: Ints = 0, value: float = 0.0) -> None:
        super().__init__()
        self.stride = int_list(setting(self, "stride", "ints", stride))
        self.padding = int_list(setting(self, "padding", "ints", padding))
        self.value = setting(self, "value", "float", value)

    def forward(self, input: Tensor) -> Tensor:
        return deconv_upsample(input, self.stride, self.padding, self.value)

    def extra_repr(self) -> str:
        return f"stride={self.stride}, padding={self.padding}, value={self.value}"
