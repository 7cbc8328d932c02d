"""What follows from any fit's coefficients and covariance: p-values, intervals and tests."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .._base._types import Array, Names
from .._inputs._frames import frame_of
from ._distributions import critical_value, two_sided_pvalues
from ._hypotheses import read_hypothesis
from ._summary import Column, Summary, coefficient_labels, lay_out
from ._wald import WaldTest, wald_test


class Inference:
    """A fit with standard errors. It supplies the six attributes that are declared first."""

    __slots__ = ()

    if TYPE_CHECKING:  # At run time, a dataclass would take these for its fields' defaults.

        @property
        def coef(self) -> Array: ...
        @property
        def stderr(self) -> Array | None: ...
        @property
        def covariance(self) -> Array | None: ...
        @property
        def _t_dof(self) -> float:
            """Infinite for the normal distribution."""

        @property
        def _coefficient_names(self) -> Names:
            """None stands for x0, x1, ..."""

        @property
        def _frame_kind(self) -> str | None:
            """The library of `tidy`, as `frame_kind` names it."""

    def _errors_for(self, member: str) -> tuple[Array, Array]:
        stderr, covariance = self.stderr, self.covariance
        if stderr is None or covariance is None:
            raise ValueError(
                f"{member} needs standard errors, and this fit has none; fit it with "
                "cov='classical', cov='robust' or another cov"
            )
        return stderr, covariance

    def _labels(self) -> list[str]:
        return coefficient_labels(self._coefficient_names, len(self.coef))

    @property
    def pvalues(self) -> Array:
        """Two-sided, for each coefficient being 0. NaN where there is no standard error."""
        return two_sided_pvalues(_ratios(self.coef, self._errors_for("pvalues")[0]), self._t_dof)

    def confint(self, level: float = 0.95) -> Array:
        """Return a (d, 2) array with the ends of each coefficient's confidence interval.

        They are NaN where there is no standard error, and are not cut off at the bounds.
        """
        return _intervals(self.coef, self._errors_for("confint")[0], self._t_dof, level)

    def wald(self, hypothesis: Any) -> WaldTest:
        """Test linear restrictions on the coefficients, all at once.

        Parameters
        ----------
        hypothesis : str, list of str, dict, (q, d) array-like or pair
            A name says that its coefficient is 0. An equation, such as ``"a + 2 * b = 1"``, is
            linear in the names, which may stand in backticks. Text is never run as code. A dict
            gives names their values. A matrix ``R`` says that ``R @ coef`` is 0, and a tuple
            ``(R, r)`` that it is ``r``. Columns without names are ``x0``, ``x1`` and so on.
        """
        stderr, covariance = self._errors_for("wald")
        labels = self._labels()
        restrictions = read_hypothesis(hypothesis, labels)
        return wald_test(restrictions, labels, self.coef, stderr, covariance, self._t_dof)

    def tidy(self, level: float = 0.95) -> Any:
        """Return a row for each coefficient, in the kind of data frame that the fit was given.

        The columns are ``term``, ``estimate``, ``std_error``, ``statistic``, ``p_value``,
        ``conf_low`` and ``conf_high``. A fit of arrays gives a dict of arrays.
        """
        stderr = self._errors_for("tidy")[0]
        low, high = self.confint(level).T.copy()
        columns = {
            "term": np.array(self._labels(), str),
            "estimate": self.coef.copy(),
            "std_error": stderr.copy(),
            "statistic": _ratios(self.coef, stderr),
            "p_value": self.pvalues,
            "conf_low": low,
            "conf_high": high,
        }
        return frame_of(columns, self._frame_kind)


def coefficient_table(
    heading: Sequence[str],
    names: Names,
    coef: Array,
    stderr: Array,
    t_dof: float,
    notes: Sequence[str] = (),
    *,
    title: str = "column",
    footing: Sequence[str] = (),
    further: Sequence[Column] = (),
) -> Summary:
    """A summary with each coefficient's error, test and 95% interval, or else its note."""
    ratios, (low, high) = _ratios(coef, stderr), _intervals(coef, stderr, t_dof, 0.95).T
    columns = [
        Column.of("coef", coef, ".6g"),
        Column.of("stderr", stderr, ".5g"),
        Column.of("z" if math.isinf(t_dof) else "t", ratios, ".4g"),
        Column("p", list(map(_show_pvalue, two_sided_pvalues(ratios, t_dof)))),
        Column.of("2.5%", low, ".5g"),
        Column.of("97.5%", high, ".5g"),
        *further,
    ]
    labels = Column(title, coefficient_labels(names, len(coef)))
    return lay_out(heading, labels, columns, notes, footing)


def _show_pvalue(pvalue: float) -> str:
    if math.isnan(pvalue):
        return ""
    if pvalue < 1e-300:
        return "<1e-300"
    return f"{pvalue:.4f}" if pvalue >= 1e-3 else f"{pvalue:.1e}"


@np.errstate(all="ignore")
def _ratios(coef: Array, stderr: Array) -> Array:
    ratios: Array = coef / stderr
    return ratios


@np.errstate(all="ignore")
def _intervals(coef: Array, stderr: Array, t_dof: float, level: float) -> Array:
    reach = critical_value(level, t_dof) * stderr
    return np.column_stack([coef - reach, coef + reach])
