"""Least squares on a dense block, through an orthonormal basis of its columns."""

from typing import Any

import numpy as np

from .._base._types import EPSILON, Array
from .._linalg._ranges import column_norms
from .._linalg._rank import Directions
from ._block import Removal


class DenseSolver:
    def __init__(self, matrix: Array, weights: Array | None, epsilons: Array) -> None:
        self._weights = None if weights is None else weights[:, None]
        roots = np.ones((len(matrix), 1)) if self._weights is None else np.sqrt(self._weights)
        raw_norms = column_norms(matrix * roots)
        columns, change = _shifted(matrix, roots)
        triangle: Any = np.linalg.qr(columns * roots, mode="r") if columns.size else columns[:0]
        self._norms = column_norms(triangle)
        noise = (EPSILON + epsilons) * raw_norms + EPSILON * np.sqrt(len(matrix)) * self._norms
        to_basis = Directions.of_rows(triangle, noise).whitening()
        # The basis is as far from orthonormal as the columns are ill-conditioned. So repeat.
        rough = columns @ to_basis
        polish = np.linalg.inv(np.linalg.cholesky(rough.T @ self._weigh(rough))).T
        self._basis, self._to_shifted = rough @ polish, to_basis @ polish
        self._change, self.rank = change, to_basis.shape[1]

    def _weigh(self, rows: Array) -> Array:
        return rows if self._weights is None else rows * self._weights

    def remove(self, z: Array) -> Removal:
        rows = np.array(z, float, order="C")
        squares = np.einsum("ij,ij->j", self._weigh(rows), rows)
        codes = np.zeros((self.rank, z.shape[1]))
        for _ in range(2):  # The second pass removes the rounding of the first.
            step = self._basis.T @ self._weigh(rows)
            rows -= self._basis @ step
            codes += step
        effects = self._to_shifted @ codes
        noise = 16 * EPSILON * (np.sqrt(squares) + self._norms @ np.abs(effects))
        return Removal(rows, self._change @ effects, squares, noise, np.ones(z.shape[1], bool))


def _shifted(matrix: Array, roots: Array) -> tuple[Array, Array]:
    """Beside a constant column the others may start from 0, which keeps a timestamp's digits.

    Subtracting a row, unlike a mean, is exact. Returns such columns, and the matrix that
    makes them from the given ones.
    """
    change = np.eye(matrix.shape[1])
    if len(matrix) == 0:
        return matrix, change
    heaviest = matrix[np.argmax(roots)]
    constants = np.flatnonzero((matrix == heaviest).all(axis=0) & (heaviest != 0))
    if len(constants) == 0:
        return matrix, change
    shifts = np.where(np.arange(len(heaviest)) == constants[0], 0, heaviest)
    change[constants[0]] -= shifts / heaviest[constants[0]]
    return matrix - shifts, change
