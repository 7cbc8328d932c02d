"""Streams that forget by time: a span or a half-life."""

import datetime
import pickle
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import partialmin as pm
from partialmin._results import _storage
from streams import EVENTS, assert_matches_fresh_fit, filled, history, irregular_times, sample_rows


def rows_in(stream):
    return stream.__getstate__()["counts"][::2].sum()


@pytest.mark.parametrize("span", [1, 7, 40.5, 10**6])
def test_a_span_holds_the_rows_after_its_start(backend, span):
    (Z, p, groups), time = sample_rows(90), irregular_times(90)
    stream = pm.StreamingGroupedNNLS(3, span=span)

    for row in range(len(p)):
        stream.add(Z[row], p[row], groups[row], time=time[row])
        held = np.flatnonzero(time[: row + 1] > time[row] - span)
        assert_matches_fresh_fit(stream, Z[held], p[held], groups[held])
        assert rows_in(stream) == len(held)


def test_a_span_of_floats_rounds_as_the_callers_arithmetic_does(backend):
    time, stream = np.arange(60) * 0.1, pm.StreamingGroupedNNLS(1, span=0.7)

    for row, now in enumerate(time):
        stream.add(row, 1, 0, time=now)
        assert rows_in(stream) == np.sum(time[: row + 1] > now - 0.7)


def test_a_span_that_rounds_to_nothing_keeps_the_newest_time(backend):
    stream = filled(*sample_rows(4), time=[1e9, 2e9, 2e9, 2e9], span=1e-9)

    assert rows_in(stream) == 3


@pytest.mark.parametrize("halflife", [4, 30.5, 1e9])
def test_a_halflife_weighs_rows_by_their_age(backend, halflife):
    (Z, p, groups), time = sample_rows(90), irregular_times(90) - 500
    weights = np.resize([1, 0, 2.5], 90)

    stream = filled(Z, p, groups, weights, time, halflife=halflife)

    faded = weights * 0.5 ** ((time[-1] - time) / halflife)
    assert_matches_fresh_fit(stream, Z, p, groups, weights=faded)


@pytest.mark.parametrize("gap", [30, 300, 900])
def test_rows_that_have_faded_far_decide_the_fit_until_others_do(backend, gap):
    Z, p, groups = sample_rows(41)
    stream = filled(Z[:-1], p[:-1], groups[:-1], time=0, halflife=1)

    coef = stream.update(Z[-1], p[-1], groups[-1], time=gap)

    # The new row pins its group's mean, as any weight that dwarfs the others would.
    weights = np.r_[np.ones(40), 1e13]
    assert_allclose(coef, pm.grouped_nnls(Z, p, groups, weights=weights).coef, atol=1e-8)


@pytest.mark.parametrize("gap", [1001, 1060, 1100, 1e6, 1e90])
@pytest.mark.parametrize("memory", ["span", "halflife"])
def test_after_a_long_gap_only_the_new_rows_count(backend, memory, gap):
    Z, p, groups = sample_rows(70)
    stream = filled(1e90 * Z[:40], 1e90 * p[:40], groups[:40] + 2, time=0, **{memory: 1})

    assert_array_equal(stream.update(Z[40], p[40], groups[40], time=gap), 0)
    assert stream.solve().unidentified == (0, 1, 2)
    stream.add(Z[41:], p[41:], groups[41:], time=gap)
    assert_matches_fresh_fit(stream, Z[40:], p[40:], groups[40:])


@pytest.mark.parametrize(("span", "n_groups"), [(150, 5), (400, 100)])
@pytest.mark.parametrize("event", EVENTS)
def test_every_tick_of_a_span_equals_a_fresh_fit(isa, event, span, n_groups):
    Z, p, groups, weights = history(event, span // 2, n_groups)
    time = irregular_times(len(p))
    stream = pm.StreamingGroupedNNLS(3, span=span, lower=None)

    coefs = stream.replay(Z, p, groups, weights=weights, time=time)

    assert time[-1] - span > time[40]
    for row in range(40, len(p)):
        held = np.flatnonzero(time[: row + 1] > time[row] - span)
        fit = pm.grouped_nnls(Z[held], p[held], groups[held], weights=weights[held], lower=None)
        if not fit.unidentified:
            sizes = np.sqrt(weights[held] @ Z[held] ** 2 / (weights[held] @ p[held] ** 2))
            assert_allclose(coefs[row] * sizes, fit.coef * sizes, rtol=1e-7, atol=1e-9)


def test_a_span_grows_after_its_ring_has_wrapped(isa):
    Z, p, groups = sample_rows(30_000)
    time = np.r_[np.arange(100.0), np.linspace(100, 125, 29_900)]
    stream = filled(Z[:90], p[:90], groups[:90], time=time[:90], span=10)
    for row in range(90, 300):
        stream.add(Z[row], p[row], groups[row], time=time[row])
    stream.add(Z[300:], p[300:], groups[300:], time=time[300:])

    assert_matches_fresh_fit(stream, *(rows[time > 115] for rows in (Z, p, groups)))


# Summer time ends in London on the 27th.
DAYS = irregular_times(30)
DATES = pd.Series(pd.Timestamp("2024-10-01") + pd.to_timedelta(DAYS, "D"))
ZONED = DATES.dt.tz_localize("UTC").dt.tz_convert("Europe/London")
SPELLINGS = {
    **{unit: DATES.to_numpy().astype(f"M8[{unit}]") for unit in ("D", "6h", "m", "s", "ns")},
    "pandas": DATES,
    "index": pd.DatetimeIndex(DATES).as_unit("ms"),
    "zoned": ZONED,
    "pandas on Arrow": ZONED.astype("timestamp[us, tz=Europe/London][pyarrow]"),
    "categorical": DATES.astype("category"),
    "polars": pl.Series(DATES),
    "zoned polars": pl.Series(ZONED),
    "polars dates": pl.Series(DATES).dt.date(),
    "arrow": pa.array(ZONED),
    "timestamps": list(ZONED),
    "datetimes": [stamp.to_pydatetime() for stamp in DATES],
    "zoned datetimes": [t.to_pydatetime().astimezone(ZoneInfo("Europe/London")) for t in ZONED],
    "dates": DATES.dt.date,
    "old dates": [datetime.date(1066, 1, 1) + datetime.timedelta(int(day)) for day in DAYS],
    "far times": pd.Series(np.datetime64("3000-01-01", "s") + DAYS.astype("m8[D]")),
    "swapped bytes": DATES.to_numpy().astype(">M8[s]"),
    "durations": pd.to_timedelta(DAYS, "D"),
    "timedeltas": [datetime.timedelta(int(day)) for day in DAYS],
}


@pytest.mark.parametrize("memory", ["span", "halflife"])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_times_of_any_library_and_unit_mean_the_same(backend, spelling, memory):
    (Z, p, groups), time = sample_rows(30, n_groups=2), SPELLINGS[spelling]
    whole, single = (pm.StreamingGroupedNNLS(3, **{memory: "30D"}) for _ in range(2))

    whole.add(Z, p, groups, time=time)
    for *row, now in zip(
        Z, p, groups, time.to_pylist() if spelling == "arrow" else time, strict=True
    ):
        single.update(*row, time=now)

    expected = filled(Z, p, groups, time=DAYS, **{memory: 30})
    for stream in (whole, single):
        assert rows_in(stream) == rows_in(expected)
        assert_allclose(stream.solve().rss, expected.solve().rss, rtol=1e-13)


def test_months_are_times_but_no_durations(backend):
    months = np.arange("2024-01", "2024-05", dtype="M8[M]")

    assert rows_in(filled(*sample_rows(4), time=months, span="60D")) == 2
    assert rows_in(filled(*sample_rows(4), time=months, span="61D")) == 3


@pytest.mark.parametrize(
    "span",
    [
        "36h", "1.5D", "1d12h", "1 day 720 min", "2160m", pd.Timedelta("36h"), pd.offsets.Hour(36),
        np.timedelta64(129_600_000, "ms"), datetime.timedelta(1.5),
    ],
)  # fmt: skip
def test_durations_of_any_spelling_mean_the_same(span):
    stream = pm.StreamingGroupedNNLS(1, span=span)

    assert (stream.span, stream.halflife) == (np.timedelta64(36, "h"), None)
    assert "span 36 hours" in repr(stream)


START = 1_700_000_000_000_000_001


@pytest.mark.parametrize(
    ("spell", "length"),
    [(int, 3), (lambda count: np.datetime64(count, "ns"), "3ns"), (pd.Timestamp, pd.Timedelta(3))],
)
def test_nanoseconds_keep_every_digit(backend, spell, length):
    (Z, p, _), time = sample_rows(9, 1), [spell(START + step) for step in range(9)]
    span = filled(Z[:8], p[:8], 0, time=np.array(time[:8]), span=length)
    halflife = filled(Z[:8], p[:8], 0, time=time[:8], halflife=length)

    for stream in (span, halflife):
        with pytest.raises(ValueError, match="may not go back"):
            stream.update(Z[8], p[8], 0, time=time[6])
        stream.update(Z[8], p[8], 0, time=time[8])

    assert rows_in(span) == 3
    assert_matches_fresh_fit(halflife, Z, p, [0] * 9, weights=0.5 ** (np.arange(9)[::-1] / 3))


def test_times_may_cross_the_whole_range_of_int64(backend):
    stream = filled(*sample_rows(3), time=np.array([-(2**63), 0, 2**63 - 1]), span=2**63 - 1)

    assert rows_in(stream) == 1


NOW = pd.Timestamp("2024-03-01")
DAY = pd.Timedelta("1D")


@pytest.mark.parametrize("method", ["add", "replay"])
@pytest.mark.parametrize("memory", ["span", "halflife"])
@pytest.mark.parametrize(
    ("first", "time", "message"),
    [
        (5, None, "needs the time"),
        (5, 4.5, "4.5 is before the stream's newest, 5"),
        (5, np.array([7, 6]), r"time\[1\] = 6 follows 7"),
        (5, np.array([6, np.nan]), "missing .* in row 1"),
        (5, np.array([6, np.inf]), "within ±1e100"),
        (5, np.array([True, True]), "got bool"),
        (5, np.array([6, 2**63], np.uint64), "fit in int64"),
        (5, 2**70, "fit in int64"),
        (5, pd.MultiIndex.from_arrays([[6, 7], [1, 1]]), "get_level_values"),
        (5, np.arange(6, 9), "one entry per row"),
        (5, NOW, "holds naive times, which .* cannot use"),
        (5, np.timedelta64(6, "s"), "holds durations"),
        (5, [6, NOW], "of one kind"),
        (NOW, None, "needs the time"),
        (NOW, 2 * 10**18, "holds numbers"),
        (NOW, np.full(2, 2 * 10**18), "holds numbers"),
        (NOW, NOW - DAY, "2024-02-29T00:00:00 is before"),
        (NOW, pd.Series([NOW + DAY, NOW]), r"time\[1\] = 2024-03-01"),
        (NOW, pd.NaT, "missing"),
        (NOW, np.datetime64("NaT", "s"), "missing"),
        (NOW, [NOW, None], "missing .* in row 1"),
        (NOW, pl.Series([NOW, None]), "missing .* in row 1"),
        (NOW, (NOW + DAY).tz_localize("UTC"), "give them all a zone, or none"),
        (NOW, [NOW, NOW.tz_localize("UTC")], "naive times and zoned times"),
        (NOW, 10**5 * DAY, "holds durations"),
        (NOW, "2024-03-02", "parse text first"),
        (NOW, pd.period_range(NOW, periods=2), "must hold times"),
        (NOW, np.datetime64(1, "ps"), "below a nanosecond"),
    ],
)
def test_a_bad_time_leaves_the_stream_as_it_was(backend, method, memory, first, time, message):
    stream = filled(*sample_rows(9), time=first, **{memory: "9D" if first is NOW else 9})
    before = pickle.dumps(stream)
    Z, p = np.ones((2, 3)), np.ones(2)

    for block in (Z, pd.DataFrame(Z, columns=list("abc")).astype({"a": np.float32})):
        with pytest.raises((ValueError, TypeError), match=message):
            getattr(stream, method)(block, p, np.array([77, 1]), time=time)
    if np.ndim(time) == 0:
        with pytest.raises((ValueError, TypeError), match=message):
            stream.update(Z[0], 1.0, 77, time=time)

    assert pickle.dumps(stream) == before


@pytest.mark.parametrize("time", [1, NOW])
@pytest.mark.parametrize("memory", [{}, {"window": 4}, {"decay": 0.5}])
def test_a_stream_that_has_no_use_for_times_refuses_them(backend, memory, time):
    with pytest.raises(ValueError, match="span= or halflife="):
        pm.StreamingGroupedNNLS(1, **memory).update(np.ones(1), 1.0, 1, time=time)


def test_the_index_of_the_times_must_be_that_of_the_rows(backend):
    frame = pd.DataFrame({"z": [1.0, 2.0], "time": [2, 1]})

    with pytest.raises(ValueError, match="different pandas indexes"):
        filled(frame[["z"]], [1, 2], 0, time=frame["time"].sort_values(), span=5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"span": 0}, "span must be above 0"),
        ({"halflife": -DAY}, "halflife must be above 0"),
        ({"span": np.inf}, "finite"),
        ({"span": True}, "one real number"),
        ({"span": pd.NaT}, "must be a duration"),
        ({"span": np.timedelta64("NaT", "s")}, "must be a duration"),
        ({"span": np.timedelta64(1, "M")}, "fixed length"),
        ({"span": np.timedelta64(1)}, "fixed length"),
        ({"span": pd.offsets.MonthEnd()}, "fixed length"),
        ({"span": "1M"}, "months and years"),
        ({"span": "-3D"}, "such as '30D'"),
        ({"span": "30"}, "such as '30D'"),
        ({"span": 5, "halflife": 5}, "span and halflife exclude each other"),
        ({"window": 5, "span": "1D"}, "window and span exclude each other"),
        ({"decay": 0.5, "halflife": 1}, "decay and halflife exclude each other"),
    ],
)
def test_bad_durations_are_named(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        pm.StreamingGroupedNNLS(2, **options)


@pytest.mark.parametrize("memory", ["span", "halflife"])
def test_a_timed_stream_cannot_remove_or_merge(backend, memory):
    stream = filled(*sample_rows(9), time=0, **{memory: 5})

    with pytest.raises(ValueError, match=f"a {memory} cannot remove"):
        stream.remove(np.ones(3), 1.0, 1)
    with pytest.raises(ValueError, match=f"a {memory} cannot merge"):
        pm.StreamingGroupedNNLS(3).merge(stream)


@pytest.mark.parametrize("memory", ["span", "halflife"])
def test_a_copy_carries_on_with_the_same_bits_and_the_same_clock(backend, memory):
    (Z, p, groups), time = sample_rows(30), ZONED.dt.as_unit("ns") + pd.Timedelta(1)
    stream = filled(Z[:15], p[:15], groups[:15], time=time[:15], **{memory: "20D"})
    twin = pickle.loads(pickle.dumps(stream))

    for wrong, message in ((time[14] - pd.Timedelta(1), "go back"), (DATES[20], "zone")):
        with pytest.raises((ValueError, TypeError), match=message):
            twin.add(Z[0], p[0], 0, time=wrong)
    for *row, now in zip(Z[15:], p[15:], groups[15:], time[15:], strict=True):
        assert_array_equal(twin.update(*row, time=now), stream.update(*row, time=now))
    assert pickle.dumps(twin) == pickle.dumps(stream)


@pytest.mark.parametrize("memory", ["span", "halflife"])
def test_stored_times_that_go_back_are_refused(backend, memory):
    state = filled(*sample_rows(9), time=np.arange(9), **{memory: 5}).__getstate__()
    state["times"] = -state["times"]
    del state["checksum"]

    with pytest.raises(ValueError, match="times go back"):
        pm.StreamingGroupedNNLS.__new__(pm.StreamingGroupedNNLS).__setstate__(
            _storage.pack(**state)
        )
