"""Every numeric argument of every function, in each form and on each route that can vary it."""

from fractions import Fraction

import numpy as np
import pytest
import torch

from tests.helpers import Calls, assert_equal, needs_torchscript, reloaded
from tests.operators import BOOLS, INTS, MODULES, NUMBERS
from tests.operators.region_pool import TURNED
from tests.operators.sample import BOXES, MAP


def each_of(table):
    return pytest.mark.parametrize("use", table.values(), ids=table)


@each_of(INTS | NUMBERS)
def test_an_int_may_come_from_numpy_or_torch(use):
    with pytest.raises(AssertionError):
        assert_equal(use(2), use(3))
    for value in np.int64(3), np.uint8(3), np.array(3), torch.tensor(3), torch.tensor(3).byte():
        assert_equal(use(value), use(3))


@each_of(NUMBERS)
def test_a_number_keeps_its_fraction(use):
    for value in np.float32(2.5), np.float16(2.5), torch.tensor(2.5), Fraction(5, 2):
        assert_equal(use(value), use(2.5))
    for value in 2j, np.complex64(2), torch.tensor(2j):
        with pytest.raises(TypeError, match=r"must be a number; got .*complex"):
            use(value)


@each_of(INTS | MODULES)
def test_a_fraction_is_never_truncated(use):
    for value in 2.9, np.float32(2.9), np.array(2.9), torch.tensor(2.9), Fraction(29, 10):
        with pytest.raises(TypeError, match=r"must be an int; got .*(float|Fraction)"):
            use(value)
    with pytest.raises(TypeError, match="must be an int"):
        torch.compile(use, backend="eager")(torch.tensor(2.9))


@each_of(BOOLS)
def test_a_bool_may_come_from_numpy_or_torch(use):
    for flag in False, True:
        for value in np.bool_(flag), torch.tensor(flag), int(flag):
            assert_equal(use(value), use(flag))
    for value in 0.5, "False", None:
        with pytest.raises(TypeError, match=f"must be a bool; got {type(value).__name__}$"):
            use(value)


@each_of(INTS)
def test_a_huge_int_is_named(use):
    with pytest.raises(ValueError, match="must fit 64 bits"):
        use(2**70)


@each_of(INTS | NUMBERS)
@pytest.mark.slow
def test_compile_follows_a_changed_value(use):
    values = (2, 3, 2) if use in INTS.values() else (2, 3, 2.5, 3.5, 2.25)
    torch.compiler.reset()
    compiled = torch.compile(use, fullgraph=True, backend="aot_eager")
    for value in values:
        assert_equal(compiled(value), use(value))


@pytest.mark.parametrize("name", ["block_size", "output width", "spatial_scale", "anchor stride"])
@pytest.mark.parametrize("form", [np.int64, torch.tensor])
def test_compile_reads_numpy_and_tensors_outside_the_graph(name, form):
    torch.compiler.reset()
    use = (INTS | NUMBERS)[name]
    with pytest.raises(RuntimeError, match=r"\w: \w+ must be a Python number"):
        torch.compile(use, fullgraph=True, backend="aot_eager")(form(2))
    compiled = torch.compile(use, backend="aot_eager")
    for value in 2, 3:
        assert_equal(compiled(form(value)), use(value))


@needs_torchscript
@each_of(INTS | NUMBERS)
@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning")
def test_a_traced_size_follows_the_input(use):
    traced = reloaded(torch.jit.trace(lambda sized: use(sized.shape[0]), torch.ones(2)))
    assert_equal(traced(torch.ones(3)), use(3))


@pytest.mark.parametrize("name", ["output_size", "image_size", "grid_size", "image_sizes"])
def test_an_exported_size_follows_the_input(name):
    use = (INTS | NUMBERS)[name]
    program = torch.export.export(
        Calls(lambda sized: use(sized.shape[0])),
        (torch.ones(2),),
        dynamic_shapes=(({0: torch.export.Dim.DYNAMIC},),),
    )
    assert_equal(reloaded(program)(torch.ones(3)), use(3))


@needs_torchscript
@each_of(MODULES)
def test_a_module_made_from_numpy_numbers_can_be_scripted(use):
    boxes = TURNED if type(use(3)).__name__ == "RoIAlignRotated" else [BOXES]
    inputs = (MAP, boxes) if hasattr(use(3), "output_size") else (MAP,)
    assert_equal(torch.jit.script(use(np.int32(3)))(*inputs), use(3)(*inputs))
