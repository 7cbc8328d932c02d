import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given
from numpy.testing import assert_allclose, assert_array_equal
from scipy.interpolate import BSpline

import partialmin as pm
from panels import KINDS, panel
from support import dense_residuals, generators


def sparse_dummies(table):
    columns = [pm.Groups(labels).codes for labels in table.T]
    rows = np.arange(len(table))
    return scipy.sparse.hstack([scipy.sparse.coo_array((rows * 0 + 1, (rows, c))) for c in columns])


@given(rng=generators)
@pytest.mark.parametrize("kind", [np.array, scipy.sparse.csc_matrix, pd.DataFrame])
def test_any_rank_and_units_agree_with_lstsq(backend, kind, rng):
    n, k, rank = rng.integers(1, 40), rng.integers(1, 12), rng.integers(8)
    G = 1.0 * rng.integers(-3, 4, size=(n, rank)) @ rng.integers(-3, 4, size=(rank, k))
    Z, weights = rng.normal(size=(n, 3)), rng.uniform(0.1, 2, n) * (rng.random(n) > 0.1)
    projector = pm.Projector(kind(G * 10.0 ** rng.integers(-200, 200, k)), weights=weights)

    expected, used = dense_residuals(G, Z, weights), weights > 0

    assert_allclose(pm.demean(Z, projector)[used], expected[used], atol=1e-10)
    assert_allclose(pm.project(Z, projector)[used], (Z - expected)[used], atol=1e-10)
    assert projector.rank == np.linalg.matrix_rank(G[used])


def test_ill_conditioned_columns_are_kept(backend):
    t = np.linspace(0, 1, 5000)
    z, projector = np.sin(20 * t), pm.Projector(np.vander(t, 13))
    basis = np.polynomial.chebyshev.chebvander(2 * t - 1, 12)

    assert projector.rank == 13
    assert_allclose(pm.demean(z, projector), pm.demean(z, pm.Projector(basis)), atol=1e-7)


def test_a_trend_in_timestamps_keeps_its_digits(backend):
    seconds, z = np.arange(4096) / 4096, np.random.default_rng(0).normal(size=4096)
    ones = np.ones(4096)

    got = pm.demean(z, pm.Projector(np.c_[1.7e9 + seconds, 3 * ones]))

    assert_allclose(got, dense_residuals(np.c_[seconds, ones], z[:, None], ones)[:, 0], atol=1e-14)


@pytest.mark.parametrize("kind", KINDS)
def test_sparse_indicators_agree_with_fixed_effects(backend, kind):
    table, rng = panel(kind, 20_000), np.random.default_rng(0)
    Z, weights, G = rng.normal(size=(20_000, 3)), rng.uniform(1, 9, 20_000), sparse_dummies(table)
    G = G.multiply(10.0 ** rng.integers(-50, 50, G.shape[1]))
    projector, effects = pm.Projector(G, weights=weights), pm.FixedEffects(table, weights=weights)

    fit, expected = (
        pm.grouped_nnls(Z[:, :2], Z.sum(axis=1), block, cov="robust")
        for block in (projector, effects)
    )

    assert_allclose(pm.demean(Z, projector), pm.demean(Z, effects), atol=1e-7)
    assert_allclose(np.r_[fit.coef, fit.stderr], np.r_[expected.coef, expected.stderr], rtol=1e-8)
    assert_allclose(fit.predict(Z[:, :2], G), expected.predict(Z[:, :2], table), atol=1e-7)
    assert_array_equal(pm.demean(Z, pickle.loads(pickle.dumps(projector))), pm.demean(Z, projector))


@pytest.mark.slow
def test_a_large_spline_basis_with_a_dense_row_and_column_stays_sparse(backend):
    rng = np.random.default_rng(0)
    knots = np.r_[[0] * 3, np.linspace(0, 1, 20_000), [1] * 3]
    splines = BSpline.design_matrix(rng.random(200_000), knots, 3)
    G = scipy.sparse.hstack([splines, np.ones((200_000, 1))])
    G = scipy.sparse.vstack([G, rng.normal(size=(1, G.shape[1]))])
    z = rng.normal(size=200_001)

    tracemalloc.start()
    residuals = pm.demean(z, pm.Projector(G, maxiter=200))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert np.abs(G.T @ residuals).max() < 1e-7
    assert peak < 300e6


@pytest.mark.parametrize("level", [1e7, 1e9, 1e11])
def test_a_large_sparse_block_warns_of_columns_that_it_cannot_resolve(backend, level):
    rng = np.random.default_rng(0)
    G = sparse_dummies(rng.integers(500, size=(20_000, 1)))

    with pytest.warns((pm.AccuracyWarning, pm.ConvergenceWarning)):
        pm.demean(
            rng.normal(size=20_000),
            pm.Projector(scipy.sparse.hstack([G, level + rng.random((20_000, 1))])),
        )


def test_a_fit_has_a_coefficient_for_each_named_column(backend):
    G = pd.DataFrame({"one": 1.0, "time": np.arange(10.0, 16)})
    Z = pd.DataFrame({"x": [0, 1, 0, 0, 1, 1], "trend": 0.1 * G["time"] - 3})

    fit = pm.grouped_nnls(Z, 2 * Z["x"] + 5 - G["time"], pm.Projector(G))

    assert fit.unidentified == ("trend",)
    assert fit.labels.tolist() == ["one", "time"]
    assert_allclose(np.r_[fit.coef, fit.intercepts], [2, 0, 5, -1], atol=1e-13)
    for block in (G[["time", "one"]], pm.Projector(G[["time", "one"]]), G.to_numpy()):
        assert_allclose(fit.predict(Z, block), 2 * Z["x"] + 5 - G["time"])


@pytest.mark.parametrize("shape", [(0, 2), (3, 0), (3, 2)])
@pytest.mark.parametrize("kind", [np.array, scipy.sparse.csr_array])
def test_a_block_of_nothing_removes_nothing(backend, shape, kind):
    z = np.arange(shape[0])

    assert_array_equal(pm.demean(z, pm.Projector(kind(np.zeros(shape)))), z)


def test_a_nan_spoils_its_own_column(backend):
    got = pm.demean([[1, np.nan], [3, 1]], pm.Projector([1, 1]))

    assert_allclose(got, [[-1, np.nan], [1, np.nan]])


@pytest.mark.parametrize("kind", [np.array, scipy.sparse.coo_array])
def test_bad_input(backend, kind):
    with pytest.raises(ValueError, match=r"G\[1, 0\] = inf"):
        pm.Projector(kind([[1, 0], [np.inf, 1]]))
    with pytest.raises(TypeError, match="real numbers"):
        pm.Projector(kind([[1j]]))
    with pytest.raises(ValueError, match="covers 2 rows, but Z has 3"):
        pm.demean([1, 2, 3], pm.Projector(kind(np.eye(2))))
