"""Models saved by earlier releases."""

import re
import zipfile
from pathlib import Path

import pytest
import torch
from torch.utils._pytree import tree_leaves

from tests.helpers import needs_torchscript
from tests.operators import SAMPLES

DATA = Path(__file__).parent / "data"
each_release = pytest.mark.parametrize(
    "folder", sorted(filter(Path.is_dir, DATA.iterdir())), ids=lambda path: path.name
)


def save_every_schema(path):
    """Run this for a new file in tests/data whenever an operator is added."""
    torch.manual_seed(0)
    archive = torch.nn.Module()
    for index, sample in enumerate({each.op: each for each in SAMPLES.values()}.values()):
        inputs = sample.inputs(1)
        case = torch.nn.Module()
        case.program = torch.jit.trace(sample.module(), inputs)
        case.inputs, case.expected = list(inputs), tree_leaves(sample.call(*inputs))
        archive.add_module(f"case{index}", case)
    torch.jit.script(archive).save(path)
    with zipfile.ZipFile(path) as saved:
        records = {name: saved.read(name) for name in saved.namelist()}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as stripped:
        for name in (name for name in records if not name.endswith(".debug_pkl")):
            stripped.writestr(name, records[name])


@needs_torchscript
def test_every_operator_traced():
    called = ""
    for case in (case for path in DATA.glob("*.pt") for case in torch.jit.load(path).children()):
        torch.testing.assert_close(tree_leaves(case.program(*case.inputs)), case.expected)
        called += str(case.program.inlined_graph)
    assert all(f"torch_ops::{sample.op}(" in called for sample in SAMPLES.values())


@each_release
def test_every_operator_exported(folder):
    results, expected = torch.export.load(folder / "operators.pt2").module()()
    assert len(results) >= 16
    torch.testing.assert_close(results, expected)


@each_release
@pytest.mark.parametrize(
    "form", ["pickle", "pt2", pytest.param("torchscript", marks=needs_torchscript)]
)
@pytest.mark.filterwarnings("ignore:RCNN always returns")
def test_an_accelerated_detector(folder, form):
    saved = torch.load(folder / "detector.pickle", weights_only=False)
    if form == "pickle":
        assert type(saved["model"].rpn).__module__.startswith("torch_ops.")
        found = saved["model"](saved["images"])
    elif form == "pt2":
        found = torch.export.load(folder / "detector.pt2").module()(saved["images"])
    else:
        found = torch.jit.load(folder / "detector.torchscript")(saved["images"])[1]
    torch.testing.assert_close(found, saved["expected"], rtol=1e-4, atol=1e-4)


def test_no_file_holds_a_source_path():
    for path in (path for path in DATA.rglob("*") if path.is_file()):
        with zipfile.ZipFile(path) as archive:
            for name in archive.namelist():
                assert not re.search(rb"/\w+/[\w./-]+\.py", archive.read(name)), (path, name)
