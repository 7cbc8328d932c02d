"""Array arguments: conversion to what the kernels read, and the checks of their values."""

from collections.abc import Hashable, Sequence

import numpy as np

from .._base._types import Array, ArrayLike
from . import _frames, _plain_frames

# What the kernels convert on the fly in any argument but the first.
_READABLE = frozenset(map(np.dtype, ["float64", "float32", "int64", "int32", "uint8", "bool"]))


def is_sparse(value: object) -> bool:
    return hasattr(value, "toarray") and hasattr(value, "nnz")


def as_array(value: ArrayLike, name: str) -> Array:
    if type(value) is not np.ndarray and isinstance(value, np.ndarray) and hasattr(value, "mask"):
        raise TypeError(f"{name} is a masked array; fill or remove its masked entries")
    if is_sparse(value):
        raise TypeError(f"{name} is sparse; pass {name}.toarray()")
    try:
        return np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} cannot be read as an array: {error}") from None


def _read(value: ArrayLike, name: str) -> Array:
    if (plain := _plain_frames.numbers(value)) is not None:
        return plain
    frame = _frames.as_frame(value, name)
    return as_array(value, name) if frame is None else _frames.to_numbers(frame, name)


def as_numbers(value: ArrayLike, name: str) -> Array:
    """An aligned array of real numbers in native byte order; a copy only where it must be."""
    array = _read(value, name)
    if array.dtype in _READABLE and array.flags.aligned:
        return array
    if array.dtype == object:
        # A bare array of pandas has nulls. In a list, None is more likely a mistake.
        may_be_null = _frames.series_if_pandas_array(value) is not value
        numbers = _frames.objects_to_numbers(array, name, may_be_null=may_be_null)
        array = array if numbers is None else numbers
    if array.dtype.kind not in "biuf":
        found = repr(value) if array.ndim == 0 else f"dtype {array.dtype}"
        raise TypeError(f"{name} must hold real numbers, got {found}")
    dtype = array.dtype.newbyteorder("=")
    return np.require(array, dtype if dtype in _READABLE else float, "A")


def as_floats(value: ArrayLike, name: str, dimensions: Sequence[int]) -> Array:
    """As `as_numbers`, and float32 only if it was so already."""
    array = as_numbers(value, name)
    if array.ndim not in dimensions:
        wanted = " or ".join(f"{count}-D" for count in dimensions)
        raise ValueError(f"{name} must be {wanted}, got shape {array.shape}")
    return array if array.dtype.kind == "f" else array.astype(float)


def as_vector(value: ArrayLike, name: str, size: int, per: str) -> Array:
    array = as_numbers(value, name)
    if array.shape != (size,):
        raise ValueError(
            f"{name} must have one entry per {per}, shape ({size},), got shape {array.shape}"
        )
    return array


def as_optional_vector(value: ArrayLike, name: str, size: int, per: str) -> Array | None:
    return None if value is None else as_vector(value, name, size, per)


def as_target(target: ArrayLike, name: str, rows: int, matrix_name: str) -> Array:
    """A vector, which may be given as one column."""
    values = as_floats(target, name, (1, 2))
    if values.shape not in ((rows,), (rows, 1)):
        raise ValueError(
            f"{name} must have one entry per row of {matrix_name}, shape ({rows},), "
            f"got shape {values.shape}"
        )
    return values.reshape(rows)


def as_integers(value: ArrayLike, name: str) -> Array:
    """A contiguous vector of int32 or int64."""
    array = _read(value, name)
    if array.dtype == object:
        array = as_array(array.tolist(), name)
    if array.ndim != 1:
        raise ValueError(f"{name} must be 1-D, got shape {array.shape}")
    if array.dtype.kind not in "iu" and array.size > 0:
        raise TypeError(f"{name} must hold integers, got dtype {array.dtype}")
    if array.dtype.kind == "u":
        refuse(array > np.iinfo(np.int64).max, array, name, "fit in 63 bits")
    return np.require(array, np.int32 if array.dtype == np.int32 else np.int64, ["A", "C"])


def refuse(
    wrong: Array, array: Array, name: str, rule: str, columns: Sequence[Hashable] | None = None
) -> None:
    """Raise for the first entry that is `wrong`, saying that the array must follow `rule`."""
    if not wrong.any():
        return
    where = np.unravel_index(np.argmax(wrong), wrong.shape)
    entry = f"{name}[{', '.join(map(str, where))}] = {array[where]}"
    column = "" if columns is None or array.ndim != 2 else f" (column {columns[int(where[1])]!r})"
    raise ValueError(f"{name} must {rule}, but {entry}{column}")


def check_finite(array: Array, name: str, columns: Sequence[Hashable] | None = None) -> None:
    refuse(~np.isfinite(array), array, name, "be finite", columns)


def check_weights(array: Array | None, name: str, relevant: Array | bool = True) -> None:
    if array is not None and not (array.min(initial=0) >= 0 and array.max(initial=0) < np.inf):
        wrong = ~(np.isfinite(array) & (array >= 0))
        refuse(wrong & relevant, array, name, "be finite and non-negative")


def read_only(array: Array) -> Array:
    array.setflags(write=False)
    return array
