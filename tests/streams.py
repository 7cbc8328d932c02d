"""Rows for streams, and the fresh fit that a stream must equal."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

import partialmin as pm


def sample_rows(n, d=3, n_groups=5, seed=0):
    rng = np.random.default_rng(seed)
    Z, groups = rng.normal(size=(n, d)), rng.integers(n_groups, size=n)
    return Z, Z @ np.cos(np.arange(d) * 2.5) + groups + rng.normal(size=n), groups


def irregular_times(n):
    """Whole numbers that repeat and skip, 2.4 apart on average."""
    return np.cumsum(np.resize([1, 0, 3, 1, 0, 0, 12], n))


def filled(Z, p, groups, weights=None, time=None, **options):
    stream = pm.StreamingGroupedNNLS(Z.shape[1], **options)
    stream.add(Z, p, groups, weights=weights, time=time)
    return stream


def assert_matches_fresh_fit(stream, Z, p, groups, tolerance=1e-10, **options):
    fit, fresh = stream.solve(), pm.grouped_nnls(Z, p, groups, **options)
    assert fit.converged
    assert_array_equal(fit.labels, fresh.labels)
    assert fit.unidentified == fresh.unidentified
    assert_allclose(fit.rss, fresh.rss, rtol=tolerance, atol=1e-20 * np.sum(np.square(p)))
    if not fresh.unidentified:
        size = np.abs(Z).max() * np.abs(fresh.coef).max() + np.abs(p).max()
        assert_allclose(fit.coef, fresh.coef, atol=tolerance * np.abs(fresh.coef).max())
        assert_allclose(fit.intercepts, fresh.intercepts, atol=tolerance * size)
    return fit


def one_outlier(Z, p, w, at):
    Z[at, 0] *= 1e12


def a_mild_outlier(Z, p, w, at):
    p[at] += 300


def a_fading_burst(Z, p, w, at):
    Z[at : at + 4, 1] *= [1e40, 1e25, 1e12, 1e5]


def outliers_at_every_distance(Z, p, w, at):
    for size, distance in enumerate([0, 1, 5, 12, 26, 41, 58, 90]):
        Z[at + distance, size % 3] *= 10.0 ** (60 - 7 * size)


def a_calmer_regime(Z, p, w, at):
    Z[:at, 2] *= 1e7


def a_steady_decline(Z, p, w, at):
    Z[:, 2] *= np.geomspace(1e30, 1, len(Z))


def an_outlier_among_weights(Z, p, w, at):
    w[:] = np.resize([0, 1, 0.01, 30, 1], len(w))
    w[at], p[at] = 2, 1e15


def heavy_weights(Z, p, w, at):
    w[at : at + 30] = 1e14


EVENTS = [
    one_outlier,
    a_mild_outlier,
    a_fading_burst,
    outliers_at_every_distance,
    a_calmer_regime,
    a_steady_decline,
    an_outlier_among_weights,
    heavy_weights,
]


def history(event, window, n_groups):
    Z, p, groups = sample_rows(window + 160, n_groups=n_groups)
    weights = np.ones(len(p))
    event(Z, p, weights, 40)
    return Z, p, groups, weights
