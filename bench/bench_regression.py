"""Grouped fits, in memory and in a stream."""

import ctypes
import itertools
import time

import daqp
import numba
import numpy as np
import pandas as pd
import pytest
import scipy.optimize
import scipy.sparse

import partialmin as pm
import partialmin.integrations.numba
from bench_groups import VARIANTS, sample
from bench_nnls import box
from cmake_projects import build, run


def solve_demeaned(Z, p, labels, weights, group_sums):
    totals = np.maximum(np.bincount(labels, weights), 1e-300)
    z_means, p_means = group_sums(Z) / totals[:, None], group_sums(p) / totals
    centred, target = z_means.take(labels, axis=0), p - p_means.take(labels)
    np.subtract(Z, centred, out=centred)
    weighted = centred if weights is None else centred * weights[:, None]
    triangle = np.linalg.cholesky(weighted.T @ centred)
    coef = scipy.optimize.nnls(triangle.T, np.linalg.solve(triangle, target @ weighted))[0]
    return coef, p_means - z_means @ coef


def with_sparse(Z, p, labels, weights):
    entries = np.ones(len(p)) if weights is None else weights
    summing = scipy.sparse.csc_array((entries, labels, np.arange(len(p) + 1)))
    return solve_demeaned(Z, p, labels, weights, summing.__matmul__)


def with_bincount(Z, p, labels, weights):
    def group_sums(values):
        if values.ndim == 2:
            return np.column_stack([group_sums(column) for column in values.T])
        return np.bincount(labels, values if weights is None else weights * values)

    return solve_demeaned(Z, p, labels, weights, group_sums)


def with_one_hot(Z, p, labels):
    design = np.hstack([Z, np.eye(labels.max() + 1)[labels]])
    lower = np.where(np.arange(design.shape[1]) < Z.shape[1], 0, -np.inf)
    x = scipy.optimize.lsq_linear(design, p, (lower, np.inf), method="bvls").x
    return x[: Z.shape[1]], x[Z.shape[1] :]


def grouped_problem(rows, n_groups, variant):
    Z, labels, weights = sample(rows, n_groups, **VARIANTS[variant])
    rng = np.random.default_rng(1)
    p = Z @ rng.normal(size=Z.shape[1]) + rng.normal(size=n_groups)[labels] + rng.normal(size=rows)
    return Z, p, labels, weights


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize(
    ("name", "rows", "n_groups", "target"),
    [("grouped-large", 10**6, 10**4, 7), ("grouped-small", 1000, 100, 12)],
)
def test_grouped(race, name, rows, n_groups, target, variant):
    Z, p, labels, weights = grouped_problem(rows, n_groups, variant)

    def ours():
        fit = pm.grouped_nnls(Z, p, labels, weights=weights)
        return fit.coef, fit.intercepts

    peers = {
        "scipy.sparse": lambda: with_sparse(Z, p, labels, weights),
        "NumPy": lambda: with_bincount(Z, p, labels, weights),
    }
    if rows <= 1000 and not variant:
        peers["lsq_linear"] = lambda: with_one_hot(Z, p, labels)
    race(f"{name} {variant}", ours, peers, target=None if variant else target, threaded=rows > 1000)


@pytest.mark.parametrize("variant", [*VARIANTS, "classical", "robust", "other clusters"])
def test_errors(race, variant):
    Z, p, labels, weights = grouped_problem(10**6, 10**4, variant if variant in VARIANTS else "")
    errors = {"cov": "cluster", "clusters": labels}
    if variant == "other clusters":
        errors["clusters"] = np.random.default_rng(2).integers(1000, size=len(p))
    elif variant not in VARIANTS:
        errors = {"cov": variant}
    race(
        f"grouped-cluster {variant}",
        lambda: pm.grouped_nnls(Z, p, labels, weights=weights, **errors).coef,
        {"no errors": lambda: pm.grouped_nnls(Z, p, labels, weights=weights).coef},
        target=None if variant else 0.4,
        threaded=not variant,
    )


@pytest.mark.parametrize("variant", ["two-way", "two-way sparse", "newey-west", "driscoll-kraay"])
def test_panel_errors(race, variant):
    Z, p, _, _ = grouped_problem(10**6, 10**4, "")
    unit, time = np.divmod(np.arange(len(p)), 20)
    scattered = np.random.default_rng(2).integers(50, size=len(p))
    errors = {
        "two-way": {"cov": "cluster", "clusters": [unit, time]},
        "two-way sparse": {"cov": "cluster", "clusters": [unit, scattered]},
        "newey-west": {"cov": variant, "unit": unit, "time": time},
        "driscoll-kraay": {"cov": variant, "time": time},
    }[variant]
    race(
        f"grouped-cluster {variant}",
        lambda: pm.grouped_nnls(Z, p, unit, **errors).coef,
        {"one-way": lambda: pm.grouped_nnls(Z, p, unit, cov="cluster", clusters=unit).coef},
    )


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
    triangle = np.linalg.cholesky(H)
    return scipy.optimize.nnls(triangle.T, np.linalg.solve(triangle, -f))[0]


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
    race("stream-tick", ours, peers, target=19, tolerance=1e-5, per_call=500)


@numba.njit
def loop_over_update(stream, Z, p, groups, time):
    coefs = np.empty(Z.shape)
    for row in range(len(p)):
        if time is None:
            stream.update(Z[row], p[row], groups[row], out=coefs[row])
        else:
            stream.update(Z[row], p[row], groups[row], time=time[row], out=coefs[row])
    return coefs


@pytest.mark.parametrize("memory", ["window", "span", "halflife", "span, from a frame"])
def test_replay(race, memory):
    """The peer is a compiled loop over the C API, on ready arrays."""
    Z, p, groups = rows = ticks(5 * WINDOW)
    seconds = None if memory == "window" else np.random.default_rng(0).poisson(1, len(p)).cumsum()
    options, given, given_time = {memory.split(",")[0]: WINDOW}, rows, seconds
    given_options = options
    if "frame" in memory:
        given = (
            pd.DataFrame(Z).add_prefix("z"),
            pd.Series(p),
            pd.Series(groups).map("store_{}".format),
        )
        given_options, given_time = (
            {"span": f"{WINDOW}s"},
            pd.Series(pd.to_datetime(seconds, unit="s")),
        )

    def ours():
        return pm.StreamingGroupedNNLS(FEATURES, **given_options).replay(*given, time=given_time)

    def compiled():
        return loop_over_update(pm.StreamingGroupedNNLS(FEATURES, **options), *rows, seconds)

    race(
        f"stream-replay {memory}", ours, {"a compiled loop over update": compiled}, per_call=len(p)
    )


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
    for name, (median, slow, slower) in figures.items():
        note(
            f"An update from {name}, with the clock's own cost",
            f"median {median:.2f} µs, 99% within {slow:.2f} µs, 99.9% within {slower:.2f} µs",
        )


def test_slowest_tick(note):
    """Each tick's least time over several runs, which leaves out the machine's own pauses."""
    Z, p, groups = ticks(4 * WINDOW)
    rng = np.random.default_rng(1)
    Z[rng.integers(len(Z), size=24), rng.integers(FEATURES, size=24)] *= 1e9
    Z[WINDOW + 500 : WINDOW + 503, 0] *= [1e20, 1e16, 1e12]
    Z[: 2 * WINDOW, 1] *= 1e6
    runs = np.empty((5, len(p)))
    for times in runs:
        stream = pm.StreamingGroupedNNLS(FEATURES, window=WINDOW)
        time_each_tick(stream, Z, p, groups, times, time.perf_counter_ns)
    least = runs.min(axis=0)[WINDOW:] / 1000
    note(
        "The slowest update, when outliers leave the window and it recomputes its sums",
        f"{least.max():.0f} µs, or {least.max() / np.median(least):.0f} times the median",
        target="50 times",
    )


@pytest.mark.parametrize("spelling", ["text label", "Timestamp label", "list", "pandas row"])
def test_tick_spellings(race, spelling):
    Z, p, groups = ticks(500)
    plain, days = (list(Z), p.tolist(), groups.tolist()), pd.date_range("2020", periods=GROUPS)
    spelled = {
        "text label": (*plain[:2], groups.astype(str).tolist()),
        "Timestamp label": (*plain[:2], list(days[groups])),
        "list": (Z.tolist(), *plain[1:]),
        "pandas row": ([row for _, row in pd.DataFrame(Z).add_prefix("z").iterrows()], *plain[1:]),
    }

    def ticking(columns):
        stream, rows = pm.StreamingGroupedNNLS(FEATURES), list(zip(*columns, strict=True))
        return lambda: [stream.update(*row) for row in rows][-1]

    peers = {"ours on an array and an integer": ticking(plain)}
    race(f"stream-tick {spelling}", ticking(spelled[spelling]), peers, per_call=len(p))


@pytest.mark.parametrize("spelling", ["number", "datetime64", "Timestamp", "datetime"])
def test_tick_times(race, spelling):
    Z, p, groups = ticks(500)
    rows, now = list(zip(Z, p.tolist(), groups.tolist(), strict=True)), pd.Timestamp("2020")
    times = {"number": 0, "datetime64": now.asm8, "Timestamp": now, "datetime": now.to_pydatetime()}
    time, plain = times[spelling], pm.StreamingGroupedNNLS(FEATURES)
    timed = pm.StreamingGroupedNNLS(FEATURES, halflife=1 if spelling == "number" else "1D")

    def ours():
        return [timed.update(z, p, group, time=time) for z, p, group in rows][-1]

    peers = {"ours without times": lambda: [plain.update(z, p, group) for z, p, group in rows][-1]}
    race(f"stream-tick {spelling} time", ours, peers, per_call=len(p))


@pytest.mark.parametrize("memory", [{"window": WINDOW}, {"decay": 0.9999}])
def test_ten_million_ticks_do_not_drift(note, memory):
    stream = pm.StreamingGroupedNNLS(FEATURES, **memory)
    for block in range(10):
        Z, p, groups = ticks(10**6, block, level=1e6)
        Z[5] *= 1e9 if block == 3 else 1
        coef = stream.replay(Z, p, groups)[-1]

    kept = memory.get("window", len(p))
    weights = memory.get("decay", 1) ** np.arange(kept)[::-1]
    fresh = pm.grouped_nnls(Z[-kept:], p[-kept:], groups[-kept:], weights=weights)
    error = np.abs(coef - fresh.coef).max() / fresh.coef.max()
    assert error < 1e-8
    ((option, value),) = memory.items()
    note(
        f"The relative error after 1e7 updates near 1e6 and an outlier of 1e15, `{option}={value}`",
        f"{error:.0e}",
    )
