"""The format of pickles: a dict of named fields, with a format number and a checksum."""

import zlib
from collections.abc import Callable
from typing import Any, ClassVar, NoReturn, TypeAlias

import numpy as np

Fields: TypeAlias = dict[str, Any]


class Stored:
    """Pickles as its `_store`, and opens whatever an earlier release stored.

    To change a type's fields, append to its `_migrations` a function that updates the last format's
    fields in place. That raises its format number by one.
    """

    __slots__ = ()

    _migrations: ClassVar[tuple[Callable[[Fields], None], ...]] = ()

    @classmethod
    def _format(cls) -> int:
        return len(cls._migrations) + 1

    def _store(self) -> Fields:
        raise NotImplementedError

    def _restore(self, fields: Fields) -> None:
        raise NotImplementedError

    def __getstate__(self) -> Fields:
        return pack(format=self._format(), **self._store())

    def __setstate__(self, state: Any) -> None:
        name = type(self).__name__
        if not isinstance(state, dict) or "format" not in state:
            refuse_damaged(name, "it has no format")
        fields = _StoredFields(name, state)
        number, checksum = fields.pop("format"), fields.pop("checksum", None)
        if not isinstance(number, int) or not 1 <= number <= self._format():
            raise ValueError(
                f"this {name} was stored in format {number!r}, but this version of partialmin "
                f"reads it up to format {self._format()}; upgrade partialmin"
            )
        if not isinstance(checksum, int) or _checksum(fields, 0) != checksum:
            refuse_damaged(name, "its checksum does not match")
        for migrate in self._migrations[number - 1 :]:
            migrate(fields)
        self._restore(fields)


def refuse_damaged(type_name: str, fault: str) -> NoReturn:
    raise ValueError(f"this stored {type_name} is damaged: {fault}")


class _StoredFields(Fields):
    def __init__(self, type_name: str, fields: Fields) -> None:
        super().__init__(fields)
        self._type_name = type_name

    def __missing__(self, field: str) -> NoReturn:
        refuse_damaged(self._type_name, f"it has no {field!r}")


def pack(*, format: int = 1, **fields: Any) -> Fields:
    return {"format": format, "checksum": _checksum(fields, 0), **fields}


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
