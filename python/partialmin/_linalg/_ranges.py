"""Keeping squares and products within the range of floats."""

import numpy as np

from .._base._types import Array, Names
from .._inputs._arrays import check_finite


def column_peaks(x: Array) -> Array:
    peaks: Array = np.maximum(x.max(axis=0, initial=0), -x.min(axis=0, initial=0))
    return np.abs(peaks, dtype=float)  # Or a column of zeros could give -0, and a ratio -inf.


def finite_peaks(x: Array, name: str, names: Names) -> Array:
    """As `column_peaks`, but raises for an entry of the argument `name` that is not finite."""
    peaks = column_peaks(x)
    if not np.isfinite(peaks).all():
        check_finite(x, name, names)
    return peaks


def column_norms(rows: Array) -> Array:
    """Free of overflow and underflow."""
    if rows.dtype == float and are_safe_squares(squares := np.einsum("ij,ij->j", rows, rows)):
        return np.asarray(np.sqrt(squares))
    peaks = column_peaks(rows)
    norms: Array = peaks * np.linalg.norm(rows / np.where(peaks > 0, peaks, 1), axis=0)
    return norms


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
