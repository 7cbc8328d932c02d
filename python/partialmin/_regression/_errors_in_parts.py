"""The standard errors of a fit whose rows lie in several parts, from sums that can be merged.

Groups and clusters may both span parts.
"""

from typing import Any, NamedTuple

import numpy as np

from .._base._types import Array, ArrayLike
from .._effects._nesting import enclosing_clusters, live_rows, live_sizes
from .._groups._groups import Groups, as_groups
from .._linalg._centres import Centres
from ._covariances import Scheme, read_covering
from ._mergeable import GroupSummary, locate_groups
from ._middles import Middle
from ._scores import Influence, Rows
from ._split_labels import concatenate_labels, distinct_labels
from ._standard_errors import Counts, Sandwich, StandardErrors


class Nesting(NamedTuple):
    """The one cluster in which each group's rows of some weight lie."""

    groups: Array  # Positions in the summary.
    clusters: Array


class Clusters(NamedTuple):
    labels: Any  # As `distinct_labels` gives them.
    sizes: Array  # Of the rows with some weight.
    nesting: Nesting | None  # None if a group crosses clusters.


class ScoreSums(NamedTuple):
    sums: Array  # As `sum_squares` or `sum_by_cluster` gives them.
    clusters: Clusters | None = None


def _as_nesting(positions: Array, enclosing: Array | None) -> Nesting | None:
    if enclosing is None:
        return None
    return Nesting(positions[enclosing >= 0], enclosing[enclosing >= 0])


def _merge_nestings(parts: list[Nesting], n_clusters: int) -> Nesting | None:
    positions, codes = map(np.concatenate, zip(*parts, strict=True))
    groups, clusters = as_groups(positions), Groups.from_codes(codes, n_clusters)
    return _as_nesting(groups.labels, enclosing_clusters(groups, clusters, None))


def sum_scores(
    summary: GroupSummary, influence: Influence, rows: Rows, labels: ArrayLike, clusters: ArrayLike
) -> ScoreSums | None:
    """For rows that went into the summary, of which `labels` names the groups. None for no rows."""
    by_cluster = None if clusters is None else read_covering(clusters, "clusters", len(rows.z))
    if len(rows.z) == 0:
        return None
    groups, positions = locate_groups(labels, summary)
    shifts, offsets = summary.centres
    shifts = shifts.take(positions if len(shifts) > 1 else [0], axis=0)
    rows = rows._replace(groups=groups, centres=Centres(shifts, offsets.take(positions, axis=0)))
    if by_cluster is None:
        return ScoreSums(influence.sum_squares(rows))

    is_live = live_rows(rows.weights)
    nesting = _as_nesting(positions, enclosing_clusters(groups, by_cluster, is_live))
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
            nestings.append(Nesting(own.nesting.groups, place[own.nesting.clusters]))
    nesting = _merge_nestings(nestings, clusters.n_groups) if len(nestings) == len(met) else None
    return ScoreSums(sums, Clusters(distinct_labels(labels, clusters), sizes, nesting))


def errors_of_parts(
    kind: str, sandwich: Sandwich, summary: GroupSummary, scores: ScoreSums | None
) -> StandardErrors:
    """Classical errors need no scores."""
    counts = Counts.of_one_factor(summary.live_sizes)
    sums = None if scores is None else scores.sums
    if kind == "cluster":
        met = (scores and scores.clusters) or Clusters(None, np.zeros(0), None)
        counts = counts.clustered([met.sizes]).with_one_factor_nested(met.nesting is not None)
        sums = None if sums is None else sums.T @ sums
    return sandwich.finish(Scheme(kind), None if sums is None else Middle(sums), counts)
