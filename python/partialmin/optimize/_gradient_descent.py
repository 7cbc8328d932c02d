"""Gradient descent with a schedule of step sizes."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._base._progress import steps
from .._base._public import public
from .._base._scalars import as_count, as_number
from .._base._types import EPSILON, Array, ArrayLike
from .._results._status import Status, warn_not_converged
from ._problem import (
    Function,
    evaluate,
    evaluate_finite,
    in_order_of,
    open_slopes,
    read_bounds,
    read_point,
)
from ._result import DescentResult
from ._schedules import Schedule, check_schedule

# A run has diverged once it has risen by this many times what its first step set out to gain.
_RUNAWAY = 1e12

_PROBES = 4


class _Point(NamedTuple):
    x: Array
    value: float
    gradient: Array

    @property
    def is_finite(self) -> bool:
        return math.isfinite(self.value) and bool(np.isfinite(self.gradient).all())

    def improves_on(self, other: "_Point") -> bool:
        if not self.is_finite:
            return False
        if abs(self.value - other.value) > 16 * EPSILON * abs(other.value):
            return self.value < other.value
        # Near an optimum the values tie but for rounding, and the gradients still tell.
        return bool((self.gradient + other.gradient) @ (self.x - other.x) <= 0)


@public
def gradient_descent(
    fun: Function,
    x0: ArrayLike,
    *,
    schedule: Schedule,
    args: tuple[Any, ...] = (),
    lower: ArrayLike = -math.inf,
    upper: ArrayLike = math.inf,
    tol: float = 1e-8,
    maxiter: int = 10_000,
    callback: Callable[[Array], object] | None = None,
    progress: bool = False,
) -> DescentResult:
    """Repeat x <- clip(x - rate * gradient, lower, upper), with one call of `fun` each time.

    A run that diverges or reaches `maxiter` returns its best point, with a `ConvergenceWarning`.

    Parameters
    ----------
    fun : callable
        ``fun(x, *args)`` returns the value and the gradient.
    x0 : (k,) array-like
    schedule : Constant, ExponentialDecay, InverseDecay or BoldDriver
    lower, upper : float or (k,) array-like
    tol : float
        The run has converged when `kkt`, the steepest feasible slope over that at the start, is at
        most this, or when the rounding of `x` explains the slope.
    maxiter : int
    callback : callable, optional
        Called with `x` after each iteration.
    progress : bool
        Shows the iterations with tqdm.

    Examples
    --------
    >>> def bowl(x):
    ...     return np.sum((x - 3) ** 2), 2 * (x - 3)
    >>> result = pm.optimize.gradient_descent(bowl, [0.0], schedule=pm.optimize.BoldDriver(10))
    >>> result.x.round(6), result.converged
    (array([3.]), True)
    """
    check_schedule(schedule)
    tol, maxiter = as_number(tol, "tol", least=0), as_count(maxiter, "maxiter")
    x = read_point(x0, "x0")
    lower, upper = read_bounds(
        len(x), in_order_of(x0, lower, "lower"), in_order_of(x0, upper, "upper")
    )
    x = np.clip(x, lower, upper)
    point = best = _Point(x, *evaluate_finite(fun, x, args, "x0"))

    def slope_at(point: _Point) -> float:
        return float(np.abs(open_slopes(point.x, point.gradient, lower, upper)).max(initial=0))

    def step_to(x: Array) -> _Point:
        x = np.clip(x, lower, upper)
        return (
            _Point(x, *evaluate(fun, x, args)) if np.isfinite(x).all() else _Point(x, math.nan, x)
        )

    def is_stationary_but_for_rounding(point: _Point) -> bool:
        slopes = open_slopes(point.x, point.gradient, lower, upper)
        # One variable's rounding shows in the slopes of others, and may cancel in any one probe.
        signs = np.random.default_rng(0).choice([-1, 1], (_PROBES, len(slopes)))
        reach, changes = 16 * np.spacing(np.abs(point.x)), np.zeros(len(slopes))
        for direction in [-np.sign(slopes), *signs]:
            neighbour = step_to(point.x + reach * direction)
            if neighbour.is_finite:
                changes = np.maximum(changes, np.abs(neighbour.gradient - point.gradient))
        return bool((np.abs(slopes) <= changes).all())

    first_slope, history, rate = slope_at(point), [point.value], schedule.a0
    ceiling = point.value + _RUNAWAY * (abs(point.value) + rate * first_slope * first_slope)
    status = Status.ITERATION_LIMIT
    with np.errstate(over="ignore", invalid="ignore"):
        for t in steps(maxiter, progress, "gradient_descent"):
            if slope_at(point) <= tol * first_slope:
                break
            trial = step_to(point.x - rate * point.gradient)
            gained = trial.improves_on(point)
            if not schedule.undoes_losses:
                point = trial
            elif gained:
                point = trial._replace(value=min(trial.value, point.value))
            best = point if point.improves_on(best) else best
            history.append(point.value)
            if callback is not None:
                callback(point.x.copy())
            if trial.value == -math.inf or not (point.is_finite and point.value <= ceiling):
                status = Status.UNBOUNDED if trial.value == -math.inf else Status.DIVERGED
                break
            rate = schedule.rate(t + 1, rate, gained)

    if status is Status.ITERATION_LIMIT:
        if slope_at(point) <= tol * first_slope or is_stationary_but_for_rounding(point):
            status, best = Status.OPTIMAL, point
        elif is_stationary_but_for_rounding(best):
            status = Status.OPTIMAL
        elif point.value > history[0] and point.value >= max(history[len(history) // 2 :]):
            status = Status.DIVERGED
    result = DescentResult(
        status=status,
        iterations=len(history) - 1,
        kkt=slope_at(best) / (first_slope or 1),
        x=best.x,
        fun=best.value,
        jac=best.gradient,
        history=np.array(history),
    )
    if not result.converged:
        warn_not_converged("gradient_descent", result, way_out="add bounds")
    return result
