"""Tall data reduced to its group means and a small square, without a copy."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from .._base._backend import Declined
from .._base._exchange import RowSums
from .._base._types import Array, Names
from .._groups._groups import Groups, total_weights
from .._groups._means import group_means
from .._inputs._arrays import check_weights
from ..reference._door import answer, engine
from ._centres import centre
from ._ranges import are_safe_squares, finite_peaks, range_scales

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
    partition = None if groups is None else groups._partition()
    return answer(
        lambda backend: backend.sum_rows(a, b, partition, weights, as_triangle),
        entries=x.size,
        check=lambda: check_weights(weights, "weights"),
    )


@np.errstate(all="ignore")
def _sum_wide_rows(x: Array, groups: Groups | None, weights: Array | None) -> RowSums:
    """A block at a time, since `centre` would copy all the rows."""
    size = x.shape[1]
    gram, totals, shifts = np.zeros((size, size)), np.zeros(0), np.zeros((0, size))
    if groups is not None:
        totals = total_weights(groups, weights)
        shifts = group_means(x, groups, weights=weights).astype(float)
    sums = np.zeros_like(shifts)
    for block in row_blocks(x, 2048):
        rows, w = x[block].astype(float), None if weights is None else weights[block].astype(float)
        if groups is not None:
            part = Groups.from_codes(groups.codes[block], groups.n_groups)
            rows -= shifts[part.codes] if len(shifts) > 1 else shifts
            part_totals = total_weights(part, w)
            sums += part_totals[:, None] * group_means(rows, part, weights=w)
        if w is not None:
            rows *= np.sqrt(w)[:, None]
        gram += rows.T @ rows
    offsets = sums / np.where(totals > 0, totals, 1)[:, None]
    return RowSums(totals, shifts, offsets, gram - offsets.T @ sums, np.diag(gram))


def trusted_root(gram: Array, squares: Array) -> Array | None:
    """A triangle from the Gram matrix, or None if squaring has cost too many digits.

    `squares` bounds the terms that were summed into the diagonal.
    """
    varies = np.flatnonzero(squares)
    norms = np.sqrt(squares[varies])
    scaled = gram[varies[:, None], varies] / norms / norms[:, None]
    try:
        np.linalg.cholesky(scaled - LEAST_TRUSTED * np.eye(len(varies)))
    except np.linalg.LinAlgError:
        return None
    root = np.zeros_like(gram)
    root[varies[:, None], varies] = np.linalg.cholesky(scaled).T * norms
    return root


def with_root(
    sums: RowSums,
    x: Array,
    groups: Groups | None,
    weights: Array | None,
    target: Array | None = None,
) -> RowSums:
    """The `sum_rows` of these arguments, with a triangle in place of its Gram matrix."""
    if (root := trusted_root(sums.matrix, sums.squares)) is not None:
        return replace(sums, matrix=root)
    return sum_rows(x, groups, weights, as_triangle=True, target=target)


def root_of_rows(
    x: Array,
    groups: Groups,
    weights: Array | None,
    name: str,
    names: Names,
    target: Array | None = None,
) -> RowSums:
    """As `sum_rows`, with few rows for a matrix, accurate in any units and conditioning."""
    sums = sum_rows(x, groups, weights, target=target) if len(x) > x.shape[1] else None
    if sums is None or not are_safe_squares(sums.squares):
        x, target = x if target is None else np.column_stack([x, target]), None
        if (scales := range_scales(finite_peaks(x, name, names))) is not None:
            scaled = root_of_rows(x * scales, groups, weights, name, names)
            shifts, offsets = scaled.shifts / scales, scaled.offsets / scales
            return replace(scaled, shifts=shifts, offsets=offsets, matrix=scaled.matrix / scales)
    if sums is None:
        return _root_of_few_rows(x, groups, weights)
    return with_root(sums, x, groups, weights, target)


def root_about_one_shift(
    x: Array | tuple[Array, ...], target: Array, groups: Groups, weights: Array | None
) -> RowSums | None:
    """A faster `root_of_rows`, of a matrix or of its columns. None if the data needs more care."""
    sums = engine().sum_about_one_shift(x, target, groups._partition(), weights)
    if isinstance(sums, Declined) or not are_safe_squares(sums.squares):
        return None
    root = trusted_root(sums.matrix, sums.squares)
    return None if root is None else replace(sums, matrix=root)


def _root_of_few_rows(x: Array, groups: Groups, weights: Array | None) -> RowSums:
    """No more rows than columns: the centred rows are their own smallest summary."""
    centres, rows = centre(x.astype(float, copy=False), groups, weights)
    if weights is not None:
        rows *= np.sqrt(weights.astype(float))[:, None]
    squares = np.einsum("ij,ij->j", rows, rows)
    return RowSums(total_weights(groups, weights), centres.shifts, centres.offsets, rows, squares)
