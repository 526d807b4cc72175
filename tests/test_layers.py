"""The structure that docs/architecture.md describes."""

import re

from tests import native

# Each may include those in earlier groups, and itself.
LAYERS = [
    ["core"],
    ["simd", "cuda"],
    ["boxes"],
    ["select", "pool"],
    ["binding"],
    ["ops"],
    ["registry"],
]
RANKS = {name: rank for rank, group in enumerate(LAYERS) for name in group}
FILES = {
    path.relative_to(native.SOURCE): path.read_text()
    for path in native.SOURCE.rglob("*")
    if path.is_file()
}


def includes(text):
    return [name.split("/") for name in re.findall(r'"([\w/]+/\w+\.(?:h|cuh))"', text)]


def test_no_include_runs_against_the_layers():
    for path, text in FILES.items():
        layer = path.parts[0]
        for name in includes(text):
            assert name[0] == layer or RANKS[name[0]] < RANKS[layer], path
            if name[0] == layer == "ops":
                assert tuple(name[:-1]) == path.parts[:-1], f"{path} includes another operator"


def test_kernels_know_no_torch():
    for path, text in FILES.items():
        if path.parts[0] not in ("binding", "registry") and path.name != "op.h":
            assert "<torch/" not in text, path
            assert not any(name[0] == "binding" or name[-1] == "op.h" for name in includes(text)), (
                path
            )


def test_tests_import_neither_the_benchmarks_nor_each_other():
    for path in native.HERE.parent.rglob("*.py"):
        assert not re.search(r"^(from|import) (benchmarks|tests\.test_)", path.read_text(), re.M), (
            path
        )


def test_every_family_has_one_name():
    root = native.SOURCE.parent
    for family in (native.SOURCE / "ops").iterdir():
        for pattern in "torch_ops/{}.py", "benchmarks/{}.py", "tests/test_{}*.py", "docs/{}.md":
            assert any(root.glob(pattern.format(family.name))), pattern.format(family.name)
