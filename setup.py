"""Builds the native libraries against libtorch's stable ABI. Metadata is in pyproject.toml."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import torch
from setuptools import Extension, setup
from torch.utils import cpp_extension

SOURCE = Path("csrc")
DEFAULT_ARCHITECTURES = ["7.5", "8.0", "8.6", "9.0", "10.0", "12.0"]
STRICT = os.environ.get("TORCH_OPS_WERROR") == "1"

# Geometry must round as torchvision's does, so only sums that ask for an FMA get one.
CXX_FLAGS = ["-O2", "-g0", "-ffp-contract=off", "-fvisibility=hidden", "-Wall", "-Wextra"]
CXX_FLAGS += [
    "-std=c++17",
    "-fno-trapping-math",
    "-fno-math-errno",
    "-DTORCH_TARGET_VERSION=0x020a000000000000",
]
CXX_FLAGS += [f"-isystem{path}" for path in cpp_extension.include_paths()]
NVCC_FLAGS = ["-O3", "-std=c++17", "-fmad=false", "-Xcompiler=-fvisibility=hidden", "--threads=0"]
if os.environ.get("TORCH_OPS_LINEINFO") == "1":
    NVCC_FLAGS += ["-lineinfo"]
if STRICT:
    CXX_FLAGS += ["-Werror"]
    NVCC_FLAGS += ["-Werror=all-warnings", "-Xptxas=-warn-spills,-warn-lmem-usage,-Werror"]


def files(*patterns: str) -> list[str]:
    return sorted(str(path) for pattern in patterns for path in SOURCE.glob(pattern))


def output_of(*command: str) -> str:
    return subprocess.run(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ).stdout


def has_gpu() -> bool:
    # The torch that pip fetches for an isolated build may be too new for the driver to serve.
    nvidia_smi = shutil.which("nvidia-smi")
    return output_of(nvidia_smi, "-L").startswith("GPU ") if nvidia_smi else False


def mismatch_with_torch(nvcc: str | None) -> str | None:
    """Why this compiler cannot build for this torch, if so."""
    if torch.version.cuda is None:
        return f"it was built against torch {torch.__version__}, which has no CUDA"
    version = nvcc and re.search(r"release (\d+)\.(\d+)", output_of(nvcc, "--version"))
    if not version:
        return "no working nvcc was found in CUDA_HOME or on PATH when it was built"
    if version[1] != torch.version.cuda.split(".")[0]:
        return f"nvcc was of {version[0]} when it was built, and torch of CUDA {torch.version.cuda}"
    return None


def point_torch_at(nvcc: str) -> None:
    # torch takes the toolkit's root from nvcc's path, which is wrong if that is a wrapper script.
    if root := re.search(r"TOP=(.*)", output_of(nvcc, "--dryrun", "-E", "-x", "cu", os.devnull)):
        home = Path(nvcc).parent.parent
        if not (home / "include/cuda_runtime.h").exists():
            cpp_extension.CUDA_HOME = os.path.normpath(root[1])
    if not torch.cuda.is_available():
        known = output_of(nvcc, "--list-gpu-arch").split()
        usable = [
            each for each in DEFAULT_ARCHITECTURES if f"compute_{each.replace('.', '')}" in known
        ]
        os.environ.setdefault("TORCH_CUDA_ARCH_LIST", ";".join(usable) + "+PTX")


def configure_cuda() -> str | None:
    """Prepares the CUDA build, or returns why there will be none. Exits if that is a fault."""
    asked = os.environ.get("TORCH_OPS_CUDA")
    # A wheel may move to another machine, and pip hides what its build prints.
    in_place = "--inplace" in sys.argv
    if asked == "0":
        return "it was built with TORCH_OPS_CUDA=0"
    if in_place and asked != "1" and not torch.cuda.is_available():
        return "torch saw no GPU when it was built, and TORCH_OPS_CUDA=1 was not set"
    nvcc = shutil.which(f"{cpp_extension.CUDA_HOME}/bin/nvcc") or shutil.which("nvcc")
    reason = mismatch_with_torch(nvcc)
    if reason and (asked == "1" or (nvcc and not in_place and has_gpu())):
        sys.exit(
            f"torch_ops would have no CUDA kernels: {reason}.\n"
            "pip builds against a torch of its own choice, unless it gets --no-build-isolation. "
            "Pass that, with an nvcc of your torch's major CUDA version in CUDA_HOME. "
            "Or set TORCH_OPS_CUDA=0 to install for the CPU alone."
        )
    if nvcc and not reason:
        point_torch_at(nvcc)
    return reason


def extensions(why_no_cuda: str | None) -> list[Extension]:
    def options() -> dict[str, object]:
        return {
            "depends": files("**/*.h", "**/*.cuh"),
            "include_dirs": [str(SOURCE.resolve())],
            "extra_compile_args": {"cxx": CXX_FLAGS, "nvcc": NVCC_FLAGS},
            "py_limited_api": True,
        }

    cpu_sources = [each for each in files("**/*.cpp") if each not in files("registry/cuda.cpp")]
    cpu = cpp_extension.CppExtension("torch_ops._C", cpu_sources, **options())
    if why_no_cuda:
        return [cpu]
    cuda_sources = files("binding/tensor.cpp", "registry/cuda.cpp", "**/*.cu")
    return [cpu, cpp_extension.CUDAExtension("torch_ops._C_cuda", cuda_sources, **options())]


class Build(cpp_extension.BuildExtension):
    """Also leaves a note of why CUDA is missing, for the error that a CUDA tensor gets."""

    build_temp: str

    def build_extension(self, extension: Extension) -> None:
        # The libraries share a source file, and each has its own ninja log.
        shared = self.build_temp
        self.build_temp = os.path.join(shared, extension.name)
        super().build_extension(extension)
        self.build_temp = shared

    def run(self) -> None:
        super().run()
        package = Path(self.get_ext_fullpath("torch_ops._C")).parent
        (package / "why_no_cuda.txt").write_text(WHY_NO_CUDA or "")
        if WHY_NO_CUDA:
            for stale in package.glob("_C_cuda.*"):
                stale.unlink()


WHY_NO_CUDA = configure_cuda()
if WHY_NO_CUDA:
    print(f"torch_ops will run on the CPU only: {WHY_NO_CUDA}", file=sys.stderr)

setup(
    ext_modules=extensions(WHY_NO_CUDA),
    cmdclass={"build_ext": Build},
    options={"bdist_wheel": {"py_limited_api": "cp310"}},
)
