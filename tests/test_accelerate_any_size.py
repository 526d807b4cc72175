"""accelerate: each detector, by each route, on other images than the example."""

import onnxruntime
import pytest
import torch
from torch.export import Dim

import torch_ops
from tests.detectors import KINDS, detector, images, with_accelerated
from tests.helpers import Calls, reloaded

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")
each_kind = pytest.mark.parametrize("kind", KINDS)
ANY_SIZE = (({1: Dim("height", min=8, max=4096), 2: Dim("width", min=8, max=4096)},),)


def flat(model):
    return Calls(lambda image: tuple(model([image])[0].values()), model)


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


def exported(kind):
    accelerated = flat(torch_ops.accelerate(detector(kind)))
    return torch.export.export(accelerated, (images()[0],), dynamic_shapes=ANY_SIZE)


@each_kind
@torch.no_grad()
def test_export(kind):
    assert_right_on_other_images(reloaded(exported(kind)), kind)


@each_kind
@torch.no_grad()
def test_aotinductor(kind, tmp_path):
    path = str(tmp_path / "detector.pt2")
    torch._inductor.aoti_compile_and_package(exported(kind), package_path=path)
    assert_right_on_other_images(torch._inductor.aoti_load_package(path), kind)


@each_kind
@pytest.mark.parametrize("compiler", ["aot_eager", "inductor"])
@torch.no_grad()
def test_compile(kind, compiler):
    torch.compiler.reset()
    model = torch.compile(torch_ops.accelerate(detector(kind)), fullgraph=True, backend=compiler)
    assert_right_on_other_images(flat(model), kind)


@each_kind
@torch.no_grad()
def test_onnx(kind):
    program = torch.onnx.export(
        flat(torch_ops.accelerate(detector(kind))),
        (images()[0],),
        dynamic_shapes=ANY_SIZE,
        custom_translation_table=torch_ops.onnx.translation_table(),
        verbose=False,
    )
    session = onnxruntime.InferenceSession(program.model_proto.SerializeToString())
    name = session.get_inputs()[0].name
    assert_right_on_other_images(
        lambda image: map(torch.tensor, session.run(None, {name: image.numpy()})), kind
    )
