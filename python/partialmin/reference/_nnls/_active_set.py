"""The primal active-set method, with the free columns factorised anew at each step.

A step moves the held variable with the steepest slope, and the free ones with it so that they stay
optimal. Whatever meets a bound is held there. With a total, the lightest free variable, the
anchor, takes up the changes of all the others.
"""

import math
from typing import NamedTuple

import numpy as np

from ..._base._types import EPSILON, Array
from ..._results._solutions import NNLSResult
from ..._results._status import Status
from ._quadratics import DataQuadratic, GramQuadratic, Landscape


class Constraints(NamedTuple):
    """lower <= x <= upper and, if there is a total, shares @ x == total."""

    lower: Array
    upper: Array
    shares: Array
    total: float | None


class ActiveSet:
    def __init__(self, objective: DataQuadratic | GramQuadratic, constraints: Constraints) -> None:
        self.objective = objective
        self.lower, self.upper, self.shares, self.total = constraints
        self.weights = objective.norms / self.shares
        self.x = self._feasible(np.zeros(len(self.lower)))
        self.free: list[int] = []

    def solve(self, start: Array | None, maxiter: int | None) -> NNLSResult:
        """`rnorm` is left as NaN."""
        self._start(start)
        size, iterations, slack = len(self.x), 0, 1.0
        while True:
            step = self._best_step(self._settle(), slack)
            if step is None:
                return self._report(Status.OPTIMAL, iterations)
            column, direction, length, blocker = step
            if length == math.inf:
                return self._report(Status.UNBOUNDED, iterations)
            if iterations == (maxiter or 30 * size + 300):
                return self._report(Status.ITERATION_LIMIT, iterations)
            iterations += 1
            # Rounding can make the method cycle at a degenerate point; wider tolerances end that.
            slack *= 1.25 if iterations > 8 * size + 32 else 1
            self._move(direction, length, blocker)
            if blocker is None:
                self.free.append(column)
            elif blocker != column:
                self._free_if_independent(column)

    def _feasible(self, guess: Array) -> Array:
        x: Array = np.clip(guess, self.lower, self.upper)
        # If huge values cancel in the first pass, the total is lost in their rounding.
        for _ in range(0 if self.total is None else 2):
            for column in np.argsort(self.weights, kind="stable"):
                wanted = x[column] + (self.total - self.shares @ x) / self.shares[column]
                x[column] = np.clip(wanted, self.lower[column], self.upper[column])
                if x[column] == wanted:
                    break
        return x

    def _is_inside(self) -> Array:
        return (self.lower < self.x) & (self.x < self.upper)

    def _magnitude(self, x: Array) -> float:
        return self.objective.target_norm + float(self.objective.norms @ np.abs(x))

    def _start(self, guess: Array | None) -> None:
        # Coming back from far away would cost digits, which no warm start is worth.
        warm = self.x if guess is None else self._feasible(guess)
        if self._magnitude(warm) <= 1e3 * self._magnitude(self.x):
            self.x = warm
        if guess is not None or self.total is not None:
            for column in np.flatnonzero(self._is_inside()):
                self._free_if_independent(int(column))
        movable = self.lower < self.upper
        if self.total is not None and not self.free and movable.any():
            self.free.append(int(np.argmin(np.where(movable, self.weights, np.inf))))

    def _anchor(self) -> int | None:
        if self.total is None:
            return None
        return min(self.free, key=self.weights.__getitem__, default=None)

    def _followers(self) -> list[int]:
        anchor = self._anchor()
        return [column for column in self.free if column != anchor]

    def _survey(self) -> Landscape:
        anchor = self._anchor()
        ratios = self.shares if anchor is None else self.shares / self.shares[anchor]
        return self.objective.survey(self.x, self._followers(), anchor, ratios)

    def _free_if_independent(self, column: int) -> None:
        view = self._survey()
        becomes_anchor = self.total is not None and not self.free
        if becomes_anchor or view.curvatures[column] > view.flat_below[column]:
            self.free.append(column)

    def _direction(
        self, follower_rates: Array, column: int | None = None, rate: float = 0
    ) -> Array:
        direction = np.zeros(len(self.x))
        direction[self._followers()] = follower_rates
        if column is not None:
            direction[column] = rate
        if (anchor := self._anchor()) is not None:
            direction[anchor] = -(self.shares @ direction) / self.shares[anchor]
        return direction

    def _limit(self, direction: Array, length: float) -> tuple[float, int | None]:
        """How far x may go, up to `length`, and the variable that stops it sooner."""
        bounds = np.where(direction < 0, self.lower, self.upper)
        # A change too small to register does not push a variable through its bound.
        stays = (direction == 0) | (self.x + length * direction == self.x)
        lengths = np.where(stays, np.inf, (bounds - self.x) / direction)
        if not lengths.min(initial=np.inf) < length:
            return length, None
        return float(lengths.min()), int(lengths.argmin())

    def _move(self, direction: Array, length: float, blocker: int | None) -> None:
        self.x = np.clip(self.x + length * direction, self.lower, self.upper)
        if blocker is not None:
            self.x[blocker] = (self.lower if direction[blocker] < 0 else self.upper)[blocker]
            self.free = [column for column in self.free if column != blocker]

    def _settle(self) -> Landscape:
        """Newton steps to the minimum over the free variables, holding each that meets a bound."""
        while True:
            view = self._survey()
            direction = self._direction(view.newton)
            length, blocker = self._limit(direction, 1.0)
            self._move(direction, length, blocker)
            if blocker is None and self._restore_total():
                return view

    def _roundings(self) -> Array:
        """What each variable may add to the error of the total."""
        roundings: Array = len(self.x) * EPSILON * self.shares * np.abs(self.x)
        return roundings

    def _is_stuck(self, anchor: int) -> bool:
        """Whether the anchor is on a bound, with the total missed by more than rounding."""
        drifted = abs(self.total - self.shares @ self.x) > 2 * self._roundings().sum()
        return bool(drifted and not self._is_inside()[anchor])

    def _restore_total(self) -> bool:
        """Removes the drift of many steps. False if that needs a new anchor."""
        anchor = self._anchor()
        if anchor is None or not (self._is_inside()[anchor] or self._is_stuck(anchor)):
            return True
        missing = self.total - self.shares @ self.x
        # The rounding of much lighter variables may dwarf the anchor, so that is left alone.
        excused = self._roundings()[4 * self.weights < self.weights[anchor]].sum()
        self.x[anchor] += (missing - np.clip(missing, -excused, excused)) / self.shares[anchor]
        self.x = np.clip(self.x, self.lower, self.upper)
        if len(self.free) > 1 and self._is_stuck(anchor):
            self.free.remove(anchor)
        return anchor in self.free

    def _descents(self, slopes: Array) -> Array:
        rising = np.where(self.x < self.upper, -slopes, 0)
        descents: Array = np.maximum(rising, np.where(self.x > self.lower, slopes, 0))
        return descents

    def _best_step(
        self, view: Landscape, slack: float
    ) -> tuple[int, Array, float, int | None] | None:
        """The column to move, its direction, the length of the step and its blocker."""
        descents = self._descents(view.slopes)
        descents[self.free] = 0
        if self.total is not None and not self.free:
            return None
        candidates = np.flatnonzero(descents > slack * view.tolerances)
        steepness = descents[candidates] / self.objective.norms[candidates]
        for column in candidates[np.argsort(-steepness, kind="stable")].tolist():
            sign = -math.copysign(1, view.slopes[column])
            direction = self._direction(-sign * view.responses[:, column], column, sign)
            descent, flat_below = descents[column], view.flat_below[column]
            if view.curvatures[column] > flat_below:
                return column, direction, *self._limit(direction, descent / view.curvatures[column])
            if self.objective.may_be_unbounded:
                length, blocker = self._limit(direction, math.inf)
                # Curvature too small to resolve can hide a slope of the root of its size.
                reach = math.sqrt(flat_below / EPSILON / (len(view.newton) + 4))
                if (
                    descent > 1e-7 * reach * self._magnitude(self.x)
                    or length * flat_below < descent
                ):
                    return column, direction, length, blocker
        return None

    def _report(self, status: Status, iterations: int) -> NNLSResult:
        dual = self.objective.gradient(self.x)
        slopes, norms, magnitude = dual, self.objective.norms, self._magnitude(self.x)
        if (anchor := self._anchor()) is not None:
            ratios = self.shares / self.shares[anchor]
            slopes, norms = dual - ratios * dual[anchor], norms + ratios * norms[anchor]
        steepest = np.max(self._descents(slopes) / np.where(norms > 0, norms, 1), initial=0)
        kkt = float(steepest / (magnitude or 1))
        if self.total is None and kkt < 1e-11:
            dual[self._descents(dual) > 0] = 0
        return NNLSResult(
            status, iterations, kkt, x=self.x, _dual=dual, _multipliers=b"", rnorm=math.nan
        )
