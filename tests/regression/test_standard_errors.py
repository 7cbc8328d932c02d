import pickle

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from numpy.testing import assert_allclose, assert_array_equal

import partialmin as pm
from public_data import ames, empl_uk
from support import dummies, generators, small_design

# From exact least squares on the dummies: bounded, then free with its classical errors.
EMPL_UK = {
    False: (
        [0, 0.5478458839827661, 0.20643880737168924, 14.816582532356453, 1.55040975573582],
        [-0.29687671089462025, 0.5475597817794936, 0.26482487266209703],
        [0.055347347418327045, 0.02177327662508116, 0.08199884874499082],
    ),
    True: (
        [0, 0.46643533267461373, 0.5057066563568454, 80.5654367939241, 1.542525587263996],
        [-0.10911642126753504, 0.46777475546689967, 0.5121270235324367],
        [0.051137952354266276, 0.023643302770667313, 0.06430249085433414],
    ),
}


def statsmodels_errors(Z, p, G, weights, cov, clusters=None, counted=None):
    """On an orthonormal basis of G. `counted` is the rank that clustered errors charge for it."""
    used = weights > 0
    basis = np.linalg.svd(G[used], full_matrices=False)[0][:, : np.linalg.matrix_rank(G[used])]
    model = sm.WLS(p[used], np.c_[Z[used], basis], weights[used])
    if cov != "cluster":
        return model.fit(cov_type="HC1" if cov == "robust" else "nonrobust").bse[: Z.shape[1]]
    fit = model.fit(cov_type="cluster", cov_kwds={"groups": pm.Groups(clusters[used]).codes})
    dof = fit.df_resid if counted is None else used.sum() - Z.shape[1] - counted
    return fit.bse[: Z.shape[1]] * np.sqrt(fit.df_resid / dof)


@pytest.mark.parametrize("weighted", [False, True])
def test_uk_employment(backend, weighted):
    Z, p, table = empl_uk()
    effects = pm.FixedEffects(table, weights=np.exp(p) if weighted else None)

    bounded = pm.grouped_nnls(Z, p, effects)
    free = pm.grouped_nnls(Z, p, effects, lower=None, cov="classical")

    got = (np.r_[bounded.coef, bounded.rss, bounded.predict(Z, table)[0]], free.coef, free.stderr)
    assert_allclose(np.concatenate(got), np.concatenate(EMPL_UK[weighted]), rtol=1e-10)
    assert (free.residual_dof, free.dof_is_exact) == (880, True)
    assert bounded.stderr is bounded.residual_dof is None


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("cov", "by", "counted"),
    [("robust", None, None), ("cluster", "firm", 9), ("cluster", "year", 140)],
)
@pytest.mark.slow
def test_uk_employment_against_statsmodels(backend, weighted, cov, by, counted):
    Z, p, table = empl_uk()
    weights, clusters = np.exp(p.to_numpy() * weighted), by and table[by].to_numpy()

    fit = pm.grouped_nnls(Z, p, table, weights=weights, cov=cov, clusters=clusters)

    arrays = (Z.to_numpy()[:, 1:], p.to_numpy(), dummies(table.to_numpy()), weights)
    assert_allclose(fit.stderr, [np.nan, *statsmodels_errors(*arrays, cov, clusters, counted)])
    assert_allclose(np.diag(fit.covariance), fit.stderr**2)
    assert "held at its lower bound, so it has no standard error" in fit.summary()
    assert pickle.loads(pickle.dumps(fit)).summary() == fit.summary()


def test_one_factor_keeps_its_fit_and_gains_errors(backend):
    plain = pm.grouped_nnls(*ames(), lower=None)

    fit = pm.grouped_nnls(*ames(), lower=None, cov="classical")

    assert_array_equal(np.r_[fit.coef, fit.intercepts], np.r_[plain.coef, plain.intercepts])
    assert_allclose(fit.stderr[:3], [3.182965293128594, 2.0551736983208095, 0.09342047626373806])
    assert fit.residual_dof == 2890


@given(rng=generators)
@pytest.mark.parametrize("cov", ["classical", "robust", "cluster"])
@pytest.mark.slow
def test_nested_and_disconnected_designs(backend, cov, rng):
    table, weights = small_design(rng, least=300)
    Z, p = rng.normal(size=(len(table), 2)), rng.normal(size=len(table))
    clusters = rng.integers(30, size=len(table)) if cov == "cluster" else None

    fit = pm.grouped_nnls(Z, p, table, weights=weights, lower=None, cov=cov, clusters=clusters)

    assert_allclose(fit.stderr, statsmodels_errors(Z, p, dummies(table), weights, cov, clusters))


def test_groups_nested_in_the_clusters_count_as_one_constant(backend):
    rng = np.random.default_rng(0)
    Z, p, groups = rng.normal(size=(200, 2)), rng.normal(size=200), rng.integers(40, size=200)

    fit = pm.grouped_nnls(Z, p, groups, lower=None, cov="cluster", clusters=groups // 4)

    G, ones = dummies(groups[:, None]), np.ones(200)
    assert_allclose(fit.stderr, statsmodels_errors(Z, p, G, ones, "cluster", groups // 4, 1))


@pytest.mark.parametrize("cov", ["classical", "robust"])
@pytest.mark.parametrize(
    ("unit", "target", "weight"),
    [(1e-200, 1, 1), (1e200, 1e180, 1), (1, 1, 1e-250), (1e9, 1e-9, 1e250)],
)
def test_errors_follow_the_units(backend, cov, unit, target, weight):
    Z, p, table = empl_uk()
    plain, weights = pm.grouped_nnls(Z, p, table, cov=cov), np.full(len(p), weight)

    fit = pm.grouped_nnls(Z * [1, unit, 1], p * target, table, weights=weights, cov=cov)

    assert_allclose(fit.stderr * [1, unit, 1] / target, plain.stderr, rtol=1e-9)


def test_a_penalised_fit_gets_the_sandwich_of_its_own_estimator(backend):
    Z, p, table = empl_uk()
    gram = (centred := pm.demean(Z.to_numpy(), table)).T @ centred
    bread = np.linalg.inv(gram + 3 * np.eye(3))

    fit = pm.grouped_nnls(Z, p, table, lower=None, l2=3, cov="classical")

    assert_allclose(fit.covariance, bread @ gram @ bread * fit.rss / 880)


def test_without_degrees_of_freedom_there_are_no_errors(backend):
    fit = pm.grouped_nnls([1, 2, 5], [1, 3, 4], [0, 0, 1], cov="classical")

    assert np.isnan(fit.stderr).all()
    assert "0 residual degrees of freedom, so there are none" in fit.summary()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cov": "HC1"}, "cov must be 'classical', 'robust' or 'cluster'"),
        ({"cov": "cluster"}, "needs clusters"),
        ({"clusters": [0, 1, 0, 1]}, "only with cov='cluster'"),
        ({"cov": "cluster", "clusters": [0, 1]}, "clusters covers 2 rows"),
        ({"cov": "cluster", "clusters": [0, 0, 0, 0]}, "at least 2"),
        ({"cov": "cluster", "clusters": [0, 1, None, 0]}, "clusters has a missing"),
    ],
)
def test_bad_input(backend, options, message):
    with pytest.raises(ValueError, match=message):
        pm.grouped_nnls([1, 2, 3, 5], [1, 3, 2, 5], [0, 0, 1, 1], **options)
