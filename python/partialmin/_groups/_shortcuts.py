"""Labels that the extension can sort into groups without a Python object for each row.

Each function gives None where it does not apply, or where a label is at fault. `read_labels` then
does all the work, and names the fault.
"""

import sys
from typing import Any, NamedTuple

import numpy as np

from .._base._backend import Declined, extension
from .._base._exchange import Partition
from .._base._extras import if_imported
from .._base._types import Array, ArrayLike
from .._inputs._frames import as_chunked
from .._inputs._labels import SortKeys, read_labels, text_array
from .._inputs._plain_frames import library_of

# Fewer rows do not repay the passes that `keys_by_copies` adds.
_LEAST_ROWS = 512


class TextGroups(NamedTuple):
    partition: Partition
    labels: Array


def _underlying(labels: Any) -> Any:
    """The NumPy or Arrow data behind a pandas object. Anything else stays as it is."""
    pandas = if_imported("pandas")
    if pandas is None or getattr(labels, "nlevels", 1) > 1:
        return labels
    array = labels.array if isinstance(labels, pandas.Series | pandas.Index) else labels
    if isinstance(array, pandas.arrays.ArrowExtensionArray):
        return array.__arrow_array__()
    if isinstance(array, pandas.arrays.PeriodArray):
        return array
    return np.asarray(array) if isinstance(array, pandas.arrays.NumpyExtensionArray) else labels


def _as_arrow_chunks(labels: Any) -> Any:
    arrow, column = if_imported("pyarrow"), as_chunked(labels)
    return column if arrow is not None and isinstance(column, arrow.ChunkedArray) else None


def _is_polars(labels: Any, *types: str) -> bool:
    return library_of(labels) == "polars" and type(getattr(labels, "dtype", None)).__name__ in types


def _is_vector(labels: Any, kinds: str) -> bool:
    return type(labels) is np.ndarray and labels.ndim == 1 and labels.dtype.kind in kinds


def factorize_text(labels: ArrayLike) -> TextGroups | None:
    data = _underlying(labels)
    if _is_vector(data, "O"):
        partition = extension.factorize_strings(data)
        if isinstance(partition, Declined):
            return None
        return TextGroups(partition, data[partition.first_rows])
    column = data if _is_polars(data, "String") else _as_arrow_chunks(data)
    if not hasattr(column, "__arrow_c_stream__"):
        return None
    # Old versions of Polars have no default for the schema.
    found = extension.factorize_arrow(column.__arrow_c_stream__(None))
    if isinstance(found, Declined):
        return None
    # In the type that the plain reader gives them.
    distinct = text_array(found.labels) if library_of(data) else np.array(found.labels, object)
    return TextGroups(found.partition, distinct)


def _codes_of(data: Any) -> Array | None:
    """The integers that a column holds in place of its labels, if it does and has no null."""
    if type(data).__name__ == "PeriodArray":
        return np.asarray(data.asi8)
    if _is_polars(data, "Categorical", "Enum") and data.null_count() == 0:
        return np.asarray(data.to_physical(), np.int64)
    column = _as_arrow_chunks(data)
    if column is None or column.null_count > 0 or len(column) == 0:
        return None
    types = sys.modules["pyarrow"].types
    if types.is_dictionary(column.type):
        codes = [chunk.indices for chunk in column.unify_dictionaries().chunks]
    elif types.is_date(column.type):
        codes = [chunk.view(f"int{column.type.bit_width}") for chunk in column.chunks]
    else:
        return None
    return np.concatenate(codes, dtype=np.int64, casting="unsafe")


def _gather_copies(data: Any) -> Partition | Declined:
    """A partition in which the rows of a group have one label."""
    if type(data) is list and len(data) >= _LEAST_ROWS:
        return extension.factorize_strings(np.fromiter(data, object, len(data)))
    if _is_vector(data, "OSU") and len(data) >= _LEAST_ROWS:
        return extension.gather_copies(data)
    if (codes := _codes_of(data)) is not None and len(codes) >= _LEAST_ROWS:
        return extension.factorize(codes)
    return Declined.WRONG_FORM


def take_labels(labels: Any, rows: Array) -> Any:
    if type(labels) is list:
        return [labels[row] for row in rows.tolist()]
    return labels.take(rows) if hasattr(labels, "take") else labels[rows]


def keys_by_copies(labels: ArrayLike, name: str) -> SortKeys | None:
    """As `read_labels`, which is shown only one row of each set of copies."""
    try:
        if isinstance(copies := _gather_copies(_underlying(labels)), Declined):
            return None
        # Of equal labels, such as 1 and 1.0, the first must stay first.
        order = np.argsort(copies.first_rows)
        read = read_labels(take_labels(labels, copies.first_rows[order]), name)
    except (TypeError, ValueError, NotImplementedError):
        return None
    _, firsts, ranks = np.unique(read.keys, return_index=True, return_inverse=True)
    keys = np.empty(len(order), np.int32)
    keys[order] = ranks
    return SortKeys(keys.take(copies.codes), read.labels_at(firsts), True, read.is_zoned)
