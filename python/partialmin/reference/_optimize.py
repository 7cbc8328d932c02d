"""Coordinate descent on a bounded quadratic."""

import numpy as np

from .._base._types import Array
from .._results._status import kkt_residual


@np.errstate(all="ignore")
def sweep_coordinates(
    h: Array,
    c: Array,
    lower: Array,
    upper: Array,
    greedy: bool,
    tolerance: float,
    x: Array,
    gradient: Array,
    gains: Array,
) -> int:
    diagonal = np.diag(h)
    inverses = np.where(diagonal > 0, 1 / diagonal, 0)

    def step(at: int | slice) -> tuple[Array, Array]:
        target = np.minimum(np.maximum(x[at] - gradient[at] * inverses[at], lower[at]), upper[at])
        change = target - x[at]
        return target, -change * (gradient[at] + diagonal[at] * change / 2)

    for sweep in range(len(gains)):
        if not kkt_residual(diagonal, c, lower, upper, x, gradient) > tolerance:
            return sweep
        gains[sweep] = 0
        for turn in range(len(c)):
            at = int(np.argmax(step(slice(None))[1])) if greedy else turn
            target, gain = step(at)
            gradient += (target - x[at]) * h[at]
            x[at] = target
            gains[sweep] += max(gain, 0)
    return len(gains)
