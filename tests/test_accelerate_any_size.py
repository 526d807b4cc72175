"""accelerate: each detector, by each route, on other images than the example."""

import pytest
import torch
from torch.export import Dim

import torch_ops
from tests.detectors import KINDS, detector, flat, images, with_accelerated
from tests.helpers import reloaded
from tests.onnx_runs import in_onnx_runtime, to_onnx

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")
ANY_SIZE = (({1: Dim("height", min=8, max=4096), 2: Dim("width", min=8, max=4096)},),)


def each_kind(quick=(), slow=KINDS):
    """The kinds that are in neither list are left to `make test-slow`."""
    marks = dict.fromkeys(KINDS, pytest.mark.slowest) | dict.fromkeys(slow, pytest.mark.slow)
    return pytest.mark.parametrize(
        "kind", [kind if kind in quick else pytest.param(kind, marks=marks[kind]) for kind in KINDS]
    )


def other_images():
    generator = torch.Generator().manual_seed(5)
    # Portrait and square; a side that float64 and float32 round apart; a map one cell high.
    sizes = (150, 100), (77, 77), (49, 61), (30, 200)
    return [torch.rand(3, *size, generator=generator) for size in sizes]


def assert_right_on_other_images(program, kind):
    original, accelerated = map(flat, with_accelerated(kind))
    original(images()[0])  # torchvision's pooler keeps the scales of its first call
    for image in other_images():
        expected = original(image)
        assert len(expected[0]) > 0
        torch.testing.assert_close(tuple(program(image)), expected, rtol=1e-4, atol=1e-3)
    # On a blank image scores tie, so rounding decides which boxes are kept.
    blank, scores = torch.zeros(3, 90, 70), 2 if kind in KINDS[:3] else 1
    found, expected = tuple(program(blank)), original(blank)
    assert [each.shape for each in found] == [each.shape for each in expected]
    torch.testing.assert_close(found[scores][:1], expected[scores][:1], rtol=1e-4, atol=1e-4)
    nothing = torch.full((3, 60, 80), torch.nan)
    assert len(accelerated(nothing)[0]) == 0
    torch.testing.assert_close(tuple(program(nothing)), accelerated(nothing))


def exported(kind, example=None):
    accelerated = flat(torch_ops.accelerate(detector(kind)))
    example = images()[0] if example is None else example
    return torch.export.export(accelerated, (example,), dynamic_shapes=ANY_SIZE)


@each_kind(quick=["Mask", "RetinaNet"])
@torch.no_grad()
def test_export(kind):
    assert_right_on_other_images(reloaded(exported(kind)), kind)


@each_kind(slow=["Mask"])
@torch.no_grad()
def test_aotinductor(kind, tmp_path):
    path = str(tmp_path / "detector.pt2")
    torch._inductor.aoti_compile_and_package(exported(kind), package_path=path)
    assert_right_on_other_images(torch._inductor.aoti_load_package(path), kind)


@pytest.mark.slowest
@pytest.mark.parametrize("kind", ["Keypoint", "FCOS"])
@pytest.mark.parametrize("route", ["export", "aotinductor", "onnx", "compile"])
def test_with_gradients_enabled(kind, route, tmp_path):
    if route == "compile":
        return assert_right_on_other_images(compiled(kind, "aot_eager"), kind)
    program, path = exported(kind), str(tmp_path / "detector.pt2")
    if route == "export":
        program = reloaded(program)
    elif route == "onnx":
        program = in_onnx_runtime(to_onnx(program))
    else:
        torch._inductor.aoti_compile_and_package(program, package_path=path)
        program = torch._inductor.aoti_load_package(path)
    assert_right_on_other_images(program, kind)


@torch.no_grad()
def test_aotinductor_is_refused_an_example_whose_map_is_one_cell_high():
    with pytest.raises(Exception, match="one cell high or wide"):
        torch._inductor.aoti_compile_and_package(exported("Faster", torch.rand(3, 30, 200)))


@pytest.mark.slowest
@pytest.mark.parametrize(("size", "oblivious"), [((30, 200), True), ((90, 90), False)])
@torch.no_grad()
def test_aotinductor_from_a_special_example(size, oblivious, tmp_path):
    program, path = exported("RetinaNet", torch.rand(3, *size)), str(tmp_path / "detector.pt2")
    with torch.fx.experimental._config.patch(backed_size_oblivious=oblivious):
        torch._inductor.aoti_compile_and_package(program, package_path=path)
    assert_right_on_other_images(torch._inductor.aoti_load_package(path), "RetinaNet")


@torch.no_grad()
def test_a_backbones_own_branch_on_the_size_is_not_lost():
    model = torch_ops.accelerate(detector("RetinaNet"))
    model.backbone.register_forward_pre_hook(lambda _, x: -x[0] if x[0].shape[2] > 128 else x[0])
    any_size = (({1: Dim.AUTO, 2: Dim.AUTO},),)
    program = torch.export.export(flat(model), (images()[0],), dynamic_shapes=any_size).module()
    with pytest.raises((AssertionError, RuntimeError), match=r"(?i)guard|assertion"):
        program(torch.rand(3, 150, 100))


def compiled(kind, compiler):
    torch.compiler.reset()
    model = torch_ops.accelerate(detector(kind))
    return flat(torch.compile(model, fullgraph=True, backend=compiler))


@each_kind(quick=["SSD"], slow=["Keypoint", "RetinaNet"])
@torch.no_grad()
def test_compile_without_inductor(kind):
    assert_right_on_other_images(compiled(kind, "aot_eager"), kind)


@each_kind(slow=[])
@torch.no_grad()
def test_compile(kind):
    assert_right_on_other_images(compiled(kind, "inductor"), kind)


@each_kind(quick=["SSD"])
@torch.no_grad()
def test_onnx(kind):
    model = flat(torch_ops.accelerate(detector(kind)))
    program = in_onnx_runtime(to_onnx(model, (images()[0],), dynamic_shapes=ANY_SIZE))
    assert_right_on_other_images(program, kind)
