"""The columns that a model was fitted on."""

from collections.abc import Hashable
from typing import Any, TypeAlias

import numpy as np

from .._base._types import Array, ArrayLike
from . import _frames
from ._arrays import as_floats
from ._options import match_names

Names: TypeAlias = tuple[Hashable, ...] | None


def read_features(value: ArrayLike, name: str) -> tuple[Array, Names]:
    """A matrix of floats, and the names of its columns. A vector is one column."""
    x = as_floats(value, name, (1, 2))
    return x[:, None] if x.ndim == 1 else x, _frames.column_names(value)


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
    value: ArrayLike, name: str, width: int, fitted: Names, names: Names = None
) -> tuple[Array, Array | slice]:
    """New rows, and the index that puts the fit's columns in their order."""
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


def column_peaks(x: Array) -> Array:
    peaks: Array = np.maximum(x.max(axis=0, initial=0), -x.min(axis=0, initial=0))
    return peaks.astype(float)


def range_scales(peaks: Array) -> Array | None:
    """Powers of two that make such columns safe to square, or None if they are so already."""
    exponents = np.clip(np.frexp(peaks)[1], -1000, 1000)
    is_extreme = np.abs(exponents) > 150
    return np.ldexp(1.0, -exponents * is_extreme) if is_extreme.any() else None


def weights_in_range(weights: Array | None) -> tuple[Array | None, float]:
    """The weights in a unit that keeps their products in range, and that unit."""
    if weights is None or (unit := float(weights.max(initial=0))) == 0 or 1e-10 < unit < 1e10:
        return weights, 1.0
    return weights.astype(float) / unit, unit


def are_safe_squares(squares: Array) -> bool:
    """False if a sum of squares may have overflowed or underflowed, or has met NaN."""
    return bool(((squares > 1e-140) & (squares < 1e140)).all())
