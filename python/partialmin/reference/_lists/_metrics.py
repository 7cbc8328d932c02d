"""Ranking metrics."""

import numpy as np

from ..._base._exchange import Metric, Partition
from ..._base._types import Array
from .._groups._partitions import group_maxima, group_sums


@np.errstate(all="ignore")
def measure_lists(
    scores: Array, labels: Array, lists: Partition, metric: Metric, cutoff: int, averages_ties: bool
) -> Array:
    codes, sizes, n_lists = lists.codes, lists.sizes, len(lists.sizes)
    order = np.lexsort((-scores, codes))
    scores, labels, codes = scores[order], labels[order].astype(float), codes[order]
    ranks = 1 + np.arange(len(codes)) - (np.cumsum(sizes) - sizes)[codes]
    opens_tie = (ranks == 1) | (scores != np.roll(scores, 1)) | (not averages_ties)
    ties = np.cumsum(opens_tie) - 1
    tied = np.bincount(ties)
    if metric == Metric.RECIPROCAL_RANK:
        hits = np.bincount(ties[labels > 0], minlength=len(tied))
        found = np.flatnonzero(hits)
        scored, firsts = np.unique(codes[opens_tie][found], return_index=True)
        cases = np.column_stack([ranks[opens_tie], tied, hits])[found[firsts]]
        distinct, which = np.unique(cases, axis=0, return_inverse=True)
        means = np.array([_mean_reciprocal(*case, cutoff=cutoff) for case in distinct])
        values = np.zeros(n_lists)
        values[scored] = means[which.ravel()]
    else:
        # Gains are relative to the largest, so that no label overflows.
        top = group_maxima(labels, codes, n_lists, 0.0)[codes]
        exponential = -np.exp2(labels - top) * np.expm1(-np.log(2) * labels)
        gains = labels / top if metric == Metric.LINEAR_NDCG else exponential
        discounts = (ranks <= cutoff) / np.log2(1 + ranks)
        shared = (group_sums(discounts, ties, len(tied)) / tied)[ties]
        found = group_sums(gains * shared, codes, n_lists)
        ideal = group_sums(gains[np.lexsort((-labels, codes))] * discounts, codes, n_lists)
        values = np.where(ideal > 0, np.minimum(found / ideal, 1), 0)
    return np.where(group_sums(np.isnan(scores), codes, n_lists) > 0, np.nan, values)


def _mean_reciprocal(rank: int, tied: int, hits: int, *, cutoff: int) -> float:
    """The tie starts at `rank`, and is drawn without replacement until one of its `hits` comes."""
    drawn = np.arange(tied - hits + 1)
    misses = (tied - drawn - hits) / (tied - drawn)
    chances = np.cumprod(np.r_[1, misses[:-1]]) * hits / (tied - drawn)
    return float(np.sum(chances * (rank + drawn <= cutoff) / (rank + drawn)))
