"""What a fit's standard errors take as fixed, and the directions that this leaves open."""

from typing import NamedTuple, Self

import numpy as np

from .._base._types import EPSILON, Array
from .._inputs._options import Options
from .._results._solutions import NNLSResult
from .._results._status import Status, bound_sides

# A sum that is this small a share of its terms is taken to be 0.
_CANCELLED = 1e-12


class Restrictions(NamedTuple):
    sides: Array  # As `bound_sides` gives them.
    is_zeroed: Array  # Flags the coefficients that l1 holds at 0, away from their bounds.
    free: Array  # The positions of the others.
    rows: Array  # Whose products with the free coefficients are fixed. A total is one of them.
    at_limits: tuple[int, ...]  # The inequalities among those, by their place in the constraints.

    @classmethod
    def of(cls, slopes: NNLSResult, options: Options) -> Self:
        coef, constraints = slopes.x, options["constraints"]
        sides = bound_sides(coef, options["lower"], options["upper"])
        is_zeroed = (sides == 0) & (coef == 0) & (options["l1"] > 0)
        if slopes.status is Status.INFEASIBLE:
            return cls(sides, is_zeroed, np.zeros(0, np.intp), np.zeros((0, 0)), ())
        free = np.flatnonzero((sides == 0) & ~is_zeroed)
        rows, at_limits = np.ones((int(options["total"] is not None), len(coef))), []
        if constraints is not None:
            matrix, lb, ub = constraints
            values, blur = matrix @ coef, _CANCELLED * (np.abs(matrix) @ np.abs(coef))
            is_held = (values - lb <= blur) | (ub - values <= blur) | (slopes.multipliers != 0)
            rows = np.vstack([rows, matrix[is_held | (lb == ub)]])
            at_limits = np.flatnonzero(is_held & (lb < ub)).tolist()
        return cls(sides, is_zeroed, free, rows[:, free], tuple(at_limits))

    def open_directions(self, norms: Array) -> Array:
        """Columns that span the moves of the free coefficients. A pinned one has a row of zeros.

        Each row gives up the direction that meets it at the least change of the fitted values,
        going by the `norms` of the free columns. Unlike a rotation, that mixes no units.
        """
        basis = np.eye(len(self.free))
        if len(self.rows) == 0:
            return basis
        least = norms[norms > 0].min() if norms.any() else 1.0
        costs = np.where(norms > 0, norms / least, EPSILON)
        for row in self.rows:
            slopes = row @ basis
            slopes[np.abs(slopes) <= _CANCELLED * (np.abs(row) @ np.abs(basis))] = 0
            if not slopes.any():
                continue
            pivot = np.argmax(np.abs(slopes) / np.abs(slopes).max() / (costs @ np.abs(basis)))
            step = np.outer(basis[:, pivot], slopes / slopes[pivot])
            basis -= step
            basis[np.abs(basis) <= _CANCELLED * np.abs(step)] = 0
            basis = np.delete(basis, pivot, axis=1)
        return basis
