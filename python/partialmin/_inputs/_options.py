"""The options that all the least-squares solvers share."""

import math
import sys
from typing import TypedDict

import numpy as np

from .._base._scalars import as_count, as_number
from .._base._types import EPSILON, Array, ArrayLike, Names
from ._arrays import as_numbers, as_vector, check_finite, refuse
from ._names import match_names, series_names, warn_of_position


class Options(TypedDict, total=False):
    """The backends take these as keywords. Those from `read_options` are complete and checked."""

    lower: Array
    upper: Array
    total: float | None
    l2: float
    x0: Array | None
    maxiter: int | None


def read_options(
    size: int,
    names: Names,
    *,
    lower: ArrayLike = 0.0,
    upper: ArrayLike = math.inf,
    total: float | None = None,
    l2: float = 0.0,
    x0: ArrayLike = None,
    maxiter: int | None = None,
) -> Options:
    """For so many variables, which may have names."""
    if names is None:
        _check_same_order(lower=lower, upper=upper, x0=x0)
    lower, upper = _read_bounds(
        -math.inf if lower is None else lower, math.inf if upper is None else upper, size, names
    )
    if total is not None:
        total = as_number(total, "total")
        _check_reachable(total, lower, upper)
    if x0 is not None:
        x0 = _per_column(x0, "x0", size, names)
        check_finite(x0, "x0")
    maxiter = None if maxiter is None else as_count(maxiter, "maxiter")
    l2 = as_number(l2, "l2", least=0)
    return Options(lower=lower, upper=upper, total=total, l2=l2, x0=x0, maxiter=maxiter)


def _read_bounds(
    lower: ArrayLike, upper: ArrayLike, size: int, names: Names
) -> tuple[Array, Array]:
    if type(lower) is float and type(upper) is float and lower < upper:  # As most calls have them.
        return np.full(size, lower), np.full(size, upper)
    lower, upper = _as_bound(lower, "lower", size, names), _as_bound(upper, "upper", size, names)
    refuse(~(lower < math.inf), lower, "lower", "be finite or -inf")
    refuse(~(upper > -math.inf), upper, "upper", "be finite or inf")
    if (crossed := lower > upper).any():
        at = int(np.argmax(crossed))
        column = "" if names is None else f" (column {names[at]!r})"
        raise ValueError(
            f"lower must not exceed upper, but lower[{at}] = {lower[at]} and "
            f"upper[{at}] = {upper[at]}{column}"
        )
    return lower, upper


def _check_same_order(**arguments: object) -> None:
    """Without the columns' names, series that disagree with each other cannot all be right."""
    named = [(name, names) for name, value in arguments.items() if (names := series_names(value))]
    for name, names in named[1:]:
        if names != named[0][1]:
            warn_of_position(name, f"the order of those in {named[0][0]}")


def _as_bound(bound: ArrayLike, name: str, size: int, names: Names) -> Array:
    values = as_numbers(bound, name)
    return (
        np.full(size, float(values)) if values.ndim == 0 else _per_column(bound, name, size, names)
    )


def _per_column(value: ArrayLike, name: str, size: int, names: Names) -> Array:
    """As `read_per_column`, but names that do not match are refused."""
    values = as_vector(value, name, size, "column").astype(float)
    pandas = sys.modules.get("pandas")
    if names is None or pandas is None or not isinstance(value, pandas.Series):
        return values
    if value.index.equals(pandas.RangeIndex(size)) and set(names) != set(value.index):
        return values
    return values[match_names(names, tuple(value.index), f"the index of {name}")]


@np.errstate(over="ignore", invalid="ignore")
def _check_reachable(total: float, lower: Array, upper: Array) -> None:
    for sign, bounds in ((1, lower), (-1, upper)):
        excess = sign * (bounds.sum() - total)
        # Ten bounds of 0.1 must be able to meet a total of 1.
        rounding = len(bounds) * EPSILON * (np.abs(bounds).sum() + abs(total))
        if excess > rounding or excess == math.inf:
            raise ValueError(
                f"total must lie between sum(lower) = {lower.sum()} and "
                f"sum(upper) = {upper.sum()}, got {total}"
            )
