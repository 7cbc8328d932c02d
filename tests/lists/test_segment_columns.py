"""Segment operations on several heads, and their backward passes."""

import numpy as np
import pandas as pd
import pytest
import scipy.special
from numpy.testing import assert_allclose, assert_array_equal

import partialmin as pm
from layouts import LAYOUTS
from partialmin._lists._segment_gradients import log_softmax_backward, softmax_backward
from support import FLOATS

# What each operation does to the rows of one segment, and what a reduction gives for none.
REDUCTIONS = {
    pm.segment_sum: (np.sum, 0),
    pm.segment_mean: (np.mean, 0),
    pm.segment_max: (np.max, -np.inf),
    pm.segment_logsumexp: (scipy.special.logsumexp, -np.inf),
}
MAPS = {
    pm.segment_softmax: scipy.special.softmax,
    pm.segment_log_softmax: scipy.special.log_softmax,
}
FUNCTIONS = [*REDUCTIONS, *MAPS]
BACKWARD = {pm.segment_softmax: softmax_backward, pm.segment_log_softmax: log_softmax_backward}

# Short segments, empty ones, and some longer than a block of rows.
SIZES = [0, 1, 2, 3, 0, 0, 5, 8, 13, 2, 1, 40, 17, 300, 1, 1100, 4, 7, 0]

orders = pytest.mark.parametrize("shuffled", [False, True])
floats = pytest.mark.parametrize("dtype", FLOATS)


def sample(heads, dtype=float, shuffled=False, sizes=SIZES):
    rng = np.random.default_rng(heads)
    codes = np.repeat(np.arange(len(sizes)), sizes)
    groups = pm.Groups.from_codes(rng.permutation(codes) if shuffled else codes, len(sizes))
    return rng.normal(size=(len(codes), heads)).astype(dtype), groups


def by_definition(function, x, groups):
    x, rows = x.astype(float), [groups.codes == code for code in range(groups.n_groups)]
    if function in REDUCTIONS:
        reduce, empty = REDUCTIONS[function]
        nothing = np.full(x.shape[1:], empty)
        return np.array([reduce(x[own], axis=0) if own.any() else nothing for own in rows])
    for own in filter(np.any, rows):
        x[own] = MAPS[function](x[own], axis=0)
    return x


@orders
@floats
@pytest.mark.parametrize("heads", [1, 2, 3, 4, 7, 8, 13, 64, 300])
def test_each_segment_and_head_gets_what_numpy_or_scipy_gives_it(backend, heads, dtype, shuffled):
    x, groups = sample(heads, dtype, shuffled)
    tolerance = 40 * np.finfo(dtype).eps  # Rounding x - max(x) alone costs up to 8 eps.
    for function in FUNCTIONS:
        got, expected = function(x, groups), by_definition(function, x, groups)
        assert got.dtype == dtype
        # Only a softmax is free of cancellation.
        scale = {pm.segment_softmax: 0, pm.segment_sum: 30}.get(function, 1)
        assert_allclose(got, expected, tolerance, scale * tolerance, err_msg=function.__name__)


@orders
@pytest.mark.parametrize("heads", [2, 11])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_layouts_of_x_and_out_do_not_matter(backend, layout, heads, shuffled):
    x, groups = sample(heads, shuffled=shuffled)
    for function in FUNCTIONS:
        expected = function(x, groups)
        for order in "CF":
            out = np.empty(expected.shape, order=order)
            assert function(LAYOUTS[layout](x), groups, out=out) is out
            assert_allclose(out, expected, rtol=1e-12, atol=1e-12)


@orders
@pytest.mark.parametrize("heads", [1, 3, 11])
@pytest.mark.parametrize("layout", ["unpickled", "Fortran", "strided", "reversed"])
def test_out_may_be_x(backend, layout, heads, shuffled):
    x, groups = sample(heads, shuffled=shuffled)
    upstream = x[::-1]
    for function, backward in BACKWARD.items():
        data, expected = LAYOUTS[layout](x.copy()), function(x, groups)
        assert function(data, groups, out=data) is data
        assert_allclose(data, expected, rtol=1e-12)
        assert backward(data, upstream, groups, data) is data
        assert_allclose(data, backward(expected, upstream, groups), atol=1e-12)


@orders
@floats
@pytest.mark.parametrize("heads", [1, 2, 8, 13])
@pytest.mark.parametrize("size", [3, 50, 2500])
def test_special_values_stay_within_their_segment_and_head(backend, size, heads, dtype, shuffled):
    inf, nan = np.inf, np.nan
    special = np.zeros((6, size), dtype)
    special[0], special[1, 0], special[2, -1] = -inf, nan, nan
    special[3, :2], special[4, 1:] = inf, -inf
    shares = np.zeros((6, size))
    shares[1:3], shares[3, :2], shares[4, 0], shares[5] = nan, 0.5, 1, 1 / size
    x = np.zeros((6 * size, heads), dtype)
    x[:, -1] = special.ravel()
    order = np.random.default_rng(0).permutation(len(x)) if shuffled else np.arange(len(x))
    x, codes = x[order], order // size

    for function, expected, elsewhere in [
        (pm.segment_sum, [-inf, nan, nan, inf, -inf, 0], 0),
        (pm.segment_mean, [-inf, nan, nan, inf, -inf, 0], 0),
        (pm.segment_max, [-inf, nan, nan, inf, 0, 0], 0),
        (pm.segment_logsumexp, [-inf, nan, nan, inf, 0, np.log(size)], np.log(size)),
        (pm.segment_softmax, shares.ravel()[order], 1 / size),
        (lambda *data: np.exp(pm.segment_log_softmax(*data)), shares.ravel()[order], 1 / size),
    ]:
        got = function(x, codes)
        assert_allclose(got[:, -1], expected, rtol=2e-6)
        assert_allclose(got[:, :-1], elsewhere, rtol=2e-6)


@floats
@pytest.mark.parametrize("codes", [[0, 0, 1], [1, 1, 0]])
def test_a_clear_winner_keeps_its_digits_in_every_head(backend, dtype, codes):
    gaps = np.arange(20, 65, 5)
    x, tiny = np.array([0 * gaps, -gaps, gaps], dtype), np.log1p(np.exp(-gaps))
    assert_allclose(pm.segment_log_softmax(x, codes)[0], -tiny, rtol=4 * np.finfo(dtype).eps)
    assert_allclose(pm.segment_logsumexp(x, codes)[codes[0]], tiny, rtol=4 * np.finfo(dtype).eps)


@orders
@pytest.mark.parametrize("heads", [1, 4])
def test_long_float32_segments_are_summed_accurately(backend, heads, shuffled):
    size, tenth = 100_000, np.float32(0.1)
    x, groups = sample(heads, np.float32, shuffled, [size, size])
    x[:] = tenth
    assert_allclose(pm.segment_sum(x, groups), size * float(tenth), rtol=1e-7)
    assert_array_equal(pm.segment_mean(x, groups), tenth)
    x[np.unique(groups.codes, return_index=True)[1]] += 1
    # The kernel for one column adds up to 32 terms in float32, each with half an eps of error.
    assert_allclose(pm.segment_softmax(x, groups).sum(axis=0, dtype=float), 2, rtol=2e-6)


@floats
def test_the_largest_numbers_overflow_neither_a_mean_nor_a_softmax(backend, dtype):
    most = np.finfo(dtype).max
    x = np.tile(np.array([[most], [-most], [most], [-most], [most], [-most]], dtype), 5)
    codes = [0, 1, 0, 1, 2, 2]
    assert_array_equal(pm.segment_mean(x, codes).T, [[most, -most, 0]] * 5)
    assert_array_equal(pm.segment_softmax(x, codes).T, [[0.5, 0.5, 0.5, 0.5, 1, 0]] * 5)


@pytest.mark.parametrize("function", FUNCTIONS)
@pytest.mark.parametrize(("rows", "heads", "count"), [(0, 5, 0), (0, 5, 3), (4, 0, 3), (1, 5, 3)])
def test_next_to_no_data_gives_the_right_shape(backend, function, rows, heads, count):
    x, groups = np.ones((rows, heads)), pm.Groups.from_codes(np.ones(rows, int), count)
    got = function(x, groups)
    assert got.shape == (rows if function in MAPS else count, heads)
    assert_array_equal(got.ravel(), by_definition(function, x, groups).ravel())


def test_a_frame_with_text_labels_gives_what_pandas_does(backend):
    frame = pd.DataFrame({"clicks": [3, 1, 4, 1], "seen": [True, False, False, True], "cost": 0.5})
    users = pd.Series(["bo", "al", "bo", "cy"])
    for name in ("sum", "mean", "max"):
        expected = frame.astype(float).groupby(users).agg(name)
        assert_array_equal(getattr(pm, f"segment_{name}")(frame, users), expected)


@orders
@pytest.mark.parametrize("heads", [1, 3, 8, 70])
@pytest.mark.parametrize("sizes", [[30_000], [9_000] * 3, [0, 1, 29] * 1001], ids=len)
def test_threads_change_no_more_than_rounding(isa, threads, sizes, heads, shuffled):
    x, groups = sample(heads, np.float32, shuffled, np.multiply(sizes, max(1, 12 // heads)))
    x[-1, 0] = np.nan
    calls = [*FUNCTIONS, lambda x, groups: softmax_backward(x, x[::-1], groups)]
    threads(1)
    alone = [call(x, groups) for call in calls]
    threads(3)
    for call, expected in zip(calls, alone, strict=True):
        assert np.allclose(call(x, groups), expected, 1e-6, 1e-9, equal_nan=True)


@orders
def test_very_many_heads_are_taken_in_panels(backend, shuffled):
    x, groups = sample(1100, shuffled=shuffled, sizes=[2, 0, 9, 1])
    for function in FUNCTIONS:
        assert_allclose(function(x, groups), by_definition(function, x, groups), atol=1e-13)


@orders
@pytest.mark.parametrize("heads", [0, 1, 3, 8, 13])
@pytest.mark.parametrize("function", BACKWARD)
def test_a_backward_pass_agrees_with_finite_differences(backend, function, heads, shuffled):
    x, groups = sample(max(heads, 1), shuffled=shuffled)
    x = x if heads else x[:, 0]
    upstream, direction = np.random.default_rng(1).normal(size=(2, *x.shape))
    step = 1e-5
    change = function(x + step * direction, groups) - function(x - step * direction, groups)

    gradient = BACKWARD[function](function(x, groups), upstream, groups)

    slopes = pm.segment_sum(upstream * change / (2 * step), groups)
    assert_allclose(pm.segment_sum(gradient * direction, groups), slopes, atol=1e-7)


@pytest.mark.parametrize("function", BACKWARD)
def test_upstream_may_have_any_layout_and_type(backend, function):
    x, groups = sample(9, np.float32, shuffled=True)
    forward, upstream = function(x, groups), x[::-1].copy()
    expected = BACKWARD[function](forward.astype(float), upstream.astype(float), groups)
    for convert in [*LAYOUTS.values(), np.float64]:
        got = BACKWARD[function](forward, convert(upstream), groups)
        assert got.dtype == np.float32
        assert_allclose(got, expected, atol=3e-6)


def test_a_broadcast_upstream_and_masked_items_get_plain_gradients(backend):
    groups, ones = pm.Groups([1, 0, 1, 1]), np.broadcast_to(1.0, (4, 5))
    x = np.array([[0], [-np.inf], [-np.inf], [0]]) * ones
    assert_array_equal(softmax_backward(pm.segment_softmax(x, groups), ones, groups), 0)
    logs = pm.segment_log_softmax(x, groups)
    assert_allclose(log_softmax_backward(logs, ones, groups).T, [[-0.5, 1, 1, -0.5]] * 5)


@pytest.mark.parametrize("backward", BACKWARD.values())
def test_a_backward_pass_refuses_what_does_not_fit(backend, backward):
    x, upstream, groups = np.ones((3, 2)), np.ones((3, 2)), pm.Groups([0, 1, 0])
    with pytest.raises(ValueError, match=r"upstream must have the shape .* got \(3, 1\)"):
        backward(x, upstream[:, :1], groups)
    with pytest.raises(ValueError, match="groups covers 3 rows"):
        backward(x[:2], upstream[:2], groups)
    with pytest.raises(ValueError, match="out overlaps upstream"):
        backward(x, upstream, groups, upstream)
