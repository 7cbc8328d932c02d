"""The standard errors of a fit whose rows are all at hand."""

import numpy as np

from .._base._types import Array
from .._effects._nesting import is_nested, live_rows, live_sizes
from .._groups._groups import Groups
from .._inputs._options import Options
from .._linalg._centres import Centres
from .._linalg._ranges import are_safe_squares
from .._linalg._row_sums import with_root
from .._results._solutions import GroupedSolution, SummedSolution
from ._block_fit import Reduced
from ._scores import Rows
from ._standard_errors import Counts, Sandwich, Scatter, StandardErrors

# The means of so many groups no longer fit in the cache beside the clusters' sums.
_MANY_GROUPS = 2000


def errors_of_reduced(
    kind: str,
    clusters: Groups | None,
    reduced: Reduced,
    solution: GroupedSolution,
    options: Options,
) -> StandardErrors:
    """For any block, from the rows that it has left."""
    block, rest = reduced.block, reduced.removal.residuals
    is_live = live_rows(block.weights)
    n = block.n_rows if is_live is None else int(np.count_nonzero(is_live))
    counts = Counts(n, block._known_rank())
    if clusters is not None:
        counts = counts.clustered(live_sizes(clusters, is_live), block._rank_beside(clusters))
    sandwich = Sandwich(Scatter(reduced.root, reduced.rounding, reduced.noise), solution, options)
    rows = Rows(rest[:, :-1], rest[:, -1], block.weights, scales=reduced.scales)
    return sandwich.estimate(kind, rows, clusters, counts)


def has_usable_sums(found: SummedSolution) -> bool:
    """A column that is constant within the groups has squares of 0, and has not underflowed."""
    squares = found.sums.squares
    is_absorbed = np.append(found.fit.unidentified, False) & (squares == 0)
    return are_safe_squares(squares[~is_absorbed])


def errors_of_one_factor(
    kind: str,
    clusters: Groups | None,
    rows: Rows,
    found: SummedSolution,
    epsilons: Array,
    options: Options,
) -> StandardErrors:
    """From the rows as they were given, with no copy. Requires `has_usable_sums`."""
    groups, is_live = rows.groups, live_rows(rows.weights)
    assert groups is not None
    counts = Counts.of_one_factor(live_sizes(groups, is_live))
    lies_within = clusters is not None and is_nested(groups, clusters, is_live)
    if clusters is not None:
        counts = counts.one_factor_clustered(live_sizes(clusters, is_live), lies_within)

    sums = found.sums
    root = with_root(sums, rows.z, groups, rows.weights, rows.p).matrix
    means = sums.shifts + sums.offsets
    scatter = Scatter.about_means(root, means, sums.totals, len(rows.z), epsilons)
    offsets = sums.offsets
    if lies_within and len(sums.shifts) == 1 and len(offsets) >= _MANY_GROUPS:
        # A group's residuals add up to 0, so its sum of scores is the same about any point. Only
        # the residuals then need its mean.
        offsets = offsets @ np.append(-found.fit.slopes.x, 1)[:, None]
    rows = rows._replace(centres=Centres(sums.shifts, offsets))
    return Sandwich(scatter, found.fit, options).estimate(kind, rows, clusters, counts)
