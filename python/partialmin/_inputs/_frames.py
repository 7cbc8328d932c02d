"""Data frames and series of any library, read and rebuilt through Narwhals."""

import math
import sys
from collections.abc import Hashable
from typing import Any

import numpy as np

from .._base._types import Array
from . import _plain_frames

_NEVER_FRAMES = (np.ndarray, np.generic, list, tuple, range, int, float, str, type(None))
_NOT_REAL = (np.flexible, np.complexfloating, np.datetime64, np.timedelta64)  # Yet they convert.


def as_frame(value: object, name: str) -> Any:
    """`value` as a Narwhals data frame or series, or None if it is neither."""
    if isinstance(value, _NEVER_FRAMES):
        return None
    import narwhals.stable.v2 as nw  # It takes longer to import than all of partialmin.

    frame = nw.from_native(as_chunked(value), pass_through=True, allow_series=True)
    if isinstance(frame, nw.LazyFrame):
        step = "compute" if frame.implementation.is_dask() else "collect"
        raise TypeError(f"{name} is a lazy frame; {step} it first")
    return frame if isinstance(frame, nw.DataFrame | nw.Series) else None


def as_chunked(value: Any) -> Any:
    """Narwhals reads Arrow's data only in chunks. NumPy would lose its names, order and zone."""
    arrow = sys.modules.get("pyarrow")
    if arrow is not None and isinstance(value, arrow.Array):
        return arrow.chunked_array([value])
    if arrow is not None and isinstance(value, arrow.RecordBatch):
        return arrow.Table.from_batches([value])
    return value


def series_if_pandas_array(value: Any) -> Any:
    """NumPy would read an index or an extension array as objects, and lose its nulls and zone."""
    pandas = sys.modules.get("pandas")
    if pandas is not None and isinstance(
        value, pandas.Index | pandas.api.extensions.ExtensionArray
    ):
        return pandas.Series(value, copy=False)
    return value


def is_series(frame: Any) -> bool:
    return len(frame.shape) == 1


def column_names(value: Any) -> tuple[Hashable, ...] | None:
    if (names := _plain_frames.names(value)) is not None:
        return names
    frame = as_frame(value, "the data")
    return None if frame is None or is_series(frame) else tuple(frame.columns)


def to_numbers(frame: Any, name: str) -> Array:
    """The values, with nulls as NaN. A frame is float32 if all its columns are."""
    import narwhals.stable.v2 as nw

    if is_series(frame):
        return _series_to_numbers(frame, name)
    dtypes = set(frame.schema.dtypes())
    if dtypes in ({nw.Float64()}, {nw.Float32()}):
        values: Array = frame.to_numpy()  # Often a view.
        if values.dtype.kind == "f":
            return values
    values = np.empty(frame.shape, np.float32 if dtypes == {nw.Float32()} else float, order="F")
    for position, column in enumerate(frame.iter_columns()):
        values[:, position] = _series_to_numbers(column, f"column {column.name!r} of {name}")
    return values


def objects_to_numbers(objects: Array, name: str, *, may_be_null: bool = True) -> Array | None:
    """Such as decimals, or booleans beside a null. None if an entry is no real number."""
    nulls = (type(None), type(getattr(sys.modules.get("pandas"), "NA", None))) * may_be_null
    kinds = set(map(type, objects.flat)).difference(nulls)
    is_real = (hasattr(kind, "__float__") and not issubclass(kind, _NOT_REAL) for kind in kinds)
    if not all(is_real):
        return None
    entries = (math.nan if isinstance(entry, nulls) else entry for entry in objects.flat)
    try:
        return np.fromiter(entries, float, objects.size).reshape(objects.shape)
    except OverflowError:
        raise ValueError(f"{name} holds an integer beyond the range of floats") from None


def _series_to_numbers(series: Any, name: str) -> Array:
    import narwhals.stable.v2 as nw

    if series.dtype in (nw.Unknown, nw.Object):
        dense = np.asarray(series.to_native())
        if dense.dtype == object and (numbers := objects_to_numbers(dense, name)) is not None:
            return numbers
        if dense.dtype.kind in "biuf":
            return dense
    if not (series.dtype.is_numeric() or series.dtype == nw.Boolean or len(series) == 0):
        raise TypeError(f"{name} must hold real numbers, got {series.dtype}; convert or drop it")
    values: Array = series.to_numpy()
    return values if values.dtype.kind in "biuf" else series.cast(nw.Float64).to_numpy()


def like(template: object, values: Array) -> Any:
    """`values` as the kind of frame or series that `template` is, with its names and index."""
    if (plain := _plain_frames.like(template, values)) is not None:
        return plain
    frame = as_frame(template, "the data")
    if frame is None or as_chunked(template) is not template:
        return values
    import narwhals.stable.v2 as nw

    if frame.implementation.is_pandas_like():
        return _plain_frames.like_pandas(frame.to_native(), values, nw.get_native_namespace(frame))
    if is_series(frame):
        return nw.new_series(frame.name, values, backend=frame.implementation).to_native()
    columns = dict(zip(frame.columns, values.T, strict=True))
    return nw.from_dict(columns, backend=frame.implementation).to_native()


def frame_kind(value: Any) -> str | None:
    """The library of a frame or series, as Narwhals names it."""
    if (library := _plain_frames.library_of(value)) is not None:
        return library
    frame = as_frame(value, "the data")
    return None if frame is None else str(frame.implementation.value)


def frame_of(columns: dict[str, Array], kind: str | None) -> Any:
    """A frame of the library that `frame_kind` named. Without one, the columns as they are."""
    if kind is None:
        return columns
    import narwhals.stable.v2 as nw

    backend: Any = kind
    return nw.from_dict(columns, backend=backend).to_native()
