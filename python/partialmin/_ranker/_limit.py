"""Where a search ends: at a point, or on separable data at what the coefficients tend to."""

from typing import NamedTuple

import numpy as np

from .._base._types import Array
from .._linalg._rank import Directions
from .._results._status import Status
from ._objective import Objective, Point
from ._separation import Separation


class Limit(NamedTuple):
    objective: Objective  # That of the items that are not ruled out.
    coef: Array  # So far out that the others have no probability left.
    diverging: Array


class Outcome(NamedTuple):
    """With a `limit`, the point belongs to the limit's objective."""

    point: Point
    status: Status
    iterations: int
    history: list[float]
    limit: Limit | None = None


def describe_limit(
    whole: Objective, remainder: Objective, point: Point, separation: Separation
) -> Limit:
    """`point` is the optimum of the remainder.

    A column diverges if only the ruled-out items told anything about it, unless bounds confine it.
    """
    is_confined = np.isfinite(whole.lower) & np.isfinite(whole.upper)
    direction = _sparsest(whole, separation.direction * separation.units / whole.units)
    sizes = np.abs(direction * whole.units / separation.units)
    diverging = remainder.undetermined & ~whole.undetermined & ~is_confined
    diverging |= sizes > 1e-5 * sizes.max()
    coef = point.coef * remainder.units
    distance = separation.clearance(whole.data, coef)
    step = distance * direction * whole.units
    return Limit(remainder, np.where(diverging, coef + step, coef), diverging)


def _sparsest(objective: Objective, direction: Array) -> Array:
    """The same change of the scores by few of the columns that depend on each other.

    Of a full set of dummies, this moves the one that is never chosen, and not all the others.
    """
    among = np.flatnonzero(objective.undetermined & ~objective.is_void)
    if not direction[among].any():
        return direction
    from scipy.optimize import linprog

    block = objective.metric[np.ix_(among, among)]
    norms = np.sqrt(np.diag(block))
    effects = Directions.of_gram(block).whitening().T * norms
    effects /= np.linalg.norm(effects, axis=1, keepdims=True)
    unit = np.abs(direction[among] * norms).max()
    is_open = np.r_[objective.upper[among] == np.inf, objective.lower[among] == -np.inf]
    least = linprog(
        np.ones(len(is_open)),
        A_eq=np.hstack([effects, -effects]),
        b_eq=effects @ (direction[among] * norms / unit),
        bounds=[(0, None if flag else 0) for flag in is_open],
    )
    direction = direction.copy()
    if least.x is not None and least.success:
        direction[among] = np.subtract(*least.x.reshape(2, -1)) * unit / norms
    return direction
