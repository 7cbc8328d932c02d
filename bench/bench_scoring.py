"""Optimal scoring, PCA and coordinate descent."""

import time
import warnings

import numpy as np
import pytest
import scipy.linalg
from sklearn.decomposition import PCA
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
    race(name, ours, peers, target=None if variant else 10, threaded=True)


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


@pytest.mark.parametrize(("variant", "d"), [("", 32), ("8 features", 8), ("Fortran", 32)])
def test_pca(race, variant, d):
    A = np.random.default_rng(0).normal(size=(10**6, d)) * np.linspace(1, 3, d)
    A = np.asfortranarray(A) if variant == "Fortran" else A
    peers = {"scikit-learn": lambda: PCA(4, svd_solver="covariance_eigh").fit_transform(A)}
    race(f"pca {variant}", lambda: pm.pca(A, 4).codes, peers, target=None if variant else 1)


@pytest.mark.parametrize("k", [32, 256, 1024])
@pytest.mark.parametrize("correlation", [0, 0.9])
def test_coordinate_descent(note, k, correlation):
    rng = np.random.default_rng(0)
    A = rng.normal(size=(4 * k, k)) * (1 - correlation) ** 0.5
    A += rng.normal(size=(4 * k, 1)) * correlation**0.5
    H, c = A.T @ A, (A @ rng.normal(1 / k**0.5, size=k) + rng.normal(size=4 * k)) @ A

    def descend(rule, check):
        return lambda: pm.optimize.coordinate_descent(H, c, rule=rule, check_convex=check).x

    calls = [descend("cyclic", True), descend("cyclic", False), descend("greedy", False)]
    calls.insert(0, lambda: pm.nnls_gram(H, c).x)
    with warnings.catch_warnings(action="ignore"):
        errors = [np.abs(call() - calls[0]()).max() for call in calls]
        times = time_in_turns(dict(enumerate(calls))).values()
    note(
        f"{k} variables, correlation {correlation}: nnls_gram, cyclic, unchecked, greedy unchecked",
        ", ".join(
            format_time(time) + " (not converged)" * bool(error > 1e-6)
            for time, error in zip(times, errors, strict=True)
        ),
    )
