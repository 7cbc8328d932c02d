"""A whole backtest in one call."""

import pickle
import signal
import threading

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

import partialmin as pm
from streams import filled, history, irregular_times, outliers_at_every_distance, sample_rows

MEMORIES = [{}, {"window": 9}, {"window": 130}, {"decay": 0.9}, {"span": 60}, {"halflife": 9.5}]


def by_updates(stream, Z, p, groups, weights=None, time=None):
    weights, time = ([None] * len(p) if rows is None else rows for rows in (weights, time))
    rows = zip(Z, p, groups, weights, time, strict=True)
    return np.array([stream.update(*row, weights=weight, time=now) for *row, weight, now in rows])


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("memory", MEMORIES)
def test_a_replay_has_the_bits_of_a_loop(backend, memory, dtype):
    Z, p, groups, _ = history(outliers_at_every_distance, 30 if backend == "numpy" else 900, 12)
    Z, weights = np.clip(Z, -1e30, 1e30).astype(dtype), np.resize([1, 0, 2.5], len(p))
    time = irregular_times(len(p)) if {"span", "halflife"} & set(memory) else None
    looped, replayed = (pm.StreamingGroupedNNLS(3, **memory) for _ in range(2))

    # Short blocks change the stream in place, and long ones a copy of it.
    for part in (slice(20), slice(20, -20), slice(-20, None)):
        rows, more = (Z[part], p[part], groups[part]), {"weights": weights[part]}
        more["time"] = None if time is None else time[part]
        assert_array_equal(replayed.replay(*rows, **more), by_updates(looped, *rows, **more))
    assert pickle.dumps(replayed) == pickle.dumps(looped)


@pytest.mark.parametrize("library", [pd, pl])
def test_a_replay_takes_frames_text_and_dates(backend, library):
    Z, p, codes = sample_rows(50)
    days = np.datetime64("2024-01-01", "ms") + irregular_times(50).astype("m8[D]")
    columns = dict(zip("abc", Z.T, strict=True)) | {"p": p, "shop": codes.astype(str), "day": days}
    frame = library.DataFrame(columns)
    stream, twin = (pm.StreamingGroupedNNLS(3, span="40D") for _ in range(2))

    coefs = [
        stream.replay(part[list(order)], part["p"], part["shop"], time=part["day"])
        for part, order in ((frame[:20], "abc"), (frame[20:], "cab"))
    ]

    assert_array_equal(np.vstack(coefs), by_updates(twin, Z, p, codes, time=days))
    assert stream.solve().feature_names == tuple("abc")


@pytest.mark.parametrize("labels", [int, str])
@pytest.mark.parametrize(
    "make", [np.zeros, lambda shape: np.zeros(shape, order="F"), lambda _: np.zeros((9, 6))[:, ::2]]
)
def test_a_replay_fills_out(backend, make, labels):
    (Z, p, groups), out = sample_rows(9), make((9, 3))

    assert pm.StreamingGroupedNNLS(3).replay(Z, p, groups.astype(labels), out=out) is out
    assert_array_equal(out, by_updates(pm.StreamingGroupedNNLS(3), Z, p, groups))


def test_a_replay_of_no_rows_gives_none(backend):
    assert pm.StreamingGroupedNNLS(3, span="1D").replay(np.ones((0, 3)), [], [], time=[]).shape == (
        0,
        3,
    )


def last_spoiled(array, value):
    array = array.astype(type(value) if value is not None else object)
    array[-1] = value
    return array


@pytest.mark.parametrize(
    ("name", "spoil", "message"),
    [
        ("Z", lambda rows: last_spoiled(rows["Z"], np.nan), r"Z\[4999, 0\] = nan"),
        ("Z", lambda rows: rows["Z"][:, :2], "Z must have shape"),
        ("p", lambda rows: last_spoiled(rows["p"], 1e200), "within ±1e100"),
        ("groups", lambda rows: last_spoiled(rows["groups"], None), "missing"),
        ("weights", lambda rows: last_spoiled(rows["weights"], -1.0), "non-negative"),
        ("out", lambda rows: rows["out"][1:], "out must have shape"),
        ("out", lambda rows: rows["out"].astype(np.float32), "dtype float64"),
        ("Z", lambda rows: rows["out"], "out overlaps Z"),
        ("p", lambda rows: rows["out"][:, 0], "out overlaps p"),
    ],
)
def test_one_bad_row_refuses_them_all(backend, name, spoil, message):
    stream, (Z, p, groups) = filled(*sample_rows(9)), sample_rows(5000)
    before, out = pickle.dumps(stream), np.zeros_like(Z)
    rows = {"Z": Z, "p": p, "groups": groups, "weights": np.ones(len(p)), "out": out}

    with pytest.raises((ValueError, TypeError), match=message):
        stream.replay(**rows | {name: spoil(rows)})

    assert pickle.dumps(stream) == before
    assert not out.any()


def test_rows_whose_coefficients_overflow_get_nan(backend):
    stream = pm.StreamingGroupedNNLS(2, window=2, lower=[1e300, -np.inf])

    with pytest.warns(pm.AccuracyWarning, match="1 of 3 rows, first at row 1, .* NaN"):
        coefs = stream.replay([[0, 0], [1e10, 1], [1e10, 1]], [0, 0, 0], 5)

    assert_array_equal(np.isnan(coefs).all(axis=1), [False, True, False])


def test_a_warning_comes_once(backend):
    Z, p, groups = sample_rows(20, n_groups=1)
    stream = filled(Z, p, groups)
    stream.add(1e12 * Z[0], 1e12, 0)
    stream.remove(1e12 * Z[0], 1e12, 0)

    with pytest.warns(pm.AccuracyWarning, match="at 20 of 20 rows, first at row 0") as caught:
        stream.replay(Z, p, groups)

    assert len(caught) == 1


@pytest.mark.parametrize("memory", [{"window": 500}, {"span": 500}])
def test_ctrl_c_ends_a_replay_and_leaves_the_stream_as_it_was(isa, memory):
    rows = 500_000
    Z, p, groups = sample_rows(1000, 24)
    time = np.arange(rows) if "span" in memory else None
    stream = filled(Z, p, groups, time=None if time is None else 0, **memory)
    before = pickle.dumps(stream)
    block = np.broadcast_to(Z[0], (rows, 24)), np.resize(p, rows), np.resize(groups, rows)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    ctrl_c = threading.Timer(0.05, signal.raise_signal, [signal.SIGINT])
    try:
        ctrl_c.start()
        with pytest.raises(KeyboardInterrupt):
            stream.replay(*block, time=time)
    finally:
        ctrl_c.cancel()
        signal.signal(signal.SIGINT, previous)

    assert pickle.dumps(stream) == before
