"""Functions on ragged lists."""

import numpy as np

from ..._base._types import Array
from .._groups._partitions import group_maxima, group_sums


class _Softmax:
    """The terms e exp(s - peak) of each list, added in two parts.

    `top` sums the largest terms and `rest` the others, so that a clear winner keeps the digits of
    its tiny loss, which top + rest would round away.
    """

    def __init__(self, scores: Array, codes: Array, n_lists: int, exposure: Array | None) -> None:
        self.codes, self.n_lists = codes.astype(np.intp), n_lists
        scores = scores.astype(float)
        if exposure is not None:
            scores[exposure == 0] = -np.inf
        self.peak, self.gaps = self._shift(scores)
        self.exposed_peak, logits = np.zeros(n_lists), self.gaps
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


def unless_zero(scale: Array, values: Array) -> Array:
    """scale * values, but exactly 0 where the scale is, whatever the value."""
    return np.where(scale == 0, 0, scale * values)


@np.errstate(all="ignore")
def segment_logsumexp(x: Array, codes: Array, n_lists: int, exposure: Array | None) -> Array:
    lists = _Softmax(x, codes, n_lists, exposure)
    result: Array = lists.peak + lists.log_sum()
    return result


def optimal_u(scores: Array, codes: Array, n_lists: int, exposure: Array | None) -> Array:
    logsumexp = segment_logsumexp(scores, codes, n_lists, exposure)
    return np.where(logsumexp == -np.inf, 0, -logsumexp)


@np.errstate(all="ignore")
def segment_softmax(x: Array, codes: Array, n_lists: int, exposure: None) -> Array:
    return _Softmax(x, codes, n_lists, exposure).probabilities()


@np.errstate(all="ignore")
def segment_log_softmax(x: Array, codes: Array, n_lists: int, exposure: None) -> Array:
    lists = _Softmax(x, codes, n_lists, exposure)
    result: Array = lists.gaps - np.where(lists.masked, 0, lists.log_sum())[codes]
    return result


@np.errstate(all="ignore")
def listwise_loss(
    scores: Array, labels: Array, codes: Array, weights: Array, exposure: Array | None
) -> tuple[Array, Array]:
    """Each list's loss, and the gradient of their sum."""
    lists = _Softmax(scores, codes, len(weights), exposure)
    codes, totals = lists.codes, lists.sums(labels)
    weights = np.where(totals == 0, 0, weights)
    losses = totals * lists.log_sum() - lists.sums(unless_zero(labels, lists.gaps))
    excess = (totals[codes] * lists.terms - labels * lists.top[codes]) - labels * lists.rest[codes]
    return (
        unless_zero(weights, np.where(lists.masked, np.inf, losses)),
        unless_zero(unless_zero(weights, lists.inverse)[codes], excess),
    )


@np.errstate(all="ignore")
def listwise_hessian_diagonal(
    scores: Array, labels: Array, codes: Array, weights: Array, exposure: Array | None
) -> Array:
    lists = _Softmax(scores, codes, len(weights), exposure)
    others = ((lists.top[codes] - lists.terms) + lists.rest[codes]) * lists.inverse[codes]
    return unless_zero((weights * lists.sums(labels))[codes], lists.probabilities() * others)


@np.errstate(all="ignore")
def listwise_hvp(
    scores: Array, labels: Array, codes: Array, weights: Array, exposure: Array | None, x: Array
) -> Array:
    lists = _Softmax(scores, codes, len(weights), exposure)
    top_moment, rest_moment = lists.sums_in_parts(lists.terms * x)
    excess = (x * lists.top[codes] - top_moment[codes]) + (
        x * lists.rest[codes] - rest_moment[codes]
    )
    products = lists.probabilities() * excess * lists.inverse[codes]
    return unless_zero((weights * lists.sums(labels))[codes], products)
