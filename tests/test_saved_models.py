"""Models saved by each release, with `python -m tests.save_release`."""

import re
import zipfile
from pathlib import Path

import pytest
import torch
from torch.utils._pytree import tree_leaves

import torch_ops
from tests.helpers import needs_torchscript
from tests.operators import SAMPLES
from torch_ops._call import TWINS

DATA = Path(__file__).parent / "data"


def each_saved(pattern):
    def param(path):
        marks = needs_torchscript if path.suffix in (".pt", ".torchscript") else ()
        return pytest.param(path, marks=marks, id=str(path.relative_to(DATA)))

    return pytest.mark.parametrize("path", [param(each) for each in sorted(DATA.glob(pattern))])


def unpickled(path):
    return torch.load(path, weights_only=False)


def test_this_release_has_saved_every_schema():
    folder = DATA / torch_ops.__version__
    called = str(torch.export.load(folder / "operators.pt2").graph)
    assert all(f"torch_ops.{sample.op}.default" in called for sample in SAMPLES.values())
    with zipfile.ZipFile(folder / "twins.torchscript") as archive:
        code = b"".join(map(archive.read, archive.namelist()))
    assert all(f"torch_ops._{op}_into(".encode() in code for op in TWINS)


@each_saved("*.pt")
def test_every_operator_traced(path):
    cases = list(torch.jit.load(path).children())
    assert cases
    for case in cases:
        torch.testing.assert_close(tree_leaves(case.program(*case.inputs)), case.expected)


@each_saved("*/operators.pt2")
def test_every_operator_exported(path):
    results, expected = torch.export.load(path).module()()
    assert len(results) >= 16
    torch.testing.assert_close(results, expected)


@each_saved("*/twins.torchscript")
def test_every_use_of_out_scripted(path):
    saved = unpickled(path.with_suffix(".pickle"))
    torch.testing.assert_close(torch.jit.load(path)(*saved["inputs"]), saved["expected"])


@each_saved("*/modules.pickle")
def test_pickled_modules(path):
    saved = unpickled(path)
    results = [module(*inputs) for module, inputs in saved["calls"]]
    assert len(results) >= 10
    torch.testing.assert_close(results, saved["expected"])


@each_saved("*/detector*")
@pytest.mark.filterwarnings("ignore:.* always returns a")
def test_an_accelerated_detector(path):
    saved = unpickled(path.with_suffix(".pickle"))
    if path.suffix == ".pickle":
        assert type(saved["model"].transform).__module__.startswith("torch_ops.")
        found = saved["model"](saved["images"])
    elif path.suffix == ".pt2":
        found = torch.export.load(path).module()(saved["images"])
    else:
        found = torch.jit.load(path)(saved["images"])[1]
    assert len(found[0]["boxes"]) > 0
    torch.testing.assert_close(found, saved["expected"], rtol=1e-4, atol=1e-4)


def test_no_file_holds_a_source_path():
    for path in (path for path in DATA.rglob("*") if path.is_file()):
        with zipfile.ZipFile(path) as archive:
            for name in archive.namelist():
                assert not re.search(rb"/\w+/[\w./-]+\.py", archive.read(name)), (path, name)
