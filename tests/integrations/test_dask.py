import os
import time
from pathlib import Path

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from distributed import Client, LocalCluster
from hypothesis import given
from numpy.testing import assert_allclose, assert_array_equal

import partialmin as pm
from calls import numbers_of
from partialmin.integrations import dask as lazy_pm
from public_data import ames, travel_mode
from ranker_problems import every_rule, problem
from support import generators


@pytest.fixture(autouse=True)
def _on_this_thread():
    """So that the tasks see the test's backend."""
    with dask.config.set(scheduler="synchronous"):
        yield


def sample(rng, n=300, n_groups=20):
    Z, groups = rng.normal(size=(n, 3)), rng.integers(n_groups, size=n) * 7
    return Z, Z @ [1, -1, 2] + groups + rng.normal(size=n), groups


def cut(rng, *arrays):
    """Into the same random chunks, some empty."""
    n = len(arrays[0])
    sizes = tuple(
        np.diff([0, *np.sort(rng.choice([0, 1, *rng.integers(n, size=9)], 11)), n]).tolist()
    )
    return [da.from_array(array, (sizes, *array.shape[1:])) for array in arrays]


@given(rng=generators)
@pytest.mark.parametrize("backend", ["numpy", pm.info().isa], indirect=True)
@pytest.mark.slow
def test_any_partitioning_gives_the_answers_in_memory(backend, rng):
    Z, p, groups = sample(rng)
    weights = rng.random(300) * (groups > 0) * (rng.random(300) > 0.1)
    options = {"upper": 1.5, "l2": rng.choice([0, 2])}
    lazy_Z, lazy_p, lazy_groups, lazy_weights = cut(rng, Z, p, groups, weights)

    fit = lazy_pm.grouped_nnls(lazy_Z, lazy_p, lazy_groups, weights=lazy_weights, **options)
    centred = lazy_pm.demean(lazy_Z, lazy_groups, weights=lazy_weights)

    expected = pm.grouped_nnls(Z, p, groups, weights=weights, **options)
    assert_allclose(numbers_of(fit), numbers_of(expected), rtol=1e-11)
    assert_array_equal(fit.labels, expected.labels)
    assert_allclose(centred.compute(), pm.demean(Z, groups, weights=weights), atol=1e-13)


@pytest.mark.may_fall_back
@pytest.mark.parametrize("unit", [1e-200, 1, 1e200])
def test_ill_conditioned_data_keeps_its_accuracy(backend, unit):
    rng = np.random.default_rng(0)
    Z, _, groups = sample(rng)
    stamps = 1.7e9 + rng.integers(64, size=300) / 64
    Z = np.c_[Z[:, 0], Z[:, 0] + 1e-7 * Z[:, 1], stamps, 0.1 * groups, Z[:, 2] * unit, Z[:, 2]]
    p = Z[:, 0] + 2 * Z[:, 1] + 3 * (stamps - 1.7e9)

    fit = lazy_pm.grouped_nnls(*cut(rng, Z, p, groups))

    for got in (fit, pm.grouped_nnls(Z, p, groups)):
        assert got.unidentified == (3, 4, 5)
        assert_allclose(got.coef[:4], [1, 2, 3, 0], atol=1e-7)
    assert_allclose(
        lazy_pm.demean(*cut(rng, stamps, groups)), pm.demean(stamps, groups), atol=1e-15
    )


@pytest.mark.parametrize("labels", ["strings", "categories", "dates"])
def test_frames(labels):
    Z, p, groups = ames()
    if labels == "categories":
        groups = groups.astype(pd.CategoricalDtype(["unused", *groups.unique()]))
    elif labels == "dates":
        groups = pd.to_datetime(Z["Year_Built"], unit="D", utc=True).dt.tz_convert("Asia/Tokyo")
    whole = dd.from_pandas(
        Z.astype({"Lot_Area": "Int64"}).assign(p=p, groups=groups, row=Z.index), 7
    )
    frame, kept = whole[whole["row"] >= 900], slice(900, None)  # The first partitions are empty.

    fit = lazy_pm.grouped_nnls(frame[list(Z)], frame["p"], frame["groups"])
    centred = lazy_pm.demean(frame[list(Z)], frame["groups"])

    expected = pm.grouped_nnls(Z[kept], p[kept], groups[kept])
    assert_allclose(numbers_of(fit), numbers_of(expected), rtol=1e-10)
    assert_array_equal(fit.labels, expected.labels)
    assert fit.feature_names == tuple(Z)
    pd.testing.assert_frame_equal(centred.compute(), pm.demean(Z[kept], groups[kept]), atol=1e-9)


def test_arguments_are_brought_to_the_same_partitions():
    Z, p, groups = sample(np.random.default_rng(0))
    expected, frame = pm.grouped_nnls(Z, p, groups).coef, dd.from_pandas(pd.DataFrame(Z), 4)
    others = [dd.from_pandas(pd.Series(values), 3) for values in (p, groups)]

    assert_allclose(
        lazy_pm.grouped_nnls(da.from_array(Z, (70, 2)), da.from_array(p, 99), groups).coef, expected
    )
    assert_allclose(lazy_pm.grouped_nnls(frame, *others).coef, expected)
    assert_allclose(
        lazy_pm.grouped_nnls(
            frame.values, *(of.repartition(divisions=frame.divisions) for of in others)
        ).coef,
        expected,
    )
    with pytest.raises(ValueError, match="p has 3 partitions, but Z has 4"):
        lazy_pm.grouped_nnls(frame.clear_divisions(), *others)
    with pytest.raises(ValueError, match="p has 299 rows"):
        lazy_pm.grouped_nnls(da.from_array(Z), p[1:], groups)
    with pytest.raises(TypeError, match="Z must be a Dask array or frame"):
        lazy_pm.demean(Z, groups)


def test_demean_is_lazy_keeps_float32_and_lets_a_nan_spoil_its_own_group():
    reads = []
    z = np.array([1, np.nan, 3, 4, 5, 8], np.float32)
    lazy = da.from_array(z, 2).map_blocks(lambda x: reads.append(1) or x, meta=z[:0])

    centred = lazy_pm.demean(lazy, da.from_array([0, 1, 0, 1, 2, 2], 2))

    assert not reads
    assert centred.dtype == centred.compute().dtype == np.float32
    assert_array_equal(centred, [-1, np.nan, 1, np.nan, -1.5, 1.5])


def test_no_rows_at_all():
    Z, p, groups = da.zeros((0, 2)), da.zeros(0), da.zeros(0)

    assert_array_equal(lazy_pm.grouped_nnls(Z, p, groups).coef, [0, 0])
    assert lazy_pm.demean(Z, groups).compute().shape == (0, 2)


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("x", np.nan, r"Z\[1, 0\] = nan \(column 'x'\)"),
        ("p", np.inf, r"p\[1\] = inf"),
        ("weights", -1, r"weights\[1\] = -1"),
        ("groups", np.nan, "missing or infinite label in row 1"),
    ],
)
def test_bad_data_names_its_partition(column, value, message):
    rows = pd.DataFrame(np.arange(48.0).reshape(12, 4) % 5, columns=["x", "p", "groups", "weights"])
    rows.loc[9, column] = value
    frame = dd.from_pandas(rows, 3)

    with pytest.raises(ValueError, match=f"in partition 2: .*{message}"):
        lazy_pm.grouped_nnls(frame[["x"]], frame["p"], frame["groups"], weights=frame["weights"])


def test_the_ranker_refuses_split_lists_and_its_way_out_works():
    X, y, travellers = travel_mode()
    exposure, weights = np.tile([1, 0.9, 0.8, 0.7], 210), 1.0 + np.arange(210) % 4
    frame = dd.from_pandas(X.assign(y=y, query=travellers, exposure=exposure), 9)

    def fit(frame):
        rows = (frame[list(X)], frame["y"], frame["query"])
        return lazy_pm.fit_ranker(*rows, exposure=frame["exposure"], list_weights=weights, l2=0.5)

    with pytest.raises(ValueError, match=r"list \d+ spans partitions.*shuffle"):
        fit(frame)
    got = fit(frame.shuffle("query").persist())

    expected = pm.fit_ranker(X, y, travellers, exposure=exposure, list_weights=weights, l2=0.5)
    for field in ("coef", "loss", "stderr", "robust_stderr"):
        assert_allclose(getattr(got, field), getattr(expected, field), rtol=1e-9)
    assert got.summary().splitlines()[0] == "Listwise ranker: 840 items, 210 lists"


@every_rule
def test_the_ranker_takes_every_likelihood_a_cov_and_penalties_by_column(rule):
    arrays, options = problem(rule, width=3), {"cov": "robust", "l2": [0, 1, 9], **rule}
    got = lazy_pm.fit_ranker(*(da.from_array(of, 300) for of in arrays), **options)

    expected = pm.fit_ranker(*arrays, **options)
    assert_allclose(np.c_[got.coef, got.covariance], np.c_[expected.coef, expected.covariance])


def test_the_ranker_refuses_what_needs_all_the_rows_at_once():
    X, y, lists = (da.from_array(of, 300) for of in problem({"loss": "softmax"}))
    for name in ("clusters", "positions"):
        with pytest.raises(ValueError, match=f"does not take {name}; compute"):
            lazy_pm.fit_ranker(X, y, lists, **{name: lists})
    with pytest.raises(ValueError, match="does not take a sparse X"):
        lazy_pm.fit_ranker(X.map_blocks(scipy.sparse.csr_matrix), y, lists)


def test_the_ranker_sees_separable_data_and_bad_values_across_partitions():
    x, y, lists = (
        da.from_array(np.ravel(of), ((4, 0, 2),))
        for of in ([[2, 1]] * 3, [[1, 0]] * 3, np.arange(6) // 2)
    )

    with pytest.warns(pm.ConvergenceWarning, match="separable"):
        assert lazy_pm.fit_ranker(x, y, lists).status is pm.Status.UNBOUNDED
    with pytest.raises(ValueError, match="in partition 2: X must be finite"):
        lazy_pm.fit_ranker(da.where(lists == 2, np.nan, x), y, lists)


def partition(seed, fuse=None):
    if fuse is not None and not Path(fuse).exists():
        Path(fuse).touch()
        time.sleep(0.5)
        os._exit(1)
    return np.column_stack(sample(np.random.default_rng(seed), 20_000, 1000))


@pytest.mark.filterwarnings("ignore::ResourceWarning")
@pytest.mark.slow
def test_a_real_cluster_survives_the_loss_of_a_worker(tmp_path):
    def fit(fuse):
        parts = [dask.delayed(partition)(seed, fuse if seed == 13 else None) for seed in range(20)]
        rows = da.concatenate([da.from_delayed(part, (20_000, 5), float) for part in parts])
        return lazy_pm.grouped_nnls(rows[:, :3], rows[:, 3], rows[:, 4])

    options = {"threads_per_worker": 1, "memory_limit": "2GB", "dashboard_address": None}
    with (
        LocalCluster(n_workers=2, host="127.0.0.1", **options) as cluster,
        Client(cluster) as client,
    ):
        calm, shaken = fit(None), fit(str(tmp_path / "fuse"))
        threads = client.submit(lambda: pm.info().threads).result()
        X, y, travellers = travel_mode()
        ranker = lazy_pm.fit_ranker(da.from_array(X.to_numpy(float), (420, -1)), y, travellers)
        with pytest.raises(ValueError, match="in partition 0: Z must be finite"):
            lazy_pm.grouped_nnls(da.full(4, np.nan), da.ones(4), da.ones(4))

    rows = np.concatenate([partition(seed) for seed in range(20)])
    assert (tmp_path / "fuse").exists()
    assert threads == 1
    assert_allclose(ranker.coef, pm.fit_ranker(X, y, travellers).coef, rtol=1e-9)
    assert_array_equal(numbers_of(shaken), numbers_of(calm))
    assert_allclose(
        numbers_of(calm), numbers_of(pm.grouped_nnls(rows[:, :3], *rows.T[3:])), rtol=1e-9
    )
