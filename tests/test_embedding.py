"""The installed CMake package, from C and C++."""

import pytest

from cmake_projects import build, run


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    return build("examples/embedding", tmp_path_factory.mktemp("examples"))


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    return build("tests/embedding", tmp_path_factory.mktemp("programs"))


def test_the_c_example_unmixes_pixels_and_survives_a_bad_one(examples):
    assert run(examples / "unmix").splitlines() == [
        "pixel 0: 0.500 0.500 0.000",
        "pixel 1: b and the answer must be finite",
        "pixel 2: 0.250 0.000 0.750",
    ]


def test_the_cpp_example_finds_the_planted_coefficients(examples):
    assert run(examples / "ticks").startswith("coefficients: 1 0 2 0 3 0 4 0\n")


def test_each_function_gives_the_known_answer(programs):
    passed, _, total, *_ = run(programs / "api").split()

    assert passed == total != "0"


def test_warm_calls_allocate_nothing(programs):
    control, *counts = (line.split() for line in run(programs / "allocations").splitlines())

    assert int(control[1]) > 0
    assert len(counts) == 12
    assert [name for name, count in counts if count != "0"] == []
