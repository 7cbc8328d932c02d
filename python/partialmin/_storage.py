"""The format of pickles: a dict of named fields, with a version."""

import zlib
from typing import Any

import numpy as np

FORMAT = 1


def pack(**fields: Any) -> dict[str, Any]:
    return {"format": FORMAT, **fields}


def unpack(state: Any, owner: type, *names: str) -> tuple[Any, ...]:
    version = state.get("format") if isinstance(state, dict) else None
    if version != FORMAT:
        raise ValueError(
            f"this {owner.__name__} was stored in format {version!r}, but this version of "
            f"partialmin reads format {FORMAT}; upgrade partialmin"
        )
    if missing := [name for name in names if name not in state]:
        raise ValueError(f"this stored {owner.__name__} is damaged: it has no {missing[0]!r}")
    return tuple(state[name] for name in names)


def pack_checked(**fields: Any) -> dict[str, Any]:
    """For a state that later answers are built on, where damage would otherwise go unseen."""
    return pack(**fields, checksum=_checksum(fields))


def unpack_checked(state: Any, owner: type, *names: str) -> tuple[Any, ...]:
    """`names` must be all that was packed."""
    *values, checksum = unpack(state, owner, *names, "checksum")
    if _checksum(dict(zip(names, values, strict=True))) != checksum:
        raise ValueError(f"this stored {owner.__name__} is damaged: its checksum does not match")
    return tuple(values)


def _checksum(fields: dict[str, Any]) -> int:
    """Covers the numbers. Labels and names have no one form in bytes."""
    checksum = 0
    for _, value in sorted(fields.items()):
        if isinstance(value, np.ndarray | int | float):
            array = np.asarray(value)
            if array.dtype.kind in "bif":
                data = array.astype("<f8" if array.dtype.kind == "f" else "<i8").tobytes()
                checksum = zlib.crc32(data, checksum)
    return checksum
