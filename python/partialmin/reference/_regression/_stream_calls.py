"""The extension's functions of streams."""

import copy
from collections.abc import Iterable, Iterator
from fractions import Fraction
from typing import Any, Unpack

import numpy as np

from ..._base._backend import Declined
from ..._base._exchange import Intercepts, Refusal, StreamState, Tally, Times
from ..._base._types import Array
from ..._inputs._options import Options
from ..._inputs._outputs import deliver
from ..._results._solutions import GroupedSolution, Replay, StreamSolution, Tick
from ..._results._status import Status
from ._stream import Stream


def _each_time(times: Times | None, count: int) -> list[Any]:
    if times is None:
        return [None] * count
    return [Fraction(number) * times.unit for number in times.numbers.tolist()]


def _in_parts(times: Iterable[Fraction]) -> Array:
    return np.ravel([(float(time), float(time - Fraction(float(time)))) for time in times])


def _each_row(z: Array, p: Array, keys: Array, weights: Array) -> Iterator[Any]:
    rows = np.column_stack([z, p]).astype(float)
    return zip(keys.tolist(), rows, weights.astype(float).tolist(), strict=True)


def stream_create(
    features: int,
    window: int,
    decay: float,
    span: float,
    halflife: float,
    state: StreamState | None,
    **options: Unpack[Options],
) -> Stream:
    stream = Stream(window, decay, span, halflife, options)
    if state is not None:
        stream.restore(state)
    return stream


def stream_keys(handle: Stream) -> Array:
    return np.array(sorted(handle.groups), np.int64)


def stream_newest_time(handle: Stream) -> Array | None:
    return _in_parts([handle.now]) if handle.groups and (handle.span or handle.halflife) else None


def stream_store(handle: Stream) -> StreamState:
    groups = [group for _, group in sorted(handle.groups.items())]
    sides = zip(handle.scatter.sums, handle.scatter.rounding, strict=True)
    # Like the extension, this keeps the lower triangles.
    lower = np.tri(handle.width, dtype=bool)
    scatter = [[*np.where(lower, sums, sums.mT).ravel(), *rounding] for sums, rounding in sides]
    counts = [(group.rows, group.weighted_rows) for group in groups]
    return StreamState(
        np.ravel(scatter),
        stream_keys(handle),
        np.array(counts, np.int64).ravel(),
        np.ravel([[*group.weight, group.turnover, *group.mean.ravel()] for group in groups]),
        np.array([key for key, _, _ in handle.held], np.int64),
        np.ravel([[*row, weight] for _, row, weight in handle.held]),
        _in_parts([handle.now, *(group.last_time for group in groups), *handle.held_times]),
        handle.start.copy(),
        handle.epsilons.copy(),
        handle.has_spoiled_mean,
    )


@np.errstate(under="ignore")
def stream_add(
    handle: Stream, z: Array, p: Array, keys: Array, weights: Array, times: Times | None
) -> None:
    if len(z) > 0:
        handle.note_precision(z)
    for (key, row, weight), time in zip(
        _each_row(z, p, keys, weights), _each_time(times, len(z)), strict=True
    ):
        handle.add(key, row, weight, time)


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
def _solve_slopes(handle: Stream, out: Array | None) -> Tick:
    found, is_accurate = handle.solve()
    coef, status = found.slopes.x, found.slopes.status
    if is_finite := bool(np.isfinite(coef).all()):
        handle.start = coef.copy()
    if is_answer := is_finite or status is Status.INFEASIBLE:
        coef = deliver(coef, out, coef.dtype)
    return Tick(coef, not is_answer, status, found.slopes.multipliers, is_accurate)


def stream_update(
    handle: Stream,
    z: Array,
    p: float,
    key: int,
    weight: float | None,
    time: Times | None,
    out: Array | None,
) -> Tick:
    weights = np.array([1.0 if weight is None else weight])
    stream_add(handle, z[None], np.array([p]), np.array([key]), weights, time)
    return _solve_slopes(handle, out)


@np.errstate(all="ignore")
def stream_replay(
    handle: Stream,
    z: Array,
    p: Array,
    keys: Array,
    weights: Array,
    times: Times | None,
    out: Array | None,
) -> Replay:
    draft, ticks = copy.deepcopy(handle), []  # So that Ctrl-C leaves the stream as it was.
    coefs: Array = np.full(z.shape, np.nan)
    if len(z) > 0:
        draft.note_precision(z)
    rows = zip(_each_row(z, p, keys, weights), _each_time(times, len(z)), coefs, strict=True)
    for (key, row, weight), time, coef in rows:
        draft.add(key, row, weight, time)
        ticks.append(_solve_slopes(draft, coef))
    vars(handle).update(vars(draft))
    coefs = deliver(coefs, out, coefs.dtype)

    def tally(faults: list[bool]) -> Tally:
        return Tally(sum(faults), faults.index(True) if any(faults) else 0)

    overflowed = tally([tick.has_overflowed for tick in ticks])
    inaccurate = tally([not (tick.is_accurate or tick.has_overflowed) for tick in ticks])
    unconverged = tally([bool(tick.status) and not tick.has_overflowed for tick in ticks])
    if not unconverged.count:
        return Replay(coefs, overflowed, inaccurate, unconverged, Status.OPTIMAL, np.zeros(0))
    first = ticks[unconverged.first]
    return Replay(coefs, overflowed, inaccurate, unconverged, first.status, first.multipliers)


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
    is_finite = np.isfinite(found.slopes.x).all() and np.isfinite(values).all()
    if not (is_finite or found.slopes.status is Status.INFEASIBLE):
        return Declined.OUT_OF_RANGE
    weights = np.array([handle.weight_of(group) for group in groups])
    intercepts = Intercepts(values, stream_keys(handle), weights)
    n_rows = sum(group.rows for group in groups)
    singletons = sum(int(group.weighted_rows == 1) for group in groups)
    fit = GroupedSolution(found.slopes, found.unidentified, intercepts, n_rows, singletons)
    return StreamSolution(fit, is_accurate)
