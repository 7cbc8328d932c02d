"""A grouped fit first sums all its rows about one shift, and starts again if too much cancels."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import partialmin as pm
from partialmin._base._backend import compiled
from support import on_reference

ROWS, GROUPS = 2048, 32
# The sample holds these rows and the first few, so a group that has none of them escapes it.
SAMPLED = np.arange(128, ROWS, 256)


def sample(columns=3):
    """Multiples of 1/256, so that adding levels is exact. Group 0 is hidden from the sample."""
    rng = np.random.default_rng(0)
    labels = rng.integers(GROUPS, size=ROWS)
    labels[:40], labels[SAMPLED] = 1 + np.arange(40) % 4, 5 + np.arange(8)
    Z = np.round(256 * rng.normal(size=(ROWS, columns))) / 256
    return Z, Z.sum(axis=1) + np.round(256 * rng.normal(size=ROWS)) / 256, labels


def has_one_shift(Z, p, labels):
    found = compiled().grouped_nnls_with_sums(Z, p, pm.Groups(labels)._handle, None, lower=None)
    return len(found.sums.shifts) == 1


@pytest.mark.parametrize(
    ("column", "level", "is_quick"),
    [(0, 35, True), (0, 55, False), (0, 2**40, False), (3, 200, True), (3, 320, False)],
)
def test_a_far_group_that_the_sample_misses_costs_no_digits(isa, column, level, is_quick):
    """One group in 32 reaches the limits at 45 spreads for a feature, and 128 for the target."""
    Z, p, labels = sample()
    moved = np.c_[Z, p]
    moved[labels == 0, column] += level
    problem = moved[:, :-1], moved[:, -1], labels

    fit, plain = (
        pm.grouped_nnls(*of, lower=None, cov="robust") for of in (problem, (Z, p, labels))
    )

    assert has_one_shift(*problem) == is_quick
    assert_allclose(np.r_[fit.coef, fit.stderr], np.r_[plain.coef, plain.stderr], atol=1e-13)
    assert_array_equal(pm.grouped_nnls(*problem, lower=None).coef, fit.coef)


@pytest.mark.parametrize(("apart", "is_quick"), [(0, True), (1e6, False)])
def test_timestamps_keep_their_digits(isa, apart, is_quick):
    Z, p, labels = sample()
    stamps = Z + 1.7e9 + apart * labels[:, None]
    assert has_one_shift(stamps, p, labels) == is_quick
    got, expected = (pm.grouped_nnls(z, p, labels).coef for z in (stamps, Z))
    assert_allclose(got, expected, atol=1e-14)


@pytest.mark.parametrize("columns", [1, 5, 8, 12, 20])
@pytest.mark.parametrize("dtype", [np.int32, np.int64])
@pytest.mark.parametrize("weighted", [False, True])
def test_labels_as_they_are_give_the_bits_of_prepared_groups(isa, columns, dtype, weighted):
    Z, p, labels = sample(columns)
    labels = (np.iinfo(dtype).max - 3 * labels - 9).astype(dtype)
    labels[-2:] = np.iinfo(dtype).max - np.arange(2)  # Two singletons.
    weights = None
    if weighted:
        weights = np.abs(p) * (labels != labels[100])
        weights[-2:] = 0, 1

    raw, prepared = (
        pm.grouped_nnls(Z, p, by, weights=weights)
        for by in (np.repeat(labels, 2)[::2], pm.Groups(labels))
    )

    for field in ("coef", "intercepts", "labels"):
        assert_array_equal(getattr(raw, field), getattr(prepared, field), strict=True)
        assert not getattr(raw, field).flags.writeable
    assert raw.summary() == prepared.summary()
    assert f"{2 - weighted} singleton" in raw.summary()
    expected = on_reference(pm.grouped_nnls, Z, p, labels, weights=weights)
    assert_allclose(raw.intercepts, expected.intercepts, atol=1e-12)


@pytest.mark.parametrize("scale", [1e-320, 1e-25, 1e-15, 1e15, 1e25])
def test_one_group_of_extreme_weight_keeps_its_intercept(backend, scale):
    Z, p, labels = sample()
    fit = pm.grouped_nnls(Z, p, labels, weights=np.where(labels == 0, scale, 1))
    assert_allclose(fit.intercepts, pm.group_means(p - Z @ fit.coef, labels), atol=1e-13)


@pytest.mark.parametrize("value", [np.nan, np.inf, -1])
def test_bad_values_that_the_sample_misses_are_named(backend, value):
    Z, p, labels = sample()
    spoiled = np.where(np.arange(ROWS) == 2000, value, 1.0)
    with pytest.raises(ValueError, match=r"weights\[2000\]"):
        pm.grouped_nnls(Z, p, labels, weights=spoiled)
    if value != -1:
        with pytest.raises(ValueError, match=r"Z\[2000, 3\]"):
            pm.grouped_nnls(np.c_[Z, p * spoiled], Z[:, 0] ** 2, labels, weights=spoiled == 1)


def test_a_dependence_is_found_in_a_few_large_groups(backend):
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=50_000)
    Z = rng.normal(size=(len(labels), 3)) + 5 * labels[:, None]
    fit = pm.grouped_nnls(np.c_[Z, Z[:, 0] - Z[:, 1] + labels], rng.normal(size=len(Z)), labels)
    assert fit.unidentified == (0, 1, 3)
