"""Group means, each held as a shift (a row of the group) plus an offset from it."""

import numpy as np

from ..._base._exchange import Partition
from ..._base._types import Array
from ..._inputs._outputs import deliver
from ._partitions import group_maxima, group_sums


@np.errstate(all="ignore")
def centres(z: Array, groups: Partition, weights: Array | None) -> tuple[Array, Array]:
    """The shifts and the offsets, one row per group."""
    codes, n_groups = groups.codes.astype(np.intp), len(groups.sizes)
    heavy_rows = np.arange(len(z))
    if weights is not None:
        # Only ratios within a group matter, and those can neither overflow nor underflow a sum.
        heaviest = group_maxima(weights.astype(float), codes, n_groups, 0.0)
        weights = np.where(weights > 0, weights / heaviest[codes], 0)
        heavy_rows = heavy_rows[weights == 1]
    totals = np.maximum(np.bincount(codes, weights, n_groups), 1)
    shift_rows = np.full(n_groups, -1)
    shift_rows[codes[heavy_rows]] = heavy_rows

    columns = z[:, None] if z.ndim == 1 else z
    shifts = np.zeros((n_groups, columns.shape[1]))
    shifts[shift_rows >= 0] = columns[shift_rows[shift_rows >= 0]]
    offsets = np.zeros_like(shifts)
    for column, shift, offset in zip(columns.T, shifts.T, offsets.T, strict=True):
        shifted = column - shift[codes]
        offset[:] = group_sums(shifted if weights is None else weights * shifted, codes, n_groups)
        offset /= totals
        if (spoiled := ~np.isfinite(offset)).any():
            # Adding each value times its share of the weight cannot overflow.
            shares = (1 if weights is None else weights) / totals[codes]
            shift[spoiled] = group_sums(shares * column, codes, n_groups)[spoiled]
            offset[spoiled] = 0
    shape = (n_groups, *z.shape[1:])
    return shifts.reshape(shape), offsets.reshape(shape)


def group_means(z: Array, groups: Partition, weights: Array | None, out: Array | None) -> Array:
    return deliver(np.add(*centres(z, groups, weights)), out, z.dtype)


def project(z: Array, groups: Partition, weights: Array | None, out: Array | None) -> Array:
    return deliver(np.add(*centres(z, groups, weights)).take(groups.codes, axis=0), out, z.dtype)


@np.errstate(all="ignore")
def demean(z: Array, groups: Partition, weights: Array | None, out: Array | None) -> Array:
    shifts, offsets = centres(z, groups, weights)
    residuals = z - shifts.take(groups.codes, axis=0)
    residuals -= offsets.take(groups.codes, axis=0)
    return deliver(residuals, out, z.dtype)


def group_weights(groups: Partition, weights: Array | None) -> Array:
    sizes = groups.sizes
    return sizes * 1.0 if weights is None else group_sums(weights, groups.codes, len(sizes))
