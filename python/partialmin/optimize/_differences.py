"""Derivatives by differences, with an estimate of their error."""

from collections.abc import Callable

import numpy as np

from .._base._types import EPSILON, Array

_SHRINK = 8
_MOST_STEPS = 20


@np.errstate(all="ignore")
def differentiate(
    function: Callable[[float], Array], scale: float, side: int
) -> tuple[Array, Array]:
    """The derivative at 0, and its error. NaN if the function is not finite nearby.

    Steps shrink from a hundredth of `scale` until rounding takes over. They go both ways if `side`
    is 0, and otherwise that way alone.
    """
    origin = function(0.0)
    best, least = np.full_like(origin, np.nan), np.full_like(origin, np.inf)
    coarse = previous = best
    for count in range(_MOST_STEPS):
        step = float(np.ldexp(1.0, np.frexp(scale / 100)[1])) / _SHRINK**count
        if side == 0:
            near, far = function(step), function(-step)
            fine = (near - far) / (2 * step)
        else:
            near, far = function(side * step), function(2 * side * step)
            fine = (4 * near - far - 3 * origin) / (2 * side * step)
        rounding = 4 * EPSILON * (np.abs(near) + np.abs(far)) / step
        estimate = fine + (fine - coarse) / (_SHRINK**2 - 1)  # Richardson's extrapolation.
        error = np.abs(estimate - previous) / _SHRINK**2 + rounding
        best, least = np.where(error < least, (estimate, error), (best, least))
        if (least <= np.maximum(_SHRINK * rounding, 1e-10 * np.abs(best))).all():
            break
        coarse, previous = fine, estimate
    return best, least
