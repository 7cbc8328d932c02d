"""Rows against terms. A term has a column for each level of a factor: an intercept or a slope."""

from collections.abc import Iterable
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from .._base._exchange import LevelSums, Partition
from .._base._types import Array
from .._groups._derived import take_rows
from .._groups._groups import Groups
from ..reference._door import engine


class Term(NamedTuple):
    factor: Groups
    multipliers: Array | None = None  # What each row has in its level's column. None stands for 1.


class Terms:
    """A matrix of so many rows, whose columns are numbered one term after another."""

    def __init__(self, terms: Iterable[Term], n_rows: int) -> None:
        self.terms, self.n_rows = tuple(terms), n_rows
        self.width = sum(term.factor.n_groups for term in self.terms)

    def _pairs(self) -> tuple[tuple[Partition, Array | None], ...]:
        return tuple((factor._partition(), multipliers) for factor, multipliers in self.terms)

    def sum(self, rows: Array, weights: Array | None) -> LevelSums:
        return Terms((), self.n_rows).subtract(rows, rows[:0], into=self, weights=weights)

    def subtract(
        self,
        rows: Array | None,
        effects: Array,
        *,
        out: Array | None = None,
        into: "Terms | None" = None,
        weights: Array | None = None,
    ) -> LevelSums:
        """Forms `rows`, or zeros, less this times the effects, and sums that `into` other terms."""
        targets = () if into is None else into._pairs()
        effects = np.ascontiguousarray(effects)
        return engine().pass_terms(self.n_rows, rows, self._pairs(), effects, targets, weights, out)

    def combine(self, effects: Array) -> Array:
        rows = np.empty((self.n_rows, effects.shape[1]))
        self.subtract(None, -effects, out=rows)
        return rows

    def take(self, rows: Array) -> "Terms":
        """The same columns, at the rows that have these positions."""
        terms = (
            Term(take_rows(factor, rows), None if of is None else of[rows])
            for factor, of in self.terms
        )
        return Terms(terms, len(rows))

    def cross(self, other: "Terms", weights: Array | None) -> Array:
        """The dense matrix of the weighted products of these columns with the other's."""

        def of_pair(a: Term, b: Term) -> Array:
            shape = a.factor.n_groups, b.factor.n_groups
            parts = [of for of in (weights, a.multipliers, b.multipliers) if of is not None]
            cells = a.factor.codes * np.int64(shape[1])
            cells += b.factor.codes
            products = reduce(np.multiply, parts) if parts else None
            return np.bincount(cells, products, shape[0] * shape[1]).reshape(shape)

        blocks = [[of_pair(a, b) for b in other.terms] for a in self.terms]
        return np.block(blocks).astype(float, copy=False)

    def as_sparse(self, rows: Array, scales: Array) -> Any:
        """Those rows, each times its scale."""
        import scipy.sparse

        starts = np.cumsum([0, *(factor.n_groups for factor, _ in self.terms[:-1])])
        columns = np.column_stack([factor.codes[rows] for factor, _ in self.terms]) + starts
        values = [scales if of is None else scales * of[rows] for _, of in self.terms]
        offsets = np.arange(len(rows) + 1) * len(self.terms)
        parts = (np.column_stack(values).ravel(), columns.ravel(), offsets)
        return scipy.sparse.csr_array(parts, shape=(len(rows), self.width))


def weighted_squares(rows: Array, weights: Array | None) -> Array:
    """Each column's sum of them."""
    return Terms((), len(rows)).sum(np.require(rows, float, ["C", "A"]), weights).squares
