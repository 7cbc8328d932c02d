import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.optimize
import scipy.sparse
from hypothesis import given, settings
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import LinearConstraint

import partialmin as pm
from constrained_problems import hard_constrained_problem, hard_rows, objective, violations
from support import generators, on_reference


def by_gram(A, b, **options):
    return pm.nnls_gram(A.T @ A, b @ A, **options)


def by_solver(A, b, **options):
    return pm.NNLS(A, **options).solve(b)


every_solver = pytest.mark.parametrize("solve", [pm.nnls, by_gram, by_solver])


def capped(seed, rows=60, columns=12):
    """A mixture with overlapping caps, several of which bind."""
    rng = np.random.default_rng(seed)
    A = rng.normal(size=(rows, columns))
    members = np.eye(4)[np.arange(columns) % 4].T + np.eye(4, columns, 1)
    options = {"total": 1.0, "upper": 0.25, "constraints": LinearConstraint(members, 0.2, 0.35)}
    return A, A @ rng.dirichlet(np.full(columns, 0.2)), options


@settings(max_examples=150)
@given(generators)
def test_hard_problems_pass_an_independent_check(backend, rng):
    A, b, options, point = hard_constrained_problem(rng, 8)
    start = [None, point, rng.normal(size=len(point))][rng.integers(3)]
    result = pm.nnls(A, b, x0=start, **options)
    assert result.converged
    assert max(*violations(A, b, result.x, result.multipliers, **options), result.kkt) < 1e-10


@pytest.mark.parametrize("seed", [(6, 3570), (6, 9650), (12, 8830), (14, 4450), (17, 4470)])
def test_a_start_on_many_dependent_rows_does_not_pass_for_the_optimum(backend, seed):
    A, b, options, point = hard_constrained_problem(np.random.default_rng(seed), 30)
    result = pm.nnls(A, b, x0=point, **options)
    assert max(violations(A, b, result.x, result.multipliers, **options)) < 1e-10


def test_the_rounding_of_heavy_columns_stays_out_of_the_multipliers(backend):
    A, b, options, point = hard_constrained_problem(np.random.default_rng([49, 8310]), 30)
    result = pm.nnls(A, b, x0=point, **options)
    assert max(violations(A, b, result.x, result.multipliers, **options)) < 1e-10


@pytest.mark.parametrize("seed", [(15, 2600), (37, 6450), (46, 7180)])
def test_small_rows_are_met_beside_the_rounding_of_large_ones(seed):
    A, b, options, _ = hard_constrained_problem(np.random.default_rng(seed), 30)
    result = pm.nnls(A, b, **options)
    assert max(violations(A, b, result.x, result.multipliers, **options)) < 1e-10


@settings(max_examples=60)
@given(generators)
def test_hard_gram_problems_pass_it_to_half_the_digits(backend, rng):
    A, b, options, _ = hard_constrained_problem(rng, 8)
    options.pop("weights", None)
    result = by_gram(A, b, **options)
    assert result.converged
    miss, slope = violations(A, b, result.x, result.multipliers, **options)
    assert miss < 1e-10
    assert slope < 1e-7


@every_solver
@pytest.mark.parametrize("rows", [5, 60])
def test_cvxpy_finds_the_same_optimum_and_multipliers(backend, solve, rows):
    cp = pytest.importorskip("cvxpy")
    A, b, options = capped(rows, rows)
    l1, l2, P = np.linspace(0, 0.2, 12), np.linspace(0.1, 0.01, 12), np.diff(np.eye(12), 2, axis=0)
    x, C = cp.Variable(12), options["constraints"].A
    squares = cp.sum_squares(A @ x - b) + l2 @ cp.square(x) + cp.sum_squares(0.3 * P @ x)
    limits = [C @ x >= 0.2, C @ x <= 0.35, cp.sum(x) == 1, x >= -0.05, x <= 0.25]
    problem = cp.Problem(cp.Minimize(squares / 2 + l1 @ cp.abs(x)), limits)
    problem.solve("CLARABEL", tol_gap_abs=1e-12, tol_gap_rel=1e-12, tol_feas=1e-12)

    result = solve(A, b, lower=-0.05, l1=l1, l2=l2, penalty=0.3 * P, **options)

    assert_allclose(result.x, x.value, atol=1e-8)
    assert result.multipliers.any()
    assert_allclose(result.multipliers, limits[0].dual_value - limits[1].dual_value, atol=1e-7)
    if solve is by_gram:
        assert result.objective + b @ b / 2 == pytest.approx(problem.value, rel=1e-9)
    else:
        assert result.rnorm == pytest.approx(np.linalg.norm(A @ result.x - b), rel=1e-11)


@pytest.mark.parametrize("columns", [4, 7, 8, 9, 17, 40])
@pytest.mark.parametrize("rows", [6, 200])
def test_kernels_match_the_reference(isa, rows, columns):
    A, b, options = capped(columns, rows, columns)
    options |= {"upper": 0.4, "lower": -0.1, "l1": 0.05, "l2": 0.1}
    options["constraints"].ub = np.full(4, 0.52)
    got, expected = pm.nnls(A, b, **options), on_reference(pm.nnls, A, b, **options)
    assert_allclose(got.x, expected.x, atol=1e-11)
    assert_allclose(got.dual, expected.dual, atol=1e-9)
    assert_allclose(got.multipliers, expected.multipliers, atol=1e-9)


@every_solver
def test_a_multiplier_is_the_rate_at_which_its_limit_raises_the_objective(backend, solve):
    A, b, options = capped(3)
    options["upper"] = 0.3
    given, step = options.pop("constraints"), 1e-6

    def least(change):
        rows = LinearConstraint(given.A, given.lb + change, given.ub + change)
        return objective(A, b, solve(A, b, constraints=rows, **options).x)

    rates = [float(least(change) - least(-change)) / (2 * step) for change in step * np.eye(4)]
    multipliers = solve(A, b, constraints=given, **options).multipliers
    assert multipliers.min() < 0 < multipliers.max()
    assert_allclose(multipliers, rates, atol=1e-6)


@pytest.mark.parametrize("size", [2, 9, 60])
@pytest.mark.parametrize("solve", [pm.nnls, by_gram])
def test_ordered_coefficients_are_an_isotonic_regression(backend, solve, size):
    b = np.random.default_rng(size).normal(size=size) + np.linspace(-1, 1, size)
    rising = LinearConstraint(
        scipy.sparse.eye(size - 1, size, 1) - scipy.sparse.eye(size - 1, size), 0
    )
    expected = np.maximum(scipy.optimize.isotonic_regression(b).x, 0)
    assert_allclose(solve(np.eye(size), b, constraints=rising).x, expected, atol=1e-14)


@pytest.mark.parametrize("rows", [5, 60])
@pytest.mark.parametrize("solve", [pm.nnls, by_gram])
def test_a_warm_start_keeps_the_active_rows(backend, solve, rows):
    A, b, options = capped(3, rows)
    options["upper"] = 0.23  # At four bounds of 0.25, x would not tell which rows are active.
    cold = solve(A, 3 * b, **options)
    warm = solve(A, 3 * b, x0=cold.x, **options)
    assert cold.multipliers.any()
    assert (cold.iterations > 0, warm.iterations) == (True, 0)
    assert_allclose(warm.x, cold.x, atol=1e-12)


def test_a_solver_keeps_its_options_and_active_rows_through_a_pickle(backend):
    A, b, options = capped(1)
    solver = pm.NNLS(A, l1=0.01, l2=np.arange(12.0), penalty=np.ones(12), **options)
    first = solver.solve(b)
    again = pickle.loads(pickle.dumps(solver)).solve(b)
    assert again.iterations == 0
    assert_allclose(again.x, first.x, atol=1e-14)
    assert_array_equal(pickle.loads(pickle.dumps(first)).multipliers, first.multipliers)


@pytest.mark.parametrize("rows", [8, 60])
def test_the_answer_does_not_depend_on_the_units_of_columns_or_rows(backend, rows):
    A, b, options = capped(1, rows)
    given = options["constraints"]
    matrix = np.vstack([given.A, np.ones(12)])
    lb, ub = np.append(given.lb, 1), np.append(given.ub, 1)
    units, scales = 10.0 ** np.arange(-55, 60, 10), np.array([1e-90, 1e70, 1, 1e-3, 1e30])
    plain = pm.nnls(A, b, l2=0.1, constraints=(matrix, lb, ub))
    rows = (matrix * units * scales[:, None], lb * scales, ub * scales)
    scaled = pm.nnls(A * units, b, l2=0.1 * units**2, constraints=rows)
    assert_allclose(scaled.x * units, plain.x, atol=1e-12)
    assert_allclose(scaled.multipliers * scales, plain.multipliers, atol=1e-10)


def test_ill_conditioned_columns_keep_their_digits_under_a_constraint(backend):
    A, planted = np.vander(np.linspace(0, 1, 40), 11), np.arange(1.0, 12)
    through = LinearConstraint(np.ones(11), 66, 66)
    # The condition number is 2e7, so a Gram matrix would leave two digits.
    assert_allclose(pm.nnls(A, A @ planted, constraints=through).x, planted, rtol=1e-7)


@every_solver
def test_an_infeasible_problem_names_the_rows_that_conflict(backend, solve):
    A, b, _ = capped(0, columns=4)
    rows = [
        LinearConstraint([[1, 0, 0, 1], [1, 1, 0, 0]], [0.1, 0.7]),
        LinearConstraint([[0, 1, 1, 0], [2e9, 2e9, 0, 0]], ub=[5, 1e9]),
    ]
    with pytest.warns(pm.ConvergenceWarning, match="no feasible point: rows 1, 3 of constraints"):
        result = solve(A, b, constraints=rows)
    assert result.status is pm.Status.INFEASIBLE
    assert not result.converged
    assert np.isnan([*result.x, *result.dual, result.kkt]).all()
    assert np.isnan(result.objective if solve is by_gram else result.rnorm)
    assert_allclose(result.multipliers / result.multipliers[1], [0, 1, 0, -0.5e-9])


@pytest.mark.parametrize(
    "options",
    [
        {"constraints": ([1, 1], None, -1)},
        {"constraints": ([1, 1], 2, None), "total": 1},
        {"constraints": ([0, 0], 1e-300, None)},
        {"constraints": ([1, 1], 2 + 1e-9, None), "upper": 1},
    ],
)
def test_one_row_may_conflict_with_the_bounds_or_the_total(backend, options):
    with pytest.warns(pm.ConvergenceWarning, match="row 0 of constraints conflicts with"):
        assert pm.nnls(np.eye(2), [1e12, 1], **options).status is pm.Status.INFEASIBLE


@given(generators)
def test_the_multipliers_of_an_infeasible_problem_prove_it(backend, rng):
    size = rng.integers(1, 8)
    given = hard_rows(rng, rng.normal(size=size), np.ones(size))
    has_limit = np.isfinite(given.lb)
    weights = rng.random(len(has_limit)) * has_limit / np.abs(given.A).sum(axis=1).clip(1e-99)
    weights[~given.A.any(axis=1)] = 0
    denial = LinearConstraint(weights @ given.A, ub=weights[has_limit] @ given.lb[has_limit] - 1e-6)
    with pytest.warns(pm.ConvergenceWarning, match="no feasible point"):
        y = pm.nnls(
            np.eye(size), np.ones(size), lower=None, constraints=[given, denial]
        ).multipliers
    matrix = np.vstack([given.A, denial.A])
    limits = np.where(y > 0, np.append(given.lb, -np.inf), np.append(given.ub, denial.ub))
    assert np.all(np.abs(y @ matrix) <= 1e-9 * (np.abs(y) @ np.abs(matrix)).max())
    assert y[y != 0] @ limits[y != 0] > 0


def test_equalities_that_agree_only_to_within_rounding_are_feasible(backend):
    thirds = LinearConstraint([[1, 0, 0], [0, 1, 1], [1, 1, 1]], [0.1, 0.2, 0.3], [0.1, 0.2, 0.3])
    assert 0.1 + 0.2 != 0.3
    assert_allclose(pm.nnls(np.eye(3), [1, 1, 1], constraints=thirds).x, [0.1, 0.1, 0.1])


def test_a_quadratic_that_falls_along_its_rows_is_unbounded(backend):
    H, c = np.outer([1, -1, 0], [1, -1, 0]) + np.diag([0, 0, 1]), [1, 1, 1]
    with pytest.warns(pm.ConvergenceWarning, match="without limit"):
        result = pm.nnls_gram(H, c, constraints=([1, -1, 1], 0, 2))
    assert result.status is pm.Status.UNBOUNDED
    assert_allclose(pm.nnls_gram(H, c, constraints=([1, 1, 0], 0, 2)).x, [1, 1, 1])
    assert_allclose(pm.nnls_gram(H, c, l1=[2, 2, 0]).x, [0, 0, 1])


@every_solver
def test_the_limit_on_iterations_leaves_a_feasible_point(backend, solve):
    A, b, options = capped(1)
    with pytest.warns(pm.ConvergenceWarning, match="limit of 1 iterations"):
        result = solve(A, b, maxiter=1, **options)
    assert violations(A, b, result.x, np.zeros(4), **options)[0] < 1e-14
    assert result.kkt > 1e-6


def test_every_spelling_of_the_rows_gives_the_same_answer(backend):
    import polars as pl

    A, b, options = capped(1)
    C, names = options.pop("constraints").A, list("abcdefghijkl")
    expected = pm.nnls(A, b, constraints=LinearConstraint(C, 0.2, 0.35), **options)
    backwards = pd.DataFrame(C, columns=names).iloc[:, ::-1]
    for constraints in (
        LinearConstraint(scipy.sparse.csr_array(C), 0.2, 0.35),
        [LinearConstraint(row, 0.2, 0.35) for row in C],
        tuple(LinearConstraint(rows, 0.2, 0.35) for rows in (C[0], C[1], C[2:])),
        (C.astype(int).tolist(), [0.2] * 4, 0.35),
        ((C[0], 0.2, 0.35), (C[1], 0.2, 0.35), (C[2:], 0.2, 0.35)),
        (backwards, 0.2, 0.35),
        (pl.from_pandas(backwards), 0.2, 0.35),
        [(row, 0.2, 0.35) for _, row in backwards.iterrows()],
    ):
        got = pm.nnls(pd.DataFrame(A, columns=names), b, constraints=constraints, **options)
        assert_allclose(got.x, expected.x, atol=1e-14)
        assert_allclose(got.multipliers, expected.multipliers, atol=1e-12)


@pytest.mark.parametrize("constraints", [None, [], (), LinearConstraint(np.empty((0, 2)))])
def test_no_rows_are_no_constraint(backend, constraints):
    result = pm.nnls(np.eye(2), [1, -1], constraints=constraints)
    assert (result.x.tolist(), result.multipliers.shape) == ([1, 0], (0,))


def test_rows_without_variables_are_checked(backend):
    assert pm.nnls(np.empty((2, 0)), [3, 4], constraints=(np.empty((1, 0)), -1, 1)).rnorm == 5
    with warnings.catch_warnings(action="ignore"):
        result = pm.nnls(np.empty((2, 0)), [3, 4], constraints=(np.empty((1, 0)), 1, 2))
    assert result.status is pm.Status.INFEASIBLE


@every_solver
@pytest.mark.parametrize(
    ("constraints", "error", "message"),
    [
        (LinearConstraint([1, 1, 1], 0), ValueError, r"constraints.A must have one column per var"),
        (LinearConstraint([1, np.nan], 0), ValueError, r"constraints.A\[0, 1\] = nan"),
        (LinearConstraint([1, 1], np.nan), ValueError, r"constraints.lb\[0\] = nan"),
        ([([1, 1], 0, 1), ([1, 1], 0, np.nan)], ValueError, r"constraints\[1\].ub\[0\] = nan"),
        (LinearConstraint([1, 1], np.inf), ValueError, "lb must be finite or -inf"),
        (LinearConstraint(np.eye(2), [0, 2], 1), ValueError, r"must not exceed .*lb\[1\] = 2"),
        ((np.eye(2), [0, 1, 2], 3), ValueError, r"lb must be a number or have one entry per row"),
        (np.eye(2), TypeError, "must be a scipy.optimize.LinearConstraint .* got ndarray"),
        ({"type": "eq", "fun": sum}, TypeError, "got dict"),
        ([scipy.optimize.Bounds(0, 1)], TypeError, r"constraints\[0\] must be .* got Bounds"),
        (scipy.optimize.NonlinearConstraint(sum, 0, 1), TypeError, "got NonlinearConstraint"),
    ],
)
def test_bad_rows_are_refused(backend, solve, constraints, error, message):
    with pytest.raises(error, match=message):
        solve(np.eye(2), np.ones(2), constraints=constraints)


def test_named_rows_must_match_the_columns(backend):
    A, rows = pd.DataFrame(np.eye(2), columns=["a", "b"]), pd.Series({"a": 1, "c": 1})
    with pytest.raises(ValueError, match=r"lacks \['b'\] and has unknown \['c'\]"):
        pm.nnls(A, [1, 1], constraints=(rows, 0, 1))


def test_named_limits_are_matched_with_named_rows(backend):
    members = pd.DataFrame(np.eye(2), ["energy", "banks"])
    caps = pd.Series({"banks": 0.2, "energy": 0.7})
    assert_allclose(pm.nnls(np.eye(2), [1, 1], constraints=(members, None, caps)).x, [0.7, 0.2])
    with pytest.raises(ValueError, match=r"lacks \['energy'\]"):
        pm.nnls(np.eye(2), [1, 1], constraints=(members, None, caps.rename({"energy": "oil"})))
