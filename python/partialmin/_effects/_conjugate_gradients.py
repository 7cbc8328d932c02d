"""Preconditioned conjugate gradients for normal equations, on all columns at once."""

from collections import deque
from collections.abc import Callable

import numpy as np

from .._base._types import EPSILON, Array
from ..reference._door import engine

# Sums over many rows may be wrong by this share of what the effects explain.
_REACH = 1e-11

# A slope below this share of a column is the rounding of the column itself.
_ROUNDING = 8 * EPSILON

# The end is near once the slope has been this small a share of the column.
_NEAR_THE_END = 100 * _REACH

# No sound step makes the squared slope so many times its least, so near the end.
_MOST_REBOUND = 1e4

# A column cannot have more explained than it holds, but for this much rounding.
_MOST_EXPLAINED = 1.001

# The forecast of the steps to go takes its rate from so many of the last.
_RATE_WINDOW = 3
_STEPS_WITHOUT_A_RATE = 5
_LEAST_RATE = 1e-3


class ConjugateGradients:
    """Solves S x = b, where column j of the rows behind `b` has the sum of squares `squares[j]`.

    Errors are sums of squares over the rows too. A column stops by one of five rules, each a
    method here. Two say that it is done, and three that a step would do it harm.
    """

    def __init__(
        self,
        multiply: Callable[[Array], Array],
        precondition: Callable[[Array], Array],
        b: Array,
        squares: Array,
        tol: float,
        negligible: Array,
    ) -> None:
        self._multiply, self._precondition = multiply, precondition
        self._dot, self._mix = engine().columns_dot, engine().columns_mix
        self._squares, self._tol, self._negligible = squares, tol, negligible
        self.x, self._gradient, self._direction = np.zeros(b.shape), b.copy(), precondition(b)
        self._ones = np.ones_like(squares)
        self._slope = self._least_slope = self._dot(b, self._direction)
        self._explained = np.zeros_like(squares)
        # The slope understates the error by up to the inverse of the least eigenvalue. The trace
        # of the inverse of the Lanczos matrix stands for that, and needs only scalars.
        self._trace, self._stretch = np.zeros_like(squares), np.ones_like(squares)
        self._shortfalls: deque[float] = deque(maxlen=_RATE_WINDOW + 1)
        self.is_active = np.ones(len(squares), bool)
        self.is_accurate = np.zeros(len(squares), bool)
        self._stop_those_done()

    def _meets(self, target: Array) -> Array:
        """Done: the estimated error is within the target."""
        return self._error() <= target

    def _is_only_rounding(self) -> Array:
        """Done: the slope that is left cannot be told from the rounding of the column."""
        flags: Array = self._slope <= _ROUNDING**2 * self._squares
        return flags

    @staticmethod
    def _is_flat(curvature: Array) -> Array:
        """Harm: the direction lies in the null space, so a step along it has no length."""
        return ~(curvature > 0)

    def _rebounds(self, slope: Array) -> Array:
        """Harm: near the end, rounding along a null vector makes the steps grow without limit."""
        is_near = self._least_slope <= _NEAR_THE_END**2 * self._squares
        rebounds: Array = (is_near & (slope > _MOST_REBOUND * self._least_slope)) | ~np.isfinite(
            slope
        )
        return rebounds

    def _overshoots(self, length: Array) -> Array:
        """Harm: the step claims to explain more than there is."""
        flags: Array = ~(self._explained + length * self._slope <= _MOST_EXPLAINED * self._squares)
        return flags

    def _error(self) -> Array:
        error: Array = self._slope * np.maximum(self._trace, 1)
        return error

    def _stop_those_done(self) -> None:
        """The target is `tol` of the residual or `negligible`, or failing that what sums reach."""
        wanted = np.maximum(self._tol**2 * (self._squares - self._explained), self._negligible)
        reachable = _REACH**2 * self._explained
        target = np.maximum(wanted, reachable)
        is_done = self._meets(target) | self._is_only_rounding()
        self.is_accurate |= self.is_active & is_done & (wanted >= reachable)
        self.is_active &= ~is_done
        self._shortfalls.append(np.log(np.max((self._error() / target)[self.is_active], initial=1)))

    def step(self) -> None:
        image = self._multiply(self._direction)
        curvature = self._dot(self._direction, image)
        self.is_active &= ~self._is_flat(curvature)
        length = np.where(self.is_active, self._slope / curvature, 0)
        self._mix(self._gradient, self._ones, image, -length)
        preconditioned = self._precondition(self._gradient)
        slope = self._dot(self._gradient, preconditioned)
        self.is_active &= ~(self._rebounds(slope) | self._overshoots(length))
        self._advance(np.where(self.is_active, length, 0), preconditioned, slope)
        self._stop_those_done()

    def _advance(self, length: Array, preconditioned: Array, slope: Array) -> None:
        turn = np.where(self.is_active, slope / self._slope, 0)
        self._mix(self.x, self._ones, self._direction, length)
        self._explained += length * self._slope
        self._trace += length * self._stretch
        self._stretch = 1 + turn * self._stretch
        self._mix(self._direction, turn, preconditioned, 1.0 * self.is_active)
        self._direction[:, ~np.isfinite(slope)] = 0
        self._slope = slope
        self._least_slope = np.minimum(self._least_slope, slope)

    def steps_to_go(self) -> float:
        """A forecast from the recent rate, or a modest guess until there is one."""
        if len(self._shortfalls) <= _RATE_WINDOW:
            return _STEPS_WITHOUT_A_RATE
        rate = (self._shortfalls[0] - self._shortfalls[-1]) / _RATE_WINDOW
        return self._shortfalls[-1] / max(rate, _LEAST_RATE)
