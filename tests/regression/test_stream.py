"""A stream equals a fresh fit of the rows that it holds."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose, assert_array_equal

import partialmin as pm
from streams import assert_matches_fresh_fit, filled, sample_rows
from support import generators


@pytest.mark.parametrize("d", [1, 2, 3, 4, 7, 8, 9, 16, 17])
def test_every_update_is_the_optimum_of_the_window(backend, d):
    Z, p, groups = sample_rows(70, d)
    stream, options = pm.StreamingGroupedNNLS(d, window=40, upper=0.9), {"upper": 0.9}
    for row in range(len(p)):
        coef = stream.update(Z[row], p[row], groups[row])

        z, target, labels = (array[max(row - 39, 0) : row + 1] for array in (Z, p, groups))
        if row % 4 == 0:
            fit = assert_matches_fresh_fit(stream, z, target, labels, 1e-8, **options)
            rss = np.sum(pm.demean(target - z @ coef, labels) ** 2)
            assert_allclose(rss, fit.rss, rtol=1e-10, atol=1e-20)


@pytest.mark.parametrize("decay", [1e-3, 0.5, 0.97])
def test_decay_weighs_rows_by_age_in_blocks_too(backend, decay):
    Z, p, groups = sample_rows(60, 2, n_groups=2)
    w = np.linspace(0, 2, 60)
    stream = filled(Z[:50], p[:50], groups[:50], w[:50], decay=decay, l2=0.1)
    for row in range(50, 60):
        coef = stream.update(Z[row], p[row], groups[row], weights=w[row])

    weights = w * decay ** np.arange(60)[::-1]
    fit = assert_matches_fresh_fit(stream, Z, p, groups, weights=weights, l2=0.1)
    assert_allclose(coef, fit.coef, atol=1e-13)


@settings(max_examples=25)
@given(generators)
def test_a_window_of_awkward_rows_matches_a_fresh_fit(backend, rng):
    Z, p, groups = sample_rows(60, 4, rng.integers(1, 12), rng.integers(2**32))
    late = np.arange(60) >= rng.choice([0, 20])
    Z[late, 1] = [Z[:, 1], groups * 0.1, Z[:, 0], Z[:, 0] / 3 - Z[:, 2]][rng.integers(4)][late]
    Z += rng.choice([0, 1e6])
    Z[rng.integers(20)] *= rng.choice([1, 1e3, 1e9])
    w = rng.choice([[1.0] * 3, [0, 1, 2], [1e-9, 1, 1e9]][rng.integers(3)], size=60)
    window = rng.choice([1, 2, 25, 40])

    stream = filled(Z, p, groups, w, window=window, lower=-1, upper=1)

    held = [array[-window:] for array in (Z, p, groups)]
    assert_matches_fresh_fit(stream, *held, 1e-6, weights=w[-window:], lower=-1, upper=1)


@pytest.mark.parametrize("column", [0, 2, 3])
def test_a_window_is_exact_on_the_tick_that_an_outlier_leaves(backend, column):
    Z, p, groups = sample_rows(61)
    rows = np.column_stack([Z + 1e6, p])
    rows[10, column] *= 1e9
    stream = filled(rows[:60, :3], rows[:60, 3], groups[:60], window=50)

    coef = stream.update(rows[60, :3], rows[60, 3], groups[60])

    fit = assert_matches_fresh_fit(stream, rows[11:, :3], rows[11:, 3], groups[11:])
    assert_allclose(coef, fit.coef, atol=1e-12)


@pytest.mark.parametrize("memory", [{"window": 100}, {"decay": 0.99}])
def test_a_long_run_far_from_the_origin_does_not_drift(isa, memory):
    Z, p, groups = sample_rows(300_000, n_groups=20)
    Z += 1e6
    stream = filled(Z, p, groups, **memory)

    kept = memory.get("window", 10_000)
    weights = memory.get("decay", 1) ** np.arange(kept)[::-1]
    assert_matches_fresh_fit(stream, Z[-kept:], p[-kept:], groups[-kept:], 1e-11, weights=weights)


@pytest.mark.parametrize("window", [None, 100])
def test_squaring_the_condition_number_costs_no_digits(backend, window):
    Z, _, groups = sample_rows(150)
    Z[:, 1] = Z[:, 0] + 1e-8 * Z[:, 1]

    fit = filled(Z, Z @ [1, 2, 3] + groups, groups, window=window).solve()

    assert_allclose(fit.coef, [1, 2, 3], rtol=1e-6)
    assert fit.rss < 1e-26
    assert fit.unidentified == ()


def test_removing_undoes_adding_and_drops_empty_groups(backend):
    Z, p, groups = sample_rows(60)
    w = np.resize([1, 0, 2.5], 60)
    stream, gone = filled(Z + 1e6, p, groups, w), (groups == 2) | (np.arange(60) < 15)

    stream.remove(Z[gone][1:] + 1e6, p[gone][1:], groups[gone][1:], weights=w[gone][1:])
    stream.remove(Z[0] + 1e6, p[0], groups[0], weights=w[0])

    kept = ~gone
    assert_matches_fresh_fit(stream, Z[kept] + 1e6, p[kept], groups[kept], weights=w[kept])


def test_removing_down_to_single_rows_and_to_nothing(backend):
    Z, p, _ = sample_rows(6)
    groups = np.arange(6) // 2
    stream = filled(Z, p, groups)

    stream.remove(Z[::2], p[::2], groups[::2])
    assert_allclose(stream.solve().intercepts, p[1::2])
    stream.remove(Z[1::2], p[1::2], groups[1::2])

    assert len(stream.solve().labels) == 0
    assert pickle.dumps(stream) == pickle.dumps(pm.StreamingGroupedNNLS(3))


def test_removing_a_huge_row_by_hand_is_reported(backend):
    Z, p, groups = sample_rows(40)
    stream = filled(Z, p, groups)
    stream.add(1e9 * Z[0], 1e9 * p[0], 0)
    stream.remove(1e9 * Z[0], 1e9 * p[0], 0)

    with pytest.warns(pm.AccuracyWarning, match="lost accuracy"):
        assert np.isfinite(stream.solve().coef).all()
    with pytest.warns(pm.AccuracyWarning):
        stream.update(Z[0], p[0], 0)


@pytest.mark.parametrize("kind", [int, str])
@pytest.mark.parametrize("other_backend", ["numpy", "native"])
@pytest.mark.may_fall_back
def test_merging_equals_one_stream_of_all_the_rows(backend, other_backend, kind):
    Z, p, groups = sample_rows(50)
    Z, labels = Z + 1e6, (groups + 2 * (np.arange(50) >= 20)).astype(kind)
    stream = filled(Z[:20], p[:20], labels[:20])
    with pm.use_backend(other_backend):
        other = filled(Z[20:], p[20:], labels[20:])
    before = pickle.dumps(other)

    stream.merge(other)
    assert_matches_fresh_fit(stream, Z, p, labels)
    assert pickle.dumps(other) == before
    stream.merge(stream)
    assert_matches_fresh_fit(stream, Z, p, labels, weights=np.full(50, 2))


@pytest.mark.parametrize("memory", [{"window": 20}, {"decay": 0.1}])
@pytest.mark.parametrize("kind", [int, str])
def test_memory_follows_the_live_groups(backend, memory, kind):
    stream, z = pm.StreamingGroupedNNLS(1, **memory), np.ones(1)
    for tick in range(600):
        stream.add(z * tick, tick, kind(tick // 2 * 2**32))

    assert len(stream.solve().labels) == (10 if "window" in memory else 31)
    assert len(stream._keys.table or ()) < 150
    assert_allclose(stream.solve().coef, [1])


def test_many_groups_come_and_go(isa):
    Z, p, groups = sample_rows(60_000, n_groups=50_000)
    stream = filled(Z, p, groups << 32)

    stream.remove(Z[500:], p[500:], groups[500:] << 32)
    stream.add(Z[:500] * 2, p[:500], groups[:500] << 32)

    rows = np.vstack([Z[:500], 2 * Z[:500]]), np.tile(p[:500], 2), np.tile(groups[:500] << 32, 2)
    assert_matches_fresh_fit(stream, *rows)


def test_the_first_row_gets_the_feasible_answer_nearest_zero(backend):
    stream = pm.StreamingGroupedNNLS(2, lower=[0, 1])

    assert_array_equal(stream.solve().coef, [0, 1])
    assert_array_equal(stream.update([3, 4], 10, 7), [0, 1])
    assert_array_equal(stream.solve().intercepts, [6])
    assert stream.solve().unidentified == (0, 1)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.slow
def test_columns_that_become_collinear_far_from_the_origin_are_unidentified(backend, seed):
    Z, p, groups = sample_rows(600, n_groups=8, seed=seed)
    Z += 1e6
    Z[300:, 1] = Z[300:, 0] / 3 - Z[300:, 2]
    Z[:300, 1] -= 5e6 / 3

    stream = filled(Z[:340], p[:340], groups[:340], window=20)

    for end in range(341, 600):
        stream.add(Z[end - 1], p[end - 1], groups[end - 1])
        assert stream.solve().unidentified == (0, 1, 2)
