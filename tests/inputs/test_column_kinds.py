"""Every kind of column that frames have, in every function that takes a frame or labels."""

import decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import partialmin as pm
from calls import numbers_of

RNG = np.random.default_rng(0)
X = np.c_[RNG.integers(9, size=(40, 2)), RNG.normal(size=40), RNG.integers(2, size=40)]
Y, CODES = RNG.integers(3, size=40), RNG.permutation(40) % 5
ROWS = pd.MultiIndex.from_arrays([CODES, np.arange(40)[::-1]], names=["town", "id"])
MIXED = pd.DataFrame(X, ROWS, list("abcd")).astype({"a": np.int8, "b": np.uint64, "d": bool})
DAYS = pd.Series(pd.to_datetime("2024-03-29", utc=True) + pd.to_timedelta(CODES, "D"))
WORDS = pd.Series(list("vwxyz")).take(CODES).reset_index(drop=True)

FRAMES = {
    "mixed": MIXED,
    "nullable": MIXED.convert_dtypes(),
    "Arrow-backed": MIXED.convert_dtypes(dtype_backend="pyarrow"),
    "nested names": MIXED.set_axis(pd.MultiIndex.from_product([["a", "b"], ["x", "y"]]), axis=1),
    "sparse": MIXED.astype({"a": pd.SparseDtype(int, 0)}),
    "Polars": pl.from_pandas(MIXED).with_columns(pl.col("a").cast(pl.Decimal(9, 2))),
    "Arrow": pa.concat_tables(
        pa.Table.from_pandas(part, preserve_index=False) for part in (MIXED[:7], MIXED[7:])
    ),
}

LABELS = {
    "nullable": pd.Series(CODES + 2**62, dtype="Int64"),
    "Arrow-backed": pd.Series(CODES + 2**62, dtype="int64[pyarrow]"),
    "strings": WORDS,
    "Arrow-backed strings": WORDS.astype(pd.ArrowDtype(pa.string())),
    "Arrow-backed dictionary": WORDS.astype(pd.ArrowDtype(pa.string())).astype(
        pd.ArrowDtype(pa.dictionary(pa.int8(), pa.string()))
    ),
    "unused levels": WORDS.astype(pd.CategoricalDtype(list("uvwaxyz"))),
    "a bare categorical": pd.Categorical(WORDS),
    "a bare nullable array": pd.array(CODES + 2**62, dtype="Int64"),
    "intervals": pd.cut(pd.Series(CODES), 9),
    "time zone": DAYS.dt.tz_convert("Europe/Oslo"),
    "time zone in an index": pd.DatetimeIndex(DAYS.dt.tz_convert("Europe/Oslo")),
    "Arrow-backed time zone": DAYS.astype(pd.ArrowDtype(pa.timestamp("s", "Asia/Tokyo"))),
    "periods": DAYS.dt.tz_localize(None).dt.to_period("D"),
    "dates": DAYS.dt.date,
    "durations": DAYS - DAYS.min(),
    "decimals": pd.Series([decimal.Decimal(int(code)) for code in CODES]),
    "index level": ROWS.get_level_values("town"),
    "Polars enum": pl.Series(WORDS).cast(pl.Enum(list("uvwaxyz"))),
    "Polars categorical": pl.Series(WORDS).cast(pl.Categorical),
    "Polars time zone": pl.Series(DAYS).dt.convert_time_zone("Europe/Oslo"),
    "Polars dates": pl.Series(DAYS).dt.date(),
    "Arrow array": pa.array(WORDS),
    "Arrow dictionary": pa.chunked_array(
        [pa.array(part).dictionary_encode() for part in (WORDS[:2], WORDS[2:])]
    ),
    "Arrow time zone": pa.chunked_array([pa.array(DAYS)]),
}


def streamed(Z, groups):
    stream = pm.StreamingGroupedNNLS(4, lower=None)
    stream.add(Z, Y, groups)
    return stream.solve().predict(Z, groups)


WITH_GROUPS = {
    "demean": lambda Z, groups: pm.demean(Z, groups),
    "FixedEffects": lambda Z, groups: pm.demean(Z, pm.FixedEffects([groups, Y])),
    "grouped_nnls": lambda Z, groups: pm.grouped_nnls(Z, Y, groups).predict(Z, groups),
    "clusters": lambda Z, groups: (
        pm.grouped_nnls(Z, X[:, 2] ** 2, Y, lower=None, cov="cluster", clusters=groups).stderr
    ),
    "StreamingGroupedNNLS": streamed,
    "fit_ranker": lambda Z, groups: pm.fit_ranker(Z, Y, groups).predict_proba(Z, groups),
    "optimal_scoring": lambda Z, groups: abs(pm.optimal_scoring(Z, groups).predict_score(Z)),
    "listwise_loss": lambda Z, groups: pm.listwise_loss(X[:, 2], Y, groups),
    "ndcg": lambda Z, groups: (pm.ndcg(X[:, 2], Y, groups), pm.mrr(X[:, 2], Y, groups)),
}
WITH_MATRIX = {
    "nnls": lambda A: pm.nnls(A, Y),
    "NNLS": lambda A: pm.NNLS(A).solve(Y),
    "nnls_batch": lambda A: pm.nnls_batch(A, [Y]),
    "Projector": lambda A: pm.demean(Y, pm.Projector(A)),
    "pca": lambda A: pm.pca(A, 2).transform(A),
    "orthogonal_nmf": lambda A: pm.orthogonal_nmf(A, 2, rng=0).transform(A),
    "duality_gap": lambda A: pm.optimize.duality_gap(A, Y, np.ones(4)),
} | {
    name: lambda A, function=function: function(A, CODES)
    for name, function in WITH_GROUPS.items()
    if name not in ("listwise_loss", "ndcg")
}


@pytest.mark.parametrize("kind", FRAMES)
@pytest.mark.parametrize("name", WITH_MATRIX)
def test_columns_of_numbers(name, kind):
    got, expected = (numbers_of(WITH_MATRIX[name](A)) for A in (FRAMES[kind], X))

    assert_allclose(got, expected, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("kind", LABELS)
@pytest.mark.parametrize("name", WITH_GROUPS)
def test_columns_of_labels(name, kind):
    got, expected = (numbers_of(WITH_GROUPS[name](X, of)) for of in (LABELS[kind], CODES))

    assert_allclose(got, expected, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("column", [WORDS, LABELS["unused levels"], DAYS])
@pytest.mark.parametrize("library", [pd.DataFrame, pl.from_pandas, pa.table])
@pytest.mark.parametrize("name", WITH_MATRIX)
def test_a_column_that_holds_no_numbers_is_named(name, library, column):
    with pytest.raises(TypeError, match=r"column 'd' of . must hold real numbers"):
        WITH_MATRIX[name](library(MIXED.reset_index(drop=True).assign(d=column)))


@pytest.mark.parametrize("kind", ["nullable", "Arrow-backed"])
@pytest.mark.parametrize(
    "name", sorted(WITH_MATRIX.keys() - {"demean", "FixedEffects", "nnls_batch"})
)
def test_a_solver_names_the_column_of_a_null(name, kind):
    frame = FRAMES[kind].copy()
    frame.iloc[3, 3] = pd.NA

    with pytest.raises(ValueError, match=r"\[3, 3\] = nan \(column 'd'\)"):
        WITH_MATRIX[name](frame)


@pytest.mark.parametrize("fitted", [kind for kind in LABELS if "time zone" in kind])
@pytest.mark.parametrize("given", [kind for kind in LABELS if "time zone" in kind])
def test_an_instant_is_the_same_label_in_any_time_zone(fitted, given):
    got = pm.grouped_nnls(X, Y, LABELS[fitted]).predict(X, LABELS[given])

    assert_allclose(got, WITH_GROUPS["grouped_nnls"](X, CODES))


def test_a_multiindex_is_refused_as_labels_with_both_ways_out():
    with pytest.raises(ValueError, match=r"MultiIndex.*to_frame.*to_flat_index"):
        pm.demean(MIXED, MIXED.index)

    assert pm.Groups(MIXED.index.to_flat_index()).n_groups == 40
    assert_allclose(pm.demean(MIXED, MIXED.index.to_frame()), 0, atol=1e-14)


def test_repeated_column_names_are_refused():
    with pytest.raises(ValueError, match="'a'"):
        pm.nnls(MIXED.set_axis(list("aacd"), axis=1), Y)


@pytest.mark.parametrize(
    "call",
    [
        lambda A, y: pm.fit_ranker(A, y, CODES),
        lambda A, y: pm.optimal_scoring(A, y),
        lambda A, y: pm.ndcg(A["c"], y, CODES),
        lambda A, y: pm.StreamingGroupedNNLS(4).add(A, y, CODES),
        lambda A, y: pm.NNLS(A).solve(y),
        lambda A, y: pm.NNLS(A, weights=y),
        lambda A, y: pm.Projector(A, weights=y),
        lambda A, y: pm.FixedEffects(A, weights=y),
        lambda A, y: pm.demean(y, A),
        lambda A, y: pm.demean(y, pm.FixedEffects(A)),
        lambda A, y: pm.demean(y, pm.Projector(A)),
        lambda A, y: pm.grouped_nnls(A, Y, CODES, cov="cluster", clusters=y),
        lambda A, y: pm.grouped_nnls(A, Y, Y).predict(A, y),
        lambda A, y: pm.optimize.duality_gap(A, y, np.ones(4)),
    ],
)
def test_indexes_that_disagree_are_refused(call):
    with pytest.raises(ValueError, match="different pandas indexes"):
        call(MIXED, pd.Series(Y, ROWS)[::-1])
