"""A tick's label and row take short cuts once the stream has seen their like."""

import datetime
import zoneinfo

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import partialmin as pm
from streams import sample_rows

START = pd.Timestamp("2020-01-01")
LABELS = {
    "text": lambda day: f"day {day}",
    "timestamp": lambda day: START + pd.Timedelta(days=day, nanoseconds=1),
    "zoned": lambda day: (START + pd.Timedelta(days=day)).tz_localize("Asia/Tokyo"),
    "date": lambda day: START.date() + datetime.timedelta(day),
    "datetime64": lambda day: np.datetime64("2020-01-01") + day,
    "period": lambda day: START.to_period("D") + day,
    "tuple": lambda day: ("east", day),
    "float": lambda day: day / 2,
}


@pytest.mark.parametrize("kind", LABELS)
def test_labels_come_go_and_return(backend, kind):
    Z, p, _ = sample_rows(400)
    days = (np.arange(400) // 2 % 90).tolist()  # More than the table holds before it is purged.
    stream, plain = (pm.StreamingGroupedNNLS(3, window=20) for _ in range(2))

    for z, target, day in zip(Z, p, days, strict=True):
        stream.add(z, target, LABELS[kind](day))
        plain.add(z, target, day)

    assert_allclose(stream.solve().intercepts, plain.solve().intercepts)


def test_the_two_readings_of_a_repeated_hour_stay_apart(backend):
    first = datetime.datetime(2020, 10, 25, 2, 30, tzinfo=zoneinfo.ZoneInfo("Europe/Berlin"))
    stream = pm.StreamingGroupedNNLS(1)

    for fold in (0, 0, 0, 1, 1):
        stream.add([1], 1, first.replace(fold=fold))

    assert len(stream.solve().labels) == 2


@pytest.mark.parametrize(
    ("seen", "new", "message"),
    [
        (0.5, np.nan, "missing"),
        (np.datetime64("2020"), np.datetime64("NaT"), "missing"),
        (("a", 1.0), ("a", np.nan), "missing"),
        (("a", 1), ("a", "1"), "one kind"),
        (START, "2020", "one kind"),
    ],
)
def test_a_trusted_kind_still_refuses_bad_labels(backend, seen, new, message):
    stream = pm.StreamingGroupedNNLS(1)
    stream.add([1], 1, seen)

    with pytest.raises(ValueError, match=message):
        stream.update([1], 1, new)
    assert len(stream.solve().labels) == 1


def test_every_naive_time_among_zoned_ones_warns(backend):
    stream = pm.StreamingGroupedNNLS(1)
    stream.add([1], 1, START.tz_localize("UTC"))

    for _ in range(2):
        with pytest.warns(UserWarning, match="have a zone"):
            stream.add([1], 1, START)


def test_rows_of_frames_are_matched_by_name_at_every_tick(backend):
    import polars as pl

    Z, p, groups = sample_rows(24)
    frame = pd.DataFrame(Z, columns=["a", "b", "c"])
    spellings = [
        lambda row: frame.iloc[row],
        lambda row: frame.iloc[row],
        lambda row: frame.iloc[row][["c", "a", "b"]],
        lambda row: frame.iloc[row].astype(object),
        lambda row: frame.iloc[row].astype("Float64"),
        lambda row: pl.Series(Z[row]),
    ]
    stream, plain = (pm.StreamingGroupedNNLS(3) for _ in range(2))

    for row in range(24):
        coef = stream.update(spellings[row % 6](row), p[row], groups[row])
        assert_array_equal(coef, plain.update(Z[row], p[row], groups[row]))
    with pytest.raises(ValueError, match="has unknown"):
        stream.update(frame.iloc[0].rename({"a": "d"}), 1, 1)
