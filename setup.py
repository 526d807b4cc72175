"""Builds the native library against libtorch's stable ABI. Metadata is in pyproject.toml."""

import os
from pathlib import Path

from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CppExtension, include_paths

SOURCE = Path("csrc")
STABLE_ABI = "-DTORCH_TARGET_VERSION=0x020a000000000000"

# Geometry must round as torchvision's does, so only sums that ask for an FMA get one.
CXX_FLAGS = ["-O2", "-g0", "-ffp-contract=off", "-fvisibility=hidden", "-Wall", "-Wextra"]
CXX_FLAGS += ["-Werror"] if os.environ.get("TORCH_OPS_WERROR") == "1" else []
CXX_FLAGS += [f"-isystem{path}" for path in include_paths()]


def files(*patterns: str) -> list[str]:
    return sorted(str(path) for pattern in patterns for path in SOURCE.glob(pattern))


setup(
    ext_modules=[
        CppExtension(
            "torch_ops._C",
            files("**/*.cpp"),
            depends=files("**/*.h"),
            include_dirs=[str(SOURCE.resolve())],
            extra_compile_args={"cxx": [STABLE_ABI, *CXX_FLAGS]},
            py_limited_api=True,
        )
    ],
    cmdclass={"build_ext": BuildExtension},
    options={"bdist_wheel": {"py_limited_api": "cp310"}},
)
