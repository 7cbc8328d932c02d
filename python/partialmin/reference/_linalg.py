"""Group means and the scatter about them, and a fit's scores, from the centred rows."""

from dataclasses import replace

import numpy as np

from .._base._backend import Declined
from .._base._exchange import Partition, RowSums
from .._base._types import Array
from ._groups._partitions import group_sums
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


@np.errstate(all="ignore")
def sum_about_one_shift(
    a: Array | tuple[Array, ...], b: Array, groups: Partition, weights: Array | None
) -> RowSums | Declined:
    sums = sum_rows(np.column_stack(a) if isinstance(a, tuple) else a, b, groups, weights, False)
    shift = (sums.totals / sums.totals.sum() @ sums.shifts)[None]
    offsets = sums.shifts - shift + sums.offsets
    if not np.all(sums.totals @ offsets**2 < 63 * sums.squares):
        return Declined.OUT_OF_RANGE
    return replace(sums, shifts=shift, offsets=offsets)


@np.errstate(all="ignore")
def sum_scores(
    a: Array,
    b: Array,
    weights: Array | None,
    groups: Partition | None,
    shifts: Array | None,
    offsets: Array | None,
    coefficients: Array,
    scales: Array,
    clusters: Partition | None,
    places: Array | None,
    width: int,
    as_triangle: bool,
) -> Array:
    rows = np.column_stack([a, b]).astype(float, copy=False)
    if groups is not None and shifts is not None and offsets is not None:
        rows -= shifts if len(shifts) == 1 else shifts[groups.codes]
        rows[:, -offsets.shape[1] :] -= offsets[groups.codes]
    residuals = rows @ coefficients * (1 if weights is None else weights)
    scores = residuals[:, None] * rows[:, :-1] * scales
    if clusters is not None:
        count = len(clusters.sizes)
        scores = np.column_stack([group_sums(column, clusters.codes, count) for column in scores.T])
        if places is None:
            return np.asarray(scores)
        scores = _window_sums(scores, places, width)
    return np.asarray(np.linalg.qr(scores, mode="r") if as_triangle else scores.T @ scores)


def _window_sums(cells: Array, places: Array, width: int) -> Array:
    """Two cells share ``width - distance`` windows. A run of equal windows makes one row."""
    changes = np.union1d(places, places + width)
    running = np.vstack([np.zeros(cells.shape[1]), np.cumsum(cells, axis=0)])
    entered, left = (np.searchsorted(places, changes[:-1] - by, "right") for by in (0, width))
    sums: Array = (running[entered] - running[left]) * np.sqrt(np.diff(changes) / width)[:, None]
    return sums
