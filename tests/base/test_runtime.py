"""Backends, instruction sets, the environment, and what importing the package does."""

import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import partialmin as pm
from partialmin import _partialmin
from support import run_python

SHOW = "import partialmin as pm; print(*pm.info()[:3])"


def test_the_default_is_the_best_instruction_set():
    assert run_python(SHOW).stdout.split()[:2] == ["native", _partialmin.available_isas()[-1]]


@pytest.mark.parametrize(
    ("environment", "position", "expected"),
    [
        ({"PARTIALMIN_BACKEND": "numpy"}, 0, "numpy"),
        ({"PARTIALMIN_ISA": "baseline"}, 1, "baseline"),
        ({"PARTIALMIN_NUM_THREADS": "3", "OMP_NUM_THREADS": "5"}, 2, "3"),
        ({"OMP_NUM_THREADS": "5,2"}, 2, "5"),
    ],
)
def test_the_environment_sets_the_defaults(environment, position, expected):
    assert run_python(SHOW, **environment).stdout.split()[position] == expected


@pytest.mark.parametrize("suffix", ["BACKEND", "ISA", "NUM_THREADS"])
def test_a_mistyped_variable_is_named(suffix):
    with pytest.raises(AssertionError, match=f"ValueError: PARTIALMIN_{suffix} must be"):
        run_python(SHOW, **{f"PARTIALMIN_{suffix}": "fast"})


def test_use_backend_concerns_its_own_block_and_thread():
    outside = pm.info().backend
    with ThreadPoolExecutor(1) as worker:
        worker.submit(pm.info).result()  # A thread that starts in the block may inherit it.
        with pm.use_backend("numpy"):
            seen = [pm.info().backend, worker.submit(pm.info).result().backend]

    assert [*seen, pm.info().backend] == ["numpy", outside, outside]


@pytest.mark.parametrize(("count", "error"), [(0, ValueError), (1.5, TypeError), (True, TypeError)])
def test_a_bad_thread_count_changes_nothing(threads, count, error):
    threads(3)
    with pytest.raises(error, match="number of threads"):
        threads(count)
    assert pm.info().threads == 3


def test_without_the_extension_the_package_warns_once_and_works():
    process = run_python("""
        import sys
        sys.modules["partialmin._partialmin"] = None
        import partialmin as pm
        print(pm.info().backend, pm.demean([1, 3], [0, 0]), pm.nnls([[2]], [4]).x)
    """)

    assert process.stdout == "numpy [-1.  1.] [2.]\n"
    assert process.stderr.count("extension cannot be loaded") == 1


def test_importing_loads_no_other_library_and_leaves_subnormals_alone():
    run_python("""
        import sys
        import partialmin as pm
        pm.segment_softmax([0.0, -740.0], [0, 0])
        assert not {"scipy", "narwhals", "pandas"} & set(sys.modules)
        assert sys.float_info.min / 2 != 0
    """)


@pytest.mark.skipif(sys.platform != "linux", reason="reads the process's memory map")
def test_threaded_calls_load_no_openmp_runtime():
    run_python("""
        import numpy as np, partialmin as pm
        pm.set_num_threads(2)
        pm.demean(np.ones(10**6), np.zeros(10**6, int))
        mapped = open("/proc/self/maps").read()
        assert "_partialmin" in mapped
        assert not any(name in mapped for name in ("libgomp", "libomp", "libiomp"))
    """)
