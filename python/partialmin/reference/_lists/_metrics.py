"""Ranking metrics, of rows in list order."""

import numpy as np

from ..._base._exchange import Metric, Partition
from ..._base._types import Array
from .._groups._partitions import group_maxima, group_sums


@np.errstate(all="ignore")
def measure_lists(
    scores: Array, labels: Array, lists: Partition, metric: Metric, cutoff: int
) -> Array:
    codes, sizes, n_lists, labels = lists.codes, lists.sizes, len(lists.sizes), labels.astype(float)
    ranks = 1 + np.arange(len(codes)) - (np.cumsum(sizes) - sizes)[codes]
    order = np.lexsort((-scores, codes))
    if metric == Metric.RECIPROCAL_RANK:
        hits = (labels[order] > 0) & (ranks <= cutoff)
        values = group_maxima(hits / ranks, codes, n_lists, 0.0)
    else:
        # Gains are relative to the largest, so that no label overflows.
        top = group_maxima(labels, codes, n_lists, 0.0)[codes]
        exponential = -np.exp2(labels - top) * np.expm1(-np.log(2) * labels)
        gains = labels / top if metric == Metric.LINEAR_NDCG else exponential
        found, ideal = (
            group_sums(gains[rows] * (ranks <= cutoff) / np.log2(1 + ranks), codes, n_lists)
            for rows in (order, np.lexsort((-labels, codes)))
        )
        values = np.where(ideal > 0, np.minimum(found / ideal, 1), 0)
    return np.where(group_sums(np.isnan(scores), codes, n_lists) > 0, np.nan, values)
