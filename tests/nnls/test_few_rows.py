"""Problems with far more columns than rows."""

import numpy as np
import pytest
import scipy.optimize
from numpy.testing import assert_allclose

import partialmin as pm
from wide_problems import KINDS, draw_options, violation, wide_problem


def sample(kind="normal", rows=10, columns=1500):
    return wide_problem(np.random.default_rng(0), kind, rows, columns)


@pytest.mark.parametrize("l2", [1e-10, 1e-3, 1.0, 1e12])
@pytest.mark.parametrize("kind", KINDS)
def test_any_options_reach_an_optimum(backend, kind, l2):
    rng = np.random.default_rng([KINDS.index(kind), round(np.log10(l2)) + 10])
    for rows, with_rows, share in [(3, False, 1), (9, False, 0.97), (8, True, 1)]:
        A, b = wide_problem(rng, kind, rows, 101)
        options = draw_options(rng, rows, 101, with_rows) | {"l2": l2 * (rng.random(101) < share)}
        result = pm.nnls(A, b, **options)
        assert result.converged
        assert violation(A, b, result, **options) < 1e-12
        weights = options.get("weights", np.ones(rows))
        assert result.rnorm == pytest.approx(np.sqrt(weights @ (A @ result.x - b) ** 2), abs=1e-10)


@pytest.mark.parametrize("l2", [1e-18, 1e-10, 1.0, 1e12, 1e200])
def test_ridge_regression_has_its_closed_form(backend, l2):
    # With a tiny l2 every exact fit meets the KKT conditions to rounding, so they would not do.
    A, b = sample()
    expected = np.linalg.solve(A @ A.T + l2 * np.eye(len(A)), b) @ A
    result = pm.nnls(A, b, l2=l2, lower=None)
    assert_allclose(result.x, expected, rtol=0, atol=1e-11 * np.abs(expected).max())


@pytest.mark.parametrize("l2", [1e-10, 1e-2])
@pytest.mark.parametrize("kind", ["normal", "uniform", "decays"])
def test_scipy_agrees_on_the_stacked_problem(backend, kind, l2):
    A, b = sample(kind, 6, 90)
    stacked = np.vstack([A, np.sqrt(l2) * np.eye(90)])
    expected = scipy.optimize.nnls(stacked, np.pad(b, (0, 90)), maxiter=10**4)[0]
    assert_allclose(pm.nnls(A, b, l2=l2).x, expected, atol=1e-8)


@pytest.mark.parametrize("l2", [1e-10, 1.0])
@pytest.mark.parametrize("options", [{}, {"total": 1.0}, {"lower": -1e-3, "upper": 1e-3}])
def test_a_dense_answer_takes_far_fewer_steps_than_it_has_variables(backend, l2, options):
    A, b = sample()
    result = pm.nnls(A, b / 10, l2=l2, **options)
    assert np.count_nonzero(result.x) > 500
    assert result.iterations < 100
    assert violation(A, b / 10, result, l2=l2, **options) < 1e-13


def test_no_entrance_forms_a_square_of_the_columns(isa):
    A, b = sample("normal", 2, 200_000)  # The square would take 320 GB.
    expected = pm.nnls(A, b, l2=1.0).x
    assert_allclose(pm.NNLS(A, l2=1.0).solve(b).x, expected, atol=1e-17)
    assert_allclose(pm.nnls_batch(A, [b, 2 * b], l2=1.0).x, [expected, 2 * expected], atol=1e-17)
    assert np.count_nonzero(pm.nnls(A, b).x) <= 2


@pytest.mark.parametrize("options", [{}, {"total": 0.5}])
def test_without_l2_a_crowd_can_reach_its_upper_bounds(isa, options):
    A, b = sample()
    result = pm.nnls(A, 10 * b, upper=1e-3, **options)
    assert np.count_nonzero(result.x == 1e-3) > 400 > result.iterations
    assert violation(A, 10 * b, result, upper=1e-3, **options) < 1e-13


def test_a_few_penalty_rows_count_as_data_but_for_the_residual(backend):
    A, b = sample(columns=200)
    b[6:] = 0
    result = pm.nnls(A[:6], b[:6], penalty=A[6:], l2=5.0)
    assert_allclose(result.x, pm.nnls(A, b, l2=5.0).x, atol=1e-15)
    assert result.rnorm == pytest.approx(np.linalg.norm(A[:6] @ result.x - b[:6]))


@pytest.mark.parametrize("l2", [1e-10, 1.0])
@pytest.mark.parametrize("scale", [0, 1, -1, 1e200])
def test_any_warm_start_reaches_the_cold_optimum(isa, l2, scale):
    A, b = sample()
    cold = pm.nnls(A, b, l2=l2)
    for start in (cold.x, cold.x[::-1]):
        assert_allclose(pm.nnls(A, b, l2=l2, x0=scale * start).x, cold.x, atol=1e-13)
    assert pm.nnls(A, b, l2=l2, x0=cold.x).iterations == 0


@pytest.mark.parametrize("unit", [1e-100, 1e-20, 1e20, 1e100])
def test_units_change_only_the_scale_of_the_answer(backend, unit):
    A, b = sample(rows=4, columns=70)
    expected = pm.nnls(A, b, l2=0.1).x
    assert_allclose(pm.nnls(A * unit, b, l2=0.1 * unit**2).x * unit, expected, atol=1e-13)
    assert_allclose(pm.nnls(A, b * unit, l2=0.1).x / unit, expected, atol=1e-13)


def test_the_iteration_limit_gives_a_feasible_point(backend):
    A, b = sample("decays", columns=200)
    with pytest.warns(pm.ConvergenceWarning, match="limit of 2 iterations"):
        result = pm.nnls(A, b, l2=1e-3, total=1.0, maxiter=2)
    assert result.x.min() >= 0
    assert result.x.sum() == pytest.approx(1)


def test_rows_that_conflict_are_named(backend):
    A, b = sample(columns=100)
    halves = scipy.optimize.LinearConstraint(np.repeat(np.eye(2), 50, axis=1), ub=0.4)
    with pytest.warns(pm.ConvergenceWarning):
        result = pm.nnls(A, b, l2=1.0, total=1.0, constraints=halves)
    assert result.status is pm.Status.INFEASIBLE
    assert np.all(result.multipliers != 0)
