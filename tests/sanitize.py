"""Runs the kernels' tests instrumented: python -m tests.sanitize address|thread [pytest args]"""

import os
import subprocess
import sys

RUNTIMES = {"address": "libasan.so", "thread": "libtsan.so"}


def _path_of(library):
    return subprocess.check_output(["g++", f"-print-file-name={library}"], text=True).strip()


def main(sanitizer, *arguments):
    environment = {
        "TORCH_OPS_EXAMPLES": "20",
        **os.environ,
        "TORCH_OPS_SANITIZER": sanitizer,
        # The runtime has to find the C++ library's exception functions when it starts.
        "LD_PRELOAD": f"{_path_of(RUNTIMES[sanitizer])} {_path_of('libstdc++.so')}",
        "ASAN_OPTIONS": "detect_leaks=0:allocator_may_return_null=1",
        "TSAN_OPTIONS": "halt_on_error=1:ignore_noninstrumented_modules=1",
    }
    if sanitizer == "thread":
        environment["OMP_NUM_THREADS"] = "1"  # TSan cannot see OpenMP's own synchronisation
    # Older runtimes cannot start under the address randomisation of newer kernels.
    command = ["setarch", "-R", sys.executable, "-m", "pytest", "--capture=sys", "-m", "not heavy"]
    return subprocess.run([*command, *arguments], env=environment).returncode


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
