"""A certificate for bounded least squares."""

import math

import numpy as np

from .._base._public import public
from .._base._types import EPSILON, ArrayLike
from .._inputs import _frames
from .._inputs._arrays import as_floats, as_target, as_vector, check_finite
from .._inputs._indexes import check_indexes
from .._linalg._ranges import column_norms
from .._linalg._rank import Directions
from ._problem import check_feasible, read_bounds


@public
def duality_gap(
    A: ArrayLike, b: ArrayLike, x: ArrayLike, *, lower: ArrayLike = 0.0, upper: ArrayLike = math.inf
) -> float:
    """Bound how far |A x - b|^2 / 2 lies above its minimum within the bounds.

    With g the gradient at `x`, any multipliers m of the bounds give the Lagrangian bound
    ``(g - m)' inv(A'A) (g - m) / 2 + sum(|m| * distance to the bound)``. This returns the least
    over a few choices of m, and never more than the objective. It vanishes at the optimum, and
    trusts no solver.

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
    b, x = as_target(b, "b", len(a), "A"), as_vector(x, "x", a.shape[1], "column").astype(float)
    lower, upper = read_bounds(len(x), lower, upper, names)
    check_finite(a, "A", names)
    check_finite(b, "b")
    check_finite(x, "x")
    check_feasible(x, lower, upper)

    # With unit columns, a distance is in the units of b, and so is the gradient.
    norms = column_norms(a)
    unit_columns = a / np.where(norms > 0, norms, 1)
    residual = a @ x - b
    gradient = residual @ unit_columns
    rounding = EPSILON * (8 + math.sqrt(a.size)) * (math.hypot(*b) + norms @ np.abs(x))
    distances = np.where(gradient > 0, x - lower, upper - x) * np.where(norms > 0, norms, 1)
    directions = Directions.of_rows(unit_columns)
    whitening = directions.whitening()
    growth = 1 + 8 * EPSILON * (len(x) + np.linalg.norm(whitening))

    bounds = [residual @ residual / 2]
    for is_held in (distances == 0, distances <= np.abs(gradient), np.isfinite(distances)):
        rest = np.where(is_held, 0, gradient)
        step = rest @ whitening
        # The dual is finite only if a change of the residual can cancel the rest of the gradient.
        missed = np.abs(directions.basis @ step @ unit_columns - rest).max(initial=0)
        if len(step) == len(x) or missed <= 4 * rounding:
            bounds.append(step @ step / 2 + np.abs(gradient[is_held]) @ distances[is_held])
    gap = float(min(bounds))
    return float(gap * growth + rounding * math.sqrt(2 * gap))
