"""The installed CMake package, from C and C++."""

import ctypes
import json
import re
import sys
from pathlib import Path

import pytest

import partialmin as pm
from cmake_projects import ROOT, build, configure, run
from partialmin import _partialmin

pytestmark = pytest.mark.slow  # They compile programs.
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="is about sonames")
replaces_new = pytest.mark.skipif(sys.platform == "win32", reason="cannot replace a DLL's new")
LIBRARIES = {
    "linux": ["lib/libpartialmin.so", "lib/libpartialmin.so.1"],
    "darwin": ["lib/libpartialmin.dylib"],
    "win32": ["bin/libpartialmin.dll"],
}


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    return build("examples/embedding", tmp_path_factory.mktemp("examples"))


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    return build("tests/embedding", tmp_path_factory.mktemp("programs"))


@pytest.fixture(scope="module")
def c_programs(tmp_path_factory):
    return build("tests/embedding", tmp_path_factory.mktemp("c_programs"), "c_only")


def test_the_c_example_unmixes_pixels_and_survives_a_bad_one(examples):
    assert run(examples / "unmix").splitlines() == [
        "pixel 0: 0.500 0.500 0.000",
        "pixel 1: b and the answer must be finite",
        "pixel 2: 0.250 0.000 0.750",
    ]


def test_the_cpp_example_finds_the_planted_coefficients(examples):
    assert run(examples / "ticks").startswith("coefficients: 1 0 2 0 3 0 4 0\n")


@pytest.mark.parametrize(
    "name",
    [
        *["api", "released_api", "sized_options", "streams", "terms", "threads"],
        pytest.param("statuses", marks=replaces_new),
    ],
)
def test_each_function_gives_the_known_answer(programs, name):
    passed, _, total, *_ = run(programs / name).split()

    assert passed == total != "0"


@replaces_new
def test_warm_calls_allocate_nothing(programs):
    control, *counts = (line.split() for line in run(programs / "allocations").splitlines())

    assert int(control[1]) > 0
    assert len(counts) == 17
    assert [name for name, count in counts if count != "0"] == []


@on_linux
@pytest.mark.parametrize(
    ("name", "needed"),
    [
        ("by_target", "libpartialmin.so.1"),
        ("by_flag", "libpartialmin.so.1"),
        ("linked_before", "libpartialmin.so"),
    ],
)
def test_a_c_program_of_the_first_release_links_and_runs(c_programs, name, needed):
    assert f"Shared library: [{needed}]" in run("readelf", "--dynamic", c_programs / name)
    # Each entry is a status and x.
    assert run(c_programs / name) == "0:6 0:4 3:-1 3:-1 0:1 0:7 0:5 0:3 0:2 "


def test_the_library_and_the_extension_export_every_function():
    headers = ("tests/embedding/released", "cpp/include")
    text = "".join((ROOT / folder / "partialmin/partialmin.h").read_text() for folder in headers)
    names = set(re.findall(r"PM_API [^(#]*\b(pm_\w+)\(", text))
    libraries = [Path(pm.cmake_prefix()) / name for name in LIBRARIES[sys.platform]]

    assert {"pm_nnls", "pm_nnls_sized", "pm_groups_codes"} <= names
    for path in (*libraries, _partialmin.__file__):
        library = ctypes.CDLL(str(path))
        assert [name for name in names if not hasattr(library, name)] == []


@on_linux
def test_the_package_holds_one_copy_of_the_library():
    files = (Path(pm.cmake_prefix()) / "lib").glob("libpartialmin.so*")
    loader, library = sorted(file.stat().st_size for file in files)

    assert loader < library / 10


@pytest.mark.skipif(sys.platform != "linux", reason="other systems add flags of their own")
@pytest.mark.parametrize(
    ("language", "source", "flags"), [("C", "app.c", []), ("CXX", "app.cpp", ["-std=gnu++20"])]
)
def test_a_parent_project_gets_no_names_and_no_flags_but_the_standard(
    tmp_path, language, source, flags
):
    options = f"-DPARTIALMIN_SOURCE={ROOT}", f"-DLANGUAGE={language}", f"-DSOURCE={source}"
    # With an older standard asked for, the flag shows whatever the compiler's default is.
    neutral = "-DCMAKE_CXX_STANDARD=14", f"-DCMAKE_{language}_FLAGS=", "-DCMAKE_BUILD_TYPE="
    binaries = configure("tests/embedding/parent", tmp_path, *options, *neutral)

    (app,) = json.loads((binaries / "compile_commands.json").read_text())
    given = [word for word in app["command"].split() if word.startswith("-")]
    assert given == [f"-I{ROOT}/cpp/include", *flags, "-o", "-c"]
