"""The result of a grouped fit."""

from collections.abc import Hashable
from typing import Any, Literal, Self

import numpy as np

from . import _frames, _storage
from ._arrays import read_only
from ._columns import flagged, read_as_fitted
from ._groups import Groups, as_groups, handle_for
from ._labels import positions_in
from ._results import SolverResult, describe_stop
from ._scalars import check_choice
from ._summary import coefficient_notes, tabulate
from ._types import Array, ArrayLike, GroupedSolution

_FIELDS = ("intercepts", "labels", "group_weights", "unidentified", "names", "n_rows")


class GroupedFit(SolverResult):
    """What `grouped_nnls` returns. Its arrays are read-only."""

    __slots__ = ("_group_weights", "_intercepts", "_labels", "_n_rows", "_names", "_unidentified")

    _group_weights: Array
    _intercepts: Array
    _labels: Array
    _n_rows: int
    _names: tuple[Hashable, ...] | None
    _unidentified: Array  # One flag per column.

    @classmethod
    def _from_solution(
        cls,
        solution: GroupedSolution,
        labels: Array,
        n_rows: int,
        names: tuple[Hashable, ...] | None,
    ) -> Self:
        fit = cls()
        fit._solution, fit._intercepts, fit._group_weights, fit._unidentified = solution[:4]
        fit._labels, fit._n_rows, fit._names = labels, n_rows, names
        fit._freeze()
        return fit

    def _freeze(self) -> None:
        for array in (self.coef, self.dual, self._intercepts, self._labels):
            read_only(array)

    @property
    def coef(self) -> Array:
        return self._solution[0]

    @property
    def intercepts(self) -> Array:
        """One for each of `labels`; 0 for a group with no rows or no weight."""
        return self._intercepts

    @property
    def labels(self) -> Array:
        return self._labels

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
        groups : Groups or (n,) labels
        unseen : {"raise", "mean"}
            For a label that had no rows or no weight in the fit, either raise or use the mean of
            the intercepts, weighted by their groups' total weights.
        """
        check_choice(unseen, "unseen", ("raise", "mean"))
        _frames.check_indexes(Z=Z, groups=groups)
        z, order = read_as_fitted(Z, "Z", len(self.coef), self._names)
        prepared = as_groups(groups)
        handle_for(prepared, len(z), "Z")
        predictions: Array = (
            z @ self.coef[order] + self._intercepts_of(prepared, unseen)[prepared.codes]
        )
        return predictions

    def _intercepts_of(self, groups: Groups, unseen: str) -> Array:
        fitted = self._group_weights > 0
        positions = positions_in(self._labels[fitted], groups.labels)
        strangers = groups.labels[(positions < 0) & (groups.sizes > 0)]
        stand_in = 0.0
        if len(strangers) > 0:
            if unseen == "raise" or not fitted.any():
                raise ValueError(
                    f"groups has {len(strangers)} label(s) that the fit has no intercept for, "
                    f"such as {strangers[:1].tolist()[0]!r}; pass unseen='mean' to use the mean one"
                )
            weights = np.minimum(self._group_weights, np.finfo(float).max)
            stand_in = np.average(self._intercepts, weights=weights / weights.max())
        return np.append(self._intercepts[fitted], stand_in)[positions]

    def summary(self) -> str:
        """Return a table of the coefficients."""
        heading = [
            f"Grouped NNLS: {self._n_rows} rows, {np.count_nonzero(self._group_weights)} groups",
            f"RSS {self.rss:.15g}, {describe_stop(self)}",
        ]
        notes = coefficient_notes(self._unidentified, self.dual * self.converged)
        return tabulate(heading, self._names, {"coef": self.coef}, notes)

    def __repr__(self) -> str:
        return self._describe("coef", "rss")

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {name: getattr(self, f"_{name}") for name in _FIELDS}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        for name, value in zip(_FIELDS, _storage.unpack(state, GroupedFit, *_FIELDS), strict=True):
            setattr(self, f"_{name}", value)
        self._freeze()
