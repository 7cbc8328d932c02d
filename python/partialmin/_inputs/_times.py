"""Times and durations of every library, as numbers. Dates and durations count nanoseconds."""

import datetime
import functools
import math
import re
import struct
from collections.abc import Callable
from fractions import Fraction
from typing import Any, Literal, TypeAlias

import numpy as np

from .._base._exchange import Times
from .._base._scalars import as_number
from .._base._types import Array, ArrayLike
from . import _frames
from ._arrays import as_array, refuse
from ._labels import is_missing

TimeKind: TypeAlias = Literal["numbers", "naive times", "zoned times", "durations"]
_Counted: TypeAlias = tuple[TimeKind, int] | None

_SECOND = 10**9
_NANOSECONDS = {"W": 604_800 * _SECOND, "D": 86_400 * _SECOND, "h": 3600 * _SECOND}
_NANOSECONDS |= {"m": 60 * _SECOND, "s": _SECOND, "ms": 10**6, "us": 1000, "ns": 1}
_SPELLINGS = {
    "W": "w week weeks",
    "D": "d day days",
    "h": "H hr hour hours",
    "m": "T min minute minutes",
    "s": "S sec second seconds",
    "ms": "millisecond milliseconds",
    "us": "µs microsecond microseconds",
    "ns": "nanosecond nanoseconds",
}
_UNITS = {
    word: _NANOSECONDS[unit] for unit, more in _SPELLINGS.items() for word in [unit, *more.split()]
}
_EPOCH = datetime.datetime(1970, 1, 1)
_ZONED_EPOCH = _EPOCH.replace(tzinfo=datetime.UTC)
_INT64 = range(-(2**63), 2**63)
_unpack_int64 = struct.Struct("q").unpack  # Several times as quick as a view of a NumPy scalar.


def read_duration(value: Any, name: str) -> tuple[float, bool]:
    """Its length, which is exact if it is an integer, and whether that counts nanoseconds."""
    length: float | None
    if isinstance(value, str):
        length = _parse_duration(value, name)
    elif isinstance(value, np.timedelta64 | datetime.timedelta):
        found = count_nanoseconds(value, name)
        length = None if found is None else found[1]
    else:
        length = _length_of_offset(value, name) if hasattr(value, "freqstr") else None
    is_dated = length is not None
    if length is None:
        if isinstance(value, np.timedelta64) or not isinstance(
            value, int | float | np.number | np.ndarray
        ):
            raise TypeError(f"{name} must be a duration such as '30D', or a number, got {value!r}")
        rounded = as_number(value, name)
        length = int(value) if isinstance(value, int | np.integer) else rounded
    if not 0 < length <= 1e100:
        raise ValueError(f"{name} must be above 0 and at most 1e100, got {value!r}")
    return (length if isinstance(length, int) and length in _INT64 else float(length)), is_dated


def _parse_duration(text: str, name: str) -> float:
    number = r"\d+(?:\.\d+)?"
    terms = re.findall(rf"({number})?\s*([^\W\d]+)", text)
    is_whole = re.fullmatch(rf"\s*(?:[^\W\d]+|(?:{number}\s*[^\W\d]+\s*)+)", text)
    if not is_whole or any(word not in _UNITS for _, word in terms):
        raise ValueError(
            f"{name} must be a duration such as '30D' or '1h30min', in W, D, h, min, s, ms, us or "
            f"ns, got {text!r}; months and years have no fixed length"
        )
    return round(sum(Fraction(count or 1) * _UNITS[word] for count, word in terms))


def _length_of_offset(offset: Any, name: str) -> float:
    """One of pandas' offsets, such as `Hour(3)`."""
    try:
        return int(offset.nanos)
    except (ValueError, AttributeError):
        raise ValueError(f"{name} must be a duration of fixed length, got {offset!r}") from None


def count_nanoseconds(value: Any, name: str) -> _Counted:
    """For one time or duration. None if it is anything else, or missing."""
    return _counter_of(type(value))(value, name)  # type: ignore[arg-type]


@functools.cache
def _counter_of(kind: type) -> Callable[[Any, str], _Counted]:
    if issubclass(kind, np.datetime64 | np.timedelta64):
        return _count_numpy
    if not issubclass(kind, datetime.date | datetime.timedelta) or kind.__name__ == "NaTType":
        return lambda value, name: None
    # pandas has nanoseconds, which its bases lack.
    return _count_pandas if hasattr(kind, "asm8") else _count_python


def _kind_of(value: datetime.date | datetime.timedelta) -> TimeKind:
    if isinstance(value, datetime.timedelta):
        return "durations"
    return "naive times" if getattr(value, "tzinfo", None) is None else "zoned times"


def _count_numpy(value: Any, name: str) -> _Counted:
    count, unit = _unpack_int64(value)[0], nanoseconds_per_unit(value.dtype)
    if count == _INT64.start:
        return None
    if unit is None:
        times = _read_numpy_times(np.array([value]), name)
        count, unit = int(times.numbers[0]), times.unit
    return "naive times" if type(value) is np.datetime64 else "durations", count * unit


def _count_pandas(value: Any, name: str) -> _Counted:
    try:
        return _kind_of(value), value.value
    except OverflowError:
        return _kind_of(value), _unpack_int64(value.asm8)[0] * _NANOSECONDS[value.unit]


def _count_python(value: Any, name: str) -> _Counted:
    kind = _kind_of(value)
    if isinstance(value, datetime.datetime):
        value = value - (_ZONED_EPOCH if kind == "zoned times" else _EPOCH)
    elif isinstance(value, datetime.date):
        value = value - _EPOCH.date()
    return kind, (value.days * 86_400 + value.seconds) * _SECOND + value.microseconds * 1000


def read_times(value: ArrayLike, name: str) -> tuple[TimeKind, Times]:
    """The numbers have no axis if the value is one time."""
    if getattr(value, "nlevels", 1) > 1:
        raise ValueError(f"{name} is a MultiIndex; pass the get_level_values() of its times")
    series = _frames.as_frame(_frames.series_if_pandas_array(value), name)
    is_zoned = False
    if series is not None:
        if not _frames.is_series(series):
            raise ValueError(f"{name} must be 1-D, got a data frame; pass one of its columns")
        if series.null_count() > 0:
            _refuse_missing(series.is_null().to_numpy(), name)
        values = np.asarray(series.to_numpy())
        is_zoned = len(values) > 0 and getattr(series.item(0), "tzinfo", None) is not None
    elif isinstance(value, list | tuple) and not set(map(type, value)) <= {int, float}:
        values = np.fromiter(value, object, len(value))  # NumPy would merge their kinds.
    else:
        values = as_array(value, name)
    if values.dtype == object:
        return _read_objects(values, name)
    if values.dtype.kind not in "mM":
        return "numbers", _read_numbers(values, name)
    _refuse_missing(np.isnat(values), name)
    kind: TimeKind = "zoned times" if is_zoned else "naive times"
    return "durations" if values.dtype.kind == "m" else kind, _read_numpy_times(values, name)


def _read_numbers(values: Array, name: str) -> Times:
    if values.dtype.kind not in "iuf":
        advice = "; parse text first, as pandas.to_datetime does" * (values.dtype.kind in "SUT")
        raise TypeError(f"{name} must hold times, durations or numbers, got {values.dtype}{advice}")
    if values.dtype.kind != "f":
        refuse(np.atleast_1d(values >= 2**63), np.atleast_1d(values), name, "fit in int64")
        return Times(np.require(values, np.int64, "A"), 1)
    _refuse_missing(np.isnan(values), name)
    listed = np.atleast_1d(values)
    refuse(np.abs(listed) > np.float64(1e100), listed, name, "lie within ±1e100")
    return Times(np.require(values, float, "A"), 1)


@functools.cache
def nanoseconds_per_unit(dtype: np.dtype[Any]) -> int | None:
    """None unless that is always the same whole number."""
    unit, multiple = np.datetime_data(dtype)
    return _NANOSECONDS[unit] * multiple if unit in _NANOSECONDS else None


def _read_numpy_times(values: Array, name: str) -> Times:
    unit = nanoseconds_per_unit(values.dtype)
    if unit is None:
        is_calendar = np.datetime_data(values.dtype)[0] in ("Y", "M")
        if values.dtype.kind == "m" and np.datetime_data(values.dtype)[0] in ("Y", "M", "generic"):
            raise ValueError(f"{name} must have a unit of fixed length, got {values.dtype}")
        given, unit = values, _NANOSECONDS["D" if is_calendar else "ns"]
        values = given.astype(f"{given.dtype.kind}8[{'D' if is_calendar else 'ns'}]")
        if (values != given).any():
            raise ValueError(f"{name} has digits below a nanosecond; count in numbers instead")
    native = np.require(values, values.dtype.newbyteorder("="), "A")
    return Times(native.view(np.int64), unit)


def _read_objects(values: Array, name: str) -> tuple[TimeKind, Times]:
    entries = values.ravel().tolist()
    counted = [count_nanoseconds(entry, name) for entry in entries]
    found = [pair for pair in counted if pair is not None]
    if len(found) < len(entries):
        _refuse_missing(np.array([is_missing(entry) for entry in entries]), name)
        for entry, pair in zip(entries, counted, strict=True):
            is_number = isinstance(entry, int | float | np.number) and not isinstance(entry, bool)
            if pair is None and not is_number:
                advice = "; parse text first, as pandas.to_datetime does" * isinstance(entry, str)
                raise TypeError(
                    f"{name} must hold times, durations or numbers, got {entry!r}{advice}"
                )
    kinds = sorted({"numbers" if pair is None else pair[0] for pair in counted})
    if len(kinds) > 1:
        raise TypeError(f"{name} must be of one kind, but holds {' and '.join(kinds)}")
    if not found:
        if any(isinstance(entry, int) and entry not in _INT64 for entry in entries):
            raise ValueError(f"{name} must fit in int64, or be a float")
        return "numbers", _read_numbers(np.array(entries).reshape(values.shape), name)
    # A coarser unit reaches beyond the years 1678 to 2262.
    unit = math.gcd(_SECOND, *(count for _, count in found))
    counts = [count // unit for _, count in found]
    if not all(count in _INT64 for count in counts):
        raise ValueError(f"{name} has nanoseconds beside times that are too far apart for them")
    return found[0][0], Times(np.array(counts, np.int64).reshape(values.shape), unit)


def _refuse_missing(missing: Array, name: str) -> None:
    if missing.any():
        where = f" in row {np.argmax(missing)}" if missing.size > 1 else ""
        raise ValueError(f"{name} is missing (NaT, NaN or null){where}; every row needs a time")
