"""The standard errors of a fit whose rows are all at hand."""

import numpy as np

from .._base._types import Array
from .._effects._nesting import is_nested, live_rows, live_sizes
from .._inputs._options import Options
from .._linalg._centres import Centres
from .._linalg._ranges import are_safe_squares
from .._linalg._row_sums import with_root
from .._results._solutions import GroupedSolution, SummedSolution
from ._block_fit import Reduced
from ._covariances import Scheme
from ._middles import Middle, lay_out, sum_over_clusters
from ._scores import Influence, Rows
from ._standard_errors import Counts, Sandwich, Scatter, StandardErrors

# The means of so many groups no longer fit in the cache beside the clusters' sums.
_MANY_GROUPS = 2000


def errors_of_reduced(
    scheme: Scheme,
    reduced: Reduced,
    solution: GroupedSolution,
    options: Options,
    *,
    is_likelihood: bool = False,
) -> StandardErrors:
    """For any block, from the rows that it has left.

    With `is_likelihood`, they are the last weighted least-squares step of a Poisson or logit fit.
    """
    block, rest = reduced.block, reduced.removal.residuals
    is_live = live_rows(block.weights)
    n = block.n_rows if is_live is None else int(np.count_nonzero(is_live))
    rank = block._known_rank()
    counts = _count_clusters(Counts(n, rank, rank), scheme, is_live)
    if scheme.clusters:
        counts = counts._replace(counted=block._rank_beside(*scheme.clusters))
    sandwich = Sandwich(Scatter(reduced.root, reduced.rounding, reduced.noise), solution, options)
    rows = Rows(rest[:, :-1], rest[:, -1], block.weights, scales=reduced.scales)
    middle, counts = _sum_middle(scheme, sandwich.influence, rows, is_live, counts)
    return sandwich.finish(scheme, middle, counts, is_likelihood=is_likelihood)


def has_usable_sums(found: SummedSolution) -> bool:
    """A column that is constant within the groups has squares of 0, and has not underflowed."""
    squares = found.sums.squares
    is_absorbed = np.append(found.fit.unidentified, False) & (squares == 0)
    return are_safe_squares(squares[~is_absorbed])


def errors_of_one_factor(
    scheme: Scheme,
    rows: Rows,
    found: SummedSolution,
    epsilons: Array,
    options: Options,
) -> StandardErrors:
    """From the rows as they were given, with no copy. Requires `has_usable_sums`."""
    groups, is_live = rows.groups, live_rows(rows.weights)
    assert groups is not None
    is_within = [is_nested(groups, clusters, is_live) for clusters in scheme.clusters]
    counts = _count_clusters(Counts.of_one_factor(live_sizes(groups, is_live)), scheme, is_live)
    counts = counts.with_one_factor_nested(any(is_within))

    sums = found.sums
    root = with_root(sums, rows.z, groups, rows.weights, rows.p).matrix
    means = sums.shifts + sums.offsets
    scatter = Scatter.about_means(root, means, sums.totals, len(rows.z), epsilons)
    offsets = sums.offsets
    if is_within == [True] and len(sums.shifts) == 1 and len(offsets) >= _MANY_GROUPS:
        # A group's residuals add up to 0, so its sum of scores is the same about any point. Only
        # the residuals then need its mean.
        offsets = offsets @ np.append(-found.fit.slopes.x, 1)[:, None]
    rows = rows._replace(centres=Centres(sums.shifts, offsets))
    sandwich = Sandwich(scatter, found.fit, options)
    return sandwich.finish(scheme, *_sum_middle(scheme, sandwich.influence, rows, is_live, counts))


def _count_clusters(counts: Counts, scheme: Scheme, is_live: Array | None) -> Counts:
    sizes = [live_sizes(clusters, is_live) for clusters in scheme.clusters]
    return counts.clustered(sizes, scheme.names) if sizes else counts


def _sum_middle(
    scheme: Scheme, influence: Influence, rows: Rows, is_live: Array | None, counts: Counts
) -> tuple[Middle | None, Counts]:
    if scheme.clusters:
        return sum_over_clusters(influence, rows, scheme.clusters), counts
    if scheme.time is not None:
        timeline = lay_out(scheme, is_live)
        counts = counts._replace(periods=timeline.n_periods, lags=timeline.lags)
        return Middle(influence.sum_squares(rows, timeline.windows)), counts
    return (Middle(influence.sum_squares(rows)) if scheme.kind == "robust" else None), counts
