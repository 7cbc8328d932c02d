"""Elimination, and the checks of gradients, optimality and duality."""

from fractions import Fraction

import numpy as np
import pytest
import scipy.optimize
from numpy.testing import assert_allclose

import partialmin as pm
from partialmin import optimize
from support import hard_problem, ragged_lists


def rosenbrock(x):
    return scipy.optimize.rosen(x), scipy.optimize.rosen_der(x)


def quadratic(H):
    return lambda x: (x @ H @ x / 2, np.dot(H, x))


def test_eliminating_the_intercepts_gives_grouped_nnls():
    rng = np.random.default_rng(0)
    Z, codes = rng.normal(size=(80, 3)), rng.integers(5, size=80)
    p = Z @ [1, -1, 2] + codes + rng.normal(size=80)

    def fun(coef, intercepts, p):
        residual = Z @ coef + intercepts[codes] - p
        return residual @ residual, 2 * residual @ Z

    g = optimize.eliminate(fun, lambda coef, p: pm.group_means(p - Z @ coef, codes))
    found = scipy.optimize.minimize(g, [0] * 3, (p,), jac=True, bounds=[(0, None)] * 3, tol=1e-14)

    fit = pm.grouped_nnls(Z, p, codes)
    assert_allclose([*found.x, found.fun], [*fit.coef, fit.rss], atol=1e-7)
    assert optimize.check_gradient(g, [1, 2, 3], args=(p,)) < 1e-7
    assert optimize.check_optimality(g, fit.coef, args=(p,), lower=0)


def test_eliminating_u_gives_the_listwise_loss():
    scores, labels, codes, exposure, _ = ragged_lists(np.random.default_rng(0), [3, 1, 7])

    g = optimize.eliminate(
        lambda s, u: pm.flattened_loss(s, labels, codes, u, exposure=exposure)[:2],
        lambda s: pm.optimal_u(s, codes, exposure=exposure),
    )

    expected = pm.listwise_loss(scores, labels, codes, exposure=exposure)
    assert_allclose(np.r_[g(scores)], np.r_[expected], atol=1e-14)


@pytest.mark.parametrize(
    ("fun", "x"),
    [
        (rosenbrock, [-1.2, 1, 0]),
        (rosenbrock, [1, 1]),
        (lambda x: (np.sum(x**3), 3 * x**2), [0, 1e-12]),
        (lambda x: (np.log(x).sum(), 1 / x), [1e-9, 1e9]),
        (lambda x: (1e6 + np.sin(1e4 * x).sum(), 1e4 * np.cos(1e4 * x)), [0.1, 2]),
        (lambda x: (1e-30 * x @ x, 2e-30 * x), [1, 0]),
    ],
)
def test_a_right_gradient_passes(fun, x):
    assert optimize.check_gradient(fun, x) < 1e-6


@pytest.mark.parametrize("factors", [[1, 1.001], [-1, 1], [1, 0]])
@pytest.mark.parametrize("unit", [1e-20, 1, 1e20])
def test_one_wrong_entry_fails_however_small(factors, unit):
    def fun(x):
        return unit * (1e3 * x[0] ** 2 + x[1] ** 2), unit * np.array([2e3, 2]) * x * factors

    assert optimize.check_gradient(fun, [1, 1]) > 5e-4


@pytest.mark.parametrize(
    ("fun", "x", "bounds", "kind"),
    [
        (rosenbrock, [1, 1], {}, "minimum"),
        (rosenbrock, [1 + 1e-7, 1], {}, "minimum"),
        (rosenbrock, [0, 0], {}, "not stationary"),
        (quadratic([[1e-20, 0], [0, 1e8]]), [0, 0], {}, "minimum"),
        (quadratic([[1e8, 0], [0, -1e-8]]), [0, 0], {}, "saddle"),
        (quadratic([[0, 1], [1, 0]]), [0, 0], {}, "saddle"),
        (quadratic([[-1, 0], [0, -2]]), [0, 0], {}, "maximum"),
        (quadratic([[1, 1], [1, 1]]), [1, -1], {}, "inconclusive"),
        (quadratic([[1, 2], [2, 1]]), [0, 0], {"lower": 0}, "inconclusive"),
        (quadratic([[1, -2], [-2, 1]]), [0, 0], {"lower": 0}, "saddle"),
        (lambda x: (x[0] ** 3, 3 * x**2), [0], {}, "inconclusive"),
        (lambda x: (x[0] ** 4, 4 * x**3), [0], {}, "inconclusive"),
        (lambda x: (x[0], [1]), [0], {}, "not stationary"),
        (lambda x: (x[0] + x[0] ** 2.5, 1 + 2.5 * x**1.5), [0], {"lower": 0}, "minimum"),
    ],
)
def test_stationary_points_are_told_apart(fun, x, bounds, kind):
    report = optimize.check_optimality(fun, x, **bounds)

    assert report.kind == kind
    assert bool(report) == (kind == "minimum")
    assert report.second_order == (kind not in ("saddle", "maximum"))
    assert report.second_order or fun(x + 1e-3 * report.direction)[0] < fun(np.array(x))[0]


@pytest.mark.parametrize("seed", range(300))
def test_the_gap_is_never_too_small_and_vanishes_at_the_optimum(seed):
    rng = np.random.default_rng(seed)
    A, b, options = hard_problem(rng)
    bounds = {"lower": options.get("lower", 0), "upper": options.get("upper", np.inf)}
    best = pm.nnls(A, b, **bounds).x
    norms = np.linalg.norm(A, axis=0)
    exact = np.frompyfunc(Fraction, 1, 1)
    exact_A, exact_b = exact(A), exact(b)

    def objective(x):
        return np.sum((exact_A @ exact(x) - exact_b) ** 2) / 2

    scale = (np.linalg.norm(b) + norms @ np.abs(best)) ** 2
    for size in (1e-6, 1e-2, 10):
        x = np.clip(best + size * rng.normal(size=len(best)) / (norms + 1e-9), *bounds.values())
        true_gap = float(objective(x) - objective(best))
        assert true_gap - 1e-17 * scale <= optimize.duality_gap(A, b, x, **bounds) < np.inf
    if np.linalg.cond(A / (norms + 1e-300)) < 1e6:
        assert 0 <= optimize.duality_gap(A, b, best, **bounds) <= 1e-14 * scale


def test_an_infeasible_point_has_no_gap():
    with pytest.raises(ValueError, match=r"between lower and upper, but x\[1\] = -1"):
        optimize.duality_gap(np.eye(2), [1, 1], [0, -1])
