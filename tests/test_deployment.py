"""Models that leave the process that made them."""

import subprocess
import sys
from pathlib import Path

import pytest
import torch

import torch_ops
from tests.helpers import HAS_TORCHSCRIPT, assert_equal
from tests.operators import SAMPLES

ROOT = Path(__file__).parent.parent


class EveryOperator(torch.nn.Module):
    """One graph keeps the compilers' time down."""

    def forward(self, inputs):
        return [sample.call(*each) for sample, each in zip(SAMPLES.values(), inputs, strict=True)]

    @staticmethod
    def inputs(count):
        return [sample.inputs(count) for sample in SAMPLES.values()]


@pytest.mark.slow
def test_inductor_compiles_every_operator():
    torch.compiler.reset()
    model = EveryOperator()
    compiled = torch.compile(model, fullgraph=True, dynamic=True)
    for count in (5, 0, 1, 9):
        inputs = model.inputs(count)
        torch.testing.assert_close(compiled(inputs), model(inputs))


def test_an_aotinductor_package_runs_every_operator(tmp_path):
    model = EveryOperator()
    shapes = ([sample.dynamic_shapes()[0] for sample in SAMPLES.values()],)
    exported = torch.export.export(model, (model.inputs(3),), dynamic_shapes=shapes)
    path = torch._inductor.aoti_compile_and_package(
        exported, package_path=str(tmp_path / "all.pt2")
    )
    packaged = torch._inductor.aoti_load_package(path)
    for count in (5, 0, 1, 9):
        inputs = model.inputs(count)
        torch.testing.assert_close(packaged(inputs), model(inputs))


@pytest.mark.slow
def test_a_cpp_program_runs_saved_models_without_python(tmp_path):
    model, paths = torch_ops.RoIPool(1, 1.0), [str(tmp_path / "model.pt2")]
    program = torch.export.export(model, (torch.rand(1, 1, 8, 8), torch.zeros(1, 5)))
    torch._inductor.aoti_compile_and_package(program, package_path=paths[0])
    if HAS_TORCHSCRIPT:
        paths.append(str(tmp_path / "model.pt"))
        torch.jit.script(model).save(paths[1])
    build = ROOT / "build/tests" / f"torch-{torch.__version__}" / "libtorch"
    configure = [
        "cmake",
        "-S",
        ROOT / "examples/libtorch",
        "-B",
        build,
        f"-DTORCH={torch.__path__[0]}",
    ]
    subprocess.run(configure, check=True)
    subprocess.run(["cmake", "--build", build], check=True)
    for path in paths:
        command = [build / "run_model", torch_ops.library_path(), path]
        assert "45" in subprocess.check_output(command, text=True).split()
    assert "libpython" not in subprocess.check_output(["ldd", build / "run_model"], text=True)


@pytest.mark.parametrize(
    "path", sorted(Path(torch_ops.__file__).parent.glob("*.so")), ids=lambda path: path.name
)
def test_the_libraries_need_only_torchs_c_interface(path):
    needed = subprocess.check_output(["nm", "-D", "--undefined-only", "-C", path], text=True)
    assert "aoti_torch_empty_strided" in needed
    assert not [word for word in ("at::", "c10::", "torch::", " Py", " _Py") if word in needed]
    assert "python" not in subprocess.check_output(["readelf", "-d", path], text=True).replace(
        sys.prefix, ""
    )


def test_the_status_command():
    report = subprocess.check_output([sys.executable, "-m", "torch_ops"], text=True)
    for expected in (torch_ops.__version__, "instruction set: ", "threads: ", "CUDA kernels: "):
        assert expected in report


def _run_all(inputs):
    return EveryOperator()(inputs)


@pytest.mark.parametrize("start_method", ["fork", "spawn"])
@pytest.mark.filterwarnings("ignore:.*worker processes")
def test_workers_after_the_parent_used_threads(start_method, set_threads):
    set_threads(4)
    batches = [EveryOperator.inputs(100) for _ in range(2)]
    expected = list(map(_run_all, batches))
    loader = torch.utils.data.DataLoader(
        batches,
        batch_size=None,
        num_workers=2,
        collate_fn=_run_all,
        multiprocessing_context=start_method,
        timeout=120,
    )
    assert_equal(list(loader), expected)
