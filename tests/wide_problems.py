"""Problems with many columns, and a check of their answers that shares no code with a solver."""

import numpy as np
from scipy.optimize import LinearConstraint

KINDS = ["normal", "uniform", "common factor", "chained", "decays", "blur", "repeated", "units"]


def wide_problem(rng, kind, rows, columns):
    A, noise = rng.normal(size=(rows, columns)), rng.normal(size=rows)
    t = np.linspace(0, 1, rows)[:, None]
    planted = np.maximum(rng.normal(size=columns), 0)
    if kind == "uniform":
        return rng.random((rows, columns)), rng.random(rows)
    if kind == "common factor":
        A += 3 * rng.normal(size=(rows, 1))
        return A, A @ rng.normal(columns**-0.5, size=columns) + noise
    if kind == "chained":
        for j in range(1, columns):
            A[:, j] = 0.99 * A[:, j - 1] + 0.14 * A[:, j]
        return A, A @ planted / columns + noise / columns
    if kind == "decays":
        A = np.exp(-(t + 1 / rows) / np.geomspace(0.03, 6, columns))
        return A, A @ rng.dirichlet(np.full(columns, 2 / columns)) + 0.003 * noise
    if kind == "blur":
        width = 3 * max(1, columns / rows)
        A = np.exp(-0.5 * ((t * columns - np.arange(columns)) / width) ** 2)
        return A, A @ np.maximum(planted - 1, 0) + 0.01 * noise
    if kind == "repeated":
        A = rng.integers(-1, 3, size=(rows, columns))[:, rng.integers(columns, size=columns)] * 1.0
    if kind == "units":
        A *= 10.0 ** rng.integers(-3, 4, size=columns)
    return A, noise


def draw_options(rng, rows, columns, with_rows=False):
    """Any mixture of the options but l2. The point 1 / columns is always feasible."""
    options = [
        {},
        {"upper": 3 / columns},
        {"lower": -np.inf},
        {
            "lower": -rng.uniform(0, 4, columns) / columns,
            "upper": rng.uniform(0.01, 0.1, columns) + 1 / columns,
        },
        {"lower": 0.5 / columns},
    ][rng.integers(5)]
    if rng.random() < 0.3:
        options["total"] = 1.0
    if rng.random() < 0.3:
        options["weights"] = rng.uniform(0, 2, rows) * (rng.random(rows) < 0.9)
    if rng.random() < 0.3:
        options["l1"] = 10.0 ** rng.integers(-4, 1) * rng.choice([1, rng.random()])
    if with_rows:
        sectors = rng.integers(3, size=columns) == np.arange(3)[:, None]
        matrix = np.vstack([sectors, sectors[:1], rng.normal(size=(2, columns))])
        middle = matrix.mean(axis=1)
        below, above = [np.inf, 0.01, 0.1, 0.02, 0, 0.1], [0.01, np.inf, 0.01, 0.01, 0, 0.1]
        options["constraints"] = LinearConstraint(matrix, middle - below, middle + above)
    return options


def violation(
    A, b, result, *, lower=0, upper=np.inf, total=None, weights=1, l1=0, l2=0, constraints=None
):
    """The steepest feasible slope relative to its terms, in extended precision."""
    roots = np.sqrt(np.broadcast_to(weights, len(b)).astype(np.longdouble))
    A, b, x = roots[:, None] * A, roots * b, result.x.astype(np.longdouble)
    assert np.all((lower <= x) & (x <= upper))
    gradient, norms = (A @ x - b) @ A + l2 * x, np.sqrt((A * A).sum(axis=0) + l2)
    terms = norms * (np.sqrt(b @ b) + norms @ np.abs(x))
    if constraints is not None:
        values, multipliers = constraints.A @ x, result.multipliers
        slack = 1e-12 * (np.abs(constraints.A) @ np.abs(x) + 1e-3)
        assert np.all((constraints.lb - slack <= values) & (values <= constraints.ub + slack))
        assert np.all((multipliers <= 0) | (values <= constraints.lb + slack))
        assert np.all((multipliers >= 0) | (values >= constraints.ub - slack))
        gradient = gradient - multipliers @ constraints.A
        terms = terms + np.abs(multipliers) @ np.abs(constraints.A)
    rising = np.where(x < upper, gradient + np.where(x < 0, -l1, l1), np.inf)
    falling = np.where(x > lower, gradient + np.where(x > 0, l1, -l1), -np.inf)
    if total is None:
        return float(np.max(np.maximum(-rising, falling) / np.where(terms > 0, terms, 1)))
    assert abs(x.sum() - total) <= 1e-13 * np.abs(x).sum()
    # Each feasible direction is a sum of trades between two variables.
    return next(
        bound
        for bound in [*10.0 ** np.arange(-16, 0), np.inf]
        if np.max(falling - bound * terms) <= np.min(rising + bound * terms)
    )
