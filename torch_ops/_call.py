"""Calls an operator from Python."""

from typing import Any

from torch.compiler import is_compiling

from torch_ops._errors import raise_with_true_type
from torch_ops._schema import Operator, items_of
from torch_ops._torch import call_quickly
from torch_ops._tracing import call_traced, has_traced_numbers

OPERATORS: dict[str, Operator] = {}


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


def call(name: str, arguments: tuple[Any, ...]) -> Any:
    """Calls `torch.ops.torch_ops.<name>`. A list in the schema must be a list here."""
    operator = OPERATORS[name]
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
