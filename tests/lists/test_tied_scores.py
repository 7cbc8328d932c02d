"""Metrics on tied scores, against every order of the rows."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import ndcg_score

import partialmin as pm


def in_row_order(scores, labels, k):
    """NDCG and the reciprocal rank."""
    gains = 2.0 ** labels[np.argsort(-scores, kind="stable")] - 1
    ranks = 1 + np.arange(len(gains))
    discounts = (ranks <= k) / np.log2(1 + ranks)
    ideal = np.sort(gains)[::-1] @ discounts
    return [gains @ discounts / (ideal or 1), np.max((gains > 0) * (ranks <= k) / ranks)]


def measured(scores, labels, **options):
    lists = np.zeros(len(scores), int)
    return [metric(scores, labels, lists, **options) for metric in (pm.ndcg, pm.mrr)]


def test_the_average_is_that_over_all_orders(backend):
    for rng in map(np.random.default_rng, range(60)):
        size, k = rng.integers(1, 6), int(rng.integers(1, 7))
        scores = rng.choice(rng.choice([-np.inf, -0.0, 0, 1, np.inf], 3), size)
        labels = rng.choice([0, 0, 0.5, 1, 3, 70], size)
        orders = map(list, itertools.permutations(range(size)))

        expected = np.mean([in_row_order(scores[at], labels[at], k) for at in orders], axis=0)

        assert_allclose(measured(scores, labels, k=k), expected, rtol=1e-13)


@pytest.mark.parametrize("size", [2, 31, 32, 33, 100, 3000])
@pytest.mark.parametrize("k", [1, 20, 5000])
def test_short_and_long_lists(backend, size, k):
    rng = np.random.default_rng(size)
    scores, labels = rng.integers(-3, 4, size) * 1.0, rng.choice([0, 0, 1, 2.5], size)
    infinite = np.where(np.abs(scores) == 3, np.copysign(np.inf, scores), scores)

    first, average = (measured(infinite, labels, k=k, ties=ties) for ties in ("first", "average"))

    assert_allclose(first, in_row_order(scores, labels, k), rtol=1e-12)
    assert_allclose(average[0], ndcg_score([2**labels - 1], [scores], k=k), rtol=1e-12)


def test_two_positives_in_a_long_tie(backend):
    n = 20_000
    ranks = np.arange(1, n)
    chances = (n - ranks) / (n * (n - 1) / 2)

    assert_allclose(measured(np.zeros(n), np.arange(n) < 2)[1], chances @ (1 / ranks), rtol=1e-12)


def test_a_perfect_ranking_of_many_lists_gives_exactly_one(backend):
    rng = np.random.default_rng(0)
    lists = pm.Groups.from_sizes(rng.integers(1, 50, 400))
    labels = rng.integers(1, 5, lists.n_rows)

    got = pm.ndcg(labels + rng.random(lists.n_rows), labels, lists, reduction="none")

    assert_array_equal(got, 1)
