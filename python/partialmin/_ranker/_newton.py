"""Newton's method in a trust region."""

import math
from dataclasses import replace

import numpy as np

from .._base._progress import steps
from .._base._types import Array
from .._results._status import Status
from ._objective import Objective, Outcome, Point

NEWTON_LIMITS = (200, 1e-10)  # The default maxiter and tol.
_TINY_STEP = 1e-8


def by_newton(objective: Objective, maxiter: int, tol: float, progress: bool) -> Outcome:
    """Large data starts from the fit to a sample, so that few passes touch all of it."""
    if objective.every == 1:
        return iterate(objective, objective.first_point(), maxiter, tol, progress)
    sample = iterate(objective, objective.first_point(), min(maxiter, 12), 3e-3)
    start, whole = objective.origin, objective.sampling(1)
    if sample.status == Status.OPTIMAL:
        start = sample.point.coef
        if objective.every >= 16:
            wider = objective.sampling(round(objective.every / 10))
            step = wider.newton_step(wider.at(start))
            start = wider.advance(start, step) if wider.size(step) < 1 else start
    # The error after a step is about its square, so a tiny one needs no pass to confirm it.
    outcome = iterate(whole, whole.at(start), maxiter, max(tol, _TINY_STEP), progress)
    if outcome.status != Status.OPTIMAL or tol > _TINY_STEP:
        return outcome
    return outcome._replace(point=_coast(whole, outcome.point))


def _coast(objective: Objective, point: Point) -> Point:
    """The point after one more step, according to the quadratic model."""
    step = objective.newton_step(point)
    return point._replace(
        coef=objective.advance(point.coef, step),
        gradient=point.gradient + point.hessian @ step,
        sums=replace(point.sums, loglik=point.sums.loglik - point.sums.gradient @ step),
    )


def check_start(objective: Objective, point: Point) -> None:
    if not math.isfinite(point.value):
        objective.data.peaks()
        raise ValueError("the loss overflows at the first point; rescale X, or widen the bounds")


def iterate(
    objective: Objective, point: Point, maxiter: int, tol: float, progress: bool = False
) -> Outcome:
    check_start(objective, point)
    history, radius, cone = [point.value], 0.0, objective.cone()
    for done in steps(maxiter + 1, progress, "fit_ranker"):
        step = objective.newton_step(point)
        if objective.is_negligible(point, step, tol):
            return Outcome(point, Status.OPTIMAL, done, history)
        is_flat = objective.decrement(point, step) < 0.03 * objective.size(step)
        if is_flat and objective.l2 == 0:
            if objective.separating_part(cone.clip(step)) is not None:
                return Outcome(point, Status.UNBOUNDED, done, history)
            # Steps would creep towards a distant bound, so go there at once. But that flattens the
            # loss, and would hide a direction in which no bound lies.
            direction = None if cone is objective else objective.separating_part(step)
            if direction is not None and done < maxiter:
                if iterate(cone, cone.at(cone.origin), 200, tol).status == Status.UNBOUNDED:
                    return Outcome(point, Status.UNBOUNDED, done, history)
                jump = objective.at(_follow_to_a_bound(objective, point.coef, direction))
                if jump.is_no_worse_than(point):
                    point = jump
                    history.append(point.value)
                    continue
        if done < maxiter:
            radius = radius or 10 * max(1, objective.size(point.coef))
            point, radius = _descend(objective, point, step, radius)
            history.append(point.value)
    return Outcome(point, Status.ITERATION_LIMIT, maxiter, history)


def _follow_to_a_bound(objective: Objective, coef: Array, direction: Array) -> Array:
    bounds = np.where(direction > 0, objective.upper, objective.lower)
    room = np.where(direction == 0, np.inf, (bounds - coef) / direction)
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
        slope = abs(float(point.gradient @ step)) / (size * point.sums.weight)
        damping = max(2 * damping, damping + slope * (1 / radius - 1 / size))
        step = objective.newton_step(point, damping)
    return point, radius
