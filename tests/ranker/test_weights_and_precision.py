"""What list weights mean, and columns that depend on each other to within their precision."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import partialmin as pm
from public_data import travel_mode


def test_frequency_weights_stand_for_copies_and_sampling_weights_have_no_unit(backend):
    X, y, lists = map(np.asarray, travel_mode())
    weights = np.arange(210) % 4
    rows = np.repeat(np.arange(840).reshape(-1, 4), weights, axis=0).ravel()

    fit = pm.fit_ranker(X, y, lists, list_weights=weights, weight_type="frequency")

    copies = pm.fit_ranker(X[rows], y[rows], np.arange(len(rows)) // 4)
    for field in ("coef", "loglik", "stderr", "robust_stderr"):
        assert_allclose(getattr(fit, field), getattr(copies, field), rtol=1e-9)
    once, thrice = (pm.fit_ranker(X, y, lists, list_weights=unit * weights) for unit in (1, 3))
    assert_allclose(once.robust_stderr, thrice.robust_stderr, rtol=1e-9)


def three_columns(level):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1200, 3))
    utility = (X @ [1, -1, 0.5] + rng.gumbel(size=1200)).reshape(-1, 4)
    y = (utility == utility.max(axis=1, keepdims=True)).ravel()
    return pd.DataFrame(X + level, columns=list("abc")), y, np.arange(1200) // 4


@pytest.mark.parametrize("method", ["newton", "flattened"])
@pytest.mark.parametrize(
    ("dtypes", "level", "rtol"),
    [("f4", 0, 1e-4), ("f4", 300, 1e-4), ({"sum": "f4"}, 300, 1e-4), ({"sum": "f2"}, 1, 1e-3)],
)
def test_coarse_columns_are_collinear_at_their_own_precision(backend, method, dtypes, level, rtol):
    X, y, lists = three_columns(level)
    frame = X.assign(sum=X["a"] + 0.3 * X["b"]).astype(dtypes)

    fit, plain = pm.fit_ranker(frame, y, lists, method=method, rng=0), pm.fit_ranker(X, y, lists)

    assert fit.unidentified == ("a", "b", "sum")
    assert_allclose(fit.coef[2], plain.coef[2], rtol=rtol)
    assert_allclose(fit.stderr, [np.nan, np.nan, plain.stderr[2], np.nan], rtol=rtol)
    assert_allclose(fit.predict_proba(frame, lists), plain.predict_proba(X, lists), atol=rtol)


def test_float64_keeps_its_own_precision_beside_float32(backend):
    X, y, lists = three_columns(300)
    frame = X.assign(sum=(X["a"] + X["b"]).astype("f4").astype("f8")).astype({"c": "f4"})

    assert pm.fit_ranker(frame, y, lists).unidentified == ()


@pytest.mark.parametrize("noise", [1e-7, 1e-8, 1e-9, 1e-11])
def test_columns_too_alike_for_the_hessian_do_not_stall_the_fit(backend, noise):
    X, y, lists = three_columns(0)

    fit = pm.fit_ranker(X.assign(d=X["a"] + noise * np.cos(np.arange(1200))), y, lists)

    assert (fit.unidentified, fit.iterations < 10) == (("a", "d"), True)
    assert_allclose(fit.coef[1:3], pm.fit_ranker(X, y, lists).coef[1:], rtol=1e-6)


def test_an_outlier_in_two_columns_does_not_tie_their_coefficients(backend):
    X, y, lists = three_columns(0)
    X.loc[np.argmin(y), ["a", "c"]] = -1e9
    kept = X["a"] > -1e9

    fit = pm.fit_ranker(X, y, lists)

    assert_allclose(fit.coef, pm.fit_ranker(X[kept], y[kept], lists[kept]).coef, rtol=1e-6)
