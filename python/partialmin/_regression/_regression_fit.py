"""The result of `regress`."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self

import numpy as np

from .._base._public import public
from .._base._scalars import check_choice
from .._base._types import Array
from .._inputs._arrays import read_only
from .._results._distributions import critical_value
from .._results._inference import Inference, coefficient_table
from .._results._records import Record
from .._results._status import Status
from .._results._storage import Fields
from .._results._summary import Summarised
from .._results._wald import WaldTest
from ._glm._families import FAMILIES

if TYPE_CHECKING:  # They need formulaic, and `from partialmin import *` must not.
    from ._formulas._estimates import Estimates
    from ._formulas._predictor import Predictor


class Setting(NamedTuple):
    formula: str
    family: str
    weights: Hashable  # The names of the columns, or None.
    offset: Hashable
    frame_kind: str | None


class Statistics(NamedTuple):
    n_rows: int
    dropped: dict[str, Array]
    status: int
    residual_dof: int
    loglik: float | None
    deviance: float
    r2: float | None
    within_r2: float | None
    first_stages: dict[str, tuple[float, float]]  # F and its p-value.
    remarks: tuple[str, ...]  # On the errors, for the summary.


@public
@dataclass(eq=False, repr=False)
class RegressionFit(Record, Summarised, Inference):
    """What `regress` returns. Its arrays are read-only.

    A pickle holds no row of the data, so it has no `fitted` or `residuals`. All else works.
    """

    __slots__ = ("_estimates", "_fitted", "_predictor", "_residuals", "_setting", "_statistics")

    _setting: Setting
    _estimates: "Estimates"
    _statistics: Statistics
    _predictor: "Predictor"
    _fitted: Array | None
    _residuals: Array | None

    def __post_init__(self) -> None:
        rows = self._fitted, self._residuals, *self._statistics.dropped.values()
        for array in (self.coef, self.stderr, self.covariance, *rows):
            if array is not None:
                read_only(array)

    @property
    def formula(self) -> str:
        return self._setting.formula

    @property
    def family(self) -> str:
        return self._setting.family

    @property
    def names(self) -> tuple[str, ...]:
        """Of the coefficients, as the formula spells them. Instrumented ones come last."""
        return self._estimates.names

    @property
    def coef(self) -> Array:
        return self._estimates.coef

    @property
    def stderr(self) -> Array:
        """NaN where there is none, and `summary` says why."""
        return self._estimates.stderr

    @property
    def covariance(self) -> Array:
        return self._estimates.covariance

    @property
    def unidentified(self) -> tuple[str, ...]:
        """The columns that the effects and the earlier columns explain, and so were left out."""
        return tuple(self.names[at] for at in np.flatnonzero(self._estimates.is_unidentified))

    @property
    def status(self) -> Status:
        return Status(self._statistics.status)

    @property
    def converged(self) -> bool:
        return self.status is Status.OPTIMAL

    @property
    def n_rows(self) -> int:
        """How many rows were kept."""
        return self._statistics.n_rows

    @property
    def dropped(self) -> dict[str, Array]:
        """The positions of the other rows in the data, by the reason for dropping them."""
        return dict(self._statistics.dropped)

    @property
    def dropped_rows(self) -> Array:
        """All those positions, sorted."""
        return read_only(np.sort(np.concatenate([np.zeros(0, np.intp), *self.dropped.values()])))

    @property
    def residual_dof(self) -> int:
        """The rows, less the ranks of the effects and of the free columns."""
        return self._statistics.residual_dof

    @property
    def r2(self) -> float | None:
        """About the weighted mean, or about 0 without a constant. None unless Gaussian."""
        return self._statistics.r2

    @property
    def within_r2(self) -> float | None:
        """Of what the effects leave of the outcome. None without effects, or unless Gaussian."""
        return self._statistics.within_r2

    @property
    def loglik(self) -> float | None:
        """Without the penalty. None with instruments."""
        return self._statistics.loglik

    @property
    def deviance(self) -> float:
        """For a Gaussian fit, the weighted sum of the squared residuals."""
        return self._statistics.deviance

    @property
    def first_stage_f(self) -> dict[str, float]:
        """For each instrumented column, the F statistic of the instruments, under the fit's cov."""
        return {name: f for name, (f, _) in self._statistics.first_stages.items()}

    @property
    def fitted(self) -> Array:
        """The mean of each row that was kept, in the data's order."""
        return self._by_row(self._fitted, "fitted")

    @property
    def residuals(self) -> Array:
        """The outcome less `fitted`."""
        return self._by_row(self._residuals, "residuals")

    def _by_row(self, values: Array | None, name: str) -> Array:
        if values is None:
            raise AttributeError(f"a fit is stored without its rows' {name}; use predict(data)")
        return values

    @property
    def effects(self) -> dict[str, Any]:
        """A pandas series by label for each effect, such as "firm", and slope, such as "firm[t]".

        The first effect carries the constant, as in `GroupedFit.intercepts`. A slope that its
        level's rows do not determine is NaN.
        """
        return {} if self._predictor.effects is None else self._predictor.effects.by_label()

    @property
    def _t_dof(self) -> float:
        return self._estimates.t_dof

    @property
    def _coefficient_names(self) -> tuple[str, ...]:
        return self.names

    @property
    def _frame_kind(self) -> str | None:
        return self._setting.frame_kind

    def wald(self, hypothesis: Any) -> WaldTest:
        """As `GroupedFit.wald`. The name of a term says that all its coefficients are 0."""
        texts = [hypothesis] if isinstance(hypothesis, str) else hypothesis
        if isinstance(texts, list | tuple) and all(isinstance(text, str) for text in texts):
            terms = self._predictor.columns_by_term()
            for columns in terms.values():
                columns[:] = [name for name in columns if name not in self.unidentified] or columns
            hypothesis = [name for text in texts for name in terms.get(text, [text])]
        return super().wald(hypothesis)

    def predict(
        self,
        data: Any,
        *,
        interval: Literal["confidence", "prediction"] | None = None,
        level: float = 0.95,
    ) -> Any:
        """Return the mean outcome of each row, or ``(mean, low, high)`` with an `interval`.

        A row with a missing value gets NaN. So does, with a warning, one that the fitted rows do
        not determine, such as one with a new level.

        Parameters
        ----------
        data : data frame or dict of columns
            It needs the columns of the terms, the effects and the offset.
        interval : {"confidence", "prediction"}, optional
            For the mean, or for a new outcome. The latter is for Gaussian fits, and needs the
            weights if the fit had any. Both allow for the errors of the effects, as if the rows
            were independent.
        level : float
        """
        from ._formulas._prediction import predict

        if interval is not None:
            check_choice(interval, "interval", ("confidence", "prediction"))
        if interval == "prediction" and self.family != "gaussian":
            raise ValueError(
                f"a {self.family} fit models the mean of the outcome, so it has only "
                "interval='confidence'"
            )
        reach = critical_value(level, self._t_dof)
        return predict(self._predictor, self._setting, data, interval, reach)

    def summary(self) -> str:
        """Return a table of the coefficients, with the errors' kind and the rows dropped."""
        found, estimates = self._statistics, self._estimates
        method = "Two-stage least squares" if found.first_stages else "Least squares"
        title = FAMILIES[self.family].name if self.family in FAMILIES else method
        heading = [f"{title}: {' '.join(self.formula.split())}", self._describe_rows()]
        heading += [f"Dropped {len(rows)} row(s) {why}" for why, rows in found.dropped.items()]
        heading += [f"The fit did not converge: {self.status}"] * (not self.converged)
        figures = {"R2": found.r2, "within R2": found.within_r2}
        if self.family != "gaussian":
            figures = {"Log-likelihood": found.loglik, "deviance": found.deviance}
        digits = 4 if self.family == "gaussian" else 10
        footing = [
            ", ".join(f"{name} {of:.{digits}g}" for name, of in figures.items() if of is not None)
        ]
        footing += [
            f"First stage of {name}: F = {f:.4g}, p = {p:.2g}"
            + "; the instruments are weak" * (f < 10)
            for name, (f, p) in found.first_stages.items()
        ]
        return coefficient_table(
            [*heading, found.remarks[0]],
            self.names,
            self.coef,
            self.stderr,
            estimates.t_dof,
            estimates.notes,
            title="term",
            footing=[*footing, *found.remarks[1:]],
        )

    def _describe_rows(self) -> str:
        parts = [f"{self.n_rows} rows"]
        if self._predictor.effects is not None:
            parts.append(f"effects: {self._predictor.effects.describe()}")
        given = {"weights": self._setting.weights, "offset": self._setting.offset}
        parts += [f"{role}: {name}" for role, name in given.items() if name is not None]
        return "; ".join(parts)

    def __repr__(self) -> str:
        return self._describe("formula", "names", "coef", "stderr", "n_rows")

    def __copy__(self) -> Self:
        """Unlike a pickle, a copy keeps the rows' values."""
        return replace(self)

    def __deepcopy__(self, memo: Any) -> Self:
        return replace(self)  # Nothing in it can be changed.

    def _store(self) -> Fields:
        return {
            "setting": self._setting._asdict(),
            "estimates": self._estimates._asdict(),
            "statistics": self._statistics._asdict(),
            "predictor": self._predictor.store(self.n_rows),
        }

    def _restore(self, fields: Fields) -> None:
        from ._formulas._estimates import Estimates
        from ._formulas._predictor import Predictor

        self._setting, self._estimates = (
            Setting(**fields["setting"]),
            Estimates(**fields["estimates"]),
        )
        self._statistics = Statistics(**fields["statistics"])
        self._predictor = Predictor.restore(fields["predictor"])
        self._fitted = self._residuals = None
        self.__post_init__()
