"""What the estimators add to their functions, and grouped least squares on a Dask cluster."""

import os
import time

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

import partialmin as pm
from partialmin.integrations import dask as lazy_pm
from partialmin.integrations import sklearn as estimators
from racing import format_time, time_in_turns

FEATURES = [f"z{at}" for at in range(8)]


def test_estimator_overhead(note):
    rng = np.random.default_rng(0)
    X, y, groups = rng.random((10**6, 8)), rng.normal(size=10**6), rng.integers(10**4, size=10**6)
    lists, clicks, classes = np.arange(10**6) // 10, 1.0 * (y > 1), groups % 5
    pairs = {
        "GroupedNNLS": (
            lambda: estimators.GroupedNNLS().fit(X, y, groups),
            lambda: pm.grouped_nnls(X, y, groups),
        ),
        "GroupDemeaner": (
            lambda: estimators.GroupDemeaner().fit_transform(X, groups=groups),
            lambda: pm.demean(X, groups),
        ),
        "OptimalScoring": (
            lambda: estimators.OptimalScoring().fit(X, classes),
            lambda: pm.optimal_scoring(X, classes, n_components=None),
        ),
        "OrthogonalNMF": (
            lambda: estimators.OrthogonalNMF(random_state=0).fit_transform(X),
            lambda: pm.orthogonal_nmf(X, 2, rng=0),
        ),
        "ListwiseRanker": (
            lambda: estimators.ListwiseRanker().fit(X, clicks, lists),
            lambda: pm.fit_ranker(X, clicks, lists),
        ),
    }
    for name, calls in pairs.items():
        wrapped, bare = time_in_turns(dict(enumerate(calls))).values()
        note(f"{name} over its function, 1e6 x 8", f"{wrapped / bare - 1:+.0%}")


def partition(seed):
    rng = np.random.default_rng(seed)
    columns = dict(zip([*FEATURES, "p"], rng.random((9, 10**6)), strict=True))
    columns["p"] += columns["z0"] - columns["z1"]
    return pd.DataFrame(columns | {"group": rng.integers(10**5, size=10**6)}, copy=False)


def solve(gram):
    return pm.nnls_gram(gram[:-1, :-1], gram[:-1, -1]).x


def with_group_sums(frame):
    """One pass, by the textbook formula, which loses digits on data far from the origin."""

    def gram_of(part):
        values = part.drop(columns="group").to_numpy()
        return pd.DataFrame(values.T @ values)

    # With an array among the frames, Dask would not optimise the three together.
    grams = frame.map_partitions(gram_of, meta=pd.DataFrame(np.zeros((0, 9))))
    grouped = frame.groupby("group")
    grams, sums, sizes = dask.compute(grams, grouped.sum(), grouped.size())
    between = sums.T @ sums.div(sizes, axis=0)
    return solve(grams.to_numpy().reshape(-1, 9, 9).sum(axis=0) - between.to_numpy())


def with_group_means(frame):
    """Two passes, as accurate as ours on well-conditioned data."""

    def gram_of(part, means):
        centred = part[list(means)].to_numpy() - means.reindex(part["group"]).to_numpy()
        return centred.T @ centred

    means = dask.delayed(frame.groupby("group").mean().compute())
    grams = [dask.delayed(gram_of)(part, means) for part in frame.to_delayed()]
    return solve(sum(dask.compute(*grams)))


@pytest.fixture(scope="module")
def client():
    pinned = os.sched_getaffinity(0)
    os.sched_setaffinity(0, range(os.cpu_count()))
    options = {"threads_per_worker": 1, "memory_limit": "2GB", "dashboard_address": None}
    with (
        LocalCluster(n_workers=2, host="127.0.0.1", **options) as cluster,
        Client(cluster) as client,
    ):
        yield client
    os.sched_setaffinity(0, pinned)


@pytest.mark.parametrize("n_partitions", [10, 100])
def test_dask(note, client, n_partitions):
    frame = dd.from_map(partition, range(n_partitions), meta=partition(0)[:0])
    data = frame[FEATURES], frame["p"], frame["group"]
    calls = {
        "ours": lambda: lazy_pm.grouped_nnls(*data).coef,
        "with clustered errors": lambda: lazy_pm.grouped_nnls(
            *data, cov="cluster", clusters=data[2]
        ),
        "group-by sums": lambda: with_group_sums(frame),
        "group-by means": lambda: with_group_means(frame),
        "making the rows": lambda: frame.map_partitions(len).compute(),
    }
    times, answers = {name: [] for name in calls}, {}
    for _ in range(3 if n_partitions <= 10 else 1):
        for name, call in calls.items():
            start = time.perf_counter()
            answers[name] = call()
            times[name].append(time.perf_counter() - start)
    for peer in ("group-by sums", "group-by means"):
        np.testing.assert_allclose(answers[peer], answers["ours"], atol=1e-9)
    medians = {name: np.median(taken) for name, taken in times.items()}
    ratio = min(medians["group-by sums"], medians["group-by means"]) / medians["ours"]
    note(
        f"Grouped NNLS on Dask, {n_partitions * 10**6:,} rows in 100,000 groups",
        f"{format_time(medians['ours'])}, which is {ratio:.1f}x as fast as Dask's own group-by; "
        f"{format_time(medians['with clustered errors'])} with clustered errors. Making the rows "
        f"takes {format_time(medians['making the rows'])} of each",
        target="5x" if n_partitions == 100 else None,
    )
