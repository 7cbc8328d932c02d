"""Directions with little or no scatter within classes, and columns that came in float32."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

import partialmin as pm


def lda(X, y, new, ridge=0.0):
    """The probabilities, with a ridge that is relative to each column's variance."""
    means = np.array([X[y == c].mean(axis=0) for c in np.unique(y)])
    rows = np.vstack([(X - means[y]) / len(y) ** 0.5, np.diag(X.std(axis=0) * ridge**0.5)])
    gaps = (new[:, None] - means) @ np.linalg.inv(np.linalg.qr(rows, mode="r"))
    return softmax(np.log(np.bincount(y)) - np.sum(gaps**2, axis=2) / 2, axis=1)


def flagged_sample(flags, seed=0):
    rng = np.random.default_rng(seed)
    y = np.r_[np.arange(len(flags)), rng.integers(len(flags), size=200)]
    X = rng.normal(size=(len(flags), 2))[y] + rng.normal(size=(len(y), 2))
    return np.c_[np.array(flags, float).reshape(len(flags), -1)[y], X], y


FLAGS = [[1, 0, 0], [0, 0, 1, 1, 1], [0.1, 0.1, 0.7, 0.7, 5], [[1, 0], [0, 1], [0, 0], [0, 0]]]


@pytest.mark.parametrize("flags", FLAGS)
@pytest.mark.parametrize("form", ["plain", "mixed", "units", "offset", "float32", "weighted"])
def test_a_constant_within_classes_rules_out_classes_and_the_rest_decides(backend, flags, form):
    X, y = flagged_sample(flags)
    same = (X[:, None, :-2] == X[: len(flags), :-2]).all(axis=2)
    weights = 1 + np.arange(len(y)) % 3 * (form == "weighted")
    expected = lda(np.repeat(X[:, -2:], weights, axis=0), np.repeat(y, weights), X[:, -2:]) * same
    mixed = X @ np.random.default_rng(1).normal(size=(X.shape[1],) * 2)
    X = {
        "mixed": mixed,
        "units": X * np.logspace(-90, 90, X.shape[1]),
        "offset": mixed + 1e6,
        "float32": mixed.astype(np.float32),
    }.get(form, X)

    fit = pm.optimal_scoring(X, y, weights=weights * 1e20, n_components=None)

    got = pickle.loads(pickle.dumps(fit)).predict_proba(X)
    atol = 1e-4 if form == "float32" else 1e-7
    assert_allclose(got, expected / expected.sum(axis=1, keepdims=True), atol=atol)
    assert_array_equal(fit.predict(X), expected.argmax(axis=1))


@pytest.mark.parametrize("flags", FLAGS)
@pytest.mark.parametrize("noise", [1e-1, 1e-3, 1e-6, 1e-8])
def test_a_nearly_constant_column_agrees_with_lda(flags, noise):
    X, y = flagged_sample(flags)
    X[:, :-2] += noise * np.random.default_rng(2).normal(size=X[:, :-2].shape)

    fit = pm.optimal_scoring(X, y, n_components=None)

    assert_allclose(fit.predict_proba(X), lda(X, y, X), atol=1e-13 / noise)


@pytest.mark.parametrize("flags", FLAGS)
def test_new_values_of_the_constant_column_agree_with_a_small_ridge(flags):
    X, y = flagged_sample(flags)
    new = X + np.random.default_rng(3).normal(size=X.shape)

    fit = pm.optimal_scoring(X, y, n_components=None)

    assert_allclose(fit.predict_proba(new), lda(X, y, new, 1e-9), atol=1e-4)


def test_more_columns_than_rows_agree_with_a_small_ridge(backend):
    rng = np.random.default_rng(0)
    y, new = np.arange(20) % 4, rng.normal(size=(200, 40))
    X = rng.normal(size=(4, 40))[y] + rng.normal(size=(20, 40))

    fit = pm.optimal_scoring(X, y, n_components=None)

    assert_array_equal(fit.predict(X), y)
    assert_allclose(fit.predict_proba(new), lda(X, y, new, 1e-9), atol=1e-6)


def test_one_component_leaves_the_open_classes_to_their_sizes():
    X, y = flagged_sample([1, 0, 0])
    shares = np.bincount(y) * [0, 1, 1] / np.sum(y > 0)

    got = pm.optimal_scoring(X, y).predict_proba(X)

    assert_allclose(got, np.where(y[:, None] == 0, [1, 0, 0], shares), atol=1e-12)


@pytest.mark.parametrize("library", [np.array, pd.DataFrame, pl.DataFrame])
def test_float32_columns_are_collinear_at_their_own_precision(backend, library):
    X, y = flagged_sample([0, 0, 0])
    a, b = 8 + X[:, 1], X[:, 2]
    columns = {"a": a.astype("f4"), "b": b, "sum": (0.3 * a + b).astype("f4")}
    coarse = np.column_stack([*columns.values()]).astype("f4")

    fit = pm.optimal_scoring(coarse if library is np.array else library(columns), y)

    assert len(fit.unidentified) == 3
    assert_allclose(fit.scores, pm.optimal_scoring(np.c_[a, b], y).scores, rtol=1e-5)
    assert pm.optimal_scoring(coarse.astype(float), y).unidentified == ()
