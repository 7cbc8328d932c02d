"""The sums of a linear ranker, and ranking metrics. Rows are in list order."""

import numpy as np

from .._base._types import Array, RankerSums
from ._groups._partitions import group_maxima, group_sums
from ._lists._segments import segment_log_softmax, unless_zero

EXPONENTIAL_NDCG, LINEAR_NDCG, RECIPROCAL_RANK = range(3)


def find_anchors(labels: Array, codes: Array, n_lists: int) -> Array:
    """Each list's first positive row, or failing that any of its rows."""
    anchors = np.zeros(n_lists, np.intp)
    anchors[codes] = np.arange(len(codes))
    positives = np.flatnonzero(labels)
    lists, firsts = np.unique(codes[positives], return_index=True)
    anchors[lists] = positives[firsts]
    return anchors


@np.errstate(all="ignore")
def ranker_sums(
    x: Array,
    labels: Array,
    codes: Array,
    exposure: Array | None,
    weights: Array,
    coef: Array,
    scales: Array | None,
) -> RankerSums:
    def sums(rows: Array) -> Array:
        return np.column_stack([group_sums(column, codes, len(weights)) for column in rows.T])

    x = x * (np.ones(len(coef)) if scales is None else scales)
    anchors = x[find_anchors(labels, codes, len(weights))]
    x -= anchors[codes]
    logs = np.zeros(len(x)) if exposure is None else np.log(exposure.astype(float))
    log_p = segment_log_softmax(x @ coef + logs, codes, len(weights), None)
    p, totals = np.exp(log_p), group_sums(labels, codes, len(weights))
    means, masses = sums(p[:, None] * x), weights * totals
    gradients = weights[:, None] * (totals[:, None] * means - sums(labels[:, None] * x))
    rows = (x - means[codes]) * np.sqrt(masses[codes] * p)[:, None]
    rewards = weights[codes] * labels
    return RankerSums(
        float(unless_zero(rewards, log_p).sum()),
        float(unless_zero(rewards, logs).sum()),
        float(masses.sum()),
        gradients.sum(axis=0),
        rows.T @ rows,
        gradients.T @ gradients,
        masses @ anchors**2,
    )


@np.errstate(all="ignore")
def measure_lists(scores: Array, labels: Array, sizes: Array, metric: int, cutoff: int) -> Array:
    n_lists, labels = len(sizes), labels.astype(float)
    codes = np.repeat(np.arange(n_lists), sizes)
    ranks = 1 + np.arange(len(codes)) - (np.cumsum(sizes) - sizes)[codes]
    order = np.lexsort((-scores, codes))
    if metric == RECIPROCAL_RANK:
        hits = (labels[order] > 0) & (ranks <= cutoff)
        values = group_maxima(hits / ranks, codes, n_lists, 0.0)
    else:
        # Gains are relative to the largest, so that no label overflows.
        top = group_maxima(labels, codes, n_lists, 0.0)[codes]
        exponential = -np.exp2(labels - top) * np.expm1(-np.log(2) * labels)
        gains = labels / top if metric == LINEAR_NDCG else exponential
        found, ideal = (
            group_sums(gains[rows] * (ranks <= cutoff) / np.log2(1 + ranks), codes, n_lists)
            for rows in (order, np.lexsort((-labels, codes)))
        )
        values = np.where(ideal > 0, np.minimum(found / ideal, 1), 0)
    return np.where(group_sums(np.isnan(scores), codes, n_lists) > 0, np.nan, values)
