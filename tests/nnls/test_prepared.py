import copy
import pickle
import threading

import numpy as np
import pandas as pd
import pytest
import scipy.optimize
from hypothesis import given
from numpy.testing import assert_allclose, assert_array_equal

import partialmin as pm
from support import WIDTHS, generators, hard_problem, kkt_violation


@pytest.mark.parametrize("k", WIDTHS)
def test_each_solve_matches_scipy_however_stale_its_start(backend, k):
    rng = np.random.default_rng(k)
    A = rng.normal(size=(3 * k + 270 * (k % 2), k))
    solver = pm.NNLS(A)
    for scale in (1, 1, 1e12, -1e-12, 0, 1):
        b = scale * rng.normal(size=len(A))

        x, rnorm = solver.solve(b)

        expected, expected_rnorm = scipy.optimize.nnls(A, b)
        assert_allclose(x, expected, atol=1e-11 * abs(scale))
        assert_allclose(rnorm, expected_rnorm, rtol=1e-10)


@given(generators)
def test_hard_problems_meet_the_kkt_conditions(backend, rng):
    A, b, options = hard_problem(rng)
    solver = pm.NNLS(A, **options)

    for target in (b, b + 1e-3 * rng.normal(size=len(b)), -b):
        assert kkt_violation(A, target, solver.solve(target).x, **options) < 1e-11


def test_a_repeated_target_needs_no_iteration(backend):
    rng = np.random.default_rng(0)
    solver, b = pm.NNLS(rng.normal(size=(40, 8))), rng.normal(size=40)

    assert solver.solve(b).iterations > 0
    assert solver.solve(b).iterations == 0


def test_the_solver_shares_no_memory_with_its_caller(backend):
    A, upper = np.eye(2), np.array([5.0, 5.0])
    solver = pm.NNLS(A, upper=upper)
    A[:] = upper[:] = np.nan
    first = solver.solve(np.array([1.0, 9.0]))
    solver.solve(np.array([7.0, 7.0])).x[:] = np.nan

    assert_array_equal(first.x, [1, 5])
    assert_array_equal(solver.solve([[2], [-1]]).x, [2, 0])


@pytest.mark.parametrize("out", [np.zeros(2), np.zeros(4)[::2]])
def test_out_becomes_x(backend, out):
    assert pm.NNLS(np.eye(2)).solve(np.array([3.0, -1]), out=out).x is out
    assert_array_equal(out, [3, 0])


@pytest.mark.parametrize(
    ("b", "message"),
    [([1, np.nan], r"b\[1\] = nan"), ([np.inf, 1], "finite"), ([1.0, 2, 3], "one entry per row")],
)
def test_a_refused_target_changes_nothing(backend, b, message):
    solver, out = pm.NNLS(np.eye(2)), np.full(2, 7.0)
    solver.solve([1, 2])
    before = pickle.dumps(solver)

    with pytest.raises(ValueError, match=message):
        solver.solve(np.array(b), out=out)

    assert pickle.dumps(solver) == before
    assert_array_equal(out, 7)


def test_bad_arguments_are_named(backend):
    b = np.ones(2)
    with pytest.raises(ValueError, match=r"A\[0, 1\] = nan"):
        pm.NNLS([[1, np.nan]])
    with pytest.raises(ValueError, match="out overlaps b"):
        pm.NNLS(np.eye(2)).solve(b, out=b)
    with pytest.raises(TypeError, match="dtype float64"):
        pm.NNLS(np.eye(2)).solve(b, out=np.ones(2, np.float32))
    with pytest.raises(ValueError, match="different pandas indexes"):
        pm.NNLS(pd.DataFrame(np.eye(2))).solve(pd.Series(b, index=[1, 0]))
    with pytest.warns(pm.ConvergenceWarning, match="NNLS.solve"):
        pm.NNLS(np.eye(2), maxiter=1).solve(b)


@pytest.mark.parametrize("shape", [(0, 2), (2, 0), (0, 0)])
def test_empty_problems(backend, shape):
    x, rnorm = pm.NNLS(np.zeros(shape)).solve(np.ones(shape[0]))

    assert_array_equal(x, np.zeros(shape[1]))
    assert rnorm == pytest.approx(np.sqrt(shape[0]))


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
def test_a_copy_carries_on_with_the_same_bits(backend, clone):
    rng = np.random.default_rng(0)
    solver = pm.NNLS(rng.normal(size=(30, 6)), weights=rng.random(30), upper=0.2, l2=0.1)
    solver.solve(rng.normal(size=30))
    twin = clone(solver)

    for b in rng.normal(size=(5, 30)):
        ours, theirs = solver.solve(b), twin.solve(b)
        assert_array_equal(ours.x, theirs.x)
        assert ours.iterations == theirs.iterations


def test_threads_get_the_right_answer_or_a_clear_error(isa):
    rng = np.random.default_rng(0)
    A, planted = rng.normal(size=(20_000, 8)), rng.random((2, 8))
    solver, outcomes = pm.NNLS(A), []

    def work(x):
        b = A @ x
        for _ in range(50):
            try:
                outcomes.append(np.allclose(solver.solve(b).x, x))
            except RuntimeError as error:
                outcomes.append("another thread" in str(error))

    workers = [threading.Thread(target=work, args=[x]) for x in planted]
    for method in ("start", "join"):
        for worker in workers:
            getattr(worker, method)()
    assert outcomes == [True] * 100


@pytest.mark.parametrize("k", [1, 7, 8, 9, 20, 128, 129])
def test_a_kept_tableau_changes_no_bit(isa, k):
    rng = np.random.default_rng(k)
    A, b = rng.normal(size=(3 * k + 5, k)), rng.normal(size=3 * k + 5)
    lower, upper = np.resize([0, -np.inf, -0.1], k), np.resize([np.inf, 0.1], k)
    solver = pm.NNLS(A, lower=lower, upper=upper, l2=0.1)

    for step in [0, 0, 1e-3, 1e-3, 0.1, 0.1, 1e9, -1e9, 0, 1e-3]:
        rebuilt, target = copy.copy(solver), b + step * rng.normal(size=len(b))
        result = solver.solve(target)

        assert result.x.tolist() == rebuilt.solve(target).x.tolist()
        cold = pm.nnls(A, target, lower=lower, upper=upper, l2=0.1)
        assert_allclose(result.x, cold.x, atol=1e-12 * np.abs(target).max())
