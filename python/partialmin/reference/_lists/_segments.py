"""Functions on ragged lists."""

from typing import Any

import numpy as np

from ..._base._exchange import KnownLabels, Partition
from ..._base._types import Array, Reduction
from ..._inputs._outputs import deliver, reduce_losses
from .._groups._partitions import group_maxima, group_sums


class Softmax:
    """The terms e exp(s - peak) of each list, added in two parts.

    `top` sums the largest terms and `rest` the others, so that a clear winner keeps the digits of
    its tiny loss, which top + rest would round away.
    """

    def __init__(self, scores: Array, lists: Partition, exposure: Array | None) -> None:
        self.codes, self.n_lists = lists.codes.astype(np.intp), len(lists.sizes)
        scores = scores.astype(float)
        if exposure is not None:
            scores[exposure == 0] = -np.inf
        self.peak, self.gaps = self._shift(scores)
        self.exposed_peak, logits = np.zeros(self.n_lists), self.gaps
        if exposure is not None:
            # A second shift, since large scores would swallow the digits of log(e).
            self.exposed_peak, logits = self._shift(self.gaps + np.log(exposure.astype(float)))
        self.terms = np.exp(logits)
        self.is_top = logits == 0
        self.top, self.rest = self.sums_in_parts(self.terms)
        self.masked = self.top + self.rest == 0
        self.inverse = np.where(self.masked, 0, 1 / (self.top + self.rest))

    def _shift(self, values: Array) -> tuple[Array, Array]:
        peak = group_maxima(values, self.codes, self.n_lists, -np.finfo(float).max)
        # Items at an infinite peak share it, rather than giving inf - inf.
        return peak, np.where(values == peak[self.codes], 0, values - peak[self.codes])

    def sums(self, values: Array) -> Array:
        return group_sums(values, self.codes, self.n_lists)

    def sums_in_parts(self, values: Array) -> tuple[Array, Array]:
        top, rest = np.where(self.is_top, values, 0), np.where(self.is_top, 0, values)
        return self.sums(top), self.sums(rest)

    def log_sum(self) -> Array:
        """log(sum(e exp(s - peak)))."""
        logs = self.exposed_peak + np.log(self.top) + np.log1p(self.rest / self.top)
        return np.where(self.masked, -np.inf, logs)

    def probabilities(self) -> Array:
        probabilities: Array = self.terms * self.inverse[self.codes]
        return probabilities

    def log_probabilities(self) -> Array:
        logs: Array = self.gaps - np.where(self.masked, 0, self.log_sum())[self.codes]
        return logs


def unless_zero(scale: Array, values: Array) -> Array:
    """scale * values, but exactly 0 where the scale is, whatever the value."""
    return np.where(scale == 0, 0, scale * values)


@np.errstate(all="ignore")
def segment_logsumexp(
    x: Array, lists: Partition, exposure: Array | None, out: Array | None
) -> Array:
    softmax = Softmax(x, lists, exposure)
    return deliver(softmax.peak + softmax.log_sum(), out, x.dtype)


def optimal_u(x: Array, lists: Partition, exposure: Array | None, out: Array | None) -> Array:
    logsumexp = segment_logsumexp(x, lists, exposure, None)
    return deliver(np.where(logsumexp == -np.inf, 0, -logsumexp), out, x.dtype)


@np.errstate(all="ignore")
def segment_softmax(x: Array, lists: Partition, exposure: Array | None, out: Array | None) -> Array:
    return deliver(Softmax(x, lists, exposure).probabilities(), out, x.dtype)


@np.errstate(all="ignore")
def segment_log_softmax(
    x: Array, lists: Partition, exposure: Array | None, out: Array | None
) -> Array:
    return deliver(Softmax(x, lists, exposure).log_probabilities(), out, x.dtype)


def weigh_lists(lists: Partition, list_weights: Array | None, reduction: Reduction) -> Array:
    count = len(lists.sizes)
    scale = 1 / max(count, 1) if reduction == "mean" else 1.0
    return scale * (np.ones(count) if list_weights is None else list_weights.astype(float))


@np.errstate(all="ignore")
def listwise_loss(
    scores: Array,
    labels: Array,
    lists: Partition,
    vector: Array | None,
    exposure: Array | None,
    list_weights: Array | None,
    reduction: Reduction,
    known: KnownLabels | None,
    out: Array | None,
) -> tuple[Any, Array]:
    p = Softmax(scores, lists, exposure)
    codes, totals = p.codes, p.sums(labels)
    weights = np.where(totals == 0, 0, weigh_lists(lists, list_weights, reduction))
    losses = totals * p.log_sum() - p.sums(unless_zero(labels, p.gaps))
    losses = unless_zero(weights, np.where(p.masked, np.inf, losses))
    excess = (totals[codes] * p.terms - labels * p.top[codes]) - labels * p.rest[codes]
    grad = unless_zero(unless_zero(weights, p.inverse)[codes], excess)
    return reduce_losses(losses, reduction, scores.dtype), deliver(grad, out, scores.dtype)


@np.errstate(all="ignore")
def listwise_hessian_diagonal(
    scores: Array,
    labels: Array,
    lists: Partition,
    vector: Array | None,
    exposure: Array | None,
    list_weights: Array | None,
    reduction: Reduction,
    known: KnownLabels | None,
    out: Array | None,
) -> Array:
    p, codes = Softmax(scores, lists, exposure), lists.codes
    others = ((p.top[codes] - p.terms) + p.rest[codes]) * p.inverse[codes]
    masses = weigh_lists(lists, list_weights, reduction) * p.sums(labels)
    return deliver(unless_zero(masses[codes], p.probabilities() * others), out, scores.dtype)


@np.errstate(all="ignore")
def listwise_hvp(
    scores: Array,
    labels: Array,
    lists: Partition,
    vector: Array | None,
    exposure: Array | None,
    list_weights: Array | None,
    reduction: Reduction,
    known: KnownLabels | None,
    out: Array | None,
) -> Array:
    p, codes = Softmax(scores, lists, exposure), lists.codes
    top_moment, rest_moment = p.sums_in_parts(p.terms * vector)
    excess = (vector * p.top[codes] - top_moment[codes]) + (
        vector * p.rest[codes] - rest_moment[codes]
    )
    products = p.probabilities() * excess * p.inverse[codes]
    masses = weigh_lists(lists, list_weights, reduction) * p.sums(labels)
    return deliver(unless_zero(masses[codes], products), out, scores.dtype)
