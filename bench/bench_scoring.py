"""Optimal scoring."""

import time

import numpy as np
import pytest
import scipy.linalg
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import partialmin as pm
from racing import format_time, time_in_turns


def labelled(n, d, n_classes, trend=0.3, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.integers(n_classes, size=n)
    means = 0.3 * rng.normal(size=(n_classes, d))
    means[:, 0] += trend * np.arange(n_classes)
    return rng.normal(size=(n, d)) + means[y], y


def normalised(scores, counts):
    scores = scores - np.average(scores, weights=counts)
    return scores / np.sqrt(counts @ scores**2) * np.sign(scores[-1] - scores[0])


def by_lstsq(X, y):
    counts = np.bincount(y)
    centred, indicators = X - X.mean(axis=0), np.eye(len(counts))[y]
    explained = indicators.T @ centred @ np.linalg.lstsq(centred, indicators)[0]
    return normalised(scipy.linalg.eigh(explained, np.diag(counts))[1][:, -1], counts)


def by_lda(X, y):
    lda = LinearDiscriminantAnalysis(solver="eigen").fit(X, y)
    return normalised(lda.means_ @ lda.scalings_[:, 0], lda.priors_ * len(y))


@pytest.mark.parametrize(("variant", "d"), [("", 16), ("5 features", 5), ("Fortran", 16)])
def test_scoring(race, variant, d):
    X, y = labelled(10**6, d, 5)
    X = np.asfortranarray(X) if variant == "Fortran" else X
    peers = {"NumPy lstsq": lambda: by_lstsq(X, y), "scikit-learn LDA": lambda: by_lda(X, y)}
    name, ours = f"scoring {variant}", lambda: pm.optimal_scoring(X, y).scores
    race(name, ours, peers, target=None if variant else 20, threaded=True)


@pytest.mark.parametrize("n_classes", [100, 1500])
def test_many_classes(note, n_classes):
    X, y = labelled(30_000, 16, n_classes, trend=0)
    (seconds,) = time_in_turns({"ours": lambda: pm.optimal_scoring(X, y)}).values()
    note(f"Free scores of {n_classes:,} classes, 30,000 x 16", format_time(seconds))


@pytest.mark.parametrize("n_classes", [11, 20])
@pytest.mark.parametrize(("kind", "trend"), [("a trend", 0.1), ("no trend", 0)])
def test_ordered_scores(note, n_classes, kind, trend):
    times = []
    for seed in range(5):
        X, y = labelled(2000, 16, n_classes, trend, seed)
        start = time.perf_counter()
        assert pm.optimal_scoring(X, y, ordered=True).converged
        times.append(time.perf_counter() - start)
    figure = f"{format_time(np.median(times))}, {format_time(max(times))}"
    note(f"Ordered scores of {n_classes} classes with {kind}: median and worst of 5", figure)
