"""The scatter of a stream's rows about their groups' means: what came, less what went."""

from typing import NamedTuple

import numpy as np

from ..._base._types import EPSILON, Array
from . import _double_double as wide

ADDED, REMOVED = 0, 1
_SQUARED_ERROR = 64 * EPSILON**2

# Sums below this are close to underflow, as are those of a column that has decayed away.
_UNDERFLOW = 1e-300


class Root(NamedTuple):
    rows: Array  # Their Gram matrix is the scatter.
    noise: Array  # The norm of the error in each column.
    kept_shrinkage: float  # As in `has_shrunk_by`, for the worst direction that is left.
    lost_shrinkage: float  # The same for those that were dropped as noise.


class Scatter:
    def __init__(self, size: int) -> None:
        self.sums = np.zeros((2, 2, size, size))  # By side, then high and low parts.
        self.rounding = np.zeros((2, size))  # The errors that came, and the rows held, squared.

    def add(self, side: int, deviation: Array, row: Array, root: float) -> None:
        vector, size = wide.widen(root * deviation), np.abs(deviation)
        self.sums[side] = wide.add(self.sums[side], wide.outer(vector, vector))
        if side == ADDED:
            # As much of the deviation as a few roundings of the raw value could explain.
            self.rounding[0] += (root * np.minimum(size, 4 * EPSILON * (np.abs(row) + size))) ** 2

    def add_raw_squares(self, row: Array, weight: float) -> None:
        self.rounding[1] += weight * row * row

    def decay(self, multiplier: float) -> None:
        self.sums[ADDED] = wide.multiply(self.sums[ADDED], wide.widen(multiplier))
        self.rounding *= multiplier

    def merge(self, other: "Scatter") -> None:
        self.sums = np.array([wide.add(*pair) for pair in zip(self.sums, other.sums, strict=True)])
        self.rounding += other.rounding

    def clear(self) -> None:
        self.sums[:] = self.rounding[:] = 0

    def squares(self, side: int) -> Array:
        return np.diag(self.sums[side, 0])

    def has_shrunk_by(self, limit: float) -> bool:
        came = self.squares(ADDED)
        return bool((came > limit * (came - self.squares(REMOVED))).any())

    def root(self, epsilons: Array) -> Root:
        """By Cholesky's method with pivoting. The target comes last.

        It judges the rank itself, since only the 32 digits here can tell what removals have left.
        """
        came, left = self.sums[ADDED], wide.add(self.sums[ADDED], -self.sums[REMOVED])
        everything, went = self.squares(ADDED), self.squares(REMOVED)
        residue = np.where(np.diag(left[0]) <= 8 * EPSILON * went, went, 0)
        rounding = np.clip(16 * EPSILON**2 * self.rounding[1], 0, self.rounding[0])
        rounding[:-1] += np.where(epsilons > EPSILON, epsilons**2, 0) * np.maximum(
            self.rounding[1, :-1], 0
        )
        noise = np.sqrt(rounding + _SQUARED_ERROR * went + residue + _UNDERFLOW)

        rows, rest = np.zeros_like(left[0]), list(range(len(went)))
        shrinkages = {True: 0.0, False: 0.0}
        for row in rows:
            shares = np.diag(left[0]) / np.maximum(everything, 1e-300)
            j = max(rest[:-1] or rest, key=shares.__getitem__)
            pivot, passed = left[0, j, j], max(came[0, j, j], 0) if went.any() else 0
            floor = _SQUARED_ERROR * everything[j]
            kept = bool(
                pivot > _UNDERFLOW + floor + 8 * EPSILON * np.sqrt(everything[j]) * np.sqrt(passed)
            )
            shrinkages[kept] = max(shrinkages[kept], passed / max(pivot, floor, 1e-300))
            if kept:
                row[rest] = left[0, j, rest] / np.sqrt(pivot)
                left, came = _eliminate(left, j), _eliminate(came, j)
            rest.remove(j)
        return Root(rows, noise, shrinkages[True], shrinkages[False])


def _eliminate(matrix: Array, j: int) -> Array:
    if not matrix[0, j, j] > 0:
        return matrix
    return wide.add(matrix, -wide.outer(wide.divide(matrix[:, j], matrix[:, j, j]), matrix[:, j]))
