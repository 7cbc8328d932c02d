"""Tall data reduced to its group means and a small square, without a copy."""

from collections.abc import Iterator

import numpy as np

from .._base._backend import compiled
from .._base._types import Array, RowSums
from .._groups._groups import Groups, handle_for
from .._groups._means import group_means
from .._inputs._arrays import check_finite, check_weights
from .._inputs._columns import Names, are_safe_squares, column_peaks, range_scales
from ..reference import _linalg as reference

# BLAS is faster beyond this.
_WIDEST_COMPILED = 128

# A Gram matrix is trusted down to this share of the terms that were summed into it.
LEAST_TRUSTED = 1e-5


def row_blocks(x: Array, least: int = 64) -> Iterator[slice]:
    """Stretches of rows that fit in the second-level cache."""
    height = max(least, 2**15 // max(x.shape[1], 1))
    return (slice(first, first + height) for first in range(0, len(x), height))


def sum_rows(
    x: Array,
    groups: Groups | None,
    weights: Array | None = None,
    *,
    as_triangle: bool = False,
    target: Array | None = None,
) -> RowSums:
    """Without groups the rows are not centred. A `target` counts as one more column.

    NaN and overflow show in the matrix.
    """
    if x.shape[1] > _WIDEST_COMPILED and target is None and not as_triangle:
        return _sum_wide_rows(x, groups, weights)
    a, b = (x[:, :-1], x[:, -1]) if target is None else (x, target)
    handle = None if groups is None else handle_for(groups, len(x), "the data")
    if sums := compiled().sum_rows(a, b, handle, weights, as_triangle):
        return RowSums(*sums)
    check_weights(weights, "weights")
    codes, count = (None, 0) if groups is None else (groups.codes, groups.n_groups)
    return reference.sum_rows(a, b, codes, count, weights, as_triangle)


@np.errstate(all="ignore")
def _sum_wide_rows(x: Array, groups: Groups | None, weights: Array | None) -> RowSums:
    size = x.shape[1]
    gram, totals, shifts = np.zeros((size, size)), np.zeros(0), np.zeros((0, size))
    if groups is not None:
        totals = np.bincount(groups.codes, weights, groups.n_groups).astype(float)
        shifts = group_means(x, groups, weights=weights).astype(float)
    sums = np.zeros_like(shifts)
    for block in row_blocks(x, 2048):
        rows, w = x[block].astype(float), None if weights is None else weights[block].astype(float)
        if groups is not None:
            part = Groups.from_codes(groups.codes[block], groups.n_groups)
            rows -= shifts[part.codes] if len(shifts) > 1 else shifts
            part_totals = np.bincount(part.codes, w, part.n_groups)
            sums += part_totals[:, None] * group_means(rows, part, weights=w)
        if w is not None:
            rows *= np.sqrt(w)[:, None]
        gram += rows.T @ rows
    offsets = sums / np.where(totals > 0, totals, 1)[:, None]
    return RowSums(totals, shifts, offsets, gram - offsets.T @ sums, np.diag(gram))


def trusted_root(sums: RowSums) -> Array | None:
    """The R factor from the Gram matrix, or None if squaring has cost too many digits."""
    varies = np.flatnonzero(sums.squares)
    norms = np.sqrt(sums.squares[varies])
    scaled = sums.matrix[np.ix_(varies, varies)] / norms / norms[:, None]
    try:
        np.linalg.cholesky(scaled - LEAST_TRUSTED * np.eye(len(varies)))
    except np.linalg.LinAlgError:
        return None
    root = np.zeros_like(sums.matrix)
    root[np.ix_(varies, varies)] = np.linalg.cholesky(scaled).T * norms
    return root


def factor_rows(
    x: Array,
    groups: Groups,
    weights: Array | None,
    name: str,
    names: Names,
    target: Array | None = None,
) -> RowSums:
    """As `sum_rows`, with an R factor for a matrix, accurate in any units and conditioning."""
    sums = sum_rows(x, groups, weights, target=target) if len(x) > x.shape[1] else None
    if sums is None or not are_safe_squares(sums.squares):
        x, target = x if target is None else np.column_stack([x, target]), None
        peaks = column_peaks(x)
        if not np.isfinite(peaks).all():
            check_finite(x, name, names)
        if (scales := range_scales(peaks)) is not None:
            totals, *parts, squares = factor_rows(x * scales, groups, weights, name, names)
            shifts, offsets, matrix = (part / scales for part in parts)
            return RowSums(totals, shifts, offsets, matrix, squares)
    if sums is None:
        return _factor_few_rows(x, groups, weights)
    if (root := trusted_root(sums)) is not None:
        return sums._replace(matrix=root)
    return sum_rows(x, groups, weights, as_triangle=True, target=target)


def _factor_few_rows(x: Array, groups: Groups, weights: Array | None) -> RowSums:
    """No more rows than columns: the centred rows are their own smallest summary."""
    x = x.astype(float, copy=False)
    shifts = group_means(x, groups, weights=weights)
    rows = x - shifts[groups.codes]
    offsets = group_means(rows, groups, weights=weights)
    rows -= offsets[groups.codes]
    if weights is not None:
        rows *= np.sqrt(weights.astype(float))[:, None]
    totals = np.bincount(groups.codes, weights, groups.n_groups).astype(float)
    return RowSums(totals, shifts, offsets, rows, np.einsum("ij,ij->j", rows, rows))
