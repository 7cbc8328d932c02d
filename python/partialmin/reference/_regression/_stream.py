"""Grouped NNLS on rows that come and go. The functions at the end mirror the extension's."""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Unpack

import numpy as np

from ..._base._backend import Declined
from ..._base._exchange import Intercepts, Refusal, StreamState
from ..._base._types import EPSILON, Array
from ..._inputs._options import Options
from ..._inputs._outputs import deliver
from ..._results._solutions import GroupedSolution, NoisySolution, StreamSolution, Tick
from .._nnls._least_squares import nnls_noisy
from . import _double_double as wide
from ._scatter import ADDED, REMOVED, Scatter

_WINDOW_SHRINKAGE, _MANUAL_SHRINKAGE, _MOST_TURNOVER, _FADED_WEIGHT = 1e3, 1e7, 4e6, 1e-60


@dataclass
class _Group:
    mean: Array
    rows: int = 0
    weighted_rows: int = 0
    last_tick: int = 0
    weight: Array = field(default_factory=lambda: np.zeros(2))
    turnover: float = 0.0  # The weight that has moved the mean, and so left its rounding there.

    def empty(self) -> None:
        self.mean, self.weight = np.zeros_like(self.mean), np.zeros(2)
        self.weighted_rows, self.turnover = 0, 0.0


class Stream:
    def __init__(self, window: int, decay: float, options: Options) -> None:
        self.window, self.decay, self.options = window, decay, options
        self.width = len(options["lower"]) + 1
        self.horizon = math.log(_FADED_WEIGHT) / math.log(decay) if decay < 1 else math.inf
        self.scatter = Scatter(self.width)
        self.groups: dict[int, _Group] = {}  # Under decay, the least recent comes first.
        self.held: deque[tuple[int, Array, float]] = deque()
        self.now = 0
        self.start = np.zeros(self.width - 1)
        self.epsilons = np.full(self.width - 1, EPSILON)  # The coarsest that each column has had.
        self.has_spoiled_mean = False

    @property
    def forgets(self) -> bool:
        return self.window > 0 or self.decay < 1

    def note_precision(self, z: Array) -> None:
        self.epsilons = np.maximum(self.epsilons, float(np.finfo(z.dtype).eps))

    def group(self, key: int) -> _Group:
        return self.groups.setdefault(key, _Group(np.zeros((2, self.width)), last_tick=self.now))

    def weight_of(self, group: _Group) -> float:
        return float(group.weight[0] * self.decay ** (self.now - group.last_tick))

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

    def add(self, key: int, row: Array, weight: float) -> None:
        group = self.group(key)
        if self.decay < 1:
            self.age(key)
        group.rows += 1
        self.weigh_in(group, row, weight)
        if self.window > 0:
            self.held.append((key, row.copy(), weight))
        if len(self.held) > self.window:
            accurate = self.remove(*self.held.popleft())
            if not accurate or self.scatter.has_shrunk_by(_WINDOW_SHRINKAGE):
                self.sum_window_anew()

    def age(self, key: int) -> None:
        self.scatter.decay(self.decay)
        self.now += 1
        group = self.groups[key] = self.groups.pop(key)
        group.weight = wide.widen(self.weight_of(group))
        group.turnover, group.last_tick = 0.0, self.now
        while self.now - self.groups[oldest := next(iter(self.groups))].last_tick > self.horizon:
            del self.groups[oldest]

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
        if not self.forgets:
            self.clear_residue()
        root = self.scatter.root(self.epsilons)
        if self.window > 0 and max(root.kept_shrinkage, root.lost_shrinkage) > _WINDOW_SHRINKAGE:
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
        counts, moments = state.counts.reshape(-1, 3), state.moments.reshape(-1, 3 + 2 * width)
        for at in np.argsort(-counts[:, 2]):
            (rows, weighted, age), numbers = counts[at].tolist(), moments[at].copy()
            self.groups[int(state.keys[at])] = _Group(
                numbers[3:].reshape(2, width), rows, weighted, -age, numbers[:2], numbers[2]
            )
        for key, row in zip(
            state.row_keys.tolist(), state.rows.reshape(-1, width + 1), strict=True
        ):
            self.held.append((key, row[:-1].copy(), float(row[-1])))
        self.start, self.has_spoiled_mean = state.start.copy(), state.has_spoiled_mean
        self.epsilons[:] = state.epsilons


def _each_row(z: Array, p: Array, keys: Array, weights: Array) -> Iterator[Any]:
    rows = np.column_stack([z, p]).astype(float)
    return zip(keys.tolist(), rows, weights.astype(float).tolist(), strict=True)


def stream_create(
    features: int, window: int, decay: float, state: StreamState | None, **options: Unpack[Options]
) -> Stream:
    stream = Stream(window, decay, options)
    if state is not None:
        stream.restore(state)
    return stream


def stream_keys(handle: Stream) -> Array:
    return np.array(sorted(handle.groups), np.int64)


def stream_store(handle: Stream) -> StreamState:
    groups = [group for _, group in sorted(handle.groups.items())]
    sides = zip(handle.scatter.sums, handle.scatter.rounding, strict=True)
    # Like the extension, this keeps the lower triangles.
    lower = np.tri(handle.width, dtype=bool)
    scatter = [[*np.where(lower, sums, sums.mT).ravel(), *rounding] for sums, rounding in sides]
    counts = [(group.rows, group.weighted_rows, handle.now - group.last_tick) for group in groups]
    return StreamState(
        np.ravel(scatter),
        stream_keys(handle),
        np.array(counts, np.int64).ravel(),
        np.ravel([[*group.weight, group.turnover, *group.mean.ravel()] for group in groups]),
        np.array([key for key, _, _ in handle.held], np.int64),
        np.ravel([[*row, weight] for _, row, weight in handle.held]),
        handle.start.copy(),
        handle.epsilons.copy(),
        handle.has_spoiled_mean,
    )


@np.errstate(under="ignore")
def stream_add(handle: Stream, z: Array, p: Array, keys: Array, weights: Array) -> None:
    if len(z) > 0:
        handle.note_precision(z)
    for row in _each_row(z, p, keys, weights):
        handle.add(*row)


@np.errstate(under="ignore")
def stream_remove(
    handle: Stream, z: Array, p: Array, keys: Array, weights: Array
) -> Refusal | None:
    if refusal := handle.check_removal(keys, weights.astype(float)):
        return refusal
    for row in _each_row(z, p, keys, weights):
        handle.has_spoiled_mean |= not handle.remove(*row)
    if not handle.groups:
        handle.scatter.clear()
        handle.has_spoiled_mean = False
    return None


@np.errstate(all="ignore")
def stream_update(
    handle: Stream, z: Array, p: float, key: int, weight: float | None, out: Array | None
) -> Tick:
    handle.note_precision(z)
    handle.add(key, np.append(z, p).astype(float), 1.0 if weight is None else weight)
    found, is_accurate = handle.solve()
    coef = found.slopes.x
    if is_finite := bool(np.isfinite(coef).all()):
        handle.start, coef = coef.copy(), deliver(coef, out, coef.dtype)
    return Tick(coef, not is_finite, found.slopes.status, is_accurate)


@np.errstate(under="ignore")
def stream_merge(handle: Stream, other: Stream) -> None:
    handle.scatter.merge(other.scatter)
    handle.epsilons = np.maximum(handle.epsilons, other.epsilons)
    handle.has_spoiled_mean |= other.has_spoiled_mean
    for key, theirs in sorted(other.groups.items()):
        group = handle.group(key)
        group.rows += theirs.rows
        group.weighted_rows += theirs.weighted_rows
        group.turnover += theirs.turnover
        if theirs.weight[0] > 0:
            handle.absorb(group, theirs.mean, theirs.weight)


@np.errstate(all="ignore")
def stream_solve(handle: Stream) -> StreamSolution | Declined:
    found, is_accurate = handle.solve()
    groups = [group for _, group in sorted(handle.groups.items())]
    means = np.reshape([group.mean[0] for group in groups], (-1, handle.width))
    values = means @ np.append(-found.slopes.x, 1)
    if not (np.isfinite(found.slopes.x).all() and np.isfinite(values).all()):
        return Declined.OUT_OF_RANGE
    weights = np.array([handle.weight_of(group) for group in groups])
    intercepts = Intercepts(values, stream_keys(handle), weights)
    n_rows = sum(group.rows for group in groups)
    singletons = sum(int(group.weighted_rows == 1) for group in groups)
    fit = GroupedSolution(found.slopes, found.unidentified, intercepts, n_rows, singletons)
    return StreamSolution(fit, is_accurate)
