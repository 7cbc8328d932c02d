"""Tails of t and F. Infinite degrees of freedom give the normal and chi-squared distributions.

Each tail is computed directly, since 1 less the rest has no digits below 1e-16.
"""

import math

import numpy as np

from .._base._scalars import as_number
from .._base._types import Array


def two_sided_pvalues(ratios: Array, t_dof: float) -> Array:
    from scipy.special import ndtr, stdtr

    below = -np.abs(ratios)
    pvalues: Array = 2 * (ndtr(below) if math.isinf(t_dof) else stdtr(t_dof, below))
    return pvalues


def critical_value(level: float, t_dof: float) -> float:
    """How many standard errors an interval reaches to each side."""
    from scipy.special import ndtri, stdtrit

    if not 0 < (share := as_number(level, "level")) < 1:
        raise ValueError(f"level must lie strictly between 0 and 1, such as 0.95, got {level}")
    tail = (1 - share) / 2
    return -float(ndtri(tail) if math.isinf(t_dof) else stdtrit(t_dof, tail))


def upper_tail(statistic: float, df: int, df_resid: float) -> float:
    from scipy.special import chdtrc, fdtrc

    return float(chdtrc(df, statistic) if math.isinf(df_resid) else fdtrc(df, df_resid, statistic))
