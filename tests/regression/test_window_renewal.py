"""A long window is summed anew over many ticks, and is exact on every one of them."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import partialmin as pm
from streams import EVENTS, filled, history, outliers_at_every_distance, sample_rows


@pytest.mark.parametrize(("window", "n_groups"), [(127, 5), (128, 1), (300, 20), (300, 250)])
@pytest.mark.parametrize("event", EVENTS)
def test_every_tick_equals_a_fresh_fit(isa, event, window, n_groups):
    Z, p, groups, weights = history(event, window, n_groups)
    stream = filled(*(rows[:window] for rows in (Z, p, groups, weights)), window=window, lower=None)

    for row in range(window, len(p)):
        coef = stream.update(Z[row], p[row], groups[row], weights=weights[row])
        if row % 7 == 0:
            stream = pickle.loads(pickle.dumps(stream)) if n_groups == 20 else stream

        held = slice(row + 1 - window, row + 1)
        fit = pm.grouped_nnls(Z[held], p[held], groups[held], weights=weights[held], lower=None)
        if not fit.unidentified:
            sizes = np.sqrt(weights[held] @ Z[held] ** 2 / (weights[held] @ p[held] ** 2))
            assert_allclose(coef * sizes, fit.coef * sizes, rtol=1e-7, atol=1e-9)
    assert_allclose(stream.solve().intercepts, fit.intercepts, rtol=1e-7, atol=1e-9)


def removed_scatter(stream):
    sums = stream._snapshot().state.scatter.reshape(2, -1, 4)
    return np.trace(sums[1, :4])


@pytest.mark.parametrize(("size", "is_renewed"), [(1, False), (3, False), (30, True), (1e9, True)])
def test_a_cliff_brings_fresh_sums_on_the_tick_that_it_leaves(isa, size, is_renewed):
    Z, p, groups = sample_rows(2041, n_groups=20)
    Z[40, 0] = 2 * size
    stream = filled(Z[:-1], p[:-1], groups[:-1], window=2000)

    stream.add(Z[-1], p[-1], groups[-1])

    # One of 30 is far too small to force that by itself, so it must have been foreseen.
    assert (removed_scatter(stream) == 0) == is_renewed


def test_sums_are_renewed_long_before_they_have_to_be(isa):
    Z, p, groups = sample_rows(110 * 200, n_groups=3)

    before, after = (filled(Z[:end], p[:end], groups[:end], window=200) for end in (10_000, None))

    assert removed_scatter(after) < removed_scatter(before)


def test_a_block_leaves_what_single_rows_leave(isa):
    Z, p, groups, _ = history(outliers_at_every_distance, 5000, 300)
    single = pm.StreamingGroupedNNLS(3, window=5000)
    for row in zip(Z, p, groups, strict=True):
        single.add(*row)

    assert_array_equal(filled(Z, p, groups, window=5000).solve().coef, single.solve().coef)


def test_fresh_sums_remember_float32(isa):
    Z, p, groups = sample_rows(400)
    Z[:, 1] = Z[:, 0] / 3
    p[40] = 1e9
    Z = Z.astype(np.float32)
    stream = filled(Z[:10], p[:10], groups[:10], window=300)

    stream.add(Z[10:].astype(float), p[10:], groups[10:])

    assert stream.solve().unidentified == (0, 1)
