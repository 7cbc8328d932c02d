"""The pairs of items whose order decides whether the loss falls for ever along a direction.

- Under the softmax, with Breslow's or Efron's ties, a list's positives must tie and no other item
  may lead them.
- Under Plackett-Luce, equal positive labels must tie, and no item may lead one with a higher label.
- Under exact ties no negative may lead a positive, but positives need not tie.
"""

from typing import NamedTuple

import numpy as np

from .._base._types import Array
from .._inputs._relevance import origin_rows
from .._lists._likelihoods import rank_lists
from ._lists import Lists
from ._ranked_sums import Pieces, best_rows


class Pairs(NamedTuple):
    """The row `behind` may not lead the row `ahead`."""

    behind: Array
    ahead: Array
    must_tie: Array

    def take(self, at: Array | slice) -> "Pairs":
        return Pairs(self.behind[at], self.ahead[at], self.must_tie[at])


def pairs_of(lists: Lists, units: Array, direction: Array) -> Pairs:
    """Of the rows that count towards the loss. A direction that suits these suits all pairs."""
    codes = lists.groups.codes
    origins = origin_rows(lists.y, codes, lists.n_lists)
    matters = ((lists.y[origins] > 0) & (lists.all_weights() > 0))[codes]
    if lists.exposure is not None:
        matters &= lists.exposure > 0
    if lists.loss == "plackett-luce":
        return _chains(lists, matters)
    rows = np.flatnonzero(matters)
    if lists.ties == "exact":
        return _closest(lists, rows, units, direction)
    return Pairs(rows, origins[codes[rows]], lists.y[rows] > 0)


def _chains(lists: Lists, matters: Array) -> Pairs:
    """Each positive label's first item leads the label below, and ties with its own."""
    order, opens = rank_lists(lists.y, lists.groups)
    order, opens = order[matters[order]], opens[matters[order]]
    firsts, tier = order[opens], np.cumsum(opens) - 1
    must_tie = (lists.y[order] > 0) & ~opens
    ahead = firsts[np.minimum(tier + ~must_tie, len(firsts) - 1)]
    codes = lists.groups.codes
    return Pairs(order, ahead, must_tie).take((codes[ahead] == codes[order]) & (ahead != order))


def _closest(lists: Lists, rows: Array, units: Array, direction: Array) -> Pairs:
    """Each negative with its list's lowest positive, then each positive with its top negative."""
    codes, is_positive = lists.groups.codes, lists.y[rows] > 0
    negatives, positives = rows[~is_positive], rows[is_positive]
    positives = positives[np.isin(codes[positives], codes[negatives])]

    def highest(among: Array, direction: Array) -> Array:
        best = np.zeros(lists.n_lists, np.intp)
        best[codes[among]] = among
        for _ in range(2):  # The first origin may be an outlier, which hides the others' order.
            scores = score_gaps(lists, among, best[codes[among]], units, direction)
            best[codes[among]] = among[best_rows(scores, codes[among], lists.n_lists)[codes[among]]]
        return best

    behind = np.r_[negatives, highest(negatives, direction)[codes[positives]]]
    ahead = np.r_[highest(positives, -direction)[codes[negatives]], positives]
    return Pairs(behind, ahead, np.zeros(len(behind), bool))


def score_gaps(lists: Lists, rows: Array, others: Array, units: Array, coef: Array) -> Array:
    """By how much the rows lead the others, for the columns times `units`."""
    gaps = np.zeros(len(rows))
    for column in np.flatnonzero(coef):
        values = lists.x[:, column] * units[column : column + 1]
        gaps += (values[rows] - values[others]) * coef[column]
    return gaps


def pieces_of(lists: Lists, pairs: Pairs, trails: Array) -> Pieces:
    """What is left of the lists once the flagged pairs are infinitely far apart."""
    is_kept, codes = np.ones(lists.n_rows, bool), lists.groups.codes
    behind = pairs.behind[trails]
    if lists.ties == "exact":
        # A positive that leads every negative is certain, and so leaves the choice too.
        is_first = np.zeros(len(trails), bool)
        is_first[np.unique(pairs.behind, return_index=True)[1]] = True
        is_kept[np.where(is_first, pairs.behind, pairs.ahead)[trails]] = False
        return Pieces(is_kept, codes)
    is_kept[behind[lists.y[behind] == 0]] = False
    # A ranking breaks in two below each label that the one beneath it trails.
    breaks = np.zeros(lists.n_rows, bool)
    breaks[pairs.ahead[trails][lists.y[behind] > 0]] = True
    order, _ = rank_lists(lists.y, lists.groups)
    pieces = np.empty(lists.n_rows, np.intp)
    pieces[order] = np.cumsum(breaks[order]) + codes
    return Pieces(is_kept, pieces)
