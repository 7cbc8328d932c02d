"""How a solver stopped."""

import enum
from typing import Any, Protocol

import numpy as np

from .._base._public import public
from .._base._types import Array
from .._base._warnings import ConvergenceWarning, warn


@public
class Status(enum.IntEnum):
    """Why a solver stopped."""

    OPTIMAL = 0
    ITERATION_LIMIT = 1
    UNBOUNDED = 2
    INVALID_INPUT = 3
    DIVERGED = 4
    INFEASIBLE = 9  # C has the numbers between.

    def __str__(self) -> str:
        return self.name

    def __format__(self, specification: str) -> str:
        return format(self.name, specification)


class Stopped(Protocol):
    @property
    def status(self) -> Status: ...
    @property
    def iterations(self) -> int: ...
    @property
    def kkt(self) -> float: ...


def describe_stop(result: Stopped) -> str:
    return f"{result.status} after {result.iterations} iterations, KKT residual {result.kkt:.1e}"


def describe_conflict(multipliers: Array) -> str:
    """For the multipliers of an infeasible problem."""
    rows = np.flatnonzero(multipliers).tolist()
    listed = ", ".join(map(str, rows[:20])) + (f" and {len(rows) - 20} more" * (len(rows) > 20))
    subject = f"row {listed} of constraints conflicts with"
    if len(rows) > 1:
        subject = f"rows {listed} of constraints conflict, given"
    return f"{subject} the bounds and any total"


def warn_not_converged(
    function: str,
    result: Any,
    if_unbounded: str = "the objective falls without limit",
    way_out: str = "add bounds or l2",
) -> None:
    if result.status is Status.INFEASIBLE:
        conflict = describe_conflict(result.multipliers)
        warn(f"{function} found no feasible point: {conflict}", ConvergenceWarning)
        return
    if result.status is Status.UNBOUNDED:
        reason = f"{if_unbounded}; {way_out}"
    elif result.status is Status.DIVERGED:
        reason = f"it had diverged after {result.iterations} iterations; take smaller steps"
    else:
        reason = f"it reached its limit of {result.iterations} iterations (kkt {result.kkt:.2g})"
    message = f"{function} returned a feasible point that is not optimal: {reason}"
    warn(message, ConvergenceWarning)


def describe_overflow(matrix_name: str, target_name: str) -> str:
    return f"the solution overflows float64; rescale {matrix_name} or {target_name}"


def check_representable(values: Array, matrix_name: str, target_name: str) -> None:
    if not np.isfinite(values).all():
        raise ValueError(describe_overflow(matrix_name, target_name))


def check_solution(result: Any, matrix_name: str, target_name: str) -> None:
    """An infeasible problem's NaN is no overflow."""
    if result.status is not Status.INFEASIBLE:
        check_representable(result.x, matrix_name, target_name)


def bound_sides(x: Array, lower: Array, upper: Array) -> Array:
    """1 for a variable at its lower bound, -1 for one at its upper bound, and otherwise 0."""
    return np.where(x <= lower, 1, np.where(x >= upper, -1, 0))


def kkt_residual(
    diagonal: Array, c: Array, lower: Array, upper: Array, x: Array, gradient: Array
) -> float:
    """The steepest feasible slope of a variable that has curvature, relative to its terms."""
    norms = np.sqrt(diagonal)
    inverses = np.divide(1, norms, out=np.zeros(len(c)), where=norms > 0)
    is_open = np.where(gradient > 0, x > lower, x < upper)
    steepest = np.max(np.abs(gradient) * inverses * is_open, initial=0)
    return float(steepest and steepest / (np.max(np.abs(c) * inverses) + norms @ np.abs(x)))
