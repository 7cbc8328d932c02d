"""The sums of a linear ranker. Rows are in list order."""

import numpy as np

from .._base._backend import Declined
from .._base._exchange import Partition, RankerSlope, RankerSums
from .._base._types import Array
from .._inputs._relevance import origin_rows
from ._groups._partitions import group_sums
from ._lists._segments import segment_log_softmax, unless_zero, weigh_lists


@np.errstate(all="ignore")
def ranker_slope(
    x: Array,
    labels: Array,
    lists: Partition,
    exposure: Array | None,
    list_weights: Array | None,
    coef: Array,
) -> RankerSlope:
    logs = 0 if exposure is None else np.log(exposure.astype(float))
    log_p = segment_log_softmax(x @ coef + logs, lists, None, None)
    weights = weigh_lists(lists, list_weights, "sum")
    rewards = weights[lists.codes] * labels
    masses = group_sums(rewards, lists.codes, len(weights))
    return RankerSlope(
        loglik=float(unless_zero(rewards, log_p).sum()),
        weight=float(masses.sum()),
        gradient=(masses[lists.codes] * np.exp(log_p) - rewards) @ x,
    )


@np.errstate(all="ignore")
def ranker_sums(
    x: Array,
    labels: Array,
    lists: Partition,
    exposure: Array | None,
    list_weights: Array | None,
    coef: Array,
    scales: Array | None,
    every: int,
    weights_are_counts: bool,
) -> RankerSums | Declined:
    if every > 1:  # Picking a sample out would take about as long as summing all.
        return Declined.OUT_OF_RANGE
    codes, weights = lists.codes, weigh_lists(lists, list_weights, "sum")

    def sums(rows: Array) -> Array:
        return np.column_stack([group_sums(column, codes, len(weights)) for column in rows.T])

    x = x * (np.ones(len(coef)) if scales is None else scales)
    origins = x[origin_rows(labels, codes, len(weights))]
    x -= origins[codes]
    logs = np.zeros(len(x)) if exposure is None else np.log(exposure.astype(float))
    log_p = segment_log_softmax(x @ coef + logs, lists, None, None)
    p, totals = np.exp(log_p), group_sums(labels, codes, len(weights))
    means, masses = sums(p[:, None] * x), weights * totals
    gradients = totals[:, None] * means - sums(labels[:, None] * x)
    factors = gradients * (np.sqrt(weights) if weights_are_counts else weights)[:, None]
    rows = (x - means[codes]) * np.sqrt(masses[codes] * p)[:, None]
    rewards = weights[codes] * labels
    return RankerSums(
        loglik=float(unless_zero(rewards, log_p).sum()),
        exposure_term=float(unless_zero(rewards, logs).sum()),
        weight=float(masses.sum()),
        gradient=(weights[:, None] * gradients).sum(axis=0),
        hessian=rows.T @ rows,
        gradient_products=factors.T @ factors,
        raw_squares=masses @ origins**2,
        gap_squares=np.einsum("ij,ij->j", x, x),
    )
