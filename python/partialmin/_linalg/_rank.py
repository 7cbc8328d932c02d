"""The numerical rank of columns that may be in any units.

Three other places judge a rank, since they have no matrix to give this one: the solvers, whose
flags must agree with their own steps; a stream, which holds its sums to 32 digits; and a large
sparse block, which can only be probed.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from .._base._types import EPSILON, Array
from ._ranges import column_norms

# What rounding leaves of a Gram matrix's zero eigenvalue, once its diagonal is 1.
_NULL_EIGENVALUE = 1e-13


@dataclass
class Directions:
    """The singular directions of columns scaled to unit length, less those that are rounding."""

    is_void: Array  # Flags the columns that are all noise.
    _norms: Array
    _values: Array
    _vectors: Array  # A column for each value.
    _floors: Array  # A value up to its floor cannot be told from 0.
    _least_share: float  # So much of a column lying in no direction makes it dependent.
    _left: Array | None = None

    @classmethod
    def of_rows(cls, rows: Array, noise: Array | float = 0.0) -> Self:
        """`noise` is the norm of the error that each column came with."""
        norms = column_norms(rows)
        if not np.isfinite(norms).all():
            raise ValueError("a column's weighted norm overflows; rescale the data or the weights")
        is_void = ~(norms > noise)
        norms = np.where(is_void, np.inf, norms)
        left, values, right = np.linalg.svd(rows / norms, full_matrices=False)
        own_rounding = EPSILON * (32 + max(rows.shape)) * values.max(initial=0)
        floors = own_rounding + np.linalg.norm(right * (noise / norms), axis=1)
        return cls(is_void, norms, values, right.T, floors, 1e-8, left)

    @classmethod
    def of_gram(cls, gram: Array, squared_noise: Array | float = 0.0) -> Self:
        """With half of the digits, for where the rows are not at hand."""
        squares = np.diag(gram)
        is_void = ~(squares > squared_noise)
        norms = np.sqrt(np.where(is_void, np.inf, squares))
        values, vectors = np.linalg.eigh(gram / norms / norms[:, None])
        own_rounding = _NULL_EIGENVALUE * max(1, values.max(initial=0) / 16)
        floors = own_rounding + (squared_noise / norms / norms) @ vectors**2
        return cls(is_void, norms, np.sqrt(np.maximum(values, 0)), vectors, np.sqrt(floors), 1e-3)

    @property
    def _is_kept(self) -> Array:
        return self._values > self._floors

    @property
    def rank(self) -> int:
        return int(np.count_nonzero(self._is_kept))

    @property
    def basis(self) -> Array:
        """An orthonormal basis of the columns, if they were given as rows."""
        assert self._left is not None
        return self._left[:, self._is_kept]

    def whitening(self) -> Array:
        """W, with a column per unit of rank, such that ``rows @ W`` is `basis`."""
        kept = self._is_kept
        whitening: Array = self._vectors[:, kept] / self._values[kept] / self._norms[:, None]
        return whitening

    def pseudoinverse(self) -> Array:
        """Of the columns, if they were given as rows."""
        inverse: Array = self.whitening() @ self.basis.T
        return inverse

    def dependent(self) -> Array:
        """A flag for every column that the others explain."""
        kept = self._is_kept
        vectors, nulls = self._vectors[:, kept], self._vectors[:, ~kept]
        # Rounding tilts a null vector towards the other directions, and most towards weak ones.
        tilts = np.linalg.norm(vectors / self._values[kept], axis=1)
        floors = np.maximum(self._floors[~kept], EPSILON)
        is_involved = np.linalg.norm(nulls / floors, axis=1) > tilts
        is_left_out = np.sum(vectors**2, axis=1) < 1 - self._least_share
        flags: Array = is_involved | is_left_out | self.is_void
        return flags


def flag_later_dependent(rows: Array, least: Array, noise: Array) -> Array:
    """Flags each column of which the unflagged ones before it leave a norm of at most `least`.

    So is one of which they leave no more than their own `noise`, as it is carried over.
    """
    size = rows.shape[1]
    scales = 1 / np.where((norms := column_norms(rows)) > 0, norms, 1)
    rest, least, noise = rows * scales, least * scales, noise * scales
    mixtures, flags = np.eye(size), np.zeros(size, bool)  # rest == rows * scales @ mixtures
    for at in range(size):
        length = np.linalg.norm(rest[:, at])
        flags[at] = length <= max(least[at], noise @ np.abs(mixtures[:, at]))
        if not flags[at]:
            shares = rest[:, at] @ rest[:, at + 1 :] / length**2
            rest[:, at + 1 :] -= rest[:, at, None] * shares
            mixtures[: at + 1, at + 1 :] -= mixtures[: at + 1, at, None] * shares
    return flags
