"""The result of a grouped fit."""

from collections.abc import Hashable
from typing import Any, Literal, Self

import numpy as np

from .._base._public import public
from .._base._scalars import check_choice
from .._base._types import Array, ArrayLike, Intercepts, Solution, StandardErrors
from .._effects._intercepts import intercepts_for
from .._inputs import _frames
from .._inputs._arrays import read_only
from .._inputs._columns import Names, flagged, read_as_fitted
from .._results._status import SolverResult, describe_stop
from .._results._summary import Summarised, coefficient_notes, tabulate

_FIELDS = (
    "intercepts",
    "labels",
    "group_weights",
    "unidentified",
    "names",
    "block_names",
    "n_rows",
)


@public
class GroupedFit(SolverResult, Summarised):
    """What `grouped_nnls` returns. Its arrays are read-only."""

    __slots__ = ("_errors", *(f"_{name}" for name in _FIELDS))

    _group_weights: Any
    _intercepts: Any
    _labels: Any
    _n_rows: int
    _names: Names
    _unidentified: Array  # One flag per column.
    # The fastest path leaves these two unset.
    _block_names: Names
    _errors: StandardErrors

    @classmethod
    def _from_parts(
        cls, solution: Solution, free: Intercepts, unidentified: Array, n_rows: int, names: Names
    ) -> Self:
        fit = cls()
        fit._intercepts, fit._labels, fit._group_weights, fit._block_names = free
        fit._solution, fit._unidentified = solution, unidentified
        fit._n_rows, fit._names = n_rows, names
        fit._freeze()
        return fit

    def _freeze(self) -> None:
        for field in (self.coef, self.dual, self._intercepts, self._labels):
            for array in field if isinstance(field, tuple) else [field]:
                read_only(array)

    def _set_errors(self, errors: StandardErrors) -> None:
        read_only(errors.stderr)
        read_only(errors.covariance)
        self._errors = errors

    def _of_errors(self, name: str) -> Any:
        return getattr(self._errors, name) if hasattr(self, "_errors") else None

    @property
    def coef(self) -> Array:
        return self._solution[0]

    @property
    def intercepts(self) -> Any:
        """One for each of `labels`; 0 for a group with no rows or no weight.

        With a table or a `FixedEffects`, a tuple with an array per factor. The first factor carries
        the level. Each later one has weighted mean 0 within each connected set that it forms with
        an earlier factor, namely the one with which it forms the most. With a `Projector`, the
        coefficients of its columns.
        """
        return self._intercepts

    @property
    def labels(self) -> Any:
        """An array, or a tuple of them, as `intercepts` is."""
        return self._labels

    @property
    def stderr(self) -> Array | None:
        """None without `cov`. NaN for a coefficient that is at a bound or unidentified."""
        stderr: Array | None = self._of_errors("stderr")
        return stderr

    @property
    def covariance(self) -> Array | None:
        """The matrix behind `stderr`."""
        covariance: Array | None = self._of_errors("covariance")
        return covariance

    @property
    def residual_dof(self) -> int | None:
        """The rows of some weight, less the ranks of the free columns and of the intercepts."""
        dof: int | None = self._of_errors("residual_dof")
        return dof

    @property
    def dof_is_exact(self) -> bool | None:
        """False if `residual_dof` is only a lower bound, so that `stderr` may be too large."""
        is_exact: bool | None = self._of_errors("dof_is_exact")
        return is_exact

    @property
    def feature_names(self) -> tuple[Hashable, ...] | None:
        """The names of the columns, if `Z` was a data frame."""
        return self._names

    @property
    def rss(self) -> float:
        """The weighted sum of squared residuals, without the penalty of `l2`."""
        return self._solution[1] * self._solution[1]

    @property
    def unidentified(self) -> tuple[Hashable, ...]:
        """The columns that the groups or the other columns explain entirely.

        They are given by name if `Z` had names, and by position otherwise. The data does not
        determine their coefficients. Every member of a dependence is listed. A column that the
        groups alone explain gets the feasible coefficient nearest to 0.
        """
        return flagged(self._unidentified, self._names)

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
            the intercepts, weighted by their groups' total weights.
        """
        check_choice(unseen, "unseen", ("raise", "mean"))
        _frames.check_indexes(Z=Z, groups=groups)
        z, order = read_as_fitted(Z, "Z", len(self.coef), self._names)
        block_names = getattr(self, "_block_names", None)
        fitted = Intercepts(self._intercepts, self._labels, self._group_weights, block_names)
        intercepts = intercepts_for(fitted, groups, unseen)
        if len(intercepts) != len(z):
            raise ValueError(f"groups covers {len(intercepts)} rows, but Z has {len(z)}")
        predictions: Array = z @ self.coef[order] + intercepts
        return predictions

    def _describe_block(self) -> str:
        if self._group_weights is None:
            return f"{len(self._intercepts)} free columns"
        totals = self._group_weights
        counts = map(np.count_nonzero, totals if isinstance(totals, tuple) else [totals])
        return f"{' + '.join(map(str, counts))} groups"

    def summary(self) -> str:
        """Return a table of the coefficients."""
        heading = [
            f"Grouped NNLS: {self._n_rows} rows, {self._describe_block()}",
            f"RSS {self.rss:.15g}, {describe_stop(self)}",
        ]
        if not hasattr(self, "_errors"):
            notes = coefficient_notes(self._unidentified, self.dual * self.converged)
            return tabulate(heading, self._names, {"coef": self.coef}, notes)
        errors = self._errors
        kind = f"clustered in {errors.n_clusters} groups" if errors.n_clusters else errors.kind
        bound = "" if errors.dof_is_exact else " (a lower bound)"
        heading.append(
            f"Standard errors: {kind}; {errors.residual_dof} residual degrees of freedom{bound}"
            + (", so there are none" if errors.residual_dof == 0 else "")
        )
        notes = coefficient_notes(self._unidentified, errors.sides)
        notes = [note and f"{note}, so it has no standard error" for note in notes]
        with np.errstate(all="ignore"):
            columns = {"coef": self.coef, "stderr": errors.stderr, "t": self.coef / errors.stderr}
        return tabulate(heading, self._names, columns, notes)

    def __repr__(self) -> str:
        return self._describe("coef", "rss", *["feature_names"] * (self._names is not None))

    def _stored_fields(self) -> dict[str, Any]:
        errors = self._errors._asdict() if hasattr(self, "_errors") else None
        own = {name: getattr(self, f"_{name}", None) for name in _FIELDS}
        return super()._stored_fields() | own | {"errors": errors}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        for name in _FIELDS:
            setattr(self, f"_{name}", state[name])
        if state["errors"] is not None:
            self._set_errors(StandardErrors(**state["errors"]))
        self._freeze()
