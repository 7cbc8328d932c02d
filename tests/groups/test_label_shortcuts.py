"""Labels that the extension sorts into groups itself give what the plain reader gives."""

import datetime
import decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import partialmin as pm
from partialmin._groups import _groups
from support import on_reference

# Lengths on both sides of what a key holds in itself, and texts that differ only at their ends.
TEXTS = ["", " ", "a", "a\0", "A", "é", "z", "\U0001f600", "\uffff", "日本"]
TEXTS += ["x" * length + end for length in (6, 7, 8, 11, 12, 14, 15, 16, 31, 200) for end in "ab"]
TEXTS += [f"{'p' * 20}{middle}{'s' * 20}" for middle in range(5)]
ROWS = [1, 511, 512, 3000]


def drawn(values, rows):
    return [values[at] for at in np.random.default_rng(rows).integers(len(values), size=rows)]


def in_chunks(values, kind):
    """With an empty one, and one that starts within its buffers."""
    half = len(values) // 2
    shifted = pa.array(values[:1] * 3 + values[half:], kind)[3:]
    return pa.chunked_array([pa.array(values[:half], kind), pa.array([], kind), shifted])


HOLDERS = {
    "list": list,
    "objects": lambda values: np.array(values, object),
    "reversed objects": lambda values: np.array(values[::-1], object)[::-1],
    "pandas": pd.Series,
    "pandas objects": lambda values: pd.Series(values, dtype=object),
    "pandas python": lambda values: pd.Series(values, dtype="string[python]"),
    "pandas index": pd.Index,
    "pandas categorical": lambda values: pd.Series(values).astype("category"),
    "polars": pl.Series,
    "polars chunks": lambda values: pl.from_arrow(in_chunks(values, pa.string()), rechunk=False),
    "polars categorical": lambda values: pl.Series(values, dtype=pl.Categorical),
    "polars enum": lambda values: pl.Series(values, dtype=pl.Enum(TEXTS)),
    "arrow": pa.array,
    "arrow chunks": lambda values: in_chunks(values, pa.string()),
    "arrow large": lambda values: in_chunks(values, pa.large_string()),
    "arrow dictionary": lambda values: in_chunks(values, pa.string()).dictionary_encode(),
}


def assert_as_on_reference(labels):
    groups, expected = pm.Groups(labels), on_reference(pm.Groups, labels)
    assert_array_equal(groups.codes, expected.codes)
    assert_array_equal(groups.sizes, expected.sizes)
    assert groups.labels.dtype == expected.labels.dtype
    assert list(map(repr, groups.labels)) == list(map(repr, expected.labels))
    return groups


@pytest.mark.parametrize("rows", ROWS)
@pytest.mark.parametrize("holder", HOLDERS)
def test_text_in_any_holder(holder, rows):
    values = drawn(TEXTS, rows)

    groups = assert_as_on_reference(HOLDERS[holder](values))

    if holder != "pandas categorical":  # pandas itself ends its categories at a zero byte.
        assert groups.labels[groups.codes].tolist() == values


DAY = datetime.date(2020, 2, 28)
DAYS = [DAY + datetime.timedelta(days) for days in (3, 0, -20_000, 1)]
OTHERS = {
    "fixed width": (TEXTS, np.array),
    "bytes": ([b"b", b"", b"ab", b"a" * 40], np.array),
    "byte objects": ([b"b", b"", b"b\0", b"a" * 40], HOLDERS["objects"]),
    "surrogates": (["\ud800", "a", "\udfff"], HOLDERS["objects"]),
    "dates": (DAYS, pd.Series),
    "arrow dates": (DAYS, pa.array),
    "polars dates": (DAYS, pl.Series),
    "periods": ([pd.Period(day, "D") for day in DAYS], pd.Series),
    "equal": (
        [1, 1.0, True, 0.0, -0.0, 2**70, float(2**70), 2**70 + 1],
        HOLDERS["objects"],
    ),
    "decimals": ([decimal.Decimal(text) for text in ("1.0", "1", "0.5")], pd.Series),
    "tuples": ([("a", 1), ("a", 1.0), ("ab", 2), ("a", 2), ("", 256), ("a",)], pd.Series),
    "split texts": ([("a", "bc"), ("ab", "c"), ("abc", "")], pd.Series),
    "small integers": ([3, -1, 100], lambda values: pl.Series(values, dtype=pl.Int8)),
    "large integers": ([2**62, 2**62 + 1, -5], pl.Series),
}


@pytest.mark.parametrize("rows", ROWS)
@pytest.mark.parametrize("kind", OTHERS)
def test_other_labels(kind, rows):
    values, holder = OTHERS[kind]

    assert_as_on_reference(holder(drawn(values, rows)))


@pytest.mark.parametrize("holder", ["pandas", "polars", "objects"])
@pytest.mark.parametrize("count", [1, 3])
def test_many_distinct_texts(threads, holder, count):
    threads(count)
    ids = np.random.default_rng(0).integers(40_000, size=150_000)

    groups = pm.Groups(HOLDERS[holder]([f"{'customer_' * (at % 3)}{at:06}" for at in ids]))

    assert groups.labels.tolist() == sorted(groups.labels)
    assert_array_equal(np.array([int(label[-6:]) for label in groups.labels])[groups.codes], ids)


@pytest.mark.parametrize("holder", [name for name in HOLDERS if name != "pandas index"])
@pytest.mark.parametrize("row", [0, 700, 999])
def test_a_null_is_named_by_its_row(holder, row):
    values = drawn(TEXTS[4:], 1000)
    values[row] = None

    with pytest.raises(ValueError, match=f"missing or infinite label in row {row};"):
        pm.Groups(HOLDERS[holder](values))


@pytest.mark.parametrize("holder", HOLDERS)
def test_the_shortcuts_are_taken(holder, monkeypatch):
    labels = HOLDERS[holder](drawn(TEXTS[4:], 1000))
    if holder != "pandas categorical":  # The plain reader takes its codes as they are.
        monkeypatch.delattr(_groups, "read_labels")

    assert pm.Groups(labels).n_groups == len(TEXTS) - 4
