"""Operations on SciPy's compressed rows, in memory that follows their entries."""

from typing import Any, TypeAlias

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.linalg import lsqr

from ..._base._types import Array
from ..._groups._groups import Groups
from .._errors import summing

Sparse: TypeAlias = Any

# From this share of entries on, dense products of small blocks are the faster.
_DENSE_ENOUGH = 0.1
_BLOCK_ENTRIES = 2**18

_MOST_LSQR_STEPS = 2000


def with_values(x: Sparse, values: Array) -> Sparse:
    """It shares its pattern with `x`."""
    return csr_array((values, x.indices, x.indptr), x.shape)


def scale_rows(x: Sparse, factors: Array) -> Sparse:
    return with_values(x, x.data * np.repeat(factors, np.diff(x.indptr)))


def scale_columns(x: Sparse, factors: Array) -> Sparse:
    return with_values(x, x.data * factors.take(x.indices))


def without_zeros(x: Sparse) -> Sparse:
    x = x.copy()
    x.eliminate_zeros()
    return x


def column_peaks(x: Sparse) -> Array:
    peaks = np.zeros(x.shape[1])
    np.maximum.at(peaks, x.indices, np.abs(x.data))
    return peaks


def shift_full_columns(x: Sparse, lists: Groups) -> tuple[Sparse, Sparse]:
    """Measures a column from a list's first row, if it is stored in all the rows of that list.

    That adds no entry, and saves the digits that an offset would cost. Also returns the shifts.
    """
    if x.nnz == 0:
        return x, csr_array((lists.n_groups, x.shape[1]))
    stored = summing(np.ones(x.shape[0]), lists.codes, lists.n_groups) @ with_values(
        x, np.ones(x.nnz)
    )
    is_full = stored.data == np.repeat(lists.sizes, np.diff(stored.indptr))
    firsts = np.where(lists.sizes > 0, lists._handle.first_rows, 0)
    shifts = csr_array(x[firsts].multiply(without_zeros(with_values(stored, is_full))))
    shifts.sort_indices()
    return x - shifts[lists.codes] if shifts.nnz else x, shifts


def inner_products(left: Sparse, right: Sparse) -> Array:
    """``left.T @ right``, as an array."""
    rows, width = left.shape
    if left.nnz * right.nnz < (_DENSE_ENOUGH * rows * width) ** 2:
        return np.asarray((left.T @ right).toarray())
    products, height = np.zeros((width, width)), 64 + _BLOCK_ENTRIES // width
    for first in range(0, rows, height):
        block = left[first : first + height].toarray()
        products += block.T @ (block if right is left else right[first : first + height].toarray())
    return products


def null_part(x: Sparse, vector: Array) -> Array:
    """The part of the vector that `x` sends to 0, as far as LSQR gets. The caller checks it."""
    x = scale_rows(x, _reciprocal_roots(x.power(2) @ np.ones(x.shape[1])))
    scales = _reciprocal_roots(np.ones(x.shape[0]) @ x.power(2))
    x, part = scale_columns(x, scales), vector / scales
    # Mostly there is no such part, which a rough solve shows.
    for tol in (1e-7, 1e-13):
        if x.nnz:
            part = part - lsqr(x, x @ part, 0, tol, tol, 1e14, _MOST_LSQR_STEPS)[0]
        if np.abs(part * scales).max() <= 1e-4 * np.abs(vector).max():
            return np.zeros(len(vector))
        if np.abs(x @ part).max(initial=0) <= 1e-13 * np.abs(part).max():
            break
    null: Array = part * scales
    return null


def _reciprocal_roots(squares: Array) -> Array:
    roots: Array = np.where(squares > 0, squares, 1) ** -0.5
    return roots
