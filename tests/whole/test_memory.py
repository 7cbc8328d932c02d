"""Peak memory, measured by the kernel in a process of its own."""

import sys

import pytest

from support import run_python

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads the process's status")

ROWS = 4_000_000

SETUP = f"""
import numpy as np, partialmin as pm
from partialmin import *  # Or else each family's first use would count its modules.
rng = np.random.default_rng(0)
codes = rng.integers(1000, size={ROWS})
Z, x = rng.random(({ROWS}, 4)), rng.random({ROWS})
F, y, out, u = np.asfortranarray(Z), x.round(), x.copy(), np.zeros(1000)
groups, lists, huge = pm.Groups(codes), pm.Groups(np.sort(codes)), codes * 10**15

def kilobytes(field):
    return next(int(line.split()[1]) for line in open("/proc/self/status") if field in line)

with open("/proc/self/clear_refs", "w") as control:
    control.write("5")  # Resets the peak.
before = kilobytes("VmRSS") - kilobytes("RssFile")
"""


def extra_bytes_per_row(statement):
    """Pages of the library's own code do not count."""
    measure = "print(kilobytes('VmHWM') - kilobytes('RssFile') - before)"
    printed = run_python(f"{SETUP}{statement}\n{measure}").stdout
    return 1024 * int(printed) / ROWS


def test_prepared_calls_need_nothing_for_each_row():
    statements = [
        "pm.demean(Z, groups, weights=x, out=Z)",
        "pm.project(F, groups, out=F)",
        "pm.group_means(Z, groups)",
        "pm.grouped_nnls(rows, x, groups, weights=y)",
        "pm.segment_softmax(x, groups, out=out)",
        "pm.listwise_loss(x, y, lists, out=out)",
        "pm.listwise_loss(x, y, groups, out=out)",
        "pm.flattened_loss(x, y, codes, u, out=(out, u.copy()))",
    ]
    assert extra_bytes_per_row("\n".join(["rows = Z", *statements])) < 1


def test_huge_labels_cost_only_their_codes():
    assert 3 < extra_bytes_per_row("pm.Groups(huge)") < 5


def test_a_ranker_makes_no_copy_of_rows_in_list_order():
    assert extra_bytes_per_row("pm.fit_ranker(Z, y, lists), pm.fit_ranker(F, y, lists)") < 6


def test_scoring_makes_no_copy_and_no_one_hot_matrix():
    assert (
        extra_bytes_per_row("pm.optimal_scoring(Z, groups.codes % 5), pm.optimal_scoring(F, y)")
        < 14
    )


def test_a_dictionary_needs_room_for_its_codes_alone():
    assert extra_bytes_per_row("pm.pca(Z, 1)\npm.orthogonal_nmf(F, 1)") < 14


@pytest.mark.parametrize("backend_name", ["native", "numpy"])
@pytest.mark.slow
def test_an_absurd_size_gets_a_clear_error_under_a_memory_cap(backend_name):
    printed = run_python(
        """
        import resource, numpy as np, partialmin as pm
        resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30))
        for call in [
            lambda: pm.Groups.from_codes([0], 10**15),
            lambda: pm.Groups.from_codes([0], 2 * 10**9),
            lambda: pm.Groups.from_sizes([10**15]),
            lambda: pm.Groups.from_offsets([0, 10**13]),
            lambda: pm.StreamingGroupedNNLS(10**15),
            lambda: pm.StreamingGroupedNNLS(8, window=10**15),
            lambda: pm.nnls(np.broadcast_to(1.0, (2, 10**6)), [1, 1]),
        ]:
            try:
                call()
            except (MemoryError, ValueError) as error:
                print(error)
        print(pm.nnls([[2]], [4]).x)
        """,
        PARTIALMIN_BACKEND=backend_name,
        OPENBLAS_NUM_THREADS="1",
    ).stdout.splitlines()

    assert printed[:4] == [
        "n_groups must be at most 2147483647, got 1000000000000000",
        "1 rows in 2000000000 groups need 32 GB",
        "the number of rows must be at most 281474976710656, got 1000000000000000",
        "10000000000000 rows in 1 groups need 4e+04 GB",
    ]
    assert printed[4].startswith("n_features must be at most")
    assert printed[5].startswith("window must be at most")
    assert printed[-1] == "[2.]"


@pytest.mark.slow
def test_a_million_calls_leak_neither_memory_nor_references():
    run_python("""
        import contextlib, gc, sys, numpy as np, partialmin as pm
        rng = np.random.default_rng(0)
        Z, x, codes, u = rng.random((8, 2)), rng.random(8), np.arange(8) // 4, np.zeros(2)
        groups, solver, out = pm.Groups(codes), pm.NNLS(Z), np.empty(2)
        stream, row, H = pm.StreamingGroupedNNLS(2, window=8), Z[0], Z.T @ Z
        effects = pm.FixedEffects([codes, np.arange(8) % 3])

        def run(count):
            for at in range(count):
                pm.demean(Z, groups), pm.group_means(Z, codes, weights=x), pm.nnls(Z, x)
                pm.nnls_gram(H, row), pm.grouped_nnls(Z, x, codes), solver.solve(x, out=out)
                pm.listwise_loss(x, x, groups), pm.flattened_loss(x, x, codes, u)
                pm.segment_softmax(x, groups), stream.update(row, 1.0, at % 3)
                if at % 100 == 0:
                    pm.demean(Z, effects), pm.nnls_batch(Z, Z.T), pm.NNLS(Z), stream.solve()
                    with contextlib.suppress(ValueError):
                        pm.demean(Z, groups, weights=-x)

        def usage():
            gc.collect()
            held = (Z, x, codes, u, groups._handle, out, row, H, codes.dtype, None)
            pages = int(open("/proc/self/statm").read().split()[1])
            return np.array([pages, sys.getallocatedblocks(), *map(sys.getrefcount, held)])

        run(5000)
        before = usage()
        run(100_000)
        # Caches move these a little. A leak, even in the rarest call, would add 1,000.
        assert np.abs(usage() - before).max() < 600, usage() - before
    """)
