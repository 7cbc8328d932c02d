"""pandas and Polars objects of ordinary numbers, which need no Narwhals.

Going through that costs hundreds of small solves. Each function gives None for anything else.
"""

import sys
from collections.abc import Hashable
from typing import Any

import numpy as np

from .._base._types import Array

_POLARS_NUMBERS = {
    name: np.dtype(name.lower())
    for name in (
        "Float64",
        "Float32",
        "Int64",
        "Int32",
        "Int16",
        "Int8",
        "UInt32",
        "UInt16",
        "UInt8",
    )
}
_ALL_SINGLE = {np.dtype(np.float32)}
_SMALL = 2000  # Entries that take microseconds to gather, should they be of several types.


def library_of(value: object) -> str | None:
    """The name of pandas or Polars, for that library's own series and frames."""
    kind = type(value)
    if kind.__name__ not in ("Series", "DataFrame"):
        return None
    name = kind.__module__.partition(".")[0]
    is_own = name in ("pandas", "polars") and kind is getattr(sys.modules[name], kind.__name__)
    return name if is_own else None


def _is_series(value: object) -> bool:
    return type(value).__name__ == "Series"


def names(value: Any) -> tuple[Hashable, ...] | None:
    """Of a frame's columns, if they are distinct."""
    if (library := library_of(value)) is None or _is_series(value):
        return None
    if library == "polars":
        return tuple(value.columns)
    return tuple(value.columns.tolist()) if value.columns.is_unique else None


def _small_block(frame: Any) -> Array | None:
    """The one array that holds a pandas frame's numbers. Asking for its `dtypes` is slower."""
    rows, columns = frame.shape
    if columns < 2 or rows * columns > _SMALL or not frame.columns.is_unique:
        return None
    values: Array = frame.to_numpy()  # pandas lends its own memory only for reading.
    return values if not values.flags.writeable and values.dtype.kind in "biuf" else None


def dtypes(value: Any) -> list[Any] | None:
    """NumPy's type for each column."""
    if (library := library_of(value)) is None:
        return None
    if library == "polars":
        given = [value.dtype] if _is_series(value) else value.dtypes
        found = [_POLARS_NUMBERS.get(type(dtype).__name__) for dtype in given]
    elif _is_series(value):
        found = [value.dtype]
    elif (block := _small_block(value)) is not None:
        return [block.dtype] * block.shape[1]
    else:
        found = value.dtypes.values.tolist() if value.columns.is_unique else []
    are_numbers = (isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in set(found))
    return found if found and all(are_numbers) else None


def numbers(value: Any) -> Array | None:
    """The values, with nulls as NaN. A frame is float32 if all its columns are, or else float64."""
    is_pandas_frame = library_of(value) == "pandas" and not _is_series(value)
    if is_pandas_frame and (block := _small_block(value)) is not None:
        return np.asarray(block, np.float32 if block.dtype == np.float32 else np.float64)
    if (found := dtypes(value)) is None:
        return None
    if _is_series(value):
        return np.asarray(value.to_numpy())
    dtype = np.float32 if set(found) == _ALL_SINGLE else np.float64
    is_mixed_pandas = is_pandas_frame and len(set(found)) > 1
    return np.asarray(value.to_numpy(dtype) if is_mixed_pandas else value.to_numpy(), dtype)


def is_gathered(values: Array, frame: Any) -> bool:
    """Whether `numbers` had to copy the frame's columns, so that nobody else holds `values`."""
    if values.ndim != 2 or not values.flags.writeable or dtypes(frame) is None:
        return False
    # Polars lends its memory only for reading.
    return library_of(frame) == "polars" or not np.may_share_memory(values, frame.iloc[:, 0].values)


def like_pandas(template: Any, values: Array, library: Any) -> Any:
    """For pandas, or a library with its interface."""
    if template.ndim == 1:
        return library.Series(values, index=template.index, name=template.name, copy=False)
    return library.DataFrame(values, index=template.index, columns=template.columns, copy=False)


def like(template: Any, values: Array) -> Any:
    """`values` with the names and index of `template`, and without a copy."""
    library, kind = library_of(template), type(template)
    if library == "pandas":
        return like_pandas(template, values, sys.modules["pandas"])
    if library is None:
        return None
    if _is_series(template):
        return kind(template.name, values)
    return kind(dict(zip(template.columns, values.T, strict=True)))
