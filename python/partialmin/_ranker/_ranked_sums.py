"""A ranker's sums under the likelihoods that only the labels' order decides.

The Hessian is X' (H X), with H that of the scores. Lists are taken a block at a time.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .._base._exchange import RankerSlope, RankerSums
from .._base._types import Array
from .._groups._groups import Groups
from .._lists._likelihoods import Likelihood
from .._lists._segments import segment_sum

if TYPE_CHECKING:
    from ._lists import Lists

_BLOCK_ENTRIES = 2**17
_SAMPLED_ROWS = 1024  # A sample takes the lists that start within stretches of so many rows.


class Pieces(NamedTuple):
    """What a separation leaves of the lists. Each array has an entry per row."""

    is_kept: Array
    codes: Array  # Rows compete only within their piece, which lies within a list.


def best_rows(values: Array, codes: Array, count: int) -> Array:
    """The row of a largest value in each group, or 0 if it has none."""
    peaks = np.full(count, -np.inf)
    np.maximum.at(peaks, codes, values)
    at_peak = np.flatnonzero(values == peaks[codes])
    rows = np.zeros(count, np.intp)
    rows[codes[at_peak]] = at_peak
    return rows


def ranked_slope(lists: "Lists", coef: Array) -> RankerSlope:
    """Rows are used as they are, so large values cost digits."""
    # Whole, a float32 matrix would be copied to float64 for each product.
    height = _block_height(lists.width)
    blocks = [slice(first, first + height) for first in range(0, lists.n_rows, height)]
    scores = np.concatenate([lists.x[rows] @ coef for rows in blocks])
    value, slopes = lists.likelihood(scores, out=scores)
    gradient = np.sum([slopes[rows] @ lists.x[rows] for rows in blocks], axis=0)
    return RankerSlope(loglik=-float(value), weight=lists.n_choices, gradient=gradient)


def ranked_sums(
    lists: "Lists", coef: Array, scales: Array | None, every: int = 1, pieces: Pieces | None = None
) -> RankerSums:
    weights, totals = lists.all_weights(), _no_sums(lists.width)
    for rows, members in _blocks(lists, every):
        block = _block_sums(lists, rows, members, weights[members], coef, scales, pieces)
        for name, value in block.items():
            totals[name] += value
    totals["hessian"] = _semidefinite(totals["hessian"], totals["gap_squares"])
    return RankerSums(**totals)


def _no_sums(width: int) -> dict[str, Any]:
    return (
        dict.fromkeys(("loglik", "exposure_term", "weight"), 0.0)
        | {name: np.zeros(width) for name in ("gradient", "raw_squares", "gap_squares")}
        | {name: np.zeros((width, width)) for name in ("hessian", "gradient_products")}
    )


def _block_height(width: int) -> int:
    return 1024 + _BLOCK_ENTRIES // width


def _blocks(lists: "Lists", every: int) -> Iterator[tuple[Array | slice, Array]]:
    """The rows and the lists of each block, which together hold about one list in `every`."""
    sizes = lists.groups.sizes
    starts = np.cumsum(sizes) - sizes
    members = np.flatnonzero((sizes > 0) & (starts // _SAMPLED_ROWS % every == 0))
    offsets = np.r_[0, np.cumsum(sizes[members])]
    marks = np.arange(0, offsets[-1], _block_height(lists.width))
    cuts = np.unique(np.r_[np.searchsorted(offsets, marks), len(members)])
    for first, last in pairwise(cuts):
        own, begin, end = members[first:last], offsets[first], offsets[last]
        if every == 1:
            yield slice(begin, end), own
        else:
            skipped = starts[own] - offsets[first:last]
            yield np.arange(begin, end) + skipped.repeat(sizes[own]), own


def _block_sums(
    lists: "Lists",
    rows: Array | slice,
    members: Array,
    weights: Array,
    coef: Array,
    scales: Array | None,
    pieces: Pieces | None,
) -> dict[str, Any]:
    sizes, labels = lists.groups.sizes[members], lists.y[rows]
    exposure = None if lists.exposure is None else lists.exposure[rows]
    groups = whole_lists = Groups.from_sizes(sizes)
    is_positive = labels > 0
    row_weights, starts = weights.repeat(sizes), np.cumsum(sizes) - sizes
    counts = np.add.reduceat(is_positive, starts, dtype=float)
    exposure_term = 0.0
    if exposure is not None:
        exposure_term = float(row_weights[is_positive] @ np.log(exposure[is_positive], dtype=float))
    if pieces is not None:
        groups, is_kept = Groups(pieces.codes[rows]), pieces.is_kept[rows]
        labels, exposure = labels * is_kept, is_kept * (1.0 if exposure is None else exposure)
    group_weights = np.zeros(groups.n_groups)
    group_weights[groups.codes] = row_weights
    likelihood = Likelihood(
        labels, groups, loss=lists.loss, ties=lists.ties, exposure=exposure,
        list_weights=group_weights,
    )  # fmt: skip

    x = np.asarray(lists.x[rows] if scales is None else lists.x[rows] * scales, float, order="C")
    origins = _origins(likelihood, x @ coef)[groups.codes]
    gaps = x.take(origins, axis=0)
    np.subtract(x, gaps, out=gaps)
    value, slopes = likelihood(scores := gaps @ coef)
    gradients = segment_sum(slopes[:, None] * gaps, whole_lists)
    factors = gradients
    if lists.weights_are_counts:
        factors = gradients / np.sqrt(np.where(weights > 0, weights, 1))[:, None]
    # By these multiples, the squares bound the gap between any two outcomes of a choice.
    reach = 2 * (counts.max(initial=1) if lists.ties == "exact" else 1)
    return {
        "loglik": -float(value),
        "exposure_term": exposure_term,
        "weight": float(weights @ counts),
        "gradient": gradients.sum(axis=0),
        "hessian": gaps.T @ likelihood.hvp(scores, gaps),
        "gradient_products": factors.T @ factors,
        "raw_squares": (weights * counts) @ x[origins[starts]] ** 2,
        "gap_squares": reach * np.einsum("ij,ij->j", gaps, gaps),
    }


def _origins(likelihood: Likelihood, rough_scores: Array) -> Array:
    """The row that each list is measured from: the one whose fate is least certain.

    Any fixed row might be an outlier, which would take the digits of all the others.
    """
    variances = likelihood.hessian_diagonal(rough_scores)
    merits = np.where(variances > 0, variances, -np.abs(np.nan_to_num(rough_scores)))
    return best_rows(merits, likelihood.groups.codes, likelihood.groups.n_groups)


def _semidefinite(products: Array, gap_squares: Array) -> Array:
    """The Hessian from X' (H X), in which rounding has spared the columns with least curvature."""
    if not np.isfinite(products).all():
        return products
    norms = np.sqrt(np.maximum(np.diag(products), 0))
    flatness = norms / np.sqrt(np.where(gap_squares > 0, gap_squares, 1))
    ranks = np.argsort(np.argsort(flatness))
    hessian = np.where(ranks[:, None] >= ranks, products, products.T)
    hessian *= np.outer(norms > 0, norms > 0)
    divisors = np.where(norms > 0, norms, 1)
    values, vectors = np.linalg.eigh(np.clip(hessian / divisors / divisors[:, None], -1, 1))
    root = norms[:, None] * vectors * np.sqrt(np.maximum(values, 0))
    square: Array = root @ root.T
    return square
