"""Classical, robust and clustered standard errors. docs/effects.md states the rules."""

import numpy as np

from .._base._scalars import check_choice
from .._base._types import Array, ArrayLike, StandardErrors
from .._effects._block import Block
from .._effects._levels import sum_levels
from .._groups._groups import Groups, as_groups
from .._inputs._options import Options
from .._linalg._rank import SingularDirections, column_norms
from ._block_fit import Reduced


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
    block: Block,
    reduced: Reduced,
    coef: Array,
    unidentified: Array,
    options: Options,
) -> StandardErrors:
    """A coefficient at a bound is taken as fixed."""
    sides = np.where(coef <= options.lower, 1, np.where(coef >= options.upper, -1, 0))
    free, weights = np.flatnonzero(sides == 0), block.weights
    root, noise = reduced.root[:, free], reduced.noise[free]
    directions = SingularDirections(root, noise)
    n = block.n_rows if weights is None else int(np.count_nonzero(weights))
    slopes, absorbed = directions.left.shape[1], block._known_rank()
    dof = np.float64(max(n - slopes - absorbed.value, 0))
    if options.l2 > 0:
        directions = SingularDirections(np.vstack([root, options.l2**0.5 * np.eye(len(free))]))
    whitening = directions.inverse_root()

    # The middle of the sandwich is formed in units in which it cannot overflow.
    rnorm = column_norms(reduced.root @ np.append(-coef, 1)[:, None])[0]
    n_clusters, is_exact = 0, absorbed.is_exact
    if kind == "classical":
        scores, correction = root @ whitening, 1 / dof
    else:
        rows, scales = reduced.removal.residuals, reduced.scales
        residuals = rows @ (np.append(-coef, 1) / scales / (rnorm or 1))
        spread = np.zeros((len(scales), whitening.shape[1]))
        spread[free] = whitening / scales[free, None]
        scores, correction = rows @ spread, n / dof
        scores *= (residuals if weights is None else weights * residuals)[:, None]
    if clusters is not None:
        n_clusters, counted = _count_clusters(clusters, weights), block._rank_beside(clusters)
        scores, is_exact = sum_levels(scores, [clusters], None)[0], is_exact and counted.is_exact
        correction = (
            n_clusters / (n_clusters - 1) * (n - 1) / np.float64(n - slopes - counted.value)
        )

    lengths = column_norms(whitening.T)
    unit = whitening / lengths[:, None]
    inner = unit @ (scores.T @ scores) @ unit.T * (correction if dof > 0 else np.nan)
    stderr, covariance = np.full(len(coef), np.nan), np.full((len(coef), len(coef)), np.nan)
    sizes = np.where(unidentified[free], np.nan, rnorm * lengths)
    stderr[free] = sizes * np.sqrt(np.maximum(np.diag(inner), 0))
    covariance[np.ix_(free, free)] = (inner + inner.T) / 2 * sizes * sizes[:, None]
    return StandardErrors(kind, stderr, covariance, int(dof), is_exact, n_clusters, sides)
