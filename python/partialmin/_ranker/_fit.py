"""The result of a ranker."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from .._base._public import public
from .._base._types import Array, ArrayLike, Names
from .._effects._projection import demean
from .._groups._groups import as_groups, check_covers
from .._inputs._arrays import as_optional_vector, check_weights
from .._inputs._columns import flagged, read_as_fitted
from .._inputs._indexes import check_indexes
from .._linalg._rank import Directions
from .._linalg._sandwich import sandwich
from .._lists._segments import segment_softmax
from .._results._records import SolverRecord
from .._results._status import Status, bound_sides, describe_stop
from .._results._storage import Fields
from .._results._summary import Summarised, coefficient_notes, conditional_note, tabulate
from ._limit import Outcome
from ._objective import Objective

_SEPARABLE = "the data is separable, so no finite optimum exists"


def _add_diverging(fields: Fields) -> None:
    fields["_diverging"] = np.zeros(len(fields["coef"]), bool)


@public
@dataclass(frozen=True, eq=False, repr=False)
class RankerFit(SolverRecord, Summarised):
    """What `fit_ranker` returns.

    Attributes
    ----------
    coef : (d,) array
        On separable data, the diverging ones lie just so far out that the items which they rule
        out have no probability. The others are at their limit: the fit without those items.
    loss : float
        The summed listwise loss, plus the penalty.
    loglik : float
        The weighted sum of ``y log P``, with the exposure in P and no penalty.
    stderr, robust_stderr : (d,) arrays
        From ``inv(H)``, and from ``inv(H) @ sum(g g') @ inv(H)`` with g a list's gradient and no
        small-sample correction. H is the Hessian of `loss`. They are NaN at a bound, for a
        diverging coefficient, and, unless there is a penalty, for an unidentified column.
    history : array
        The loss at the start and after each iteration. On separable data it ends at its limit.
    feature_names : tuple or None
    kkt : float
        The root mean square change of the scores that one more Newton step would make.
    """

    coef: Array
    loss: float
    loglik: float
    stderr: Array
    robust_stderr: Array
    history: Array
    feature_names: Names
    _unidentified: Array
    _held: Array
    _n_rows: int
    _n_lists: int
    _diverging: Array = field(default_factory=lambda: np.zeros(0, bool))

    _migrations = (_add_diverging,)

    @classmethod
    def _from_outcome(cls, objective: Objective, outcome: Outcome) -> Self:
        point, data, unidentified = outcome.point, objective.data, objective.unidentified
        coef, diverging = point.coef * objective.units, np.zeros(data.width, bool)
        if outcome.limit is not None:
            objective, coef, diverging = outcome.limit
            unidentified = unidentified | objective.unidentified & ~diverging
        held = bound_sides(point.coef, objective.lower, objective.upper)
        free = (held == 0) & (objective.l2 > 0 or ~objective.is_void)
        # The noise of an identified column may be that of an outlier, which no longer counts.
        noise = objective.squared_noise * (objective.l2 == 0 and objective.unidentified)
        directions = Directions.of_gram(point.hessian * free * free[:, None], noise)
        whitening, known = directions.whitening(), ~(diverging | directions.dependent())
        known &= objective.l2 > 0 or ~objective.unidentified
        scales = np.where(known, objective.units, np.nan)
        classical = sandwich(whitening, np.eye(whitening.shape[1]), scales)
        robust = sandwich(whitening, whitening.T @ point.sums.gradient_products @ whitening, scales)
        return cls(
            status=outcome.status,
            iterations=outcome.iterations,
            kkt=objective.decrement(point, objective.newton_step(point)),
            coef=coef,
            loss=point.value + point.sums.exposure_term,
            loglik=point.sums.loglik,
            stderr=classical.stderr,
            robust_stderr=robust.stderr,
            history=np.array(outcome.history) + point.sums.exposure_term,
            feature_names=data.names,
            _unidentified=unidentified,
            _held=held,
            _n_rows=data.n_rows,
            _n_lists=data.n_lists,
            _diverging=diverging,
        )

    @property
    def unidentified(self) -> tuple[Hashable, ...]:
        """The columns that are constant within every list, or that other columns explain.

        They are given by name if `X` had names. A constant one gets the feasible coefficient
        nearest to 0.
        """
        return flagged(self._unidentified, self.feature_names)

    def predict(self, X: ArrayLike) -> Array:
        """Return the scores ``X @ coef``. Named columns are matched by name."""
        x, order = read_as_fitted(X, "X", len(self.coef), self.feature_names)
        scores: Array = x @ self.coef[order]
        return scores

    def predict_proba(
        self, X: ArrayLike, groups: ArrayLike, *, exposure: ArrayLike = None
    ) -> Array:
        """Return each item's chance of being the one chosen from its list."""
        check_indexes(X=X, groups=groups, exposure=exposure)
        x, order = read_as_fitted(X, "X", len(self.coef), self.feature_names)
        lists = as_groups(groups)
        check_covers(lists, len(x), "X")
        exposure = as_optional_vector(exposure, "exposure", len(x), "row of X")
        check_weights(exposure, "exposure")
        scores = demean(x.astype(float, copy=False), lists) @ self.coef[order]
        if exposure is not None:
            with np.errstate(divide="ignore"):
                scores += np.log(exposure.astype(float))
        return segment_softmax(scores, lists)

    def summary(self) -> str:
        """Return a table of the coefficients and their standard errors."""
        heading = [
            f"Listwise ranker: {self._n_rows} items, {self._n_lists} lists",
            f"Log-likelihood {self.loglik:.12g}, {describe_stop(self)}",
            *([f"Warning: {self._separation()}"] if self.status == Status.UNBOUNDED else []),
            *conditional_note(self._held, self.stderr),
        ]
        columns = {"coef": self.coef, "stderr": self.stderr, "robust stderr": self.robust_stderr}
        notes = coefficient_notes(self._unidentified, self._held)
        for at in np.flatnonzero(self._diverging):
            notes[at] = "diverges"
        return tabulate(heading, self.feature_names, columns, notes)

    def _separation(self) -> str:
        columns = list(flagged(self._diverging, self.feature_names))
        return (
            f"{_SEPARABLE}: the coefficients of columns {columns} diverge"
            if columns
            else _SEPARABLE
        )

    def __repr__(self) -> str:
        names = ["feature_names"] * (self.feature_names is not None)
        return self._describe("coef", *names, "loss", "status", "iterations")
