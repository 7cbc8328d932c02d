"""Standard errors of every kind. docs/inference.md states the rules.

A `Sandwich` is made from the fit alone. Its `influence` sums any block of rows, and `finish` turns
the total over the blocks into errors.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._base._types import EPSILON, Array, Names
from .._base._warnings import AccuracyWarning, warn
from .._effects._block import Rank
from .._inputs._columns import flagged
from .._inputs._options import Options, penalty_rows
from .._linalg._ranges import column_norms
from .._linalg._rank import Directions
from .._results._solutions import GroupedSolution
from .._results._summary import coefficient_notes, conditional_note
from ._covariances import Scheme
from ._middles import Middle, without_negative_part
from ._restrictions import Restrictions
from ._scores import Influence

# An error above this share of the classical one is never taken for rounding.
_MOST_ROUNDING = 1e-4
_SUMMED_IN = {
    "robust": "row",
    "cluster": "cluster",
    "newey-west": "row",
    "driscoll-kraay": "period",
}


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
    is_normal: bool = False  # Whether the fit maximised a likelihood.
    ways: tuple[int, ...] = ()  # The count of each clustering. `n_clusters` is the least.
    way_names: Names = None
    n_periods: int = 0
    lags: int = 0
    is_repaired: bool = False  # Whether negative variances were removed.

    @property
    def t_dof(self) -> float:
        """Infinite for the normal distribution."""
        if self.is_normal:
            return math.inf
        independent = self.n_clusters or self.n_periods
        return float(independent - 1 if independent else self.residual_dof)

    def describe(self) -> str:
        opening = f"Standard errors: {self._describe_kind()}"
        if self.is_normal and self.kind == "classical":
            return opening
        if self.residual_dof > 0 and (self.is_normal or self.n_clusters or self.n_periods):
            t = "" if self.is_normal else f"; t has {self.t_dof:.0f} degrees of freedom"
            bound = "" if self.dof_is_exact else "; the effects' rank is an upper bound"
            return opening + t + bound
        bound = "" if self.dof_is_exact else " (a lower bound)"
        none = ", so there are none" if self.residual_dof == 0 else ""
        return f"{opening}; {self.residual_dof} residual degrees of freedom{bound}{none}"

    def _describe_kind(self) -> str:
        if self.n_periods:
            return f"{self.kind.title()} with {self.lags} lag(s) over {self.n_periods} periods"
        if not self.n_clusters:
            return self.kind
        by = f" by {' and '.join(map(str, self.way_names))}" if self.way_names else ""
        return f"clustered{by} in {' and '.join(map(str, self.ways or [self.n_clusters]))} groups"

    def conditions(self) -> list[str]:
        """A line for each kind of thing that the errors take as fixed, and for a repair."""
        lines = conditional_note(self.sides, self.stderr)
        if np.isnan(self.stderr).all():
            return lines
        if self.is_repaired:
            lines.append("The covariance was not positive semi-definite, and has been repaired")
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


class Counts(NamedTuple):
    """What the small-sample factors need. Only what has some weight counts."""

    rows: int
    intercepts: Rank
    counted: Rank  # Of the intercepts in the factor. With clusters, as `Block._rank_beside` has it.
    ways: tuple[int, ...] = ()  # The clusters of each clustering.
    periods: int = 0
    lags: int = 0

    @classmethod
    def of_one_factor(cls, live_sizes: Array) -> "Counts":
        rank = Rank(int(np.count_nonzero(live_sizes)), True)
        return cls(int(live_sizes.sum()), rank, rank)

    def clustered(self, live_sizes: Sequence[Array], names: Names = None) -> "Counts":
        """`live_sizes` has an array per clustering, with an entry per cluster."""
        ways = tuple(int(np.count_nonzero(sizes)) for sizes in live_sizes)
        if (count := min(ways)) < 2:
            at = ways.index(count)
            which = f" in {names[at]!r}" if names else f" in clustering {at}" * (len(ways) > 1)
            raise ValueError(
                f"clusters must have at least 2 labels with some weight, got {count}{which}"
            )
        return self._replace(ways=ways)

    def with_one_factor_nested(self, is_nested: bool) -> "Counts":
        return self._replace(counted=Rank(1, True)) if is_nested else self

    def factor(self, rank: int) -> float:
        """For coefficients of this rank, and any errors but classical ones."""
        independent = min(self.ways, default=self.periods or self.rows)
        left = np.float64(self.rows - rank - self.counted.value)
        return float(independent / (independent - 1) * (self.rows - 1) / left)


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
        self._rnorm = rnorm
        self._lengths = np.where(solution.unidentified[free] | (lengths == 0), np.nan, lengths)
        bread = whitening @ (whitening.T / np.where(lengths > 0, lengths, 1))
        self._classical = (root @ bread).T @ (root @ bread)

        of_scores = np.zeros((len(coef), len(free)))
        of_scores[free] = norms[free, None] * bread
        column_scales = np.where(norms > 0, 1 / norms, 0)
        self.influence = Influence(to_residual / (rnorm or 1), column_scales, of_scores)

        # The residuals and the whitened columns are known to these shares of their norms.
        self._residual_blur = scatter.rounding @ np.abs(to_residual) / rnorm
        self._column_blur = np.linalg.norm(rounding @ np.abs(whitening))

    @np.errstate(all="ignore")
    def finish(
        self, scheme: Scheme, sums: Middle | None, counts: Counts, *, is_likelihood: bool = False
    ) -> StandardErrors:
        """Classical errors need no `sums`."""
        n, free, size = counts.rows, self._held.free, len(self._held.sides)
        dof = np.float64(max(n - self._rank - counts.intercepts.value, 0))
        middle = classical = self._classical / dof
        is_repaired, units = False, self._rnorm * self._lengths
        needs_residuals = sums is not None or not is_likelihood
        if not needs_residuals:
            middle, units = self._classical, self._lengths
        elif dof == 0:
            middle = middle * np.nan
        elif sums is not None:
            middle, is_repaired = without_negative_part(sums, self._classical)
            middle = middle * counts.factor(self._rank)
        spreads, has_error = np.sqrt(np.diag(middle)), ~np.isnan(units)

        is_vanishing, why = np.zeros(size, bool), ""
        if needs_residuals and dof > 0 and not self._residual_blur < 1:
            is_vanishing[free], why = has_error, "the fit is exact but for rounding"
            is_repaired = False
        elif dof > 0 and sums is not None:
            share = min((self._residual_blur + self._column_blur) * np.sqrt(n), _MOST_ROUNDING)
            is_vanishing[free] = has_error & (spreads <= share * np.sqrt(np.diag(classical)))
            why = f"its score is 0 in every {_SUMMED_IN[scheme.kind]}"
            why = "the clusters leave it no positive variance" if len(counts.ways) > 1 else why
        if is_repaired := is_repaired and not is_vanishing[free][has_error].all():
            warn(
                "the several-way clustered covariance is not positive semi-definite, as happens "
                "with few clusters; it was repaired by setting its negative eigenvalues to 0",
                AccuracyWarning,
            )

        units = np.where(is_vanishing[free], np.nan, units)
        stderr, covariance = np.full(size, np.nan), np.full((size, size), np.nan)
        stderr[free], covariance[free[:, None], free] = (
            units * spreads,
            middle * units * units[:, None],
        )
        is_pinned = np.zeros(size, bool)
        is_pinned[free] = self._is_pinned
        is_exact = counts.intercepts.is_exact and counts.counted.is_exact
        return StandardErrors(
            scheme.kind,
            stderr,
            covariance,
            int(dof),
            is_exact,
            min(counts.ways, default=0),
            self._held.sides,
            is_vanishing,
            why,
            self._held.is_zeroed,
            is_pinned,
            self._held.at_limits,
            is_likelihood,
            counts.ways,
            scheme.names,
            counts.periods,
            counts.lags,
            is_repaired,
        )


def warn_if_vanishing(errors: StandardErrors, names: Names) -> None:
    if errors.is_vanishing is not None and errors.is_vanishing.any():
        column = flagged(errors.is_vanishing, names)[0]
        warn(
            f"the data determines no standard error for column {column!r}, "
            f"since {errors.why_vanishing}; any such error is NaN",
            AccuracyWarning,
        )
