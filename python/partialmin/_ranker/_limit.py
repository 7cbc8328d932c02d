"""Where a search ends: at a point, or on separable data at what the coefficients tend to."""

from typing import NamedTuple

import numpy as np

from .._base._types import Array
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
    sizes = np.abs(separation.direction)
    diverging = remainder.unidentified & ~whole.unidentified & ~is_confined
    diverging |= sizes > 1e-5 * sizes.max()
    coef = point.coef * remainder.units
    distance = separation.clearance(whole.data, coef)
    step = distance * separation.direction * separation.units
    return Limit(remainder, np.where(diverging, coef + step, coef), diverging)
