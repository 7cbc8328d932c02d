"""The result of a ranker."""

import math
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from .._base._public import public
from .._base._types import Array, ArrayLike, Names
from .._effects._projection import demean
from .._groups._groups import Groups, as_groups, check_covers
from .._inputs._arrays import as_optional_vector, check_weights, is_sparse
from .._inputs._columns import flagged, read_as_fitted
from .._inputs._indexes import check_indexes
from .._lists._likelihoods import Loss, Ties
from .._lists._segments import segment_softmax
from .._results._inference import Inference
from .._results._records import SolverRecord
from .._results._status import warn_not_converged
from .._results._storage import Fields
from .._results._summary import Summarised
from ._errors import Clusters, Cov
from ._estimates import Estimates
from ._lists import Data
from ._summary import describe_separation, summarise


def _no_flags() -> Array:
    return np.zeros(0, bool)


def _add_diverging(fields: Fields) -> None:
    fields["_diverging"] = np.zeros(len(fields["coef"]), bool)


def _add_inference_and_positions(fields: Fields) -> None:
    """Of the covariance, only the diagonal was stored."""
    with np.errstate(all="ignore"):
        is_diagonal = np.eye(len(fields["stderr"]), dtype=bool)
        fields["covariance"] = np.where(is_diagonal, fields["stderr"] ** 2, np.nan)
    fields.update(position_effects=None, position_stderr=None, position_labels=None)
    fields.update(_diverging_positions=_no_flags(), _cov="classical", _n_clusters=0)
    fields["_frame_kind"] = None


def _add_likelihood(fields: Fields) -> None:
    """It was not stored."""
    fields.update(_loss=None, _ties=None)


@public
@dataclass(frozen=True, eq=False, repr=False)
class RankerFit(SolverRecord, Inference, Summarised):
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
    stderr : (d,) array
        As `cov` says. The classical ones come from ``inv(H)``, with H the Hessian of `loss`. They
        are NaN at a bound, for a diverging coefficient, for an unidentified column that no penalty
        settles, and if the fit formed no Hessian.
    robust_stderr : (d,) array
        From ``inv(H) @ sum(g g') @ inv(H)``, with g a cluster's gradient, or without clusters a
        list's. There is no small-sample correction.
    covariance : (d, d) array or None
        That of `stderr`. None if the fit formed no Hessian.
    position_effects, position_stderr, position_labels : (p,) arrays or None
        The log-exposure of each position in sorted order, with the first at 0. One that is not
        identified is NaN, and one that diverges is infinite, or NaN if it may go either way.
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
    _diverging: Array = field(default_factory=_no_flags)
    covariance: Array | None = None
    position_effects: Array | None = None
    position_stderr: Array | None = None
    position_labels: Array | None = None
    _diverging_positions: Array = field(default_factory=_no_flags)
    _cov: Cov = "classical"
    _n_clusters: int = 0
    _frame_kind: str | None = None
    _loss: Loss | None = None
    _ties: Ties | None = None

    _migrations = (_add_diverging, _add_inference_and_positions, _add_likelihood)
    _t_dof = math.inf

    @classmethod
    def _of(
        cls,
        found: Estimates,
        data: Data,
        cov: Cov | None,
        frame_kind: str | None,
        clusters: Clusters | None = None,
        positions: Groups | None = None,
    ) -> Self:
        """Warns unless the search converged."""
        width, unknown = data.width, np.full(len(found.coef), np.nan)
        stderr, robust_stderr, covariance = found.errors or (unknown, unknown, None)
        effects = errors = None
        if positions is not None:
            effects = np.r_[0.0, found.coef[width:]]
            errors = np.where(np.isfinite(effects), np.r_[np.nan, stderr[width:]], np.nan)
        fit = cls(
            status=found.status,
            iterations=found.iterations,
            kkt=found.kkt,
            coef=found.coef[:width],
            loss=found.loss,
            loglik=found.loglik,
            stderr=stderr[:width],
            robust_stderr=robust_stderr[:width],
            covariance=None if covariance is None else covariance[:width, :width].copy(),
            history=found.history,
            feature_names=data.names,
            position_effects=effects,
            position_stderr=errors,
            position_labels=None if positions is None else positions.labels.copy(),
            _unidentified=found.unidentified[:width],
            _held=found.held[:width],
            _diverging=found.diverging[:width],
            _diverging_positions=np.r_[False, found.diverging[width:]],
            _n_rows=data.n_rows,
            _n_lists=data.n_lists,
            _cov=cov or "classical",
            _n_clusters=0 if clusters is None else clusters.n_with_weight,
            _frame_kind=frame_kind,
            _loss=data.loss,
            _ties=data.ties,
        )
        if not fit.converged:
            only_positions = fit.diverging_positions and not fit.diverging
            way_out = "merge such positions with others" if only_positions else "add bounds or l2"
            warn_not_converged("fit_ranker", fit, describe_separation(fit), way_out)
        return fit

    @property
    def _coefficient_names(self) -> Names:
        return self.feature_names

    @property
    def unidentified(self) -> tuple[Hashable, ...]:
        """The columns that are constant within every list, or that other columns explain.

        They are given by name if `X` had names. A constant one gets the feasible coefficient
        nearest to 0.
        """
        return flagged(self._unidentified, self.feature_names)

    @property
    def diverging(self) -> tuple[Hashable, ...]:
        """The columns whose coefficients have no finite optimum, since the data is separable."""
        return flagged(self._diverging, self.feature_names)

    @property
    def unidentified_positions(self) -> tuple[Hashable, ...]:
        """Those that the data cannot tell from the features, or never compares with the first."""
        if self.position_effects is None:
            return ()
        return self._positions(np.isnan(self.position_effects) & ~self._diverging_positions)

    @property
    def diverging_positions(self) -> tuple[Hashable, ...]:
        """Those whose effect has no finite optimum, such as one that is never clicked."""
        return self._positions(self._diverging_positions)

    def _positions(self, flags: Array) -> tuple[Hashable, ...]:
        return () if self.position_labels is None else tuple(self.position_labels[flags].tolist())

    def predict(self, X: ArrayLike) -> Array:
        """Return the scores ``X @ coef``, without positions. Named columns are matched by name."""
        x, order = read_as_fitted(X, "X", len(self.coef), self.feature_names, may_be_sparse=True)
        scores: Array = x @ self.coef[order]
        return scores

    def predict_proba(
        self, X: ArrayLike, groups: ArrayLike, *, exposure: ArrayLike = None
    ) -> Array:
        """Return each item's chance of being the one chosen from its list."""
        check_indexes(X=X, groups=groups, exposure=exposure)
        x, order = read_as_fitted(X, "X", len(self.coef), self.feature_names, may_be_sparse=True)
        lists = as_groups(groups)
        check_covers(lists, x.shape[0], "X")
        exposure = as_optional_vector(exposure, "exposure", x.shape[0], "row of X")
        check_weights(exposure, "exposure")
        if is_sparse(x):
            from ._sparse._matrices import shift_full_columns

            scores = shift_full_columns(x, lists)[0] @ self.coef
        else:
            scores = demean(x.astype(float, copy=False), lists) @ self.coef[order]
        if exposure is not None:
            with np.errstate(divide="ignore"):
                scores += np.log(exposure.astype(float))
        return segment_softmax(scores, lists)

    def summary(self) -> str:
        """Return a table of the coefficients with their errors and tests, and any positions."""
        return summarise(self)

    def __repr__(self) -> str:
        names = ["feature_names"] * (self.feature_names is not None)
        return self._describe("coef", *names, "loss", "status", "iterations")
