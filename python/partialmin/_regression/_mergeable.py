"""Grouped rows reduced to a summary that can be merged with those of other rows."""

from typing import Any, NamedTuple

import numpy as np

from .._base._exchange import Intercepts
from .._base._types import EPSILON, Array, ArrayLike, Names
from .._groups._groups import Groups, as_groups, check_covers
from .._groups._means import group_means
from .._inputs._arrays import check_finite, check_weights
from .._inputs._options import Options
from .._linalg._centres import Centres, centre
from .._linalg._ranges import column_norms, weights_in_range
from .._linalg._row_sums import root_of_rows, sum_rows
from .._nnls._noisy import solve_noisy
from .._results._solutions import GroupedSolution
from .._results._status import check_representable
from ._grouped_fit import GroupedFit
from ._split_labels import concatenate_labels, distinct_labels, positions_among


class GroupSummary(NamedTuple):
    """Its size follows the groups, and not the rows."""

    n_rows: int
    labels: Any  # As `distinct_labels` gives them.
    totals: Array
    centres: Centres
    root: Array | None  # Rows with the scatter about the means. Unlike it, they square nothing.
    epsilons: Array  # Of the columns of Z, as they were given.


def _reduce(
    x: Array, target: Array | None, groups: Groups, weights: Array | None, keeps_root: bool
) -> tuple[Array, Centres, Array | None]:
    weights, unit = weights_in_range(weights)
    if keeps_root:
        sums = root_of_rows(x, groups, weights, "Z", None, target)
        return sums.totals * unit, Centres(sums.shifts, sums.offsets), sums.matrix * np.sqrt(unit)
    sums = sum_rows(x, groups, weights)
    centres = Centres(sums.shifts, sums.offsets)
    if not np.isfinite(sums.matrix).all():  # A NaN may have spoilt other columns' means.
        centres = centre(x.astype(float, copy=False), groups, weights)[0]
    return sums.totals * unit, centres, None


def summarise(
    z: Array,
    p: Array | None,
    labels: ArrayLike,
    weights: Array | None,
    names: Names,
    epsilons: Array,
) -> GroupSummary | None:
    """None for no rows. Without `p` only the means are kept, and NaN is no error."""
    groups = as_groups(labels)
    check_covers(groups, len(z), "Z")
    if len(z) == 0:
        return None
    check_weights(weights, "weights")
    try:
        parts = _reduce(z, p, groups, weights, p is not None)
    except ValueError:
        check_finite(z, "Z", names)
        check_finite(np.asarray(p), "p")
        raise
    return GroupSummary(len(z), distinct_labels(labels, groups), *parts, epsilons)


@np.errstate(all="ignore")
def merge(*summaries: GroupSummary | None) -> GroupSummary | None:
    """The parts' means count as weighted rows, whose own scatter adds to that within the parts."""
    parts = [part for part in summaries if part is not None]
    if len(parts) <= 1:
        return parts[0] if parts else None
    labels = concatenate_labels([part.labels for part in parts])
    groups, weights = as_groups(labels), np.concatenate([part.totals for part in parts])
    rows = np.concatenate([part.centres.shifts for part in parts])
    shifts = group_means(rows, groups, weights=weights)
    rows -= shifts.take(groups.codes, axis=0)
    rows += np.concatenate([part.centres.offsets for part in parts])

    roots = [part.root for part in parts if part.root is not None]
    totals, rest, root = _reduce(rows, None, groups, weights, len(roots) > 0)
    if root is not None:
        root = np.asarray(np.linalg.qr(np.vstack([root, *roots]), mode="r"))
    n_rows = sum(part.n_rows for part in parts)
    return GroupSummary(
        n_rows,
        distinct_labels(labels, groups),
        totals,
        Centres(shifts, rest.shifts + rest.offsets),
        root,
        np.max([part.epsilons for part in parts], axis=0),
    )


@np.errstate(all="ignore")
def subtract_means(z: Array, labels: ArrayLike, summary: GroupSummary | None) -> Array:
    """For rows that went into the summary."""
    if summary is None or len(z) == 0:
        return z
    groups = as_groups(labels)
    positions = positions_among(summary.labels, distinct_labels(labels, groups))
    if (positions < 0).any():
        raise ValueError("groups changed between the two passes; persist data that is random")
    rows = summary.centres.subtract_from(z, positions[groups.codes])
    return rows.astype(z.dtype, copy=False)


@np.errstate(all="ignore")
def fit_summary(
    summary: GroupSummary | None, names: Names, options: Options, coded: Groups | None
) -> GroupedFit:
    """If there is `coded`, the summary's labels are its codes."""
    if summary is None:
        width = len(options["lower"])
        none, nothing = np.zeros(0, np.intp), np.zeros((0, width + 1))
        centres = Centres(nothing, nothing)
        summary = GroupSummary(0, none, np.zeros(0), centres, nothing, np.zeros(width))
    assert summary.root is not None
    means = summary.centres.shifts + summary.centres.offsets
    between, within = (
        column_norms(means * np.sqrt(summary.totals)[:, None]),
        column_norms(summary.root),
    )
    noise = EPSILON * (4 * between + (8 + np.sqrt(summary.n_rows)) * within)
    coarse = np.where(summary.epsilons > EPSILON, summary.epsilons, 0)
    noise[:-1] += coarse * np.hypot(between, within)[:-1]
    found = solve_noisy(summary.root.copy(), noise, options)  # The network may unalign it.
    intercepts = means @ np.append(-found.slopes.x, 1)
    check_representable(intercepts, "Z", "p")
    if coded is None:
        groups = as_groups(summary.labels)
        free = Intercepts(intercepts, groups.labels, summary.totals, is_zoned=groups._is_zoned)
    else:
        values, totals = np.zeros((2, coded.n_groups))
        values[summary.labels], totals[summary.labels] = intercepts, summary.totals
        free = Intercepts(values, coded.labels, totals, is_zoned=coded._is_zoned)
    solution = GroupedSolution(found.slopes, found.unidentified, free, summary.n_rows)
    return GroupedFit._of(solution, names)
