import numpy as np
import pytest
import scipy.optimize
from hypothesis import given, settings
from numpy.testing import assert_allclose, assert_array_equal

import partialmin as pm
from support import WIDTHS, generators, hard_problem, kkt_violation, on_reference


def sample(seed, rows=40, columns=8):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(rows, columns)), rng.normal(size=rows)


@pytest.mark.parametrize("columns", [*WIDTHS, 64, 65, 130])
def test_scipy_gives_the_same_answer(backend, columns):
    A, b = sample(columns, 3 * columns + 1, columns)
    expected_x, expected_rnorm = scipy.optimize.nnls(A, b)
    x, rnorm = pm.nnls(A, b)
    assert_allclose(x, expected_x, atol=1e-13)
    assert_array_equal(x == 0, expected_x == 0)
    assert rnorm == pytest.approx(expected_rnorm, rel=1e-13)


@pytest.mark.parametrize("rows", [*WIDTHS, 255, 256, 257, 1000])
@pytest.mark.parametrize("columns", [1, 5, 8, 12, 17])
def test_kernels_match_the_reference(isa, rows, columns):
    A, b = sample(rows, rows, columns)
    options = {"weights": np.abs(b) + 0.1, "l2": 0.01, "lower": -0.1, "upper": 0.2}
    for matrix in (A, np.asfortranarray(A), A.astype(np.float32), np.asfortranarray(A, "f4")):
        got, expected = pm.nnls(matrix, b, **options), on_reference(pm.nnls, matrix, b, **options)
        assert_allclose(got.x, expected.x, atol=1e-11)
        assert_allclose(got.dual, expected.dual, atol=1e-10)
        assert got.rnorm == pytest.approx(expected.rnorm, rel=1e-10)


@pytest.mark.parametrize("rows", [3, 40, 400])
@pytest.mark.parametrize("options", [{}, {"total": 1.0}, {"lower": -0.01, "upper": 0.02}])
def test_wide_problems_meet_the_kkt_conditions(isa, rows, options):
    A, b = sample(rows, rows, 141)
    assert kkt_violation(A, b, pm.nnls(A, b, **options).x, **options) < 1e-13


@settings(max_examples=300)
@given(generators)
def test_hard_problems_meet_the_kkt_conditions(backend, rng):
    A, b, options = hard_problem(rng)
    start = rng.normal(size=A.shape[1]) if rng.random() < 0.3 else None
    result = pm.nnls(A, b, x0=start, **options)
    assert result.converged
    assert kkt_violation(A, b, result.x, **options) < 1e-12
    assert result.kkt < 1e-12


@given(generators)
def test_bounds_weights_and_l2_agree_with_lsq_linear(backend, rng):
    A, b = sample(rng, 30, 6)
    lower, weights = rng.uniform(-0.3, 0.1, size=6), rng.uniform(0, 2, size=30)
    upper = lower + rng.uniform(0.01, 0.5, size=6)
    stacked = np.vstack([np.sqrt(weights)[:, None] * A, np.sqrt(0.7) * np.eye(6)])
    target = np.append(np.sqrt(weights) * b, np.zeros(6))
    expected = scipy.optimize.lsq_linear(stacked, target, (lower, upper), "bvls", tol=1e-14).x

    result = pm.nnls(A, b, lower=lower, upper=upper, weights=weights, l2=0.7)

    assert_allclose(result.x, expected, atol=1e-12)
    assert result.rnorm**2 == pytest.approx(weights @ (A @ expected - b) ** 2)
    assert_allclose(result.dual, stacked.T @ (stacked @ expected - target), atol=1e-11)
    assert np.all(result.dual[result.x > lower] <= 0)
    assert np.all(result.dual[result.x < upper] >= 0)


@given(generators)
def test_a_total_on_the_identity_projects_onto_the_simplex(backend, rng):
    b = rng.normal(size=rng.integers(1, 20))
    ordered = np.sort(b)[::-1]
    threshold = np.max((np.cumsum(ordered) - 1) / np.arange(1, len(b) + 1))
    assert_allclose(pm.nnls(np.eye(len(b)), b, total=1).x, np.maximum(b - threshold, 0), atol=1e-14)


@pytest.mark.parametrize("heavy", [1.0, 1e4, 1e8])
def test_a_light_variables_share_of_the_total_does_not_blur_the_heavy_ones(backend, heavy):
    A = np.diag([1e-9, heavy, heavy, heavy])
    b = [1.0, 0.5, 0.25, -0.75]
    lower, upper = [1e8, -np.inf, -np.inf, -np.inf], [1e8, np.inf, np.inf, np.inf]
    x = pm.nnls(A, b, lower=lower, upper=upper, total=1e8).x
    assert_allclose(x[1:] * heavy, b[1:], rtol=1e-14)


def test_lopsided_problems_with_a_total_meet_the_kkt_conditions(backend):
    for seed in range(300):
        A, b, options = hard_problem(np.random.default_rng(seed), 8, lopsided=True)
        assert kkt_violation(A, b, pm.nnls(A, b, **options).x, **options) < 1e-12


@pytest.mark.parametrize("seed", [[93, 5875], [97, 6055]])
def test_heavy_free_columns_do_not_hide_the_slope_of_a_light_one(backend, seed):
    # In these only the penalty tells the free columns apart, and it makes the residual large.
    A, b, options = hard_problem(np.random.default_rng(seed), lopsided=True)
    assert kkt_violation(A, b, pm.nnls(A, b, **options).x, **options) < 1e-13


def test_drift_from_the_total_is_removed_when_it_would_cross_a_bound(backend):
    # The first steps pass through values a million times the answer.
    lower, upper = [-0.01, 0, -np.inf, 0], [np.inf, np.inf, 20, np.inf]
    for seed in range(300):
        A = np.random.default_rng(seed).normal(size=(3, 4)) * [100, 1e6, 0.1, 0.1]
        x = pm.nnls(A, A[:, 1] * 1e-6, lower=lower, upper=upper, total=1e-6).x
        assert x.sum() == pytest.approx(1e-6, rel=1e-14, abs=0)


def test_a_total_that_the_bounds_just_meet_is_feasible(backend):
    assert_allclose(pm.nnls(*sample(0, 20, 10), upper=0.1, total=1).x, 0.1)


@given(generators)
def test_a_columns_units_change_only_its_coefficient(backend, rng):
    A, b = sample(rng)
    units = 10.0 ** rng.integers(-150, 150, size=8)
    assert_allclose(pm.nnls(A * units, b).x * units, pm.nnls(A, b).x, atol=1e-13)


@pytest.mark.parametrize("condition", [1e2, 1e4, 1e6, 1e8, 1e10])
def test_the_error_grows_with_the_condition_number_and_not_its_square(backend, condition):
    rng = np.random.default_rng(1)
    left, right = (
        np.linalg.qr(rng.normal(size=(60, 8)))[0],
        np.linalg.qr(rng.normal(size=(8, 8)))[0],
    )
    A = left * np.geomspace(1, 1 / condition, 8) @ right
    planted = rng.uniform(1, 2, size=8)
    assert_allclose(pm.nnls(A, A @ planted).x, planted, atol=1e-13 * condition)


@pytest.mark.parametrize("total", [None, 1.0])
@pytest.mark.parametrize("scale", [0, 1, -1, 1e3, 1e200])
def test_any_warm_start_reaches_the_cold_optimum(backend, scale, total):
    A, b = sample(2)
    warm = pm.nnls(A, b, total=total, x0=scale * np.linspace(-1, 2, 8))
    assert_allclose(warm.x, pm.nnls(A, b, total=total).x, atol=1e-13)


def test_starting_at_the_optimum_takes_no_iteration(backend):
    A, b = sample(3)
    cold = pm.nnls(A, b)
    assert cold.iterations > 0
    assert pm.nnls(A, b, x0=cold.x).iterations == 0


def test_the_iteration_limit_gives_the_best_feasible_point_so_far(backend):
    A, noise = sample(4)
    b = A.sum(axis=1) + noise
    norms = [np.linalg.norm(b)]
    for maxiter in (1, 2, 3):
        with pytest.warns(pm.ConvergenceWarning, match=f"limit of {maxiter} iterations") as caught:
            result = pm.nnls(A, b, maxiter=maxiter)
        assert caught[0].filename == __file__
        assert (result.status, result.converged) == (pm.Status.ITERATION_LIMIT, False)
        assert result.x.min() >= 0
        assert result.kkt == pytest.approx(kkt_violation(A, b, result.x))
        assert result.rnorm == pytest.approx(np.linalg.norm(A @ result.x - b))
        assert result.rnorm < norms[-1]
        norms.append(result.rnorm)


def test_the_result_stands_in_for_scipys_pair(backend):
    A, b = sample(5)
    x, rnorm = result = pm.nnls(A, b[:, None], maxiter=np.int64(100))
    assert len(result) == 2
    assert result[0] is result[-2] is result.x is x
    assert result[1] == result.rnorm == rnorm
    assert type(rnorm) is float
    assert x.shape == (8,)
    assert x.flags.writeable
    assert result.status is pm.Status.OPTIMAL
    assert "status=OPTIMAL" in repr(result)
    with pytest.raises(AttributeError):
        result.rnorm = 0


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"A": np.ones(3)}, ValueError, "A must be 2-D"),
        ({"A": np.array([[1, 0], [0, np.inf], [1, 1]])}, ValueError, r"A\[1, 1\] = inf"),
        ({"A": np.ones((3, 2), complex)}, TypeError, "A must hold real numbers"),
        ({"b": np.ones(2)}, ValueError, "b must have one entry per row of A"),
        ({"b": np.ones((3, 2))}, ValueError, "b must have one entry per row of A"),
        ({"b": np.array([1, np.nan, 1]), "weights": [1, 0, 1]}, ValueError, r"b\[1\] = nan"),
        ({"weights": np.array([1.0, -1, 1])}, ValueError, r"weights\[1\] = -1"),
        ({"weights": np.array([1.0, np.inf, 1])}, ValueError, r"weights\[1\] = inf"),
        ({"lower": 2.0, "upper": 1.0}, ValueError, "lower must not exceed upper"),
        ({"lower": np.nan}, ValueError, "lower must be finite or -inf"),
        ({"lower": np.inf}, ValueError, "lower must be finite or -inf"),
        ({"upper": np.ones(3)}, ValueError, "upper must have one entry per column"),
        ({"total": -1.0}, ValueError, "total must lie between"),
        ({"total": 3.0, "upper": 1.0}, ValueError, "total must lie between"),
        ({"total": np.inf}, ValueError, "total must be finite"),
        ({"l2": -1.0}, ValueError, "l2 must be at least 0"),
        ({"l2": "1"}, TypeError, "l2 must be one real number"),
        ({"x0": np.array([np.nan, 0])}, ValueError, r"x0\[0\] = nan"),
        ({"x0": np.ones(3)}, ValueError, "x0 must have one entry per column"),
        ({"maxiter": -1}, ValueError, "maxiter must be at least 0"),
        ({"maxiter": 1.5}, TypeError, "maxiter must be an integer"),
    ],
)
def test_bad_input_is_named(backend, changes, error, message):
    arguments = {"A": np.array([[1.0, 0], [0, 1], [1, 1]]), "b": np.ones(3)}
    with pytest.raises(error, match=message):
        pm.nnls(**arguments | changes)


@pytest.mark.may_fall_back
def test_an_answer_that_overflows_is_an_error(backend):
    with pytest.raises(ValueError, match="overflows"):
        pm.nnls([[1e-200]], [1e200])


def test_integers_of_64_bits_are_rounded_as_numpy_rounds_them(isa):
    edges = [0, 1, 2**31, 2**32 - 1, 2**32, 2**53 + 1, 2**53 + 3, 2**62 + 513, 2**63 - 1]
    bounds = np.array([*edges, *(-edge - 1 for edge in edges)], np.int64)
    x = pm.nnls(np.eye(len(bounds)), np.ones(len(bounds)), lower=bounds, upper=bounds).x
    assert x.tolist() == bounds.astype(float).tolist()
