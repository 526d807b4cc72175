"""Valid calls of `torch.ops.torch_ops`, with their arguments changed at random.

Under `make sanitize`, this is also the search for reads and writes out of bounds.
"""

import contextlib
import random
from functools import partial

import pytest
import torch
from hypothesis import settings
from torch.utils._pytree import tree_leaves, tree_map_only

from tests.helpers import FLOATS, INF, LAYOUTS, NAN, assert_equal
from tests.operators import SAMPLES, words_for
from torch_ops._call import TWINS

INTS = [-(2**63), -(2**31), -3, -1, 0, 1, 2, 3, 4, 5, 17, 40, 1025]
INTS += [2**24 - 1, 2**24, 2**31 - 1, 2**31, 2**32 + 1, 2**62, 2**63 - 1]
NUMBERS = [NAN, INF, -INF, 0.0, -0.0, -1.0, 0.01, 0.5, 1.0, 3.0, 1e-45, 1e-300]
NUMBERS += [sign * size for sign in (1, -1) for size in (65504.0, 2.0**31, 1e9, 3e38, 1e300)]
TYPES = [*FLOATS, torch.uint8, torch.bool, torch.int16, torch.int32, torch.int64]


def changed_tensor(draw, tensor):
    if tensor.dim() == 0:
        return tensor[None]
    axis = draw.randrange(tensor.dim())
    match draw.choice(["values"] * 4 + ["strides", "strides", "size", "size", "type", "rank"]):
        case "values":
            extremes = torch.tensor(NUMBERS, dtype=torch.float64)
            chosen = extremes[torch.randint(len(NUMBERS), tensor.shape)].to(tensor.dtype)
            return chosen.where(torch.rand(tensor.shape) < draw.choice([0.02, 0.2, 1]), tensor)
        case "strides" if tensor.dim() > 1 and draw.random() < 0.8:
            return draw.choice(list(LAYOUTS.values()))(tensor)
        case "strides" if tensor.numel():
            return tensor.narrow(axis, 0, 1).expand(tensor.shape)
        case "size" if tensor.shape[axis]:
            size = draw.choice([0, 1, 2, 4, 5, 15, 16, 17, 36, 70])
            return tensor.index_select(axis, torch.randint(tensor.shape[axis], (size,)))
        case "type":
            return tensor.to(draw.choice(TYPES))
    return tensor.unsqueeze(axis) if draw.random() < 0.5 else tensor.sum(axis, dtype=tensor.dtype)


def changed(draw, kind, value, words):
    if isinstance(kind, torch.OptionalType):
        return None if draw.random() < 0.2 else changed(draw, kind.getElementType(), value, words)
    if isinstance(kind, torch.ListType):
        items = list(value or [])
        if items and draw.random() < 0.3:
            return draw.choices(items, k=draw.choice([0, 1, 2, 3, 6, 9]))
        index = draw.randrange(len(items) or 1)
        items[index : index + 1] = [
            changed(draw, kind.getElementType(), [*items, None][index], words)
        ]
        return items
    if isinstance(kind, torch.TensorType):
        return changed_tensor(draw, torch.zeros(4) if value is None else value)
    if isinstance(value, torch.dtype):
        return draw.choice(TYPES)
    return draw.choice({"float": NUMBERS, "str": words, "bool": [False, True]}.get(str(kind), INTS))


def fake_results(operator, arguments):
    """None where the fake kernel has no answer."""
    with contextlib.suppress(Exception):
        return tree_leaves(operator(*tree_map_only(torch.Tensor, on_meta, arguments)))


def on_meta(tensor):
    return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device="meta")


def form(tensor):
    strides = [
        stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True) if size > 1
    ]
    return tensor.shape, tensor.dtype, tensor.numel() and strides


def check_the_twin(draw, twin, arguments, expected, backend):
    """`out` ends where its memory does, so that the sanitizer sees a write past it."""
    offset = draw.choice([0, 1, 3])
    out = torch.zeros(offset + expected.numel(), dtype=expected.dtype)
    out = out.as_strided(expected.shape, expected.stride(), offset)
    is_changed = draw.random() < 0.3
    out = backend.to_device(changed_tensor(draw, out) if is_changed else out)
    try:
        twin.overload(out, *arguments)
    except ValueError as error:
        if not is_changed or "out" not in str(error):
            raise
    else:
        assert_equal(out, expected)


@pytest.mark.parametrize("name", SAMPLES)
def test_any_call_is_refused_or_equals_that_on_dense_copies(backend, name):
    draw, answered = random.Random(name), 0
    words = ["", "unknown", *words_for(name)]
    for _ in range(2 * settings().max_examples):
        operator, arguments = SAMPLES[name].native_call(draw.choice([1, 2, 5, 30]))
        kinds = [each.type for each in operator._schema.arguments]
        weights = [4 if "Tensor" in str(kind) else 1 for kind in kinds]
        for index in draw.choices(range(len(kinds)), weights, k=draw.randint(1, 3)):
            arguments[index] = changed(draw, kinds[index], arguments[index], words)
        fakes = fake_results(operator, arguments)
        if any(1e5 < each.numel() < 1e14 for each in fakes or []):  # would fill the memory
            continue
        try:
            result = operator(*backend.to_device(arguments))
        except (ValueError, IndexError, RuntimeError) as error:
            refusal = f"{type(error).__name__}: {error}"
        else:
            dense = partial(torch.clone, memory_format=torch.contiguous_format)
            again = operator(*backend.to_device(tree_map_only(torch.Tensor, dense, arguments)))
            assert_equal(result, again)
            if not SAMPLES[name].data_dependent:
                assert list(map(form, fakes)) == list(map(form, tree_leaves(result)))
            if twin := TWINS.get(SAMPLES[name].op):
                check_the_twin(
                    draw, twin, backend.to_device(arguments), tree_leaves(result)[0], backend
                )
            answered += 1
            continue
        assert f"{SAMPLES[name].op}: " in refusal
        # On torch 2.15 and later Python restores the type, and a call with no tensor skips Python.
        if any(isinstance(each, torch.Tensor) for each in tree_leaves(arguments)):
            assert "out of memory" in refusal or not refusal.startswith("RuntimeError")
    assert answered > 0
