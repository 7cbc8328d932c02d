"""Poisson and logit problems, and what other solvers make of them."""

import numpy as np
import pandas as pd
import scipy.optimize
from scipy.special import expit

import panels
from partialmin._inputs._options import read_options
from partialmin._regression._covariances import read_scheme
from partialmin._regression._glm._families import FAMILIES
from partialmin._regression._glm._fitting import fit_glm


def dummies(table):
    return np.hstack([column[:, None] == np.unique(column) for column in table.T]).astype(float)


def outcomes(rng, family, eta):
    return 1.0 * (
        rng.poisson(np.exp(eta)) if family == "poisson" else rng.random(len(eta)) < expit(eta)
    )


def panel(family, n=300, sizes=(7, 4), seed=0):
    """Columns that are correlated with each other and with the effects, and no separation."""
    rng = np.random.default_rng(seed)
    table = np.column_stack([rng.integers(size, size=n) for size in sizes])
    effects = (G := dummies(table)) @ rng.normal(0, 0.4, G.shape[1])
    Z = rng.normal(size=(n, 3)) @ [[1, 0.5, 0], [0, 1, 0.5], [0, 0, 1]] + effects[:, None]
    return Z, outcomes(rng, family, Z @ [0.4, -0.3, 0.2] + effects), table


def worker_panel(family, n, width=3, *, shuffled=False):
    """Workers, firms and years, which are well connected."""
    rng, labels = np.random.default_rng(1), panels.panel("easy", n, shuffled=shuffled)
    Z = rng.normal(size=(n, width))
    effects = sum(rng.normal(0, 0.3, codes.max() + 1)[codes] for codes in labels.T)
    eta = Z @ np.resize([0.3, -0.2, 0.1], width) + effects
    return (
        Z,
        eta + rng.normal(size=n) if family == "gaussian" else outcomes(rng, family, eta),
        labels,
    )


def worker_frame(family, n, width=3, *, shuffled=False):
    Z, y, labels = worker_panel(family, n, width, shuffled=shuffled)
    columns = {f"x{at}": column for at, column in enumerate(Z.T)}
    return pd.DataFrame(
        columns | dict(zip(["y", "worker", "firm", "year"], [y, *labels.T], strict=True))
    )


def fit_as_a_formula_does(family, Z, y, block, offset=None, clusters=None, **options):
    """Without singletons, and without the later of collinear columns."""
    scheme = None if clusters is None else read_scheme("cluster", clusters=clusters, rows=len(y))
    options = read_options(Z.shape[1], None, **{"lower": None} | options)
    rules = {"collinear_tol": 1e-7, "drops_singletons": True, "function": "regress"}
    columns = {"names": None, "epsilons": np.zeros(Z.shape[1])}
    return fit_glm(FAMILIES[family], Z, y, block, offset, options, scheme, **columns, **rules)


def often_separated(seed, family):
    """Few rows, sparse columns of small integers, and sometimes weights, limits and penalties."""
    rng = np.random.default_rng(seed)
    n, d = rng.integers(8, 50), rng.integers(1, 5)
    sizes = rng.integers(1, 7, rng.integers(1, 4))
    table = rng.integers(sizes, size=(n, len(sizes)))
    Z = 1.0 * rng.integers(-2, 4, (n, d)) * (rng.random((n, d)) < rng.uniform(0.1, 1, d))
    y = outcomes(rng, family, Z @ rng.normal(0, 0.7, d) - rng.uniform(0, 1.5))
    if rng.random() < 0.4:  # A separation that takes several columns and effects to see.
        G, gains = dummies(table), (2 * (y > 0) - 1) * (rng.random(n) < 0.2)
        Z[:, 0] = gains * ((y == 0) | (family == "logit")) + G @ rng.integers(-2, 3, G.shape[1])
        Z[:, 0] += Z[:, 1:].sum(axis=1)
    if family == "logit" and rng.random() < 0.3:
        y[rng.random(n) < 0.2] = 0.25
    options = {"weights": rng.choice([0, 0.5, 1, 3], n) if rng.random() < 0.3 else np.ones(n)}
    options["weights"][0] = 1
    is_limited = rng.random() < 0.5
    options["lower"] = np.where(is_limited & (rng.random(d) < 0.3), -1, -np.inf)
    options["upper"] = np.where(is_limited & (rng.random(d) < 0.3), 0.5, np.inf)
    options["l2"] = 0.5 * is_limited * (rng.random(d) < 0.2)
    if is_limited and rng.random() < 0.5:
        row, ub = rng.integers(-1, 2, (1, d)), rng.choice([0, 1, np.inf, np.inf])
        options["constraints"] = scipy.optimize.LinearConstraint(row, 0, ub)
    return Z, y, table, options


def separated_by_programme(Z, y, G, family, weights, lower, upper, l2, constraints=None):
    """Maximises the sum of gains, each capped at 1, over the directions that nothing stops."""
    X, is_live = np.c_[Z, G], weights > 0
    sides = 1.0 * ((y == 1) & (family == "logit")) - (y == 0)
    edges, ties = np.flatnonzero(is_live & (sides != 0)), is_live & (sides == 0)
    m, k = len(edges), G.shape[1]
    rows = [
        scipy.optimize.LinearConstraint(np.c_[X[edges] * sides[edges, None], -np.eye(m)], 0),
        scipy.optimize.LinearConstraint(np.c_[X[ties], np.zeros((ties.sum(), m))], 0, 0),
    ]
    if constraints is not None:
        limits = (np.where(np.isfinite(of), 0, of) for of in (constraints.lb, constraints.ub))
        rows.append(
            scipy.optimize.LinearConstraint(np.pad(constraints.A, [(0, 0), (0, k + m)]), *limits)
        )
    low, high = (np.where(np.isfinite(of) | (l2 > 0), 0, of) for of in (lower, upper))
    bounds = np.r_[low, [-np.inf] * k, [0] * m], np.r_[high, [np.inf] * k, [1] * m]
    found = scipy.optimize.milp(
        np.r_[np.zeros(X.shape[1]), -np.ones(m)], constraints=rows, bounds=bounds
    )
    assert found.success
    return edges[found.x[X.shape[1] :] > 0.5]
