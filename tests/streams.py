"""Rows for streams, and the fresh fit that a stream must equal."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

import partialmin as pm


def sample_rows(n, d=3, n_groups=5, seed=0):
    rng = np.random.default_rng(seed)
    Z, groups = rng.normal(size=(n, d)), rng.integers(n_groups, size=n)
    return Z, Z @ np.cos(np.arange(d) * 2.5) + groups + rng.normal(size=n), groups


def filled(Z, p, groups, weights=None, **options):
    stream = pm.StreamingGroupedNNLS(Z.shape[1], **options)
    stream.add(Z, p, groups, weights=weights)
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
