"""Group means and the scatter about them, from the centred rows."""

import numpy as np

from .._base._exchange import Partition, RowSums
from .._base._types import Array
from ._groups._projection import centres, group_weights


@np.errstate(all="ignore")
def sum_rows(
    a: Array, b: Array, groups: Partition | None, weights: Array | None, as_triangle: bool
) -> RowSums:
    rows = np.column_stack([a, b]).astype(float, copy=False)
    totals, shifts, offsets = np.zeros(0), rows[:0], rows[:0]
    if groups is not None:
        totals, (shifts, offsets) = group_weights(groups, weights), centres(rows, groups, weights)
        rows -= shifts[groups.codes]
        rows -= offsets[groups.codes]
    if weights is not None:
        rows *= np.sqrt(weights.astype(float))[:, None]
    matrix = np.linalg.qr(rows, mode="r") if as_triangle and len(rows) else rows.T @ rows
    return RowSums(totals, shifts, offsets, np.asarray(matrix), np.einsum("ij,ij->j", rows, rows))
