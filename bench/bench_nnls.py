import daqp
import numpy as np
import pytest
import scipy.optimize
import scipy.sparse

import partialmin as pm
from bench_groups import VARIANTS, sample

# One problem solved over and over would teach the branch predictor its path.
PROBLEMS = 200


def on_reference(call):
    with pm.use_backend("numpy"):
        return call()


@pytest.mark.parametrize(
    ("name", "rows", "columns", "order", "target"),
    [
        ("nnls-small", 100, 8, "C", 6),
        ("nnls-small 5 columns", 100, 5, "C", None),
        ("nnls-small 12 columns", 100, 12, "C", None),
        ("nnls-small Fortran", 100, 8, "F", None),
        ("nnls-medium", 200, 32, "C", 2.5),
        ("nnls-medium 64 columns", 200, 64, "C", None),
    ],
)
def test_nnls(race, name, rows, columns, order, target):
    rng = np.random.default_rng(0)
    problems = [
        (np.asarray(rng.normal(size=(rows, columns)), order=order), rng.normal(size=rows))
        for _ in range(PROBLEMS)
    ]
    no_rows, upper, lower = np.empty((0, columns)), np.full(columns, 1e30), np.zeros(columns)
    senses = np.zeros(columns, np.intc)
    peers = {
        "DAQP": lambda: [
            daqp.solve(A.T @ A, -(b @ A), no_rows, upper, lower, senses)[0] for A, b in problems
        ],
        "SciPy": lambda: [scipy.optimize.nnls(A, b)[0] for A, b in problems],
    }

    def ours():
        return [pm.nnls(A, b).x for A, b in problems]

    if target:
        peers["NumPy reference"] = lambda: on_reference(ours)
    race(name, ours, peers, target=target, tolerance=1e-5, per_call=PROBLEMS)


def solve_demeaned(Z, p, labels, weights, group_sums):
    totals = np.maximum(np.bincount(labels, weights), 1e-300)
    z_means, p_means = group_sums(Z) / totals[:, None], group_sums(p) / totals
    centred, target = z_means.take(labels, axis=0), p - p_means.take(labels)
    np.subtract(Z, centred, out=centred)
    weighted = centred if weights is None else centred * weights[:, None]
    factor = np.linalg.cholesky(weighted.T @ centred)
    coef = scipy.optimize.nnls(factor.T, np.linalg.solve(factor, target @ weighted))[0]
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


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize(
    ("name", "rows", "n_groups", "target"),
    [("grouped-large", 10**6, 10**4, 5), ("grouped-small", 1000, 100, 10)],
)
def test_grouped(race, name, rows, n_groups, target, variant):
    Z, labels, weights = sample(rows, n_groups, **VARIANTS[variant])
    rng = np.random.default_rng(1)
    p = Z @ rng.normal(size=Z.shape[1]) + rng.normal(size=n_groups)[labels] + rng.normal(size=rows)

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
