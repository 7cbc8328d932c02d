"""Grouped NNLS on rows that come and go. Times are fractions, and so exact."""

import math
from collections import deque
from dataclasses import dataclass, field
from fractions import Fraction

import numpy as np

from ..._base._exchange import Refusal, StreamState
from ..._base._types import EPSILON, Array
from ..._inputs._options import Options
from ..._results._solutions import NoisySolution
from .._nnls._least_squares import nnls_noisy
from . import _double_double as wide
from ._scatter import ADDED, REMOVED, Scatter

_WINDOW_SHRINKAGE, _MANUAL_SHRINKAGE, _MOST_TURNOVER = 1e3, 1e7, 4e6


@dataclass
class _Group:
    mean: Array
    rows: int = 0
    weighted_rows: int = 0
    last_time: Fraction = Fraction(0)
    weight: Array = field(default_factory=lambda: np.zeros(2))
    turnover: float = 0.0  # The weight that has moved the mean, and so left its rounding there.

    def empty(self) -> None:
        self.mean, self.weight = np.zeros_like(self.mean), np.zeros(2)
        self.weighted_rows, self.turnover = 0, 0.0


class Stream:
    def __init__(
        self, window: int, decay: float, span: float, halflife: float, options: Options
    ) -> None:
        self.window, self.decay, self.span, self.halflife = window, decay, span, halflife
        self.options = options
        self.width = len(options["lower"]) + 1
        # The age at which a group has faded, or 0 if weights do not fade.
        self.horizon = (
            math.log(1e-60) / math.log(decay) if decay < 1 else -math.log2(1e-300) * halflife
        )
        self.scatter = Scatter(self.width)
        self.groups: dict[int, _Group] = {}  # Where weights fade, the least recent comes first.
        self.held: deque[tuple[int, Array, float]] = deque()
        self.held_times: deque[Fraction] = deque()  # Only a span has them.
        self.now = Fraction(0)  # Under decay, it counts the rows.
        self.start = np.zeros(self.width - 1)
        self.epsilons = np.full(self.width - 1, EPSILON)  # The coarsest that each column has had.
        self.has_spoiled_mean = False

    @property
    def keeps_rows(self) -> bool:
        return self.window > 0 or self.span > 0

    def note_precision(self, z: Array) -> None:
        self.epsilons = np.maximum(self.epsilons, float(np.finfo(z.dtype).eps))

    def group(self, key: int) -> _Group:
        since = self.now if self.horizon else Fraction(0)
        return self.groups.setdefault(key, _Group(np.zeros((2, self.width)), last_time=since))

    def fading_since(self, time: Fraction) -> float:
        elapsed = float(self.now - time)
        return float(0.5 ** (elapsed / self.halflife) if self.halflife else self.decay**elapsed)

    def weight_of(self, group: _Group) -> float:
        return float(group.weight[0] * self.fading_since(group.last_time))

    def absorb(self, group: _Group, point: Array, weight: Array) -> None:
        before, group.weight = group.weight[0], wide.add(group.weight, weight)
        lighter, heavier = sorted([before, weight[0]])
        share = lighter / group.weight[0]
        group.turnover += lighter + EPSILON * group.weight[0]
        deviation = (point - group.mean).sum(axis=0)
        # Starting from the heavier side keeps the lighter one's digits, should the other leave.
        origin, rate = (point, -share) if weight[0] > before else (group.mean, share)
        group.mean = wide.add(origin, wide.widen(rate * deviation))
        self.scatter.add(ADDED, deviation, point[0], math.sqrt(heavier * share))

    def weigh_in(self, group: _Group, row: Array, weight: float) -> None:
        if weight > 0:
            group.weighted_rows += 1
            self.scatter.add_raw_squares(row, weight)
            self.absorb(group, wide.widen(row), wide.widen(weight))

    def add(self, key: int, row: Array, weight: float, time: Fraction | None) -> None:
        if self.horizon > 0:
            self.pass_time(self.now + 1 if time is None else time)
            self.age(key)
        group = self.group(key)
        group.rows += 1
        self.weigh_in(group, row, weight)
        if not self.keeps_rows:
            return
        self.held.append((key, row.copy(), weight))
        accurate = True
        for _ in range(len(self.held) - self.window if time is None else self.expire(time)):
            accurate &= self.remove(*self.held.popleft())
        if not accurate or self.scatter.has_shrunk_by(_WINDOW_SHRINKAGE):
            self.sum_window_anew()

    def expire(self, time: Fraction) -> int:
        """Moves a span on to the time of a new row, and says how many rows have left it."""
        self.now, start = time, time - Fraction(self.span)
        if max(abs(start), abs(time)) < 2**53:
            start = Fraction(float(start))  # As the caller's own arithmetic rounds it.
        self.held_times.append(time)
        while (oldest := self.held_times[0]) <= start and oldest < time:
            self.held_times.popleft()
        return len(self.held) - len(self.held_times)

    def pass_time(self, time: Fraction) -> None:
        before, self.now = self.now, time
        if self.decay < 1:
            self.scatter.decay(self.decay)
        elif time > before:
            self.scatter.decay(self.fading_since(before) if time - before <= self.horizon else 0.0)
        while self.groups:
            oldest = next(iter(self.groups))
            if time - self.groups[oldest].last_time <= self.horizon:
                break
            del self.groups[oldest]

    def age(self, key: int) -> None:
        group = self.group(key)
        self.groups[key] = self.groups.pop(key)
        group.weight = wide.widen(self.weight_of(group))
        group.turnover, group.last_time = 0.0, self.now

    def remove(self, key: int, row: Array, weight: float) -> bool:
        """False if the group's mean has lost its accuracy."""
        group = self.groups[key]
        self.scatter.add_raw_squares(row, -weight)
        group.rows -= 1
        group.weighted_rows -= weight > 0
        if group.rows == 0:
            del self.groups[key]
        if group.weighted_rows <= 0:
            group.empty()
        if group.weighted_rows == 0 or weight == 0:
            return True
        before, group.weight = group.weight[0], wide.add(group.weight, wide.widen(-weight))
        after = group.weight[0]
        if not after > EPSILON**2 * before:
            group.weight = wide.widen(EPSILON**2 * before)
            return False
        group.turnover += min(weight, after)
        deviation = (row - group.mean[0]) - group.mean[1]
        group.mean = wide.add(group.mean, wide.widen(-weight / after * deviation))
        self.scatter.add(REMOVED, deviation, row, math.sqrt(weight * (before / after)))
        return bool(group.turnover <= _MOST_TURNOVER * after)

    def sum_window_anew(self) -> None:
        self.scatter.clear()
        for group in self.groups.values():
            group.empty()
        for key, row, weight in self.held:
            self.weigh_in(self.groups[key], row, weight)

    def check_removal(self, keys: Array, weights: Array) -> Refusal | None:
        for key in np.unique(keys).tolist():
            group, leaving = self.groups.get(key), weights[keys == key]
            if group is None or len(leaving) > group.rows:
                return Refusal.UNKNOWN_GROUP
            weighted = group.weighted_rows - np.count_nonzero(leaving)
            left = math.fsum([*group.weight, *-leaving])
            slack = 1e-6 * group.weight[0] + 1e-15 * group.turnover
            possible = 0 <= weighted <= group.rows - len(leaving) and left >= -slack
            if not possible or (weighted == 0 and left > slack):
                return Refusal.WRONG_WEIGHT
        return None

    def clear_residue(self) -> None:
        """Groups of one row have no scatter, so what removals have left of it is rounding."""
        groups = self.groups.values()
        if not self.scatter.has_shrunk_by(2) or any(group.rows > 1 for group in groups):
            return
        squares = sum(group.weight[0] * group.mean[0, -1] ** 2 for group in groups)
        if self.scatter.squares(ADDED)[-1] > _MANUAL_SHRINKAGE**2 * squares:
            self.has_spoiled_mean = True
        self.scatter.clear()
        for group in self.groups.values():
            self.scatter.add_raw_squares(group.mean[0], group.weight[0])

    def solve(self) -> tuple[NoisySolution, bool]:
        """Also says whether the solution is accurate."""
        if not (self.keeps_rows or self.horizon):
            self.clear_residue()
        root = self.scatter.root(self.epsilons)
        if self.keeps_rows and max(root.kept_shrinkage, root.lost_shrinkage) > _WINDOW_SHRINKAGE:
            self.sum_window_anew()
            root = self.scatter.root(self.epsilons)
        shrunk = root.kept_shrinkage > _MANUAL_SHRINKAGE
        shrunk = shrunk or self.scatter.has_shrunk_by(_MANUAL_SHRINKAGE)
        found = nnls_noisy(root.rows[:, :-1], root.rows[:, -1], root.noise[:-1], **self.options)
        return found, not (shrunk or self.has_spoiled_mean)

    def restore(self, state: StreamState) -> None:
        scatter, width = state.scatter.reshape(2, -1, self.width), self.width
        self.scatter.sums = scatter[:, :-1].reshape(2, 2, width, width).copy()
        self.scatter.rounding = scatter[:, -1].copy()
        counts, moments = state.counts.reshape(-1, 2), state.moments.reshape(-1, 3 + 2 * width)
        self.now, *times = (
            Fraction(high) + Fraction(low) for high, low in state.times.reshape(-1, 2)
        )
        self.held_times.extend(times[len(counts) :])
        for at in sorted(range(len(counts)), key=times.__getitem__):
            (rows, weighted), numbers = counts[at].tolist(), moments[at].copy()
            self.groups[int(state.keys[at])] = _Group(
                numbers[3:].reshape(2, width), rows, weighted, times[at], numbers[:2], numbers[2]
            )
        for key, row in zip(
            state.row_keys.tolist(), state.rows.reshape(-1, width + 1), strict=True
        ):
            self.held.append((key, row[:-1].copy(), float(row[-1])))
        self.start, self.has_spoiled_mean = state.start.copy(), state.has_spoiled_mean
        self.epsilons[:] = state.epsilons
