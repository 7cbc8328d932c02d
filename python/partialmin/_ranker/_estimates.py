"""What any search for a ranker's coefficients hands to the fit."""

from typing import NamedTuple

import numpy as np

from .._base._types import Array
from .._results._status import Status, bound_sides
from ._errors import Clusters, Cov, Errors, cluster_products, find_errors
from ._limit import Outcome
from ._lists import Lists
from ._objective import Objective


class Estimates(NamedTuple):
    """The arrays have an entry for each feature, and then for each position after the first."""

    status: Status
    iterations: int
    kkt: float
    loss: float
    loglik: float
    history: Array
    coef: Array
    unidentified: Array
    held: Array
    diverging: Array
    errors: Errors | None


def from_outcome(
    objective: Objective, outcome: Outcome, cov: Cov | None, clusters: Clusters | None = None
) -> Estimates:
    point, data, unidentified = outcome.point, objective.data, objective.unidentified
    coef, diverging = point.coef * objective.units, np.zeros(data.width, bool)
    if outcome.limit is not None:
        objective, coef, diverging = outcome.limit
        unidentified = unidentified | objective.unidentified & ~diverging
    held = bound_sides(point.coef, objective.lower, objective.upper)
    by_cluster = None
    if clusters is not None:
        assert isinstance(data, Lists)
        by_cluster = cluster_products(data, clusters, coef, objective.units)
    return Estimates(
        status=outcome.status,
        iterations=outcome.iterations,
        kkt=objective.decrement(point, objective.newton_step(point)),
        loss=point.value + point.sums.exposure_term,
        loglik=point.sums.loglik,
        history=np.array(outcome.history) + point.sums.exposure_term,
        coef=coef,
        unidentified=unidentified,
        held=held,
        diverging=diverging,
        errors=find_errors(objective, point, held != 0, diverging, cov, by_cluster),
    )
