"""The kernels that Python registers for the twins of the operators that take `out`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import DispatchKeySet, Tensor

from torch_ops import _torch
from torch_ops._call import TWINS, copied_into
from torch_ops._errors import raise_with_true_type
from torch_ops._native import LIBRARY
from torch_ops._schema import Operator, tensors_in


def _others(result: Any) -> Tensor | None:
    """What a twin returns."""
    return result[1] if isinstance(result, tuple) else None


def _autograd_kernel(
    operator: Operator, twin: Operator, keys: DispatchKeySet, out: Tensor, *arguments: Any
) -> Any:
    # The copy brings the ordinary result's refusal into the history of `out`.
    if _torch.may_need_gradient([out, *tensors_in(arguments)]) or _torch.in_func_transform():
        return _others(copied_into(operator.name, out, operator.overload(*arguments)))
    try:
        return _torch.redispatch_below_autograd(twin.overload, keys, (out, *arguments))
    except RuntimeError as error:
        raise_with_true_type(operator.name, error)
        raise


def _fake(name: str, fake: Callable[..., Any], out: Tensor, *arguments: Any) -> Any:
    return _others(copied_into(name, out, fake(*arguments)))


def register_twin(operator: Operator, fake: Callable[..., Any]) -> str:
    """Returns the twin's name."""
    name = f"_{operator.name}_into"
    twin = TWINS[operator.name] = Operator(operator.name, name)
    torch.library.register_fake(twin.overload, partial(_fake, operator.name, fake), lib=LIBRARY)
    LIBRARY.impl(name, partial(_autograd_kernel, operator, twin), "Autograd", with_keyset=True)
    return name
