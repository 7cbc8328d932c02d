"""The rows that a stream is given."""

from typing import Any, NamedTuple

import numpy as np

from .._base._types import Array, ArrayLike, Names
from .._groups._groups import Groups, as_groups, check_covers
from .._groups._tables import PreparedBlock
from .._inputs import _frames, _plain_frames
from .._inputs._arrays import as_floats, as_numbers, as_vector, check_finite, check_weights, refuse
from .._inputs._columns import column_epsilons
from .._inputs._indexes import check_indexes, index_of
from .._inputs._labels import as_label_array
from .._inputs._names import match_names


class Rows(NamedTuple):
    z: Array
    p: Array
    weights: Array
    labels: Array  # The distinct ones.
    codes: Array
    is_zoned: bool | None
    names: Names
    epsilons: Array
    has_one_label: bool  # Whether `group` was a label, and not a collection of them.


def read_rows(
    z: ArrayLike,
    p: ArrayLike,
    group: ArrayLike,
    weights: ArrayLike,
    time: ArrayLike,
    features: int,
    known: Names,
    name: str = "z",
) -> Rows:
    """One row or a block, with its columns in the order of the `known` names.

    `name` is what the caller calls `z`. Of `time`, only the index is checked here.
    """
    values, names = as_floats(z, name, (0, 1, 2)), _frames.column_names(z)
    if values.ndim == 2 or (features == 1 and values.ndim == 1 and np.ndim(p) == 1):
        check_indexes(**{name: z}, p=p, group=group, weights=weights, time=time)
        block = values if values.ndim == 2 else values[:, None]
    else:
        block, names = values.reshape(1, -1), _names_in_index(z)
    if block.shape[1] != features:
        raise ValueError(
            f"{name} must have shape ({features},) or (n, {features}), got shape {values.shape}"
        )
    epsilons = np.broadcast_to(column_epsilons(z, features), features)
    if names is not None and known is not None and names != known:
        order = match_names(known, names, name)
        block, epsilons, names = block[:, order], epsilons[order], known

    count = len(block)
    p = as_vector(np.atleast_1d(as_numbers(p, "p")), "p", count, f"row of {name}")
    weights = as_numbers(1.0 if weights is None else weights, "weights")
    if weights.ndim == 0:
        weights = np.broadcast_to(weights, count)
    weights = as_vector(weights, "weights", count, f"row of {name}")
    shown = block[0] if values.ndim == 1 and count == 1 else block
    for array, argument in ((shown, name), (p, "p")):
        check_finite(array, argument, names)
        refuse(np.abs(array) > np.float64(1e100), array, argument, "lie within ±1e100", names)
    check_weights(weights, "weights")
    refuse(weights > np.float64(1e50), weights, "weights", "be at most 1e50")

    # A tuple beside several rows has a label for each, and beside one row is a composite label.
    is_composite = isinstance(group, tuple) and count == 1 and len(group) > 1
    is_table = isinstance(group, Groups | PreparedBlock | tuple) or hasattr(group, "collect")
    if has_one_label := is_composite or (not is_table and np.ndim(group) == 0):
        groups = as_groups(as_label_array([group]))
        labels, codes = groups.labels[:count], np.zeros(count, np.intp)
    else:
        groups = as_groups(group)
        check_covers(groups, count, name)
        used = groups.sizes > 0
        labels, codes = groups.labels[used], (np.cumsum(used) - 1)[groups.codes]
    is_zoned = groups._is_zoned if count and labels.dtype.kind in "MO" else None
    return Rows(block, p, weights, labels, codes, is_zoned, names or known, epsilons, has_one_label)


class SeriesReader:
    """Takes the values from the rows of a frame, which share their index and so its check."""

    __slots__ = ("_index",)

    def __init__(self) -> None:
        self._index: Any = None  # The last one that had the stream's names in their order.

    def values_of(self, row: Any, known: Names) -> Any:
        """Anything but such a row is returned as it is."""
        library = _plain_frames.library_of(row) if type(row).__name__ == "Series" else None
        if library != "pandas":
            values = _plain_frames.numbers(row) if library else None
            return row if values is None else values
        index = row.index
        if not index.is_(self._index):
            if (names := _names_in_index(row)) not in (None, known):
                return row
            self._index = index if names else None
        values = row.values
        if type(values) is not np.ndarray:
            return row
        return values.tolist() if values.dtype == object else values


def _names_in_index(row: ArrayLike) -> Names:
    """A row of a pandas frame has the columns' names as its index."""
    rows = index_of(row)
    names = None if rows is None else tuple(rows.index.tolist())
    return None if names is None or names == tuple(range(len(names))) else names
