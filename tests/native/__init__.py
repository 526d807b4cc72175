"""Builds the test-only native code: the CUDA launcher, and instrumented copies of the kernels."""

import ctypes
import fcntl
import os
import platform
import re
import shutil
import subprocess
from functools import cache
from pathlib import Path

import pytest
import torch
from torch.utils import cpp_extension

HERE = Path(__file__).parent
SOURCE = HERE.parent.parent / "csrc"
SANITIZER_FLAGS = {
    "": "",
    "address": "-fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all -g1",
    "thread": "-fsanitize=thread -g1",
}
# Set by `python -m tests.sanitize`, which also preloads the runtime. Compilers must not inherit it.
SANITIZER = os.environ.get("TORCH_OPS_SANITIZER", "")
if SANITIZER:
    os.environ.pop("LD_PRELOAD", None)


def unavailable(reason):
    """Skips the test, except in CI, where everything must run."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@cache
def cuda_headers():
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        pytest.skip("the CUDA launcher switches stacks in x86-64 assembly")
    if not shutil.which("nvcc"):
        unavailable("CUDA's headers are found through nvcc, which is not on PATH")
    plan = subprocess.run(
        ["nvcc", "--dryrun", "-E", "-x", "cu", os.devnull], capture_output=True, text=True
    )
    return " ".join(
        f"-isystem {path}" for path in re.findall(r'"-(?:I|isystem" ")([^"]+)"', plan.stderr)
    )


def _build(name, sanitizer, sources, link_flags):
    """`sources` maps each file to its own flags. Returns the path of what was linked."""
    folder = (
        SOURCE.parent
        / "build"
        / "tests"
        / f"torch-{torch.__version__}"
        / f"{name}-{sanitizer or 'plain'}"
    )
    folder.mkdir(parents=True, exist_ok=True)
    common = [
        "-std=c++17 -O1 -fPIC -fvisibility=hidden -ffp-contract=off",
        "-fno-strict-aliasing -Wall -Wno-psabi",
        f"-DTORCH_TARGET_VERSION=0x020a000000000000 -I{SOURCE}",
        *(f"-isystem {path}" for path in cpp_extension.include_paths()),
    ]
    lines = [
        "rule compile",
        f"  command = g++ {' '.join(common)} $flags -MMD -MF $out.d -x c++ -c $in -o $out",
        "  depfile = $out.d",
        "rule link",
        f"  command = g++ {SANITIZER_FLAGS[sanitizer]} $in {link_flags} -o $out",
    ]
    objects = [f"{path.relative_to(SOURCE.parent)}.o" for path in sources]
    for target, (path, flags) in zip(objects, sources.items(), strict=True):
        instrumentation = "" if path.name == "cuda_on_cpu.cpp" else SANITIZER_FLAGS[sanitizer]
        lines += [f"build {target}: compile {path}", f"  flags = {flags} {instrumentation}"]
    lines += [f"build {name}: link {' '.join(objects)}", ""]
    with (folder / "lock").open("w") as lock:  # tests run in several processes
        fcntl.flock(lock, fcntl.LOCK_EX)
        (folder / "build.ninja").write_text("\n".join(lines))
        subprocess.run(["ninja", "-C", folder, f"-j{os.cpu_count()}"], check=True)
    return folder / name


def _with_launcher(*paths):
    flags = f"{cuda_headers()} -include {HERE / 'cuda_on_cpu.h'}"
    return dict.fromkeys([*paths, HERE / "cuda_on_cpu.cpp"], flags)


def _library_flags():
    return f"-shared -L{cpp_extension.library_paths()[0]} -ltorch_cpu"


def build_cuda_kernels(sanitizer):
    sources = _with_launcher(*sorted(SOURCE.rglob("*.cu")), HERE / "cuda_backend.cpp")
    return _build(
        "cuda_kernels", sanitizer, {**sources, SOURCE / "binding/tensor.cpp": ""}, _library_flags()
    )


def build_cpu_kernels(sanitizer):
    """Its "avx512" is the same text on 64-byte vectors, without that set's instructions."""
    paths = [path for path in sorted(SOURCE.rglob("*.cpp")) if path.parent.name != "registry"]
    # Instrumented, the inlined kernels take minutes to compile at -O1.
    flags = "-DTORCH_OPS_PORTABLE_AVX512 -Og --param=asan-instrumentation-with-call-threshold=0"
    if sanitizer == "thread":
        paths[paths.index(SOURCE / "binding/threads.cpp")] = HERE / "plain_threads.cpp"
        flags = "-DTORCH_OPS_BASELINE_ONLY"
    sources = dict.fromkeys([*paths, HERE / "cpu_backend.cpp"], flags)
    return _build("cpu_kernels", sanitizer, sources, _library_flags())


@cache
def build_planted_faults(sanitizer):
    return _build("planted_faults", sanitizer, _with_launcher(HERE / "planted_faults.cpp"), "")


@cache
def load(build):
    return ctypes.CDLL(str(build(SANITIZER)))
