"""The stream in compiled code. The C API checks every value."""

from typing import Any

import numpy as np
from numba import types
from numba.core.errors import TypingError
from numba.extending import overload

from ..._inputs._times import nanoseconds_per_unit
from ._calling import c_function, implements, output
from ._handles import DatedStreamType, StreamType
from ._parameters import NULL, OUT, Datum, Handle, Input, Integer, Integers, Reals, Times, is_absent

_STREAM, _TIME = Handle("stream", kind=StreamType), Times("time", optional=True)
_TICK = (Input("z"), Datum("p"), Integer("group"), Datum("weights", optional=True, otherwise=1.0))
_BLOCK = (Input("z"), Reals("p"), Integers("group"), Reals("weights", optional=True))
_RULE = (
    "group must be below 2**63 in compiled code, as Groups(labels).codes is, and a time must fit "
    "in int64, as the nanoseconds of the years 1678 to 2261 do and NaT does not"
)

_add = c_function("pm_stream_add_at", _STREAM, *_BLOCK, _TIME, NULL, refusal=_RULE)
_remove = c_function("pm_stream_remove", _STREAM, *_BLOCK, NULL, refusal=_RULE)
_update = c_function("pm_stream_update_at", _STREAM, *_TICK, _TIME, OUT, NULL, refusal=_RULE)
_replay = c_function("pm_stream_replay", _STREAM, *_BLOCK, _TIME, OUT, NULL, refusal=_RULE)


@implements((StreamType, "add"))
def add(stream: Any, z: Any, p: Any, group: Any, weights: Any = None, time: Any = None) -> None:
    keys, has_wrapped = _as_keys(group)
    times, is_unfit = _as_times(stream, time)
    _add((stream, np.atleast_2d(z), p, keys, weights, times, None), has_wrapped or is_unfit)


@implements((StreamType, "remove"))
def remove(stream: Any, z: Any, p: Any, group: Any, weights: Any = None) -> None:
    keys, has_wrapped = _as_keys(group)
    _remove((stream, np.atleast_2d(z), p, keys, weights, None), has_wrapped)


@implements((StreamType, "update"))
def update(
    stream: Any,
    z: Any,
    p: float,
    group: int,
    weights: Any = None,
    out: Any = None,
    time: Any = None,
) -> Any:
    coef = output(out, stream.n_features, np.float64)
    key, has_wrapped = _as_keys(group)
    times, is_unfit = _as_times(stream, time)
    _update((stream, z, p, key, weights, times, coef, None), has_wrapped or is_unfit)
    return coef


@implements((StreamType, "replay"))
def replay(
    stream: Any, Z: Any, p: Any, groups: Any, weights: Any = None, out: Any = None, time: Any = None
) -> Any:
    coefs = output(out, (len(Z), stream.n_features), np.float64)
    keys, has_wrapped = _as_keys(groups)
    times, is_unfit = _as_times(stream, time)
    _replay((stream, Z, p, keys, weights, times, coefs, None), has_wrapped or is_unfit)
    return coefs


def _as_keys(group: Any) -> Any:
    """Labels in a type that C takes, and whether one was too large for it."""
    raise NotImplementedError("only compiled code calls this")


@overload(_as_keys, strict=False)
def _choose_as_keys(group: Any) -> Any:
    if group == types.uint64:
        return lambda group: (group, np.int64(group) < 0)
    dtype = group.dtype if isinstance(group, types.Array) else None
    if not isinstance(dtype, types.Integer) or dtype in (types.int32, types.int64):
        return lambda group: (group, False)
    is_unsigned = not dtype.signed

    def convert(group: Any) -> Any:
        keys = group.astype(np.int64)
        return keys, is_unsigned and keys.size > 0 and keys.min() < 0

    return convert


def _as_times(stream: Any, time: Any) -> Any:
    """The same for times. Dates become nanoseconds."""
    raise NotImplementedError("only compiled code calls this")


@overload(_as_times, strict=False)
def _choose_as_times(stream: Any, time: Any) -> Any:
    if is_absent(time):
        return lambda stream, time: (None, False)
    is_array = isinstance(time, types.Array)
    dtype = time.dtype if is_array else time
    if not isinstance(stream, DatedStreamType):
        return lambda stream, time: _as_keys(time)
    is_date = isinstance(dtype, types.NPDatetime)
    unit = nanoseconds_per_unit(np.dtype(f"M8[{dtype.unit}]")) if is_date and dtype.unit else None
    if unit is None:
        raise TypingError(
            "time must be datetime64, in weeks to nanoseconds, for a stream with a duration in "
            f"compiled code, got {time}"
        )
    most = (2**63 - 1) // unit

    def convert_one(stream: Any, time: Any) -> Any:
        count = np.int64(time)
        return count * unit, not -most <= count <= most

    def convert_all(stream: Any, time: Any) -> Any:
        counts = np.ascontiguousarray(time).view(np.int64)
        return counts * unit, counts.size > 0 and (counts.min() < -most or counts.max() > most)

    return convert_all if is_array else convert_one
