"""The neighbourhood of each workload, one dimension at a time, beside plain NumPy."""

import contextlib
from functools import partial

import numpy as np
import pytest
import scipy.optimize

import partialmin as pm
from bench_groups import prepared_peers
from bench_lists import numpy_flattened, numpy_listwise
from bench_lists import sample as sample_lists
from bench_regression import with_bincount
from partialmin import _partialmin
from racing import on_instruction_set, time_in_turns

ROWS = 10**6

TABLES = {
    "columns": [1, 2, 3, 4, 7, 16, 17, 33, 64],
    "Fortran columns": [2, 4, 16, 17, 64],
    "groups": [2, 30, 1000, 10**5, 10**6],
    "labels": ["shuffled", "sorted", "skewed", "colliding"],
    "other": ["weights", "float32", "AVX2", "AVX2 Fortran"],
}
LISTS = {
    "length": [1, 2, 3, 5, 9, 17, 33, 100, 1000, 10_000],
    "float64 length": [1, 3, 9, 33, 1000],
    "other": ["shuffled", "exposure", "AVX2", "AVX2 float64"],
}


def cases(dimensions):
    pairs = [(name, value) for name, values in dimensions.items() for value in values]
    return pytest.mark.parametrize(("dimension", "value"), pairs)


@pytest.fixture
def use_isa():
    def use(case):
        if "AVX2" in case:
            if "avx2" not in _partialmin.available_isas():
                pytest.skip("this machine lacks AVX2")
            stack.enter_context(on_instruction_set("avx2"))

    with contextlib.ExitStack() as stack:
        yield use


def table(case, rows, columns, n_groups):
    rng = np.random.default_rng(0)
    Z = rng.random((rows, columns), np.float32 if "float32" in case else np.float64) - 0.5
    labels = rng.integers(n_groups, size=rows)
    if "sorted" in case:
        labels.sort()
    elif "skewed" in case:
        labels = rng.zipf(1.5, rows) % n_groups
    weights = rng.uniform(0.5, 2, rows) if "weights" in case else None
    return np.asfortranarray(Z) if "Fortran" in case else Z, labels, weights


@cases(TABLES)
def test_tables(sweep, use_isa, dimension, value):
    use_isa(case := f"{dimension} {value}")
    columns = value if "columns" in dimension else 8
    rows = ROWS // (1 + columns // 16)
    Z, codes, weights = table(case, rows, columns, value if dimension == "groups" else 10**4)
    labels = codes << 32 if value == "colliding" else codes
    p = Z @ np.linspace(-1, 2, columns) + np.random.default_rng(1).normal(size=rows)
    groups, out = pm.Groups(labels), np.empty_like(Z)

    def plain_fit():
        dense = np.unique(labels, return_inverse=True)[1] if value == "colliding" else labels
        return with_bincount(Z, p, dense, weights)[0]

    demean = partial(pm.demean, Z, groups, weights=weights, out=out)
    sweep("demean", dimension, value, demean, prepared_peers(Z, groups, weights)["NumPy"])
    fit = partial(pm.grouped_nnls, Z, p, labels, weights=weights)
    sweep("grouped_nnls", dimension, value, lambda: fit().coef, plain_fit)


@pytest.mark.parametrize("rows", [100, 1000])
@pytest.mark.parametrize("columns", [1, 2, 4, 9, 16, 33, 64])
def test_nnls(sweep, rows, columns):
    rng = np.random.default_rng(0)
    problems = [(rng.normal(size=(rows, columns)), rng.normal(size=rows)) for _ in range(50)]

    def solve_with(solver):
        return lambda: [solver(A, b)[0] for A, b in problems]

    name = f"columns, {rows} rows"
    sweep("nnls, beside SciPy", name, columns, *map(solve_with, (pm.nnls, scipy.optimize.nnls)))


@cases(LISTS)
def test_lists(sweep, use_isa, dimension, value):
    use_isa(case := f"{dimension} {value}")
    length = value if "length" in dimension else 10
    dtype = np.float64 if "float64" in case else np.float32
    scores, labels, groups = sample_lists(
        ROWS // length, length - length // 2, length + length // 2, dtype
    )
    exposure = np.linspace(0.1, 1, len(scores), dtype=dtype) if "exposure" in case else None
    sizes, grad = groups.sizes, np.empty_like(scores)
    starts, shuffle = np.cumsum(sizes) - sizes, np.random.default_rng(1).permutation(len(scores))

    rows = (scores[shuffle], labels[shuffle], groups.codes[shuffle].astype(np.int64))
    counts, ones = sizes.astype(dtype), np.ones(len(sizes), dtype)
    items, out = (*rows, -np.log(counts)), (grad, ones.copy())
    if exposure is None and value != "shuffled":
        ours = partial(pm.flattened_loss, *items, sizes=counts, totals=ones, out=out)
        plain = partial(numpy_flattened, *items, counts, ones)
        sweep("flattened_loss", dimension, value, lambda: ours()[1], lambda: plain()[1])

    def plain_listwise():
        if value != "shuffled":
            return numpy_listwise(scores, labels, exposure, starts, sizes)[1]
        return numpy_listwise(rows[0][undo], rows[1][undo], None, starts, sizes)[1][shuffle]

    undo = np.argsort(shuffle) if value == "shuffled" else None
    given = (*rows[:2], pm.Groups(rows[2])) if value == "shuffled" else (scores, labels, groups)
    listwise = partial(pm.listwise_loss, *given, exposure=exposure, out=grad)
    sweep("listwise_loss", dimension, value, lambda: listwise()[1], plain_listwise)


def calls_at(rows):
    Z, codes, _ = table("", rows, 8, 10**4)
    p, groups, out = Z[:, 0] + Z[:, 1] ** 2, pm.Groups(codes), np.empty_like(Z)
    scores, labels, lists = sample_lists(rows // 10, 2, 18)
    colliding, grad = np.random.default_rng(0).integers(rows // 10, size=rows) << 32, scores.copy()
    scattered = np.random.default_rng(1).integers(2**63, size=rows // 10)[colliding >> 32]
    return {
        "a read": lambda: Z.max(),
        "a copy": lambda: np.copyto(out, Z),
        "demean": lambda: pm.demean(Z, groups, out=out),
        "grouped_nnls": lambda: pm.grouped_nnls(Z, p, codes),
        "listwise_loss": lambda: pm.listwise_loss(scores, labels, lists, out=grad),
        "Groups of multiples of 2^32": lambda: pm.Groups(colliding),
        "Groups of random ids": lambda: pm.Groups(scattered),
    }


def test_floors_and_growth(note):
    usual, large = (time_in_turns(calls_at(rows), rounds=7) for rows in (ROWS, 10 * ROWS))
    read, copy = usual["a read"], usual["a copy"]
    note("demean-large over a read plus a copy", f"{usual['demean'] / (read + copy):.1f}x")
    note("grouped-large over a read", f"{usual['grouped_nnls'] / read:.1f}x")
    growth = (f"{name} {large[name] / usual[name]:.0f}x" for name in usual)
    note("Time at ten times the rows", ", ".join(growth))
