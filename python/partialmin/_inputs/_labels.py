"""Labels of every kind, as numbers that sort and tie as they do."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._base._types import Array, ArrayLike
from . import _frames
from ._arrays import as_array, is_sparse


class SortKeys(NamedTuple):
    keys: Array  # One int32, int64 or float64 per row.
    labels: Array
    are_indexed: bool = False  # Whether the keys index the labels. If not, each row has its own.
    is_zoned: bool = False  # Whether they were times with a zone. NumPy holds those in UTC.

    def labels_at(self, rows: Array) -> Array:
        labels: Array = self.labels[self.keys[rows] if self.are_indexed else rows]
        return labels


def read_labels(labels: ArrayLike, name: str) -> SortKeys:
    if getattr(labels, "nlevels", 1) > 1:
        raise ValueError(
            f"{name} is a MultiIndex; where several factors are taken, its to_frame() gives "
            "additive ones, and its to_flat_index() is one composite label anywhere"
        )
    if is_sparse(labels):
        raise TypeError(
            f"{name} is sparse, but must hold labels; demean, project and grouped_nnls take a "
            "matrix of effects as pm.Projector(G)"
        )
    labels = _frames.series_if_pandas_array(labels)
    frame = _frames.as_frame(labels, name)
    if frame is not None and not _frames.is_series(frame):
        raise ValueError(f"{name} must be 1-D, got a data frame; pass one of its columns")
    categorical: Any = getattr(labels, "array", labels)
    if hasattr(categorical, "categories") and hasattr(categorical, "codes"):
        return _read_categorical(categorical, name)

    values = _series_or_array(labels, name)
    if values.ndim != 1:
        found = f"shape {values.shape}" if values.ndim else f"a {type(labels).__name__}"
        if isinstance(labels, list) and isinstance(labels[0], tuple):
            found += "; pass pandas.Series(tuples) for one composite label per row"
        raise ValueError(f"{name} must be 1-D, one label per row, got {found}")
    if isinstance(labels, list | tuple) and _may_have_merged(values):
        keys = _rank_objects(list(labels), name, None)
    elif (order := _stated_order(frame)) is not None:
        keys = _rank_objects(frame.to_list(), name, order)
    elif values.dtype.kind in "OSUT":
        keys = _rank_objects(values.tolist(), name, None)
    else:
        keys = _numeric_keys(values, name)
    return SortKeys(keys, values, is_zoned=_is_zoned(frame, values))


def _read_categorical(categorical: Any, name: str) -> SortKeys:
    codes = np.asarray(categorical.codes, np.promote_types(categorical.codes.dtype, np.int32))
    _refuse_missing(codes < 0, name)
    series = categorical.categories.to_flat_index().to_series()
    categories = _series_or_array(series, name)
    if categories.dtype == object and categorical.categories.inferred_type != "string":
        _refuse_missing(np.array([is_missing(label) for label in categories], bool)[codes], name)
    return SortKeys(codes, categories, True, _is_zoned(_frames.as_frame(series, name), categories))


def _is_zoned(series: Any, values: Array) -> bool:
    if series is not None and values.dtype.kind == "M":
        return len(values) > 0 and getattr(series.item(0), "tzinfo", None) is not None
    return values.dtype == object and getattr(next(values.flat, None), "tzinfo", None) is not None


def as_label_array(labels: Sequence[Any]) -> Array:
    """One label for each entry, even where that is a tuple."""
    if any(isinstance(label, tuple) for label in labels):
        return np.fromiter(labels, object, len(labels))
    return _series_or_array(list(labels), "the labels")


def _series_or_array(labels: ArrayLike, name: str) -> Array:
    series = _frames.as_frame(labels, name)
    if series is None:
        values = as_array(labels, name)
        if isinstance(labels, list | tuple) and values.ndim == 1 and _has_changed(values, labels):
            return np.array(labels, dtype=object)
        return values
    if series.null_count() > 0:
        _refuse_missing(series.is_null().to_numpy(), name)
    values = np.asarray(series.to_numpy())
    is_text = values.dtype.kind == "U"  # Which may have lost zero bytes.
    return text_array(series.to_list()) if is_text else values


def text_array(texts: list[str]) -> Array:
    values = np.array(texts, str)
    return np.array(texts, object) if _has_changed(values, texts) else values


def _has_changed(values: Array, labels: Sequence[Any]) -> bool:
    """NumPy rounds large integers beside floats, and drops the zero bytes that end a string."""
    return _may_have_merged(values) and (
        values.dtype.kind == "f" or values.tolist() != list(labels)
    )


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
    kind = getattr(kind, "pyarrow_dtype", kind)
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
        return np.require(values, float, "A")
    if kind in "mM":
        _refuse_missing(np.isnat(values), name)
    elif kind not in "biu":
        raise TypeError(
            f"{name} must be integers, floats, booleans, strings or dates, got dtype {values.dtype}"
        )
    keys = values.view(np.int64) if kind in "mM" and values.dtype.isnative else values
    keys = np.require(keys, np.int64, "A")
    # Flipping the top bit keeps the order of unsigned numbers beyond 2**63.
    return keys ^ np.iinfo(np.int64).min if kind == "u" and values.itemsize == 8 else keys


def _rank_objects(values: list[Any], name: str, order: list[Any] | None) -> Array:
    try:
        distinct = dict.fromkeys(values)
    except TypeError as error:
        raise TypeError(f"{name} must be hashable, one label per row: {error}") from None
    if any(map(is_missing, distinct)):
        _refuse_missing(np.array([is_missing(value) for value in values]), name)
    try:
        ordered = sorted(distinct) if order is None else dict.fromkeys([*order, *distinct])
    except TypeError as error:
        raise TypeError(f"{name} must be of one kind, so that they sort: {error}") from None
    ranks = {label: rank for rank, label in enumerate(ordered)}
    return np.fromiter(map(ranks.__getitem__, values), np.int64, len(values))


def is_missing(label: Any) -> bool:
    if isinstance(label, float | np.floating):
        return not math.isfinite(label)
    if isinstance(label, tuple):
        return any(map(is_missing, label))
    # NaT differs from itself, and comparing pandas' NA gives no boolean at all.
    equals_itself = label == label
    return label is None or not (isinstance(equals_itself, bool | np.bool_) and equals_itself)


def _refuse_missing(missing: Array, name: str) -> None:
    if missing.any():
        raise ValueError(
            f"{name} has a missing or infinite label in row {np.argmax(missing)}; drop such rows, "
            "or give them a label of their own"
        )
