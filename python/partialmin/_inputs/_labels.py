"""Labels of every kind, as numbers that sort and tie as they do."""

import math
from typing import Any, NamedTuple

import numpy as np

from .._base._types import Array, ArrayLike
from . import _frames
from ._arrays import as_array


class SortKeys(NamedTuple):
    keys: Array  # One int64 or float64 per row.
    labels: Array
    are_indexed: bool = False  # Whether the keys index the labels. If not, each row has its own.

    def labels_at(self, rows: Array) -> Array:
        labels: Array = self.labels[self.keys[rows] if self.are_indexed else rows]
        return labels


def read_labels(labels: ArrayLike, name: str) -> SortKeys:
    if getattr(labels, "nlevels", 1) > 1:
        raise ValueError(
            f"{name} is a MultiIndex; pass its to_frame() for additive factors, or its "
            "to_flat_index() for one composite label"
        )
    labels = _frames.series_if_pandas_array(labels)
    frame = _frames.as_frame(labels, name)
    if frame is not None and not _frames.is_series(frame):
        raise ValueError(f"{name} must be 1-D, got a data frame; pass one of its columns")
    categorical: Any = getattr(labels, "array", labels)
    if hasattr(categorical, "categories") and hasattr(categorical, "codes"):
        codes = np.asarray(categorical.codes, np.int64)
        _refuse_missing(codes < 0, name)
        return SortKeys(codes, _series_or_array(categorical.categories.to_series(), name), True)

    values = _series_or_array(labels, name)
    if values.ndim != 1:
        raise ValueError(f"{name} must be 1-D, one label per row, got shape {values.shape}")
    if isinstance(labels, list | tuple) and _may_have_merged(values):
        return SortKeys(_rank_objects(list(labels), name, None), values)
    if values.dtype.kind in "OSUT":
        return SortKeys(_rank_objects(values.tolist(), name, _stated_order(frame)), values)
    if (order := _stated_order(frame)) is not None:
        return SortKeys(_rank_objects(frame.to_list(), name, order), values)
    return SortKeys(_numeric_keys(values, name), values)


def _series_or_array(labels: ArrayLike, name: str) -> Array:
    series = _frames.as_frame(labels, name)
    if series is None:
        values = as_array(labels, name)
        if (
            isinstance(labels, list | tuple)
            and values.dtype.kind == "f"
            and _may_have_merged(values)
        ):
            return np.array(labels, dtype=object)
        return values
    if series.null_count() > 0:
        _refuse_missing(series.is_null().to_numpy(), name)
    return np.asarray(series.to_numpy())


def _may_have_merged(values: Array) -> bool:
    """NumPy turns a mixed list into strings or floats, which can make distinct labels equal."""
    if values.dtype.kind == "f":
        return bool((np.abs(values) >= 2**53).any())
    return values.dtype.kind in "SU"


def _stated_order(series: Any) -> list[Any] | None:
    """The categories of a Polars enum or an Arrow dictionary. Polars sorts its categoricals."""
    if series is None:
        return None
    import narwhals.stable.v2 as nw

    if series.dtype == nw.Enum:
        return list(series.dtype.categories)
    if series.dtype == nw.Categorical and not series.implementation.is_polars():
        series = nw.from_native(series.to_frame().to_arrow().column(0), series_only=True)
        return list(series.cat.get_categories().to_list())
    return None


def has_order(labels: ArrayLike, distinct: Array) -> bool:
    """Whether the order of the `distinct` labels is one that the user meant."""
    kind: Any = getattr(labels, "dtype", getattr(labels, "type", None))
    if getattr(kind, "ordered", False) or type(kind).__name__ == "Enum":
        return True
    if any(isinstance(label, str | bytes) for label in distinct.tolist()):
        return False
    return bool((distinct[:-1] < distinct[1:]).all())


def _numeric_keys(values: Array, name: str) -> Array:
    kind = values.dtype.kind
    if kind == "f":
        _refuse_missing(~np.isfinite(values), name)
        if values.itemsize > 8:
            return np.unique(values, return_inverse=True)[1]
        return values.astype(float)
    if kind in "mM":
        _refuse_missing(np.isnat(values), name)
    elif kind not in "biu":
        raise TypeError(
            f"{name} must be integers, floats, booleans, strings or dates, got dtype {values.dtype}"
        )
    keys = values.astype(np.int64)
    # Flipping the top bit keeps the order of unsigned numbers beyond 2**63.
    return keys ^ np.iinfo(np.int64).min if kind == "u" and values.itemsize == 8 else keys


def _rank_objects(values: list[Any], name: str, order: list[Any] | None) -> Array:
    try:
        distinct = dict.fromkeys(values)
    except TypeError as error:
        raise TypeError(f"{name} must be hashable, one label per row: {error}") from None
    if any(map(_is_missing, distinct)):
        _refuse_missing(np.array([_is_missing(value) for value in values]), name)
    try:
        ordered = sorted(distinct) if order is None else dict.fromkeys([*order, *distinct])
    except TypeError as error:
        raise TypeError(f"{name} must be of one kind, so that they sort: {error}") from None
    ranks = {label: rank for rank, label in enumerate(ordered)}
    return np.fromiter(map(ranks.__getitem__, values), np.int64, len(values))


def _is_missing(label: Any) -> bool:
    if isinstance(label, float | np.floating):
        return not math.isfinite(label)
    # NaT differs from itself, and comparing pandas' NA gives no boolean at all.
    equals_itself = label == label
    return label is None or not (isinstance(equals_itself, bool | np.bool_) and equals_itself)


def _refuse_missing(missing: Array, name: str) -> None:
    if missing.any():
        raise ValueError(
            f"{name} has a missing or infinite label in row {np.argmax(missing)}; drop such rows, "
            "or give them a label of their own"
        )


def positions_in(known: Array, wanted: Array) -> Array:
    """Where each wanted label is among the known ones, or -1."""
    kinds = {known.dtype.kind, wanted.dtype.kind}
    if kinds == {"M", "O"}:
        known, wanted = known.astype("datetime64"), wanted.astype("datetime64")
    if known.dtype.kind == wanted.dtype.kind in "mM":
        unit = np.promote_types(known.dtype, wanted.dtype)
        known, wanted = known.astype(unit), wanted.astype(unit)
    if known.dtype.kind == wanted.dtype.kind in "iufmMU" and len(known) > 0:
        order = np.argsort(known, kind="stable")
        found = order[np.minimum(np.searchsorted(known, wanted, sorter=order), len(known) - 1)]
        return np.where(known[found] == wanted, found, -1)
    positions = {label: position for position, label in enumerate(known.tolist())}
    return np.array([positions.get(label, -1) for label in wanted.tolist()], np.intp)
