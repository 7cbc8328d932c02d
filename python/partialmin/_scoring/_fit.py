"""The result of optimal scoring."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .._base._public import public
from .._base._types import Array, ArrayLike, Names
from .._inputs._arrays import check_finite
from .._inputs._columns import flagged, read_as_fitted
from .._linalg._ranges import column_norms
from .._results._records import SolverRecord
from .._results._status import describe_stop
from .._results._storage import Fields
from .._results._summary import Summarised, coefficient_notes, tabulate
from ._discriminants import Axes, sharp_axes
from ._regression import Answer, Regression


def _add_axes(fields: Fields) -> None:
    fields["_axes"] = None


@public
@dataclass(frozen=True, eq=False, repr=False)
class ScoringFit(SolverRecord, Summarised):
    """What `optimal_scoring` returns.

    With several components, `scores`, `coef`, `intercept` and `rss` gain a last axis for them.

    Attributes
    ----------
    classes : (K,) array
    scores : (K,) array
        Multiply by the root of the total weight for unit variance.
    coef : (d,) array
    intercept : float
    rss : float
        The weighted sum of squared residuals, without the penalty. R squared is ``1 - rss``.
    gap : float
        How far the objective may lie above its minimum: 0 unless the ordered search was cut short.
    iterations : int
        How many mergings of classes the ordered search examined.
    feature_names : tuple or None
    """

    classes: Array
    scores: Array
    coef: Array
    intercept: Any
    rss: Any
    gap: float
    feature_names: Names
    _unidentified: Array
    _slopes: Array  # A class's discriminant is linear in the fitted scores.
    _biases: Array
    _axes: tuple[Array, Array, int, float] | None = None  # If so, they replace the slopes.

    _migrations = (_add_axes,)

    @classmethod
    def _from_answer(
        cls, regression: Regression, answer: Answer, unit: float, classes: Array, names: Names
    ) -> Self:
        """The regression's weights were divided by `unit`."""
        scores, roots = answer.scores, regression.roots[:, None]
        coef, shares = regression.solve(roots * scores)
        mean_score = regression.mean @ coef
        intercept = -mean_score if regression.fit_intercept else np.zeros_like(mean_score)
        fitted = regression.rows @ coef

        def gaps_to(values: Array) -> Array:
            return np.vstack([fitted[: len(roots)] - roots * values, fitted[len(roots) :]])

        # The fitted scores of a class, or of a tied run of them, average to its shrunken score.
        centres = shares * scores + (mean_score + intercept)
        within, size = gaps_to(centres), 1 / np.sqrt(unit)
        slopes, biases = np.zeros_like(centres), np.log(regression.totals)
        axes = sharp_axes(regression, coef, centres, within)
        if axes is None:
            deviations = column_norms(within)
            deviations = np.where(deviations > 0, deviations, 1) / np.sqrt(regression.totals.sum())
            slopes = centres / deviations / deviations / size
            biases -= np.sum((centres / deviations) ** 2, axis=1) / 2

        def by_component(values: Array) -> Any:
            return values if scores.shape[1] > 1 else values[..., 0][()]

        return cls(
            status=answer.status,
            iterations=answer.iterations,
            kkt=answer.kkt,
            classes=classes,
            scores=by_component(scores * size),
            coef=by_component(coef * size),
            intercept=by_component(intercept * size),
            rss=by_component(column_norms(gaps_to(scores)) ** 2),
            gap=answer.gap,
            feature_names=names,
            _unidentified=regression.unidentified,
            _slopes=slopes,
            _biases=biases,
            _axes=None if axes is None else (axes.matrix / size, *axes[1:]),
        )

    @property
    def unidentified(self) -> tuple[Hashable, ...]:
        """The columns that are constant, or that other columns explain, by name or position.

        A constant one gets the coefficient 0. Columns that depend on each other share theirs.
        """
        return flagged(self._unidentified, self.feature_names)

    def predict_score(self, X: ArrayLike) -> Array:
        """Return ``X @ coef + intercept``. Named columns are matched by name."""
        x, order = read_as_fitted(X, "X", len(self.coef), self.feature_names)
        scores: Array = x @ self.coef[order] + self.intercept
        return scores

    def predict(self, X: ArrayLike) -> Array:
        """Return each row's most probable class, by linear discriminant analysis of its score.

        Unlike the nearest of `scores`, this allows for the classes' sizes, and for the way that
        regression shrinks its predictions towards the middle. A score that does not vary within
        classes leaves only the nearest classes open, and the other scores decide among those.
        """
        labels: Array = self.classes[np.argmax(self._discriminants(X), axis=1)]
        return labels

    def predict_proba(self, X: ArrayLike) -> Array:
        """Return the probabilities behind `predict`, with a column for each of `classes`."""
        values = self._discriminants(X)
        odds: Array = np.exp(values - values.max(axis=1, keepdims=True))
        odds /= odds.sum(axis=1, keepdims=True)
        return odds

    def _discriminants(self, X: ArrayLike) -> Array:
        fitted = self.predict_score(X)
        check_finite(fitted, "the predicted scores of X")
        fitted = fitted.reshape(len(fitted), self._slopes.shape[1])
        values: Array = fitted @ self._slopes.T + self._biases
        return values if self._axes is None else values - Axes(*self._axes).penalties(fitted)

    def summary(self) -> str:
        """Return tables of the scores and the coefficients."""

        def columns(title: str, values: Array) -> dict[str, Array]:
            if values.ndim == 1:
                return {title: values}
            return {f"{title} {at + 1}": column for at, column in enumerate(values.T)}

        heading = [
            f"Optimal scoring: {len(self.classes)} classes",
            f"R squared {np.round(1 - self.rss, 8)}, {describe_stop(self)}",
        ]
        notes = coefficient_notes(self._unidentified, np.zeros(len(self.coef)))
        scores = tabulate(
            heading, tuple(self.classes), columns("score", self.scores), title="class"
        )
        return tabulate([scores], self.feature_names, columns("coef", self.coef), notes)

    def __repr__(self) -> str:
        return self._describe("classes", "scores", "rss", "status")
