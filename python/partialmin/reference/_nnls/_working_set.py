"""A point, the edges on which it is held, and the steps that keep it feasible.

A quantity is a variable or, after those, a row. An edge is one of its limits, or the kink of l1.
Each held row is solved for one free variable, its basic one. A number's scale is the size of the
terms that were summed into it, against which alone it is judged to be 0.

Where many edges pass through one point, steps of length 0 could go round for ever. So ties are
broken as if each edge that is not held lay a little further out, and an imagined point walks that
region until x moves again (Wolfe's method).
"""

import math
from typing import NamedTuple

import numpy as np

from ..._base._types import EPSILON, Array
from ..._results._status import Status

_NEGLIGIBLE = 5e-14
_SIGNIFICANT = 20 * _NEGLIGIBLE
_USUAL_MISS = 32 * EPSILON
_EXCUSABLE = 128  # So many times that, where no step helps.


class Region(NamedTuple):
    """All but `rows` have an entry per quantity."""

    rows: Array
    lower: Array
    upper: Array
    l1: Array

    def l1_slopes(self, values: Array, above: Array | bool) -> Array:
        return np.where((values > 0) | ((values == 0) & above), self.l1, -self.l1)

    def resting_slopes(self, values: Array) -> tuple[Array, Array]:
        """The least and the greatest slopes at which the values would stay where they are."""
        return (
            np.where(values < self.upper, -self.l1_slopes(values, True), -np.inf),
            np.where(values > self.lower, -self.l1_slopes(values, False), np.inf),
        )

    def widened(self, x: Array, share: float) -> "Region":
        """Each row's limits move out by about this share of its terms at x, and no two alike."""
        shares = share * (1 + np.arange(1, len(self.rows) + 1) * 0.6180339887498949 % 1)
        margins = np.pad(shares * (np.abs(self.rows) @ np.abs(x)), (len(x), 0))
        return self._replace(lower=self.lower - margins, upper=self.upper + margins)


class Stop(NamedTuple):
    length: float
    quantity: int | None = None
    edge: float = 0
    imagined: Array | float = 0  # The step of the imagined point.


def by_priority(scores: Array) -> list[int]:
    """The quantities with a positive score, the highest first."""
    return [at for at in np.argsort(-scores, kind="stable").tolist() if scores[at] > 0]


class WorkingSet:
    def __init__(self, region: Region, norms: Array) -> None:
        """`norms` are positive, and choose among the variables."""
        self.region, self.size = region, len(norms)
        lightest = np.max(np.abs(region.rows) / norms, axis=1, initial=2.0**-500)
        self.norms = np.append(norms, 1 / lightest)
        self.values = np.clip(0, region.lower, region.upper)  # A row's counts only if it is held.
        self.is_held = np.arange(len(self.values)) < self.size
        self.l1_slopes = region.l1.copy()  # Of the free quantities, which may be on the kink.
        self._tolerances = np.ones(len(self.values))
        self._is_strict = False
        self.conflict = np.zeros(len(region.rows))

    @property
    def x(self) -> Array:
        x: Array = self.values[: self.size]
        return x

    def start(self, guess: Array | None) -> None:
        region, size = self.region, self.size
        if guess is not None:
            self.x[:] = np.clip(guess, region.lower[:size], region.upper[:size])
            values, terms = self.extend(self.x), self.extend_scales(np.abs(self.x))
            terms[:size] = 0
            self.is_held = (values == 0) & (region.l1 > 0)
            for limits in (region.upper, region.lower):
                is_met = np.abs(values - limits) <= 1e-11 * terms
                self.values[is_met] = limits[is_met]
                self.is_held |= is_met
            self.l1_slopes = region.l1_slopes(self.values, True)
        self.rebuild()
        self._reset_margins()

    def _reset_margins(self) -> None:
        """Any will do that have no simple relation to each other."""
        fractions = np.arange(1, len(self.values) + 1) * 0.6180339887498949 % 1
        is_fixed = self.is_held | (self.region.lower == self.region.upper)
        self._margins = np.where(is_fixed, 0, np.sqrt(1 + fractions) / self.norms)
        self._imagined = np.zeros(len(self.values))

    def extend(self, vector: Array) -> Array:
        """The variables, and then the rows that they give."""
        return np.append(vector, self.region.rows @ vector)

    def extend_scales(self, scales: Array) -> Array:
        return np.append(scales, np.abs(self.region.rows) @ scales)

    def rebuild(self) -> None:
        """Gauss-Jordan elimination. A held row that depends on earlier ones is freed."""
        held = np.flatnonzero(self.is_held[self.size :])
        rows = self.region.rows[held] * ~self.is_held[: self.size]
        work = np.hstack([rows, np.eye(len(held))])
        basics: dict[int, int] = {}
        for at, row in enumerate(work):
            entries = row[: self.size]
            # What the inverse's errors leave of the basic variables must not pass for a pivot.
            entries[:], scales = row[self.size :] @ rows, np.abs(row[self.size :]) @ np.abs(rows)
            earlier, pivots = work[list(basics)], list(basics.values())
            row -= entries[pivots] @ earlier
            scales += scales[pivots] @ np.abs(earlier[:, : self.size])
            entries[np.abs(entries) <= _NEGLIGIBLE * scales] = 0
            if not entries.any():
                self.is_held[self.size + held[at]] = False
                continue
            basics[at] = pivot = int(np.argmax(np.abs(entries) / self.norms[: self.size]))
            unit = row / row[pivot]
            after = work - np.outer(work[:, pivot], unit)
            work[:] = np.where(np.abs(after) > 8 * EPSILON * np.abs(work), after, 0)
            work[at] = unit
        kept = np.array(list(basics), int)
        self.held_rows, self.basics = held[kept], np.array(list(basics.values()), int)
        self._inverse = work[np.ix_(kept, self.size + kept)]

    def followers(self) -> Array:
        """The free variables that are not basic."""
        return np.setdiff1d(np.flatnonzero(~self.is_held[: self.size]), self.basics)

    def complete(self, changes: Array) -> Array:
        """The variables, from the entries of the held rows and of the variables that are not basic.

        `changes` has a row per quantity, and may have several columns.
        """
        vector, rows = changes[: self.size].copy(), self.region.rows[self.held_rows]
        vector[self.basics] = 0
        for _ in range(2):  # The second round removes the errors of the inverse.
            vector[self.basics] += self._inverse @ (
                changes[self.size + self.held_rows] - rows @ vector
            )
        vector[np.abs(vector) <= EPSILON * self.scales_of(vector)] = 0
        return vector

    def scales_of(self, vector: Array) -> Array:
        scales: Array = np.abs(vector)
        scales[self.basics] = np.abs(self._inverse) @ (
            np.abs(self.region.rows[self.held_rows]) @ scales
        )
        return scales

    def price(self, gradient: Array, scales: Array) -> tuple[Array, Array]:
        """Each quantity's slope along the held rows, and its scale. A row's is its multiplier."""
        rows, held = self.region.rows[self.held_rows], self.size + self.held_rows
        slopes, all_scales = np.zeros((2, len(self.values)))
        for _ in range(2):
            slopes[held] += (gradient - slopes[held] @ rows)[self.basics] @ self._inverse
        slopes[: self.size] = gradient - slopes[held] @ rows
        own = scales + np.abs(slopes[held]) @ np.abs(rows)
        all_scales[held] = own[self.basics] @ np.abs(self._inverse)
        all_scales[: self.size] = own + all_scales[held] @ np.abs(rows)
        return slopes, all_scales

    def _stretches(self, l1_slopes: Array) -> tuple[Array, Array]:
        """The edges between which the quantities have these slopes."""
        lower, upper = self.region.lower, self.region.upper
        return (
            np.where(l1_slopes > 0, np.maximum(lower, 0), lower),
            np.where(l1_slopes < 0, np.minimum(upper, 0), upper),
        )

    def l1_slopes_with(self, released: int | None, direction: Array) -> Array:
        slopes = self.l1_slopes.copy()
        if released is not None and released < self.size:
            slopes[released] = self.region.l1_slopes(self.values, direction[released] > 0)[released]
        return slopes

    def _misses(self) -> Array:
        """How far each row is from where it should be, if that is more than rounding."""
        values = self.extend(self.x)
        inside = np.clip(values, self.region.lower, self.region.upper)
        misses = values - np.where(self.is_held, self.values, inside)
        scales = (
            _SIGNIFICANT * np.abs(self.x)
            if self._is_strict
            else _USUAL_MISS * self.scales_of(self.x)
        )
        return np.where(np.abs(misses) <= self._tolerances * self.extend_scales(scales), 0, misses)

    def _excesses(self) -> Array:
        return np.where(self.is_held, 0, self._misses())

    def become_strict(self) -> bool:
        """Until now a row could be missed by the rounding of the rows that decide its variables.

        Returns whether one is missed by more than that of its own terms, which `restore` will mend.
        """
        was_strict, self._is_strict = self._is_strict, True
        if was_strict or not self._misses().any():
            return False
        # No step could meet a row whose terms are all rounding.
        norms = self.norms[: self.size]
        scales = norms @ np.abs(self.x) / norms
        scales[self.basics] = self.scales_of(self.x)[self.basics]
        self._place(np.where(np.abs(self.x) <= _USUAL_MISS * scales, 0, self.x))
        return True

    def find_stop(
        self, released: int | None, direction: Array, length: float, goal: int | None = None
    ) -> Stop:
        """The first edge within `length`. On the way to a missed row, other such are ignored."""
        rates = self.extend(direction)
        moves = ~self.is_held | (np.arange(len(rates)) == released)
        moves &= np.abs(rates) > _SIGNIFICANT * self.extend_scales(self.scales_of(direction))
        lower, upper = self._stretches(self.l1_slopes_with(released, direction))
        edges = np.where(rates > 0, upper, lower)
        if goal is not None:
            moves &= self._excesses() == 0
            moves[goal], edges[goal] = rates[goal] != 0, (lower if rates[goal] > 0 else upper)[goal]
        lengths = np.where(moves, np.maximum((edges - self.extend(self.x)) / rates, 0), np.inf)
        roundings = 2 * EPSILON * self.extend_scales(np.abs(self.x))
        leeways = np.where(moves, roundings / np.abs(rates), 0)
        reach = np.min(lengths + leeways, initial=np.inf)
        if not reach < length:
            return Stop(length)
        gaps = np.maximum(self._margins - np.sign(rates) * self._imagined, 2.0**-30 / self.norms)
        imagined = np.where(lengths <= reach, gaps / np.abs(rates), np.inf)
        at = int(np.argmin(imagined))
        return Stop(lengths[at], at, edges[at], imagined[at] * np.where(moves, rates, 0))

    def move(self, released: int | None, direction: Array, stop: Stop) -> None:
        norms = self.norms[: self.size]
        goes_nowhere = stop.length * norms @ np.abs(direction) <= _SIGNIFICANT * norms @ np.abs(
            self.x
        )
        self.l1_slopes = self.l1_slopes_with(released, direction)
        if released is not None:
            self.is_held[released] = False
        self._shift(stop.length * direction)
        if stop.quantity is not None:
            self.is_held[stop.quantity], self.values[stop.quantity] = True, stop.edge
        if (released, stop.quantity) != (None, None):
            self.rebuild()
        if goes_nowhere:
            self._imagined += stop.imagined
        else:
            self._reset_margins()

    def _shift(self, change: Array) -> Array:
        """Flags the variables that an edge stops short."""
        wanted = self.x + change
        wanted[(np.abs(wanted) <= 4 * EPSILON * self.scales_of(change)) & (change != 0)] = 0
        self._place(wanted)
        is_stopped: Array = self.x != wanted
        return is_stopped

    def _place(self, x: Array) -> None:
        lower, upper = self._stretches(self.l1_slopes)
        inside = np.clip(x, lower[: self.size], upper[: self.size])
        self.x[:] = np.where(self.is_held[: self.size], self.x, inside)

    def restore(self) -> Status:
        """Meets the rows that x misses, one after another, by the simplex method."""
        goal = None
        for _ in range(50 * len(self.values) + 500):
            self._meet_held_rows()
            excesses = self._excesses()
            if not excesses.any():
                return Status.OPTIMAL
            if goal is None or excesses[goal] == 0:
                goal = int(np.argmax(np.abs(excesses) * self.norms))
            if not self._approach(goal, math.copysign(1, excesses[goal])) and not self._excuse(
                goal
            ):
                return Status.INFEASIBLE
        return Status.ITERATION_LIMIT

    def _meet_held_rows(self) -> None:
        """Their rounding could dwarf a small variable, and is left alone."""
        rounds = 0
        while (rounds := rounds + 1) <= 3:
            drifts = np.where(self.is_held, self.extend(self.x) - self.values, 0)
            rounding = _SIGNIFICANT / 4 if self._is_strict else _USUAL_MISS / 2
            drifts[np.abs(drifts) <= rounding * self.extend_scales(np.abs(self.x))] = 0
            if not drifts.any():
                return
            is_stopped = self._shift(self.complete(-drifts))
            is_stopped &= self.region.rows[(self.is_held * self._misses())[self.size :] != 0].any(
                axis=0
            )
            if is_stopped.any():
                self.is_held[np.argmax(is_stopped)], rounds = True, 0
                self.rebuild()

    def _excuse(self, goal: int) -> bool:
        """Leaves a miss of mere rounding with the row for which it is smallest."""
        values, weights = self.extend(self.x), np.pad(np.abs(self.conflict), (self.size, 0))
        limit = np.clip(values, self.region.lower, self.region.upper)[goal]
        rounding = _EXCUSABLE * _USUAL_MISS * self.extend_scales(self.scales_of(self.x))[goal]
        if abs(values[goal] - limit) > rounding + 2 * (weights * self.is_held) @ np.abs(
            values - self.values
        ):
            return False
        coarsest = int(np.argmax(weights * self.extend_scales(np.abs(self.x))))
        self._tolerances[[goal, coarsest]] = _EXCUSABLE
        if self._excesses()[goal]:
            self.is_held[coarsest], self.is_held[goal], self.values[goal] = False, True, limit
            self.rebuild()
        return True

    def _approach(self, goal: int, sign: float) -> bool:
        """False if no step makes the row's miss smaller, and then `conflict` shows why."""
        row = self.region.rows[goal - self.size]
        slopes, scales = self.price(sign * row, np.abs(row))
        slopes[np.abs(slopes) <= _SIGNIFICANT * scales] = 0
        is_open = np.where(
            slopes < 0, self.values < self.region.upper, self.values > self.region.lower
        )
        for released in by_priority(is_open * np.abs(slopes) / self.norms):
            changes = np.zeros(len(slopes))
            changes[released] = -np.sign(slopes[released])
            direction = self.complete(changes)
            stop = self.find_stop(released, direction, math.inf, goal)
            if stop.quantity is not None:
                self.move(released, direction, stop)
                return True
        slopes[goal] = -sign
        self.conflict = slopes[self.size :]
        return False
