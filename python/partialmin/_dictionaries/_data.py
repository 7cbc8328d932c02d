"""The matrix that a dictionary is learned from."""

import numpy as np

from .._base._exchange import RowSums
from .._base._types import Array, ArrayLike, Names
from .._groups._groups import Groups
from .._inputs._arrays import as_floats
from .._inputs._frames import column_names
from .._linalg._ranges import are_safe_squares, finite_peaks
from .._linalg._row_sums import row_blocks, sum_rows


def read_matrix(A: ArrayLike) -> tuple[Array, Names]:
    a = as_floats(A, "A", (2,))
    if a.size == 0:
        raise ValueError(f"A must have at least one row and one column, got shape {a.shape}")
    return a, column_names(A)


def in_range(a: Array, names: Names) -> tuple[Array, float]:
    """`a` in a unit that makes it safe to square, and that unit."""
    peak = finite_peaks(a, "A", names).max()
    exponent = int(np.clip(np.frexp(peak)[1], -1000, 1000))
    unit = 2.0**exponent if abs(exponent) > 150 else 1.0
    return a if unit == 1 else a / unit, unit


def gram_in_range(a: Array, groups: Groups | None, names: Names) -> tuple[RowSums, Array, float]:
    """The sums of `in_range`, and its results. Ordinary data is read only once."""
    sums = sum_rows(a, groups)
    if are_safe_squares(sums.squares.max()):
        return sums, a, 1.0
    a, unit = in_range(a, names)
    return sums if unit == 1 else sum_rows(a, groups), a, unit


def encode(a: Array, basis: Array, centre: Array | None = None) -> Array:
    """(a - centre[0] - centre[1]) @ basis, without a copy of `a`."""
    codes = np.empty((len(a), basis.shape[1]))
    if centre is None:
        for block in row_blocks(a):
            np.matmul(a[block], basis, out=codes[block])
        return codes
    # Whole blocks of the constants keep NumPy from working row by row.
    first = a[next(row_blocks(a), slice(0))]
    shifts, rows = np.empty_like(first, float), np.empty_like(first, float)
    shifts[:] = centre[0]
    offsets = np.tile(centre[1] @ basis, (len(first), 1))
    for block in row_blocks(a):
        count = len(out := codes[block])
        np.subtract(a[block], shifts[:count], out=rows[:count])
        np.matmul(rows[:count], basis, out=out)
        out -= offsets[:count]
    return codes
