"""Keeps sizes variable under `torch.jit.trace`.

A size read from a shape is then a tensor. `torch.ops` would record its value as a constant, whereas
a TorchScript function records the conversion.
"""

from functools import cache
from hashlib import sha1
from typing import Any

import torch
from torch import Tensor

from torch_ops._schema import Operator, items_of
from torch_ops._torch import script_function

# Without the tensor's own cast, TorchScript would pass an int where it was told to make a float.
_CONVERSIONS = {
    "Tensor": "{}",
    "int": "int({}.long())",
    "float": "float({}.double())",
    "bool": "bool({} != 0)",
}


@cache
def _compiled(source: str) -> Any:
    # A saved trace refers to the function by name, which must be qualified and its own.
    name = f"__torch__.torch_ops.traced.call_{sha1(source.encode()).hexdigest()[:12]}"
    return script_function(name, torch.jit.CompilationUnit(source).call.graph)


def call_traced(operator: Operator, arguments: tuple[Any, ...]) -> Any:
    declarations: list[str] = []
    values: list[Any] = []

    def declare(kind: str, value: Any) -> str:
        if value is None:
            return "None"
        name, is_tensor = f"x{len(values)}", isinstance(value, Tensor)
        declared = "Tensor" if is_tensor else kind.replace("ScalarType", "int")
        declarations.append(f"{name}: {declared}")
        values.append(value)
        return _CONVERSIONS[kind].format(name) if is_tensor else name

    expressions = []
    for parameter, argument in zip(operator.parameters, arguments, strict=True):
        items = ", ".join(declare(parameter.kind, each) for each in items_of(argument))
        expressions.append(f"[{items}]" if isinstance(argument, list) else items)
    source = (
        f"def call({', '.join(declarations)}):\n"
        f"    return torch.ops.torch_ops.{operator.name}({', '.join(expressions)})\n"
    )
    return _compiled(source)(*values)


def has_traced_numbers(operator: Operator, arguments: tuple[Any, ...]) -> bool:
    return any(
        parameter.kind != "Tensor" and isinstance(item, Tensor)
        for parameter, argument in zip(operator.parameters, arguments, strict=True)
        for item in items_of(argument)
    )
