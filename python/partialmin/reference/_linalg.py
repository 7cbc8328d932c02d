"""Group means and the scatter about them, from the centred rows."""

import numpy as np

from .._base._types import Array, RowSums
from ._groups._partitions import group_sums
from ._groups._projection import centres


@np.errstate(all="ignore")
def sum_rows(
    a: Array, b: Array, codes: Array | None, n_groups: int, weights: Array | None, as_triangle: bool
) -> RowSums:
    rows = np.column_stack([a, b]).astype(float, copy=False)
    totals, shifts, offsets = np.zeros(0), rows[:0], rows[:0]
    if codes is not None:
        totals = group_sums(np.ones(len(rows)) if weights is None else weights, codes, n_groups)
        shifts, offsets = centres(rows, codes, n_groups, weights)
        rows -= shifts[codes]
        rows -= offsets[codes]
    if weights is not None:
        rows *= np.sqrt(weights.astype(float))[:, None]
    matrix = np.linalg.qr(rows, mode="r") if as_triangle and len(rows) else rows.T @ rows
    return RowSums(totals, shifts, offsets, np.asarray(matrix), np.einsum("ij,ij->j", rows, rows))
