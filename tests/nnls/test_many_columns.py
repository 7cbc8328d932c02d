"""Problems with more than 64 columns, and about as many rows or more."""

import pickle

import numpy as np
import pytest
import scipy.optimize
from numpy.testing import assert_allclose, assert_array_equal

import partialmin as pm
from wide_problems import KINDS, draw_options, violation, wide_problem


def sample(kind="normal", rows=400, columns=200):
    return wide_problem(np.random.default_rng(0), kind, rows, columns)


@pytest.mark.parametrize("columns", [65, 96, 97, 159, 160, 255, 256])
def test_scipy_finds_the_same_support_and_values(isa, columns):
    A, b = sample("normal", 2 * columns, columns)
    expected, rnorm = scipy.optimize.nnls(A, b)
    for x in (pm.nnls(A, b).x, pm.nnls_gram(A.T @ A, b @ A).x, pm.NNLS(A).solve(b).x):
        assert_allclose(x, expected, atol=1e-13)
        assert_array_equal(x == 0, expected == 0)
    assert pm.nnls(A, b).rnorm == pytest.approx(rnorm, rel=1e-13)


@pytest.mark.parametrize("scale", [1e-60, 1, 1e60])
@pytest.mark.parametrize(
    "options", [{}, {"upper": 0.02}, {"lower": -np.inf, "l1": 20.0}, {"l2": 300.0}], ids=str
)
def test_a_dense_answer_is_optimal_beyond_the_range_of_float32(isa, options, scale):
    A, b = sample("normal", 701, 323)
    options = options | {"weights": scale**2 * np.linspace(0, 2, len(b))}
    options |= {name: scale**2 * options[name] for name in ("l1", "l2") if name in options}
    result = pm.nnls(A, b, **options)
    assert 100 < np.count_nonzero(result.x) < 200
    assert violation(A, b, result, **options) < 1e-15


def test_variables_too_small_for_float32_to_see_are_found(isa):
    A, _ = sample("normal", 701, 323)
    planted = np.resize([1.0, 0.0], 323)
    planted[1:20:2] = 1e-9
    # This residual is orthogonal to the planted columns, and holds the others firmly at 0.
    residual = np.linalg.lstsq(A.T, np.where(planted > 0, 0, 100.0), rcond=None)[0]
    assert_allclose(pm.nnls(A, A @ planted - residual).x, planted, rtol=0, atol=1e-13)


@pytest.mark.parametrize("rows", [90, 260])
@pytest.mark.parametrize("kind", KINDS)
def test_any_options_reach_an_optimum_from_any_start(isa, kind, rows):
    rng = np.random.default_rng([rows, KINDS.index(kind)])
    for _ in range(3):
        A, b = wide_problem(rng, kind, rows, 170)
        options = draw_options(rng, rows, 170) | {"l2": rng.choice([0, 0, 1e-3])}
        cold = pm.nnls(A, b, **options)
        stale = pm.nnls(A, b, x0=rng.permutation(cold.x), **options)
        for result in (cold, stale):
            assert result.converged
            assert violation(A, b, result, **options) < 1e-12
            assert result.kkt < 1e-12


@pytest.mark.parametrize("kind", ["normal", "common factor", "decays"])
@pytest.mark.parametrize("layout", ["F", "f4", "strided"])
def test_the_dual_and_the_residual_follow_from_x_in_any_layout(isa, kind, layout):
    A, b = sample(kind, 403, 203)
    A = {"F": np.asfortranarray(A), "f4": A.astype("f4"), "strided": A[::-1, ::-1]}[layout]
    weights = np.linspace(0, 2, len(b))
    result = pm.nnls(A, b, weights=weights, l1=1e-3)
    residuals = A @ result.x - b
    assert violation(A, b, result, weights=weights, l1=1e-3) < 1e-13
    assert_allclose(result.dual, (weights * residuals) @ A + 1e-3, atol=1e-8)
    assert result.rnorm == pytest.approx(np.sqrt(weights @ residuals**2), rel=1e-9)


@pytest.mark.parametrize("options", [{}, {"lower": 0.01}, {"total": 50.0}, {"x0": np.ones(200)}])
def test_columns_of_zeros_are_told_from_tiny_ones(isa, options):
    A, b = sample()
    A[:, ::50] = 0
    plain = {name: value for name, value in options.items() if name != "x0"}
    result = pm.nnls(A, b, **options)
    assert violation(A, b, result, **plain) < 1e-13
    assert_array_equal(result.dual[::50], 0)
    A[:, 0] = 1e-200 * b
    assert pm.nnls(A, b).x[0] == pytest.approx(1e200)


@pytest.mark.parametrize("support", [5, 100])
def test_an_exact_fit_is_recovered(isa, support):
    A, _ = sample()
    planted = np.pad(np.linspace(1, 2, support), (0, 200 - support))
    assert_allclose(pm.nnls(A, A @ planted).x, planted, atol=1e-13)


@pytest.mark.parametrize("condition", [1e1, 1e2, 3e2, 1e3, 1e5, 1e9])
def test_the_error_grows_with_the_condition_number_and_not_its_square(isa, condition):
    rng = np.random.default_rng(1)
    left, right = (np.linalg.qr(rng.normal(size=(rows, 160)))[0] for rows in (200, 160))
    A, planted = left * np.geomspace(1, 1 / condition, 160) @ right, rng.uniform(1, 2, size=160)
    assert_allclose(pm.nnls(A, A @ planted).x, planted, atol=1e-13 * condition)


@pytest.mark.parametrize("others", [0, 100])
@pytest.mark.parametrize("gap", [1e-3, 1e-6, 1e-9])
def test_a_column_that_differs_slightly_from_a_free_one_is_not_overlooked(isa, gap, others):
    A, _ = sample()
    A[:, -1] = A[:, -2] + gap * A[:, -1]
    planted = np.concatenate([np.ones(others), np.zeros(198 - others), [1, 2]])
    assert_allclose(pm.nnls(A, A @ planted).x, planted, atol=1e-13 / gap)


@pytest.mark.parametrize("kind", ["normal", "common factor"])
def test_the_iteration_limit_gives_a_feasible_point_that_improves(isa, kind):
    A, b = sample(kind)
    norms = [np.linalg.norm(b)]
    for maxiter in (1, 4, 8):
        with pytest.warns(pm.ConvergenceWarning, match=f"limit of {maxiter} iterations"):
            result = pm.nnls(A, b, maxiter=maxiter)
        assert result.kkt == pytest.approx(violation(A, b, result))
        assert result.rnorm < norms[-1]
        norms.append(result.rnorm)


@pytest.mark.parametrize("total", [None, 1.0])
def test_starting_at_the_optimum_takes_no_iteration(isa, total):
    A, b = sample()
    cold = pm.nnls(A, b, total=total)
    assert cold.iterations > 0
    assert pm.nnls(A, b, total=total, x0=cold.x).iterations == 0


@pytest.mark.parametrize(("kind", "rows"), [("normal", 400), ("decays", 400), ("decays", 10)])
def test_a_stored_solver_goes_on_with_the_same_bits(isa, kind, rows):
    A, b = sample(kind, rows)
    solver, later = pm.NNLS(A, l2=1e-8), b + 0.01 * np.sin(np.arange(rows))
    solver.solve(b)
    copy, result = pickle.loads(pickle.dumps(solver)), solver.solve(later)
    assert_array_equal(copy.solve(later).x, result.x)
    assert violation(A, later, result, l2=1e-8) < 1e-13


@pytest.mark.parametrize("size", [31, 32, 33, 100])
def test_a_gram_matrix_is_refused_just_beyond_its_tolerance(isa, size):
    direction = np.resize([1.0, -1.0], size) / np.sqrt(size)
    singular = np.eye(size) - np.outer(direction, direction)
    assert pm.nnls_gram(singular - 5e-7 * np.eye(size), -np.ones(size)).converged
    with pytest.raises(ValueError, match="positive semidefinite"):
        pm.nnls_gram(singular - 2e-6 * np.eye(size), -np.ones(size))
    singular[size - 1, 0] += 1e-5
    with pytest.raises(ValueError, match="symmetric"):
        pm.nnls_gram(singular, -np.ones(size))


def test_a_singular_gram_problem_can_be_unbounded(isa):
    with pytest.warns(pm.ConvergenceWarning):
        result = pm.nnls_gram(np.eye(100) - 0.01, np.ones(100))
    assert result.status is pm.Status.UNBOUNDED


@pytest.mark.parametrize("rows", [10, 400])
@pytest.mark.parametrize("name", ["A", "b", "weights"])
def test_a_value_that_is_not_finite_is_named(isa, rows, name):
    A, b = sample("common factor", rows)
    arguments = {"A": A, "b": b, "weights": np.ones(rows)}
    arguments[name].flat[-1] = np.nan
    with pytest.raises(ValueError, match=rf"{name}\[{rows - 1}.*nan"):
        pm.nnls(**arguments, l2=1.0)
