from functools import partial

import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import ndcg_score

import partialmin as pm
from support import FLOATS, generators, on_reference, ragged_lists


@pytest.mark.parametrize("k", [None, 1, 4, 99])
@pytest.mark.parametrize("gain", ["linear", "exponential"])
def test_ndcg_is_that_of_scikit_learn(backend, k, gain):
    scores, labels, codes, *_ = ragged_lists(np.random.default_rng(0), [7] * 40)
    gains = labels if gain == "linear" else 2**labels - 1

    expected = ndcg_score(gains.reshape(-1, 7), scores.reshape(-1, 7), k=k)

    assert_allclose(pm.ndcg(scores, labels, codes, k=k, gain=gain), expected, rtol=1e-13)


@given(generators)
def test_tied_and_shuffled_lists_match_the_reference(isa, rng):
    scores, labels, codes, *_ = ragged_lists(rng, rng.integers(40, size=9), np.float32, True)
    arguments = scores.round(), labels, pm.Groups.from_codes(codes, 9)

    for metric in (pm.ndcg, pm.mrr):
        options = {"k": int(rng.integers(1, 30)), "reduction": "none"}
        assert_allclose(metric(*arguments, **options), on_reference(metric, *arguments, **options))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("size", [32, 33, 63, 64, 65, 128, 129, 256, 257, 2100])
@pytest.mark.parametrize("share", [0.02, 1])
def test_counted_and_sorted_lists_match_the_reference(isa, dtype, size, share):
    rng = np.random.default_rng(size)
    lists = pm.Groups.from_sizes([size, 3, 0, size, size, 40, size])
    scores = rng.normal(size=lists.n_rows).round(1).astype(dtype)
    labels = rng.choice([0.5, 1, 2, 52], lists.n_rows) * (rng.random(lists.n_rows) < share)
    labels[size + 5], scores[-size - 1] = 53, np.nan
    arguments = scores, labels.astype(dtype), lists

    for metric in (pm.ndcg, partial(pm.ndcg, gain="linear"), pm.mrr):
        for options in ({}, {"k": 30}, {"ties": "first"}):
            own = partial(metric, *arguments, reduction="none", **options)
            assert_allclose(own(), on_reference(own), rtol=1e-13)


def test_labels_that_float32_cannot_tell_apart_keep_their_order(backend):
    scores, labels = np.array([1, 0], np.float32), np.array([1, 1 + 1e-9])
    assert 1 - 1e-9 < pm.ndcg(scores, labels, [0, 0]) < 1
    assert pm.ndcg(scores, [1e308, 1e308], [0, 0], gain="linear") == 1


def test_ties_can_keep_row_order_and_odd_lists_keep_to_themselves(backend):
    lists = pm.Groups.from_sizes([3, 0, 2, 2, 2])
    scores = [0, 0, 0, 1, 2, np.nan, 0, -np.inf, np.inf]
    labels = [0, 0, 5000, 0, 0, 0, 1, 1, 0]
    options = {"ties": "first", "reduction": "none"}

    assert_array_equal(pm.mrr(scores, labels, lists, **options), [1 / 3, 0, 0, np.nan, 0.5])
    assert_allclose(pm.ndcg(scores, labels, lists, **options), [0.5, 0, 0, np.nan, 1 / np.log2(3)])
    assert pm.mrr(scores[:3], labels[:3], [0, 0, 0], k=2, ties="first") == pm.ndcg([], [], []) == 0


@pytest.mark.parametrize(
    "changes", [{"k": 0}, {"gain": "log"}, {"ties": "last"}, {"labels": [-1]}, {"groups": []}]
)
def test_bad_input_is_named(changes):
    with pytest.raises(ValueError, match=next(iter(changes))):
        pm.ndcg(**{"scores": [1], "labels": [1], "groups": [0]} | changes)
