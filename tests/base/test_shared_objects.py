"""Many Python threads on one object. Without a GIL, they truly run at once."""

import copy
import pickle
import sys
import sysconfig
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import LinearConstraint

import partialmin as pm
from calls import every_entry, numbers_of
from support import dense_residuals, dummies, on_reference, run_python

THREADS = 6


@pytest.fixture(autouse=True)
def _switch_threads_often():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


def at_once(work, threads=THREADS):
    """What work(0), work(1), ... return, when they start together."""
    start = threading.Barrier(threads)

    def run(thread):
        start.wait()
        return work(thread)

    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(run, range(threads)))


def beside(disturb, work):
    """Repeats `disturb` in a thread of its own until the others have done their work."""
    done = threading.Event()

    def repeat():
        while not done.is_set():
            disturb()

    with ThreadPoolExecutor(1) as pool:
        disturbance = pool.submit(repeat)
        try:
            return at_once(work, 3)
        finally:
            done.set()
            disturbance.result()


@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="there is a GIL")
def test_importing_leaves_the_gil_off():
    run_python("""
        import sys
        from partialmin import *
        assert info().backend == "native" and not sys._is_gil_enabled()
    """)
    assert not sys._is_gil_enabled()  # Or a library of the tests has taken the sting out of these.


def test_threads_may_race_to_import_each_family():
    run_python("""
        import sys, threading
        from concurrent.futures import ThreadPoolExecutor
        import partialmin as pm
        sys.setswitchinterval(1e-5)
        names = pm.__all__
        start = threading.Barrier(len(names))

        def first_use(name):
            start.wait()
            return getattr(pm, name)

        list(ThreadPoolExecutor(len(names)).map(first_use, names))
    """)


def test_every_function_may_be_given_the_same_arguments_at_once():
    for name, entry in every_entry().items():
        for answer in at_once(lambda _, entry=entry: entry(), 3):
            assert_array_equal(numbers_of(answer), numbers_of(entry()), err_msg=name)


def test_groups_may_get_their_compiled_form_from_any_thread():
    """Those made on the reference replace their handle, which another thread may be reading."""
    rng = np.random.default_rng(0)
    codes, x = np.sort(rng.integers(40, size=500)), rng.normal(size=500)
    all_groups = [on_reference(pm.Groups.from_codes, codes, 40) for _ in range(300)]

    sums = at_once(lambda _: [pm.segment_sum(x, groups) for groups in all_groups])

    assert_allclose(sums, np.broadcast_to(np.bincount(codes, x), np.shape(sums)), atol=1e-13)


def test_the_same_strings_may_be_factorised_at_once():
    """A string that is not ASCII gets its UTF-8 form from whoever asks first."""
    codes = np.random.default_rng(0).integers(900, size=20_000)
    labels = np.array([f"größe {code:03}" for code in codes], object)

    for groups in at_once(lambda _: pm.Groups(labels)):
        assert_array_equal(groups.codes, codes)


@pytest.mark.parametrize("n_factors", [2, 3])
def test_fixed_effects_may_learn_their_structure_in_any_thread(n_factors):
    rng = np.random.default_rng(0)
    chain = np.arange(900) // 6  # So poorly connected that a solve builds a preconditioner.
    table = np.c_[chain, chain + rng.integers(2, size=900), rng.integers(4, size=900)]
    table, weights = table[:, :n_factors], rng.uniform(0.5, 2, 900)
    Z = rng.normal(size=(THREADS, 900, 2))
    expected = [dense_residuals(dummies(table), z, weights) for z in Z]
    rank = np.linalg.matrix_rank(dummies(table))

    for _ in range(5):
        effects = pm.FixedEffects(table, weights=weights, tol=1e-12)
        answers = at_once(lambda at, effects=effects: (pm.demean(Z[at], effects), effects.rank))
        assert_allclose([residuals for residuals, _ in answers], expected, atol=1e-8)
        assert {found for _, found in answers} == {rank}


def test_one_loss_serves_different_scores_at_once():
    rng = np.random.default_rng(0)
    labels, lists = rng.integers(3, size=400), rng.integers(30, size=400)
    scores, loss = rng.normal(size=(THREADS, 400)), pm.ListwiseLoss(labels, lists)

    answers = at_once(lambda at: [numbers_of(loss(scores[at])) for _ in range(500)])

    for own, found in zip(scores, answers, strict=True):
        expected = numbers_of(on_reference(pm.listwise_loss, own, labels, lists))
        assert_allclose(found, np.broadcast_to(expected, np.shape(found)), atol=1e-11)


def test_a_formula_is_fitted_and_its_fit_is_read_at_once():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.random((200, 2)), columns=["y", "x"])
    data["firm"], data["year"] = rng.choice(list("abcdef"), 200), rng.integers(5, size=200)
    fits = at_once(lambda _: pm.regress("y ~ np.log(x) + I(x**2) | firm + year", data))

    def read(fit):
        return np.r_[fit.coef, fit.stderr, np.ravel(fit.predict(data, interval="prediction"))]

    X = np.c_[np.log(data.x), data.x**2, dummies(data[["firm", "year"]].to_numpy(str))]
    assert_allclose([fit.coef for fit in fits], [np.linalg.lstsq(X, data.y)[0][:2]] * THREADS)
    assert_allclose(at_once(lambda _: read(fits[0])), [read(fits[1])] * THREADS)


@pytest.mark.parametrize("name", ["native", "numpy"])
def test_short_solves_take_turns(name):
    rng = np.random.default_rng(0)
    A, planted = rng.normal(size=(30, 6)), rng.normal(size=(THREADS, 6)).clip(0)
    with pm.use_backend(name):
        solver = pm.NNLS(A)

    def solve(at):
        b = A @ planted[at]
        found = [solver.solve(b).x for _ in range(5000 if name == "native" else 20)]
        return [*found, copy.copy(solver).solve(b).x]

    for found, x in zip(at_once(solve), planted, strict=True):
        assert np.abs(found - x).max() < 1e-12


@pytest.mark.parametrize("label", [int, str, float])
def test_a_stream_loses_no_row(label):
    rng = np.random.default_rng(0)
    Z, groups = rng.normal(size=(THREADS, 600, 3)), rng.integers(80, size=(THREADS, 600))
    p, stream = Z @ [1, 2, 3] + rng.normal(size=groups.shape), pm.StreamingGroupedNNLS(3)

    def feed(at):
        for row, (z, target, group) in enumerate(zip(Z[at], p[at], groups[at], strict=True)):
            stream.update(z, target, label(group))
            stream.add(z, 0.0, label(group))
            stream.remove(z, 0.0, label(group))
            repr(stream)
            if row % 100 == 0:
                pickle.loads(pickle.dumps(stream)).solve()

    at_once(feed)

    fit, expected = stream.solve(), pm.grouped_nnls(Z.reshape(-1, 3), p.ravel(), groups.ravel())
    assert_allclose(fit.coef, expected.coef, rtol=1e-9)
    assert_allclose(np.sort(fit.intercepts), np.sort(expected.intercepts), atol=1e-9)


def test_a_stream_may_be_shown_during_a_long_add():
    Z, stream = np.random.default_rng(0).normal(size=(3000, 40)), pm.StreamingGroupedNNLS(40)

    beside(stream.__repr__, lambda _: [stream.add(Z, Z[:, 0], Z[:, 1] > 0) for _ in range(5)])

    assert stream.solve().summary().split()[2] == "45000"


def test_a_list_whose_items_are_being_replaced_is_read_whole():
    """Each new item equals the one that it frees, so the problem stays the same."""
    A, b = np.eye(8).tolist(), np.arange(8.0).tolist()
    limits = [LinearConstraint(np.eye(8), ub=5)]

    def renew():
        for row in range(8):
            A[row], b[row] = np.eye(8)[row].tolist(), row + 0.0
        limits[0] = LinearConstraint(np.eye(8), ub=5)

    found = beside(renew, lambda _: [pm.nnls(A, b, constraints=limits).x for _ in range(8000)])

    assert np.abs(found - np.arange(8).clip(max=5)).max() < 1e-12


def test_the_number_of_threads_may_change_during_a_call(threads):
    rng = np.random.default_rng(0)
    Z, table = rng.normal(size=(200_000, 4)), rng.integers(50, size=(200_000, 2))

    def fit(_):
        return [pm.grouped_nnls(Z[:, 1:], Z.sum(axis=1), by).coef for by in (table[:, 0], table)]

    found = beside(lambda: threads(int(rng.integers(1, 5))), fit)

    assert_allclose(found, [fit(0)] * 3, rtol=1e-9)
