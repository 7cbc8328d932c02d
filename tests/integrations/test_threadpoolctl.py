import pytest
import threadpoolctl

import partialmin as pm
from support import run_python


@pytest.mark.parametrize("imports", ["partialmin, threadpoolctl", "threadpoolctl, partialmin"])
def test_the_pool_is_seen_and_limited(imports):
    printed = run_python(
        f"""
        import psutil, numpy as np, {imports}

        def threads_started_by_a_large_call():
            before = psutil.Process().num_threads()
            partialmin.demean(np.ones((10**6, 4)), np.arange(10**6) % 10)
            return psutil.Process().num_threads() - before

        pools = threadpoolctl.threadpool_info()
        print(*[pool["num_threads"] for pool in pools if pool["user_api"] == "partialmin"])
        with threadpoolctl.threadpool_limits(1):
            print(partialmin.info().threads, threads_started_by_a_large_call())
        print(partialmin.info().threads, threads_started_by_a_large_call())
        """,
        PARTIALMIN_NUM_THREADS="3",
    ).stdout

    assert printed.splitlines() == ["3", "1 0", "3 2"]


def test_the_package_imports_without_it():
    code = "import sys; sys.modules['threadpoolctl'] = None; import partialmin; print('fine')"

    assert run_python(code).stdout == "fine\n"


def test_the_package_imports_with_one_too_old_to_register_with():
    code = "import threadpoolctl; del threadpoolctl.register; import partialmin; print('fine')"

    assert run_python(code).stdout == "fine\n"


@pytest.mark.parametrize("limit", [-1, 0, None, "sequential_blas_under_openmp", 2000, 10**30])
def test_a_limit_that_is_no_count_of_ours_changes_nothing(threads, limit):
    threads(3)
    ours = threadpoolctl.ThreadpoolController().select(user_api="partialmin")

    with ours.limit(limits=limit):
        assert pm.info().threads == 3
    assert len(ours) == 1
    assert pm.info().threads == 3
