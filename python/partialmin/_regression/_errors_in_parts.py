"""The standard errors of a fit whose rows lie in several parts, from sums that can be merged.

Groups and clusters may both span parts.
"""

from typing import Any, NamedTuple

import numpy as np

from .._base._types import Array, ArrayLike
from .._effects._block import Rank
from .._groups._groups import as_groups
from .._linalg._centres import Centres
from ._errors_in_memory import live_rows, live_sizes
from ._mergeable import GroupSummary, locate_groups
from ._scores import Influence, Rows
from ._split_labels import concatenate_labels, distinct_labels
from ._standard_errors import Counts, Sandwich, StandardErrors, count_clusters, read_clusters


class Nesting(NamedTuple):
    """The one cluster in which each group's rows of some weight lie."""

    groups: Array  # Positions in the summary.
    clusters: Array


class Clusters(NamedTuple):
    labels: Any  # As `distinct_labels` gives them.
    sizes: Array  # Of the rows with some weight.
    nesting: Nesting | None  # None if a group crosses clusters.


class ScoreSums(NamedTuple):
    sums: Array  # As `Sandwich.finish` takes them.
    clusters: Clusters | None = None


def _find_nesting(groups: Array, clusters: Array) -> Nesting | None:
    owners = np.full(groups.max(initial=-1) + 1, -1, np.int32)
    owners[groups] = clusters
    if not np.array_equal(owners.take(groups), clusters):
        return None
    met = np.flatnonzero(owners >= 0)
    return Nesting(met, owners[met])


def sum_scores(
    summary: GroupSummary, influence: Influence, rows: Rows, labels: ArrayLike, clusters: ArrayLike
) -> ScoreSums | None:
    """For rows that went into the summary, of which `labels` names the groups. None for no rows."""
    by_cluster = None if clusters is None else read_clusters("cluster", clusters, len(rows.z))
    if len(rows.z) == 0:
        return None
    groups, positions = locate_groups(labels, summary)
    shifts, offsets = summary.centres
    shifts = shifts.take(positions if len(shifts) > 1 else [0], axis=0)
    rows = rows._replace(groups=groups, centres=Centres(shifts, offsets.take(positions, axis=0)))
    if by_cluster is None:
        return ScoreSums(influence.sum_squares(rows))

    is_live = live_rows(rows.weights)
    live = slice(None) if is_live is None else is_live
    if (nesting := _find_nesting(groups.codes[live], by_cluster.codes[live])) is not None:
        nesting = nesting._replace(groups=positions[nesting.groups])
    met = Clusters(distinct_labels(clusters, by_cluster), live_sizes(by_cluster, is_live), nesting)
    return ScoreSums(influence.sum_by_cluster(rows, by_cluster), met)


def merge_scores(*given: ScoreSums | None) -> ScoreSums | None:
    parts = [part for part in given if part is not None]
    if len(parts) <= 1:
        return parts[0] if parts else None
    met = [part.clusters for part in parts if part.clusters is not None]
    if not met:
        return ScoreSums(np.sum([part.sums for part in parts], axis=0))

    labels = concatenate_labels([part.labels for part in met])
    clusters = as_groups(labels, "clusters")
    places = np.split(clusters.codes, np.cumsum([len(part.labels) for part in met])[:-1])
    sums = np.zeros((clusters.n_groups, parts[0].sums.shape[1]))
    sizes, nestings = np.zeros(clusters.n_groups, np.int64), []
    for place, part, own in zip(places, parts, met, strict=True):
        sums[place] += part.sums
        sizes[place] += own.sizes
        if own.nesting is not None:
            nestings.append((own.nesting.groups, place[own.nesting.clusters]))
    nesting = None
    if len(nestings) == len(met):
        nesting = _find_nesting(*map(np.concatenate, zip(*nestings, strict=True)))
    return ScoreSums(sums, Clusters(distinct_labels(labels, clusters), sizes, nesting))


def errors_of_parts(
    kind: str, sandwich: Sandwich, summary: GroupSummary, scores: ScoreSums | None
) -> StandardErrors:
    """Classical errors need no scores."""
    sizes = summary.live_sizes
    counts = Counts(int(sizes.sum()), Rank(int(np.count_nonzero(sizes)), True))
    if kind == "cluster":
        met = None if scores is None else scores.clusters
        n_clusters = count_clusters(np.zeros(0) if met is None else met.sizes)
        beside = Rank(1, True) if met and met.nesting is not None else counts.intercepts
        counts = Counts(counts.rows, counts.intercepts, n_clusters, beside)
    return sandwich.finish(kind, None if scores is None else scores.sums, counts)
