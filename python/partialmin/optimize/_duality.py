"""A certificate for bounded least squares.

With r the residual at x, take any vector y, and g = A'y. Then the objective lies at most

    |r - y|^2 / 2 + sum_j |g_j| * (the distance from x_j to the bound that -g_j points to)

above its minimum, and exactly so if y is the optimal residual. A solver proposes y, and the bound
is evaluated with all its rounding errors. Towards an infinite bound g_j must be exactly 0, which
no computed y achieves. But where those columns are clearly independent, a nearby y does.
"""

import math
from fractions import Fraction

import numpy as np

from .._base._public import public
from .._base._types import EPSILON, Array, ArrayLike
from .._inputs import _frames
from .._inputs._arrays import as_floats, as_target, check_finite
from .._inputs._indexes import check_indexes
from .._inputs._names import read_per_column
from .._inputs._options import read_options
from .._linalg._ranges import column_norms
from ..reference._door import answer
from ._problem import check_feasible, read_bounds


@public
def duality_gap(
    A: ArrayLike, b: ArrayLike, x: ArrayLike, *, lower: ArrayLike = 0.0, upper: ArrayLike = math.inf
) -> float:
    """Bound how far |A x - b|^2 / 2 lies above its minimum within the bounds.

    The bound holds for the numbers exactly as given, rounding errors included, and trusts no
    solver. It is close to the true distance, and so vanishes at the optimum, unless columns without
    bounds are dependent only to within rounding. Huge coefficients might then fit anything, and
    the bound is the objective itself.

    Parameters
    ----------
    A, b, lower, upper
        As in `nnls`.
    x : (k,) array-like
        Any point within the bounds.

    Examples
    --------
    >>> round(pm.optimize.duality_gap(np.eye(2), [3, -4], [2, 0]), 12)
    0.5
    """
    check_indexes(A=A, b=b)
    a, names = as_floats(A, "A", (2,)).astype(float, copy=False), _frames.column_names(A)
    b, x = as_target(b, "b", len(a), "A"), read_per_column(x, "x", a.shape[1], names)
    lower, upper = read_bounds(len(x), lower, upper, names)
    check_finite(a, "A", names)
    check_finite(b, "b")
    check_finite(x, "x")
    check_feasible(x, lower, upper)

    with np.errstate(all="ignore"):
        residual, terms = a @ x - b, np.abs(a) @ np.abs(x) + np.abs(b)
        error = (len(x) + 2) * EPSILON * _norm(terms)
        norms = column_norms(a)
        if not np.isfinite([error, *norms]).all():
            return math.inf
        moves = (norms > 0) & (lower < upper)
        if error == 0 or not moves.any():
            return 0.0
        # Powers of two change no digit.
        unit, sizes = _power_below(_norm(residual) + error), _power_below(norms[moves])
        below, above = (room[moves] * sizes / unit for room in (x - lower, upper - x))
        problem = _Problem(a[:, moves] / sizes, residual / unit, float(error / unit), below, above)
        gap = problem.least_bound() * (1 + (sum(a.shape) + 16) * EPSILON) * unit * unit
    return math.nextafter(gap, math.inf)


def _norm(vector: Array) -> float:
    return float(column_norms(vector[:, None])[0])


def _power_below(values: ArrayLike) -> Array:
    powers: Array = np.ldexp(0.5, np.frexp(values)[1])
    return powers


class _Problem:
    """Columns with norms from 1 to 2, and how far each variable can move either way."""

    def __init__(self, a: Array, residual: Array, error: float, below: Array, above: Array) -> None:
        self.a, self.residual, self.error, self.below, self.above = a, residual, error, below, above

    def least_bound(self) -> float:
        options = read_options(self.a.shape[1], None, lower=-self.below, upper=self.above)
        step = answer(
            lambda backend: backend.nnls(self.a, -self.residual, None, **options),
            entries=self.a.size,
            check=lambda: None,
        ).x
        least = (_norm(self.residual) + self.error) ** 2 / 2
        if not np.isfinite(y := self.residual + self.a @ step).all():
            return least
        slopes = y @ self.a
        is_inside = ~np.where(slopes > 0, step <= -self.below, step >= self.above)
        if (bound := self._bound(y, is_inside)) == math.inf:
            is_free = np.isinf(self.below) & np.isinf(self.above)
            bound = self._bound(self._tilted(y, is_inside), is_free)
        return min(least, bound)

    def _slopes(self, y: Array) -> tuple[Array, Array]:
        return y @ self.a, (len(y) + 2) * EPSILON * (np.abs(y) @ np.abs(self.a))

    def _tilted(self, y: Array, is_inside: Array) -> Array:
        """A nearby y whose level slopes clearly point to a finite bound, where there is one."""
        slopes, errors = self._slopes(y)
        margin = 16 * errors.max()
        among = is_inside | (np.abs(slopes) < 1e4 * margin)
        wanted = margin * (1.0 * np.isinf(self.above) - np.isinf(self.below))
        tilted: Array = y + np.linalg.lstsq(self.a[:, among].T, (wanted - slopes)[among])[0]
        return tilted

    def _bound(self, y: Array, is_level: Array) -> float:
        """From a vector near `y` whose flagged slopes are 0, and any others that must be."""
        while True:
            chosen, basis, least_value = _independent(self.a, np.flatnonzero(is_level))
            y = y - basis @ (y @ basis)
            slopes, errors = self._slopes(y)
            shift = _norm((np.abs(slopes) + errors)[chosen]) / least_value
            falls, rises = errors + 2 * shift + slopes, errors + 2 * shift - slopes
            costs = np.maximum(
                np.where(falls > 0, falls * self.below, 0),
                np.where(rises > 0, rises * self.above, 0),
            )
            costs[chosen] = 0
            more = (np.isinf(costs) | (falls > 0) & (rises > 0)) & ~is_level
            if not more.any():
                break
            is_level = is_level | more
        is_stuck = np.isinf(costs)
        if not all(_is_combination(column, self.a[:, chosen]) for column in self.a.T[is_stuck]):
            return math.inf
        distance = _norm(self.residual - y) + self.error + shift
        return float(distance**2 / 2 + costs[~is_stuck].sum())


def _independent(a: Array, among: Array) -> tuple[Array, Array, float]:
    """Clearly independent columns, a basis of them, and a floor under their singular values."""
    import scipy.linalg

    basis, triangle, order = scipy.linalg.qr(a[:, among], mode="economic", pivoting=True)
    rounding = 2 * EPSILON * (8 + max(a.shape)) * math.sqrt(len(among))
    for count in range(np.count_nonzero(np.abs(np.diag(triangle)) > 2 * rounding), 0, -1):
        if (least := scipy.linalg.svdvals(triangle[:count, :count])[-1]) > 2 * rounding:
            return among[order[:count]], basis[:, :count], least - rounding
    return among[:0], basis[:, :0], 1.0


def _is_combination(column: Array, others: Array) -> bool:
    """Whether simple multiples of the others add up to it exactly, as for repeats and dummies."""
    guesses = np.linalg.lstsq(others, column)[0]
    used = np.flatnonzero(np.abs(guesses) > 1e-7)
    factors = [Fraction(guess).limit_denominator(2**16) for guess in guesses[used]]
    return all(
        sum(factor * Fraction(entry) for factor, entry in zip(factors, row, strict=True)) == wanted
        for wanted, *row in np.unique(np.column_stack([column, others[:, used]]), axis=0).tolist()
    )
