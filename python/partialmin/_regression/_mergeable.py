"""Grouped rows reduced to a summary that can be merged with those of other rows."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .._base._exchange import Intercepts
from .._base._types import Array, ArrayLike, Names
from .._effects._nesting import live_rows, live_sizes
from .._groups._groups import Groups, as_groups, check_covers
from .._groups._means import group_means
from .._inputs._arrays import check_finite, check_weights
from .._inputs._options import Options
from .._linalg._centres import Centres, centre
from .._linalg._ranges import column_norms, weights_in_range
from .._linalg._row_sums import root_about_one_shift, root_of_rows, sum_rows
from .._nnls._noisy import solve_noisy
from .._results._solutions import GroupedSolution
from .._results._status import Status, check_representable
from ._split_labels import concatenate_labels, distinct_labels, positions_among
from ._standard_errors import Scatter

Features: TypeAlias = Array | tuple[Array, ...]  # A matrix, or its columns where they lie.


def _as_matrix(x: Features) -> Array:
    return np.stack(x).T if isinstance(x, tuple) else x


class GroupSummary(NamedTuple):
    """Its size follows the groups, and not the rows."""

    n_rows: int
    labels: Any  # As `distinct_labels` gives them.
    totals: Array
    live_sizes: Array  # Of the rows with some weight.
    centres: Centres  # If there is a root, all the groups may share one row of shifts.
    root: Array | None  # Rows with the scatter about the means. Unlike it, they square nothing.
    epsilons: Array  # Of the columns of Z, as they were given.


def _reduce(
    x: Features, target: Array | None, groups: Groups, weights: Array | None
) -> tuple[Array, Centres, Array | None]:
    """Without a target only the means are kept."""
    weights, unit = weights_in_range(weights)
    if target is not None:
        sums = root_about_one_shift(x, target, groups, weights)
        sums = sums or root_of_rows(_as_matrix(x), groups, weights, "Z", None, target)
        return sums.totals * unit, Centres(sums.shifts, sums.offsets), sums.matrix * np.sqrt(unit)
    x = _as_matrix(x)
    sums = sum_rows(x, groups, weights)
    centres = Centres(sums.shifts, sums.offsets)
    if not np.isfinite(sums.matrix).all():  # A NaN may have spoilt other columns' means.
        centres = centre(x.astype(float, copy=False), groups, weights)[0]
    return sums.totals * unit, centres, None


def summarise(
    z: Features,
    p: Array | None,
    labels: ArrayLike,
    weights: Array | None,
    names: Names,
    epsilons: Array,
) -> GroupSummary | None:
    """None for no rows. Without `p` only the means are kept, and NaN is no error."""
    groups = as_groups(labels)
    check_covers(groups, len(z[0] if isinstance(z, tuple) else z), "Z")
    if groups.n_rows == 0:
        return None
    check_weights(weights, "weights")
    try:
        totals, centres, root = _reduce(z, p, groups, weights)
    except ValueError:
        check_finite(_as_matrix(z), "Z", names)
        check_finite(np.asarray(p), "p")
        raise
    sizes = live_sizes(groups, live_rows(weights))
    labels = distinct_labels(labels, groups)
    return GroupSummary(groups.n_rows, labels, totals, sizes, centres, root, epsilons)


def _have_like_shifts(parts: list[GroupSummary]) -> bool:
    """Whether each part has one shift, and loses at most 3 bits by moving to the first part's."""
    return all(
        part.root is not None
        and len(part.centres.shifts) == 1
        and np.all(
            np.abs(part.centres.shifts - parts[0].centres.shifts) * np.sqrt(part.totals.sum())
            <= 8 * column_norms(part.root)
        )
        for part in parts
    )


def _align_means(parts: list[GroupSummary], groups: Groups, weights: Array) -> tuple[Array, Array]:
    """Shifts for the merged groups, and all the parts' means less those."""
    rows = np.concatenate([part.centres.offsets for part in parts])
    if _have_like_shifts(parts):
        shifts = parts[0].centres.shifts
        blocks = np.split(rows, np.cumsum([len(part.totals) for part in parts])[:-1])
        for block, part in zip(blocks[1:], parts[1:], strict=True):
            block += part.centres.shifts - shifts
        return shifts, rows
    own = np.concatenate([np.broadcast_to(s, o.shape) for s, o in (part.centres for part in parts)])
    shifts = group_means(own, groups, weights=weights)
    own -= shifts.take(groups.codes, axis=0)
    rows += own
    return shifts, rows


@np.errstate(all="ignore")
def merge(*summaries: GroupSummary | None) -> GroupSummary | None:
    """The parts' means count as weighted rows, whose own scatter adds to that within the parts."""
    parts = [part for part in summaries if part is not None]
    if len(parts) <= 1:
        return parts[0] if parts else None
    labels = concatenate_labels([part.labels for part in parts])
    groups, weights = as_groups(labels), np.concatenate([part.totals for part in parts])
    shifts, rows = _align_means(parts, groups, weights)

    roots = [part.root for part in parts if part.root is not None]
    x, target = (rows[:, :-1], rows[:, -1]) if roots else (rows, None)
    totals, rest, root = _reduce(x, target, groups, weights)
    if root is not None:
        root = np.asarray(np.linalg.qr(np.vstack([root, *roots]), mode="r"))
    sizes = np.bincount(groups.codes, np.concatenate([part.live_sizes for part in parts]))
    return GroupSummary(
        sum(part.n_rows for part in parts),
        distinct_labels(labels, groups),
        totals,
        sizes.astype(np.int64),
        Centres(shifts, rest.shifts + rest.offsets),
        root,
        np.max([part.epsilons for part in parts], axis=0),
    )


def locate_groups(labels: ArrayLike, summary: GroupSummary) -> tuple[Groups, Array]:
    """The groups of rows that went into the summary, and where each is in it."""
    groups = as_groups(labels)
    positions = positions_among(summary.labels, distinct_labels(labels, groups))
    if (positions < 0).any():
        raise ValueError("groups changed between the two passes; persist data that is random")
    return groups, positions


@np.errstate(all="ignore")
def subtract_means(z: Array, labels: ArrayLike, summary: GroupSummary | None) -> Array:
    """For rows that went into the summary."""
    if summary is None or len(z) == 0:
        return z
    groups, positions = locate_groups(labels, summary)
    rows = summary.centres.subtract_from(z, positions[groups.codes])
    return rows.astype(z.dtype, copy=False)


def summary_of_no_rows(width: int) -> GroupSummary:
    none, nothing = np.zeros(0, np.intp), np.zeros((0, width + 1))
    centres = Centres(nothing, nothing)
    return GroupSummary(0, none, np.zeros(0), none, centres, nothing, np.zeros(width))


@np.errstate(all="ignore")
def solve_summary(
    summary: GroupSummary, options: Options, coded: Groups | None
) -> tuple[GroupedSolution, Scatter]:
    """If there is `coded`, the summary's labels are its codes."""
    assert summary.root is not None
    means, root = np.add(*summary.centres), summary.root.copy()  # The network may unalign it.
    scatter = Scatter.about_means(root, means, summary.totals, summary.n_rows, summary.epsilons)
    found = solve_noisy(root, scatter.noise, options)
    intercepts = means @ np.append(-found.slopes.x, 1)
    if found.slopes.status is not Status.INFEASIBLE:
        check_representable(intercepts, "Z", "p")
    if coded is None:
        groups = as_groups(summary.labels)
        free = Intercepts(intercepts, groups.labels, summary.totals, is_zoned=groups._is_zoned)
    else:
        values, totals = np.zeros((2, coded.n_groups))
        values[summary.labels], totals[summary.labels] = intercepts, summary.totals
        free = Intercepts(values, coded.labels, totals, is_zoned=coded._is_zoned)
    singletons = int(np.count_nonzero(summary.live_sizes == 1))
    solution = GroupedSolution(found.slopes, found.unidentified, free, summary.n_rows, singletons)
    return solution, scatter
