import pytest

from support import run_python


@pytest.mark.parametrize("imports", ["partialmin, threadpoolctl", "threadpoolctl, partialmin"])
def test_the_pool_is_seen_and_limited(imports):
    printed = run_python(
        f"""
        import os, numpy as np, {imports}

        def threads_started_by_a_large_call():
            before = len(os.listdir("/proc/self/task"))
            partialmin.demean(np.ones((10**6, 4)), np.arange(10**6) % 10)
            return len(os.listdir("/proc/self/task")) - before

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
