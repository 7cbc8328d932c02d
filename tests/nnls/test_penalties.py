import numpy as np
import pandas as pd
import pytest
import scipy.optimize
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import partialmin as pm
from constrained_problems import stack, violations

SOLVERS = [
    pm.nnls,
    lambda A, b, **options: pm.nnls_gram(A.T @ A, b @ A, **options),
    lambda A, b, **options: pm.NNLS(A, **options).solve(b),
]
every_solver = pytest.mark.parametrize("solve", SOLVERS, ids=["nnls", "gram", "solver"])


@every_solver
@pytest.mark.parametrize(("lower", "upper"), [(None, None), (0, None), (None, 0), (-0.5, 1.2)])
def test_l1_on_the_identity_is_soft_thresholding(backend, solve, lower, upper):
    b, l1 = np.linspace(-3, 3, 13), np.linspace(0, 2, 13)
    shrunk = np.sign(b) * np.maximum(np.abs(b) - l1, 0)
    expected = shrunk.clip(-np.inf if lower is None else lower, upper)
    result = solve(np.eye(13), b, l1=l1, lower=lower, upper=upper)
    assert_allclose(result.x, expected, atol=1e-15)
    assert_array_equal(result.x == 0, expected == 0)
    is_inside = (result.x != lower) & (result.x != upper)
    assert_allclose(result.dual[is_inside], 0, atol=1e-15)


@every_solver
@pytest.mark.parametrize("positive", [False, True])
@pytest.mark.parametrize(("rows", "l2"), [(80, 0), (80, 4), (15, 0), (15, 4)])
def test_scikit_learn_finds_the_same_elastic_net(backend, solve, positive, rows, l2):
    linear_model = pytest.importorskip("sklearn.linear_model")
    rng = np.random.default_rng(rows)
    A = rng.normal(size=(rows, 30)) + rng.normal(size=(rows, 1))
    b = A[:, :4] @ [2, -1, 1, 3] + rng.normal(size=rows)
    net = linear_model.ElasticNet(
        (3 + l2) / rows, l1_ratio=3 / (3 + l2), fit_intercept=False, positive=positive,
        tol=1e-14, max_iter=10**6,
    )  # fmt: skip
    expected = net.fit(A, b).coef_
    got = solve(A, b, l1=3, l2=l2, lower=0 if positive else None).x
    assert_allclose(got, expected, atol=1e-9)
    assert_array_equal(got == 0, expected == 0)


@pytest.mark.parametrize("strength", [1e-7, 1e-2, 1e4])
@pytest.mark.parametrize("spelling", [np.asarray, scipy.sparse.csr_array, scipy.sparse.dia_matrix])
@pytest.mark.parametrize("solve", [SOLVERS[0], SOLVERS[2]], ids=["nnls", "solver"])
def test_a_smoothness_penalty_is_rows_stacked_under_the_matrix(backend, solve, spelling, strength):
    rng = np.random.default_rng(0)
    A = np.exp(-np.linspace(0.03, 1, 32)[:, None] / np.geomspace(0.03, 6, 40))
    b = A @ np.exp(-((np.arange(40) - 15) ** 2) / 8) + 0.003 * rng.normal(size=32)
    P, l2 = strength * np.diff(np.eye(40), 2, axis=0), np.arange(40) % 2 * strength**2
    rows, targets = (array.astype(float) for array in stack(A, b, l2=l2, penalty=P))
    expected = scipy.optimize.nnls(rows, targets, maxiter=10_000)[0]

    result = solve(A, b, l2=l2, penalty=spelling(P))

    assert_allclose(rows @ result.x, rows @ expected, atol=1e-9)
    assert result.rnorm == pytest.approx(np.linalg.norm(A @ result.x - b), rel=1e-9)


@pytest.mark.parametrize("scale", [1e-150, 1e150])
def test_penalties_scale_with_the_data(backend, scale):
    rng = np.random.default_rng(0)
    A, b, P = rng.normal(size=(9, 4)), rng.normal(size=9), rng.normal(size=(2, 4))
    expected = pm.nnls(A, b, lower=None, l1=0.3, l2=0.2, penalty=P).x
    options = {"l1": 0.3 * scale**2, "l2": 0.2 * scale**2, "penalty": P * scale}
    assert_allclose(pm.nnls(A * scale, b * scale, lower=None, **options).x, expected, atol=1e-14)


def test_a_huge_l1_holds_its_variable_at_zero_and_spoils_no_other(backend):
    A, b = np.array([[1.0, 1, 0], [0, 1, 1], [1, 0, 2]]), np.array([1.0, -2, 3])
    expected = np.linalg.lstsq(A[:, 1:], b)[0]
    for solve in SOLVERS:
        assert_allclose(solve(A, b, lower=None, l1=[1e300, 0, 0]).x, [0, *expected])


def test_a_wide_lasso_is_sparse_and_optimal(isa):
    rng = np.random.default_rng(0)
    A, b = rng.normal(size=(20, 2000)), rng.normal(size=20)
    result = pm.nnls(A, b, lower=None, l1=1e-3)
    assert np.count_nonzero(result.x) == 20
    assert max(violations(A, b, result.x, None, lower=-np.inf, l1=1e-3)) < 1e-13


def test_named_penalties_are_matched_with_the_columns(backend):
    A, b = pd.DataFrame(np.eye(2), columns=["a", "b"]), [3, 3]
    backwards = pd.Series({"b": 2.0, "a": 0.0})
    assert_allclose(pm.nnls(A, b, l1=backwards).x, [3, 1])
    assert_allclose(pm.nnls(A, b, l2=backwards).x, [3, 1])
    assert_allclose(pm.nnls(A, b, penalty=backwards.to_frame().T).x, [3, 0.6])


@every_solver
@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"l1": -1}, ValueError, "l1 must be at least 0"),
        ({"l1": None}, TypeError, "l1 must be one real number"),
        ({"l1": [1, np.inf]}, ValueError, r"l1\[1\] = inf"),
        ({"l2": [1, -1]}, ValueError, r"l2\[1\] = -1"),
        ({"l2": [1, 1, 1]}, ValueError, "l2 must have one entry per column"),
        ({"penalty": np.eye(3)}, ValueError, "penalty must have one column per variable"),
        ({"penalty": [[1, np.nan]]}, ValueError, r"penalty\[0, 1\] = nan"),
        ({"penalty": 0.1}, ValueError, "penalty must be 1-D or 2-D"),
        ({"penalty": "l2"}, TypeError, "penalty must hold real numbers"),
    ],
)
def test_bad_penalties_are_refused(backend, solve, options, error, message):
    with pytest.raises(error, match=message):
        solve(np.eye(2), np.ones(2), **options)
