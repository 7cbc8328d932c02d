"""Directions along which the loss of sparse lists falls for ever.

A list says of some pairs of items that one is ahead, and of others that they tie. A direction
separates if it widens the gaps of some pairs, narrows none, and keeps the ties. In the limit those
pairs are decided, and each list falls into the parts that the other pairs hold together.

Most such directions are single columns, which the signs of their gaps give away. Any other shows in
the search itself: what is left of its coefficients, if the close pairs must tie, is then checked.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import block_diag, csr_array, identity
from scipy.sparse.csgraph import connected_components

from ..._base._types import Array
from ..._inputs._relevance import origin_rows
from ._lists import SparseLists
from ._matrices import null_part, scale_columns, with_values, without_zeros
from ._search import Terms

# In logits. No search ends along a separating direction before some pair is `_FAR` apart.
_FAR, _CLOSE = 12.0, 6.0
_NEGLIGIBLE_LOGIT = 40

# A gap that changes by this share of the widest one's change is a tie.
_TIE = 1e-8
_MOST_TRIES = 30


class _Escape(NamedTuple):
    pairs: Array  # Those that it decides.
    columns: Array
    direction: Array  # For those columns.
    by_column: bool  # Whether each of the columns separates by itself.


class Comparisons:
    """The pairs of some lists, and the separations found so far.

    Under exact ties every positive is ahead of every negative. A threshold between them says so in
    one pair per item. It is one more item, whose score is the coefficient of one more column.
    """

    def __init__(self, lists: SparseLists, terms: Terms) -> None:
        self._lists, self._terms = lists, terms
        self._ahead, self._behind, self._is_tie, self._n_thresholds = _pairs(lists)
        items = without_zeros(scale_columns(lists.x, terms.l2 == 0))
        if self._n_thresholds:
            items = csr_array(block_diag([items, identity(self._n_thresholds)], "csr"))
        self._gaps = items[self._ahead] - items[self._behind]
        free = np.ones(self._n_thresholds, bool)
        self._may_fall = np.r_[(terms.l2 == 0) & (terms.lower == -np.inf), free]
        self._may_rise = np.r_[(terms.l2 == 0) & (terms.upper == np.inf), free]
        self._is_open = np.ones(len(self._ahead), bool)
        self._escapes: list[_Escape] = []

    @property
    def are_separated(self) -> bool:
        return bool(self._escapes)

    def _monotone_columns(self) -> Array:
        """1 where raising a coefficient helps some open pair and harms none, and -1 likewise."""
        gaps, is_open = self._gaps, self._is_open
        signs = np.sign(gaps.data)
        # A tie counts in the total and not in the balance, so it rules its columns out.
        balance = (is_open & ~self._is_tie) @ with_values(gaps, signs)
        total = is_open @ with_values(gaps, np.abs(signs))
        return np.where(np.abs(balance) == total, np.sign(balance), 0)

    def separate_by_columns(self) -> None:
        """Each column that is set aside may leave others with gaps of one sign."""
        while True:
            signs = self._monotone_columns()
            signs *= np.where(signs > 0, self._may_rise, self._may_fall)
            if not signs.any():
                return
            self._decide(self._is_open & (self._gaps @ signs > 0), signs, by_column=True)

    def pinned_terms(self) -> Terms:
        """Where only a bound stops the loss from falling, steps would creep towards it."""
        lower, upper, l2 = self._terms
        signs = self._monotone_columns()[: len(l2)]
        return Terms(np.where(signs > 0, upper, lower), np.where(signs < 0, lower, upper), l2)

    def separate_along(self, coef: Array) -> bool:
        """Whether a search that has come to `coef` is on its way out along some direction."""
        lists = self._lists
        logits = self._with_thresholds(lists.logits(coef), self._is_open)
        # A pair in a list of little weight pulls as weakly as one that is far apart.
        slights = np.log(lists.masses.mean() / lists.masses)[lists.groups.codes]
        margins = logits[self._ahead] - logits[self._behind]
        margins += np.maximum(slights[np.minimum(self._ahead, self._behind)], 0)
        may_part = self._is_open & ~self._is_tie
        if not (margins[may_part] > _FAR).any():
            return False
        may_part &= margins > _CLOSE
        start, may_move = np.r_[coef, logits[lists.n_rows :]], self._may_fall | self._may_rise
        for _ in range(_MOST_TRIES):
            must_tie = self._is_open & ~may_part
            ties = scale_columns(self._gaps[must_tie], may_move)
            direction = null_part(ties, start * may_move)
            gains = self._gaps @ direction
            if not (widest := gains[may_part].max(initial=0)) > 1:
                return False
            direction[np.abs(direction) < 0.01 * _TIE * widest] = 0
            is_blocked = (direction > 0) & ~self._may_rise | (direction < 0) & ~self._may_fall
            is_tied, is_parted = np.abs(gains) <= _TIE * widest, gains > 1e-4 * widest
            if not is_tied[must_tie].all():
                return False
            if not is_blocked.any() and (is_tied | is_parted)[may_part].all():
                self._decide(may_part & is_parted, direction, by_column=False)
                return True
            may_move = may_move & ~is_blocked
            may_part &= is_parted | is_blocked.any()
        return False

    def _decide(self, pairs: Array, direction: Array, *, by_column: bool) -> None:
        columns = np.flatnonzero(direction)
        self._escapes.append(_Escape(np.flatnonzero(pairs), columns, direction[columns], by_column))
        self._is_open &= ~pairs

    def _with_thresholds(self, logits: Array, among: Array) -> Array:
        """Each lies midway between its lowest positive and its highest negative."""
        rows, ahead, behind = self._lists.n_rows, self._ahead, self._behind
        low, high = np.full((2, self._n_thresholds), [[np.inf], [-np.inf]])
        above, below = among & (behind >= rows), among & (ahead >= rows)
        np.minimum.at(low, behind[above] - rows, logits[ahead[above]])
        np.maximum.at(high, ahead[below] - rows, logits[behind[below]])
        return np.concatenate([logits, np.nan_to_num((low + high) / 2, posinf=0, neginf=0)])

    def remainder(self) -> SparseLists:
        """The lists whose loss is the limit's."""
        if not self._escapes:
            return self._lists
        rows, is_open = self._lists.n_rows, self._is_open
        ends = self._ahead[is_open], self._behind[is_open]
        graph = csr_array((np.ones(len(ends[0])), ends), (rows + self._n_thresholds,) * 2)
        return self._lists.split(connected_components(graph, directed=False)[1][:rows])

    def signs(self) -> Array:
        """Which way each coefficient diverges, or 0."""
        signs = np.zeros(self._gaps.shape[1])
        for _, columns, direction, _ in reversed(self._escapes):
            counts = np.abs(direction) > 1e-5 * np.abs(direction).max()
            signs[columns[counts]] = np.sign(direction[counts])
        return signs[: self._lists.width]

    def far_out(self, coef: Array) -> Array:
        """From the remainder's `coef`, so far that the decided pairs leave no probability."""
        lists, everywhere = self._lists, np.ones(len(self._ahead), bool)
        scores = self._with_thresholds(lists.x @ coef, everywhere)
        logs = np.r_[lists.log_exposure, np.zeros(self._n_thresholds)]
        # A small exposure earns no credit, since predictions may be made without it.
        margins = scores[self._ahead] - scores[self._behind]
        margins += np.minimum(logs[self._ahead] - logs[self._behind], 0)
        moved = np.zeros(self._gaps.shape[1])
        # A direction leaves alone the pairs that were decided after it.
        for pairs, columns, direction, by_column in reversed(self._escapes):
            gaps = self._gaps[pairs]
            missing = np.maximum(_NEGLIGIBLE_LOGIT - margins[pairs] - gaps @ moved, 0)
            gaps, distances = gaps[:, columns], np.zeros(len(columns))
            if by_column:
                wanted = np.repeat(missing, np.diff(gaps.indptr)) / np.abs(gaps.data)
                np.maximum.at(distances, gaps.indices, wanted)
            else:
                distances += np.max(missing / (gaps @ direction))
            moved[columns] += distances * direction
        far: Array = coef + moved[: lists.width]
        return far


def _pairs(lists: SparseLists) -> tuple[Array, Array, Array, int]:
    """The item ahead, the item behind and whether they must tie; and the number of thresholds."""
    y, codes, rows = lists.y, lists.groups.codes, np.arange(lists.n_rows)
    if lists.source.loss == "plackett-luce":
        order = np.lexsort((-y, codes))
        last_picked = np.maximum.accumulate(np.where(y[order] > 0, rows, 0))
        later = np.delete(rows, lists.starts)
        ahead, behind = order[last_picked[later - 1]], order[later]
        return ahead, behind, y[ahead] == y[behind], 0
    ahead, behind, is_tie = origin_rows(y, codes, lists.n_lists)[codes], rows, y > 0
    is_pair, n_thresholds = ahead != behind, 0
    if lists.source.ties == "exact":
        positives = np.bincount(codes, y)
        is_choice = positives < lists.groups.sizes
        has_threshold = is_choice & (positives > 1)
        thresholds = (lists.n_rows + np.cumsum(has_threshold) - 1)[codes]
        uses = has_threshold[codes]
        ahead = np.where(uses, np.where(y > 0, rows, thresholds), ahead)
        behind = np.where(uses & (y > 0), thresholds, behind)
        is_pair, is_tie = uses | is_pair & is_choice[codes], np.zeros(len(y), bool)
        n_thresholds = int(has_threshold.sum())
    return ahead[is_pair], behind[is_pair], is_tie[is_pair], n_thresholds
