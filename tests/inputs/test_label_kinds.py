"""Labels that are held in one type and come back in another."""

import datetime
import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import partialmin as pm

Z, P = [1.0, 2, 1, 2], [12.0, 14, 22, 24]
DAYS = [datetime.date(2024, 2, 5), datetime.date(2024, 2, 6)]
ROME = pd.Series(pd.to_datetime(DAYS)).dt.tz_localize("Europe/Rome")


def twice(labels):
    return (labels if isinstance(labels, pd.Series) else pd.Series(labels)).take([0, 0, 1, 1])


def streamed(labels):
    stream = pm.StreamingGroupedNNLS(1)
    stream.add(Z, P, labels)
    return pickle.loads(pickle.dumps(stream)).solve()


def two_way(labels):
    fit = pm.grouped_nnls(Z, P, pd.DataFrame({"a": labels, "b": 0}))
    return lambda z, new, **options: fit.predict(z, pd.DataFrame({"a": new, "b": 0}), **options)


PREDICTORS = {
    "one factor": lambda labels: pm.grouped_nnls(Z, P, labels).predict,
    "stored": lambda labels: pickle.loads(pickle.dumps(pm.grouped_nnls(Z, P, labels))).predict,
    "stream": lambda labels: streamed(labels).predict,
    "two factors": two_way,
}
each_predictor = pytest.mark.parametrize("fitted", PREDICTORS.values(), ids=PREDICTORS)


@each_predictor
@pytest.mark.parametrize(
    ("known", "new"),
    [
        ([11, 12], [11.0, 12.0]),
        ([0.1, 0.2], np.float32([0.1, 0.2])),
        ([0.1, 0.2], [Decimal("0.1"), Decimal("0.2")]),
        (DAYS, np.array(DAYS, "M8[ns]")),
        (ROME, ROME.dt.tz_convert("Asia/Tokyo")),
        ([("a", 1), ("b", 2)], [("a", 1.0), ("b", 2.0)]),
        ([b"7\0", b"7"], [b"7\0", b"7"]),
    ],
)
def test_equal_labels_match_across_types(backend, fitted, known, new):
    assert_allclose(fitted(twice(known))(Z, twice(new)), P)


@each_predictor
@pytest.mark.parametrize("unseen", ["raise", "mean"])
@pytest.mark.parametrize(
    ("known", "new"),
    [
        ([11, 12], ["11", "12"]),
        (["11", "12"], [11, 12]),
        (["a", "b"], [b"a", b"b"]),
        (DAYS, ["2024-02-05", "2024-02-06"]),
        ([("a", 1), ("b", 2)], [("a", "1"), ("b", "2")]),
    ],
)
def test_labels_of_another_kind_are_refused(fitted, unseen, known, new):
    with pytest.raises(ValueError, match="must be of one kind"):
        fitted(twice(known))(Z, twice(new), unseen=unseen)


@each_predictor
def test_zoned_and_naive_times_do_not_meet_in_silence(fitted):
    naive = ROME.dt.tz_convert("UTC").dt.tz_localize(None)
    for known, new in (ROME, naive), (naive, ROME):
        with pytest.warns(UserWarning, match="have a zone.*have none"):
            assert_allclose(fitted(twice(known))(Z, twice(new)), P)


@pytest.mark.parametrize("missing", [np.nan, None, pd.NA, pd.NaT])
def test_a_composite_label_with_a_missing_part_is_missing(missing):
    labels = pd.Series([("a", 1), ("a", missing), ("a", missing)])
    for given in labels, labels.to_numpy():
        with pytest.raises(ValueError, match="missing or infinite label in row 1"):
            pm.Groups(given)


@pytest.mark.parametrize("wrap", [lambda array: array, lambda array: pa.chunked_array([array])])
def test_an_ordered_arrow_dictionary_keeps_its_order(wrap):
    labels = pa.DictionaryArray.from_arrays([2, 0, 1], ["low", "mid", "high"], ordered=True)
    assert pm.Groups(wrap(labels)).labels.tolist() == ["low", "mid", "high"]


@pytest.mark.parametrize("wrap", [pd.Series, pl.Series, pa.array, list])
def test_decimals_are_numbers(wrap):
    values = wrap([Decimal("1.5"), Decimal("3.5"), Decimal("5.0")])
    assert_allclose(pm.demean(values, [0, 0, 1]), [-1, 1, 0])


@pytest.mark.parametrize("wrap", [pd.array, pl.Series, pa.array])
def test_nullable_booleans_are_numbers(wrap):
    assert_allclose(pm.demean(wrap([True, False, None]), [0, 0, 1]), [0.5, -0.5, np.nan])
