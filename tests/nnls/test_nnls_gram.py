import numpy as np
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose

import partialmin as pm
from support import WIDTHS, generators, hard_problem, kkt_violation


@pytest.mark.parametrize("columns", WIDTHS)
@pytest.mark.parametrize("options", [{}, {"total": 1, "l2": 2}, {"lower": -0.1, "upper": 0.1}])
def test_the_normal_equations_give_the_answer_of_the_data(backend, columns, options):
    rng = np.random.default_rng(columns)
    A, b = rng.normal(size=(100, columns)), rng.normal(size=100)
    expected = pm.nnls(A, b, **options)

    result = pm.nnls_gram(A.T @ A, A.T @ b, **options)

    assert_allclose(result.x, expected.x, atol=1e-13)
    assert_allclose(result.dual, expected.dual, atol=1e-11)
    penalty = options.get("l2", 0) * expected.x @ expected.x
    assert result.objective == pytest.approx((expected.rnorm**2 + penalty - b @ b) / 2, abs=1e-11)


@settings(max_examples=200)
@given(generators)
def test_hard_problems_are_solved_to_the_half_of_the_digits_that_survive(backend, rng):
    A, b, options = hard_problem(rng)
    roots = np.sqrt(options.pop("weights", np.ones(len(b))))
    A, b = roots[:, None] * A, roots * b
    result = pm.nnls_gram(A.T @ A, A.T @ b, **options)
    assert result.converged
    assert kkt_violation(A, b, result.x, **options) < 1e-6


@pytest.mark.parametrize(
    ("H", "c"),
    [([[0.0]], [1.0]), ([[1.0, -1], [-1, 1]], [1.0, 0]), ([[1.0, 0], [0, 0]], [1, 1e-3])],
)
def test_a_flat_falling_direction_is_unbounded_until_a_bound_stops_it(backend, H, c):
    with pytest.warns(pm.ConvergenceWarning, match="falls without limit"):
        result = pm.nnls_gram(H, c)
    assert result.status is pm.Status.UNBOUNDED
    assert np.all(np.isfinite(result.x) & (result.x >= 0))
    assert pm.nnls_gram(H, c, upper=5).x.max() == 5


def test_a_linear_objective_on_the_simplex_picks_the_best_corner(backend):
    assert pm.nnls_gram(np.zeros((3, 3)), [1, 3, 2], total=1).x.tolist() == [0, 1, 0]


def test_the_result_does_not_unpack(backend):
    with pytest.raises(TypeError):
        _, _ = pm.nnls_gram([[1]], [1])


@pytest.mark.parametrize(
    ("H", "c", "message"),
    [
        (np.ones((2, 3)), np.ones(2), "H must be square"),
        (np.eye(2), np.ones(3), "c must have one entry per row of H"),
        (np.array([[1.0, 0.5], [0, 1]]), np.ones(2), r"symmetric, but H\[0, 1\] = 0.5"),
        (np.array([[1.0, 2], [2, 1]]), -np.ones(2), "least eigenvalue is -1"),
        (np.array([[0.0, 1], [1, 0]]), np.ones(2), "semidefinite"),
        (np.diag([1.0, -1]), np.ones(2), "semidefinite"),
        (np.diag([1.0, np.nan]), np.ones(2), r"H\[1, 1\] = nan"),
        (np.diag([1.0, np.inf]), np.ones(2), r"H\[1, 1\] = inf"),
        (np.eye(2), np.array([1, np.inf]), r"c\[1\] = inf"),
    ],
)
def test_bad_input_is_named(backend, H, c, message):
    with pytest.raises(ValueError, match=message):
        pm.nnls_gram(H, c)
