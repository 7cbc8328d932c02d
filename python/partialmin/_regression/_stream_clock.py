"""The rules for the times of a stream's rows."""

from fractions import Fraction
from typing import Any

import numpy as np

from .._base._exchange import Times
from .._base._types import Array
from .._inputs._times import TimeKind, count_nanoseconds, read_times
from ._stream_settings import Memory


def spell_plainly(time: Any, kind: TimeKind | None) -> int | None:
    """In nanoseconds, if it is one time of the kind that a stream with dates has had."""
    counted = count_nanoseconds(time, "time")
    return counted[1] if counted is not None and counted[0] == kind else None


def read_row_times(
    time: Any, count: int, memory: Memory, known: TimeKind | None, newest: Array | None
) -> tuple[TimeKind | None, Times | None]:
    """For so many rows, which follow a stream's `newest` time. Also gives its kind after them."""
    if not (memory.span or memory.halflife):
        if time is not None:
            raise ValueError("time needs a stream with span= or halflife=; this one has neither")
        return known, None
    if time is None:
        raise ValueError(
            f"a stream with {memory.describe()} needs the time of each row; pass time="
        )
    kind, times = read_times(time, "time")
    if times.numbers.shape not in ((), (count,)):
        raise ValueError(
            f"time must be one time, or have one entry per row ({count}), "
            f"got shape {times.numbers.shape}"
        )
    times.numbers = np.broadcast_to(times.numbers, count)
    if count == 0:
        return known, times
    _check_kind(kind, known, memory)
    _check_order(times, kind, newest)
    return kind, times


def _check_kind(kind: TimeKind, known: TimeKind | None, memory: Memory) -> None:
    if memory.is_dated == (kind == "numbers"):
        fitting = "a number" if memory.is_dated else "a duration such as '30D'"
        raise TypeError(
            f"time holds {kind}, which a stream with {memory.describe()} cannot use; "
            f"convert the times, or make the stream with {fitting}"
        )
    if known not in (None, kind):
        has_dates = "durations" not in (known, kind)
        advice = "give them all a zone, or none" if has_dates else "convert them"
        raise TypeError(f"time holds {kind}, but the stream has had {known}; {advice}")


def _check_order(times: Times, kind: TimeKind, newest: Array | None) -> None:
    def exactly(row: int) -> Fraction:
        return Fraction(times.numbers[row].item()) * times.unit

    if newest is not None and exactly(0) < (last := Fraction(newest[0]) + Fraction(newest[1])):
        raise ValueError(
            f"time may not go back, but {_show(exactly(0), kind)} is before the stream's newest, "
            f"{_show(last, kind)}"
        )
    if (goes_back := times.numbers[1:] < times.numbers[:-1]).any():
        row = int(np.argmax(goes_back)) + 1
        raise ValueError(
            f"time may not go back, but time[{row}] = {_show(exactly(row), kind)} follows "
            f"{_show(exactly(row - 1), kind)}; sort the rows by time"
        )


def _show(time: Fraction, kind: TimeKind) -> str:
    if kind == "numbers":
        return str(int(time) if time.denominator == 1 and abs(time) < 2**63 else float(time))
    seconds, nanoseconds = divmod(int(time), 10**9)
    if kind == "durations":
        return f"{int(time)} ns" if nanoseconds else f"{seconds} s"
    fraction = f".{nanoseconds:09}".rstrip("0.")
    return f"{np.datetime64(seconds, 's')}{fraction}{' UTC' * (kind == 'zoned times')}"
