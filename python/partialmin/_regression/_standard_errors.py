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
from .._inputs._options import Options, penalty_rows
from .._linalg._ranges import column_norms
from .._linalg._rank import Directions
from .._results._solutions import GroupedSolution
from .._results._summary import coefficient_notes, conditional_note
from ._restrictions import Restrictions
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
    is_zeroed: Array | None = None  # By l1.
    is_pinned: Array | None = None  # By the rows that are held.
    rows_at_limits: tuple[int, ...] = ()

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

    def conditions(self) -> list[str]:
        """A line for each kind of thing that the errors take as fixed, though the data chose it."""
        lines = conditional_note(self.sides, self.stderr)
        if np.isnan(self.stderr).all():
            return lines
        opening, close = "The errors are conditional on", "and can be far too small"
        if self.is_zeroed is not None and self.is_zeroed.any():
            lines.append(f"{opening} the columns that l1 selected, {close}")
        if rows := ", ".join(map(str, self.rows_at_limits)):
            lines.append(f"{opening} row(s) {rows} of constraints staying at a limit, {close}")
        return lines

    def gaps(self, unidentified: Array) -> list[str]:
        """For each coefficient, why it has no error of its own, or nothing."""
        reasons = coefficient_notes(unidentified, self.sides)
        for flags, why in (
            (self.is_zeroed, "held at 0 by l1"),
            (self.is_pinned, "fixed by the constraints"),
            (self.is_vanishing, self.why_vanishing),
        ):
            for at in () if flags is None else np.flatnonzero(flags):
                reasons[at] = reasons[at] or why
        return reasons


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


class Counts(NamedTuple):
    """What the small-sample factors need. Rows and clusters count only if they have weight."""

    rows: int
    intercepts: Rank
    clusters: int = 0
    beside_clusters: Rank = Rank(0, True)  # As `Block._rank_beside` gives it.

    @classmethod
    def of_one_factor(cls, live_sizes: Array) -> "Counts":
        return cls(int(live_sizes.sum()), Rank(int(np.count_nonzero(live_sizes)), True))

    def clustered(self, live_sizes: Array, beside: Rank) -> "Counts":
        """`live_sizes` has an entry per cluster."""
        count = int(np.count_nonzero(live_sizes))
        if count < 2:
            raise ValueError(f"clusters must have at least 2 labels with some weight, got {count}")
        return self._replace(clusters=count, beside_clusters=beside)

    def one_factor_clustered(self, live_sizes: Array, is_nested: bool) -> "Counts":
        return self.clustered(live_sizes, Rank(1, True) if is_nested else self.intercepts)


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
    """The errors of a fit, but for its rows' scores.

    They are those of least squares within the directions that the fit's `Restrictions` leave open.
    """

    @np.errstate(all="ignore")
    def __init__(self, scatter: Scatter, solution: GroupedSolution, options: Options) -> None:
        coef = solution.slopes.x
        self._held = held = Restrictions.of(solution.slopes, options)
        free = held.free
        # A column that is all noise is 0, as it was to the solver.
        is_void = column_norms(scatter.root[:, free]) <= scatter.noise[free]
        root, noise, rounding = (np.where(is_void, 0, part[..., free]) for part in scatter)
        norms = np.zeros(len(coef))
        norms[free] = column_norms(root)

        moves = held.open_directions(norms[free])
        self._is_pinned = ~moves.any(axis=1)
        directions = Directions.of_rows(root @ moves, noise @ np.abs(moves))
        self._rank = directions.rank
        if (penalty := penalty_rows(options)[:, free]).any():
            directions = Directions.of_rows(
                np.vstack([root, penalty]) @ moves, noise @ np.abs(moves)
            )
        whitening = moves @ directions.whitening()

        # Each coefficient moves in a unit of its own, which is NaN if it has no error.
        to_residual = np.append(-coef, 1)
        rnorm = column_norms(scatter.root @ to_residual[:, None])[0]
        lengths = column_norms(whitening.T)
        self._units = np.where(
            solution.unidentified[free] | (lengths == 0), np.nan, rnorm * lengths
        )
        bread = whitening @ (whitening.T / np.where(lengths > 0, lengths, 1))
        self._classical = (root @ bread).T @ (root @ bread)

        of_scores = np.zeros((len(coef), len(free)))
        of_scores[free] = norms[free, None] * bread
        column_scales = np.where(norms > 0, 1 / norms, 0)
        self.influence = Influence(to_residual / (rnorm or 1), column_scales, of_scores)

        # The residuals and the whitened columns are known to these shares of their norms.
        self._residual_blur = scatter.rounding @ np.abs(to_residual) / rnorm
        self._column_blur = np.linalg.norm(rounding @ np.abs(whitening))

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
        n, free, size = counts.rows, self._held.free, len(self._held.sides)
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
        is_pinned = np.zeros(size, bool)
        is_pinned[free] = self._is_pinned
        is_exact = counts.intercepts.is_exact and counts.beside_clusters.is_exact
        return StandardErrors(
            kind,
            stderr,
            covariance,
            int(dof),
            is_exact,
            counts.clusters,
            self._held.sides,
            is_vanishing,
            why,
            self._held.is_zeroed,
            is_pinned,
            self._held.at_limits,
        )


def warn_if_vanishing(errors: StandardErrors, names: Names) -> None:
    if errors.is_vanishing is not None and errors.is_vanishing.any():
        column = flagged(errors.is_vanishing, names)[0]
        warn(
            f"the data determines no standard error for column {column!r}, "
            f"since {errors.why_vanishing}; any such error is NaN",
            AccuracyWarning,
        )
