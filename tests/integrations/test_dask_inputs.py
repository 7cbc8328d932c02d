"""Dask gives the answers and the refusals of memory, whatever form the rows come in."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import partialmin as pm
from partialmin.integrations import dask as lazy_pm

FUNCTIONS = {
    "demean": lambda Z, y, groups: lazy_pm.demean(Z, groups, weights=y).compute(),
    "grouped_nnls": lazy_pm.grouped_nnls,
    "fit_ranker": lazy_pm.fit_ranker,
}


@pytest.fixture(autouse=True)
def _on_this_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


def by_pandas(rows, column="x0"):
    return rows[column].to_numpy() - rows.groupby("g")[column].transform("mean").to_numpy()


@pytest.mark.parametrize("backend", ["numpy", pm.info().isa], indirect=True)
@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("height", [3, 24])
def test_a_nan_stays_in_its_group_and_column(backend, value, weighted, height):
    rng = np.random.default_rng(0)
    Z, groups = rng.normal(size=(24, 3)), np.arange(24) % 4
    weights = 1 + rng.random(24) if weighted else None
    Z[0, 0] = Z[13, 2] = value

    got = lazy_pm.demean(da.from_array(Z, (height, 3)), groups, weights=weights).compute()

    is_spoilt = np.c_[groups == 0, groups < 0, groups == 1]
    clean = np.where(is_spoilt, 0, Z)
    w = np.ones(24) if weights is None else weights
    means = np.array([np.average(clean[at::4], 0, w[at::4]) for at in range(4)])
    assert_array_equal(~np.isfinite(got), is_spoilt)
    assert_allclose(got[~is_spoilt], (clean - means[groups])[~is_spoilt], atol=1e-14)


Y, LISTS = [1.0, 0, 0, 1], [0, 0, 1, 1]
BACKWARDS = pd.Series(Y, [3, 2, 1, 0])


@pytest.mark.parametrize("function", FUNCTIONS)
@pytest.mark.parametrize(
    ("y", "groups", "message"),
    [
        (np.ma.masked_equal(Y, 0), LISTS, "masked"),
        (Y, np.ma.masked_equal(LISTS, 0), "masked"),
        (da.ma.masked_equal(da.from_array(Y, 2), 0), LISTS, "masked"),
        (Y, da.ma.masked_equal(da.from_array(LISTS, 2), 0), "masked"),
        (Y, ["a", "a", np.nan, np.nan], "missing"),
        (Y, pd.array([1, 1, None, None]), "missing"),
        (Y, dd.from_pandas(pd.Series(["a", "a", None, None], dtype="category"), 2), "missing"),
        (Y, [1, 1, "1", "1"], "one kind"),
        (BACKWARDS, pd.Series(LISTS), "different pandas indexes"),
        (BACKWARDS, dd.from_pandas(pd.Series(LISTS), 2), "different pandas indexes"),
        (dd.from_pandas(pd.Series(Y), 2), pd.Series(LISTS)[::-1], "different pandas indexes"),
        (Y, LISTS[1:], "groups has 3 rows"),
    ],
)
def test_what_memory_refuses_is_refused(function, y, groups, message):
    with pytest.raises((TypeError, ValueError), match=message):
        FUNCTIONS[function](da.from_array(np.arange(4.0), 2), y, groups)


def labels_of(kind, codes):
    text = pd.Series(np.array(list("fbdaec"))[codes])
    times = pd.Series(pd.to_datetime(codes, unit="h", utc=True)).dt.tz_convert("Asia/Tokyo")
    dictionary = pa.DictionaryArray.from_arrays(codes, list("fbdaec"), ordered=True)
    return {
        "text": text,
        "arrow text": text.astype(pd.ArrowDtype(pa.string())),
        "categories": text.astype(pd.CategoricalDtype(list("zedcbaf"))),
        "arrow dictionary": pd.Series(pd.arrays.ArrowExtensionArray(dictionary)),
        "zoned": times,
        "nullable": pd.Series(2**60 - codes, dtype="Int64"),
        "unsigned": pd.Series(2**63 + codes.astype(np.uint64)),
        "enum": pl.Series(text.tolist(), dtype=pl.Enum(list("fedcba"))),
        "with empty groups": pm.Groups.from_codes(codes + 1, 8),
    }[kind]


def check_against_memory(lazy, X, y, groups):
    """Each group is one list."""
    fit, expected = (
        lazy_pm.grouped_nnls(*lazy, lower=None),
        pm.grouped_nnls(X, y, groups, lower=None),
    )
    assert_array_equal(fit.labels, expected.labels)
    assert_allclose(fit.intercepts, expected.intercepts, atol=1e-12)
    assert_allclose(fit.predict(X, groups), expected.predict(X, groups), atol=1e-12)
    assert_allclose(lazy_pm.demean(lazy[0], lazy[2]).compute(), pm.demean(X, groups), atol=1e-14)
    options = {"list_weights": 1.0 + np.arange(len(fit.labels)), "tol": 1e-4}
    assert_allclose(
        lazy_pm.fit_ranker(*lazy, **options).coef, pm.fit_ranker(X, y, groups, **options).coef
    )


IN_PANDAS = [
    "text",
    "arrow text",
    "categories",
    "arrow dictionary",
    "zoned",
    "nullable",
    "unsigned",
]


@pytest.mark.parametrize("kind", [*IN_PANDAS, "unknown categories"])
def test_labels_of_any_kind_in_a_frame(kind):
    X, y = np.random.default_rng(0).random((2, 24))
    groups = labels_of(kind if kind in IN_PANDAS else "text", np.arange(24) // 4)
    rows = pd.DataFrame({"x": X, "y": y, "g": groups})
    frame = dd.from_map(lambda at: rows[at], [slice(8), slice(0), slice(8, 24)], meta=rows[:0])
    lazy_groups = frame["g"] if kind in IN_PANDAS else frame["g"].astype("category")

    check_against_memory((frame["x"], frame["y"], lazy_groups), X, y, groups)


@pytest.mark.parametrize("kind", ["categories", "zoned", "nullable", "enum", "with empty groups"])
def test_labels_of_any_kind_in_memory(kind):
    X, y = np.random.default_rng(0).random((2, 24))
    groups = labels_of(kind, np.arange(24) // 4)

    check_against_memory((da.from_array(X, ((8, 0, 16),)), y, groups), X, y, groups)


def in_two_types(first, second, as_series):
    z = np.array([1.0, 2, 4, 8])
    if not as_series:
        parts = [da.from_delayed(dask.delayed(of), (2,), first.dtype) for of in (first, second)]
        return da.from_array(z, 2), da.from_array(Y, 2), da.concatenate(parts)
    parts = [pd.DataFrame({"z": z[:2], "y": Y[:2], "g": first})]
    parts.append(pd.DataFrame({"z": z[2:], "y": Y[2:], "g": second}))
    with dask.config.set({"dataframe.convert-string": False}):
        frame = dd.from_map(lambda at: parts[at], [0, 1], meta=parts[0][:0], enforce_metadata=False)
    return frame["z"], frame["y"], frame["g"]


TIMES = pd.to_datetime([1, 1])


@pytest.mark.parametrize("function", FUNCTIONS)
@pytest.mark.parametrize(
    ("first", "second", "as_series"),
    [
        (np.array([1, 1]), np.array(["1", "1"]), False),
        (np.array([1, 1]), np.array(["1", "1"]), True),
        (np.array([1, 1]), TIMES.to_numpy(), False),
        (TIMES, TIMES.tz_localize("UTC"), True),
    ],
)
def test_partitions_with_labels_of_different_kinds_are_refused(function, first, second, as_series):
    with pytest.raises(TypeError, match="of one kind"):
        FUNCTIONS[function](*in_two_types(first, second, as_series))


@pytest.mark.parametrize(
    ("first", "second", "as_series", "means"),
    [
        (np.array([1, 2]), np.array([1.0, 2.0]), False, [2.5, 5] * 2),
        (2**60 + np.array([1, 2]), 2**60 + np.array([1, 2], np.uint64), False, [2.5, 5] * 2),
        (2**60 + np.array([1, 2]), 2**60 + np.array([1, 2], np.uint64), True, [2.5, 5] * 2),
        (2**60 + np.array([0, 1]), np.array([2.0**60, 0]), True, [2.5, 2, 2.5, 8]),
        (TIMES.tz_localize("UTC"), TIMES.tz_localize("UTC").tz_convert("Asia/Tokyo"), True, 3.75),
    ],
)
def test_labels_of_different_types_meet_where_they_are_equal(first, second, as_series, means):
    z, _, groups = in_two_types(first, second, as_series)

    assert_allclose(lazy_pm.demean(z, groups).compute(), np.subtract([1, 2, 4, 8], means))


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """So wide that Dask merges the partitions of a narrow read."""
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("files")
    rows = pd.DataFrame(rng.normal(size=(120, 13))).add_prefix("x")
    rows = rows.assign(g=rng.integers(7, size=120), row=np.arange(120))
    dd.from_pandas(rows, 6).to_parquet(folder / "repeating", write_index=False)
    dd.from_pandas(rows, 6).to_parquet(folder / "indexed")
    return rows, folder


READS = {
    "plain": lambda folder: dd.read_parquet(folder / "repeating"),
    "arrow": lambda folder: dd.read_parquet(folder / "repeating", filesystem="arrow"),
    "divisions": lambda folder: dd.read_parquet(folder / "indexed", calculate_divisions=True),
    "filtered": lambda folder: (frame := READS["plain"](folder))[frame["row"] >= 50],
    "shuffled": lambda folder: READS["plain"](folder).shuffle("x1"),
    "set index": lambda folder: READS["plain"](folder).set_index("x1"),
}


@pytest.mark.parametrize("read", READS)
@pytest.mark.slow
def test_a_demeaned_column_lands_on_its_own_rows(files, read):
    frame = READS[read](files[1])
    centred = lazy_pm.demean(frame["x0"], frame["g"])
    both = frame.assign(r=centred, mean=frame["x0"] - centred)

    for got in (both.compute(), both[["x0", "g", "row", "r", "mean"]].compute()):
        assert_allclose(got["r"], by_pandas(got), atol=1e-14)
        assert_allclose(got["mean"], got["x0"].to_numpy() - by_pandas(got), atol=1e-14)
    # The means are those of all the rows, whichever of them are then kept.
    for kept in (both[both["row"] > 100][["row", "r"]].compute(), both.partitions[-1].compute()):
        assert_allclose(kept["r"], got.set_index("row")["r"][kept["row"]], atol=1e-14)
    assert centred.divisions == frame.divisions


def test_arguments_from_separate_reads_stay_in_step(files):
    rows, folder = files
    frame, other = READS["divisions"](folder), dd.from_pandas(rows, 4)
    repeating = READS["plain"](folder)
    apart = dd.from_map(lambda at: rows[at : at + 20].reset_index(), range(0, 120, 20))

    got = frame.assign(r=lazy_pm.demean(frame["x0"], other["g"])).compute()
    fit = lazy_pm.grouped_nnls(repeating["x0"], apart["x1"], repeating["g"], lower=None)
    with pytest.warns(UserWarning, match="not columns of one Dask frame"):
        centred = lazy_pm.demean(repeating["x0"], apart["g"])

    x, y = by_pandas(rows), by_pandas(rows, "x1")
    assert_allclose(got["r"], x, atol=1e-14)
    assert_allclose(centred.to_dask_array().compute(), x, atol=1e-14)
    assert_allclose(fit.coef, x @ y / (x @ x))


def test_both_passes_see_the_same_rows_and_errors_name_their_partition():
    rng, rows = np.random.default_rng(0), pd.DataFrame({"g": [0.0, 1] * 9})
    frame = dd.from_pandas(rows, 6).map_partitions(lambda of: of.assign(x0=rng.random(len(of))))

    got = frame.assign(r=lazy_pm.demean(frame["x0"], frame["g"])).compute()

    assert_allclose(got["r"], by_pandas(got), atol=1e-15)
    frame = dd.from_pandas(got.assign(g=got["g"].where(got.index != 7)), 6)
    with pytest.raises(ValueError, match=r"in partition 2: .*missing"):
        lazy_pm.demean(frame["x0"], frame["g"]).compute()


@pytest.mark.parametrize("single", ["float32", "Float32", "float32[pyarrow]", "array"])
def test_float32_columns_are_collinear_at_float32_precision(single):
    rng = np.random.default_rng(0)
    a, b, p, noise = rng.normal(size=(4, 200))
    groups = np.arange(200) % 5
    rows = pd.DataFrame({"a": 8 + a, "shifted": 8 + a + 0.031 * groups, "b": b})
    rows["near"] = b + 1e-9 * noise  # In float64 this differs from b.

    if single == "array":
        Z = da.from_array(rows.to_numpy(np.float32)[:, :3], (70, 3))
        assert lazy_pm.grouped_nnls(Z, p, groups).unidentified == (0, 1)
        return
    frame = dd.from_pandas(rows.astype({"a": single, "shifted": single}).assign(p=p, g=groups), 3)
    for columns, expected in (["a", "shifted", "b"], ("a", "shifted")), (["a", "b", "near"], ()):
        assert lazy_pm.grouped_nnls(frame[columns], frame["p"], frame["g"]).unidentified == expected


def test_a_split_list_is_named_by_its_label_and_rechunking_mends_it():
    x, lists = da.from_array([1.0, 0, 1, 0], 3), list("aabb")

    with pytest.raises(ValueError, match=r"list 'b' spans partitions.*rechunk"):
        lazy_pm.fit_ranker(x, Y, lists)
    assert lazy_pm.fit_ranker(x.rechunk(2), Y, lists).coef == 0


@pytest.mark.parametrize("function", ["grouped_nnls", "fit_ranker"])
def test_a_target_of_none_is_refused(function):
    with pytest.raises(TypeError, match=r"^[py] must be a Dask array.*got None"):
        FUNCTIONS[function](da.ones(4), None, LISTS)
