"""The normal equations of several factors, and those of a sparse matrix."""

from typing import Any, NamedTuple, Protocol

import numpy as np

from .._base._backend import Declined
from .._base._exchange import LevelSums, SparseCholesky, SparseRows
from .._base._types import Array
from .._groups._groups import Groups
from .._groups._means import group_means, read_and_project
from ..reference._door import engine
from ._levels import partitions_of, sum_levels
from ._structure import Structure


class Gathered(NamedTuple):
    """What the exact part leaves of some columns: `rows`, less the two terms of their `centres`."""

    sums: LevelSums  # By level they are b.
    rows: Array
    centres: Array


class System(Protocol):
    """Normal equations S x = b for a block, of which some part may be eliminated exactly."""

    diagonal: Array
    entries: int  # How many terms a product with S has.
    terms: Array  # How many rows each effect has.
    can_sample: bool

    def multiply(self, x: Array) -> Array: ...

    def cost_to_form(self) -> int: ...

    def form(self, most: int) -> SparseRows | None:
        """Something close to S of about `most` entries at most; or None."""

    def sample(self) -> list[SparseCholesky]:
        """Triangles whose inverses add up to about that of S, at a near linear cost."""

    def gather(self, z: Array, out: Array, effects: Array | None) -> Gathered:
        """It may use `out`, which may be `z`."""

    def subtract(self, gathered: Gathered, x: Array, out: Array, effects: Array | None) -> None:
        """Sets `out` to the residuals. This and `gather` add to `effects` what they take."""


def remove_means(
    z: Array, rows: Array, groups: Groups, weights: Array | None, effects: Array | None
) -> None:
    """Sets `rows` to `z` less its group means, and adds those to the first `effects`."""
    if z.dtype != rows.dtype:
        rows[:] = z
        z = rows
    if effects is not None:
        effects[: groups.n_groups] += group_means(z, groups, weights=weights)
    read_and_project("demean", z, groups, groups, weights, rows)


def as_doubles(z: Array, room: Array) -> Array:
    """In C order."""
    if z.dtype == float and z.flags.c_contiguous and z.flags.aligned:
        return z
    room[:] = z
    return room


def _empty_on_a_line(rows: int, columns: int) -> Array:
    """A table that starts on a cache line, so that a row at random takes as few as it can."""
    room = np.empty(rows * columns + 8)
    return room[-room.ctypes.data % 64 // 8 :][: rows * columns].reshape(rows, columns)


class FactorSystem:
    """The first factor is eliminated exactly."""

    # A group's share of the matrix costs the square of its cells. Few are large, or else the
    # factors are well connected; either way iterations soon make up for leaving them out.
    _WIDEST = (512, 32, 2)

    # Shuffled rows are fetched group by group, unless groups are large, and so few.
    _LARGE_GROUP = 24

    can_sample = True

    def __init__(self, structure: Structure, weights: Array | None) -> None:
        self._factors, self._weights, self._engine = structure.by_size, weights, engine()
        self._layout = structure.lay_out()
        cells = self._engine.cells_create(self._layout.handle, weights)
        self._cells, self.diagonal, self.terms = cells.handle, cells.diagonal, structure.terms
        self.entries = cells.count * (len(self._factors) - 1)

    def multiply(self, x: Array) -> Array:
        return self._engine.cells_multiply(self._cells, x)

    def cost_to_form(self) -> int:
        return 3 * self._engine.cells_cost_to_form(self._cells, self._WIDEST[0])

    def form(self, most: int) -> SparseRows | None:
        attempts = (self._engine.cells_form(self._cells, widest, most) for widest in self._WIDEST)
        return next((rows for rows in attempts if not isinstance(rows, Declined)), None)

    def sample(self) -> list[SparseCholesky]:
        return self._engine.cells_sample(self._cells)

    def gather(self, z: Array, out: Array, effects: Array | None) -> Gathered:
        groups, weights = self._factors[0], self._weights
        centres = _empty_on_a_line(groups.n_groups, 2 * z.shape[1])
        if not self._layout.is_sorted and len(z) > self._LARGE_GROUP * groups.n_groups:
            remove_means(z, out, groups, weights, effects)
            centres[:] = 0
            return Gathered(sum_levels(out, self._factors[1:], weights), out, centres)
        z = as_doubles(z, out)
        return Gathered(self._engine.cells_gather(self._cells, z, weights, centres), z, centres)

    def subtract(self, gathered: Gathered, x: Array, out: Array, effects: Array | None) -> None:
        factors, centres = partitions_of(self._factors), gathered.centres
        self._engine.cells_subtract(self._cells, factors, gathered.rows, centres, x, out)
        if effects is not None:
            for term in np.hsplit(centres, 2):
                effects[: len(centres)] += term
            effects[len(centres) :] += x


class MatrixSystem:
    can_sample = False  # That takes a graph.

    def __init__(self, matrix: Any, weights: Array | None) -> None:
        self._matrix = matrix
        self._weights = np.ones((matrix.shape[0], 1)) if weights is None else weights[:, None]
        self.diagonal: Array = matrix.power(2).T @ self._weights[:, 0]
        self.entries, self.terms = (
            4 * matrix.nnz,
            np.bincount(matrix.indices, None, matrix.shape[1]),
        )

    def multiply(self, x: Array) -> Array:
        product: Array = self._matrix.T @ (self._matrix @ x * self._weights)
        return product

    def _row_costs(self) -> Array:
        costs: Array = np.diff(self._matrix.indptr).astype(np.int64) ** 2
        return costs

    def cost_to_form(self) -> int:
        return 5 * min(int(self._row_costs().sum()), 8 * self.entries)

    def rows_that_fit(self, most: int) -> Array:
        """Flags the shortest rows, as many as keep their normal matrix within `most` entries."""
        costs = self._row_costs()
        rising = np.sort(costs)
        beyond = rising[np.cumsum(rising) > most]
        is_small = len(self.terms) ** 2 <= most and costs.sum() <= 32 * most
        flags: Array = costs < (np.inf if is_small or len(beyond) == 0 else beyond[0])
        return flags

    def form(self, most: int) -> SparseRows:
        """Rows that do not fit count on the diagonal alone."""
        import scipy.sparse

        is_kept = self.rows_that_fit(most)
        kept = self._matrix[is_kept]
        gram = kept.T @ kept.multiply(self._weights[is_kept])
        left_out = self._matrix.power(2).T @ (self._weights[:, 0] * ~is_kept)
        whole = ((gram + gram.T) / 2 + scipy.sparse.diags_array(left_out)).tocsr()
        return SparseRows(whole.indptr, whole.indices, whole.data, whole.diagonal())

    def sample(self) -> list[SparseCholesky]:
        return []

    def gather(self, z: Array, out: Array, effects: Array | None) -> Gathered:
        z = as_doubles(z, out)
        weighted = z * self._weights
        sums = LevelSums(self._matrix.T @ weighted, np.einsum("ij,ij->j", weighted, z))
        return Gathered(sums, z, z[:0])

    def subtract(self, gathered: Gathered, x: Array, out: Array, effects: Array | None) -> None:
        np.subtract(gathered.rows, self._matrix @ x, out=out)
        if effects is not None:
            effects += x
