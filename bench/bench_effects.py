"""Several fixed effects, set-up included, with every contender at its default tolerance."""

import subprocess
import sys
import time

import numpy as np
import pytest
import scipy.sparse.linalg
import within
from pyfixest.core import demean as pyfixest_demean

import partialmin as pm
from panels import KINDS, panel, trips
from racing import format_time, time_in_turns

# pyfixest would take many minutes on the poorly connected panels, and is stopped here.
MOST_SWEEPS = 30


def race_effects(race, note, name, labels, target, *, weights=None, threaded=False):
    Z = np.random.default_rng(1).normal(size=(len(labels), 4))
    codes = np.transpose([pm.Groups(factor).codes for factor in labels.T])
    columns, narrow = np.asfortranarray(Z), codes.astype(np.uint32)
    wide, all_weights = codes.astype(np.uint64), np.ones(len(Z)) if weights is None else weights

    def ours():
        return pm.demean(Z, labels, weights=weights)

    def by_within(**options):
        return within.solve_batch(narrow, columns, weights=weights, **options).demeaned

    def by_pyfixest():
        return pyfixest_demean(columns, wide, all_weights, maxiter=MOST_SWEEPS)

    tight, peers = by_within(options=within.LsmrOptions(1e-14, 10_000)), {"within-py": by_within}
    figures = [f"ours {(error := np.abs(ours() - tight).max()):.0e}"]
    assert error < 1e-6
    figures.append(f"within {np.abs(by_within() - tight).max():.0e}")
    start = time.perf_counter()
    swept, has_converged = by_pyfixest()
    seconds = time.perf_counter() - start
    figures.append(f"pyfixest {np.abs(swept - tight).max():.0e}")
    if has_converged:
        peers["pyfixest"] = lambda: by_pyfixest()[0]
    else:
        figures[-1] += f" (not converged after {format_time(seconds)})"
    note(f"{name}: largest error", ", ".join(figures))
    race(name, ours, peers, target=target, tolerance=0.01, threaded=threaded)


@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize(("kind", "target"), [("easy", 4), ("banded", 6), ("sticky", 6)])
def test_effects(race, note, kind, target, shuffled):
    name, labels = f"effects-{kind}{' shuffled' * shuffled}", panel(kind, 10**6, shuffled=shuffled)
    race_effects(race, note, name, labels, target, threaded=True)


def test_effects_grid(race, note):
    race_effects(race, note, "effects-grid", trips(900_000, (300, 300)), 1.5, threaded=True)


@pytest.mark.parametrize("variant", ["weights", "reach 4", "3-D", "with a day", "ten maps"])
def test_other_spatial_data(race, note, variant):
    n, rng = 300_000, np.random.default_rng(2)
    labels = {
        "weights": lambda: trips(n, (170, 170)),
        "reach 4": lambda: trips(n, (100, 100), reach=4),
        "3-D": lambda: trips(n, (30, 30, 30)),
        "with a day": lambda: np.c_[trips(n, (170, 170)), rng.integers(365, size=n)],
        "ten maps": lambda: np.vstack(
            [trips(n // 10, (55, 55), seed=at) + at * 55**2 for at in range(10)]
        ),
    }[variant]()
    weights = rng.lognormal(size=n) if variant == "weights" else None
    race_effects(race, note, f"effects-grid {variant}", labels, 1, weights=weights)


@pytest.mark.parametrize(
    ("variant", "count", "is_zero"), [("", 1, False), (" x 10", 10, False), (" of zeros", 1, True)]
)
def test_absorbed_column(race, variant, count, is_zero):
    n, rng = 20_000, np.random.default_rng(0)
    labels, Z = rng.integers([2000, 50], size=(n, 2)), rng.normal(size=(n, 200))
    p = Z @ rng.normal(size=200) + rng.normal(size=n)
    absorbed = sum(rng.normal(size=(2000, count))[factor] for factor in labels.T)
    wider = np.c_[Z, absorbed * (not is_zero)]

    race(
        f"absorbed-column{variant}",
        lambda: pm.grouped_nnls(wider, p, labels).coef[:200],
        {"without it": lambda: pm.grouped_nnls(Z, p, labels).coef},
        target=0.55,
    )


@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_effects_scaling(note, kind, shuffled):
    def call(n):
        labels = panel(kind, n, shuffled=shuffled)
        Z = np.random.default_rng(1).normal(size=(n, 4))
        return lambda: pm.demean(Z, labels)

    small, medium, large = time_in_turns({n: call(n) for n in (10**5, 10**6, 10**7)}).values()
    note(
        f"effects-{kind}{' shuffled' * shuffled}: time for ten times the rows, "
        "from 1e5 and from 1e6",
        f"{medium / small:.1f}x, {large / medium:.1f}x",
        target="13x or less",
    )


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


@pytest.mark.parametrize("shuffled", [False, True])
def test_unit_trends(race, shuffled):
    """Worker trends and year effects on an unbalanced panel. pyfixest has no varying slopes."""
    rng = np.random.default_rng(0)
    labels = panel("easy", 1_250_000)[rng.random(1_250_000) < 0.8]
    worker, _, year = np.ascontiguousarray((rng.permutation(labels) if shuffled else labels).T)
    Z, n = rng.normal(size=(len(year), 4)), len(year)

    def by_lsmr():
        # Centred and scaled columns, without which it would take hundreds of steps.
        means = np.bincount(worker, year) / np.maximum(np.bincount(worker), 1)
        terms = [(worker, np.ones(n)), (worker, year - means[worker]), (year, np.ones(n))]
        parts = [scipy.sparse.csr_array((values, (np.arange(n), of))) for of, values in terms]
        G = scipy.sparse.hstack(parts, "csr")
        norms = scipy.sparse.linalg.norm(G, axis=0)
        G = G.multiply(1 / np.where(norms > 0, norms, 1)).tocsr()
        return np.transpose([z - G @ scipy.sparse.linalg.lsmr(G, z)[0] for z in Z.T])

    race(
        f"unit-trends{' shuffled' * shuffled}",
        lambda: pm.demean(Z, pm.FixedEffects([worker, year], slopes={0: 2000 + year})),
        {"SciPy lsmr": by_lsmr},
        tolerance=0.01,
    )
