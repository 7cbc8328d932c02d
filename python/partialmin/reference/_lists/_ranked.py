"""Likelihoods of lists that are sorted by label."""

import numpy as np

from ..._base._exchange import Partition, Rule
from ..._base._types import Array
from ..._inputs._outputs import deliver
from .._groups._partitions import group_sums
from ._segments import unless_zero, weigh_lists
from ._stages import Stages
from ._subsets import Subsets


def rank_lists(labels: Array, lists: Partition) -> tuple[Array, Array]:
    order = np.lexsort((labels, lists.codes))
    ranked, codes = labels[order], lists.codes[order]
    opens = ranked > 0
    opens[1:] &= (ranked[1:] != ranked[:-1]) | (codes[1:] != codes[:-1])
    return order, opens


class _Ranked:
    """Hands a model the rows that count, with finite scores, and puts its answers in place."""

    def __init__(
        self,
        scores: Array,
        order: Array,
        opens: Array,
        lists: Partition,
        rule: Rule,
        list_weights: Array | None,
    ) -> None:
        self._codes, count = lists.codes, len(lists.sizes)
        codes, ranked = lists.codes[order], scores[order].astype(float)
        is_positive = np.maximum.accumulate(np.where(opens, codes, -1)) == codes

        def holds(flags: Array) -> Array:
            return np.bincount(codes[flags], minlength=count) > 0

        self._weights = weigh_lists(lists, list_weights, "sum") * holds(opens)
        self._weights[holds(np.isnan(ranked)) & (self._weights > 0)] = np.nan
        self._is_impossible = holds(is_positive & (ranked == -np.inf))
        kept = (self._weights > 0)[codes] & (is_positive | (ranked > -np.inf))
        self.rows = order[kept]
        items = np.nan_to_num(ranked[kept]), is_positive[kept], codes[kept]
        self.model = (
            Subsets(*items)
            if rule == Rule.EXACT
            else Stages(*items, opens[kept], efron=rule == Rule.EFRON)
        )

    def per_list(self, shares: Array) -> Array:
        losses = group_sums(shares, self._codes[self.rows], len(self._weights))
        return unless_zero(self._weights, np.where(self._is_impossible, np.inf, losses))

    def per_row(self, values: Array) -> Array:
        result = np.zeros((len(self._codes), *values.shape[1:]))
        result[self.rows] = values
        np.multiply(result.T, self._weights[self._codes], out=result.T)
        return result


@np.errstate(all="ignore")
def ranked_loss(
    scores: Array,
    order: Array,
    opens: Array,
    lists: Partition,
    rule: Rule,
    list_weights: Array | None,
    out: Array | None,
) -> tuple[Array, Array]:
    ranked = _Ranked(scores, order, opens, lists, rule, list_weights)
    gradient = ranked.per_row(ranked.model.gradient())
    return ranked.per_list(ranked.model.losses()), deliver(gradient, out, scores.dtype)


@np.errstate(all="ignore")
def ranked_hessian_diagonal(
    scores: Array,
    order: Array,
    opens: Array,
    lists: Partition,
    rule: Rule,
    list_weights: Array | None,
) -> Array:
    ranked = _Ranked(scores, order, opens, lists, rule, list_weights)
    return deliver(ranked.per_row(ranked.model.diagonal()), None, scores.dtype)


@np.errstate(all="ignore")
def ranked_hvp(
    scores: Array,
    order: Array,
    opens: Array,
    lists: Partition,
    rule: Rule,
    list_weights: Array | None,
    vectors: Array,
) -> Array:
    ranked = _Ranked(scores, order, opens, lists, rule, list_weights)
    return ranked.per_row(ranked.model.products(vectors[ranked.rows]))
