"""Matrices with a column per variable: linear constraints, and a quadratic penalty."""

import math
from typing import Any, NamedTuple

import numpy as np

from .._base._types import Array, ArrayLike, Names
from . import _frames
from ._arrays import as_floats, as_numbers, check_finite, is_sparse, refuse
from ._indexes import index_of
from ._names import match_names, names_in, series_names


class LinearRows(NamedTuple):
    """lb <= A @ x <= ub. The fields are named as SciPy's, so the extension reads both alike."""

    A: Array
    lb: Array
    ub: Array


def read_constraints(given: Any, size: int, names: Names) -> LinearRows | None:
    """All the rows, in order. None if there are none."""
    blocks = [_read_block(block, name, size, names) for name, block in _blocks_of(given).items()]
    if not any(len(block.A) for block in blocks):
        return None
    return LinearRows(*map(np.concatenate, zip(*blocks, strict=True)))


def names_by_row(given: Any, size: int) -> list[Names]:
    """For each row of the constraints, the names that its matrix gives the variables."""
    return [
        variable_names(block.A if _is_constraint(block) else block[0])
        for name, block in _blocks_of(given).items()
        for _ in _read_block(block, name, size, None).A
    ]


def variable_names(value: ArrayLike) -> Names:
    """The index of a series, or the columns of a frame."""
    return series_names(value) or _frames.column_names(value)


def _blocks_of(given: Any) -> dict[str, Any]:
    """By the name that an error would give each."""
    if isinstance(given, list | tuple) and not _is_triple(given):
        return {f"constraints[{at}]": block for at, block in enumerate(given)}
    return {} if given is None else {"constraints": given}


def read_rows(value: ArrayLike, name: str, size: int, names: Names) -> Array:
    """A dense copy. A vector is one row, and named columns are matched with the variables'."""
    rows = as_floats(value.toarray() if is_sparse(value) else value, name, (1, 2))
    own = variable_names(value)
    order = None if names is None or own in (None, names) else match_names(names, own or (), name)
    if rows.shape[-1] != size:
        raise ValueError(
            f"{name} must have one column per variable, {size} of them, got shape {rows.shape}"
        )
    rows = np.array(rows, float, ndmin=2, order="C")
    check_finite(rows, name, own)
    return rows if order is None else rows[:, order]


def _is_constraint(value: Any) -> bool:
    is_frame = hasattr(value, "shape")  # Whose columns could have these names.
    return not is_frame and all(hasattr(value, field) for field in LinearRows._fields)


def _is_triple(value: Any) -> bool:
    """Whether it is (A, lb, ub), rather than three constraints."""
    if not isinstance(value, tuple) or len(value) != 3:
        return False
    limits = value[1]
    return not (_is_constraint(limits) or _is_triple_of_rows(limits))


def _is_triple_of_rows(value: Any) -> bool:
    return isinstance(value, tuple) and len(value) == 3 and hasattr(value[0], "__len__")


def _read_block(given: Any, name: str, size: int, names: Names) -> LinearRows:
    if _is_constraint(given):
        given = (given.A, given.lb, given.ub)
    elif not _is_triple(given):
        raise TypeError(
            f"{name} must be a scipy.optimize.LinearConstraint or a tuple (A, lb, ub), "
            f"got {type(given).__name__}"
        )
    matrix, lb, ub = given
    rows = read_rows(matrix, f"{name}.A", size, names)
    index = index_of(matrix) if getattr(matrix, "ndim", 1) == 2 else None
    row_names = (index and names_in(index.index)) or series_names(lb) or series_names(ub)
    lb = _read_limits(-math.inf if lb is None else lb, f"{name}.lb", len(rows), row_names)
    ub = _read_limits(math.inf if ub is None else ub, f"{name}.ub", len(rows), row_names)
    check_intervals(lb, ub, f"{name}.lb", f"{name}.ub")
    return LinearRows(rows, lb, ub)


def _read_limits(value: ArrayLike, name: str, rows: int, row_names: Names) -> Array:
    limits, own = as_numbers(value, name), series_names(value)
    if row_names and own and own != row_names:
        limits = limits[match_names(row_names, own, name, "rows")]
    if limits.shape not in ((), (1,), (rows,)):
        raise ValueError(
            f"{name} must be a number or have one entry per row, shape ({rows},), "
            f"got shape {limits.shape}"
        )
    return np.broadcast_to(limits, rows).astype(float)


def check_intervals(
    lower: Array, upper: Array, lower_name: str, upper_name: str, names: Names = None
) -> None:
    refuse(~(lower < math.inf), lower, lower_name, "be finite or -inf")
    refuse(~(upper > -math.inf), upper, upper_name, "be finite or inf")
    if (crossed := lower > upper).any():
        at = int(np.argmax(crossed))
        column = "" if names is None else f" (column {names[at]!r})"
        raise ValueError(
            f"{lower_name} must not exceed {upper_name}, but {lower_name}[{at}] = {lower[at]} and "
            f"{upper_name}[{at}] = {upper[at]}{column}"
        )
