"""Newton's method in a trust region."""

import math

import numpy as np

from .._progress import steps
from .._results import Status
from .._types import Array
from ._objective import Objective, Outcome, Point


def by_newton(objective: Objective, maxiter: int, tol: float, progress: bool) -> Outcome:
    """Large data starts from the fit to a sample, so that few passes touch all of it."""
    start, whole = objective.first_point(), objective.on_all_lists()
    if objective.every > 1:
        sample = iterate(objective, start, min(maxiter, 12), 3e-3)
        start = whole.at(sample.point.coef if sample.status == Status.OPTIMAL else whole.origin)
    return iterate(whole, start, maxiter, tol, progress)


def check_start(objective: Objective, point: Point) -> None:
    if not math.isfinite(point.value):
        objective.data.peaks()
        raise ValueError("the loss overflows at the first point; rescale X, or widen the bounds")


def iterate(
    objective: Objective, point: Point, maxiter: int, tol: float, progress: bool = False
) -> Outcome:
    check_start(objective, point)
    history, radius = [point.value], 0.0
    for done in steps(maxiter + 1, progress, "fit_ranker"):
        step = objective.newton_step(point)
        if objective.is_negligible(point, step, tol):
            return Outcome(point, Status.OPTIMAL, done, history)
        is_flat = objective.decrement(point, step) < 0.03 * objective.size(step)
        direction = objective.separating_part(step) if is_flat and objective.l2 == 0 else None
        if direction is not None:
            edge = _follow_to_a_bound(objective, point.coef, direction)
            if edge is None:
                return Outcome(point, Status.UNBOUNDED, done, history)
            if done < maxiter and (jump := objective.at(edge)).is_no_worse_than(point):
                point = jump
                history.append(point.value)
                continue
        if done < maxiter:
            radius = radius or 10 * max(1, objective.size(point.coef))
            point, radius = _descend(objective, point, step, radius)
            history.append(point.value)
    return Outcome(point, Status.ITERATION_LIMIT, maxiter, history)


def _follow_to_a_bound(objective: Objective, coef: Array, direction: Array) -> Array | None:
    bounds = np.where(direction > 0, objective.upper, objective.lower)
    room = np.where(direction == 0, np.inf, (bounds - coef) / direction)
    if room.min() == np.inf:
        return None
    return objective.advance(
        coef, np.where(room == room.min(), bounds - coef, room.min() * direction)
    )


def _descend(objective: Objective, point: Point, step: Array, radius: float) -> tuple[Point, float]:
    """A point that is no worse, and the next radius. Damping shortens the step to fit."""
    damping = 0.0
    for _ in range(200):
        size = objective.size(step)
        if size <= 2 * radius:
            trial = objective.at(objective.advance(point.coef, step))
            if trial.is_no_worse_than(point):
                return trial, max(4 * size, 0.0 if damping else 10 * objective.size(trial.coef))
            radius = size / 4
        if size == 0:
            break
        slope = abs(point.gradient @ step) / (size * point.sums.weight)
        damping = max(2 * damping, damping + slope * (1 / radius - 1 / size))
        step = objective.newton_step(point, damping)
    return point, radius
