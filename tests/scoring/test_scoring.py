"""Optimal scoring, against dense algebra on one-hot labels and against brute force."""

import itertools
import json
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.linalg
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import partialmin as pm
from public_data import anes96
from support import one_hot

SURVEY = json.loads((Path(__file__).parents[1] / "cases/anes96.json").read_text())


def sample(seed, n_classes=5, d=4, n=300, trend=1.0):
    rng = np.random.default_rng(seed)
    y = np.r_[np.arange(n_classes), rng.integers(n_classes, size=n - n_classes)]
    means = rng.normal(size=(n_classes, d)) + trend * np.outer(range(n_classes), rng.normal(size=d))
    return means[y] + rng.normal(size=(n, d)), y


def residual_form(X, y, weights=None, l2=0, fit_intercept=True):
    roots = np.ones((len(y), 1)) if weights is None else np.sqrt(weights)[:, None]
    d = X.shape[1]
    design = np.vstack(
        [np.c_[X, np.full(len(y), fit_intercept)] * roots, np.eye(d, d + 1) * l2**0.5]
    )
    targets = np.vstack([one_hot(y) * roots, np.zeros((d, len(np.unique(y))))])
    residuals = targets - design @ np.linalg.lstsq(design, targets)[0]
    return residuals.T @ residuals, np.sum(targets**2, axis=0)


def least_on(form, counts, members):
    basis = members @ scipy.linalg.null_space([counts @ members])
    values, vectors = scipy.linalg.eigh(basis.T @ form @ basis, basis.T * counts @ basis)
    return values[0], basis @ vectors[:, 0]


def brute_force(form, counts):
    found = []
    for cuts in itertools.product([0, 1], repeat=len(counts) - 1):
        if any(cuts):
            value, scores = least_on(form, counts, one_hot(np.cumsum([0, *cuts])))
            scores *= np.sign(scores[-1] - scores[0]) or 1
            found += [(value, scores)] if np.diff(scores).min() > -1e-12 else []
    return min(found, key=lambda pair: pair[0])


def check_fit(fit, X, y, weights=1.0):
    scores, weights = fit.scores[np.searchsorted(fit.classes, y)], weights * np.ones(len(y))
    assert_allclose(
        [weights @ scores / weights.sum() ** 0.5, weights @ scores**2], [0, 1], atol=1e-12
    )
    assert_allclose(weights @ (fit.predict_score(X) - scores) ** 2, fit.rss, atol=1e-11)
    assert fit.converged
    assert fit.kkt < 1e-12


@pytest.mark.parametrize("kind", ["free", "ordered"])
@pytest.mark.parametrize("case", SURVEY, ids=lambda case: case["y"])
def test_survey_scores(backend, case, kind):
    survey = anes96()

    fit = pm.optimal_scoring(survey[case["features"]], survey[case["y"]], ordered=kind == "ordered")

    for field, expected in case[kind].items():
        assert_allclose(getattr(fit, field), expected, rtol=1e-10, err_msg=field)


@pytest.mark.parametrize("case", SURVEY, ids=lambda case: case["y"])
def test_later_components_are_uncorrelated_and_ever_weaker(backend, case):
    X, y = anes96()[case["features"]], anes96()[case["y"]]

    fit = pm.optimal_scoring(X, y, n_components=len(case["r_squared"]))

    scores = one_hot(y) @ fit.scores
    assert_allclose(1 - fit.rss, case["r_squared"], rtol=1e-9)
    assert_allclose(scores.T @ scores, np.eye(len(fit.rss)), atol=1e-13)
    assert_allclose(np.sum((fit.predict_score(X) - scores) ** 2, axis=0), fit.rss)


@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize(("n", "d"), [(60, 1), (60, 9), (200, 17), (400, 140), (20, 30)])
@pytest.mark.parametrize(("l2", "fit_intercept"), [(0, True), (7, True), (0, False), (7, False)])
def test_options_agree_with_dense_algebra(backend, n, d, l2, fit_intercept, ordered):
    X, y = sample(d, 4, d, n, trend=0.3)
    weights = np.random.default_rng(0).uniform(0.1, 3, size=n)
    options = {"weights": weights, "l2": l2, "fit_intercept": fit_intercept}
    form, counts = residual_form(X + 2, y, **options)

    fit = pm.optimal_scoring(X + 2, y, ordered=ordered, **options)

    least = (brute_force(form, counts) if ordered else least_on(form, counts, np.eye(4)))[0]
    check_fit(fit, X + 2, y, weights)
    assert_allclose(fit.rss + l2 * fit.coef @ fit.coef, least, atol=1e-12)


@pytest.mark.parametrize("seed", range(120))
def test_ordered_scores_equal_those_of_brute_force(seed):
    X, y = sample(seed, 2 + seed % 7, 1 + seed % 5, trend=[0, 0, 0.3, -1][seed % 4])
    least, scores = brute_force(*residual_form(X, y))

    fit = pm.optimal_scoring(X, y, ordered=True)

    check_fit(fit, X, y)
    assert np.diff(fit.scores).min() >= 0
    assert_allclose(fit.rss, least, atol=1e-12)
    assert_allclose(fit.scores, scores, atol=1e-9)


@pytest.mark.parametrize("seed", range(30))
def test_the_search_is_exact_without_a_good_start(seed, monkeypatch):
    monkeypatch.setattr("partialmin._scoring._ordered._MOST_STARTS", 0)
    X, y = sample(seed, 8, 1 + seed % 5, trend=0)

    fit = pm.optimal_scoring(X, y, ordered=True)

    assert_allclose(fit.rss, brute_force(*residual_form(X, y))[0], atol=1e-12)


@pytest.mark.parametrize("n_classes", range(3, 9))
@pytest.mark.parametrize("turns", [1, 2, 3])
def test_tied_eigenvalues(n_classes, turns):
    angles = 2 * np.pi * turns * np.arange(n_classes) / n_classes
    cross = np.r_[np.eye(2), -np.eye(2)]
    X = (np.c_[np.cos(angles), np.sin(angles)][:, None] + cross).reshape(-1, 2)
    y = np.repeat(range(n_classes), 4)

    fit = pm.optimal_scoring(X, y, ordered=True)

    check_fit(fit, X, y)
    assert_allclose(fit.rss, brute_force(*residual_form(X, y))[0], atol=1e-12)


def test_free_scores_are_the_discriminants(backend):
    X, y = sample(0, trend=0.2)
    lda = LinearDiscriminantAnalysis().fit(X, y)

    fit = pm.optimal_scoring(X, y, n_components=4)

    correlations = np.corrcoef(pm.group_means(lda.transform(X), y).T, fit.scores.T)
    assert_allclose(np.abs(np.diag(correlations, 4)), 1)
    assert np.mean(fit.predict(X) == lda.predict(X)) > 0.99  # It divides by n - K, not by n.


@pytest.mark.parametrize("n_classes", [16, 70])
@pytest.mark.slow
def test_a_search_cut_short_bounds_its_gap(n_classes):
    X, y = sample(3, n_classes, 12, 2000, trend=0)

    with pytest.warns(pm.ConvergenceWarning, match="above its minimum"):
        short = pm.optimal_scoring(X, y, ordered=True, maxiter=10 if n_classes == 16 else 4000)

    assert short.status is pm.Status.ITERATION_LIMIT
    assert np.diff(short.scores).min() >= 0
    if n_classes == 16:
        least = pm.optimal_scoring(X, y, ordered=True).rss
        assert short.rss - short.gap - 1e-12 <= least <= short.rss + 1e-12
    assert pm.optimal_scoring(X, y).rss - 1e-12 <= short.rss - short.gap < short.rss


@pytest.mark.parametrize("units", [[1e-200, 1, 1e200, 1e5], [1e-6, 1e6, 1, 1]])
@pytest.mark.parametrize("weight", [1, 1e-250, 1e250])
def test_units_change_only_the_coefficients(backend, units, weight):
    X, y = sample(1)
    plain = pm.optimal_scoring(X, y)
    units = np.array(units) ** (1 if weight == 1 else 0.1)

    fit = pm.optimal_scoring(X * units, y, weights=np.full(len(y), weight))

    assert_allclose(fit.scores * weight**0.5, plain.scores, rtol=1e-11)
    assert_allclose(fit.coef * units * weight**0.5, plain.coef, rtol=1e-10)
    assert_array_equal(fit.predict(X * units), plain.predict(X))


def test_timestamps_and_near_collinearity_keep_their_digits(backend):
    X, y = sample(2)
    X = np.round(X * 2**10) / 2**10
    awkward = np.c_[X[:, 0] + 1.7e9, X[:, 1], X[:, 1] + X[:, 2] / 2**22, X[:, 3]]

    assert_allclose(pm.optimal_scoring(awkward, y).scores, pm.optimal_scoring(X, y).scores, 1e-7)


def test_collinear_and_constant_features_change_nothing(backend):
    X, y = sample(4)
    frame = pd.DataFrame(X, columns=list("abcd")).assign(one=0.1, mix=X[:, 0] - X[:, 1] / 3 + 1e6)

    fit = pm.optimal_scoring(frame, y)

    assert fit.unidentified == ("a", "b", "one", "mix")
    assert fit.coef[4] == 0
    assert_allclose(fit.scores, pm.optimal_scoring(X, y).scores, rtol=1e-8)
    assert_allclose(fit.predict_score(frame.iloc[:, ::-1]), fit.predict_score(frame))
    assert "not identified" in fit.summary()


@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize(("X", "rss"), [(np.ones((6, 2)), 1), (np.eye(6, 9), 0)])
def test_scores_that_all_fit_alike_are_equally_spaced(backend, X, rss, ordered):
    y = [0, 0, 1, 1, 2, 2]

    fit = pm.optimal_scoring(X, y, ordered=ordered)

    assert_allclose([*fit.scores, fit.rss], [-0.5, 0, 0.5, rss], atol=1e-14)
    assert rss == 1 or list(fit.predict(X)) == y


def test_every_way_to_state_an_order_agrees(backend):
    import polars as pl

    X, y = sample(5, 3)
    order = ["low", "mid", "high"]
    words = np.array(order)[y]
    expected = pm.optimal_scoring(X, y, ordered=True)

    for labels, classes in [
        (words, order),
        (pd.Categorical(words, ["none", *order], ordered=True), None),
        (pd.Series(words, dtype="category"), order),
        (pl.Series(words, dtype=pl.Enum(order)), None),
    ]:
        fit = pm.optimal_scoring(X, labels, ordered=True, classes=classes)
        assert list(fit.classes) == order
        assert_allclose(fit.scores, expected.scores)
        assert list(fit.predict(X)) == [order[at] for at in expected.predict(X)]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"y": list("abcabc"), "ordered": True}, "classes="),
        ({"y": pd.Categorical(list("abcabc")), "ordered": True}, "ordered categorical"),
        ({"y": [7] * 6}, "only one class, 7"),
        ({"y": [0, 1]}, "one label per row"),
        ({"y": [0, 1, 2, 0, 1, None]}, "y has a missing"),
        ({"classes": [0, 1, 2, 3]}, "class 3 has no rows"),
        ({"classes": [0, 1]}, "label 2, which is not in classes"),
        ({"classes": [0, 1, 2, 1]}, "1 is repeated"),
        ({"weights": [1, 0, 1, 1, 0, 1]}, "class 1 has no rows, or none whose weight"),
        ({"weights": [1, -1, 1, 1, 1, 1]}, "weights must be finite and non-negative"),
        ({"n_components": 2}, "at most 1, .* X has rank 1"),
        ({"n_components": 2, "ordered": True}, "requires n_components=1"),
        ({"X": [0, 1, 2, 3, 4, np.nan]}, r"X\[5, 0\] = nan"),
        ({"X": np.zeros((6, 0))}, "at least one column"),
        ({"X": [], "y": []}, "no rows"),
    ],
)
def test_bad_input_is_explained(backend, changes, message):
    with pytest.raises(ValueError, match=message):
        pm.optimal_scoring(**{"X": np.arange(6.0), "y": [0, 1, 2] * 2} | changes)


@pytest.mark.parametrize("noise", [3, 1e-3])
@pytest.mark.parametrize("n_classes", [4, 5, 6, 7, 300])
def test_more_classes_than_features_give_the_discriminants(backend, n_classes, noise):
    rng = np.random.default_rng(n_classes)
    y = np.r_[np.arange(n_classes), rng.integers(n_classes, size=2000)]
    X = rng.normal(size=(n_classes, 3))[y] + noise * rng.normal(size=(len(y), 3))
    counts, centred = np.bincount(y), X - X.mean(axis=0)
    means = pm.group_means(centred, y)
    within = centred - means[y]
    shares, directions = scipy.linalg.eigh(within.T @ within, centred.T @ centred)
    wanted = means @ directions

    fit = pm.optimal_scoring(np.c_[X, X[:, 0] - X[:, 1]], y, n_components=None)

    assert_allclose(fit.rss, shares, rtol=1e-7)
    assert_allclose(np.abs(counts @ (fit.scores * wanted)), np.sqrt(counts @ wanted**2))


def test_many_classes_that_all_fit_alike_are_equally_spaced(backend):
    fit = pm.optimal_scoring(np.tile([[1, 2], [-1, -2]], (200, 1)), np.arange(400) // 2)

    assert_allclose(np.diff(fit.scores), np.ptp(fit.scores) / 199)


def test_free_scores_take_no_square_of_the_classes():
    X, y = np.random.default_rng(0).normal(size=(8000, 4)), np.arange(8000) % 4000
    pm.optimal_scoring(X[:20], y[:20] % 2)  # Its imports do not count.
    tracemalloc.start()

    pm.optimal_scoring(X, y, n_components=None)

    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4000**2 / 2
