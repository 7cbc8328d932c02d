"""Rows that some direction of the coefficients and effects fits perfectly.

Let s be what a direction adds to each row's predictor, signed so that a row at an edge gains by
s > 0. It separates the rows with s > 0 if it has s >= 0 at the edges and s = 0 on all other rows,
the ties, and no bound, row or penalty stops it. The sizes of outcomes and weights play no part.

Minimise the sum of s^2 over the ties and of max(1 - s, 0)^2 over the rest. At the optimum the
shortfalls are orthogonal to every free direction, which proves that no row with a shortfall can be
separated. Those become ties, until no row falls short: then the direction separates all the rest.
"""

import numpy as np

from ..._base._types import Array
from ..._inputs._options import Options
from ..._nnls._noisy import solve_noisy
from .._block_fit import reduce_rows
from ._rows import KeptRows

_MOST_STEPS = 200
_ROUNDING = 1e-9  # Of s, which is of the order of 1 where it matters.

# A shortfall is trusted down to this share of the largest, and a step below its square ends a fit.
_TRUSTED_SHARE = 1e-3


def flag_separated(rows: KeptRows, sides: Array, is_doubtful: Array, options: Options) -> Array:
    """The rows that any direction separates, given that only doubtful ones can be."""
    direction, is_open = _Direction(rows, sides, options), is_doubtful.copy()
    while is_open.any():
        direction.minimise_shortfalls(is_open)
        shortfalls = np.where(is_open, 1 - direction.gains, 0)
        is_short = shortfalls > max(_TRUSTED_SHARE * shortfalls.max(), _ROUNDING)
        if not is_short.any():
            # A tie that gains only a little leaves a shortfall of the square of that.
            direction.hold_still(~is_open)
            if not (is_short := is_open & (direction.gains < 0.5)).any():
                break
        is_open &= ~is_short
    return is_open


class _Direction:
    def __init__(self, rows: KeptRows, sides: Array, options: Options) -> None:
        self._rows, self._z = rows, rows.features()
        self._signs = np.where(sides < 0, -1.0, 1.0)
        self._is_live = True if rows.is_live is None else rows.is_live
        self._cone = _recession_cone(options)
        self._coef, self.gains = np.zeros(rows.z.shape[1]), np.zeros(len(sides))

    def minimise_shortfalls(self, is_open: Array) -> None:
        """By Newton's method on the piecewise quadratic: least squares on the rows that count."""
        for _ in range(_MOST_STEPS):
            gaps = is_open - self.gains
            counts = self._is_live & (~is_open | (gaps >= -_ROUNDING))
            if not np.abs(gaps[counts]).max(initial=0) > _ROUNDING**2:
                return
            change, rises = self._fit(gaps, counts)
            left = gaps - rises
            if not (is_open & np.where(counts, left < -_ROUNDING, left > _ROUNDING)).any():
                self._move(change, rises)
                return
            length = _best_length(gaps, rises * self._is_live, is_open)
            self._move(length * change, length * rises)
            is_small = np.abs(rises[counts]).max() <= _TRUSTED_SHARE**2 * gaps[is_open].max()
            if is_small or length == 0:
                return

    def hold_still(self, is_tie: Array) -> None:
        if (counts := is_tie & self._is_live).any():
            self._move(*self._fit(-self.gains, counts))

    def _move(self, change: Array, rises: Array) -> None:
        self._coef += change
        self.gains += rises

    def _fit(self, gaps: Array, counts: Array) -> tuple[Array, Array]:
        """The change that best closes the gaps of the rows that count, and what it adds to all."""
        rows, target = self._rows, self._signs * gaps * counts
        block = rows.block._with_weights(1.0 * counts)
        reduced = reduce_rows(block, self._z, target, None, rows.epsilons, False)
        change = solve_noisy(reduced.root, reduced.noise, self._room()).slopes.x
        misses = reduced.removal.residuals @ (np.append(-change, 1) / reduced.scales)
        return change, self._signs * (target - misses)

    def _room(self) -> Options:
        """The changes that keep the direction in its cone. Rounding never rules out no change."""
        room, coef = self._cone.copy(), self._coef
        room["lower"] = np.minimum(room["lower"] - coef, 0)
        room["upper"] = np.maximum(room["upper"] - coef, 0)
        if (rows := room["constraints"]) is not None:
            values = np.where(rows.lb == rows.ub, 0, rows.A @ coef)
            lb, ub = np.minimum(rows.lb - values, 0), np.maximum(rows.ub - values, 0)
            room["constraints"] = rows._replace(lb=lb, ub=ub)
        return room


def _recession_cone(options: Options) -> Options:
    """The directions in which the coefficients can go on for ever, at no cost."""

    def at_zero(limits: Array, is_held: Array | bool = False) -> Array:
        return np.where(np.isfinite(limits) | is_held, 0, limits)

    cone, is_penalised = options.copy(), options["l2"] > 0
    cone["lower"] = at_zero(options["lower"], is_penalised)
    cone["upper"] = at_zero(options["upper"], is_penalised)
    cone["l2"] = np.zeros(len(is_penalised))
    if (rows := options["constraints"]) is not None:
        cone["constraints"] = rows._replace(lb=at_zero(rows.lb), ub=at_zero(rows.ub))
    return cone


def _best_length(gaps: Array, rises: Array, is_open: Array) -> float:
    """The share of a step, up to all of it, that leaves the least sum of squares."""
    from scipy.optimize import brentq

    def descent(length: float) -> float:
        left = gaps - length * rises
        return float(np.where(is_open & (left < 0), 0, left) @ rises)

    if descent(1) >= 0:
        return 1.0
    return float(brentq(descent, 0, 1, xtol=1e-15, disp=False)) if descent(0) > 0 else 0.0
