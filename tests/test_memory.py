"""Peak memory, measured by the kernel in a process of its own."""

import sys

import pytest

from support import run_python

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads the process's status")

ROWS = 4_000_000

SETUP = f"""
import numpy as np, partialmin as pm
rng = np.random.default_rng(0)
codes = rng.integers(1000, size={ROWS})
Z, x = rng.random(({ROWS}, 4)), rng.random({ROWS})
F, y, out, u = np.asfortranarray(Z), x.round(), x.copy(), np.zeros(1000)
groups, lists, huge = pm.Groups(codes), pm.Groups(np.sort(codes)), codes * 10**15

def kilobytes(field):
    return next(int(line.split()[1]) for line in open("/proc/self/status") if field in line)

with open("/proc/self/clear_refs", "w") as control:
    control.write("5")  # Resets the peak.
before = kilobytes("VmRSS")
"""


def extra_bytes_per_row(statement):
    printed = run_python(f"{SETUP}{statement}\nprint(kilobytes('VmHWM') - before)").stdout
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
