"""Finding labels among others, which may be held in another type."""

import datetime
import decimal
import numbers
from collections.abc import Hashable
from itertools import count, repeat
from typing import Any

import numpy as np

from .._base._types import Array
from .._base._warnings import warn

_INEXACT = (float, np.floating)
_TIMELESS = {str, bytes, int, float, bool, tuple}


def positions_in(known: Array, wanted: Array) -> Array:
    """Where each wanted label is among the known ones, or -1."""
    if known.dtype.kind == wanted.dtype.kind in "mM":
        unit = np.promote_types(known.dtype, wanted.dtype)
        known, wanted = known.astype(unit), wanted.astype(unit)
    if known.dtype.kind == wanted.dtype.kind in "iufmMU" and len(known) > 0:
        order = np.argsort(known, kind="stable")
        nearest = order[np.minimum(np.searchsorted(known, wanted, sorter=order), len(known) - 1)]
        found = np.where(known[nearest] == wanted, nearest, -1)
    else:
        found = _look_up(as_hashables(known), as_hashables(wanted))
    if known.dtype != wanted.dtype and (is_lost := found < 0).any() and _are_numbers(known, wanted):
        found[is_lost] = _look_up(_as_printed(known), _as_printed(wanted[is_lost]))
    return found


def _look_up(known: list[Hashable], wanted: list[Hashable]) -> Array:
    positions = dict(zip(known, count()))
    return np.fromiter(map(positions.get, wanted, repeat(-1)), np.intp, len(wanted))


def _are_numbers(*labels: Array) -> bool:
    return all(
        len(some) > 0 and some.dtype.kind in "fO" and kind_of(some[0]) == "numbers"
        for some in labels
    )


def _as_printed(labels: Array) -> list[Hashable]:
    """0.1 is one label in float32, in float64 and as a decimal, though the three values differ."""
    return [
        decimal.Decimal(str(label)) if isinstance(label, _INEXACT) else label for label in labels
    ]


def as_hashables(labels: Array) -> list[Hashable]:
    """Equal labels become equal and hash alike, whatever their type or unit was."""
    if labels.dtype.kind not in "mMO":
        return list(labels.tolist())
    if labels.dtype.kind == "O" and set(map(type, plain := labels.tolist())) <= _TIMELESS:
        return list(plain)
    return [_as_hashable(label) for label in labels]


def _as_hashable(label: Any) -> Hashable:
    if isinstance(label, datetime.date) and getattr(label, "tzinfo", None) is not None:
        label = label.astimezone(datetime.UTC).replace(tzinfo=None)  # type: ignore[attr-defined]
    if hasattr(label, "to_numpy"):  # pandas' times have nanoseconds, which their bases lack.
        label = label.to_numpy()
    elif isinstance(label, datetime.date | datetime.timedelta):
        label = np.datetime64(label) if isinstance(label, datetime.date) else np.timedelta64(label)
    if isinstance(label, np.datetime64 | np.timedelta64):
        coarse = label.astype(f"{label.dtype.kind}8[us]")
        label = coarse if coarse == label else label
    hashable: Hashable = label
    return hashable


_KINDS: dict[str, Any] = {
    "text": str,
    "bytes": bytes,
    "times": datetime.date | np.datetime64,
    "durations": datetime.timedelta | np.timedelta64,
    "numbers": numbers.Number | np.bool_,
}


def kind_of(label: Any) -> str:
    """Labels of different kinds are never equal."""
    if isinstance(label, tuple):
        # Within a tuple nothing is converted, so a date differs even from its own midnight.
        parts = (_kind_within_tuple(part) for part in label)
        return f"tuples of ({', '.join(parts)})"
    if hasattr(label, "freqstr") and not isinstance(label, datetime.date):
        return f"periods of {label.freqstr}"
    return next(
        (name for name, kind in _KINDS.items() if isinstance(label, kind)), type(label).__name__
    )


def _kind_within_tuple(part: Any) -> str:
    if isinstance(part, datetime.datetime):
        return "naive times" if part.tzinfo is None else "zoned times"
    return "dates" if isinstance(part, datetime.date) else kind_of(part)


def check_same_kind(known: Any, new: Any, name: str, where: str) -> None:
    """`known` is one of the labels that are `where`, and `new` one of the argument `name`."""
    if kind_of(known) != kind_of(new):
        raise ValueError(
            f"{name} holds {_describe(new)}, but {where} holds {_describe(known)}; labels must be "
            "of one kind, so convert them"
        )


def _describe(label: Any) -> str:
    shown = label.item() if isinstance(label, np.number | np.character) else label
    return f"{kind_of(label)}, such as {shown!r}"


def check_same_zoning(known: bool | None, new: bool | None, name: str, where: str) -> None:
    """Each says whether some times had a zone, or is None if that is not known."""
    if known is not None and new is not None and known != new:
        zoned, naive = (where, name) if known else (name, where)
        warn(
            f"the times of {zoned} have a zone, but those of {naive} have none, and are read as "
            "UTC; give both a zone, or neither",
            UserWarning,
        )
