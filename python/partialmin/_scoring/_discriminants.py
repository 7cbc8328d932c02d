"""Linear discriminant analysis of the fitted scores, where some hardly vary within classes.

A discriminant that is linear in such a score has huge terms, whose rounding swamps all the other
scores. So distances to the classes are measured axis by axis. An axis with no scatter at all is
exact: as in the limit of a ridge on the scatter, only the classes nearest along the exact axes
remain, and the other axes decide among them. The ridge is relative to each column's norm.
"""

from typing import NamedTuple

import numpy as np

from .._base._types import Array
from .._linalg._ranges import column_norms
from ._regression import Regression

# Linear discriminants serve while each axis has this share of its spread within the classes.
_SHARP = 1e-2

# A smaller share of an axis's spread may be the error of the eigenvectors.
_ROUNDING = 1e-10


class Axes(NamedTuple):
    """The exact axes come first. The others have unit variance within classes."""

    matrix: Array  # It takes the fitted scores to the axes.
    centres: Array  # A row for each class.
    n_exact: int
    tolerance: float  # Distances along the exact axes that differ by less are equal.

    def penalties(self, fitted: Array) -> Array:
        """What each row's discriminant of each class loses."""
        points = fitted @ self.matrix

        def squares(axes: range) -> Array:
            total = np.zeros((len(points), len(self.centres)))
            for at in axes:
                total += (points[:, at, None] - self.centres[:, at]) ** 2
            return total

        distances = np.sqrt(squares(range(self.n_exact)))
        reach = distances.min(axis=1, keepdims=True) * (1 + _ROUNDING) + self.tolerance
        others = squares(range(self.n_exact, points.shape[1]))
        return np.where(distances <= reach, others / 2, np.inf)


def sharp_axes(regression: Regression, coef: Array, centres: Array, within: Array) -> Axes | None:
    """None if linear discriminants serve. `within` is a root of the scatter about `centres`."""
    spreads = column_norms(regression.rows @ coef)
    # A score that explains nothing is rounding, and may repeat another.
    used = np.flatnonzero(spreads > 1e-8 * spreads.max())
    _, deviations, rotation = np.linalg.svd(within[:, used] / spreads[used], full_matrices=False)
    if not (deviations < _SHARP).any():
        return None
    matrix = np.zeros((len(spreads), len(used)))
    matrix[used] = rotation.T / spreads[used, None]

    def noise(axes: Array) -> Array:
        errors: Array = regression.noise @ np.abs(coef @ axes)
        return errors + _ROUNDING * column_norms(regression.rows @ coef @ axes)

    is_exact, root_total = deviations <= noise(matrix), np.sqrt(regression.totals.sum())
    exact, others = matrix[:, is_exact], matrix[:, ~is_exact] * (root_total / deviations[~is_exact])
    # In the space of the unit columns, the exact axes are orthonormal, and orthogonal to the rest.
    directions = column_norms(regression.rows)[:, None] * coef
    basis, triangle = np.linalg.qr(directions @ exact)
    exact = np.linalg.solve(triangle.T, exact.T).T
    matrix = np.hstack([exact, others - exact @ (basis.T @ directions @ others)])
    tolerance = float(4 * np.linalg.norm(noise(exact)) / root_total)
    return Axes(matrix, centres @ matrix, exact.shape[1], tolerance)
