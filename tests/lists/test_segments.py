import numpy as np
import pytest
import scipy.special
from hypothesis import given
from numpy.testing import assert_allclose, assert_array_equal

import partialmin as pm
from support import FLOATS, WIDTHS, generators, ragged_lists

# Around the vector widths, and the lengths at which the kernels change their method.
SIZES = [*WIDTHS, 63, 64, 65, 127, 128, 129, 255, 256, 257, 511, 512, 513, 2049, 5000]


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("shuffled", [False, True])
def test_scipy_gives_the_same_answer_for_each_list(backend, dtype, shuffled):
    rng = np.random.default_rng(0)
    sizes = rng.permutation(SIZES + 5 * WIDTHS)
    x, _, codes, _, _ = ragged_lists(rng, sizes, dtype, shuffled)
    logsumexp = np.array(
        [scipy.special.logsumexp(x[codes == g].astype(float)) for g in range(len(sizes))]
    )
    tolerance = 40 * np.finfo(dtype).eps  # Rounding x - max(x) alone costs up to 16 eps.

    results = [
        f(x, codes) for f in (pm.segment_logsumexp, pm.segment_softmax, pm.segment_log_softmax)
    ]

    assert {result.dtype for result in results} == {np.dtype(dtype)}
    assert_allclose(results[0], logsumexp, atol=tolerance)
    assert_allclose(results[1], np.exp(x - logsumexp[codes]), rtol=tolerance)
    assert_allclose(results[2], x - logsumexp[codes], atol=tolerance)


@given(generators)
def test_a_shift_of_each_list_moves_only_its_logsumexp(backend, rng):
    x, _, codes, _, _ = ragged_lists(rng, rng.integers(1, 40, size=9), shuffled=rng.random() < 0.5)
    x, shifts = np.round(x * 64) / 64, rng.integers(-(10**9), 10**9, size=9)
    shifted = x + shifts[codes]
    assert_array_equal(pm.segment_softmax(shifted, codes), pm.segment_softmax(x, codes))
    assert_allclose(
        pm.segment_logsumexp(shifted, codes), pm.segment_logsumexp(x, codes) + shifts, 1e-15
    )


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("size", [2, 20, 3000])
def test_special_values_stay_within_their_lists(backend, dtype, size):
    x = np.zeros((5, size), dtype)
    x[0], x[1, -1], x[2, :2], x[3, 1:] = -np.inf, np.nan, np.inf, -np.inf
    expected = np.zeros((5, size))
    expected[1], expected[2, :2], expected[3, 0], expected[4] = np.nan, 0.5, 1, 1 / size
    codes = np.repeat(np.arange(5), size)
    for order in (slice(None), slice(None, None, -1)):
        values, groups = x.ravel()[order], codes[order]
        logsumexp = [-np.inf, np.nan, np.inf, 0, np.log(size)]
        assert_allclose(pm.segment_logsumexp(values, groups), logsumexp, rtol=1e-6)
        assert_allclose(pm.segment_softmax(values, groups), expected.ravel()[order], rtol=1e-6)
        logs = pm.segment_log_softmax(values, groups)
        assert_allclose(np.exp(logs), expected.ravel()[order], rtol=1e-5)


@pytest.mark.parametrize("dtype", FLOATS)
def test_a_clear_winner_keeps_its_tiny_log_probability(backend, dtype):
    got = pm.segment_log_softmax(np.array([0, -45], dtype), [0, 0])
    assert_allclose(got, [-np.exp(-45.0), -45], rtol=4 * np.finfo(dtype).eps)


def test_a_long_float32_list_is_summed_accurately(backend):
    x = np.full(3_000_000, -1, np.float32)
    x[0] = 0
    got = pm.segment_logsumexp(x, pm.Groups.from_sizes([len(x)]))
    assert_allclose(got, np.log1p((len(x) - 1) / np.e), rtol=1e-7)


@pytest.mark.parametrize("function", [pm.segment_logsumexp, pm.segment_softmax])
def test_columns_are_treated_separately(backend, function):
    x, codes = np.random.default_rng(1).normal(size=(7, 3)), [0, 0, 1, 2, 2, 2, 2]
    assert_array_equal(function(x, codes).T, [function(column, codes) for column in x.T])


def test_optimal_u_is_zero_for_an_empty_or_masked_list(backend):
    groups = pm.Groups.from_sizes([0, 1, 1, 2])
    u = pm.optimal_u([-np.inf, 5, 1, 1], groups, exposure=[1, 0, 0.25, 0.25])
    assert_allclose(u, [0, 0, 0, -1 - np.log(0.5)])
