"""Preconditioned conjugate gradients for normal equations, on all columns at once."""

from collections import deque
from collections.abc import Callable

import numpy as np

from .._base._types import Array
from .._linalg._rank import EPSILON

# Sums over many rows may be wrong by this share of what the effects explain.
_REACH = 1e-11
_RATE_WINDOW = 3


def _dot(a: Array, b: Array) -> Array:
    products: Array = np.ones(len(a)) @ (a * b)
    return products


class ConjugateGradients:
    """Solves S x = b, where column j of the rows behind `b` has the sum of squares `squares[j]`.

    Errors are sums of squares over the rows too. A column is finished when its error is within
    `tol` of its residual, or below `negligible`, or when rounding prevents more.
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
        self._squares, self._tol, self._negligible = squares, tol, negligible
        self.x, self._gradient, self._direction = np.zeros_like(b), b, precondition(b)
        self._slope = self._least_slope = _dot(b, self._direction)
        self._explained = np.zeros_like(squares)
        # The slope understates the error by up to the inverse of the least eigenvalue. The trace
        # of the inverse of the Lanczos matrix stands for that, and needs only scalars.
        self._trace, self._stretch = np.zeros_like(squares), np.ones_like(squares)
        self._shortfalls: deque[float] = deque(maxlen=_RATE_WINDOW + 1)
        self.is_active = np.ones(len(squares), bool)
        self.is_accurate = np.zeros(len(squares), bool)
        self._judge()

    def _judge(self) -> None:
        wanted = np.maximum(self._tol**2 * (self._squares - self._explained), self._negligible)
        reachable = _REACH**2 * self._explained
        error = self._slope * np.maximum(self._trace, 1)
        target = np.maximum(wanted, reachable)
        is_met = (error <= target) | (self._slope <= (8 * EPSILON) ** 2 * self._squares)
        self.is_accurate |= self.is_active & is_met & (wanted >= reachable)
        self.is_active &= ~is_met
        self._shortfalls.append(np.log(np.max((error / target)[self.is_active], initial=1)))

    def step(self) -> None:
        image = self._multiply(self._direction)
        curvature = _dot(self._direction, image)
        self.is_active &= curvature > 0
        length = np.where(self.is_active, self._slope / curvature, 0)
        gradient = self._gradient - length * image
        preconditioned = self._precondition(gradient)
        slope = _dot(gradient, preconditioned)

        # Near the end, rounding along a null vector makes the steps grow without limit.
        is_near = self._least_slope <= (100 * _REACH) ** 2 * self._squares
        self.is_active &= ~(is_near & (slope > 1e4 * self._least_slope)) & np.isfinite(slope)
        self.is_active &= self._explained + length * self._slope <= 1.001 * self._squares
        length = np.where(self.is_active, length, 0)
        turn = np.where(self.is_active, slope / self._slope, 0)

        self.x += length * self._direction
        self._explained += length * self._slope
        self._trace += length * self._stretch
        self._stretch = 1 + turn * self._stretch
        self._direction = preconditioned + turn * self._direction
        self._direction[:, ~self.is_active] = 0
        self._gradient, self._slope = gradient, slope
        self._least_slope = np.minimum(self._least_slope, slope)
        self._judge()

    def steps_to_go(self) -> float:
        """A forecast from the recent rate, or a modest guess until there is one."""
        if len(self._shortfalls) <= _RATE_WINDOW:
            return 5
        rate = (self._shortfalls[0] - self._shortfalls[-1]) / _RATE_WINDOW
        return self._shortfalls[-1] / max(rate, 1e-3)
