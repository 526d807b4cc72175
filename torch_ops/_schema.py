"""What an operator's schema asks of its arguments."""

from dataclasses import dataclass
from itertools import product
from typing import Any

import torch
from torch import Tensor, nn
from torch.compiler import is_compiling
from torch.overrides import is_tensor_like

from torch_ops import _torch
from torch_ops._labelled import unlabelled
from torch_ops._scalars import refuse_type, scalar

# The Python types that reach a kernel unchanged, by the schema's name for the kind.
_PLAIN: dict[str, tuple[type, ...]] = {
    "Tensor": (Tensor, nn.Parameter),
    "int": (int,),
    "float": (int, float),
    "bool": (bool,),
    "str": (str,),
    "ScalarType": (torch.dtype,),
}
_OBJECTS = {"Tensor": "a tensor", "str": "a string", "ScalarType": "a torch.dtype"}


@dataclass(frozen=True)
class Parameter:
    name: str
    kind: str
    is_list: bool
    is_optional: bool
    default: Any

    def plain_types(self) -> tuple[type, ...]:
        types = (list,) if self.is_list else _PLAIN[self.kind]
        return (*types, type(None)) if self.is_optional else types

    def convert(self, op: str, value: Any) -> Any:
        if value is None and self.is_optional:
            return None
        if self.is_list:
            return [self._convert_item(op, f"each item of {self.name}", each) for each in value]
        return self._convert_item(op, self.name, value)

    def _convert_item(self, op: str, name: str, value: Any) -> Any:
        if self.kind == "Tensor" and isinstance(value, Tensor):
            return unlabelled(op, name, value)
        if isinstance(value, _PLAIN[self.kind]) and self.kind in _OBJECTS:
            return value
        # Such as torch.fx's proxies, which torch.ops hands the call to.
        if not is_compiling() and not isinstance(value, Tensor) and is_tensor_like(value):
            return value
        if self.kind in _OBJECTS:
            refuse_type(op, name, _OBJECTS[self.kind], value)
        return scalar(op, name, self.kind, value)


def _parameter(argument: Any) -> Parameter:
    kind = argument.real_type
    if is_optional := kind.kind() == "OptionalType":
        kind = kind.getElementType()
    if is_list := kind.kind() == "ListType":
        kind = kind.getElementType()
    name = str(kind).replace("SymInt", "int")
    return Parameter(argument.name, name, is_list, is_optional, argument.default_value)


class Operator:
    """A member of `torch.ops.torch_ops`."""

    def __init__(self, name: str, native_name: str | None = None) -> None:
        self.name = name
        self.overload = getattr(torch.ops.torch_ops, native_name or name).default
        self.parameters = [_parameter(each) for each in _torch.schema_of(self.overload).arguments]
        # Together, these recognise the calls that need no conversion.
        self.plain_signatures = set(product(*(each.plain_types() for each in self.parameters)))
        self.plain_items = [
            (index, frozenset(_PLAIN[each.kind]))
            for index, each in enumerate(self.parameters)
            if each.is_list
        ]
        kinds = [each.kind for each in self.parameters]
        self.up_to_last_tensor = slice(len(kinds) - kinds[::-1].index("Tensor"))

    def named(self, arguments: tuple[Any, ...]) -> dict[str, Any]:
        """The dispatcher leaves out trailing arguments that have their defaults."""
        defaults = [each.default for each in self.parameters[len(arguments) :]]
        pairs = zip(self.parameters, [*arguments, *defaults], strict=True)
        return {parameter.name: value for parameter, value in pairs}

    def convert(self, arguments: tuple[Any, ...]) -> tuple[Any, ...]:
        pairs = zip(self.parameters, arguments, strict=True)
        return tuple([parameter.convert(self.name, value) for parameter, value in pairs])


def items_of(argument: Any) -> list[Any]:
    return argument if isinstance(argument, list) else [argument]


def tensors_in(arguments: tuple[Any, ...]) -> list[Tensor]:
    return [item for each in arguments for item in items_of(each) if isinstance(item, Tensor)]
