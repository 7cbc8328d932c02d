import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_allclose, assert_array_equal

import partialmin as pm
from support import EPSILON, FLOATS, WIDTHS, generators, on_reference, one_hot

FUNCTIONS = [pm.group_means, pm.project, pm.demean]


def sample(rng, rows=None, columns=None, groups=None):
    rows, columns = rows or rng.integers(1, 80), columns or rng.integers(1, 12)
    labels = rng.integers(groups or rng.integers(1, 20), size=rows)
    return rng.normal(size=(rows, columns)), labels, rng.uniform(0.1, 3, size=rows)


@given(generators)
def test_results_are_those_of_least_squares_on_indicators(backend, rng):
    Z, labels, weights = sample(rng)
    G, roots = one_hot(labels), np.sqrt(weights)[:, None]
    means = np.linalg.lstsq(roots * G, roots * Z)[0]
    for function, expected in zip(FUNCTIONS, [means, G @ means, Z - G @ means], strict=True):
        assert_allclose(function(Z, labels, weights=weights), expected, atol=1e-13)


@given(generators)
def test_residuals_are_orthogonal_to_the_groups(backend, rng):
    Z, labels, weights = sample(rng)
    residuals = pm.demean(1e6 + Z, labels, weights=weights)
    # The level of 1e6 may not enter the error.
    assert_allclose(one_hot(labels).T * weights @ residuals, 0, atol=50 * len(Z) * EPSILON)


@given(generators)
def test_a_shift_of_each_group_changes_nothing(backend, rng):
    Z, labels, _ = sample(rng)
    Z = np.round(Z * 64) / 64  # So that adding the shifts is exact.
    shifts = rng.integers(10**12, size=(20, Z.shape[1]))[labels]
    assert_allclose(pm.demean(Z + shifts, labels), pm.demean(Z, labels), atol=8 * EPSILON)


@given(generators)
def test_projecting_twice_is_exactly_projecting_once(backend, rng):
    Z, labels, weights = sample(rng)
    once = pm.project(Z, labels, weights=weights)
    assert_array_equal(pm.project(once, labels, weights=weights), once)
    assert not pm.demean(once, labels, weights=weights).any()


@pytest.mark.parametrize("columns", WIDTHS)
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("order", "CF")
def test_kernels_match_the_reference(isa, columns, dtype, order):
    rng = np.random.default_rng(columns)
    for rows, groups in [(1, 1), (17, 3), (700, 40), (5003, 2500)]:
        Z, labels, weights = sample(rng, rows, columns, groups)
        Z = np.asarray(Z, dtype, order=order)
        for function in FUNCTIONS:
            for w in (None, weights):
                got, expected = (
                    function(Z, labels, weights=w),
                    on_reference(function, Z, labels, weights=w),
                )
                assert_allclose(got, expected, atol=32 * np.finfo(dtype).eps, strict=True)


@pytest.mark.parametrize("function", FUNCTIONS)
def test_a_vector_is_one_column_and_integers_become_float64(backend, function):
    got = function([1, 2, 4], [0, 0, 1])
    assert_array_equal(got, function([[1.0], [2.0], [4.0]], [0, 0, 1])[:, 0], strict=True)


def test_a_group_without_rows_or_weight_has_mean_zero(backend):
    groups = pm.Groups.from_sizes([2, 0, 2])
    z, weights = [1.0, 3.0, 5.0, 9.0], [1, 1, 0, 0]
    assert pm.group_means(z, groups, weights=weights).tolist() == [2, 0, 0]
    assert pm.demean(z, groups, weights=weights).tolist() == [-1, 1, 5, 9]


def test_an_outlier_of_weight_zero_costs_no_digits(backend):
    assert pm.group_means([1e18, 1.0, 2.0], [0, 0, 0], weights=[0, 1, 1]).tolist() == [1.5]


@pytest.mark.parametrize("scale", [1e-320, 1e-200, 1e200, 5e307])
def test_only_the_ratios_of_weights_matter(backend, scale):
    means = pm.group_means([1e5, 5e5, 7.0], [0, 0, 1], weights=[3 * scale, scale, 1])
    assert_allclose(means, [2e5, 7], rtol=4 * EPSILON)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("row", [0, 1])
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_a_value_that_is_not_finite_spoils_its_own_group_and_column(backend, order, row, value):
    Z = np.asarray(np.arange(12.0).reshape(4, 3), order=order)
    expected = pm.group_means(Z, [0, 0, 1, 1])
    Z[row, 1] = expected[0, 1] = value
    assert_array_equal(pm.group_means(Z, [0, 0, 1, 1]), expected)


@pytest.mark.parametrize("count", [1, 2])
@pytest.mark.parametrize("level", [1e-30, 1.7e9, 3e38])
def test_float32_residuals_are_accurate_at_any_level(backend, threads, count, level):
    threads(count)
    rng = np.random.default_rng(0)
    labels, level = rng.integers(7, size=200_000), np.float32(level)
    units = np.c_[rng.integers(100, size=len(labels)), labels]
    unit = np.spacing(level)
    exact = pm.demean(units, labels) * unit
    got = pm.demean(level + units.astype(np.float32) * unit, labels)
    assert_allclose(got, exact, rtol=2e-7, atol=1e-7 * float(unit))
    assert not got[:, 1].any()


@pytest.mark.parametrize("dtype", FLOATS)
def test_residuals_beside_values_that_are_not_finite(backend, dtype):
    z = np.array([np.inf, 1, 2, np.nan, 3, 5], dtype)
    got = pm.demean(z, [0, 0, 1, 1, 2, 2])
    assert_array_equal(got, [np.nan, -np.inf, np.nan, np.nan, -1, 1])


@pytest.mark.parametrize("function", FUNCTIONS)
@pytest.mark.parametrize(
    ("Z", "options", "error", "message"),
    [
        (np.ones(4), {}, ValueError, "groups covers 3 rows, but Z has 4"),
        (np.ones((3, 1, 1)), {}, ValueError, "Z must be 1-D or 2-D"),
        (np.ones(3, complex), {}, TypeError, "Z must hold real numbers"),
        (["a", "b", "c"], {}, TypeError, "Z must hold real numbers"),
        (np.ma.ones(3), {}, TypeError, "Z is a masked array"),
        (None, {}, TypeError, "Z must hold real numbers"),
        (np.ones(3), {"weights": np.ones(2)}, ValueError, "weights must have one entry per row"),
        (np.ones(3), {"weights": np.array([1, -1, 1])}, ValueError, r"weights\[1\] = -1"),
        (np.ones(3), {"weights": np.array([1, 1, np.nan])}, ValueError, r"weights\[2\] = nan"),
        (np.ones(3), {"weights": np.array([np.inf, 1, 1])}, ValueError, r"weights\[0\] = inf"),
    ],
)
def test_bad_input_is_named(backend, function, Z, options, error, message):
    with pytest.raises(error, match=message):
        function(Z, [0, 0, 1], **options)


@pytest.mark.parametrize(("columns", "dtype"), [(2, "f8"), (5, "f8"), (12, "f4"), (22, "f8")])
@pytest.mark.slow
def test_an_output_beyond_the_caches_equals_one_written_in_place(isa, columns, dtype):
    rows = 26 * 2**20 // (columns * np.dtype(dtype).itemsize)
    Z = np.resize(np.random.default_rng(0).random((1009, columns), dtype), (rows, columns))
    groups = pm.Groups(np.arange(rows) % 3001)
    for function in (pm.project, pm.demean):
        expected = Z.copy()
        assert np.array_equal(function(Z, groups), function(expected, groups, out=expected))
