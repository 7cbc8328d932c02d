"""The normal equations of several factors, and those of a sparse matrix."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._base._types import Array
from .._groups._groups import Groups
from .._groups._means import convert_and_run, group_means
from ._levels import make_cells, subtract_levels, sum_levels


def centre(
    z: Array, rows: Array, groups: Groups, weights: Array | None, effects: Array | None
) -> None:
    """Sets `rows` to `z` less its group means, and adds those to the first `effects`."""
    if z.dtype != rows.dtype:
        rows[:] = z
        z = rows
    if effects is not None:
        effects[: groups.n_groups] += group_means(z, groups, weights=weights)
    convert_and_run("demean", z, groups, groups, weights, rows)


class FactorSystem:
    """The first factor is eliminated exactly."""

    def __init__(self, factors: Sequence[Groups], weights: Array | None) -> None:
        self._factors, self._weights = factors, weights
        self._cells = cells = make_cells(factors, weights)
        self.diagonal, self.entries = cells.diagonal, cells.count * (len(factors) - 1)
        self.terms = np.concatenate([factor.sizes for factor in factors])

    def multiply(self, x: Array) -> Array:
        return self._cells.multiply(x)

    def cost_to_form(self) -> int:
        return self._cells.cost_to_form()

    def form(self, most: int) -> Any:
        return self._cells.form(most)

    def gather(self, z: Array, rows: Array, effects: Array | None) -> tuple[Array, Array]:
        centre(z, rows, self._factors[0], self._weights, effects)
        return sum_levels(rows, self._factors[1:], self._weights)

    def subtract(self, rows: Array, x: Array, effects: Array | None) -> None:
        change = np.vstack([-self._cells.means(x), x])
        subtract_levels(rows, self._factors, change)
        if effects is not None:
            effects += change


class MatrixSystem:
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

    def form(self, most: int) -> Any:
        """Rows that do not fit count on the diagonal alone."""
        import scipy.sparse

        is_kept = self.rows_that_fit(most)
        kept = self._matrix[is_kept]
        gram = kept.T @ kept.multiply(self._weights[is_kept])
        left_out = self._matrix.power(2).T @ (self._weights[:, 0] * ~is_kept)
        return ((gram + gram.T) / 2 + scipy.sparse.diags_array(left_out)).tocsr()

    def gather(self, z: Array, rows: Array, effects: Array | None) -> tuple[Array, Array]:
        rows[:] = z
        weighted = rows * self._weights
        return self._matrix.T @ weighted, np.einsum("ij,ij->j", weighted, rows)

    def subtract(self, rows: Array, x: Array, effects: Array | None) -> None:
        rows -= self._matrix @ x
        if effects is not None:
            effects += x
