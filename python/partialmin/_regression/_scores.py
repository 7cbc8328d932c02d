"""The pass over the rows that all but classical errors need.

A row's score is its weight times its residual times its features, once the intercepts have been
removed from both. The sums here can be added across blocks of rows.
"""

from typing import NamedTuple

import numpy as np

from .._base._types import Array
from .._groups._groups import Groups
from .._linalg._centres import Centres
from .._linalg._row_sums import trusted_root
from ..reference._door import engine


class Rows(NamedTuple):
    """A block of a fit's rows, in float32 or float64, with finite values."""

    z: Array
    p: Array
    weights: Array | None
    groups: Groups | None = None  # None if the intercepts have been removed already.
    centres: Centres | None = None  # Of [z p], over all the blocks, for each of `groups`.
    scales: Array | float = 1.0  # What the columns of [z p] have been multiplied by.


class Windows(NamedTuple):
    """Weighs the product of two cells by ``max(0, 1 - distance / width)``."""

    cells: Groups
    places: Array  # Of the cells, as int64 and in order.
    width: int


class Influence(NamedTuple):
    """How a row's score moves the free coefficients, in units in which nothing can overflow."""

    to_residual: Array  # Takes a centred row of [Z p] to its residual.
    column_scales: Array  # Of the scores. 0 for a column that is not free.
    of_scores: Array  # Takes the scaled scores to the movements.

    def sum_squares(self, rows: Rows, windows: Windows | None = None) -> Array:
        """The sum of the outer products of the movements of the rows, or of the windows' cells."""
        cells = None if windows is None else windows.cells
        gram = self._sum_scores(rows, cells, windows, as_triangle=False)
        if (root := trusted_root(gram, np.diag(gram))) is None:
            root = self._sum_scores(rows, cells, windows, as_triangle=True)
        movements = root @ self.of_scores
        squares: Array = movements.T @ movements
        return squares

    def sum_by_cluster(self, rows: Rows, clusters: Groups) -> Array:
        """A row per cluster, with the sum of its rows' movements."""
        sums = self._sum_scores(rows, clusters, None, as_triangle=False)
        movements: Array = sums @ self.of_scores
        return movements

    def _sum_scores(
        self, rows: Rows, clusters: Groups | None, windows: Windows | None, as_triangle: bool
    ) -> Array:
        width = len(self.column_scales)
        if rows.z.size == 0:
            return np.zeros((width if clusters is None or windows else clusters.n_groups, width))
        _, places, reach = windows or (None, None, 0)
        scales = np.broadcast_to(rows.scales, width + 1)
        shifts, offsets = rows.centres or (None, None)
        return engine().sum_scores(
            rows.z,
            rows.p,
            rows.weights,
            None if rows.groups is None else rows.groups._partition(),
            shifts,
            offsets,
            self.to_residual / scales,
            self.column_scales / scales[:-1],
            None if clusters is None else clusters._partition(),
            places,
            reach,
            as_triangle,
        )
