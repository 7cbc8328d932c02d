"""The solvers for tight loops."""

import ctypes
import itertools
import time

import daqp
import numba
import numpy as np
import pytest
import scipy.optimize

import partialmin as pm
import partialmin.integrations.numba
from cmake_projects import build, run


def box(k):
    """DAQP's arguments for x >= 0."""
    return np.empty((0, k)), np.full(k, 1e30), np.zeros(k), np.zeros(k, np.intc)


@pytest.mark.parametrize(
    ("variant", "k", "target"),
    [("", 8, 25), ("shared", 8, 25), ("5 columns", 5, None), ("12 columns", 12, None)],
)
def test_batch(race, variant, k, target):
    rng = np.random.default_rng(0)
    A = rng.normal(size=(32, k) if variant == "shared" else (10_000, 32, k))
    B, bounds = rng.normal(size=(10_000, 32)), box(k)
    stack = np.broadcast_to(A, (len(B), 32, k))

    def with_daqp():
        grams = itertools.repeat(A.T @ A) if A.ndim == 2 else A.mT @ A
        slopes = -(B @ A) if A.ndim == 2 else -(B[:, None] @ A)[:, 0]
        return [daqp.solve(H, f, *bounds)[0] for H, f in zip(grams, slopes, strict=False)]

    peers = {
        "DAQP": with_daqp,
        "SciPy": lambda: [scipy.optimize.nnls(a, b)[0] for a, b in zip(stack, B, strict=True)],
    }
    name, ours = f"nnls-batch {variant}", lambda: pm.nnls_batch(A, B).x
    race(name, ours, peers, target=target, tolerance=1e-5, threaded=True)


@pytest.mark.parametrize(("variant", "k"), [("", 8), ("5 columns", 5), ("12 columns", 12)])
def test_prepared(race, variant, k):
    rng = np.random.default_rng(0)
    A = rng.normal(size=(100, k))
    targets = list(rng.normal(size=100) + np.cumsum(0.05 * rng.normal(size=(500, 100)), axis=0))
    solver, model, negated = pm.NNLS(A), daqp.Model(), -A
    model.setup(A.T @ A, np.zeros(k), *box(k))

    def with_daqp(b):
        model.update(f=b @ negated)
        return model.solve()[0]

    peers = {
        "daqp.Model": lambda: [with_daqp(b) for b in targets],
        "SciPy": lambda: [scipy.optimize.nnls(A, b)[0] for b in targets],
    }
    name, ours = f"nnls-prepared {variant}", lambda: [solver.solve(b).x for b in targets]
    race(name, ours, peers, target=None if variant else 6, tolerance=1e-5, per_call=len(targets))


WINDOW, GROUPS, FEATURES = 10_000, 1000, 8


def ticks(count, seed=0, level=0.0):
    rng = np.random.default_rng(seed)
    Z, groups = rng.normal(size=(count, FEATURES)), rng.integers(GROUPS, size=count)
    return Z + level, Z @ np.cos(np.arange(FEATURES)) + groups + rng.normal(size=count), groups


class NumPyStream:
    """Welford's recursion, forwards and backwards."""

    def __init__(self, solve):
        self.solve, self.tick = solve, 0
        self.rows, self.labels = np.zeros((WINDOW, FEATURES + 1)), [None] * WINDOW
        self.means, self.counts = np.zeros((GROUPS, FEATURES + 1)), [0] * GROUPS
        self.scatter = np.zeros((FEATURES + 1, FEATURES + 1))

    def change(self, row, group, sign):
        before, mean = self.counts[group], self.means[group]
        self.counts[group] = after = before + sign
        if after > 0:
            deviation = row - mean
            mean += deviation * (sign / after)
            self.scatter += deviation[:, None] * (deviation * (sign * before / after))

    def add(self, z, p, group):
        slot, self.tick = self.tick % WINDOW, self.tick + 1
        row = self.rows[slot]
        if self.labels[slot] is not None:
            self.change(row, self.labels[slot], -1)
        row[:-1], row[-1], self.labels[slot] = z, p, group
        self.change(row, group, 1)

    def update(self, z, p, group):
        self.add(z, p, group)
        return self.solve(self.scatter[:-1, :-1].copy(), -self.scatter[-1, :-1])


def by_scipy(H, f):
    factor = np.linalg.cholesky(H)
    return scipy.optimize.nnls(factor.T, np.linalg.solve(factor, -f))[0]


def test_tick(race):
    Z, p, groups = ticks(2 * WINDOW)
    rows, bounds = list(zip(Z, p.tolist(), groups.tolist(), strict=True)), box(FEATURES)

    def ticking(stream):
        for row in rows[:WINDOW]:
            stream.add(*row)
        coming = itertools.cycle(rows[WINDOW:] + rows[:WINDOW])
        return lambda: [stream.update(*row) for row in itertools.islice(coming, 500)]

    peers = {
        "NumPy and DAQP": ticking(NumPyStream(lambda H, f: daqp.solve(H, f, *bounds)[0])),
        "NumPy and SciPy": ticking(NumPyStream(by_scipy)),
    }
    ours = ticking(pm.StreamingGroupedNNLS(FEATURES, window=WINDOW))
    race("stream-tick", ours, peers, target=15, tolerance=1e-5, per_call=500)


def time_each_tick(stream, Z, p, groups, times, clock):
    out = np.empty(FEATURES)
    for row in range(len(p)):
        z, target, group = Z[row], p[row], groups[row]
        start = clock()
        stream.update(z, target, group, out=out)
        times[row] = clock() - start


def test_tick_percentiles(note, tmp_path):
    native_clock = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int, ctypes.c_void_p)(
        ("clock_gettime", ctypes.CDLL(None))
    )

    @numba.njit
    def nanoseconds():
        now = np.empty(2, np.int64)
        native_clock(time.CLOCK_MONOTONIC, now.ctypes.data)
        return now[0] * 10**9 + now[1]

    rows = ticks(WINDOW + 200_000)
    loops = {
        "Python": (time_each_tick, time.perf_counter_ns),
        "Numba": (numba.njit(time_each_tick), nanoseconds),
    }
    figures = {}
    for name, (loop, clock) in loops.items():
        times = np.empty(len(rows[1]))
        loop(pm.StreamingGroupedNNLS(FEATURES, window=WINDOW), *rows, times, clock)
        figures[name] = np.percentile(times[WINDOW:] / 1000, [50, 99, 99.9])
    figures["C++"] = map(float, run(build("examples/embedding", tmp_path) / "ticks").split()[-3:])
    for name, percentiles in figures.items():
        listed = ", ".join(f"{figure:.2f}" for figure in percentiles)
        note(f"Tick from {name}: median, 99% and 99.9%, with the clock's own cost", f"{listed} µs")

    stream = pm.StreamingGroupedNNLS(FEATURES, window=WINDOW)
    Z, p, groups = ticks(WINDOW + 1)
    Z[0] *= 1e9
    stream.add(Z[:-1], p[:-1], groups[:-1])
    start = time.perf_counter()
    stream.update(Z[-1], p[-1], groups[-1])
    note(
        "The tick on which a window is summed anew", f"{1e6 * (time.perf_counter() - start):.0f} µs"
    )


@pytest.mark.parametrize("memory", [{"window": WINDOW}, {"decay": 0.9999}])
def test_ten_million_ticks_do_not_drift(note, memory):
    @numba.njit
    def replay(stream, Z, p, groups, coef):
        for row in range(len(p)):
            stream.update(Z[row], p[row], groups[row], out=coef)

    stream, coef = pm.StreamingGroupedNNLS(FEATURES, **memory), np.empty(FEATURES)
    for block in range(10):
        Z, p, groups = ticks(10**6, block, level=1e6)
        Z[5] *= 1e9 if block == 3 else 1
        replay(stream, Z, p, groups, coef)

    kept = memory.get("window", len(p))
    weights = memory.get("decay", 1) ** np.arange(kept)[::-1]
    fresh = pm.grouped_nnls(Z[-kept:], p[-kept:], groups[-kept:], weights=weights)
    error = np.abs(coef - fresh.coef).max() / fresh.coef.max()
    assert error < 1e-8
    note(f"Error after 1e7 ticks near 1e6, with an outlier of 1e15, {memory}", f"{error:.0e}")
