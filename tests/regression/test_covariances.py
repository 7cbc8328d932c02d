"""Several-way clusters, Newey-West and Driscoll-Kraay, against sums over all pairs of rows."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import partialmin as pm
from partialmin._effects._calls import as_block
from partialmin._inputs._options import read_options
from partialmin._regression._block_fit import reduce_rows, solve_reduced
from partialmin._regression._covariances import read_scheme
from partialmin._regression._errors_in_memory import errors_of_reduced

rng = np.random.default_rng(0)
# Shuffled, with gaps in every unit.
UNIT, TIME = np.divmod(rng.permutation(30 * 20)[:450], 20)
REGION = rng.integers(25, size=450)
Z = rng.normal(size=(450, 3)) + rng.normal(size=(30, 3))[UNIT] * np.sin(TIME)[:, None]
P = Z @ [1, 2, 3] + rng.normal(size=450) + np.sin(TIME) * rng.normal(size=30)[UNIT]
WEIGHTS = rng.uniform(0.5, 2, 450) * (rng.random(450) > 0.1)


def dummies(*factors):
    return np.hstack([np.eye(labels.max() + 1)[labels] for labels in factors])


def same(labels):
    return labels == labels[:, None]


def bartlett(time, lags):
    return np.maximum(1 - np.abs(time - time[:, None]) / (lags + 1), 0)


def dense(pairs, effects, independent, counted=None, weights=None, z=Z, p=P):
    """The sandwich whose middle weighs rows i and j by pairs[i, j]."""
    root = np.ones(len(z)) if weights is None else np.sqrt(weights)
    block, rows = effects * root[:, None], np.c_[z, p] * root[:, None]
    rest = rows - block @ np.linalg.lstsq(block, rows, rcond=None)[0]
    inverse = np.linalg.pinv(rest[:, :-1])
    moves = inverse * (rest[:, -1] - rest[:, :-1] @ (inverse @ rest[:, -1]))
    n = np.count_nonzero(root)
    k = z.shape[1] + (np.linalg.matrix_rank(block) if counted is None else counted)
    return moves @ pairs @ moves.T * independent / (independent - 1) * (n - 1) / (n - k)


def fit(groups=UNIT, z=Z, p=P, **options):
    return pm.grouped_nnls(z, p, groups, lower=None, **options)


ROUTES = {
    "labels": lambda: (UNIT, dummies(UNIT)),
    "table": lambda: (np.c_[UNIT, TIME], dummies(UNIT, TIME)),
    "matrix": lambda: (pm.Projector(dummies(UNIT, TIME)), dummies(UNIT, TIME)),
}
routes = pytest.mark.parametrize("route", ROUTES)
weighted = pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])


@routes
@weighted
@pytest.mark.parametrize("ways", [[UNIT, TIME], [REGION, TIME, UNIT]], ids=["two", "three"])
def test_rows_that_share_any_cluster_are_paired(backend, route, weights, ways):
    groups, effects = ROUTES[route]()

    got = fit(groups, weights=weights, cov="cluster", clusters=ways)

    pairs = np.any([same(labels) for labels in ways], axis=0)
    assert_allclose(got.covariance, dense(pairs, effects, 20, 1, weights), rtol=1e-8)
    assert got.wald("x0").df_resid == 19


def test_a_factor_that_crosses_every_clustering_counts(backend):
    got = fit(np.c_[UNIT, TIME], cov="cluster", clusters=[REGION, UNIT])

    expected = dense(same(REGION) | same(UNIT), dummies(UNIT, TIME), 25, 20)
    assert_allclose(got.covariance, expected, rtol=1e-8)


def test_a_finer_clustering_adds_nothing(backend):
    coarse = fit(cov="cluster", clusters=UNIT // 3)

    assert_allclose(fit(cov="cluster", clusters=[UNIT, UNIT // 3]).covariance, coarse.covariance)


def test_many_ways_with_many_clusters_do_not_overflow(isa):
    rng, n = np.random.default_rng(1), 20_000
    z, p, pairs = rng.normal(size=(n, 14)), rng.normal(size=n), rng.permutation(n) // 2
    ways = [rng.permutation(n // 2)[pairs] for _ in range(5)]  # 1e20 combinations.

    got, expected = (fit(pairs % 2, z, p, cov="cluster", clusters=by) for by in (ways, pairs))

    assert_allclose(got.covariance, expected.covariance, rtol=1e-9, atol=1e-16)


@pytest.mark.parametrize(
    "table",
    [dict, pd.DataFrame, pl.DataFrame, pa.table, lambda ways: [*map(pm.Groups, ways.values())]],
)
def test_every_table_of_clusters_gives_the_same(table):
    got = fit(cov="cluster", clusters=table({"firm": UNIT.astype(str), "year": TIME}))

    assert_allclose(got.covariance, fit(cov="cluster", clusters=np.c_[UNIT, TIME]).covariance)
    assert "in 30 and 20 groups; t has 19" in got.summary()


def test_an_indefinite_covariance_is_repaired_whatever_the_units(backend):
    ways, mixing = [REGION % 3, TIME % 3], np.array([[1e6, 0, 0], [0, 1e-4, 0], [3e6, 0, 1]])
    raw = dense(same(ways[0]) | same(ways[1]), dummies(UNIT), 3)
    assert np.linalg.eigvalsh(raw)[0] < -1e-6

    with pytest.warns(pm.AccuracyWarning, match="not positive semi-definite"):
        plain, mixed = (fit(z=z, cov="cluster", clusters=ways) for z in (Z, Z @ mixing))

    added = plain.covariance - raw
    assert min(np.linalg.eigvalsh([plain.covariance, added]).flat) > -1e-14
    # Only the negative part has gone, so the two parts are orthogonal in the classical metric.
    metric = np.linalg.inv(fit(cov="classical").covariance)
    assert_allclose(plain.covariance @ metric @ added, 0, atol=1e-14)
    assert_allclose(mixing @ mixed.covariance @ mixing.T, plain.covariance, rtol=1e-7)
    assert "repaired" in pickle.loads(pickle.dumps(plain)).summary()


def test_a_variance_that_is_only_negative_is_nan(backend):
    a, b = np.tile([0, 0, 1, 1], 5), np.tile([0, 1, 0, 1], 5)
    z = np.repeat([1.0, -1, 2, -2, 0], 4)

    with pytest.warns(pm.AccuracyWarning, match="no positive variance"):
        got = fit(0 * a, z, z * np.where(a == b, 1, -1), cov="cluster", clusters=[a, b])

    assert np.isnan(got.stderr).all()


@routes
@weighted
@pytest.mark.parametrize("lags", [0, 3, 19])
def test_lags_are_distances_in_periods(backend, route, weights, lags):
    groups, effects = ROUTES[route]()
    shared = {"weights": weights, "time": TIME, "lags": lags}

    within = fit(groups, cov="newey-west", unit=UNIT, **shared)
    across = fit(groups, cov="driscoll-kraay", **shared)

    for got, pairs in ((within, same(UNIT)), (across, 1)):
        expected = dense(pairs * bartlett(TIME, lags), effects, 20, weights=weights)
        assert_allclose(got.covariance, expected, rtol=1e-7)
        assert f"{lags} lag(s) over 20 periods; t has 19" in got.summary()


@pytest.mark.parametrize("width", [1, 4, 9, 17, 40])
def test_one_time_series_has_statsmodels_errors(backend, width):
    rng = np.random.default_rng(width)
    z, p, time = rng.normal(size=(300, width)), rng.normal(size=300), rng.permutation(300)

    got = fit(0 * time, z, p, cov="newey-west", time=time)

    order, options = np.argsort(time), {"maxlags": 4, "use_correction": True}  # 4 < 300^(1/4) < 5.
    peer = sm.OLS(p[order], sm.add_constant(z[order])).fit(cov_type="HAC", cov_kwds=options)
    assert_allclose(got.stderr, peer.bse[1:], rtol=1e-10)


@pytest.mark.parametrize("kind", ["newey-west", "cluster"])
def test_a_long_sorted_panel_has_the_errors_of_a_shuffled_one(backend, kind):
    rng = np.random.default_rng(3)
    unit, time = np.divmod(np.flatnonzero(rng.random(60_000) < 0.8), 70)
    z, p = rng.normal(size=(len(unit), 6)), rng.normal(size=len(unit))

    def covariance(rows):
        options = {"unit": unit[rows], "time": time[rows], "lags": 5}
        options = {"clusters": [unit[rows], time[rows] // 2]} if kind == "cluster" else options
        return fit(unit[rows], z[rows], p[rows], cov=kind, **options).covariance

    assert_allclose(covariance(slice(None)), covariance(rng.permutation(len(p))), atol=1e-16)


def test_nearly_collinear_columns_keep_their_digits(backend):
    mixing = np.array([[1, 1, 0], [0, 1e-6, 0], [0, 0, 1]])
    options = {"cov": "newey-west", "unit": UNIT, "time": TIME}

    assert_allclose(fit(z=Z @ mixing, **options).stderr[2], fit(**options).stderr[2], rtol=1e-7)


@pytest.mark.parametrize("kind", ["newey-west", "driscoll-kraay", "cluster"])
def test_rows_without_weight_are_as_good_as_absent(backend, kind):
    time = np.where(WEIGHTS > 0, TIME, 0)  # So they repeat pairs.
    weights = WEIGHTS * ~np.isin(time, [0, 7, 8])

    def covariance(rows):
        options = {"clusters": [UNIT[rows], time[rows]]} if kind == "cluster" else {}
        options = options or {"time": time[rows], "unit": UNIT[rows] if "west" in kind else None}
        return fit(
            UNIT[rows], Z[rows], P[rows], weights=weights[rows], cov=kind, **options
        ).covariance

    assert_allclose(covariance(slice(None)), covariance(weights > 0), rtol=1e-9)


MONTHS = pd.period_range("2019-06", periods=20, freq="M")
NAMES = MONTHS.strftime("%b %Y")
TIMES = {
    "every other year": lambda: 1990 + 2 * TIME,
    "floats": lambda: 2000 + TIME / 12,
    "dates": lambda: MONTHS.to_timestamp().to_numpy()[TIME],
    "zoned": lambda: pd.Series(MONTHS.to_timestamp().tz_localize("Europe/Paris")[TIME]),
    "date objects": lambda: list(MONTHS.to_timestamp().date[TIME]),
    "periods": lambda: pd.Series(MONTHS[TIME]),
    "ISO text": lambda: pl.Series(MONTHS.strftime("%Y-%m")[TIME].tolist()),
    "ordered": lambda: pd.Categorical(NAMES[TIME], NAMES, ordered=True),
    "enum": lambda: pl.Series(NAMES[TIME].tolist(), dtype=pl.Enum(NAMES.tolist())),
    "unordered numbers": lambda: pd.Categorical(TIME, pd.unique(TIME)),
    "pairs": lambda: pd.Series([divmod(time, 12) for time in TIME]),
    "groups": lambda: pm.Groups(TIME),
}


@pytest.mark.parametrize("kind", TIMES)
def test_every_kind_of_time_gives_the_same(kind):
    got, expected = (fit(cov="newey-west", unit=UNIT, time=time) for time in (TIMES[kind](), TIME))

    assert_allclose(got.covariance, expected.covariance)


@pytest.mark.parametrize(
    "time",
    [
        NAMES[TIME],
        TIME.astype(str),
        MONTHS.strftime("%m/%Y")[TIME],
        MONTHS.strftime("01%m%Y")[TIME],
        [f"2020m{time}" for time in TIME],
        pd.Categorical(NAMES[TIME]),
        pd.Series([(2020, name) for name in NAMES[TIME]]),
    ],
)
def test_text_that_may_sort_wrongly_is_refused(time):
    with pytest.raises(ValueError, match="may not sort in the order of time"):
        fit(cov="driscoll-kraay", time=time)


PANEL = {"cov": "newey-west", "unit": UNIT, "time": TIME}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (PANEL | {"unit": np.array(["a", "b"])[UNIT % 2]}, "unit 'a' and time 0 are repeated"),
        (PANEL | {"unit": None, "time": TIMES["dates"]()}, "time 2019-06-01 is repeated.*unit"),
        (PANEL | {"time": None}, "needs time"),
        (PANEL | {"time": 0 * TIME}, "at least 2 periods"),
        (PANEL | {"time": TIME[1:]}, "time covers 449 rows"),
        (PANEL | {"time": np.where(TIME == 3, np.nan, TIME)}, "time has a missing"),
        (PANEL | {"lags": -1}, "lags must be at least 0"),
        (PANEL | {"lags": 1.5}, "lags must be an integer"),
        (PANEL | {"clusters": UNIT}, "clusters is used only with cov='cluster'"),
        (PANEL | {"time": pd.Series(TIME)[::-1], "p": pd.Series(P)}, "different pandas indexes"),
        ({"cov": "cluster", "clusters": np.c_[UNIT, TIME].tolist()}, "a list of rows"),
        ({"lags": 2}, "lags is used only with"),
        ({"cov": "robust", "time": TIME}, "time is used only with"),
        ({"cov": "cluster", "clusters": {"a": UNIT, "b": 0 * UNIT}}, "got 1 in 'b'"),
        ({"cov": "cluster", "clusters": [pd.Series(UNIT)[::-1]], "p": pd.Series(P)}, "indexes"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fit(**options)


def test_lags_beyond_the_series_warn():
    with pytest.warns(pm.AccuracyWarning, match="beyond the 20 periods"):
        fit(cov="driscoll-kraay", time=TIME, lags=20)


@pytest.mark.parametrize("options", [PANEL, {"cov": "cluster", "clusters": [UNIT, TIME]}])
def test_dask_refuses_what_needs_all_the_rows(options):
    import dask.array as da

    from partialmin.integrations.dask import grouped_nnls

    with pytest.raises(ValueError, match="compute the columns"):
        grouped_nnls(da.from_array(Z), da.from_array(P), da.from_array(UNIT), **options)


@pytest.mark.parametrize("kind", ["classical", "cluster"])
def test_a_likelihood_has_statsmodels_errors_on_the_rows_taken(backend, kind):
    counts, rows = np.random.default_rng(2).poisson(np.exp(1 + Z[:, 0] / 3)), UNIT > 4
    z, y, unit, region = Z[rows], counts[rows], UNIT[rows] - 5, REGION[rows]
    clustered = {"cov_type": "cluster", "cov_kwds": {"groups": region}} if kind == "cluster" else {}
    peer = sm.GLM(y, np.c_[z, dummies(unit)], sm.families.Poisson()).fit(tol=1e-13, **clustered)
    step = np.log(peer.mu) + y / peer.mu - 1
    reduced = reduce_rows(as_block(unit, peer.mu, len(y)), z, step, None, np.zeros(3), True)
    options = read_options(3, None, lower=None)
    scheme = read_scheme(kind, clusters=REGION if clustered else None, rows=450).take(rows)

    solution = solve_reduced(reduced, options)
    errors = errors_of_reduced(scheme, reduced, solution, options, is_likelihood=True)

    assert_allclose(errors.stderr, peer.bse[:3], rtol=1e-6)
    assert errors.t_dof == np.inf
