"""Newton's method in a trust region."""

import math
from dataclasses import replace

import numpy as np

from .._base._progress import steps
from .._base._types import Array
from .._results._status import Status
from ._limit import Outcome, describe_limit
from ._objective import Objective, Point
from ._separation import Remainder

NEWTON_LIMITS = (200, 1e-10)  # The default maxiter and tol.
_TINY_STEP = 1e-8

# Regular data needs fewer steps than this, and is spared the search for a separation.
_PATIENCE = 14

# Some coefficients rest only on items whose probability is below the loss's rounding, and their
# steps never shorten. But the loss also stays level while the steps wear down an outlier, by a
# factor of e each. So many steps are enough for one of 1e30.
_PLATEAU = 80


def by_newton(objective: Objective, maxiter: int, tol: float, progress: bool) -> Outcome:
    """Large data starts from the fit to a sample, so that few passes touch all of it."""
    if objective.every == 1:
        return settle(
            objective, iterate(objective, objective.first_point(), maxiter, tol, progress)
        )
    sample = iterate(objective, objective.first_point(), min(maxiter, _PATIENCE - 2), 3e-3)
    start, whole = objective.origin, objective.sampling(1)
    if sample.status == Status.OPTIMAL:
        start = sample.point.coef
        if objective.every >= 16:
            wider = objective.sampling(round(objective.every / 10))
            step = wider.newton_step(wider.at(start))
            start = wider.advance(start, step) if wider.size(step) < 1 else start
    # The error after a step is about its square, so a tiny one needs no pass to confirm it.
    outcome = settle(
        whole, iterate(whole, whole.at(start), maxiter, max(tol, _TINY_STEP), progress)
    )
    if outcome.status != Status.OPTIMAL or tol > _TINY_STEP:
        return outcome
    return outcome._replace(point=_coast(whole, outcome.point))


def settle(objective: Objective, outcome: Outcome) -> Outcome:
    """The outcome of any search as it is, unless the data is separable."""
    if objective.rules_out_separation(outcome.point) or objective.separation is None:
        return outcome
    lower, upper = objective.lower * objective.units, objective.upper * objective.units
    rest = Objective(Remainder(objective.data, objective.separation), lower, upper, 0.0)
    rest.separation = None
    point = iterate(rest, rest.first_point(), *NEWTON_LIMITS).point
    limit = describe_limit(objective, rest, point, objective.separation)
    history = [*outcome.history[:-1], point.value]
    return Outcome(point, Status.UNBOUNDED, outcome.iterations, history, limit)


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
    history, radius = [point.value], 0.0
    for done in steps(maxiter + 1, progress, "fit_ranker"):
        step = objective.newton_step(point)
        is_level = (
            done >= _PLATEAU
            and history[-1 - _PLATEAU] - point.value <= point.rounding()
            and objective.decrement(point, step) <= max(tol, _TINY_STEP)
        )
        if is_level or objective.is_negligible(point, step, tol):
            # A coefficient that stops a hair short of its bound would be given an error.
            lands = (step == objective.lower - point.coef) | (step == objective.upper - point.coef)
            if step[lands].any() and not is_level:
                point = objective.at(objective.advance(point.coef, step))
            return Outcome(point, Status.OPTIMAL, done, history)
        if done == maxiter:
            break
        if done > 0 and done % _PATIENCE == 0:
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
