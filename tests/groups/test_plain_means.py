"""Among many groups, `demean` adds rows without shifts, then looks for means that lost digits."""

from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import partialmin as pm
from support import EPSILON, on_reference

ROWS, GROUPS = 2**16, 2048


def sample(columns=8, order="C"):
    """Groups 0 to 2 have 40, 2 and 1 rows, none of which the sample holds."""
    rng = np.random.default_rng(0)
    labels = rng.integers(3, GROUPS, size=ROWS)
    labels[7 + 1500 * np.arange(43)] = np.repeat([0, 1, 2], [40, 2, 1])
    return np.asarray(rng.normal(size=(ROWS, columns)), order=order), labels


def exactly_demeaned(values):
    exact = [Fraction(value) for value in values]
    return np.array([float(value - sum(exact) / len(exact)) for value in exact])


@pytest.mark.parametrize(("columns", "order"), [(8, "C"), (13, "C"), (13, "F"), (32, "C")])
@pytest.mark.parametrize("count", [1, 2])
def test_many_groups_match_the_reference(isa, threads, count, columns, order):
    threads(count)
    Z, labels = sample(columns, order)
    assert_allclose(pm.demean(Z, labels), on_reference(pm.demean, Z, labels), atol=16 * EPSILON)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize(("level", "spread"), [(1.7e9, 1e-3), (1, 1e-12), (1e-30, 1e-33), (0.1, 0)])
def test_groups_far_from_zero_keep_their_digits_among_others(isa, level, spread, in_place, order):
    Z, labels = sample(11, order)
    spoiled = np.ix_(labels < 3, [2, 10])
    Z[spoiled] = level + spread * Z[spoiled]
    given = Z.copy(order)

    got = pm.demean(given, labels, out=given if in_place else None)

    for group in range(3):
        for values, residuals in zip(Z[labels == group].T, got[labels == group].T, strict=True):
            exact = exactly_demeaned(values)
            assert_allclose(residuals, exact, rtol=0, atol=16 * EPSILON * np.abs(exact).max())


def test_levels_that_the_sample_misses_cost_no_digits_in_most_groups(isa):
    Z, labels = sample()
    Z = np.round(Z * 64) / 64  # So that adding the levels is exact.
    is_far = ~np.isin(labels, labels[ROWS // 8 - 1 :: ROWS // 8])
    got = pm.demean(Z + 1e12 * is_far[:, None], labels)
    assert_allclose(got, pm.demean(Z, labels), rtol=0, atol=8 * EPSILON)


@pytest.mark.parametrize("value", [np.nan, np.inf, 1.5e308])
def test_a_sum_that_is_not_finite_concerns_its_own_group_and_column(isa, value):
    Z, labels = sample()
    expected = pm.demean(Z, labels)
    Z[labels == 1, 5] = value
    expected[labels == 1, 5] = 0 if np.isfinite(value) else np.nan
    assert_allclose(pm.demean(Z, labels), expected, rtol=0, atol=16 * EPSILON)


def test_unused_codes_change_nothing(isa):
    Z, labels = sample()
    padded = pm.Groups.from_codes(labels + 100, GROUPS + 200)
    assert_array_equal(pm.demean(Z, padded), pm.demean(Z, labels))


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("count", [1, 2])
def test_means_of_floats_far_from_zero_are_correctly_rounded(isa, threads, count, order):
    threads(count)
    Z, labels = sample(11, order)
    Z = (Z + 1e5).astype(np.float32)
    groups = pm.Groups.from_codes(labels, GROUPS + 1)
    # These sums are exact, since the floats are multiples of 2^-7.
    sums = np.transpose([np.bincount(labels, column, GROUPS + 1) for column in Z.T])
    expected = (sums / np.maximum(groups.sizes, 1)[:, None]).astype(np.float32)

    assert_array_equal(pm.group_means(Z, groups), expected, strict=True)
    out = np.empty_like(expected, order=order)
    assert_array_equal(pm.group_means(Z, groups, out=out), expected)
