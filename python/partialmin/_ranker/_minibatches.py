"""Stochastic descent on the flattened loss, over the coefficients and one u per list.

Each pass starts from a snapshot with u at its optimum. A mini-batch estimates only how far the
gradient has moved since then, so its noise dies away as the fit settles (SVRG). Features are
centred on their lists and steps are scaled by the snapshot's Hessian, so raw data needs no care.
"""

import numpy as np

from .._base._progress import steps
from .._base._types import Array
from .._groups._means import group_means
from .._lists._flattened import flattened_loss
from .._lists._prepared import ListwiseLoss
from .._lists._segments import optimal_u
from .._results._status import Status
from ..optimize import Schedule
from ._limit import Outcome
from ._lists import Lists
from ._newton import check_start, settle
from ._objective import Objective, Point

# After so many passes, the search for a separation adds little to the cost.
_PATIENCE = 50


def by_minibatches(
    objective: Objective,
    lists: Lists,
    maxiter: int,
    tol: float,
    progress: bool,
    schedule: Schedule,
    rng: np.random.Generator,
) -> Outcome:
    best = point = objective.first_point()
    check_start(objective, point)
    loss = ListwiseLoss(lists.y, lists.groups, exposure=lists.exposure, list_weights=lists.weights)
    history, rate = [point.value], schedule.a0
    for done in steps(maxiter + 1, progress, "fit_ranker"):
        if objective.is_negligible(point, objective.newton_step(point), tol):
            return settle(objective, Outcome(point, Status.OPTIMAL, done, history))
        if done == maxiter or (done == _PATIENCE and objective.separation is not None):
            break
        trial = objective.at(_one_pass(objective, lists, loss, point, rate, rng))
        gained = trial.is_no_worse_than(point)
        if gained or not (schedule.undoes_losses or trial.value == np.inf):
            point = trial
        best = point if point.is_no_worse_than(best) else best
        rate = schedule.rate(done + 1, rate, gained)
        history.append(point.value)
    return settle(objective, Outcome(best, Status.ITERATION_LIMIT, len(history) - 1, history))


def _one_pass(
    objective: Objective,
    lists: Lists,
    loss: ListwiseLoss,
    snapshot: Point,
    rate: float,
    rng: np.random.Generator,
) -> Array:
    codes, units = lists.groups.codes, objective.units
    exposure = np.ones(lists.n_rows) if lists.exposure is None else lists.exposure
    scores = lists.x @ (snapshot.coef * units)
    u = optimal_u(scores, lists.groups, exposure=exposure)
    chances = np.exp(np.minimum(u[codes] + scores + np.log(exposure), 0))
    centres = group_means(lists.x, lists.groups, weights=chances).astype(float)
    totals, weights = np.bincount(codes, lists.y, lists.n_lists), lists.all_weights()
    masses, sizes = totals * weights, lists.groups.sizes
    _, first_slopes = loss(scores)
    curvature = objective.curvature(snapshot, damping=0.02)

    coef, count = snapshot.coef, np.clip(lists.n_rows // (32 + 2 * lists.width), 1, 128)
    for rows in np.array_split(rng.permutation(lists.n_rows), count):
        ids, change = codes[rows], coef - snapshot.coef
        x = (lists.x[rows] - centres[ids]) * units
        _, slopes, _ = flattened_loss(
            scores[rows] + x @ change, lists.y[rows], ids, u, sizes=sizes, totals=totals,
            exposure=exposure[rows], list_weights=weights, linear_above=0.0, sparse=True,
        )  # fmt: skip
        # An item's slopes in its score and in u move by the same amount.
        moved = slopes - first_slopes[rows]
        drift = count * objective.denoised(moved @ x)
        gradient = snapshot.gradient + drift + objective.root_penalty**2 * change
        if not np.isfinite(gradient * rate).all():
            break
        coef = objective.advance(coef, objective.model_step(coef, rate * gradient, curvature))
        np.subtract.at(u, ids, min(rate, 1) * moved / np.where(masses[ids] > 0, masses[ids], 1))
    return coef
