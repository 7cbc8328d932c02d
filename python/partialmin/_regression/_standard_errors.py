"""Classical, robust and clustered standard errors. docs/effects.md states the rules."""

from typing import NamedTuple

import numpy as np

from .._base._scalars import check_choice
from .._base._types import Array, ArrayLike
from .._effects._levels import sum_levels
from .._groups._groups import Groups, as_groups
from .._inputs._options import Options
from .._linalg._ranges import column_norms
from .._linalg._rank import Directions
from .._linalg._sandwich import sandwich
from .._results._solutions import GroupedSolution
from .._results._status import bound_sides
from ._block_fit import Reduced


class StandardErrors(NamedTuple):
    kind: str
    stderr: Array
    covariance: Array
    residual_dof: int
    dof_is_exact: bool
    n_clusters: int
    sides: Array  # As `bound_sides` gives them.


def read_clusters(cov: str | None, clusters: ArrayLike, rows: int) -> Groups | None:
    if cov is not None:
        check_choice(cov, "cov", ("classical", "robust", "cluster"))
    if clusters is None:
        if cov == "cluster":
            raise ValueError("cov='cluster' needs clusters, one label per row")
        return None
    if cov != "cluster":
        raise ValueError(f"clusters is used only with cov='cluster', but cov is {cov!r}")
    groups = as_groups(clusters, "clusters")
    if groups.n_rows != rows:
        raise ValueError(f"clusters covers {groups.n_rows} rows, but Z has {rows}")
    return groups


def _count_clusters(clusters: Groups, weights: Array | None) -> int:
    count = int(np.count_nonzero(np.bincount(clusters.codes, weights)))
    if count < 2:
        raise ValueError(f"clusters must have at least 2 labels with some weight, got {count}")
    return count


@np.errstate(all="ignore")
def estimate_errors(
    kind: str,
    clusters: Groups | None,
    reduced: Reduced,
    solution: GroupedSolution,
    options: Options,
) -> StandardErrors:
    """A coefficient at a bound is taken as fixed."""
    block, coef, l2 = reduced.block, solution.slopes.x, options["l2"]
    sides = bound_sides(coef, options["lower"], options["upper"])
    free, weights = np.flatnonzero(sides == 0), block.weights
    root, noise = reduced.root[:, free], reduced.noise[free]
    directions = Directions.of_rows(root, noise)
    n = block.n_rows if weights is None else int(np.count_nonzero(weights))
    slopes, absorbed = directions.rank, block._known_rank()
    dof = np.float64(max(n - slopes - absorbed.value, 0))
    if l2 > 0:
        directions = Directions.of_rows(np.vstack([root, l2**0.5 * np.eye(len(free))]))
    whitening = directions.whitening()

    # The middle of the sandwich is formed in units in which it cannot overflow.
    rnorm = column_norms(reduced.root @ np.append(-coef, 1)[:, None])[0]
    n_clusters, is_exact = 0, absorbed.is_exact
    if kind == "classical":
        scores, correction = root @ whitening, 1 / dof
    else:
        rows, scales = reduced.removal.residuals, reduced.scales
        residuals = rows @ (np.append(-coef, 1) / scales / (rnorm or 1))
        to_whitened = np.zeros((len(scales), whitening.shape[1]))
        to_whitened[free] = whitening / scales[free, None]
        scores, correction = rows @ to_whitened, n / dof
        scores *= (residuals if weights is None else weights * residuals)[:, None]
    if clusters is not None:
        n_clusters, counted = _count_clusters(clusters, weights), block._rank_beside(clusters)
        scores, is_exact = (
            sum_levels(scores, [clusters], None).by_level,
            is_exact and counted.is_exact,
        )
        correction = (
            n_clusters / (n_clusters - 1) * (n - 1) / np.float64(n - slopes - counted.value)
        )

    middle = scores.T @ scores * (correction if dof > 0 else np.nan)
    found = sandwich(whitening, middle, np.where(solution.unidentified[free], np.nan, rnorm))
    stderr, covariance = np.full(len(coef), np.nan), np.full((len(coef), len(coef)), np.nan)
    stderr[free], covariance[np.ix_(free, free)] = found.stderr, found.matrix
    return StandardErrors(kind, stderr, covariance, int(dof), is_exact, n_clusters, sides)
