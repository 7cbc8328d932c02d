"""The middle of each sandwich: a weighted sum of products of the rows' scores.

Several-way clusters weigh a pair of rows by 1 if they share any cluster. Newey-West and
Driscoll-Kraay weigh a pair of cells by ``1 - distance / (lags + 1)``, and differ only in their
cells: a unit in a period, or a whole period.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from .._base._types import Array
from .._base._warnings import AccuracyWarning, warn
from .._effects._nesting import live_sizes
from .._groups._derived import intersect, number_pairs
from .._groups._groups import Groups
from .._linalg._rank import Directions
from ._covariances import Scheme
from ._scores import Influence, Rows, Windows

# So small a share of the terms that were added and subtracted is their rounding.
_CANCELLED = 1e-13
# From here on, the clusters' sums are better squared where they lie than copied out.
_MANY_SUMS = 2**17


class Middle(NamedTuple):
    """In the units of an `Influence`, and without a small-sample factor."""

    matrix: Array
    gross: Array | None = None  # If terms were subtracted, the diagonal had they all been added.


class Timeline(NamedTuple):
    """Cells of rows on one axis, where different units lie more than `lags` apart."""

    windows: Windows
    n_periods: int
    lags: int


def sum_over_clusters(influence: Influence, rows: Rows, ways: Sequence[Groups]) -> Middle:
    """By inclusion and exclusion."""
    if len(ways) == 1:
        return Middle(_square_cluster_sums(influence, rows, ways[0]))
    terms = [(sign, _square_cluster_sums(influence, rows, by)) for sign, by in _intersections(ways)]
    matrix = np.sum([sign * term for sign, term in terms], axis=0)
    return Middle(matrix, np.sum([np.diag(term) for _, term in terms], axis=0))


def _square_cluster_sums(influence: Influence, rows: Rows, clusters: Groups) -> Array:
    if clusters.n_groups * rows.z.shape[1] < _MANY_SUMS:
        sums = influence.sum_by_cluster(rows, clusters)
        return np.asarray(sums.T @ sums)
    if clusters.sizes.max() <= 1:
        return influence.sum_squares(rows)
    places = np.arange(clusters.n_groups, dtype=np.int64)
    return influence.sum_squares(rows, Windows(clusters, places, 1))


def _intersections(
    ways: Sequence[Groups], within: Groups | None = None, sign: int = 1
) -> Iterator[tuple[int, Groups]]:
    for at, cells in enumerate(ways):
        if within is not None:
            cells = intersect([within, cells])
        yield sign, cells
        yield from _intersections(ways[at + 1 :], cells, -sign)


def without_negative_part(middle: Middle, classical: Array) -> tuple[Array, bool]:
    """The matrix with no negative variance in any direction, and whether it had one.

    Eigenvalues are taken relative to the classical covariance, so that the outcome depends neither
    on the columns' units nor on how they are combined, as by the choice of a baseline category.
    """
    matrix, gross = middle
    if gross is None or not np.isfinite(matrix).all():
        return matrix, False
    sizes = np.sqrt(np.where(gross > 0, gross, 1))
    least = np.linalg.eigvalsh(matrix / sizes / sizes[:, None]).min(initial=0)
    if is_indefinite := bool(least < -_CANCELLED * len(matrix)):
        whitening = Directions.of_gram(classical).whitening()
        values, vectors = np.linalg.eigh(whitening.T @ matrix @ whitening)
        root = classical @ whitening @ vectors * np.sqrt(np.maximum(values, 0))
        matrix = root @ root.T
    is_kept = np.diag(matrix) > _CANCELLED * gross
    return matrix * is_kept * is_kept[:, None], is_indefinite


def lay_out(scheme: Scheme, is_live: Array | None) -> Timeline:
    """The periods are the distinct times that have some weight, and each follows the last."""
    time, unit = scheme.time, scheme.unit
    assert time is not None
    numbers = np.cumsum(live_sizes(time, is_live) > 0, dtype=np.int64)
    count = int(numbers.max(initial=0))
    if count < 2:
        raise ValueError(f"time must have at least 2 periods with some weight, got {count}")
    lags = math.isqrt(math.isqrt(count)) if scheme.lags is None else scheme.lags
    if unit is None:
        cells, places = time, numbers
    else:
        periods = time.codes if count == time.n_groups else numbers[time.codes]
        cells, places = number_pairs(unit.codes, count + lags + 1, periods)
    if scheme.kind == "newey-west":
        _refuse_repeats(scheme, cells, is_live)
    if unit is None and lags >= count:
        warn(
            f"lags={lags} reaches beyond the {count} periods, which shrinks the standard errors "
            "towards 0; pass far fewer",
            AccuracyWarning,
        )
    return Timeline(Windows(cells, places, lags + 1), count, lags)


def _refuse_repeats(scheme: Scheme, cells: Groups, is_live: Array | None) -> None:
    sizes = live_sizes(cells, is_live)
    if sizes.max() <= 1:
        return
    cell = np.argmax(sizes > 1)
    row = np.argmax((cells.codes == cell) & (True if is_live is None else is_live))

    def label_of(groups: Groups | None) -> str:
        assert groups is not None
        label = groups.labels[groups.codes[row]]
        if isinstance(label, np.datetime64):
            return str(np.datetime_as_string(label, "auto"))
        return repr(str(label)) if isinstance(label, str) else str(label)

    if scheme.unit is None:
        raise ValueError(
            f"time {label_of(scheme.time)} is repeated in {sizes[cell]} rows, but "
            "cov='newey-west' without unit takes one time series; pass the unit of each row, or "
            "use cov='driscoll-kraay'"
        )
    raise ValueError(
        f"unit {label_of(scheme.unit)} and time {label_of(scheme.time)} are repeated in "
        f"{sizes[cell]} rows, but cov='newey-west' takes each pair once; drop the duplicates, or "
        "use cov='driscoll-kraay' or cov='cluster'"
    )
