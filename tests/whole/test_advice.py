"""Doing what an error or a warning advises gives the right answer."""

import dask.array
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

import partialmin as pm
from partialmin.integrations import dask as on_dask
from support import dense_residuals, dummies

rng = np.random.default_rng(0)
Z, P = rng.normal(size=(24, 2)), rng.normal(size=24)
A, B = np.arange(24) // 4, np.arange(24) % 2
TABLE, TUPLES = pd.DataFrame({"a": A, "b": B}), list(zip(A, B, strict=True))
EFFECTS = scipy.sparse.csr_array(dummies(TABLE.to_numpy()) * rng.uniform(1, 2, (24, 1)))
ONE_WAY, CROSSED = pm.demean(P, A), pm.demean(P, 2 * A + B)
TWO_WAY = dense_residuals(dummies(TABLE.to_numpy()), P[:, None], np.ones(24))[:, 0]
SERIES, BACKWARDS = pd.Series(P), pd.Series(A, index=range(23, -1, -1))
FIT = pm.grouped_nnls(Z, P, A)
ROME = pd.Series(pd.to_datetime(A, unit="h")).dt.tz_localize("Europe/Rome")
CHAIN = np.c_[np.arange(4000) // 2, (np.arange(4000) + 1) // 2, np.arange(4000) // 7]
NOISE = rng.normal(size=4000)

# The advice, the call that gets it, the call that follows it, and the right answer.
ADVICE = {
    "sparse data": (
        r"Z.toarray\(\)",
        lambda: pm.demean(scipy.sparse.csr_array(Z), A),
        lambda: pm.demean(scipy.sparse.csr_array(Z).toarray(), A),
        pm.demean(Z, A),
    ),
    "sparse groups": (
        r"pm.Projector\(G\)",
        lambda: pm.demean(P, EFFECTS),
        lambda: pm.demean(P, pm.Projector(EFFECTS)),
        dense_residuals(EFFECTS.toarray(), P[:, None], np.ones(24))[:, 0],
    ),
    "a list of factors": (
        r"pm.FixedEffects\(\[a, b\]\)",
        lambda: pm.demean(P, [A, B]),
        lambda: pm.demean(P, pm.FixedEffects([A, B])),
        TWO_WAY,
    ),
    "a list of tuples": (
        r"Series\(tuples\)",
        lambda: pm.demean(P, TUPLES),
        lambda: pm.demean(P, pd.Series(TUPLES)),
        CROSSED,
    ),
    "a list of tuples for one factor": (
        r"Series\(tuples\)",
        lambda: pm.segment_softmax(P, TUPLES),
        lambda: pm.segment_softmax(P, pd.Series(TUPLES)),
        pm.segment_softmax(P, 2 * A + B),
    ),
    "a MultiIndex": (
        r"to_flat_index\(\)",
        lambda: pm.group_means(P, pd.MultiIndex.from_frame(TABLE)),
        lambda: pm.group_means(P, pd.MultiIndex.from_frame(TABLE).to_flat_index()),
        pm.group_means(P, 2 * A + B),
    ),
    "a frame for one factor": (
        "one of its columns",
        lambda: pm.group_means(P, TABLE),
        lambda: pm.group_means(P, TABLE["a"]),
        pm.group_means(P, A),
    ),
    "a lazy frame": (
        "collect it",
        lambda: pm.demean(P, pl.LazyFrame(TABLE)),
        lambda: pm.demean(P, pl.LazyFrame(TABLE).collect()),
        TWO_WAY,
    ),
    "a masked array": (
        "fill",
        lambda: pm.demean(np.ma.masked_array(P, False), A),
        lambda: pm.demean(np.ma.masked_array(P, False).filled(0), A),
        ONE_WAY,
    ),
    "indexes": (
        r"to_numpy\(\) of groups",
        lambda: pm.demean(SERIES, BACKWARDS),
        lambda: pm.demean(SERIES, BACKWARDS.to_numpy()),
        ONE_WAY,
    ),
    "the index of prepared groups": (
        r"to_numpy\(\) of Z",
        lambda: pm.demean(SERIES, pm.Groups(BACKWARDS)),
        lambda: pm.demean(SERIES.to_numpy(), pm.Groups(BACKWARDS)),
        ONE_WAY,
    ),
    "the index of prepared effects": (
        r"to_numpy\(\) of Z",
        lambda: pm.demean(SERIES, pm.FixedEffects(TABLE.set_axis(BACKWARDS.index))),
        lambda: pm.demean(SERIES.to_numpy(), pm.FixedEffects(TABLE.set_axis(BACKWARDS.index))),
        TWO_WAY,
    ),
    "the index of a prepared solver": (
        r"to_numpy\(\) of b",
        lambda: pm.NNLS(pd.DataFrame(Z, BACKWARDS.index)).solve(SERIES),
        lambda: pm.NNLS(pd.DataFrame(Z, BACKWARDS.index)).solve(SERIES.to_numpy()).x,
        pm.nnls(Z, P).x,
    ),
    "names of no list": (
        r"list_weights.to_numpy\(\)",
        lambda: pm.listwise_loss(P, B, A, list_weights=pd.Series(1.0, list("uvwxyz"))),
        lambda: pm.listwise_loss(P, B, A, list_weights=np.ones(6))[0],
        pm.listwise_loss(P, B, A)[0],
    ),
    "an unseen label": (
        "unseen='mean'",
        lambda: FIT.predict(Z, A + 9),
        lambda: FIT.predict(Z, A + 9, unseen="mean"),
        Z @ FIT.coef + FIT.intercepts.mean(),
    ),
    "labels of another kind": (
        "convert them",
        lambda: FIT.predict(Z, A.astype(str)),
        lambda: FIT.predict(Z, A.astype(str).astype(int)),
        FIT.predict(Z, A),
    ),
    "naive times": (
        "give both a zone",
        lambda: pm.grouped_nnls(Z, P, ROME).predict(Z, ROME.dt.tz_localize(None)),
        lambda: pm.grouped_nnls(Z, P, ROME).predict(Z, ROME.dt.tz_convert("Asia/Tokyo")),
        FIT.predict(Z, A),
    ),
    "a missing label": (
        "a label of their own",
        lambda: pm.demean(P, np.where(A == 0, np.nan, A)),
        lambda: pm.demean(P, np.where(A == 0, -1, A)),
        ONE_WAY,
    ),
    "an indefinite H": (
        "raise l2",
        lambda: pm.nnls_gram(np.diag([1.0, -1]), [3, 1]),
        lambda: pm.nnls_gram(np.diag([1.0, -1]), [3, 1], l2=2).x,
        [1, 1],
    ),
    "no minimum, and bounds": (
        "add bounds or l2",
        lambda: pm.nnls_gram([[0.0]], [1]),
        lambda: pm.nnls_gram([[0.0]], [1], upper=2).x,
        [2],
    ),
    "no minimum, and l2": (
        "add bounds or l2",
        lambda: pm.optimize.coordinate_descent([[0.0]], [1]),
        lambda: pm.optimize.coordinate_descent([[0.0]], [1], l2=2).x,
        [0.5],
    ),
    "no minimum of a function": (
        "add bounds$",
        lambda: pm.optimize.gradient_descent(cliff, [0.0], schedule=pm.optimize.Constant(2)),
        lambda: (
            pm.optimize.gradient_descent(
                cliff, [0.0], schedule=pm.optimize.Constant(2), upper=0.5
            ).x
        ),
        [0.5],
    ),
    "an overflow": (
        "rescale A or b",
        lambda: pm.nnls([[1e-200]], [1e200]),
        lambda: pm.nnls([[1.0]], [1e200]).x,
        [1e200],
    ),
    "classes without an order": (
        "classes=",
        lambda: pm.optimal_scoring(Z, np.array(["lo", "hi"])[B], ordered=True),
        lambda: (
            pm.optimal_scoring(Z, np.array(["lo", "hi"])[B], ordered=True, classes=["lo", "hi"]).rss
        ),
        pm.optimal_scoring(Z, B).rss,
    ),
    "effects that did not converge": (
        r"pm.FixedEffects\(..., weights=, tol=, maxiter=\)",
        lambda: pm.demean(NOISE, pm.FixedEffects(CHAIN, maxiter=1, tol=1e-15)),
        lambda: pm.demean(NOISE, pm.FixedEffects(CHAIN, maxiter=10_000)),
        pm.demean(NOISE, CHAIN),
    ),
}


def cliff(x):
    return -x[0] if x[0] < 1 else -np.inf, np.array([-1.0])


@pytest.mark.parametrize(("advice", "wrong", "right", "answer"), ADVICE.values(), ids=ADVICE)
def test_following_the_advice_works(advice, wrong, right, answer):
    with pytest.raises((TypeError, ValueError, Warning), match=advice):
        wrong()
    assert_allclose(right(), answer, rtol=1e-9, atol=1e-9)


def test_dask_does_not_advise_effects_that_it_cannot_take():
    with pytest.raises(ValueError, match="Dask fits take one factor"):
        on_dask.demean(dask.array.from_array(P), [A, B])


@pytest.mark.parametrize("table", [pm.FixedEffects(TABLE), pl.LazyFrame(TABLE), TABLE])
def test_a_stream_takes_no_table_for_a_label(table):
    with pytest.raises((TypeError, ValueError), match=r"must be 1-D|lazy frame"):
        pm.StreamingGroupedNNLS(2).add(Z, P, table)


def test_a_spoiled_stream_is_mended_by_a_new_one_or_a_window():
    def with_an_outlier(**memory):
        stream = pm.StreamingGroupedNNLS(2, **memory)
        stream.add([1e12, 1e12], 1e12, 0)
        stream.add(Z, P, A)
        return stream

    spoiled = with_an_outlier()
    spoiled.remove([1e12, 1e12], 1e12, 0)
    with pytest.warns(pm.AccuracyWarning, match="use window="):
        spoiled.solve()
    assert_allclose(with_an_outlier(window=24).solve().coef, FIT.coef, atol=1e-12)


def test_a_fallback_is_avoided_by_rescaling():
    scores, lists, u = np.zeros(200_000, np.float32), np.arange(200_000) // 4, np.zeros(50_000)

    def loss(label, weight):
        labels, weights = np.full(200_000, label), np.full(50_000, weight)
        return pm.flattened_loss(scores, labels, lists, u, list_weights=weights)[0]

    with pm.use_backend("native"):
        with pytest.warns(pm.FallbackWarning, match="rescale"):
            huge = loss(1e200, 1e-200)
        assert_allclose(loss(1.0, 1.0), huge, rtol=1e-6)
