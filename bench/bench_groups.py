import numba
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from pyfixest.core import demean as pyfixest_demean

import partialmin as pm


@numba.njit(fastmath=True)
def numba_demean(Z, codes, weights, inverse_totals, out):
    means = np.zeros((len(inverse_totals), Z.shape[1]))
    for i in range(len(Z)):
        mean, row = means[codes[i]], Z[i]
        for j in range(len(row)):
            mean[j] += row[j] if weights is None else weights[i] * row[j]
    for g in range(len(means)):
        for j in range(Z.shape[1]):
            means[g, j] *= inverse_totals[g]
    for i in range(len(Z)):
        mean, row, result = means[codes[i]], Z[i], out[i]
        for j in range(len(row)):
            result[j] = row[j] - mean[j]
    return out


def prepared_peers(Z, groups, weights):
    codes, out = groups.codes.astype(np.intp), np.empty_like(Z)
    inverse_totals = 1 / np.bincount(codes, weights)
    shares = (inverse_totals[codes] * (1 if weights is None else weights)).astype(Z.dtype)
    averaging = scipy.sparse.csc_array((shares, codes, np.arange(len(Z) + 1)))

    def with_sparse():
        # "clip" spares `take` its own buffer.
        np.take(averaging @ Z, codes, axis=0, out=out, mode="clip")
        return np.subtract(Z, out, out=out)

    def with_bincount():
        sums = [np.bincount(codes, z if weights is None else weights * z) for z in Z.T]
        means = (np.array(sums) * inverse_totals).astype(Z.dtype)
        if out.flags.c_contiguous:
            np.take(np.ascontiguousarray(means.T), codes, axis=0, out=out, mode="clip")
        else:
            np.take(means, codes, axis=1, out=out.T, mode="clip")
        return np.subtract(Z, out, out=out)

    return {
        "scipy.sparse": with_sparse,
        "NumPy": with_bincount,
        "Numba": lambda: numba_demean(Z, groups.codes, weights, inverse_totals, out),
    }


def frame_peers(Z, groups):
    frame = pd.DataFrame(Z)
    grouped = frame.groupby(pd.Categorical(groups.codes), observed=True)
    table, columns = pl.from_numpy(Z).with_columns(group=groups.codes), pl.exclude("group")
    factors, ones = groups.codes.astype(np.uint64)[:, None], np.ones(len(Z))
    return {
        "pandas": lambda: frame - grouped.transform("mean"),
        "Polars": lambda: table.select(columns - columns.mean().over("group")),
        "pyfixest": lambda: pyfixest_demean(Z, factors, ones)[0],
    }


VARIANTS = {
    "": {},
    "5 columns": {"columns": 5},
    "12 columns": {"columns": 12},
    "Fortran": {"order": "F"},
    "weights": {"weighted": True},
    "float32": {"dtype": np.float32},
}


def sample(rows, n_groups, columns=8, order="C", weighted=False, dtype=np.float64):
    rng = np.random.default_rng(0)
    Z = np.asarray(rng.normal(size=(rows, columns)), dtype, order=order)
    labels = rng.integers(n_groups, size=rows)
    return Z, labels, rng.uniform(0.5, 2, size=rows) if weighted else None


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize(
    ("name", "rows", "n_groups", "target"),
    [("demean-large", 10**6, 10**4, 1.7), ("demean-small", 1000, 100, 2.5)],
)
def test_demean(race, name, rows, n_groups, target, variant):
    Z, labels, weights = sample(rows, n_groups, **VARIANTS[variant])
    groups, out = pm.Groups(labels), np.empty_like(Z)
    is_headline = rows > 1000 and not variant
    race(
        f"{name} {variant}",
        lambda: pm.demean(Z, groups, weights=weights, out=out),
        prepared_peers(Z, groups, weights) | (frame_peers(Z, groups) if is_headline else {}),
        target=None if variant else target,
        tolerance=1000 * np.finfo(Z.dtype).eps,
        threaded=rows > 1000,
    )


def frame_with_text_ids(rows, n_groups, columns=8, dtype=np.float64):
    Z, labels, _ = sample(rows, n_groups, columns, dtype=dtype)
    ids = np.array([f"store_{label:06}" for label in range(n_groups)], object)[labels]
    return {f"x{at}": Z[:, at] for at in range(columns)} | {"store": ids.tolist()}


@pytest.mark.parametrize("variant", ["", "5 columns", "12 columns", "float32"])
@pytest.mark.parametrize("library", [pd, pl], ids=["pandas", "polars"])
def test_frames(race, library, variant):
    table = library.DataFrame(frame_with_text_ids(10**6, 10**4, **VARIANTS[variant]))
    names = list(table.columns[:-1])
    frame, ids, values = table[names], table["store"], pl.col(names)
    if library is pd:
        peers = {"pandas": lambda: frame - frame.groupby(ids, sort=False).transform("mean")}
    else:
        peers = {"Polars": lambda: table.select(values - values.mean().over("store"))}
    race(
        f"frame-{library.__name__} {variant}",
        lambda: pm.demean(frame, ids),
        peers,
        target=None if variant else 4,
        tolerance=1e-5 if variant == "float32" else 1e-12,
        threaded=True,
    )
