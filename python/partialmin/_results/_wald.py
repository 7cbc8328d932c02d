"""The Wald test of ``R @ coef == r``."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .._base._public import public
from .._base._types import Array
from .._base._warnings import AccuracyWarning, warn
from ._distributions import upper_tail
from ._records import Record

# A sum that is this small a share of its terms is taken to be 0.
_CANCELLED = 1e-12
# What rounding leaves of a zero eigenvalue of the coefficients' correlations.
_NO_VARIANCE = 1e-14


@public
@dataclass(frozen=True, repr=False)
class WaldTest(Record):
    """What a fit's `wald` returns.

    Attributes
    ----------
    statistic : float
        F, or chi-squared if `df_resid` is infinite. NaN if the covariance cannot support the test.
    pvalue : float
    df : int
        The number of independent restrictions.
    df_resid : float
        The degrees of freedom of the fit's t, or infinity if it uses the normal distribution.
    """

    statistic: float
    pvalue: float
    df: int
    df_resid: float

    def __repr__(self) -> str:
        is_normal = math.isinf(self.df_resid)
        name = f"chi2({self.df})" if is_normal else f"F({self.df}, {self.df_resid:.0f})"
        return f"<WaldTest: {name} = {self.statistic:.6g}, p = {self.pvalue:.4g}>"


@np.errstate(all="ignore")
def wald_test(
    restrictions: Array,
    labels: Sequence[str],
    coef: Array,
    stderr: Array,
    covariance: Array,
    t_dof: float,
) -> WaldTest:
    """`restrictions` is [R r]. Each coefficient is measured in its error, so no units remain."""
    involved = np.flatnonzero(restrictions[:, :-1].any(axis=0))
    errors = stderr[involved]
    if not (has_error := errors > 0).all():
        raise ValueError(
            f"the hypothesis involves {labels[involved[np.argmin(has_error)]]!r}, which has no "
            "standard error; summary() says why"
        )
    correlations = covariance[involved[:, None], involved] / errors / errors[:, None]
    if not np.allclose(np.diag(correlations), 1, rtol=1e-9, atol=0):
        raise ValueError("the coefficients' variances overflow or underflow; rescale the data")
    if np.isnan(correlations).any():
        raise ValueError(
            "the hypothesis needs covariances that this fit was stored without; fit it again"
        )

    rows = _independent(np.c_[restrictions[:, involved] * errors, restrictions[:, -1]])
    matrix, df = rows[:, :-1], len(rows)
    variances, directions = np.linalg.eigh(matrix @ correlations @ matrix.T)
    rank = np.count_nonzero(variances > _NO_VARIANCE * len(involved))
    if rank < df:
        warn(
            f"the covariance has rank {rank} along the {df} restriction(s), so the test is NaN; "
            "that happens with too few clusters or periods for them, after a repair of the "
            "covariance, or if the fit imposed one of them",
            AccuracyWarning,
        )
        return WaldTest(math.nan, math.nan, df, t_dof)
    misses = (matrix @ (coef[involved] / errors) - rows[:, -1]) @ directions
    statistic = float(np.sum(misses**2 / variances)) / (1 if math.isinf(t_dof) else df)
    return WaldTest(statistic, upper_tail(statistic, df, t_dof), df, t_dof)


def _independent(rows: Array) -> Array:
    """Rows [R r] that say the same, with R of full rank and entries of at most 1.

    Elimination judges each entry by its own terms. An SVD would take ``a = b`` and ``b = c`` for
    one restriction, if the error of b were far the largest.
    """
    kept = []
    while (peaks := np.abs(rows[:, :-1]).max(axis=1, initial=0)).any():
        at = np.argmax(peaks > 0)
        pivot, rows = rows[at] / peaks[at], np.delete(rows, at, axis=0)
        column = np.argmax(np.abs(pivot[:-1]))
        step = np.outer(rows[:, column] / pivot[column], pivot)
        rows -= step
        rows[np.abs(rows) <= _CANCELLED * np.abs(step)] = 0
        kept.append(pivot)
    if rows[:, -1].any():
        raise ValueError("the hypothesis contradicts itself: no coefficients could satisfy it")
    if not kept:
        raise ValueError("the hypothesis restricts no coefficient")
    return np.array(kept)
