"""Newton's method in a trust region."""

import math

import numpy as np

from .._base._progress import steps
from .._base._types import Array
from .._results._status import Status
from ._limit import Outcome, describe_limit
from ._objective import Objective, Point
from ._separation import Remainder

NEWTON_LIMITS = (200, 1e-10)  # The default maxiter and tol.
TINY_STEP = 1e-8

# Regular data needs fewer steps than this, and is spared the search for a separation.
PATIENCE = 14

# Some coefficients rest only on items whose probability is below the loss's rounding, and their
# steps never shorten. But the loss also stays level while the steps wear down an outlier, by a
# factor of e each. So many steps are enough for one of 1e30.
_PLATEAU = 80


def by_newton(objective: Objective, maxiter: int, tol: float, progress: bool) -> Outcome:
    return settle(objective, iterate(objective, objective.first_point(), maxiter, tol, progress))


def settle(objective: Objective, outcome: Outcome) -> Outcome:
    """The outcome of any search as it is, unless the data is separable."""
    if objective.rules_out_separation(outcome.point) or objective.separation is None:
        return outcome
    lower, upper = objective.lower * objective.units, objective.upper * objective.units
    rest = Objective(Remainder(objective.data, objective.separation), lower, upper, objective.l2)
    rest.separation = None
    point = iterate(rest, rest.first_point(), *NEWTON_LIMITS).point
    limit = describe_limit(objective, rest, point, objective.separation)
    history = [*outcome.history[:-1], point.value]
    return Outcome(point, Status.UNBOUNDED, outcome.iterations, history, limit)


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
        is_level = (
            done >= _PLATEAU
            and history[-1 - _PLATEAU] - point.value <= point.rounding()
            and objective.decrement(point, step) <= max(tol, TINY_STEP)
        )
        if is_level or objective.is_negligible(point, step, tol):
            # A coefficient that stops a hair short of its bound would be given an error.
            lands = (step == objective.lower - point.coef) | (step == objective.upper - point.coef)
            if step[lands].any() and not is_level:
                point = objective.at(objective.advance(point.coef, step))
            return Outcome(point, Status.OPTIMAL, done, history)
        if done == maxiter:
            break
        if done > 0 and done % PATIENCE == 0:
            if objective.separation is not None:
                return Outcome(point, Status.UNBOUNDED, done, history)
            point = _go_to_distant_bounds(objective, point)
            step = objective.newton_step(point)
        radius = radius or 10 * max(1, objective.size(point.coef))
        point, radius = _descend(objective, point, step, radius)
        history.append(point.value)
    return Outcome(point, Status.ITERATION_LIMIT, maxiter, history)


def _go_to_distant_bounds(objective: Objective, point: Point) -> Point:
    """Where only bounds stop the loss from falling for ever, steps would creep towards them."""
    lower, upper = objective.lower, objective.upper
    for _ in range(len(lower)):
        coef = point.coef
        may_fall, may_rise = coef > lower, coef < upper
        if not (may_fall & (lower > -np.inf) | may_rise & (upper < np.inf)).any():
            break
        if (separation := objective.separation_within(may_fall, may_rise)) is None:
            break
        direction = separation.direction * separation.units / objective.units
        ahead = np.where(direction > 0, upper, lower) - coef
        room = np.where(direction == 0, np.inf, ahead / direction)
        step = np.where(room == room.min(), ahead, room.min() * direction)
        if not (trial := objective.at(objective.advance(coef, step))).is_no_worse_than(point):
            break
        point = trial
    return point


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
