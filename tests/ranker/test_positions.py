"""Learned positions, against the dense fit with a dummy for each."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import partialmin as pm
from ranker_problems import RULES, every_rule, problem, widened

SOFTMAX = RULES[0]
PLACES = np.tile(np.arange(6), 150)
every_form = pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array, widened])


@every_rule
@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_positions_are_dummies_without_bounds_or_penalty(rule, form):
    X, y, lists = problem(rule, width=3)
    rng = np.random.default_rng(0)
    rows, exposure = rng.permutation(len(y)), rng.uniform(0.5, 1, len(y))
    X, y, lists, places = X[rows], y[rows], lists[rows], PLACES[rows]
    options = {"exposure": exposure, "clusters": lists // 3, **rule}
    fit = pm.fit_ranker(form(X), y, lists, positions=10 * places + 1, l2=2, lower=0, **options)
    dummies = pm.fit_ranker(
        np.c_[X, np.eye(6)[places, 1:]], y, lists,
        l2=[2] * 3 + [0] * 5, lower=[0] * 3 + [-np.inf] * 5, **options,
    )  # fmt: skip

    assert_allclose(np.r_[fit.coef, fit.position_effects], np.insert(dummies.coef, 3, 0), atol=1e-8)
    assert_allclose(np.r_[fit.stderr, fit.position_stderr[1:]], dummies.stderr)
    assert_allclose(fit.covariance, dummies.covariance[:3, :3], atol=1e-10)
    assert_allclose([fit.loss, fit.loglik], [dummies.loss, dummies.loglik], rtol=1e-12)
    assert_array_equal(fit.position_labels, [1, 11, 21, 31, 41, 51])
    assert_allclose(fit.predict(form(X)), X @ fit.coef)
    assert f"{fit.position_stderr[5]:.5g}" in fit.summary().splitlines()[-1]


@every_form
@pytest.mark.parametrize("l2", [0, 1])
def test_a_position_that_a_feature_repeats_is_unidentified(form, l2):
    X, y, lists = problem(SOFTMAX, width=2)
    fit = pm.fit_ranker(form(np.c_[X, 3 * (PLACES == 4)]), y, lists, positions=PLACES, l2=l2)
    expected = pm.fit_ranker(X, y, lists, positions=PLACES, l2=l2)

    assert fit.converged
    assert fit.unidentified_positions == (4,)
    assert fit.unidentified[0] == 2
    assert_allclose(fit.coef[:2], expected.coef, atol=1e-8)
    effects = np.where(np.arange(6) == 4, np.nan, expected.position_effects)
    assert_allclose(fit.position_effects, effects, atol=1e-8)
    assert np.isnan(fit.position_stderr[4])


@every_form
def test_positions_that_never_meet_the_first_are_unidentified(form):
    X, y, lists = problem(SOFTMAX, width=2)
    places = np.select([lists < 10, lists < 70], [9, 6 + PLACES % 2], PLACES)
    fit = pm.fit_ranker(form(X), y, lists, positions=places)

    assert fit.unidentified_positions == (6, 7, 9)
    assert np.isfinite(fit.position_effects[:6]).all()


@every_rule
@every_form
@pytest.mark.parametrize("never", [0, 5])
def test_a_position_that_is_never_clicked_leaves_the_fit_to_the_others(rule, form, never):
    X, y, lists = problem(rule, width=2)
    y[never == PLACES], kept = 0, never != PLACES
    with pytest.warns(pm.ConvergenceWarning, match="effects of positions"):
        fit = pm.fit_ranker(form(X), y, lists, positions=PLACES, l2=1, **rule)
    expected = pm.fit_ranker(X[kept], y[kept], lists[kept], positions=PLACES[kept], l2=1, **rule)

    assert (fit.status, fit.diverging) == (pm.Status.UNBOUNDED, ())
    assert fit.diverging_positions == ((5,) if never else (1, 2, 3, 4, 5))
    assert_allclose(fit.coef[:2], expected.coef, atol=1e-8)
    effects = [*expected.position_effects, -np.inf] if never else [0] + [np.inf] * 5
    assert_allclose(fit.position_effects, effects, atol=1e-8)
    if form is not widened:
        assert_allclose(fit.stderr, expected.stderr)


def test_a_hundred_positions_take_less_memory_than_their_dummies():
    X, y, lists = problem(SOFTMAX, n_lists=1000, size=100, width=2)
    tracemalloc.start()
    fit = pm.fit_ranker(X, y, lists, positions=np.arange(len(y)) % 100)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert fit.converged
    assert peak < 60 * 8 * len(y)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int8])
@pytest.mark.parametrize("count", [1, 6])
def test_dense_and_sparse_marks_agree_on_large_data(dtype, count):
    rng = np.random.default_rng(0)
    X, places = (3 * rng.normal(size=(120_000, 3))).astype(dtype), np.arange(120_000) % count
    utility = (X @ [0.3, -0.2, 0] - 0.2 * places + rng.gumbel(size=len(X))).reshape(-1, 6)
    y, lists = (utility == utility.max(axis=1, keepdims=True)).ravel(), np.arange(len(X)) // 6

    dense, sparse = (
        pm.fit_ranker(form, y, lists, positions=places) for form in (X, scipy.sparse.csr_array(X))
    )

    for name in ["coef", "stderr", "position_effects", "position_stderr", "loglik"]:
        assert_allclose(getattr(dense, name), getattr(sparse, name), rtol=1e-6, err_msg=name)
