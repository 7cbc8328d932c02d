"""Classical, robust and clustered standard errors. docs/effects.md states the rules.

A `Sandwich` is made from the fit alone. Its `influence` sums any block of rows, and `finish` turns
the total over the blocks into errors.
"""

from typing import NamedTuple

import numpy as np

from .._base._scalars import check_choice
from .._base._types import EPSILON, Array, ArrayLike, Names
from .._base._warnings import AccuracyWarning, warn
from .._effects._block import Rank
from .._groups._groups import Groups, as_groups
from .._inputs._columns import flagged
from .._inputs._options import Options
from .._linalg._ranges import column_norms
from .._linalg._rank import Directions
from .._results._solutions import GroupedSolution
from .._results._status import bound_sides
from ._scores import Influence, Rows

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


def check_cov(cov: str | None, clusters: ArrayLike) -> None:
    if cov is not None:
        check_choice(cov, "cov", ("classical", "robust", "cluster"))
    if clusters is None and cov == "cluster":
        raise ValueError("cov='cluster' needs clusters, one label per row")
    if clusters is not None and cov != "cluster":
        raise ValueError(f"clusters is used only with cov='cluster', but cov is {cov!r}")


def read_clusters(cov: str | None, clusters: ArrayLike, rows: int) -> Groups | None:
    check_cov(cov, clusters)
    if clusters is None:
        return None
    groups = as_groups(clusters, "clusters")
    if groups.n_rows != rows:
        raise ValueError(f"clusters covers {groups.n_rows} rows, but Z has {rows}")
    return groups


def count_clusters(has_weight: Array) -> int:
    """`has_weight` has an entry per cluster."""
    count = int(np.count_nonzero(has_weight))
    if count < 2:
        raise ValueError(f"clusters must have at least 2 labels with some weight, got {count}")
    return count


class Counts(NamedTuple):
    """What the small-sample factors need. Rows and clusters count only if they have weight."""

    rows: int
    intercepts: Rank
    clusters: int = 0
    beside_clusters: Rank = Rank(0, True)  # As `Block._rank_beside` gives it.


class Scatter(NamedTuple):
    """What the intercepts leave of [Z p]."""

    root: Array  # Few rows with the same weighted Gram matrix.
    rounding: Array  # The norm of the error that working in float64 left in each column.
    noise: Array  # The same, with that of a column which was given in a coarser type.

    @classmethod
    def about_means(
        cls, root: Array, means: Array, totals: Array, n_rows: int, epsilons: Array
    ) -> "Scatter":
        """For one factor, whose groups have these total weights. `epsilons` are those of Z."""
        between, within = column_norms(means * np.sqrt(totals)[:, None]), column_norms(root)
        rounding = EPSILON * (4 * between + (8 + np.sqrt(n_rows)) * within)
        coarseness = np.append(np.where(epsilons > EPSILON, epsilons, 0), 0)
        return cls(root, rounding, rounding + coarseness * np.hypot(between, within))


class Sandwich:
    """The errors of a fit, but for its rows' scores. A coefficient at a bound is taken as fixed."""

    @np.errstate(all="ignore")
    def __init__(self, scatter: Scatter, solution: GroupedSolution, options: Options) -> None:
        coef, l2 = solution.slopes.x, options["l2"]
        self._sides = bound_sides(coef, options["lower"], options["upper"])
        self._free = free = np.flatnonzero(self._sides == 0)
        root = scatter.root[:, free]
        directions = Directions.of_rows(root, scatter.noise[free])
        self._rank = directions.rank
        if l2.any():
            directions = Directions.of_rows(np.vstack([root, np.diag(np.sqrt(l2[free]))]))
        whitening = directions.whitening()

        # Each coefficient moves in a unit of its own, which is NaN if it has no error.
        to_residual = np.append(-coef, 1)
        rnorm = column_norms(scatter.root @ to_residual[:, None])[0]
        lengths = column_norms(whitening.T)
        self._units = np.where(
            solution.unidentified[free] | (lengths == 0), np.nan, rnorm * lengths
        )
        bread = whitening @ (whitening.T / np.where(lengths > 0, lengths, 1))
        self._classical = (root @ bread).T @ (root @ bread)

        norms = np.zeros(len(coef))
        norms[free] = column_norms(root)
        of_scores = np.zeros((len(coef), len(free)))
        of_scores[free] = norms[free, None] * bread
        column_scales = np.where(norms > 0, 1 / norms, 0)
        self.influence = Influence(to_residual / (rnorm or 1), column_scales, of_scores)

        # The residuals and the whitened columns are known to these shares of their norms.
        self._residual_blur = scatter.rounding @ np.abs(to_residual) / rnorm
        self._column_blur = np.linalg.norm(scatter.rounding[free] @ np.abs(whitening))

    def estimate(
        self, kind: str, rows: Rows, clusters: Groups | None, counts: Counts
    ) -> StandardErrors:
        """For rows that are all in one block."""
        if clusters is not None:
            return self.finish(kind, self.influence.sum_by_cluster(rows, clusters), counts)
        sums = self.influence.sum_squares(rows) if kind == "robust" else None
        return self.finish(kind, sums, counts)

    @np.errstate(all="ignore")
    def finish(self, kind: str, sums: Array | None, counts: Counts) -> StandardErrors:
        """`sums` is the total of `sum_squares` if robust, of `sum_by_cluster`, or else None."""
        n, free, size = counts.rows, self._free, len(self._sides)
        dof = np.float64(max(n - self._rank - counts.intercepts.value, 0))
        middle = classical = self._classical / dof
        if sums is not None and kind == "robust":
            middle = sums * (n / dof)
        elif sums is not None:
            left = np.float64(n - self._rank - counts.beside_clusters.value)
            middle = sums.T @ sums * (counts.clusters / (counts.clusters - 1) * (n - 1) / left)
        middle = middle if dof > 0 else middle * np.nan
        spreads, has_error = np.sqrt(np.diag(middle)), ~np.isnan(self._units)

        is_vanishing, why = np.zeros(size, bool), ""
        if dof > 0 and not self._residual_blur < 1:
            is_vanishing[free], why = has_error, "the fit is exact but for rounding"
        elif dof > 0 and kind != "classical":
            share = min((self._residual_blur + self._column_blur) * np.sqrt(n), _MOST_ROUNDING)
            is_vanishing[free] = has_error & (spreads <= share * np.sqrt(np.diag(classical)))
            why = "its score is 0 in every " + ("row" if kind == "robust" else "cluster")

        units = np.where(is_vanishing[free], np.nan, self._units)
        stderr, covariance = np.full(size, np.nan), np.full((size, size), np.nan)
        stderr[free], covariance[free[:, None], free] = (
            units * spreads,
            middle * units * units[:, None],
        )
        is_exact = counts.intercepts.is_exact and counts.beside_clusters.is_exact
        return StandardErrors(
            kind,
            stderr,
            covariance,
            int(dof),
            is_exact,
            counts.clusters,
            self._sides,
            is_vanishing,
            why,
        )


def warn_if_vanishing(errors: StandardErrors, names: Names) -> None:
    if errors.is_vanishing is not None and errors.is_vanishing.any():
        column = flagged(errors.is_vanishing, names)[0]
        warn(
            f"the data determines no standard error for column {column!r}, "
            f"since {errors.why_vanishing}; any such error is NaN",
            AccuracyWarning,
        )
