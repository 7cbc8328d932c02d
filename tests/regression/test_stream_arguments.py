"""What a stream takes, what it refuses, and how it is stored."""

import copy
import datetime
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import partialmin as pm
from partialmin._results import _storage
from streams import assert_matches_fresh_fit, filled, sample_rows

LABELS = {
    "strings": ["b", "a", "cc"],
    "floats": [2, 0.5, -1.0],
    "booleans": [True, False, True],
    "huge": [1, 2**70, -(2**63)],
    "unsigned": np.array([1, 2**64 - 1, 0], np.uint64),
    "narrow": np.array([1, -5, 0], np.int8),
    "dates": np.array(["2024-03-01", "2020-01-01", "2022-01-01"], "M8[D]"),
    "times": pd.to_datetime(["2024-03-01", "2020-01-01", "2022-01-01"]),
}


@pytest.mark.parametrize("kind", LABELS)
def test_labels_name_the_same_group_singly_and_in_blocks(backend, kind):
    Z, p, codes = sample_rows(30, n_groups=3)
    labels = [LABELS[kind][code] for code in codes]
    stream = pm.StreamingGroupedNNLS(3)
    for row in range(10):
        stream.update(Z[row], p[row], labels[row])
    stream = pickle.loads(pickle.dumps(stream))
    stream.add(Z[10:], p[10:], labels[10:])
    stream.remove(Z[29], p[29], labels[29])

    fresh = pm.grouped_nnls(Z[:29], p[:29], labels[:29])
    assert_allclose(stream.solve().intercepts, fresh.intercepts)
    assert_allclose(stream.solve().predict(Z, labels), fresh.predict(Z, labels))


def test_a_date_is_one_label_whatever_its_type(backend):
    stream = pm.StreamingGroupedNNLS(1)
    for day in (datetime.date(2024, 3, 1), np.datetime64("2024-03-01"), pd.Timestamp("2024-03-01")):
        stream.add(1, 1, day)

    assert len(stream.solve().labels) == 1


def test_named_columns_are_matched_by_name(backend):
    Z, p, groups = sample_rows(30)
    frame = pd.DataFrame(Z, columns=list("abc"))
    stream = filled(frame[:20], p[:20], groups[:20])
    stream.add(frame[20:29][list("cab")], p[20:29], groups[20:29])
    stream.update(frame.iloc[29][list("bca")], p[29], groups[29])

    assert assert_matches_fresh_fit(stream, Z, p, groups).feature_names == tuple("abc")
    with pytest.raises(ValueError, match=r"lacks \['c'\]"):
        stream.add(frame.rename(columns={"c": "d"}), p, groups)


def test_a_block_may_have_one_label_and_one_weight_or_no_rows(backend):
    Z, p, _ = sample_rows(9, 1)
    stream = pm.StreamingGroupedNNLS(1)
    stream.add(Z[:0], p[:0], [])
    stream.add(Z[:, 0], p, "all", weights=2)

    assert_matches_fresh_fit(stream, Z, p, ["all"] * 9, weights=np.full(9, 2))


@pytest.mark.parametrize("out", [np.zeros(3), np.zeros(6)[::2]])
def test_update_fills_out(backend, out):
    Z, p, groups = sample_rows(20)
    stream = filled(Z, p, groups)

    assert stream.update(Z[0], p[0], 0, out=out) is out
    assert_allclose(out, stream.solve().coef, atol=1e-13)


ROW = {"z": np.ones(3), "p": 1.0, "group": 1}
BLOCK = {"z": np.ones((2, 3)), "p": np.ones(2), "group": np.array([77, 1])}


@pytest.mark.parametrize(
    ("method", "arguments", "message"),
    [
        ("add", ROW | {"z": np.array([1, np.nan, 1])}, r"z\[1\] = nan"),
        ("add", ROW | {"z": np.ones(4)}, r"z must have shape \(3,\) or \(n, 3\)"),
        ("add", ROW | {"z": np.full(3, 1e200)}, "within ±1e100"),
        ("add", ROW | {"group": None}, "missing"),
        ("add", ROW | {"group": np.nan}, "missing"),
        ("add", ROW | {"group": "one"}, "one kind"),
        ("add", BLOCK | {"p": np.array([1, np.inf])}, r"p\[1\] = inf"),
        ("add", BLOCK | {"p": np.ones(3)}, "one entry per row"),
        ("add", BLOCK | {"group": np.arange(3)}, "covers 3 rows"),
        ("add", BLOCK | {"weights": np.array([1, -1])}, "non-negative"),
        ("update", ROW | {"p": np.nan, "group": 77}, "p must be finite"),
        ("update", ROW | {"weights": -1}, "non-negative"),
        ("update", ROW | {"out": np.ones(2)}, "out must have shape"),
        ("update", ROW | {"out": ROW["z"]}, "out overlaps z"),
        ("update", BLOCK, "takes one row"),
        ("remove", ROW | {"group": 77}, "group 77, which is unknown"),
        ("remove", ROW | {"group": "one"}, "group 'one', which is unknown"),
        ("remove", BLOCK, "group 77"),
        ("remove", {"z": np.ones((9, 3)), "p": np.ones(9), "group": 1}, "9 rows from group 1"),
        ("remove", ROW | {"weights": 50}, "added with"),
        ("remove", ROW | {"weights": 0}, "added with"),
        ("merge", {"other": pm.StreamingGroupedNNLS(2)}, "3 features"),
        ("merge", {"other": pm.StreamingGroupedNNLS(3, decay=0.5)}, "decay cannot merge"),
        ("merge", {"other": None}, "other must be"),
    ],
)
def test_a_refusal_leaves_the_stream_as_it_was(backend, method, arguments, message):
    stream = filled(*sample_rows(20))
    before = pickle.dumps(stream)

    with pytest.raises((ValueError, TypeError), match=message):
        getattr(stream, method)(**arguments)

    assert pickle.dumps(stream) == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"window": 0}, "window must be at least 1"),
        ({"decay": 0}, "decay must be above 0"),
        ({"decay": 1.5}, "at most 1"),
        ({"window": 5, "decay": 0.5}, "exclude each other"),
        ({"lower": [0, 0, 0]}, "one entry per column"),
    ],
)
def test_bad_settings_are_named(backend, options, message):
    with pytest.raises(ValueError, match=message):
        pm.StreamingGroupedNNLS(2, **options)


def test_a_window_cannot_remove(backend):
    with pytest.raises(ValueError, match="a window cannot remove"):
        filled(*sample_rows(9), window=5).remove(**ROW)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
@pytest.mark.parametrize("memory", [{}, {"window": 17}, {"decay": 0.9}])
def test_a_copy_carries_on_with_the_same_bits(backend, clone, memory):
    Z, p, groups = sample_rows(60, 4)
    stream = filled(Z[:30], p[:30], groups[:30], **memory)
    stream.update(Z[0], p[0], 0)
    twin = clone(stream)

    for row in zip(Z[30:], p[30:], groups[30:], strict=True):
        assert_array_equal(twin.update(*row), stream.update(*row))
    assert pickle.dumps(twin) == pickle.dumps(stream)


@pytest.mark.parametrize(
    ("field", "damage", "message"),
    [
        ("scatter", lambda array: array[:-1], "do not fit"),
        ("scatter", lambda array: array * np.nan, "not a finite vector"),
        ("keys", lambda array: array * 0, "out of order"),
        ("counts", lambda array: -array, "impossible counts"),
        ("row_keys", lambda array: array + 1, "window does not match"),
        ("rows", lambda array: -array, "negative weight"),
        ("window", lambda window: 3, "window does not match"),
        ("labels", lambda labels: np.array(["one"]), "labels do not fit"),
    ],
)
def test_a_damaged_state_is_refused_even_with_a_fresh_checksum(backend, field, damage, message):
    state = filled(*sample_rows(20), window=10).__getstate__()
    state[field] = damage(state[field])
    blank = pm.StreamingGroupedNNLS.__new__(pm.StreamingGroupedNNLS)
    with pytest.raises(ValueError, match="checksum"):
        blank.__setstate__(state)
    del state["checksum"]

    with pytest.raises(ValueError, match=message):
        blank.__setstate__(_storage.pack(**state))


@pytest.mark.parametrize("kind", [int, str])
def test_threads_may_share_a_stream(isa, kind):
    Z, p, groups = sample_rows(40_000, n_groups=300)
    stream, labels = pm.StreamingGroupedNNLS(3), groups.astype(kind)

    def work(first):
        stream.add(*(array[first : first + 1990] for array in (Z, p, labels)))
        for row in range(first + 1990, first + 2000):
            stream.update(Z[row], p[row], labels[row])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(0, len(p), 2000)))
    assert_matches_fresh_fit(stream, Z, p, labels)
