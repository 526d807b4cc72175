"""What every operator registers from Python: a fake kernel and an autograd kernel."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn, TypeVar

import torch
from torch import Tensor

from torch_ops import _torch
from torch_ops._borrowed_backward import with_torchvisions_backward
from torch_ops._call import OPERATORS
from torch_ops._errors import raise_with_true_type
from torch_ops._native import LIBRARY, WHY_NO_CUDA
from torch_ops._out import register_twin
from torch_ops._refusal import REPLACEMENTS, is_differentiable, refusing
from torch_ops._schema import Operator, tensors_in

_Fake = TypeVar("_Fake", bound=Callable[..., Any])


# torch.library.register_autograd would drop forward-mode tangents without a word.
def _autograd_kernel(operator: Operator, keys: torch.DispatchKeySet, *arguments: Any) -> Any:
    try:
        result = _torch.redispatch_below_autograd(operator.overload, keys, arguments)
    except RuntimeError as error:
        raise_with_true_type(operator.name, error)
        raise
    first = result[0] if isinstance(result, tuple) else result
    tensors = tensors_in(arguments)
    if not _torch.may_need_gradient(tensors) or not is_differentiable(first):
        return result
    is_plain_backward = not _torch.in_forward_mode() and not _torch.in_func_transform()
    if operator.named(arguments).get("torchvision_backward") and is_plain_backward:
        return with_torchvisions_backward(operator.name, result, arguments)
    return refusing(operator.name, result, tensors)


def _rehearse(operator: Operator, arguments: tuple[Any, ...]) -> None:
    """Runs the C++ checks on zeros of the example's shapes, since no ONNX graph ever will."""

    def stand_in(value: Any) -> Any:
        if isinstance(value, (list, tuple)):
            return [stand_in(each) for each in value]
        if isinstance(value, Tensor):
            shape = stand_in(value.shape)
            return torch.zeros((), dtype=value.dtype, device="cpu").expand(shape)
        return _torch.example_size(value) if isinstance(value, torch.SymInt) else value

    with _torch.real_tensors():
        operator.overload(*stand_in(arguments))


def _checked_fake(operator: Operator, fake: Callable[..., Any], *arguments: Any) -> Any:
    # One meta tensor among real ones lands here too, and must not get garbage back.
    devices = {str(tensor.device) for tensor in tensors_in(arguments)}
    if len(devices) > 1:
        raise ValueError(f"{operator.name}: tensors must be on one device; got {sorted(devices)}")
    if torch.compiler.is_exporting() and torch.onnx.is_in_onnx_export():
        _rehearse(operator, arguments)
    named = operator.named(arguments)
    return fake(**{name: named[name] for name in inspect.signature(fake).parameters})


def _explain_missing_cuda(name: str, *arguments: Any) -> NoReturn:
    raise RuntimeError(
        f"{name}: cannot take a CUDA tensor, as torch_ops has no CUDA kernels: {WHY_NO_CUDA}. "
        "With a CUDA build of torch and an nvcc of the same major version on PATH, reinstall "
        "with `TORCH_OPS_CUDA=1 pip install --no-build-isolation .` in the source tree."
    )


def register_operator(name: str, differentiable: str = "") -> Callable[[_Fake], _Fake]:
    """Completes the native operator `name`, with the decorated function as its fake kernel.

    That function gets the arguments that it names as the schema does, and no others.
    An operator with a floating result names its `differentiable` replacement.
    """
    REPLACEMENTS[name] = differentiable

    def register(fake: _Fake) -> _Fake:
        operator = OPERATORS[name] = Operator(name)
        checked_fake = partial(_checked_fake, operator, fake)
        torch.library.register_fake(operator.overload, checked_fake, lib=LIBRARY)
        LIBRARY.impl(name, partial(_autograd_kernel, operator), "Autograd", with_keyset=True)
        native_names = [name]
        if hasattr(torch.ops.torch_ops, f"_{name}_into"):
            native_names.append(register_twin(operator, checked_fake))
        for each in native_names if WHY_NO_CUDA else []:
            LIBRARY.impl(each, partial(_explain_missing_cuda, name), "CUDA")
        return fake

    return register
