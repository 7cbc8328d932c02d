"""Gradient descent and coordinate descent."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import partialmin as pm
from partialmin import optimize
from support import WIDTHS

RULES = ["cyclic", "greedy"]


def least_squares(k=4, seed=0):
    rng = np.random.default_rng(seed)
    A, b = rng.normal(size=(4 * k + 20, k)), rng.normal(size=4 * k + 20)
    return A, b, lambda x: (np.sum((A @ x - b) ** 2) / 2, (A @ x - b) @ A)


@pytest.mark.parametrize(
    "schedule",
    [
        optimize.Constant(0.01),
        optimize.ExponentialDecay(0.02, 0.001),
        optimize.InverseDecay(0.06, 0.1),
        optimize.BoldDriver(1e6),
    ],
)
@pytest.mark.parametrize("lower", [-np.inf, 0])
def test_every_schedule_reaches_the_optimum(schedule, lower):
    A, b, fun = least_squares()

    result = optimize.gradient_descent(fun, np.ones(4), schedule=schedule, lower=lower, tol=1e-13)

    assert result.success
    assert_allclose(result.x, pm.nnls(A, b, lower=lower).x, atol=1e-11)
    assert len(result.history) == result.nit + 1
    assert_allclose(result.history[[0, -1]], [fun(np.ones(4))[0], result.fun])
    assert not schedule.undoes_losses or (np.diff(result.history) <= 0).all()


@pytest.mark.parametrize(
    ("schedule", "rates"),
    [
        (optimize.ExponentialDecay(2, 0.5), [2, 2 * math.exp(-0.5), 2 * math.exp(-1)]),
        (optimize.InverseDecay(2, 0.5), [2, 2 / 1.5, 2 / 2]),
        (optimize.BoldDriver(2, grow=3), [2, 6, 18]),
    ],
)
def test_steps_follow_the_schedule(schedule, rates):
    seen = [[0]]

    with pytest.warns(pm.ConvergenceWarning, match="limit of 3"):
        optimize.gradient_descent(
            lambda x: (-x[0], [-1]), [0], schedule=schedule, maxiter=3, callback=seen.append
        )

    assert_allclose(np.diff(np.ravel(seen)), rates)


@pytest.mark.parametrize("rate", [1.001, 3, 1e300])
def test_a_diverging_run_says_so_and_keeps_its_best_point(rate):
    with pytest.warns(pm.ConvergenceWarning, match="diverged"):
        result = optimize.gradient_descent(
            lambda x: (x @ x, 2 * x), [1], schedule=optimize.Constant(rate), maxiter=1000
        )

    assert (result.status, result.x, result.fun) == (pm.Status.DIVERGED, [1], 1)
    assert result.iterations < 20 or rate < 3


def test_a_start_at_the_optimum_converges():
    A, b, fun = least_squares()
    best = np.linalg.lstsq(A, b)[0]

    assert optimize.gradient_descent(fun, best, schedule=optimize.Constant(0.01)).converged


@pytest.mark.parametrize("seed", range(40))
def test_the_rounding_of_a_large_variable_explains_the_slope_of_a_small_one(seed):
    rng = np.random.default_rng(seed)
    A = rng.normal(size=(30, 4))
    b = A @ [1, -2, 1e-6, 3] + 1e-7 * rng.normal(size=30)

    def fun(x):
        return np.sum((A @ x - b) ** 2) / 2, (A @ x - b) @ A

    best, schedule = np.linalg.lstsq(A, b)[0], optimize.Constant(0.01)
    assert optimize.gradient_descent(fun, best, schedule=schedule, maxiter=100).converged


def test_a_step_too_small_to_move_is_not_convergence():
    with pytest.warns(pm.ConvergenceWarning):
        optimize.gradient_descent(
            least_squares()[2], np.ones(4), schedule=optimize.Constant(1e-30), maxiter=5
        )


@pytest.mark.parametrize(
    ("fun", "error", "message"),
    [
        (lambda x: 1.0, TypeError, "pair"),
        (lambda x: (x, x), ValueError, "one number"),
        (lambda x: (0, x[:1]), ValueError, "shape of x"),
        (lambda x: (np.nan, x), ValueError, "finite at x0"),
    ],
)
def test_a_bad_function_is_explained(fun, error, message):
    with pytest.raises(error, match=message):
        optimize.gradient_descent(fun, [1, 2], schedule=optimize.Constant(1))


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("k", WIDTHS)
def test_coordinate_descent_agrees_with_the_exact_solver(backend, rule, k):
    A, b, _ = least_squares(k, k)
    units = 10.0 ** np.linspace(-6, 6, k)
    H, c = (A * units).T @ (A * units), b @ (A * units)
    options = {"lower": -0.05 / units, "upper": 0.1 / units, "x0": np.ones(k)}
    exact = pm.nnls_gram(H, c, **options)

    result = optimize.coordinate_descent(H, c, rule=rule, **options)

    start = np.clip(1, options["lower"], options["upper"])
    assert result.converged
    assert_allclose(result.x * units, exact.x * units, atol=1e-10)
    assert_allclose(result.history[[0, -1]], [start @ H @ start / 2 - c @ start, exact.objective])
    assert (np.diff(result.history) <= 0).all()


@pytest.mark.parametrize(("rule", "expected"), [("cyclic", [1, 2.5]), ("greedy", [-0.5, 3])])
def test_the_rule_decides_the_order(backend, rule, expected):
    with pytest.warns(pm.ConvergenceWarning):
        result = optimize.coordinate_descent(
            [[2, 1], [1, 2]], [2, 6], rule=rule, lower=-9, maxiter=1
        )

    assert_array_equal(result.x, expected)


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize(("H", "c"), [([[1, 0], [0, 0]], [1, 1]), ([[1, -1], [-1, 1]], [1, 2])])
def test_a_quadratic_without_a_floor_is_unbounded(backend, rule, H, c):
    with pytest.warns(pm.ConvergenceWarning, match="without limit"):
        result = optimize.coordinate_descent(H, c, rule=rule)

    assert result.status is pm.Status.UNBOUNDED
    assert_allclose(optimize.coordinate_descent(H, c, upper=5).x, pm.nnls_gram(H, c, upper=5).x)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"H": [[1, 2], [2, 1]]}, "semidefinite"),
        ({"H": [[1, 0], [0.5, 1]]}, "symmetric"),
        ({"c": [1, np.nan]}, "c must be finite"),
        ({"rule": "random"}, "rule must be"),
        ({"lower": 1, "upper": 0}, "must not exceed"),
    ],
)
def test_a_bad_quadratic_is_explained(backend, changes, message):
    with pytest.raises(ValueError, match=message):
        optimize.coordinate_descent(**{"H": np.eye(2), "c": [1, 1]} | changes)


def test_long_fits_show_their_progress(capsys):
    A, b, fun = least_squares()

    optimize.gradient_descent(fun, np.ones(4), schedule=optimize.BoldDriver(1), progress=True)
    optimize.coordinate_descent(A.T @ A, b @ A, progress=True)
    pm.orthogonal_nmf(A, 2, progress=True)
    pm.optimal_scoring(A, b.round(), ordered=True, progress=True)

    shown = capsys.readouterr().err
    for name in ("gradient_descent", "coordinate_descent", "orthogonal_nmf", "optimal_scoring"):
        assert name in shown


def test_coordinate_descent_takes_the_quadratic_penalties(backend):
    h, c = np.array([[2.0, 1, 0], [1, 2, 1], [0, 1, 2]]), np.array([4.0, -1, 3])
    options = {"l2": [1, 0, 3], "penalty": [[1, -2, 1]]}

    run, wanted = pm.optimize.coordinate_descent(h, c, **options), pm.nnls_gram(h, c, **options)

    assert_allclose([*run.x, run.fun], [*wanted.x, wanted.objective], atol=1e-10)
