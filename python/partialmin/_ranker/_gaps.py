"""Passes over the gaps: for each of the `Pairs`, the row behind less the row ahead.

They serve the search for separation. Each takes one part of the lists, and its answer is small.
A direction is given in `units`, which multiply the columns.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from .._base._exchange import fields_of
from .._base._types import Array
from ._lists import Lists
from ._pairs import Pairs, pairs_of, pieces_of, score_gaps
from ._ranked_sums import best_rows, ranked_sums

# Terms that cancel to this share of their size make a tie.
_TIE = 1e-8

# An item trails once it is this many times its slack behind. Between the two, it ties.
_CLEARLY = 4

# A ruled-out item is pushed this far below a positive, which leaves it no probability in float64.
_NEGLIGIBLE_LOGIT = 40


class Gaps(NamedTuple):
    """A row for each pair."""

    values: Array
    errors: Array  # How far each value is in doubt.

    def slack(self, direction: Array) -> Array:
        """Each item is judged by its own terms, so that an outlier cannot excuse the others."""
        sizes = np.abs(direction)
        slack: Array = self.errors @ (sizes + 1e-3 * sizes.max(initial=0) * (sizes > 0))
        return slack

    def excess(self, direction: Array) -> Array:
        """Positive for a pair that is in the wrong order."""
        excess: Array = self.values @ direction - self.slack(direction)
        return excess

    def trails(self, direction: Array) -> Array:
        return self.values @ direction < -_CLEARLY * self.slack(direction)

    def take(self, rows: Array) -> "Gaps":
        return Gaps(self.values[rows], self.errors[rows])

    def normalised(self) -> "Gaps":
        peaks = np.abs(self.values).max(axis=1, keepdims=True)
        peaks[peaks == 0] = 1
        return Gaps(self.values / peaks, self.errors / peaks)

    def worst(self, direction: Array, count: int) -> "Gaps":
        """Those that lead by most. Equal leads are mostly repeats, and count once."""
        return self.take(np.unique(self.excess(direction), return_index=True)[1][-count:])


def join(*parts: Gaps) -> Gaps:
    return Gaps(*map(np.concatenate, zip(*parts, strict=True)))


def _blocks(
    lists: Lists, pairs: Pairs, units: Array, columns: Array
) -> Iterator[tuple[slice, Gaps]]:
    """Runs of the pairs, and their gaps."""
    units, height = units[columns], 64 + 2**16 // len(columns)
    for first in range(0, len(pairs.behind), height):
        run = slice(first, first + height)
        own, other = (lists.x[at[run]].take(columns, axis=1) * units for at in pairs[:2])
        values = own - other
        sizes, noise = np.abs(values), (np.abs(own) + np.abs(other)) * lists.roundings[columns]
        is_real = sizes > noise
        yield run, Gaps(values * is_real, (noise + _TIE * sizes) * is_real)


def log_sizes(lists: Lists, units: Array) -> Array:
    """For each column, the sum of the exponents of its gaps that are not 0, and their number."""
    sums = np.zeros((2, lists.width))
    pairs = pairs_of(lists, units, np.zeros(lists.width))
    for _, gaps in _blocks(lists, pairs, units, np.arange(lists.width)):
        sums += np.frexp(gaps.values)[1].sum(axis=0), np.count_nonzero(gaps.values, axis=0)
    return sums


def sum_ties(lists: Lists, units: Array, direction: Array) -> tuple[Array, int]:
    """The sum of the normalised gaps that might yet be made to trail, and how many trail."""
    total, trailing, pairs = np.zeros(lists.width), 0, pairs_of(lists, units, direction)
    for run, gaps in _blocks(lists, pairs, units, np.arange(lists.width)):
        trails, may_trail = gaps.trails(direction), ~pairs.must_tie[run]
        total += (may_trail & ~trails) @ gaps.normalised().values
        trailing += int(np.count_nonzero(may_trail & trails))
    return total, trailing


def objections(lists: Lists, units: Array, direction: Array, count: int) -> Gaps:
    """Normalised gaps that the direction must not make positive, and does."""
    found, pairs = Gaps(*np.zeros((2, 0, lists.width))), pairs_of(lists, units, direction)
    for run, gaps in _blocks(lists, pairs, units, np.arange(lists.width)):
        gaps.values[pairs.must_tie[run] & (gaps.values @ direction < 0)] *= -1
        leading = gaps.take(gaps.excess(direction) > 0).normalised()
        found = join(found, leading).worst(direction, count)
    return found


def _margins(lists: Lists, units: Array, direction: Array) -> tuple[Pairs, Array]:
    """The pairs, and by how much each trails, or 0 if it ties."""
    pairs, columns = pairs_of(lists, units, direction), np.flatnonzero(direction)
    margins = np.zeros(len(pairs.behind))
    for run, gaps in _blocks(lists, pairs, units, columns):
        trails = gaps.trails(direction[columns]) & ~pairs.must_tie[run]
        margins[run] = np.where(trails, -gaps.values @ direction[columns], 0)
    return pairs, margins


def sums_in_the_limit(
    lists: Lists, units: Array, direction: Array, coef: Array, scales: Array | None
) -> dict[str, Any]:
    """The fields of `Lists.sums`, without the outcomes that the direction rules out."""
    pairs, margins = _margins(lists, units, direction)
    if not lists.is_listwise:
        return fields_of(ranked_sums(lists, coef, scales, 1, pieces_of(lists, pairs, margins > 0)))
    exposure = np.ones(lists.n_rows) if lists.exposure is None else lists.exposure.copy()
    exposure[pairs.behind[margins > 0]] = 0
    return fields_of(lists.with_exposure(exposure).sums(coef, scales, 1))


def clearance(lists: Lists, units: Array, direction: Array, coef: Array) -> float:
    """How far to go from `coef` until the ruled-out outcomes have no probability left."""
    pairs, margins = _margins(lists, units, direction)

    def leads(rows: Array, others: Array) -> Array:
        logits = score_gaps(lists, rows, others, units, coef / units)
        if lists.exposure is not None:
            # A small exposure earns no credit, since predictions may be made without it.
            logits += np.maximum(np.log(lists.exposure[rows]) - np.log(lists.exposure[others]), 0)
        return logits

    trailing = pairs.take(margins > 0)
    logits = leads(trailing.behind, trailing.ahead)
    if not lists.is_listwise:
        # A pair stands for others of its list, whose leads differ by no more than the list's range.
        codes = lists.groups.codes[pairs.behind]
        origins = np.zeros(lists.n_lists, np.intp)
        origins[codes] = pairs.ahead
        rows, codes = np.r_[pairs.behind, pairs.ahead], np.r_[codes, codes]
        ends = leads(rows, origins[codes]), leads(origins[codes], rows)
        own = lists.groups.codes[trailing.behind]
        logits = np.sum([end[best_rows(end, codes, lists.n_lists)[own]] for end in ends], axis=0)
    return float(np.max((logits + _NEGLIGIBLE_LOGIT) / margins[margins > 0], initial=0))
