"""Building a C or C++ project against the installed package, outside the source tree."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import partialmin as pm

ROOT = Path(__file__).parents[1]
CMAKE = (sys.executable, "-m", "cmake")


def run(*command):
    # Windows has no rpath, and looks for a DLL on PATH.
    path = os.pathsep.join([os.environ["PATH"], os.path.join(pm.cmake_prefix(), "bin")])
    process = subprocess.run(
        list(map(str, command)),
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


def configure(project, scratch, *options, subfolder=""):
    """Return the build folder of a copy of the project, or of one in a subfolder of it."""
    source, binaries = shutil.copytree(ROOT / project, scratch / "source"), scratch / "build"
    run(*CMAKE, "-S", source / subfolder, "-B", binaries, *options)
    return binaries


def build(project, scratch, subfolder=""):
    """Return the folder of the executables."""
    options = f"-DCMAKE_PREFIX_PATH={pm.cmake_prefix()}", "-DCMAKE_BUILD_TYPE=Release"
    binaries = configure(project, scratch, *options, subfolder=subfolder)
    run(*CMAKE, "--build", binaries, "--parallel")
    return binaries
