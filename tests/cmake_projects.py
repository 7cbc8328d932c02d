"""Building a C or C++ project against the installed package, outside the source tree."""

import shutil
import subprocess
import sys
from pathlib import Path

import partialmin as pm

ROOT = Path(__file__).parents[1]


def run(*command):
    process = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=600)
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


def build(project, scratch):
    """Return the folder of the executables."""
    source, binaries = shutil.copytree(ROOT / project, scratch / "source"), scratch / "build"
    cmake = (sys.executable, "-m", "cmake")
    prefix = f"-DCMAKE_PREFIX_PATH={pm.cmake_prefix()}"
    run(*cmake, "-S", source, "-B", binaries, prefix, "-DCMAKE_BUILD_TYPE=Release")
    run(*cmake, "--build", binaries, "--parallel")
    return binaries
