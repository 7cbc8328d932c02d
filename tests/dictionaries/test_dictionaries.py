"""PCA against the SVD, and orthogonal NMF against planted atoms."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import partialmin as pm
from support import FLOATS


def with_spectrum(values, n, d):
    rng = np.random.default_rng(0)
    left, right = (np.linalg.qr(rng.normal(size=(size, len(values))))[0] for size in (n, d))
    return left * values @ right.T, right


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("center", [True, False])
@pytest.mark.parametrize(
    ("n", "d", "k"), [(50, 1, 1), (5000, 17, 4), (9, 9, 8), (12, 40, 5), (3000, 130, 3)]
)
def test_pca_agrees_with_the_svd(backend, n, d, k, center, dtype):
    A = (3 + np.random.default_rng(d).normal(size=(n, d)) * np.linspace(1, 3, d)).astype(dtype)
    centred = A - center * A.mean(axis=0, dtype=float)
    _, values, right = np.linalg.svd(centred, full_matrices=False)

    fit = pm.pca(A, k, center=center)

    signs = np.sign(right[range(k), np.abs(right[:k]).argmax(axis=1)])
    assert_allclose(fit.basis, right[:k].T * signs, atol=1e-10)
    assert_allclose(fit.singular_values, values[:k], rtol=1e-11)
    assert_allclose(fit.explained_variance_ratio, values[:k] ** 2 / (values @ values), rtol=1e-11)
    assert_allclose(fit.codes, centred @ fit.basis, atol=1e-11)
    assert_allclose(fit.rss, np.sum(values[k:] ** 2), rtol=1e-10, atol=1e-20)
    assert_allclose(np.sum((fit.inverse_transform(fit.transform(A)) - A) ** 2), fit.rss, atol=1e-20)


@pytest.mark.parametrize(("n", "d"), [(300, 6), (6, 300), (400, 140)])
def test_weak_components_and_small_residuals_keep_their_digits(backend, n, d):
    values = 10.0 ** -np.arange(0, 12, 2)
    A, right = with_spectrum(values, n, d)

    fit = pm.pca(A, 5, center=False)

    assert_allclose(fit.singular_values, values[:5], rtol=1e-6)
    assert_allclose(np.abs(fit.basis.T @ right[:, :5]), np.eye(5), atol=1e-6)
    assert_allclose(fit.rss, 1e-20, rtol=1e-4)


@pytest.mark.parametrize(("n", "d"), [(500, 5), (5, 50), (300, 140)])
def test_a_large_mean_costs_no_digits(backend, n, d):
    A = np.round(np.random.default_rng(0).normal(size=(n, d)) * 256) / 256

    near, far = pm.pca(A, 3), pm.pca(A + 2.0**42, 3)

    assert_allclose(far.basis, near.basis, atol=1e-11)
    assert_allclose(far.codes, near.codes, atol=1e-11)


@pytest.mark.parametrize("unit", [1e-200, 1e200])
@pytest.mark.parametrize("shape", [(30, 4), (4, 30)])
@pytest.mark.parametrize("learn", [pm.pca, lambda A, k: pm.orthogonal_nmf(A, k, rng=0)])
def test_extreme_units_give_the_same_atoms(backend, learn, shape, unit):
    A = np.random.default_rng(0).random(shape)

    plain, fit = learn(A, 2), learn(A * unit, 2)

    assert_allclose(fit.basis, plain.basis, atol=1e-12)
    assert_allclose(fit.codes / unit, plain.codes, atol=1e-12)


@pytest.mark.parametrize("rank", [0, 1])
@pytest.mark.parametrize("shape", [(8, 4), (4, 8)])
@pytest.mark.parametrize("learn", [pm.pca, pm.orthogonal_nmf])
def test_atoms_beyond_the_rank_are_still_orthonormal(backend, learn, shape, rank):
    A = rank * np.outer(*map(np.arange, shape))

    fit = learn(A, 4)

    assert_allclose(fit.basis.T @ fit.basis, np.eye(4), atol=1e-14)
    assert_allclose(fit.inverse_transform(fit.codes), A, atol=1e-12)
    assert 0 <= fit.rss < 1e-24


@pytest.mark.parametrize("n", [15, 400])
@pytest.mark.parametrize("seed", range(3))
def test_a_planted_partition_is_recovered(backend, n, seed):
    rng = np.random.default_rng(seed)
    planted = rng.permutation(np.arange(30) % 5)
    A = rng.exponential(size=(n, 5))[:, planted] * rng.uniform(0.5, 2, size=30)

    fit = pm.orthogonal_nmf(A + 0.02 * rng.random(A.shape), 5, rng=seed)

    assert_array_equal(fit.assignments[:, None] == fit.assignments, planted[:, None] == planted)


@pytest.mark.parametrize("seed", range(40))
def test_atoms_are_feasible_and_the_objective_never_rises(seed):
    rng = np.random.default_rng(seed)
    n, d = rng.integers(1, 30, size=2)
    k = rng.integers(1, d + 1)
    A = (rng.normal(size=(n, d)) if seed % 2 else rng.random((n, d))) * (rng.random(d) < 0.9)

    fit = pm.orthogonal_nmf(A, k, n_init=2, rng=seed)

    assert fit.converged
    assert fit.basis.min() >= 0
    assert np.count_nonzero(fit.basis, axis=1).max() == 1
    assert_allclose(np.linalg.norm(fit.basis, axis=0), 1, rtol=1e-15)
    assert_allclose(fit.codes, A @ fit.basis, atol=1e-14)
    assert_allclose(fit.rss, np.sum((A - fit.codes @ fit.basis.T) ** 2), rtol=1e-9, atol=1e-24)
    assert (np.diff(fit.history) <= 0).all()
    assert fit.history[-1] == fit.rss
    assert_array_equal(pm.orthogonal_nmf(A, k, n_init=2, rng=seed).basis, fit.basis)


def test_a_run_cut_short_warns():
    with pytest.warns(pm.ConvergenceWarning, match="limit of 1 iterations"):
        pm.orthogonal_nmf(np.random.default_rng(0).random((50, 20)), 3, maxiter=1, rng=0)


@pytest.mark.parametrize("learn", [pm.pca, pm.orthogonal_nmf])
def test_columns_are_matched_by_name(learn):
    frame = pd.DataFrame(np.random.default_rng(0).random((9, 3)), columns=list("abc"))

    fit = learn(frame, 2)

    assert_allclose(fit.transform(frame[list("cab")]), fit.codes)
    assert fit.transform(frame[:0]).shape == (0, 2)
    with pytest.raises(ValueError, match="lacks"):
        fit.transform(frame[list("ab")])
    with pytest.raises(ValueError, match="one column per atom"):
        fit.inverse_transform(frame)


@pytest.mark.parametrize("learn", [pm.pca, pm.orthogonal_nmf])
@pytest.mark.parametrize(
    ("A", "k", "message"),
    [
        (np.ones((5, 3)), 4, "k must be at most 3"),
        (np.ones((5, 3)), 0, "k must be at least 1"),
        (np.ones((0, 3)), 1, "at least one row"),
        (np.ones(3), 1, "A must be 2-D"),
        ([[1, 2], [3, np.nan]], 1, r"A\[1, 1\] = nan"),
        ([[1, 2, np.inf]], 1, r"A\[0, 2\] = inf"),
    ],
)
def test_bad_input_is_explained(backend, learn, A, k, message):
    with pytest.raises(ValueError, match=message):
        learn(A, k)
