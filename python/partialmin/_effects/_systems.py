"""The normal equations of several factors, and those of a sparse matrix."""

from typing import Any, Protocol

import numpy as np

from .._base._backend import Declined
from .._base._exchange import LevelSums, SparseCholesky, SparseRows
from .._base._types import Array
from ..reference._door import engine
from ._levels import partitions_of
from ._structure import Structure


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

    def gather(self, z: Array) -> tuple[LevelSums, Array]:
        """The sums of what the exact part leaves of `z`, which by level are b; and that part."""

    def subtract(self, z: Array, exact: Array, x: Array, out: Array, effects: Array | None) -> None:
        """Sets `out`, which may be `z`, to what is left of it. Adds to `effects` what was taken."""


def _empty_on_a_line(rows: int, columns: int) -> Array:
    """A table that starts on a cache line, so that a row at random takes as few as it can."""
    room = np.empty(rows * columns + 8)
    return room[-room.ctypes.data % 64 // 8 :][: rows * columns].reshape(rows, columns)


class FactorSystem:
    """The first factor is eliminated exactly."""

    # A group's share of the matrix costs the square of its cells. Few are large, or else the
    # factors are well connected; either way iterations soon make up for leaving them out.
    _WIDEST = (512, 32, 2)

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

    def gather(self, z: Array) -> tuple[LevelSums, Array]:
        centres = _empty_on_a_line(self._factors[0].n_groups, 2 * z.shape[1])
        return self._engine.cells_gather(self._cells, z, self._weights, centres), centres

    def subtract(self, z: Array, exact: Array, x: Array, out: Array, effects: Array | None) -> None:
        self._engine.cells_subtract(self._cells, partitions_of(self._factors), z, exact, x, out)
        if effects is not None:
            for term in np.hsplit(exact, 2):
                effects[: len(exact)] += term
            effects[len(exact) :] += x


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

    def gather(self, z: Array) -> tuple[LevelSums, Array]:
        weighted = z * self._weights
        return LevelSums(self._matrix.T @ weighted, np.einsum("ij,ij->j", weighted, z)), z[:0]

    def subtract(self, z: Array, exact: Array, x: Array, out: Array, effects: Array | None) -> None:
        np.subtract(z, self._matrix @ x, out=out)
        if effects is not None:
            effects += x
