"""The result of a grouped fit."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np

from .._base._public import public
from .._base._scalars import check_choice
from .._base._types import Array, ArrayLike, Names
from .._effects._intercepts import intercepts_for, restore_intercepts, store_intercepts
from .._inputs._arrays import read_only
from .._inputs._columns import flagged, read_as_fitted
from .._inputs._indexes import check_indexes
from .._inputs._options import Options
from .._results._inference import Inference, coefficient_table
from .._results._records import Record
from .._results._solutions import GroupedSolution, NNLSResult
from .._results._status import Status, bound_sides, describe_conflict, describe_stop
from .._results._storage import Fields
from .._results._summary import Summarised, coefficient_notes, tabulate
from ._standard_errors import StandardErrors

_STORED_INTERCEPTS = (
    "intercepts",
    "labels",
    "group_weights",
    "block_names",
    "is_zoned",
    "null_vectors",
    "varying_slopes",
    "local_effects",
)


@dataclass(eq=False, repr=False)
class FitBesideBlock(Record, Summarised, Inference):
    """What `GroupedFit` and `GLMFit` share."""

    # The fields are private rather than frozen, since freezing would slow a small fit.
    __slots__ = ("_errors", "_frame_kind", "_names", "_solution")

    _solution: GroupedSolution
    _names: Names
    _errors: StandardErrors | None
    _frame_kind: str | None

    def __post_init__(self) -> None:
        """The extension's arrays are read-only already. All others come through `_freeze`."""

    def _freeze(self) -> Self:
        of_errors = () if self._errors is None else (self._errors.stderr, self._errors.covariance)
        for field in (
            self.coef,
            self.dual,
            self.multipliers,
            self.intercepts,
            self.labels,
            tuple(of for of in self.slopes or () if of is not None),
            of_errors,
        ):
            for array in field if isinstance(field, tuple) else [field]:
                read_only(array)
        return self

    @property
    def coef(self) -> Array:
        return self._solution.slopes.x

    @property
    def dual(self) -> Array:
        """As in `NNLSResult`, like `status`, `converged`, `iterations` and `kkt`."""
        return self._solution.slopes.dual

    @property
    def multipliers(self) -> Array:
        """One per row of `constraints`, as in `NNLSResult`."""
        return self._solution.slopes.multipliers

    @property
    def status(self) -> Status:
        return self._solution.slopes.status

    @property
    def converged(self) -> bool:
        return self._solution.slopes.converged

    @property
    def iterations(self) -> int:
        return self._solution.slopes.iterations

    @property
    def kkt(self) -> float:
        return self._solution.slopes.kkt

    @property
    def intercepts(self) -> Any:
        """One for each of `labels`; 0 for a group with no rows or no weight.

        With a table or a `FixedEffects`, a tuple with an array per factor. The first factor carries
        the constant. Each later one has weighted mean 0 within each connected set that it forms
        with an earlier factor, namely the one with which it forms the most. With a `Projector`,
        the coefficients of its columns.
        """
        return self._solution.intercepts.values

    @property
    def slopes(self) -> tuple[Array | None, ...] | None:
        """For a `FixedEffects` with slopes, each factor's (levels, q) array of them, or None.

        A row's effect is its level's intercept plus these times its variables. A slope that the
        level's rows do not determine is 0, and `predict` refuses a row that would need it.
        """
        slopes: tuple[Array | None, ...] | None = self._solution.intercepts.slopes
        return slopes

    @property
    def labels(self) -> Any:
        """An array, or a tuple of them, as `intercepts` is."""
        return self._solution.intercepts.labels

    @property
    def stderr(self) -> Array | None:
        """None without `cov`. NaN where there is none, and `summary` says why."""
        return None if self._errors is None else self._errors.stderr

    @property
    def covariance(self) -> Array | None:
        """The matrix behind `stderr`."""
        return None if self._errors is None else self._errors.covariance

    @property
    def residual_dof(self) -> int | None:
        """The rows of some weight, less the ranks of the intercepts and of the free columns.

        Each independent row that is held, a total included, takes one from the rank of those.
        """
        return None if self._errors is None else self._errors.residual_dof

    @property
    def dof_is_exact(self) -> bool | None:
        """False if `residual_dof` is only a lower bound, so that `stderr` may be too large."""
        return None if self._errors is None else self._errors.dof_is_exact

    @property
    def _t_dof(self) -> float:
        return np.nan if self._errors is None else self._errors.t_dof

    @property
    def _coefficient_names(self) -> Names:
        return self._names

    @property
    def feature_names(self) -> Names:
        """The names of the columns, if `Z` was a data frame."""
        return self._names

    @property
    def unidentified(self) -> tuple[Hashable, ...]:
        """The columns that the groups or the other columns explain entirely.

        They are given by name if `Z` had names, and by position otherwise. The data does not
        determine their coefficients. Every member of a dependence is listed, unless a total or
        equality rows settle it. A column that the groups alone explain gets the feasible
        coefficient nearest to 0, if no total, row or penalty ties it to others.
        """
        return flagged(self._solution.unidentified, self._names)

    def _predict_linear(
        self, Z: ArrayLike, groups: ArrayLike, unseen: str
    ) -> tuple[Array, Array | slice, Array]:
        """The features, the coefficient of each column, and the rows' linear predictors."""
        check_choice(unseen, "unseen", ("raise", "mean"))
        check_indexes(Z=Z, groups=groups)
        z, order = read_as_fitted(Z, "Z", len(self.coef), self._names)
        intercepts = intercepts_for(self._solution.intercepts, groups, unseen)
        if len(intercepts) != len(z):
            raise ValueError(f"groups covers {len(intercepts)} rows, but Z has {len(z)}")
        predictions: Array = z @ self.coef[order]
        predictions += intercepts
        return z, order, predictions

    def _describe_block(self) -> str:
        if (totals := self._solution.intercepts.weights) is None:
            return f"{len(self.intercepts)} free columns"
        counts = map(np.count_nonzero, totals if isinstance(totals, tuple) else [totals])
        return f"{' + '.join(map(str, counts))} groups"

    def _tabulate(self, heading: list[str]) -> str:
        if count := self._solution.n_singletons:
            heading.append(
                f"{count} singleton row(s), which the intercepts fit exactly, say nothing of coef"
                + ("" if self._errors is None else ", yet count in its errors' correction")
            )
        if self.status is Status.INFEASIBLE:
            heading.append(f"No point is feasible: {describe_conflict(self.multipliers)}")
            return tabulate(heading, self._names, {"coef": self.coef})
        unidentified, sides = self._solution.unidentified, self._solution.sides
        if (errors := self._errors) is None:
            held = self.dual * self.converged if sides is None else sides
            notes = coefficient_notes(unidentified, held)
            return tabulate(heading, self._names, {"coef": self.coef}, notes)
        heading += [errors.describe(), *errors.conditions()]
        notes = [why and f"{why}, so it has no standard error" for why in errors.gaps(unidentified)]
        return coefficient_table(
            heading, self._names, self.coef, errors.stderr, errors.t_dof, notes
        )

    def _store(self) -> Fields:
        solution = self._solution
        free = dict(zip(_STORED_INTERCEPTS, store_intercepts(solution.intercepts), strict=True))
        return (
            solution.slopes._store()
            | free
            | {
                "n_singletons": solution.n_singletons,
                "sides": solution.sides,
                "unidentified": solution.unidentified,
                "names": self._names,
                "frame_kind": self._frame_kind,
                "n_rows": solution.n_rows,
                "errors": None if self._errors is None else self._errors._asdict(),
            }
        )

    def _restore(self, fields: Fields) -> None:
        self._solution = GroupedSolution(
            NNLSResult._from_stored(fields),
            fields["unidentified"],
            restore_intercepts(*(fields[name] for name in _STORED_INTERCEPTS)),
            fields["n_rows"],
            fields["n_singletons"],
            fields["sides"],
        )
        self._names, self._frame_kind = fields["names"], fields["frame_kind"]
        self._errors = None if fields["errors"] is None else StandardErrors(**fields["errors"])
        self._freeze()


@public
class GroupedFit(FitBesideBlock):
    """What `grouped_nnls` returns. Its arrays are read-only."""

    __slots__ = ()

    _migrations = (
        lambda fields: fields.update(is_zoned=None, null_vectors=None, n_singletons=None),
        lambda fields: fields.update(multipliers=np.zeros(0), sides=None),
        lambda fields: fields.update(varying_slopes=None, local_effects=None, frame_kind=None),
    )

    @classmethod
    def _of(
        cls,
        solution: GroupedSolution,
        names: Names,
        errors: StandardErrors | None = None,
        options: Options | None = None,
        frame_kind: str | None = None,
    ) -> Self:
        if options and (options["total"] is not None or options["constraints"] is not None):
            solution.sides = bound_sides(solution.slopes.x, options["lower"], options["upper"])
        return cls(solution, names, errors, frame_kind)._freeze()

    @property
    def rss(self) -> float:
        """The weighted sum of squared residuals, without the penalties."""
        return self._solution.slopes.rnorm * self._solution.slopes.rnorm

    def predict(
        self, Z: ArrayLike, groups: ArrayLike, *, unseen: Literal["raise", "mean"] = "raise"
    ) -> Array:
        """Return ``Z @ coef`` plus the intercept of each row's group.

        Parameters
        ----------
        Z : (n, d) array-like or data frame
            If both this and the fit have named columns, they are matched by name, and must be
            the same but for their order. Otherwise they are matched by position.
        groups : as in the fit
            Factors are matched as the columns of `Z` are. For a fit with a `Projector`, another
            one or the new rows of its matrix.
        unseen : {"raise", "mean"}
            For a label that had no rows or no weight in the fit, either raise or use the mean of
            the intercepts, weighted by their groups' total weights. A row whose levels the fit
            does not connect has no prediction: either raise, or give it NaN with a warning.
        """
        return self._predict_linear(Z, groups, unseen)[-1]

    def summary(self) -> str:
        """Return a table of the coefficients."""
        heading = [
            f"Grouped NNLS: {self._solution.n_rows} rows, {self._describe_block()}",
            f"RSS {self.rss:.15g}, {describe_stop(self)}",
        ]
        return self._tabulate(heading)

    def __repr__(self) -> str:
        names = ["feature_names"] * (self._names is not None)
        return self._describe("coef", "rss", *names, "status", "iterations", "kkt")
