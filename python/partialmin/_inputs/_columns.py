"""The columns that a model was fitted on."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from .._base._types import EPSILON, Array, ArrayLike, Names
from . import _frames, _plain_frames
from ._arrays import as_floats, is_sparse
from ._names import match_names


def read_features(value: ArrayLike, name: str) -> tuple[Array, Names]:
    """A matrix of floats, and the names of its columns. A vector is one column."""
    x = as_floats(value, name, (1, 2))
    return x[:, None] if x.ndim == 1 else x, _frames.column_names(value)


def read_features_in_place(value: Any, name: str) -> tuple[Array | tuple[Array, ...], Names]:
    """A pandas frame of floats stays as its columns: gathering them takes longer than a sum."""
    is_pandas = value.ndim == 2 and hasattr(value, "iloc") and value.shape[1] > 0
    floats = {np.dtype(np.float32), np.dtype(np.float64)}
    if not (is_pandas and set(value.dtypes) <= floats and value.columns.is_unique):
        return read_features(value, name)
    return tuple(as_floats(column, name, (1,)) for _, column in value.items()), tuple(value.columns)


def column_epsilons(X: ArrayLike, width: int) -> Array:
    """Each column's machine epsilon as given.

    float32's for a float32 array or frame column, float16's likewise, and float64's otherwise.
    """
    if (plain := _plain_frames.dtypes(X)) is not None:
        return np.array([_epsilon(dtype) for dtype in plain])
    frame = _frames.as_frame(X, "the data")
    if frame is None:
        return np.full(width, _epsilon(getattr(X, "dtype", None)))
    native = frame.to_native()
    # Narwhals does not know float16, or sparse columns, so the library's own types are read.
    if _frames.is_series(frame):
        dtypes = [native.dtype if hasattr(native, "dtype") else native.type]
    else:
        dtypes = list(native.dtypes if hasattr(native, "dtypes") else native.schema.types)
    return np.array([_epsilon(dtype) for dtype in dtypes])


def _epsilon(dtype: object) -> float:
    if isinstance(dtype, np.dtype):
        return float(np.finfo(dtype).eps) if dtype.char in "ef" else EPSILON
    name = str(dtype).lower().removesuffix("[pyarrow]")
    if "float16" in name or name == "halffloat":
        return float(np.finfo(np.float16).eps)
    return float(np.finfo(np.float32).eps) if "float32" in name or name == "float" else EPSILON


def read_sparse(value: ArrayLike, name: str) -> Any:
    """A copy, by rows, in float64, with no entry repeated."""
    import scipy.sparse

    if value.dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers, got dtype {value.dtype}")
    matrix = scipy.sparse.csr_array(value.reshape(-1, 1) if value.ndim == 1 else value, copy=True)
    matrix = matrix.astype(float, copy=False)
    matrix.sum_duplicates()
    if not (is_finite := np.isfinite(matrix.data)).all():
        at = np.argmin(is_finite)
        row = np.searchsorted(matrix.indptr, at, "right") - 1
        raise ValueError(
            f"{name} must be finite, but {name}[{row}, {matrix.indices[at]}] = {matrix.data[at]}"
        )
    return matrix


def read_as_fitted(
    value: ArrayLike,
    name: str,
    width: int,
    fitted: Names,
    names: Names = None,
    *,
    may_be_sparse: bool = False,
) -> tuple[Array, Array | slice]:
    """New rows, and the index that puts the fit's columns in their order."""
    if may_be_sparse and is_sparse(value):
        x = read_sparse(value, name)
    else:
        x, names = as_floats(value, name, (1, 2)), names or _frames.column_names(value)
    order: Array | slice = slice(None)
    if names is not None and fitted is not None and names != fitted:
        order = np.argsort(match_names(fitted, names, name))
    x = x[:, None] if x.ndim == 1 and width == 1 else x
    if x.shape[1:] != (width,):
        raise ValueError(f"{name} must have shape (n, {width}) as in the fit, got {x.shape}")
    return x, order


def flagged(flags: Array, names: Names) -> tuple[Hashable, ...]:
    """The flagged columns, by name if they have names, and by position otherwise."""
    positions = np.flatnonzero(flags).tolist()
    return tuple(positions if names is None else [names[at] for at in positions])
