"""The row indexes of pandas arguments. Rows are paired by position, so these must agree."""

import sys
import zlib
from typing import Any, NamedTuple

from .._base._extras import if_imported
from .._base._warnings import warn


class RowIndex(NamedTuple):
    """What `check_indexes` needs of an argument, without its data."""

    index: Any  # None after storage, which keeps only the fingerprint.
    length: int
    stored_fingerprint: int | None = None
    is_prepared: bool = False  # Whether it came from an earlier call, and so cannot be converted.
    only_warns: bool = False  # For what used to pass in silence, so that programs keep running.

    def fingerprint(self) -> int:
        if self.stored_fingerprint is not None:
            return self.stored_fingerprint
        hashes = sys.modules["pandas"].util.hash_pandas_object(self.index).to_numpy()
        return zlib.crc32(hashes.astype("<u8").data)

    def agrees_with(self, other: "RowIndex") -> bool:
        if self.length != other.length:
            return True  # That has a plainer message elsewhere.
        if self.index is None or other.index is None:
            return self.fingerprint() == other.fingerprint()
        return self.index is other.index or bool(self.index.equals(other.index))


def index_of(value: object) -> RowIndex | None:
    pandas = if_imported("pandas")
    if pandas is not None and isinstance(value, pandas.Series | pandas.DataFrame):
        return RowIndex(index := value.index, len(index))
    return value if isinstance(value, RowIndex) else getattr(value, "_row_index", None)


def keep_index(*values: object, only_warns: bool = False) -> RowIndex | None:
    """The first index among the arguments of a prepared object, to check later calls against."""
    found = next(filter(None, map(index_of, values)), None)
    if found is None:
        return None
    only_warns = only_warns or found.only_warns
    return RowIndex(found.index, found.length, found.stored_fingerprint, True, only_warns)


def store_index(rows: RowIndex | None) -> tuple[int, int] | None:
    return None if rows is None else (rows.length, rows.fingerprint())


def restore_index(stored: tuple[int, int] | None) -> RowIndex | None:
    """Equal indexes of other types may differ in their fingerprints, so this one only warns."""
    if stored is None:
        return None
    length, fingerprint = stored
    return RowIndex(None, length, fingerprint, is_prepared=True, only_warns=True)


def check_indexes(**arguments: object) -> None:
    """Refuse pandas arguments that would pair differently by index than by position."""
    found = [(name, rows) for name, value in arguments.items() if (rows := index_of(value))]
    if len(found) < 2:
        return
    found.sort(key=lambda pair: pair[1].only_warns)  # So that a warning hides no refusal.
    for name, rows in found[1:]:
        first_name, first = found[0]
        if rows.agrees_with(first):
            continue
        message = f"{name} and {first_name} have different pandas indexes; "
        if rows.is_prepared and first.is_prepared:
            message += "prepare them from rows in one order, or from their to_numpy()"
        else:
            convertible = first_name if rows.is_prepared else name
            message += (
                f"align them, or pass the to_numpy() of {convertible} to pair rows by position"
            )
        if not rows.only_warns:
            raise ValueError(message)
        warn(message, UserWarning)
