import pickle

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from numpy.testing import assert_allclose, assert_array_equal

import partialmin as pm
from public_data import ames, empl_uk
from support import FLOATS, dummies, generators, on_reference, small_design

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


def panel(rows, columns, seed=0):
    rng = np.random.default_rng(seed)
    Z, groups = rng.normal(size=(rows, columns)), rng.integers(23, size=rows)
    p = Z.sum(axis=1) + groups + rng.normal(size=rows) * (1 + Z[:, 0] ** 2)
    return Z, p, groups, rng.uniform(size=rows) * (rng.random(rows) > 0.1)


def error_options(groups):
    crossed = np.arange(len(groups)) % 17
    clustered = [{"cov": "cluster", "clusters": by} for by in (groups, groups // 2, crossed)]
    return [{"cov": "classical"}, {"cov": "robust"}, *clustered]


@pytest.mark.parametrize("columns", [1, 2, 3, 5, 8, 9, 16, 17, 25])
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("order", "CF")
def test_the_pass_over_the_rows_matches_the_reference(isa, columns, dtype, order):
    Z, p, groups, weights = panel(301, columns)
    Z = np.asarray(Z, dtype, order=order)
    for options in error_options(groups)[1:5:3]:
        for w in (None, weights):
            arguments = {"lower": None, "weights": w, **options}
            got = pm.grouped_nnls(Z, p, groups, **arguments).covariance
            expected = on_reference(pm.grouped_nnls, Z, p, groups, **arguments).covariance
            assert_allclose(got, expected, atol=1e-11 * expected.max())


@pytest.mark.parametrize("kind", ["plain", "timestamps", "absorbed", "collinear", "tiny"])
def test_one_factor_has_the_errors_of_a_table_with_one_column(backend, kind):
    Z, p, groups, weights = panel(400, 3)
    Z[:, 1] = {
        "plain": Z[:, 1],
        "timestamps": 1.7e9 + 1e6 * groups + Z[:, 1],
        "absorbed": groups / 7,
        "collinear": Z[:, 0] + 1e-7 * Z[:, 1],
        "tiny": 1e-170 * Z[:, 1],
    }[kind]
    for options in error_options(groups):
        for w in (None, weights):
            one, table = (
                pm.grouped_nnls(Z, p, by, lower=None, weights=w, **options)
                for by in (groups, groups[:, None])
            )
            assert_allclose(one.stderr, table.stderr, rtol=1e-6 if kind == "collinear" else 1e-10)
            assert one.summary().splitlines()[2] == table.summary().splitlines()[2]


@pytest.mark.parametrize("gap", [1e-1, 1e-2, 1e-3, 1e-7])
def test_robust_errors_survive_nearly_equal_columns(backend, gap):
    """Mixing two columns leaves the third's error alone. Squared scores serve down to 1e-2."""
    Z, p, groups, _ = panel(400, 3)
    mixed = Z @ [[1, 1, 0], [0, gap, 0], [0, 0, 1]]
    plain, got = (
        pm.grouped_nnls(z, p, groups, lower=None, cov="robust").stderr for z in (Z, mixed)
    )
    assert_allclose(got[1:] * [gap, 1], plain[1:], rtol=1e-10 + 1e-14 / gap)


@pytest.mark.parametrize("n_groups", [1900, 2100])
@pytest.mark.parametrize("per_cluster", [1, 7])
def test_many_groups_nested_in_the_clusters(backend, n_groups, per_cluster):
    """From 2,000 groups on, the scores are summed without the groups' means of the features."""
    rng = np.random.default_rng(0)
    groups, weights = rng.permutation(5 * n_groups) % n_groups, rng.uniform(size=5 * n_groups)
    Z = 50 + rng.normal(size=(len(groups), 3)) + rng.normal(size=(n_groups, 3))[groups]
    p = Z @ [1, 2, -1] + rng.normal(size=len(groups))
    options = {"weights": weights, "cov": "cluster", "clusters": groups // per_cluster}
    one, table = (pm.grouped_nnls(Z, p, by, **options) for by in (groups, groups[:, None]))
    assert_allclose(one.covariance, table.covariance, rtol=1e-10)

    Z[:, 0] *= groups == 0
    with pytest.warns(pm.AccuracyWarning, match="0 in every cluster"):
        pm.grouped_nnls(Z[:, 0], p, groups, lower=None, **options)


def test_errors_do_not_depend_on_the_threads(threads):
    Z, p, groups, weights = panel(120_000, 4)
    Z[:, 1] = Z[:, 0] + 1e-4 * Z[:, 1]
    for options in error_options(groups)[1:5:3]:
        errors = []
        for count in (1, 3):
            threads(count)
            errors.append(
                pm.grouped_nnls(Z, p, groups, weights=weights, lower=None, **options).stderr
            )
        assert_allclose(*errors, rtol=1e-7)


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
