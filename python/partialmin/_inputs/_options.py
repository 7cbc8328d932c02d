"""The options that all the least-squares solvers share."""

import math
from typing import Any, TypedDict

import numpy as np

from .._base._extras import if_imported
from .._base._scalars import as_count, as_number
from .._base._types import EPSILON, Array, ArrayLike, Names
from ._arrays import as_numbers, as_vector, check_finite, check_weights
from ._constraints import LinearRows, check_intervals, read_constraints, read_rows
from ._names import match_names, series_names, warn_of_position


class Options(TypedDict, total=False):
    """The backends take these as keywords. Those from `read_options` are complete and checked."""

    lower: Array
    upper: Array
    total: float | None
    constraints: LinearRows | None
    l1: Array
    l2: Array
    penalty: Array | None
    x0: Array | None
    maxiter: int | None


def read_options(
    size: int,
    names: Names,
    *,
    lower: ArrayLike = 0.0,
    upper: ArrayLike = math.inf,
    total: float | None = None,
    constraints: Any = None,
    l1: ArrayLike = 0.0,
    l2: ArrayLike = 0.0,
    penalty: ArrayLike = None,
    x0: ArrayLike = None,
    maxiter: int | None = None,
) -> Options:
    """For so many variables, which may have names."""
    if names is None:
        _check_same_order(lower=lower, upper=upper, l1=l1, l2=l2, x0=x0)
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
    return Options(
        lower=lower,
        upper=upper,
        total=total,
        constraints=read_constraints(constraints, size, names),
        l1=_read_strengths(l1, "l1", size, names),
        l2=_read_strengths(l2, "l2", size, names),
        penalty=None if penalty is None else read_rows(penalty, "penalty", size, names),
        x0=x0,
        maxiter=maxiter,
    )


def store_options(options: Options) -> dict[str, Any]:
    """In plain types, so that a pickle names nothing private."""
    rows = options["constraints"]
    return {**options, "constraints": None if rows is None else tuple(rows)}


def restore_options(fields: dict[str, Any]) -> dict[str, Any]:
    """The keywords of `read_options`. Those that an earlier format lacks are left out."""
    return {name: fields[name] for name in Options.__annotations__ if name in fields}


def penalty_gram(options: Options) -> Array:
    """What `l2` and `penalty` add to A'A."""
    gram, penalty = np.diag(options["l2"]), options["penalty"]
    return gram if penalty is None else gram + penalty.T @ penalty


def penalty_rows(options: Options) -> Array:
    """Rows whose Gram matrix is `penalty_gram`."""
    l2, penalty = options["l2"], options["penalty"]
    rows = np.zeros((np.count_nonzero(l2), len(l2)))
    rows[np.arange(len(rows)), np.flatnonzero(l2)] = np.sqrt(l2[l2 > 0])
    return rows if penalty is None else np.vstack([rows, penalty])


def _read_strengths(value: ArrayLike, name: str, size: int, names: Names) -> Array:
    if not hasattr(value, "__len__") or isinstance(value, str) or np.ndim(value) == 0:
        return np.full(size, as_number(value, name, least=0))
    strengths = _per_column(value, name, size, names)
    check_weights(strengths, name)
    return strengths


def _read_bounds(
    lower: ArrayLike, upper: ArrayLike, size: int, names: Names
) -> tuple[Array, Array]:
    if type(lower) is float and type(upper) is float and lower < upper:  # As most calls have them.
        return np.full(size, lower), np.full(size, upper)
    lower, upper = _as_bound(lower, "lower", size, names), _as_bound(upper, "upper", size, names)
    check_intervals(lower, upper, "lower", "upper", names)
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
    pandas = if_imported("pandas")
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
