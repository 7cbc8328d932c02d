import pickle

import numpy as np
import pytest
import scipy.optimize
from hypothesis import given
from numpy.testing import assert_allclose, assert_array_equal

import partialmin as pm
from support import generators, hard_problem, kkt_violation


def sample(count, m=20, k=5, shared=False):
    rng = np.random.default_rng(count + k)
    return rng.normal(size=(m, k) if shared else (count, m, k)), rng.normal(size=(count, m))


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize(
    ("count", "k"), [(1, 1), (3, 4), (8, 7), (9, 8), (17, 9), (5, 24), (2, 25)]
)
def test_each_problem_matches_scipy(backend, count, k, shared):
    A, B = sample(count, 3 * k, k, shared)

    result = pm.nnls_batch(A, B)

    assert result.converged.all()
    assert (result.kkt < 1e-14).all()
    for at, (a, b) in enumerate(zip(np.broadcast_to(A, (count, 3 * k, k)), B, strict=True)):
        x, rnorm = scipy.optimize.nnls(a, b)
        assert_allclose(result.x[at], x, atol=1e-12)
        assert_allclose(result.rnorm[at], rnorm, rtol=1e-10)
        assert_allclose(result.dual[at], a.T @ (a @ x - b), atol=1e-11)


@pytest.mark.parametrize("shared", [False, True])
@given(generators)
def test_hard_problems_meet_the_kkt_conditions(backend, shared, rng):
    A, b, options = hard_problem(rng)
    B = np.array([b, -b, 0 * b, rng.normal(size=len(b))])

    x, rnorms = pm.nnls_batch(A if shared else np.array([A] * 4), B, **options)

    roots = np.sqrt(options.get("weights", 1))
    for answer, rnorm, target in zip(x, rnorms, B, strict=True):
        assert kkt_violation(A, target, answer, **options) < 1e-11
        size = np.linalg.norm(roots * (np.abs(A) @ np.abs(answer) + np.abs(target)))
        residual = np.linalg.norm(roots * (A @ answer - target))
        assert_allclose(rnorm, residual, rtol=1e-9, atol=1e-13 * size)


@pytest.mark.parametrize("shared", [False, True])
def test_weights_and_starts_may_differ_by_problem(backend, shared):
    A, B = sample(9, shared=shared)
    weights, x0 = np.abs(B), B[:, :5].copy()
    x0[3] = np.nan

    x = pm.nnls_batch(A, B, weights=weights, total=1, x0=x0, out=x0).x

    assert x is x0
    for at in range(9):
        alone = pm.nnls(A if shared else A[at], B[at], weights=weights[at], total=1)
        assert_allclose(x[at], alone.x, atol=1e-12)


@pytest.mark.parametrize("k", [3, 12, 13, 17, 24])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_the_lanes_answer_for_every_width_and_for_several_bands_of_rows(isa, k, dtype, is_weighted):
    A, B = (array.astype(dtype) for array in sample(11, 131, k))
    B += A.sum(axis=2)
    weights = np.abs(B) if is_weighted else np.ones(131)

    result = pm.nnls_batch(A, B, weights=weights if is_weighted else None)

    assert (result.iterations < 3).all()  # The other solvers count each variable that they free.
    for at, w in enumerate(np.broadcast_to(weights, B.shape)):
        alone = pm.nnls(A[at], B[at], weights=w)
        assert_allclose(result.x[at], alone.x, atol=1e-12)
        assert_allclose(result.rnorm[at], alone.rnorm, rtol=1e-10)


@pytest.mark.parametrize("fault", [np.nan, np.inf])
def test_bad_problems_leave_the_others_bit_for_bit(backend, fault):
    A, B = sample(12)
    weights = np.ones_like(B)
    clean = pm.nnls_batch(A, B, weights=weights)
    A[2, 3, 1], B[7, 0], weights[8, 5] = fault, fault, -1

    with pytest.warns(pm.ConvergenceWarning, match="3 of 12 .* problem 2, with INVALID_INPUT"):
        result = pm.nnls_batch(A, B, weights=weights)

    assert_array_equal(np.flatnonzero(result.status == pm.Status.INVALID_INPUT), [2, 7, 8])
    assert np.isnan(result.x[[2, 7, 8]]).all()
    assert_array_equal(result.x[result.converged], clean.x[result.converged])


def test_the_iteration_limit_is_each_problems_own(backend):
    with pytest.warns(pm.ConvergenceWarning, match="ITERATION_LIMIT"):
        result = pm.nnls_batch(np.eye(3), [[1, -1, -1], [1, 2, 3]], maxiter=1)

    assert list(result.status) == [pm.Status.OPTIMAL, pm.Status.ITERATION_LIMIT]


@pytest.mark.parametrize(
    "layout", [np.asfortranarray, lambda a: a[::-1].copy()[::-1], lambda a: a.astype(np.float32)]
)
@pytest.mark.parametrize("shared", [False, True])
def test_layout_does_not_matter(backend, layout, shared):
    A, B = map(layout, sample(10, shared=shared))
    out = np.zeros((10, 5), order="F")

    pm.nnls_batch(A, B, out=out)

    plain = (np.ascontiguousarray(array, float) for array in (A, B))
    assert_allclose(out, pm.nnls_batch(*plain).x, atol=1e-13)


@pytest.mark.parametrize("shape", [(0, 3, 2), (2, 0, 2), (2, 3, 0)])
def test_empty_batches(backend, shape):
    for A in (np.ones(shape), np.ones(shape[1:])):
        result = pm.nnls_batch(A, np.ones(shape[:2]))
        assert_array_equal(result.x, np.zeros(shape[::2]))
        assert_allclose(result.rnorm, np.full(shape[0], np.sqrt(shape[1])))


def test_threads_do_not_change_a_bit(isa, threads):
    A, B = sample(9001)
    threads(1)
    serial = pm.nnls_batch(A, B)
    threads(3)

    assert_array_equal(pickle.loads(pickle.dumps(pm.nnls_batch(A, B))).x, serial.x)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"A": np.ones((3, 20, 5))}, r"B must have a row for each problem, shape \(3, 20\)"),
        ({"B": np.ones(20)}, "B must have a row for each problem"),
        ({"A": np.full((20, 5), np.nan)}, "A must be finite"),
        ({"weights": -np.ones(20)}, "weights must be finite and non-negative"),
        ({"x0": np.ones((2, 5))}, r"x0 must have shape \(5,\) or \(4, 5\)"),
        ({"lower": 2, "upper": 1}, "lower must not exceed upper"),
        ({"out": np.ones((5, 4))}, "out must have shape"),
    ],
)
def test_a_fault_that_all_share_raises(backend, changes, message):
    with pytest.raises(ValueError, match=message):
        pm.nnls_batch(**dict(zip("AB", sample(4), strict=True)) | changes)
