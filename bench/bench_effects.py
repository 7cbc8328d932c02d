"""Three fixed effects, set-up included, with every contender at its default tolerance."""

import subprocess
import sys
import time

import numpy as np
import pytest
import within
from pyfixest.core import demean as pyfixest_demean

import partialmin as pm
from panels import KINDS, panel
from racing import format_time

# pyfixest would take many minutes on the poorly connected panels, and is stopped here.
MOST_SWEEPS = 30


@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize(("kind", "target"), [("easy", 3), ("banded", 2), ("sticky", 2)])
def test_effects(race, note, kind, target, shuffled):
    name, labels = f"effects-{kind}{' shuffled' * shuffled}", panel(kind, 10**6, shuffled=shuffled)
    Z, ones = np.random.default_rng(1).normal(size=(10**6, 4)), np.ones(10**6)
    codes = np.transpose([pm.Groups(factor).codes for factor in labels.T])
    columns, narrow, wide = np.asfortranarray(Z), codes.astype(np.uint32), codes.astype(np.uint64)
    peers = {
        "within": lambda: within.solve_batch(narrow, columns).demeaned,
        "pyfixest": lambda: pyfixest_demean(columns, wide, ones, maxiter=MOST_SWEEPS)[0],
    }

    tight = within.solve_batch(narrow, columns, options=within.LsmrOptions(1e-14, 10_000)).demeaned
    figures = [f"ours {(error := np.abs(pm.demean(Z, labels) - tight).max()):.0e}"]
    assert error < 1e-6
    figures += [f"{peer} {np.abs(call() - tight).max():.0e}" for peer, call in peers.items()]
    start = time.perf_counter()
    if not pyfixest_demean(columns, wide, ones, maxiter=MOST_SWEEPS)[1]:
        figures[-1] += f" (not converged after {format_time(time.perf_counter() - start)})"
        del peers["pyfixest"]
    note(f"{name}: largest error", ", ".join(figures))
    race(name, lambda: pm.demean(Z, labels), peers, target=target, tolerance=0.01, threaded=True)


SCALING = """
import sys, time, numpy as np, partialmin as pm, panels

def memory(field):
    return next(int(line.split()[1]) for line in open("/proc/self/status") if field in line) / 1e3

labels = panels.panel(sys.argv[1], int(sys.argv[2]), shuffled=True)
Z = np.random.default_rng(0).normal(size=(len(labels), 4))
open("/proc/self/clear_refs", "w").write("5")
before, start = memory("VmRSS"), time.perf_counter()
pm.demean(Z, effects := pm.FixedEffects(labels))
first, peak = time.perf_counter(), memory("VmHWM") - before
pm.demean(Z, effects)
print(first - start, time.perf_counter() - first, peak)
"""


@pytest.mark.parametrize("n", [10**6, 10**7])
@pytest.mark.parametrize("kind", KINDS)
def test_effects_at_scale(note, request, kind, n):
    command = [sys.executable, "-c", SCALING, kind, str(n)]
    printed = subprocess.check_output(command, cwd=request.config.rootpath.parent / "tests")
    first, second, peak = map(float, printed.split())
    note(
        f"effects-{kind} shuffled, {n:.0e} rows: first call, second call, peak memory",
        f"{format_time(first)}, {format_time(second)}, {peak:.0f} MB",
    )
