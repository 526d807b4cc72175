"""Calls an operator from Python."""

from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_compiling, is_exporting

from torch_ops._errors import raise_with_true_type
from torch_ops._schema import Operator, items_of
from torch_ops._torch import call_quickly
from torch_ops._tracing import call_traced, has_traced_numbers

OPERATORS: dict[str, Operator] = {}
# By the operator's name: the one that takes `out` before the same arguments.
TWINS: dict[str, Operator] = {}


def _call_converted(operator: Operator, arguments: tuple[Any, ...]) -> Any:
    converted = operator.convert(arguments)
    if has_traced_numbers(operator, converted):
        return call_traced(operator, converted)
    return operator.overload(*converted)


def _check_integers(operator: Operator, arguments: tuple[Any, ...]) -> None:
    for parameter, argument in zip(operator.parameters, arguments, strict=True):
        for value in items_of(argument):
            if isinstance(value, int) and not -(2**63) <= value < 2**63:
                raise ValueError(
                    f"{operator.name}: {parameter.name} must fit 64 bits; got {value}"
                ) from None


def copied_into(name: str, out: Tensor, result: Any) -> Any:
    """`result` with its first tensor moved to `out`, under the kernels' rules for that."""
    first = result[0] if isinstance(result, tuple) else result
    if (out.dtype, out.device) != (first.dtype, first.device) or out.shape != first.shape:
        raise ValueError(
            f"{name}: out must be {first.dtype} {list(first.shape)} on {first.device}; "
            f"got {out.dtype} {list(out.shape)} on {out.device}"
        )
    # A dense result that is not contiguous has its channels innermost.
    if not (out if first.is_contiguous() else out.movedim(1, -1)).is_contiguous():
        layout = "contiguous" if first.is_contiguous() else "channels_last"
        raise ValueError(f"{name}: out must be {layout}; got strides {list(out.stride())}")
    out.copy_(first)
    return (out, *result[1:]) if isinstance(result, tuple) else out


def _call_into(name: str, arguments: tuple[Any, ...], out: Tensor) -> Any:
    # What is recorded may go on to a format that has no twins.
    if isinstance(out, Tensor) and (is_exporting() or torch.jit.is_tracing()):
        return copied_into(name, out, call(name, arguments))
    second = call(name, (out, *arguments), table=TWINS)
    return out if second is None else (out, second)


def call(
    name: str,
    arguments: tuple[Any, ...],
    out: Tensor | None = None,
    table: dict[str, Operator] = OPERATORS,
) -> Any:
    """Calls `torch.ops.torch_ops.<name>`. A list in the schema must be a list here."""
    if out is not None:
        return _call_into(name, arguments, out)
    operator = table[name]
    if is_compiling():
        return _call_converted(operator, arguments)
    try:
        # This is every call's fixed cost, so it is written for speed.
        is_plain = (*map(type, arguments),) in operator.plain_signatures
        for index, types in operator.plain_items:
            for item in arguments[index] or ():
                if type(item) not in types:
                    is_plain = False
        if not is_plain:
            return _call_converted(operator, arguments)
        return call_quickly(operator.overload, arguments, operator.up_to_last_tensor)
    except RuntimeError as error:
        _check_integers(operator, arguments)
        raise_with_true_type(name, error)
        raise
