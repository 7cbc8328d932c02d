"""Tables of labels, of which each column is one factor."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from .._base._types import ArrayLike, Names
from .._inputs import _frames
from .._inputs._arrays import as_array, is_sparse
from .._inputs._indexes import RowIndex, check_indexes, keep_index
from ._groups import Groups, as_groups


class Factors(NamedTuple):
    groups: tuple[Groups, ...]
    names: Names
    row_index: RowIndex | None = None

    def describe(self, position: int, argument: str) -> str:
        return _describe(self.names, position, argument)


class PreparedBlock:
    """What `FixedEffects` and `Projector` are known by, without importing them."""

    _factors: Factors | None = None
    _matrix: Any = None
    _row_index: RowIndex | None = None
    _names: Names = None


def _describe(names: Names, position: int, argument: str) -> str:
    return f"factor {position if names is None else names[position]!r} of {argument}"


def _holds_arrays(value: object) -> bool:
    if not isinstance(value, list | tuple) or len(value) == 0:
        return False
    first = value[0]
    is_sized = hasattr(first, "__len__") and not isinstance(first, str | bytes)
    return is_sized or isinstance(first, Groups | PreparedBlock)


def refuse_list_of_arrays(groups: ArrayLike) -> None:
    if _holds_arrays(groups):
        raise ValueError(
            "groups is a list of arrays, which must be either rows or factors; pass "
            "pm.FixedEffects([a, b]) for additive factors, or an (n, k) array or a data frame, "
            "or pandas.Series(tuples) for one composite label per row"
        )


def is_block(groups: ArrayLike) -> bool:
    """Whether the argument `groups` is anything more than one factor."""
    refuse_list_of_arrays(groups)
    return isinstance(groups, PreparedBlock) or len(getattr(groups, "shape", ())) == 2


def is_table(labels: ArrayLike) -> bool:
    """Whether `read_factors` would split the argument into columns."""
    is_2d = len(getattr(labels, "shape", ())) == 2
    return is_2d or isinstance(labels, Mapping) or _holds_arrays(labels)


def _split(table: ArrayLike, name: str) -> tuple[list[Any], Names]:
    if isinstance(table, Mapping):
        return list(table.values()), tuple(table)
    if _holds_arrays(table):
        return list(table), None
    frame = _frames.as_frame(table, name)
    if frame is not None and not _frames.is_series(frame):
        return [column.to_native() for column in frame.iter_columns()], tuple(frame.columns)
    if len(getattr(table, "shape", ())) == 2 and not is_sparse(table):
        array = as_array(table, name)
        return list(np.ascontiguousarray(array.T)), None
    return [table], None


def read_factors(table: ArrayLike, name: str, weights: ArrayLike = None) -> Factors:
    """`weights` is only checked for its pandas index."""
    columns, names = _split(table, name)
    if not columns:
        raise ValueError(f"{name} must hold at least one factor, but has no columns")
    titles = [_describe(names, at, name) for at in range(len(columns))]
    for title, column in zip(titles, columns, strict=True):
        if isinstance(column, PreparedBlock):
            raise TypeError(
                f"{title} must be labels or a Groups, got a {type(column).__name__}; "
                "to extend a FixedEffects, list its factors: [*effects.factors, another]"
            )
    check_indexes(**dict(zip(titles, columns, strict=True)), weights=weights)
    groups = tuple(map(as_groups, columns, titles))
    for title, factor in zip(titles, groups, strict=True):
        if factor.n_rows != groups[0].n_rows:
            raise ValueError(
                f"{title} has {factor.n_rows} rows, but {titles[0]} has {groups[0].n_rows}; "
                "each factor must have one label per row"
            )
    return Factors(groups, names, keep_index(*columns) or keep_index(weights, only_warns=True))
