"""Passes over the gaps: each item's row less that of its list's first positive.

They serve the search for separation. Each takes one part of the lists, and its answer is small.
A direction is given in `units`, which multiply the columns.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from .._base._exchange import fields_of
from .._base._types import Array
from .._inputs._relevance import origin_rows
from ._lists import Lists

# Terms that cancel to this share of their size make a tie.
_TIE = 1e-8

# An item trails once it is this many times its slack behind. Between the two, it ties.
_CLEARLY = 4

# A ruled-out item is pushed this far below a positive, which leaves it no probability in float64.
_NEGLIGIBLE_LOGIT = 40


class Gaps(NamedTuple):
    """A row for each item."""

    values: Array
    errors: Array  # How far each value is in doubt.

    def slack(self, direction: Array) -> Array:
        """Each item is judged by its own terms, so that an outlier cannot excuse the others."""
        sizes = np.abs(direction)
        slack: Array = self.errors @ (sizes + 1e-3 * sizes.max(initial=0) * (sizes > 0))
        return slack

    def excess(self, direction: Array) -> Array:
        """Positive for an item that leads its list's positive."""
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


def _blocks(lists: Lists, units: Array, columns: Array) -> Iterator[tuple[Array, Array, Gaps]]:
    """The rows that count towards the loss, the rows of their positives, and their gaps."""
    codes, units = lists.groups.codes, units[columns]
    origins = origin_rows(lists.y, codes, lists.n_lists)
    matters = ((lists.y[origins] > 0) & (lists.all_weights() > 0))[codes]
    if lists.exposure is not None:
        matters &= lists.exposure > 0
    height = 64 + 2**16 // len(columns)
    for first in range(0, lists.n_rows, height):
        rows = first + np.flatnonzero(matters[first : first + height])
        others = origins[codes[rows]]
        own, origin = (lists.x[at].take(columns, axis=1) * units for at in (rows, others))
        values = own - origin
        sizes, noise = np.abs(values), (np.abs(own) + np.abs(origin)) * lists.roundings[columns]
        is_real = sizes > noise
        yield rows, others, Gaps(values * is_real, (noise + _TIE * sizes) * is_real)


def log_sizes(lists: Lists, units: Array) -> Array:
    """For each column, the sum of the exponents of its gaps that are not 0, and their number."""
    sums = np.zeros((2, lists.width))
    for _, _, gaps in _blocks(lists, units, np.arange(lists.width)):
        sums += np.frexp(gaps.values)[1].sum(axis=0), np.count_nonzero(gaps.values, axis=0)
    return sums


def sum_ties(lists: Lists, units: Array, direction: Array) -> tuple[Array, int]:
    """The sum of the normalised gaps that might yet be made to trail, and how many trail."""
    total, trailing = np.zeros(lists.width), 0
    for rows, _, gaps in _blocks(lists, units, np.arange(lists.width)):
        trails, is_negative = gaps.trails(direction), lists.y[rows] == 0
        total += (is_negative & ~trails) @ gaps.normalised().values
        trailing += int(np.count_nonzero(is_negative & trails))
    return total, trailing


def objections(lists: Lists, units: Array, direction: Array, count: int) -> Gaps:
    """Normalised gaps that the direction must not make positive, and does."""
    found = Gaps(*np.zeros((2, 0, lists.width)))
    for rows, _, gaps in _blocks(lists, units, np.arange(lists.width)):
        # Positives must tie with each other.
        gaps.values[(lists.y[rows] > 0) & (gaps.values @ direction < 0)] *= -1
        leading = gaps.take(gaps.excess(direction) > 0).normalised()
        found = join(found, leading).worst(direction, count)
    return found


def _ruled_out(lists: Lists, units: Array, direction: Array) -> Iterator[tuple[Array, ...]]:
    """The rows that trail, the rows of their positives, and by how much they trail."""
    columns = np.flatnonzero(direction)
    for rows, others, gaps in _blocks(lists, units, columns):
        out = gaps.trails(direction[columns]) & (lists.y[rows] == 0)
        yield rows[out], others[out], -gaps.values[out] @ direction[columns]


def sums_in_the_limit(
    lists: Lists, units: Array, direction: Array, coef: Array, scales: Array | None
) -> dict[str, Any]:
    """The fields of `Lists.sums`, without the items that the direction rules out."""
    exposure = np.ones(lists.n_rows) if lists.exposure is None else lists.exposure.copy()
    for rows, _, _ in _ruled_out(lists, units, direction):
        exposure[rows] = 0
    return fields_of(lists.with_exposure(exposure).sums(coef, scales, 1))


def clearance(lists: Lists, units: Array, direction: Array, coef: Array) -> float:
    """How far to go from `coef` until the ruled-out items have no probability left."""
    distance = 0.0
    for rows, others, margins in _ruled_out(lists, units, direction):
        logits = (lists.x[rows] * units - lists.x[others] * units) @ (coef / units)
        if lists.exposure is not None:
            # A small exposure earns no credit, since predictions may be made without it.
            logits += np.maximum(np.log(lists.exposure[rows]) - np.log(lists.exposure[others]), 0)
        distance = np.max((logits + _NEGLIGIBLE_LOGIT) / margins, initial=distance)
    return float(distance)
