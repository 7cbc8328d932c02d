"""A sparse X, against the dense fit to the same numbers."""

import tracemalloc
import warnings

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import partialmin as pm
from ranker_problems import RULES, every_rule, problem, widened

SOFTMAX = RULES[0]
both_widths = pytest.mark.parametrize("form", [scipy.sparse.csr_array, widened])


@every_rule
@both_widths
@pytest.mark.parametrize("variant", ["plain", "options", "units"])
def test_the_fit_is_the_dense_one(backend, rule, form, variant):
    X, y, lists = problem(rule, n_lists=40)
    rng, options, units = np.random.default_rng(1), dict(rule), np.ones(8)
    if variant == "options":
        exposure = rng.uniform(0.2, 1, len(y)) * ((y > 0) | (rng.random(len(y)) < 0.9))
        options |= {"exposure": exposure, "list_weights": rng.integers(4, size=40), "l2": 0.5}
        options |= {"lower": -0.1, "upper": 0.3, "weight_type": "frequency"}
    if variant == "units":
        X[:, 0] += 1e9
        units = 10.0 ** np.array([0, -200, 200, -9, 9, 3, -3, 0])
    rows = rng.permutation(len(y))
    X, y, lists = X[rows] * units, y[rows], lists[rows]
    if "exposure" in options:
        options["exposure"] = options["exposure"][rows]
    fit, dense = pm.fit_ranker(form(X), y, lists, **options), pm.fit_ranker(X, y, lists, **options)

    assert_allclose(fit.coef[:8] * units, dense.coef * units, atol=1e-8)
    assert_allclose([fit.loss, fit.loglik], [dense.loss, dense.loglik], rtol=1e-11)
    assert_allclose(fit.predict_proba(form(X), lists), dense.predict_proba(X, lists), atol=1e-8)
    if form is not widened:
        assert_allclose([fit.stderr, fit.robust_stderr], [dense.stderr, dense.robust_stderr])


@pytest.mark.parametrize("kind", ["csr_matrix", "csc_array", "coo_array", "lil_array", "dok_array"])
@pytest.mark.parametrize("dtype", [bool, np.int8, np.float32])
def test_every_format_and_dtype_is_read(kind, dtype):
    X, y, lists = problem(SOFTMAX)
    X = (3 * X).astype(dtype)
    given, expected = getattr(scipy.sparse, kind)(X), pm.fit_ranker(X, y, lists)
    fit = pm.fit_ranker(given, y, lists)

    assert_allclose(fit.coef, expected.coef, atol=1e-9)
    assert_allclose(fit.predict(given), expected.predict(X), atol=1e-8)


def test_repeated_entries_add_up_and_stay_as_given():
    X, y, lists = problem(SOFTMAX)
    halves = np.c_[X, X].ravel() / 2, np.tile(np.arange(8), 2 * len(X)), np.arange(len(X) + 1) * 16
    given = scipy.sparse.csr_array(halves, X.shape)

    assert_allclose(pm.fit_ranker(given, y, lists).coef, pm.fit_ranker(X, y, lists).coef)
    assert given.nnz == 2 * X.size


@both_widths
def test_unidentified_columns_are_those_of_the_dense_fit(form):
    X, y, lists = problem(SOFTMAX, width=3)
    X = np.c_[X, 0 * y, np.sqrt(lists), X[:, 1] * 0.1, np.eye(3)[np.arange(len(y)) % 3]]
    fit, dense = pm.fit_ranker(form(X), y, lists), pm.fit_ranker(X, y, lists)

    assert fit.unidentified[:7] == dense.unidentified == (1, 3, 4, 5, 6, 7, 8)
    assert_allclose(fit.coef[[0, 2, 3, 4]], dense.coef[[0, 2, 3, 4]], atol=1e-8)
    assert_allclose(fit.loglik, dense.loglik, rtol=1e-12)


@every_rule
@both_widths
@pytest.mark.parametrize("cause", ["rare columns", "a difference", "everything"])
def test_separated_data_gives_the_limit_of_the_dense_fit(rule, form, cause):
    X, y, lists = problem(rule, width=3)
    never, noise = np.flatnonzero(y == 0), np.random.default_rng(0).normal(size=len(y))
    marks = np.zeros((len(y), 2))
    if cause == "rare columns":  # The second has gaps of one sign once the first is set aside.
        marks[never[:3], 0], marks[never[2:5], 1] = 1, [-1, 1, 1]
    else:
        marks[never[::9], 0] = 1
        marks = (marks if cause == "a difference" else np.c_[y, 0 * y]) + noise[:, None]
    X = np.c_[X, marks]
    with pytest.warns(pm.ConvergenceWarning, match="diverge; add bounds or l2"):
        fit = pm.fit_ranker(form(X), y, lists, **rule)
    with warnings.catch_warnings(action="ignore"):
        dense = pm.fit_ranker(X, y, lists, **rule)

    assert fit.status == pm.Status.UNBOUNDED
    assert_allclose(fit.loglik, dense.loglik, atol=1e-8)
    far = {"lower": fit.coef[:5], "upper": fit.coef[:5]}
    assert_allclose(pm.fit_ranker(X, y, lists, **far, **rule).loglik, dense.loglik, atol=1e-6)
    if cause != "everything":
        assert fit.diverging == dense.diverging == (3, 4)
        assert_allclose(fit.coef[:3], dense.coef[:3], atol=1e-8)
    assert pm.fit_ranker(form(X), y, lists, l2=0.1, **rule).converged


@both_widths
def test_a_distant_bound_stops_a_column_that_would_diverge(form):
    X, y, lists = problem(SOFTMAX, width=2)
    fit = pm.fit_ranker(form(np.c_[X, (y == 0) & (lists < 5)]), y, lists, lower=-1e4)
    assert (fit.converged, fit.coef[2]) == (True, -1e4)


def one_hot_rows(n_rows=30_000, width=100_000):
    rng = np.random.default_rng(0)
    columns = rng.zipf(1.2, 4 * n_rows) % width
    X = scipy.sparse.csr_array(
        (np.ones(len(columns)), columns, np.arange(n_rows + 1) * 4), (n_rows, width)
    )
    return X, np.arange(n_rows) % 5 == 0, np.arange(n_rows) // 5


def test_a_wide_fit_is_stationary_in_memory_that_follows_the_entries():
    X, y, lists = one_hot_rows()
    tracemalloc.start()
    fit = pm.fit_ranker(X, y, lists, l2=1)
    chances = fit.predict_proba(X, lists)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert peak < 200 * (X.nnz + X.shape[1])
    assert_allclose((chances - y) @ X + fit.coef, 0, atol=1e-6)
    assert "over 2000 sparse columns or positions need a cov" in fit.summary()
    assert len(fit.summary().splitlines()) < 35
    with pytest.raises(ValueError, match="needs standard errors"):
        fit.confint()


@pytest.mark.slow
def test_rare_one_hot_columns_are_named_briefly():
    with pytest.warns(pm.ConvergenceWarning, match=r"\] and \d+ more diverge; add bounds or l2"):
        fit = pm.fit_ranker(*one_hot_rows(10_000))
    assert fit.status == pm.Status.UNBOUNDED


def test_cov_brings_errors_to_a_wide_fit(monkeypatch):
    monkeypatch.setattr("partialmin._ranker._sparse._fitting.MOST_COLUMNS_WITH_ERRORS", 7)
    X, y, lists = problem(SOFTMAX)
    rows = scipy.sparse.csr_array(X), y, lists

    assert pm.fit_ranker(*rows).covariance is None
    fit = pm.fit_ranker(*rows, cov="robust")
    assert_allclose(fit.stderr, pm.fit_ranker(X, y, lists).robust_stderr)


def test_a_matrix_without_entries_has_no_identified_column():
    fit = pm.fit_ranker(scipy.sparse.csr_array((4, 2)), [1, 0, 0, 1], [0, 0, 1, 1])
    assert_array_equal(fit.coef, 0)
    assert fit.unidentified == (0, 1)


def test_a_value_that_is_not_finite_is_named():
    with pytest.raises(ValueError, match=r"X\[1, 0\] = nan"):
        pm.fit_ranker(scipy.sparse.csr_array([[1], [np.nan]]), [1, 0], [0, 0])
