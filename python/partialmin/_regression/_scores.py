"""The pass over the rows that robust and clustered errors need.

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


class Influence(NamedTuple):
    """How a row's score moves the free coefficients, in units in which nothing can overflow."""

    to_residual: Array  # Takes a centred row of [Z p] to its residual.
    column_scales: Array  # Of the scores. 0 for a column that is not free.
    of_scores: Array  # Takes the scaled scores to the movements.

    def sum_squares(self, rows: Rows) -> Array:
        """The sum of the outer products of the rows' movements."""
        gram = self._sum_scores(rows, None, as_triangle=False)
        if (root := trusted_root(gram, np.diag(gram))) is None:
            root = self._sum_scores(rows, None, as_triangle=True)
        movements = root @ self.of_scores
        squares: Array = movements.T @ movements
        return squares

    def sum_by_cluster(self, rows: Rows, clusters: Groups) -> Array:
        """A row per cluster, with the sum of its rows' movements."""
        movements: Array = self._sum_scores(rows, clusters, as_triangle=False) @ self.of_scores
        return movements

    def sum_windows(self, rows: Rows, cells: Groups, places: Array, width: int) -> Array:
        """Over pairs of cells within `width`, their movements times ``1 - distance / width``."""
        return sum_windows(self.sum_by_cluster(rows, cells), places, width)

    def _sum_scores(self, rows: Rows, clusters: Groups | None, as_triangle: bool) -> Array:
        width = len(self.column_scales)
        if rows.z.size == 0:
            return np.zeros((width if clusters is None else clusters.n_groups, width))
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
            as_triangle,
        )


def sum_windows(a: Array, places: Array, width: int) -> Array:
    changes = np.union1d(places, places + width)
    running = np.vstack([np.zeros(a.shape[1]), np.cumsum(a, axis=0)])
    entered, left = (np.searchsorted(places, changes[:-1] - by, "right") for by in (0, width))
    windows = (running[entered] - running[left]) * np.sqrt(np.diff(changes) / width)[:, None]
    return np.asarray(windows.T @ windows)
