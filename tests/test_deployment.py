"""Models that leave the process that made them."""

import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch.utils._pytree import tree_leaves

import torch_ops
from tests.helpers import assert_equal
from tests.operators import SAMPLES

ROOT = Path(__file__).parent.parent
SAVED = sorted((ROOT / "tests/data").glob("*.pt"))


class EveryOperator(torch.nn.Module):
    """One graph keeps the compilers' time down."""

    def forward(self, inputs):
        return [sample.call(*each) for sample, each in zip(SAMPLES.values(), inputs, strict=True)]

    @staticmethod
    def inputs(count):
        return [sample.inputs(count) for sample in SAMPLES.values()]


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


def save_every_schema(path):
    """Run this for a new file in tests/data whenever a schema is added or extended."""
    torch.manual_seed(0)
    archive = torch.nn.Module()
    for index, sample in enumerate({each.op: each for each in SAMPLES.values()}.values()):
        inputs = sample.inputs(1)
        case = torch.nn.Module()
        case.program = torch.jit.trace(sample.module(), inputs)
        case.inputs, case.expected = list(inputs), tree_leaves(sample.call(*inputs))
        archive.add_module(f"case{index}", case)
    torch.jit.script(archive).save(path)


def test_models_saved_by_earlier_releases_still_run():
    called = ""
    for case in (case for path in SAVED for case in torch.jit.load(path).children()):
        torch.testing.assert_close(tree_leaves(case.program(*case.inputs)), case.expected)
        called += str(case.program.inlined_graph)
    assert all(f"torch_ops::{sample.op}(" in called for sample in SAMPLES.values())


def test_a_cpp_program_runs_a_saved_model_without_python(tmp_path):
    torch.jit.script(torch_ops.RoIPool(1, 1.0)).save(tmp_path / "model.pt")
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
    command = [build / "run_model", torch_ops.library_path(), tmp_path / "model.pt"]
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
