"""The duality gap, against exact rational arithmetic."""

import itertools
from fractions import Fraction

import numpy as np
import pytest

import partialmin as pm
from partialmin.optimize import duality_gap

exact = np.vectorize(Fraction, otypes=[object])


def solve_exactly(gram, right):
    """None if the matrix is singular."""
    rows = np.column_stack([gram, right])
    for at in range(len(rows)):
        if rows[at, at] == 0:
            return None
        pivot = rows[at] / rows[at, at]
        rows -= np.outer(rows[:, at], pivot)
        rows[at] = pivot
    return rows[:, -1]


def true_gap(A, b, x, lower, upper):
    """Some optimum has independent free columns, and the other variables at a bound or at 0."""
    A, b = exact(A), exact(b)
    gram, pull = A.T @ A, b @ A
    stops = [
        [at for at in pair if np.isfinite(at)] or [0] for pair in zip(lower, upper, strict=True)
    ]
    values = []
    for choice in itertools.product(*([None, *options] for options in stops)):
        free = np.array([value is None for value in choice])
        point = exact([float(value or 0) for value in choice])
        solution = solve_exactly(gram[np.ix_(free, free)], (pull - gram @ point)[free])
        if solution is not None:
            point[free] = solution
            if np.all((lower.astype(object) <= point) & (point <= upper.astype(object))):
                values.append(np.sum((A @ point - b) ** 2))
    return (np.sum((A @ exact(x) - b) ** 2) - min(values)) / 2


def small_problem(rng, kind):
    k = rng.integers(2, 5)
    m = rng.integers(1, k) if kind == "wide" else k + rng.integers(4)
    A = rng.normal(size=(m, k))
    if kind == "offset":
        A = 10.0 ** rng.integers(3, 16) + rng.integers(5, size=(rng.integers(1, 6), k))
    elif kind == "low rank":
        A = A[:, 1:] @ rng.normal(size=(k - 1, k))
    elif kind == "repeated":
        A[:, 1] = rng.choice([1, -2, 0, 0.1]) * A[:, 0]
    elif kind == "nearly collinear":
        A[:, 1] = rng.choice([1, -1]) * A[:, 0] + 10 ** rng.uniform(-17, -5) * A[:, 1]
    elif kind == "scaled rows":
        A *= 10 ** rng.uniform(-12, 12, (m, 1))
    b = A @ rng.integers(-1, 4, k) + rng.choice([0, 1e-8, 1]) * rng.normal(size=len(A))
    units = 10 ** rng.uniform(-80, 80, k) if rng.random() < 0.3 else np.ones(k)
    lower, upper = np.zeros(k), np.full(k, np.inf)
    if rng.random() < 0.6:
        lower, upper = rng.choice([-np.inf, 0, -1e9], k), rng.choice([np.inf, np.inf, 2], k)
    return A * units, b, lower / units, upper / units, units


@pytest.mark.parametrize(
    "kind", ["plain", "wide", "offset", "low rank", "repeated", "nearly collinear", "scaled rows"]
)
def test_the_gap_is_at_least_the_exact_one(kind):
    for rng in map(np.random.default_rng, range(30)):
        A, b, lower, upper, units = small_problem(rng, kind)
        moves = rng.choice([0, 1e-9, 1e-3, 1]) * rng.normal(size=len(units)) / units
        x = np.clip(pm.nnls(A, b, lower=lower, upper=upper).x + moves, lower, upper)

        gap, least = duality_gap(A, b, x, lower=lower, upper=upper), true_gap(A, b, x, lower, upper)

        assert least <= gap < np.inf
        assert kind != "plain" or gap <= least * (1 + 1e-6) + 1e-14 * (1 + b @ b)


def test_a_wide_matrix_with_a_large_offset(backend):
    A = 1e7 + np.array([[1, 1, 0], [1, 4, 2]])

    assert 1 <= duality_gap(A, A @ [3, 0, 1], [2.0, 0, 2]) < 1.001


@pytest.mark.parametrize(
    ("kind", "lower"), [("dummies", -np.inf), ("dummies", 0), ("repeat", -np.inf), ("rounded", 0)]
)
def test_the_gap_vanishes_at_an_optimum_with_dependent_columns(backend, kind, lower):
    rng = np.random.default_rng(0)
    A = np.c_[np.eye(3)[np.arange(50) % 3], rng.random(50)]
    b = A @ [1, 2, 3, 4] + rng.normal(size=50)
    A = np.c_[A, {"dummies": np.ones(50), "repeat": A[:, 3], "rounded": A @ [0.3, 0, 0, 0.7]}[kind]]

    assert duality_gap(A, b, pm.nnls(A, b, lower=lower).x, lower=lower) < 1e-12 * (b @ b)


def test_empty_and_extreme_problems(backend):
    assert duality_gap(np.zeros((0, 2)), [], [1, 1]) == 0
    assert duality_gap(np.zeros((2, 0)), [1, 1], []) == 0
    assert duality_gap([[1e200]], [0], [1e200]) == duality_gap([[1]], [1e200], [0]) == np.inf
    assert 0 < duality_gap([[1]], [1e-200], [0]) < 1e-300
