import datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import partialmin as pm

PATTERN = [2, 0, 1, 0, 2, 2]


def assert_factorised(groups, labels):
    distinct, codes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    assert_array_equal(groups.labels, distinct, strict=True)
    assert_array_equal(groups.codes, codes)
    assert_array_equal(groups.sizes, sizes)


@pytest.mark.parametrize(
    "distinct",
    [
        np.array([-128, 0, 127], np.int8),
        np.array([0, 7, 255], np.uint8),
        np.array([-5, 3, 2**31 - 1], np.int32),
        np.array([-(2**63), 0, 2**63 - 1]),
        np.array([2**53, 2**53 + 1, 2**53 + 2]),
        np.array([1, 2**63, 2**64 - 1], np.uint64),
        np.array([3, 4, 5], ">i4"),
        np.array([-1e300, -5e-324, 0.5]),
        np.array([-1.5, 0.25, 3], np.float32),
        np.array([-1.5, 0.25, 3], np.float16),
        np.array([False, True, True]),
        np.array(["", "a", "é"]),
        np.array([b"a", b"ab", b"b"]),
        np.array(["a", "b", "c"], object),
        np.array(["a", "b", "c"], np.dtypes.StringDType()),
        np.array(["1969-12-31", "2020-01-01", "2020-01-02"], "datetime64[D]"),
        np.array([-1, 0, 5], "timedelta64[s]"),
        np.array([datetime.date(2020, 1, day) for day in (1, 2, 3)]),
    ],
    ids=lambda labels: f"{labels.dtype}:{labels[-1]}",
)
def test_every_kind_of_label_is_factorised_as_numpy_would(backend, distinct):
    assert_factorised(pm.Groups(distinct[PATTERN]), distinct[PATTERN])


@given(st.lists(st.integers(-(2**63), 2**63 - 1) | st.integers(-3, 300)))
def test_any_integers_are_factorised_as_numpy_would(backend, labels):
    labels = np.array(labels, np.int64)
    assert_factorised(pm.Groups(labels), labels)


@pytest.mark.parametrize("spacing", [1, 3, 2**32, 10**14])
@pytest.mark.parametrize("ordered", [False, True])
def test_many_regular_labels(backend, spacing, ordered):
    labels = spacing * np.random.default_rng(0).integers(-5000, 5000, size=30_000)
    labels = np.sort(labels) if ordered else labels
    assert_factorised(pm.Groups(labels), labels)
    assert_factorised(pm.Groups(labels[::-2]), labels[::-2])


@pytest.mark.parametrize("ordered", [1, 2, 50, 99])
def test_labels_that_stop_rising(backend, ordered):
    labels = 2 * np.random.default_rng(ordered).integers(20, size=100)
    labels[:ordered].sort()
    assert_factorised(pm.Groups(labels), labels)


def test_both_zeros_are_one_label(backend):
    assert pm.Groups(np.array([0.0, -0.0, 1.0])).sizes.tolist() == [2, 1]


def test_integers_too_large_for_numpy_stay_distinct(backend):
    labels = [2**64 + 1, -1, 2**64, 2**63, 2**63 + 1]
    assert pm.Groups(labels).labels.tolist() == sorted(labels)
    assert pm.Groups([-1, 2**63, 2**63 + 1]).n_groups == 3


def test_the_other_constructors_keep_empty_groups(backend):
    for groups in (
        pm.Groups.from_offsets(np.array([0, 0, 2, 2, 3, 3], np.uint8)),
        pm.Groups.from_sizes([0, 2, 0, 1, 0]),
        pm.Groups.from_codes([1, 1, 3], 5),
    ):
        assert groups.labels.tolist() == [0, 1, 2, 3, 4]
        assert groups.codes.tolist() == [1, 1, 3]
        assert groups.sizes.tolist() == [0, 2, 0, 1, 0]


def test_narrow_sizes_do_not_overflow(backend):
    groups = pm.Groups.from_sizes(np.full(5, 100, np.int8))
    assert groups.n_rows == 500
    assert groups.sizes.dtype == np.int64


def test_groups_neither_share_nor_expose_writable_memory(backend):
    codes = np.array([0, 1, 1], np.int32)
    for groups in (pm.Groups(codes), pm.Groups.from_codes(codes, 2)):
        for field in (groups.codes, groups.sizes, groups.labels):
            assert not field.flags.writeable
            assert not np.shares_memory(field, codes)


def test_compiled_codes_cannot_be_unlocked(isa):
    with pytest.raises(ValueError, match="WRITEABLE"):
        pm.Groups([0, 1]).codes.setflags(write=True)


def test_groups_serve_the_other_backend(isa):
    with pm.use_backend("numpy"):
        groups = pm.Groups([5, 5, 6])
    assert pm.demean([1, 3, 7], groups).tolist() == [-1, 1, 0]


@pytest.mark.parametrize(
    ("labels", "error", "message"),
    [
        ([1.0, np.nan], ValueError, "missing or infinite label in row 1"),
        (np.array([np.inf, 1.0]), ValueError, "missing or infinite label in row 0"),
        (["a", None], ValueError, "missing or infinite label in row 1"),
        (["a", float("nan")], ValueError, "missing or infinite label in row 1"),
        (np.array(["2020", "NaT"], "datetime64[Y]"), ValueError, "missing"),
        ([1, "1"], TypeError, "of one kind"),
        ([1j, 2j], TypeError, "complex"),
        (np.ma.array([1, 2], mask=[0, 1]), TypeError, "masked"),
        (np.zeros((2, 2)), ValueError, "1-D"),
        ([[1], [1, 2]], ValueError, "cannot be read"),
        (3, ValueError, "1-D"),
        (None, ValueError, "1-D"),
    ],
)
def test_unusable_labels_are_refused(backend, labels, error, message):
    with pytest.raises(error, match=message):
        pm.Groups(labels)


@pytest.mark.parametrize(
    ("constructor", "arguments", "error", "message"),
    [
        ("from_codes", ([0, 3], 3), ValueError, r"range\(3\), but codes\[1\] = 3"),
        ("from_codes", ([-1], 3), ValueError, r"codes\[0\] = -1"),
        ("from_codes", ([2**32], 3), ValueError, r"codes\[0\] = 4294967296"),
        ("from_codes", ([0.5], 3), TypeError, "integers"),
        ("from_codes", ([0], 1.0), TypeError, "n_groups must be an integer"),
        ("from_codes", ([0], 10**15), ValueError, "n_groups must be at most"),
        ("from_offsets", ([1, 2],), ValueError, "start at 0"),
        ("from_offsets", ([],), ValueError, "start at 0"),
        ("from_offsets", ([0, 7, 4],), ValueError, r"offsets\[2\] = 4 follows offsets\[1\] = 7"),
        ("from_offsets", ([0, 2**62],), ValueError, "number of rows"),
        ("from_sizes", ([1, -1],), ValueError, r"sizes\[1\] = -1"),
        ("from_sizes", ([2**62] * 4,), ValueError, "number of rows"),
    ],
)
def test_unusable_layouts_are_refused(backend, constructor, arguments, error, message):
    with pytest.raises(error, match=message):
        getattr(pm.Groups, constructor)(*arguments)


def assert_as_numpy_finds(labels):
    groups = pm.Groups(labels)
    expected = np.unique(labels, return_index=True, return_inverse=True, return_counts=True)
    found = groups.labels, groups._handle.first_rows, groups.codes, groups.sizes
    for got, wanted in zip(found, expected, strict=True):
        assert_array_equal(got, wanted)


@pytest.mark.parametrize("step", [2**32, 1000, 86_400 * 10**9, 3**33, 2**57])
@pytest.mark.parametrize("stray", [0, 1, 0.5])
def test_evenly_spaced_labels_and_one_that_is_not(step, stray):
    labels = np.random.default_rng(0).integers(-60, 60, size=500) * step + 7
    labels[3] += 1 if stray == 1 else int(stray * step)
    assert_as_numpy_finds(labels)


@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize("kind", ["dense", "gaps", "rising", "spaced", "random", "skewed"])
@pytest.mark.slow
def test_many_labels_on_any_number_of_threads(threads, count, kind):
    threads(count)
    rng = np.random.default_rng(0)
    codes = rng.integers(40_000, size=650_000)
    labels = {
        "dense": codes % 100,
        "gaps": np.where(codes % 7, codes, 0),
        "rising": np.r_[np.sort(codes), 5],
        "spaced": codes << 32,
        "random": rng.integers(-(2**63), 2**63, size=40_000)[codes],
        "skewed": np.exp(rng.normal(0, 100, size=40_000))[codes],
    }
    assert_as_numpy_finds(labels[kind])
