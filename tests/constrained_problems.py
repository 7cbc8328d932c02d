"""Hard problems with linear rows and penalties, and a check of their answers."""

import numpy as np
from scipy.optimize import LinearConstraint

from support import hard_problem


def hard_rows(rng, point, units):
    """Rows that `point` meets: repeated, dependent, in mixed units, and many of them through it."""
    k = len(point)
    count = rng.choice([1, 2, k, 3 * k])
    kind = rng.integers(5)
    rows = rng.normal(size=(count, k))
    if kind == 1:
        rows = rng.integers(-1, 2, size=(count, k)).astype(float)
    elif kind == 2:
        rows = (rng.random((count, k)) < 0.3).astype(float)
    elif kind == 3:
        rank = rng.integers(1, k + 1)
        rows = rng.normal(size=(count, rank)) @ rows[rng.integers(count, size=rank)]
    elif kind == 4 and k > 1:
        rows = np.diff(np.eye(k), axis=0)
    if rng.random() < 0.3:
        rows = rows[rng.integers(len(rows), size=2 * len(rows))]
    rows = rows * units
    values, spreads = rows @ point, np.abs(rows) @ (np.abs(point) + 1 / units)
    gaps = rng.choice([0, 0, 0.1, np.inf], size=(2, len(rows)))
    if rng.random() < 0.5:
        gaps[1] = np.inf
    lb, ub = values + [[-1], [1]] * gaps * np.where(spreads > 0, spreads, 1)
    scales = 10.0 ** (rng.integers(-8, 9, size=len(rows)) * (rng.random() < 0.3))
    return LinearConstraint(rows * scales[:, None], lb * scales, ub * scales)


def hard_constrained_problem(rng, most_columns=10):
    """A, b, options for `nnls`, and a feasible point."""
    A, b, options = hard_problem(rng, most_columns)
    k, norms = A.shape[1], np.linalg.norm(A, axis=0)
    # The rows may be in the columns' units, or take no notice of them.
    units = np.where((norms > 0) & (rng.random() < 0.7), 10 ** np.round(np.log10(norms + 1e-99)), 1)
    point = rng.choice([-1, 0, 0, 1, 2.3], size=k) / units
    point = np.clip(point, options.get("lower", 0), options.get("upper", np.inf))
    if "total" in options:
        options["total"] = float(point.sum())
    if rng.random() < 0.85:
        options["constraints"] = hard_rows(rng, point, units)
    if rng.random() < 0.35 or "constraints" not in options:
        options["l1"] = rng.choice([0, 1e-6, 0.1, 3], size=k) * units
    if rng.random() < 0.15:
        options["l2"] = rng.choice([0, 1e-10, 1], size=k) * units**2
    if rng.random() < 0.15:
        options["penalty"] = rng.choice([1e-6, 0.1, 100]) * np.diff(np.diag(units), 2, axis=0)
    return A, b, options, point


def stack(A, b, *, weights=None, l2=0.0, penalty=None, **_):
    """The rows and targets of the whole quadratic, in extended precision."""
    A, b = np.asarray(A, np.longdouble), np.asarray(b, np.longdouble)
    roots = np.sqrt(np.asarray(np.ones(len(A)) if weights is None else weights, np.longdouble))
    blocks = [roots[:, None] * A, np.diag(np.sqrt(l2 * np.ones(A.shape[1])))]
    rows = np.vstack(blocks if penalty is None else [*blocks, penalty])
    return rows, np.pad(roots * b, (0, len(rows) - len(b)))


def objective(A, b, x, **options):
    rows, targets = stack(A, b, **options)
    return np.sum((rows @ x - targets) ** 2) / 2 + np.sum(options.get("l1", 0) * np.abs(x))


def violations(A, b, x, multipliers, **options):
    """How far x is from feasible, and from stationary, each relative to its terms."""
    rows, targets = stack(A, b, **options)
    lower, upper, l1 = options.get("lower", 0), options.get("upper", np.inf), options.get("l1", 0)
    assert np.all((lower <= x) & (x <= upper))
    norms = np.sqrt(np.sum(rows**2, axis=0))
    slopes = (rows @ x - targets) @ rows
    scales = norms * (np.sqrt(targets @ targets) + norms @ np.abs(x)) + l1
    misses = []
    if (given := options.get("constraints")) is not None:
        matrix = given.A.astype(np.longdouble)
        values = matrix @ x
        limits = np.select(
            [multipliers > 0, multipliers < 0],
            [given.lb, given.ub],
            values.clip(given.lb, given.ub),
        )
        terms = np.abs(matrix) @ np.abs(x) + np.abs(limits)
        misses += list(np.abs(values - limits) / np.where(terms > 0, terms, 1))
        slopes, scales = (
            slopes - multipliers @ matrix,
            scales + np.abs(multipliers) @ np.abs(matrix),
        )
    rising = np.where(x < upper, slopes + np.where(x >= 0, l1, -l1), np.inf)
    falling = np.where(x > lower, -slopes - np.where(x > 0, l1, -l1), np.inf)
    if (total := options.get("total")) is None:
        descents = -np.minimum(rising, falling)
    else:  # Each feasible direction is a sum of trades between two variables.
        misses.append(abs(x.sum() - total) / (np.abs(x).sum() + abs(total) or 1))
        descents, scales = -(rising + falling[:, None]), scales + scales[:, None]
    steepest = np.max(descents / np.where(scales > 0, scales, 1), initial=0)
    return float(max(misses, default=0)), float(steepest)
