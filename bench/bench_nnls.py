"""Single and prepared solves."""

import daqp
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.optimize
import scipy.sparse

import partialmin as pm

# One problem solved over and over would teach the branch predictor its path.
PROBLEMS = 200


def on_reference(call):
    with pm.use_backend("numpy"):
        return call()


@pytest.mark.parametrize(
    ("name", "rows", "columns", "order", "target"),
    [
        ("nnls-small", 100, 8, "C", 8),
        ("nnls-small 5 columns", 100, 5, "C", None),
        ("nnls-small 12 columns", 100, 12, "C", None),
        ("nnls-small Fortran", 100, 8, "F", None),
        ("nnls-medium", 200, 32, "C", 3),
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


def test_spellings(race):
    rng = np.random.default_rng(0)
    problems = [(rng.integers(-9, 10, (100, 8)), rng.normal(size=100)) for _ in range(PROBLEMS)]
    ready, lower = [(A.astype(float), b) for A, b in problems], [0] * 8
    race(
        "nnls-spellings",
        lambda: [pm.nnls(A, b, lower=lower, upper=None).x for A, b in problems],
        {"ours on ready arrays": lambda: [pm.nnls(A, b).x for A, b in ready]},
        target=0.6,
        per_call=PROBLEMS,
    )


@pytest.mark.parametrize("library", [pd, pl], ids=["pandas", "polars"])
def test_small_frames(race, library):
    rng = np.random.default_rng(0)
    A = library.DataFrame({name: rng.normal(size=100) for name in "abcdefgh"})
    b = library.Series(rng.normal(size=100))
    peers = {"ours after to_numpy()": lambda: pm.nnls(A.to_numpy(), b.to_numpy()).x}
    race(f"nnls-small {library.__name__}", lambda: pm.nnls(A, b).x, peers)


def box(k):
    """DAQP's arguments for x >= 0."""
    return np.empty((0, k)), np.full(k, 1e30), np.zeros(k), np.zeros(k, np.intc)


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
    race(name, ours, peers, target=None if variant else 12, tolerance=1e-5, per_call=len(targets))


def portfolios(rng, assets, sectors=6):
    """Covariances of a few factors, with expected returns, and the sector of each asset."""
    for _ in range(PROBLEMS):
        loadings = 0.15 * rng.normal(size=(assets, 3)) + [0.15, 0, 0]
        risk = loadings @ loadings.T + np.diag(rng.uniform(0.1, 0.3, assets) ** 2)
        yield (
            4 * risk,
            rng.normal(0.08, 0.04, assets),
            np.eye(sectors)[np.arange(assets) % sectors].T,
        )


@pytest.mark.parametrize(
    ("variant", "assets"),
    [("", 20), ("12 assets", 12), ("60 assets", 60), ("budget as a row", 20)],
)
def test_portfolio(race, variant, assets):
    problems, most, cap = list(portfolios(np.random.default_rng(0), assets)), 3 / assets, 0.2
    budget = scipy.optimize.LinearConstraint(np.ones(assets), 1, 1)
    caps = [scipy.optimize.LinearConstraint(members, ub=cap) for _, _, members in problems]
    total, caps = (None, [[budget, of] for of in caps]) if "row" in variant else (1, caps)
    ready = [(H, c, rows) for (H, c, _), rows in zip(problems, caps, strict=True)]

    upper = np.r_[np.full(assets, most), 1, np.full(6, cap)]
    lower = np.r_[np.zeros(assets), 1, np.full(6, -1e30)]
    senses = np.r_[np.zeros(assets), 5, np.zeros(6)].astype(np.intc)  # 5 marks an equality.
    for_daqp = [(H, -c, np.vstack([np.ones(assets), members])) for H, c, members in problems]
    race(
        f"portfolio {variant}",
        lambda: [
            pm.nnls_gram(H, c, upper=most, total=total, constraints=rows).x for H, c, rows in ready
        ],
        {"DAQP": lambda: [daqp.solve(*problem, upper, lower, senses)[0] for problem in for_daqp]},
        target=None if variant else 1.5,
        tolerance=1e-4,
        per_call=PROBLEMS,
    )
