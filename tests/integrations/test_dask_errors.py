"""The standard errors of grouped fits on Dask, and the summaries that share one shift."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client
from numpy.testing import assert_allclose

import partialmin as pm
from partialmin._regression._mergeable import merge, summarise
from partialmin.integrations import dask as lazy_pm

FEATURES = ["a", "b", "c"]


@pytest.fixture(autouse=True)
def _on_this_thread():
    """So that the tasks see the test's backend."""
    with dask.config.set(scheduler="synchronous"):
        yield


def sales(n=3000):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(n, 3)), columns=FEATURES)
    store = np.r_[100:105, rng.integers(40, size=n - 7), 106, 106]
    return frame.assign(
        p=frame @ [1, -1, 2] + store % 3 + rng.normal(size=n) * (1 + frame["a"] ** 2),
        store=[f"store_{at}" for at in store],
        region=[f"region_{at % 7}" for at in store],
        week=rng.integers(30, size=n),
        half=store % 2 + 2 * (np.arange(n) < n // 2),
        w=rng.random(n) * (store != 3) * (np.arange(n) % 9 > 0) * (np.arange(n) < n - 1),
    )


def fit_with(module, frame, features=FEATURES, **options):
    options |= {name: frame[options[name]] for name in {"weights", "clusters"} & set(options)}
    return module.grouped_nnls(frame[features], frame["p"], frame["store"], **options)


def assert_as_in_memory(frame, rtol=1e-9, **options):
    fit = fit_with(lazy_pm, dd.from_pandas(frame, 6), **options)
    wanted = fit_with(pm, frame, **options)
    assert fit.unidentified == wanted.unidentified
    if options.get("cov"):
        assert np.isfinite(wanted.stderr).any()
        assert_allclose(fit.stderr, wanted.stderr, rtol=rtol)
        assert_allclose(fit.covariance, wanted.covariance, rtol=100 * rtol)

    def remarks(fit):
        return [line for line in fit.summary().splitlines() if "singleton" in line or ":" in line]

    assert "singleton" in fit.summary()
    assert remarks(fit) == remarks(wanted)


# Stores nest in regions and cross weeks. They nest in halves within each partition only.
KINDS = [{}, {"cov": "classical"}, {"cov": "robust"}] + [
    {"cov": "cluster", "clusters": name} for name in ("store", "region", "week", "half")
]


@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: "-".join(kind.values()))
@pytest.mark.parametrize("options", [{"lower": -np.inf}, {"weights": "w", "upper": 1.5, "l2": 3}])
def test_errors_and_summaries_equal_those_in_memory(backend, kind, options):
    assert_as_in_memory(sales(), **kind, **options)


@pytest.mark.may_fall_back
@pytest.mark.parametrize("kind", KINDS[1:5], ids=lambda kind: "-".join(kind.values()))
@pytest.mark.parametrize("case", ["unidentified", "timestamps", "units", "weights", "float32"])
def test_hard_columns_have_the_errors_that_they_have_in_memory(kind, case):
    frame = sales()
    frame = frame.assign(
        **{
            "unidentified": {"d": frame["a"] - frame["b"], "e": frame["store"].str.len() / 3},
            "timestamps": {"d": 1.7e9 + frame["week"]},
            "units": {"d": 1e120 * frame["week"], "b": 1e-120 * frame["b"]},
            "weights": {"w": 1e-200 * frame["w"]},
            "float32": {"d": (frame["a"] - frame["b"]).astype("f4")},
        }[case]
    )
    features = [name for name in "abcde" if name in frame]

    assert_as_in_memory(frame, 1e-7, features=features, weights="w", lower=-np.inf, **kind)


def test_arrays_take_clusters_from_memory_and_may_have_empty_chunks():
    frame = sales()
    Z, p, stores, regions = (frame[name].to_numpy() for name in (FEATURES, "p", "store", "region"))
    options = {"cov": "cluster", "clusters": regions}

    fit = lazy_pm.grouped_nnls(da.from_array(Z, ((0, 1, 999, 0, 2000), 3)), p, stores, **options)

    assert_allclose(fit.stderr, pm.grouped_nnls(Z, p, stores, **options).stderr, rtol=1e-10)


@pytest.mark.slow
def test_errors_survive_the_network():
    with (
        dask.config.set(scheduler=None),
        Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None),
    ):
        for kind in KINDS[1:5]:
            assert_as_in_memory(sales(), weights="w", **kind)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cov": "hc3"}, "cov must be"),
        ({"cov": "cluster"}, "needs clusters"),
        ({"clusters": "week"}, "only with cov='cluster'"),
        ({"cov": "cluster", "clusters": ["week", "half"]}, "clusters must be 1-D"),
        ({"cov": "cluster", "clusters": "one"}, "at least 2 labels"),
        ({"cov": "cluster", "clusters": "gaps"}, "partition 1: clusters"),
    ],
)
def test_bad_clusters_are_named(options, message):
    frame = sales().assign(one=1, gaps=np.r_[np.arange(2999) % 5, np.nan])

    with pytest.raises(ValueError, match=message):
        fit_with(lazy_pm, dd.from_pandas(frame, 2), **options)


def test_an_exact_fit_has_no_errors():
    frame = sales().eval("p = a + 2 * c")

    with pytest.warns(pm.AccuracyWarning, match="exact but for rounding"):
        fit = fit_with(lazy_pm, dd.from_pandas(frame, 3), cov="robust")

    assert np.isnan(fit.stderr).all()


@pytest.mark.parametrize("as_columns", [False, True])
@pytest.mark.parametrize(("level", "shifts"), [(0, 1), (6, 1), (10, 20), (1.7e9, 20)])
def test_parts_share_a_shift_only_if_they_lie_together(backend, threads, as_columns, level, shifts):
    rng = np.random.default_rng(0)
    z, p, groups = rng.normal(size=(90_000, 2)), rng.normal(size=90_000), np.arange(90_000) % 10
    z[30_000:, 0] += level
    groups[30_000:] += 10
    threads(2)

    def summary(rows):
        features = tuple(z[rows].T.copy()) if as_columns else z[rows]
        return summarise(features, p[rows], groups[rows], None, None, np.zeros(2))

    merged = merge(*map(summary, np.split(np.arange(90_000), 3)))

    centred = pm.demean(np.c_[z, p], groups)
    assert len(merged.centres.shifts) == shifts
    assert_allclose(merged.root.T @ merged.root, centred.T @ centred, rtol=0, atol=1e-8)
    assert_allclose(np.add(*merged.centres), pm.group_means(np.c_[z, p], groups), 1e-15, 1e-14)


@pytest.mark.parametrize("cov", [None, "robust"])
def test_every_option_is_as_in_memory(backend, cov):
    frame = sales()
    options = {
        "lower": None,
        "total": 1,
        "constraints": ([1, 0, 1], 0, 2),
        "l1": [1, 2, 3],
        "l2": [0, 5, 0],
        "penalty": [[1, -1, 0]],
    }

    assert_as_in_memory(frame, weights="w", cov=cov, **options)
    fit = fit_with(lazy_pm, dd.from_pandas(frame, 6), **options)
    assert fit.multipliers[0] < 0
    assert_allclose(fit.multipliers, fit_with(pm, frame, **options).multipliers, rtol=1e-9)


def test_an_infeasible_fit_is_nan():
    frame = dd.from_pandas(sales(), 6)

    with pytest.warns(pm.ConvergenceWarning, match="row 0 of constraints"):
        fit = fit_with(lazy_pm, frame, constraints=([1, 1, 0], -2, -1), cov="robust")

    assert np.isnan(np.r_[fit.coef, fit.intercepts, fit.stderr]).all()
