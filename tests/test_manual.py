"""The manual's samples and links."""

import re
from pathlib import Path
from unittest.mock import ANY

import pytest

from tests.detectors import KINDS
from tests.helpers import HAS_TORCHSCRIPT
from tests.operators import SAMPLES
from tests.routes import PROMISED

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def samples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}


@pytest.mark.parametrize("page", list(filter(samples, PAGES)), ids=lambda page: page.name)
@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_the_samples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    usable = [each for each in samples(page) if HAS_TORCHSCRIPT or "torch.jit." not in each]
    exec(compile("\n".join(usable), page.name, "exec"), {"__name__": "manual"})


def test_the_links_lead_somewhere():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name} links to {path}"
            assert not anchor or anchor in anchors(target), f"{page.name} links to #{anchor}"


def test_the_table_of_routes_promises_what_is_tested():
    # Every sample and kind of detector takes these. test_onnx.py checks the operators' last column.
    for_all = dict.fromkeys(
        ["torch.export", "AOTInductor", "torch.compile", "Script", "Trace"], True
    )
    operators = {each.op: for_all | {"ONNX": ANY} for each in SAMPLES.values()}
    assert operators | {kind: for_all | {"ONNX": True} for kind in KINDS} == PROMISED
