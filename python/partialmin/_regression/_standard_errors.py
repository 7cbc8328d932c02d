"""Classical, robust and clustered standard errors. docs/effects.md states the rules."""

from typing import NamedTuple

import numpy as np

from .._base._scalars import check_choice
from .._base._types import Array, ArrayLike, Names
from .._base._warnings import AccuracyWarning, warn
from .._effects._levels import sum_levels
from .._groups._groups import Groups, as_groups
from .._inputs._columns import flagged
from .._inputs._options import Options
from .._linalg._ranges import column_norms
from .._linalg._rank import Directions
from .._linalg._sandwich import sandwich
from .._results._solutions import GroupedSolution
from .._results._status import bound_sides
from ._block_fit import Reduced

# An error above this share of the classical one is never taken for rounding.
_MOST_ROUNDING = 1e-4


class StandardErrors(NamedTuple):
    kind: str
    stderr: Array
    covariance: Array
    residual_dof: int
    dof_is_exact: bool
    n_clusters: int
    sides: Array  # As `bound_sides` gives them.
    is_vanishing: Array | None = None  # Flags the errors that came out as rounding, and are NaN.
    why_vanishing: str = ""

    def describe(self) -> str:
        if self.n_clusters and self.residual_dof > 0:
            bound = "" if self.dof_is_exact else "; the effects' rank is an upper bound"
            return (
                f"Standard errors: clustered in {self.n_clusters} groups; "
                f"t has {self.n_clusters - 1} degrees of freedom{bound}"
            )
        bound = "" if self.dof_is_exact else " (a lower bound)"
        none = ", so there are none" if self.residual_dof == 0 else ""
        kind = f"clustered in {self.n_clusters} groups" if self.n_clusters else self.kind
        return (
            f"Standard errors: {kind}; {self.residual_dof} residual degrees of freedom{bound}{none}"
        )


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


def _whitened_scores(
    reduced: Reduced, coef: Array, free: Array, whitening: Array, rnorm: float
) -> Array:
    """Each row's weighted residual, as a share of `rnorm`, times its whitened free columns."""
    rows, scales, weights = reduced.removal.residuals, reduced.scales, reduced.block.weights
    residuals = rows @ (np.append(-coef, 1) / scales / (rnorm or 1))
    to_whitened = np.zeros((len(scales), whitening.shape[1]))
    to_whitened[free] = whitening / scales[free, None]
    scores: Array = rows @ to_whitened
    scores *= (residuals if weights is None else weights * residuals)[:, None]
    return scores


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
    classical_middle = (root @ whitening).T @ (root @ whitening) / dof
    middle, n_clusters, is_exact = classical_middle, 0, absorbed.is_exact
    if kind != "classical":
        scores, correction = _whitened_scores(reduced, coef, free, whitening, rnorm), n / dof
        if clusters is not None:
            n_clusters, counted = _count_clusters(clusters, weights), block._rank_beside(clusters)
            scores, is_exact = (
                sum_levels(scores, [clusters], None).by_level,
                is_exact and counted.is_exact,
            )
            correction = (
                n_clusters / (n_clusters - 1) * (n - 1) / np.float64(n - slopes - counted.value)
            )
        middle = scores.T @ scores * correction
    middle = middle if dof > 0 else middle * np.nan

    scales = np.where(solution.unidentified[free], np.nan, rnorm)
    is_vanishing, why = np.zeros(len(coef), bool), ""
    # The residuals and the whitened columns are known to these shares of their norms.
    residual_blur = reduced.rounding @ np.abs(np.append(coef, 1)) / rnorm
    column_blur = np.linalg.norm(reduced.rounding[free] @ np.abs(whitening))
    if dof > 0 and not residual_blur < 1:
        is_vanishing[free], why = ~np.isnan(scales), "the fit is exact but for rounding"
    elif dof > 0 and kind != "classical":
        share = min((residual_blur + column_blur) * np.sqrt(n), _MOST_ROUNDING)
        floors = share * sandwich(whitening, classical_middle, scales).stderr
        is_vanishing[free] = sandwich(whitening, middle, scales).stderr <= floors
        why = "its score is 0 in every " + ("row" if clusters is None else "cluster")
    found = sandwich(whitening, middle, np.where(is_vanishing[free], np.nan, scales))
    stderr, covariance = np.full(len(coef), np.nan), np.full((len(coef), len(coef)), np.nan)
    stderr[free], covariance[np.ix_(free, free)] = found.stderr, found.matrix
    return StandardErrors(
        kind, stderr, covariance, int(dof), is_exact, n_clusters, sides, is_vanishing, why
    )


def warn_if_vanishing(errors: StandardErrors, names: Names) -> None:
    if errors.is_vanishing is not None and errors.is_vanishing.any():
        column = flagged(errors.is_vanishing, names)[0]
        warn(
            f"the data determines no standard error for column {column!r}, "
            f"since {errors.why_vanishing}; any such error is NaN",
            AccuracyWarning,
        )
