"""The arguments that the least-squares solvers share."""

import math
import sys
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from .._base._scalars import as_count, as_number
from .._base._types import Array, ArrayLike
from ._arrays import as_floats, as_numbers, as_vector, check_finite, refuse


class Options(NamedTuple):
    """Checked, and in the order that the solvers of both backends take."""

    lower: Array
    upper: Array
    total: float | None
    l2: float
    x0: Array | None
    maxiter: int | None


def read_options(
    size: int,
    names: Sequence[Hashable] | None,
    lower: ArrayLike,
    upper: ArrayLike,
    total: float | None,
    l2: float,
    x0: ArrayLike,
    maxiter: int | None,
) -> Options:
    lower = _as_bound(-math.inf if lower is None else lower, "lower", size, names)
    upper = _as_bound(math.inf if upper is None else upper, "upper", size, names)
    refuse(~(lower < math.inf), lower, "lower", "be finite or -inf")
    refuse(~(upper > -math.inf), upper, "upper", "be finite or inf")
    if (crossed := lower > upper).any():
        at = int(np.argmax(crossed))
        column = "" if names is None else f" (column {names[at]!r})"
        raise ValueError(
            f"lower must not exceed upper, but lower[{at}] = {lower[at]} and "
            f"upper[{at}] = {upper[at]}{column}"
        )
    if total is not None:
        total = as_number(total, "total")
        _check_reachable(total, lower, upper)
    if x0 is not None:
        x0 = _per_column(x0, "x0", size, names)
        check_finite(x0, "x0")
    maxiter = None if maxiter is None else as_count(maxiter, "maxiter")
    return Options(lower, upper, total, as_number(l2, "l2", least=0), x0, maxiter)


def _as_bound(bound: ArrayLike, name: str, size: int, names: Sequence[Hashable] | None) -> Array:
    values = as_numbers(bound, name)
    return (
        np.full(size, float(values)) if values.ndim == 0 else _per_column(bound, name, size, names)
    )


def _per_column(value: ArrayLike, name: str, size: int, names: Sequence[Hashable] | None) -> Array:
    """A pandas series whose index holds the columns' names is matched by them."""
    values = as_vector(value, name, size, "column").astype(float)
    pandas = sys.modules.get("pandas")
    if names is None or pandas is None or not isinstance(value, pandas.Series):
        return values
    if value.index.equals(pandas.RangeIndex(size)) and set(names) != set(value.index):
        return values
    return values[match_names(names, tuple(value.index), f"the index of {name}")]


def match_names(wanted: Sequence[Hashable], given: Sequence[Hashable], name: str) -> list[int]:
    """Where each wanted name is among the given ones, which must be the same but for order."""
    positions = {label: position for position, label in enumerate(given)}
    missing = [label for label in wanted if label not in positions]
    known = set(wanted)
    unknown = [label for label in given if label not in known]
    if missing or unknown:
        faults = [
            f"{kind} {labels}"
            for kind, labels in (("lacks", missing), ("has unknown", unknown))
            if labels
        ]
        raise ValueError(
            f"{name} must match the columns {list(wanted)}, but {' and '.join(faults)}"
        )
    return [positions[label] for label in wanted]


@np.errstate(over="ignore", invalid="ignore")
def _check_reachable(total: float, lower: Array, upper: Array) -> None:
    for sign, bounds in ((1, lower), (-1, upper)):
        excess = sign * (bounds.sum() - total)
        # Ten bounds of 0.1 must be able to meet a total of 1.
        rounding = len(bounds) * np.finfo(float).eps * (np.abs(bounds).sum() + abs(total))
        if excess > rounding or excess == math.inf:
            raise ValueError(
                f"total must lie between sum(lower) = {lower.sum()} and "
                f"sum(upper) = {upper.sum()}, got {total}"
            )


def as_target(target: ArrayLike, name: str, rows: int, matrix_name: str) -> Array:
    """A vector, which may be given as one column."""
    values = as_floats(target, name, (1, 2))
    if values.shape not in ((rows,), (rows, 1)):
        raise ValueError(
            f"{name} must have one entry per row of {matrix_name}, shape ({rows},), "
            f"got shape {values.shape}"
        )
    return values.reshape(rows)
