"""The format of pickles: a dict of named fields, with a version and a checksum."""

import zlib
from typing import Any

import numpy as np

FORMAT = 1


def pack(**fields: Any) -> dict[str, Any]:
    return {"format": FORMAT, "checksum": _checksum(fields, 0), **fields}


def unpack(state: Any, owner: type, *names: str) -> tuple[Any, ...]:
    damaged = f"this stored {owner.__name__} is damaged"
    if not isinstance(state, dict) or "format" not in state:
        raise ValueError(f"{damaged}: it has no format")
    if not isinstance(version := state["format"], int) or version != FORMAT:
        raise ValueError(
            f"this {owner.__name__} was stored in format {version!r}, but this version of "
            f"partialmin reads format {FORMAT}; upgrade partialmin"
        )
    if missing := [name for name in (*names, "checksum") if name not in state]:
        raise ValueError(f"{damaged}: it has no {missing[0]!r}")
    fields = {name: value for name, value in state.items() if name not in ("format", "checksum")}
    if not isinstance(state["checksum"], int) or _checksum(fields, 0) != state["checksum"]:
        raise ValueError(f"{damaged}: its checksum does not match")
    return tuple(state[name] for name in names)


def _checksum(value: Any, running: int) -> int:
    """The same on any machine. Objects such as dates have no one form, and are only counted."""
    if isinstance(value, dict):
        value = sorted(value.items(), key=lambda item: str(item[0]))
    elif isinstance(value, np.ndarray) and value.dtype.kind in "OT":
        value = value.ravel().tolist()
    if isinstance(value, list | tuple):
        for entry in value:
            running = _checksum(entry, running)
        return zlib.crc32(b"%d;" % len(value), running)
    if isinstance(value, int) and not isinstance(value, bool):
        value = f"{int(value)}"
    if isinstance(value, str):
        return zlib.crc32(value.encode(errors="surrogatepass") + b";", running)
    if isinstance(value, np.ndarray | np.number | np.bool_ | float | bool):
        array = np.asarray(value)
        if array.dtype.kind in "biufSUmM" and not (array.dtype.kind == "f" and array.itemsize > 8):
            array = np.require(array, array.dtype.newbyteorder("<"), "C")
            running = zlib.crc32(f"{array.dtype.str}{array.shape}".encode(), running)
            return zlib.crc32(array.reshape(-1).view(np.uint8).data, running)
    return zlib.crc32(b"-" if value is None else b"?", running)
