"""Fitting a ranker."""

import numpy as np
import pytest
import scipy.linalg
import scipy.optimize
import scipy.sparse
import xlogit

import partialmin as pm
from racing import format_time, time_in_turns


def choices(n_lists, size, d):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_lists * size, d))
    utility = (X @ rng.normal(size=d) / np.sqrt(d) + rng.gumbel(size=len(X))).reshape(-1, size)
    y = (utility == utility.max(axis=1, keepdims=True)).ravel()
    return X, y.astype(float), np.repeat(np.arange(n_lists), size)


def by_lbfgs(X, y, size, l2=0, **options):
    reward, starts = y @ X, np.arange(0, len(y), size)

    def loss_and_gradient(coef):
        scores = (X @ coef).reshape(-1, size)
        peaks = np.maximum.reduceat(scores.ravel(), starts)
        terms = np.exp(scores - peaks[:, None], out=scores)
        masses = terms @ np.ones(size)
        terms /= masses[:, None]
        loss = (peaks + np.log(masses)).sum() - reward @ coef + l2 / 2 * coef @ coef
        return loss, terms.ravel() @ X - reward + l2 * coef

    start = np.zeros(X.shape[1])
    return scipy.optimize.minimize(
        loss_and_gradient, start, jac=True, method="L-BFGS-B", options=options
    ).x


def by_xlogit(X, y, lists, size):
    model, names = xlogit.MultinomialLogit(), [f"x{at}" for at in range(X.shape[1])]
    model.fit(X, y, names, alts=np.arange(len(y)) % size, ids=lists, verbose=0)
    return model.coeff_


@pytest.mark.parametrize("variant", ["", "5 features", "Fortran", "correlated"])
def test_ranker(race, variant):
    X, y, lists = choices(100_000, 10, 5 if variant == "5 features" else 16)
    if variant == "correlated":
        X = X @ np.linalg.cholesky(scipy.linalg.toeplitz(0.9 ** np.arange(16))).T
    X = np.asfortranarray(X) if variant == "Fortran" else X
    peers = {"SciPy L-BFGS": lambda: by_lbfgs(X, y, 10)}
    if not variant:
        peers["xlogit"] = lambda: by_xlogit(X, y, lists, 10)
    name, ours = f"ranker {variant}", lambda: pm.fit_ranker(X, y, lists).coef
    race(name, ours, peers, target=None if variant else 4, tolerance=1e-3, threaded=True)


def test_ranker_wide(race):
    X, y, lists = choices(50_000, 10, 40)
    peers = {"SciPy L-BFGS": lambda: by_lbfgs(X, y, 10)}
    name, ours = "ranker-wide", lambda: pm.fit_ranker(X, y, lists).coef
    race(name, ours, peers, target=4, tolerance=1e-3, threaded=True)


@pytest.mark.parametrize(("loss", "ties"), [("plackett-luce", "breslow"), ("softmax", "exact")])
def test_ranker_on_rankings_and_ties(note, loss, ties):
    X, _, lists = choices(100_000, 10, 16)
    utility = X.sum(axis=1) / 4 + np.random.default_rng(1).gumbel(size=len(X))
    ranks = utility.reshape(-1, 10).argsort().argsort().ravel()
    y = ranks if loss == "plackett-luce" else ranks >= 7
    times = time_in_turns({"ours": lambda: pm.fit_ranker(X, y, lists, loss=loss, ties=ties)})
    note(f"fit_ranker, 1e6 x 16, loss={loss!r}, ties={ties!r}", format_time(times["ours"]))


def test_ranker_with_positions(race):
    X, y, lists = choices(50_000, 10, 12)
    places = np.arange(len(y)) % 10
    race(
        "ranker-positions",
        lambda: pm.fit_ranker(X, y, lists, positions=places).coef,
        {"SciPy L-BFGS": lambda: by_lbfgs(np.c_[X, np.eye(10)[places, 1:]], y, 10)[:12]},
        tolerance=1e-3,
    )


def sparse_choices(n_lists, size, d, per_row):
    rng, rows = np.random.default_rng(0), n_lists * size
    shares = 1 / np.arange(1, d + 1)
    columns = rng.choice(d, rows * per_row, p=shares / shares.sum()).astype(np.int32)
    offsets = np.arange(rows + 1, dtype=np.int32) * per_row
    X = scipy.sparse.csr_array((np.ones(len(columns)), columns, offsets), (rows, d))
    X.sum_duplicates()
    utility = (X @ rng.normal(size=d) / 2 + rng.gumbel(size=rows)).reshape(-1, size)
    y = (utility == utility.max(axis=1, keepdims=True)).ravel()
    return X, y.astype(float), np.repeat(np.arange(n_lists), size)


def test_ranker_sparse(race):
    """The peer stops at errors of 2e-4 here, and of 6e-3 by default. Ours are below 1e-9."""
    X, y, lists = sparse_choices(20_000, 10, 20_000, 8)
    peers = {"SciPy L-BFGS": lambda: by_lbfgs(X, y, 10, l2=1, ftol=1e-12)}
    name, ours = "ranker-sparse", lambda: pm.fit_ranker(X, y, lists, l2=1).coef
    race(name, ours, peers, target=4, tolerance=1e-3)
