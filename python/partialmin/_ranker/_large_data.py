"""A search that forms the Hessian of all the lists once, where it ends.

The fit to a sample of the lists gives a start and a Hessian that is good to a few percent. From
there each BFGS step gains almost two digits, for a pass that finds only the gradient. None of this
is trusted: Newton's method takes over with the exact derivatives, and normally has no step to take.
"""

import math
from dataclasses import replace

import numpy as np

from .._base._exchange import fields_of
from .._base._progress import steps
from .._base._types import Array
from .._results._status import Status
from ._limit import Outcome
from ._lists import Lists
from ._newton import PATIENCE, TINY_STEP, by_newton, iterate, settle
from ._objective import Objective, Point

# A sample's fit need be no closer than its own error, and one more step follows. The wider sample
# is dear, and mostly takes only that step.
_FIRST_TOL, _WIDER_TOL = 0.02, 0.2

_MOST_BFGS_STEPS = 12


def by_newton_or_samples(
    objective: Objective, lists: Lists, maxiter: int, tol: float, progress: bool
) -> Outcome:
    if not objective.samples:
        return by_newton(objective, maxiter, tol, progress)
    coef, model = _fit_samples(objective, maxiter)
    whole = objective.sampling(1)
    history: list[float] = []
    # Newton's method gets further in few steps, so it has the first claim on them.
    budget = min(maxiter - PATIENCE, _MOST_BFGS_STEPS)
    if model is not None and budget > 0 and _repays_bfgs(lists):
        coef, history = _by_bfgs(whole, lists, coef, model, budget, max(tol, TINY_STEP), progress)
    # The error after a step is about its square, so a tiny one needs no pass to confirm it.
    last = iterate(whole, whole.at(coef), maxiter - len(history), max(tol, TINY_STEP), progress)
    last = last._replace(iterations=len(history) + last.iterations, history=history + last.history)
    outcome = settle(whole, last)
    if outcome.status != Status.OPTIMAL or tol > TINY_STEP:
        return outcome
    return outcome._replace(point=_coast(whole, outcome.point))


def _repays_bfgs(lists: Lists) -> bool:
    """About four gradients replace two Hessians, so the passes must outweigh two more steps."""
    return lists.x.size >= 500_000 or not lists.is_listwise


def _fit_samples(objective: Objective, maxiter: int) -> tuple[Array, Point | None]:
    """The fit to the widest sample that has one, and the last point on the way to it."""
    coef, model = objective.origin, None
    for every in objective.samples:
        sample = objective.sampling(every)
        start, tol = (sample.at(coef), _WIDER_TOL) if model else (sample.first_point(), _FIRST_TOL)
        found = iterate(sample, start, min(maxiter, PATIENCE - 2), tol)
        if found.status == Status.OPTIMAL:
            model = found.point
            coef = sample.advance(model.coef, sample.newton_step(model))
    return coef, model


def _by_bfgs(
    objective: Objective,
    lists: Lists,
    coef: Array,
    model: Point,
    budget: int,
    tol: float,
    progress: bool,
) -> tuple[Array, list[float]]:
    """Where the steps end or stop gaining, and the loss before each."""

    def at(coef: Array) -> Point:
        slope = lists.slope(coef)
        hessian = model.sums.hessian * (slope.weight / model.sums.weight)
        return objective.at(coef, replace(model.sums, **fields_of(slope), hessian=hessian))

    point, last_size = at(coef), math.inf
    history: list[float] = []
    for _ in steps(budget if point.value < math.inf else 0, progress, "fit_ranker"):
        step = objective.newton_step(point)
        size = objective.size(step)
        if not 0 < size < last_size:
            break
        coef = objective.advance(point.coef, step)
        # The steps shrink by a steady factor, which foretells the next one without a pass.
        next_size = size * size / last_size if history else size
        if next_size < tol / 2:
            return coef, [*history, point.value]
        if not (trial := at(coef)).is_no_worse_than(point):
            break
        history.append(point.value)
        hessian = _updated(point.hessian, step, trial.gradient - point.gradient)
        point, last_size = trial._replace(hessian=hessian), size
    return point.coef, history


def _updated(hessian: Array, step: Array, change: Array) -> Array:
    """The BFGS update, by which the step explains the gradient's change."""
    expected = hessian @ step
    if not (step @ change > 0 and step @ expected > 0):
        return hessian
    gained, lost = change / math.sqrt(step @ change), expected / math.sqrt(step @ expected)
    updated: Array = hessian + np.outer(gained, gained) - np.outer(lost, lost)
    return updated


def _coast(objective: Objective, point: Point) -> Point:
    """The point after one more step, according to the quadratic model."""
    step = objective.newton_step(point)
    return point._replace(
        coef=objective.advance(point.coef, step),
        gradient=point.gradient + point.hessian @ step,
        sums=replace(point.sums, loglik=point.sums.loglik - point.sums.gradient @ step),
    )
