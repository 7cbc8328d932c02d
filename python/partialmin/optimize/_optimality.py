"""Checks of a gradient, and of the conditions for a minimum."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from .._base._public import public
from .._base._scalars import as_number
from .._base._types import Array, ArrayLike
from .._inputs._arrays import refuse
from .._results._records import Record
from ._differences import differentiate
from ._problem import (
    Function,
    check_feasible,
    evaluate,
    evaluate_finite,
    in_order_of,
    open_slopes,
    read_bounds,
    read_point,
)

Kind = Literal["minimum", "saddle", "maximum", "inconclusive", "not stationary"]


def _derivatives(
    fun: Function, x: Array, args: tuple[Any, ...], of_gradient: bool, lower: Array, upper: Array
) -> tuple[Array, Array]:
    """A row for each variable, and the errors. `fun` is called only within the bounds."""
    shape = (len(x), len(x) if of_gradient else 1)
    derivatives, errors = np.zeros(shape), np.zeros(shape)
    for at in np.flatnonzero(lower < upper).tolist():

        def moved(step: float, at: int = at) -> Array:
            point = x.copy()
            point[at] += step
            if not lower[at] <= point[at] <= upper[at]:
                return np.full(shape[1], np.nan)
            return np.atleast_1d(evaluate(fun, point, args)[of_gradient])

        scale, below, above = max(abs(x[at]), 1), x[at] - lower[at], upper[at] - x[at]
        side = 0 if min(below, above) > 1e-3 * scale else (1 if above > below else -1)
        derivatives[at], errors[at] = differentiate(moved, scale, side)
    refuse(np.isnan(derivatives.sum(axis=1)), x, "x", "lie where fun is finite all around")
    return derivatives, errors


@public
def check_gradient(fun: Function, x: ArrayLike, *, args: tuple[Any, ...] = ()) -> float:
    """Return the largest relative error of an entry of the gradient, by differences of the value.

    A right gradient gives about 1e-7 or less, even where it is zero, and a wrong one about 1. Each
    variable gets a step size of its own, at the cost of some ten calls of `fun`.

    Examples
    --------
    >>> pm.optimize.check_gradient(lambda x: (x @ x, 2 * x), [1.0, 2.0]) < 1e-7
    True
    >>> round(pm.optimize.check_gradient(lambda x: (x @ x, x), [1.0, 2.0]), 2)
    0.5
    """
    x = read_point(x, "x")
    _, gradient = evaluate_finite(fun, x, args, "x")
    differences, errors = _derivatives(fun, x, args, False, *read_bounds(len(x), None, None))
    # An entry is not judged more finely than the differences can tell.
    sizes = np.maximum.reduce([np.abs(gradient), np.abs(differences[:, 0]), 1e7 * errors[:, 0]])
    return float(
        np.max(np.abs(gradient - differences[:, 0]) / np.where(sizes > 0, sizes, 1), initial=0)
    )


@public
@dataclass(frozen=True, eq=False, repr=False)
class Optimality(Record):
    """What `check_optimality` returns. It is true only at a strict local minimum.

    Attributes
    ----------
    kind : str
        ``"minimum"``, ``"saddle"``, ``"maximum"``, ``"not stationary"``, or ``"inconclusive"``
        where second derivatives cannot tell, as for both ``x**3`` and ``x**4`` at 0.
    first_order : bool
        Whether no feasible direction has a downward slope.
    second_order : bool
        Whether no flat direction was found to curve downwards.
    kkt : float
        About how far `x` lies from a stationary point, relative to `x_scale`.
    eigenvalues : array
        Those of the Hessian, on the variables that no bound holds back.
    direction : array or None
        A direction of negative curvature, if one was found.
    """

    kind: Kind
    first_order: bool
    second_order: bool
    kkt: float
    eigenvalues: Array
    direction: Array | None

    @property
    def is_minimum(self) -> bool:
        """Whether `kind` is ``"minimum"``."""
        return self.kind == "minimum"

    def __bool__(self) -> bool:
        return self.is_minimum

    def __repr__(self) -> str:
        return self._describe("kind", "kkt", "eigenvalues")


@public
def check_optimality(
    fun: Function,
    x: ArrayLike,
    *,
    args: tuple[Any, ...] = (),
    lower: ArrayLike = -math.inf,
    upper: ArrayLike = math.inf,
    tol: float = 1e-5,
    x_scale: ArrayLike = None,
) -> Optimality:
    """Test the first- and second-order conditions for a local minimum within bounds.

    The Hessian comes from differences of the gradient, at some ten calls of `fun` per variable.

    Parameters
    ----------
    fun : callable
        ``fun(x, *args)`` returns the value and the gradient.
    x : (k,) array-like
    lower, upper : float or (k,) array-like
    tol : float
        A slope counts as zero if moving each variable by ``tol * x_scale`` could cancel it.
    x_scale : float or (k,) array-like, optional
        The variables' typical sizes. The default is ``max(|x|, 1)``.

    Examples
    --------
    >>> def saddle(x):
    ...     return x[0] ** 2 - x[1] ** 2, np.array([2 * x[0], -2 * x[1]])
    >>> pm.optimize.check_optimality(saddle, [0, 0]).kind
    'saddle'
    >>> pm.optimize.check_optimality(saddle, [0, 1], upper=1).kind
    'minimum'
    """
    lower, upper = in_order_of(x, lower, "lower"), in_order_of(x, upper, "upper")
    x_scale = in_order_of(x, x_scale, "x_scale")
    x, tol = read_point(x, "x"), as_number(tol, "tol", least=0)
    lower, upper = read_bounds(len(x), lower, upper)
    check_feasible(x, lower, upper)
    scales = np.maximum(np.abs(x), 1) if x_scale is None else read_point(x_scale, "x_scale")
    refuse(scales <= 0, scales, "x_scale", "be positive")
    _, gradient = evaluate_finite(fun, x, args, "x")
    hessian, errors = _derivatives(fun, x, args, True, lower, upper)

    reach = (np.abs(hessian) + errors).T @ np.broadcast_to(scales, x.shape)
    with np.errstate(divide="ignore", invalid="ignore"):
        distances = np.where(gradient == 0, 0, np.abs(gradient) / reach)
    is_open = open_slopes(x, gradient, lower, upper) != 0
    kkt = float(np.max(distances[is_open], initial=0))
    unheld = np.flatnonzero((is_open | (distances <= tol)) & (lower < upper))
    errors, hessian = errors + errors.T + np.abs(hessian - hessian.T), (hessian + hessian.T) / 2
    sides = (x == lower).astype(int) - (x == upper)

    values, noise, _ = _curvatures(hessian, errors, unheld)
    direction = _find_way_down(hessian, errors, unheld, sides)
    kind: Kind = "inconclusive"
    if kkt > tol:
        kind = "not stationary"
    elif direction is not None:
        kind = "maximum" if (values < -noise).all() and len(unheld) == len(x) else "saddle"
    elif (values > noise).all():
        kind = "minimum"
    eigenvalues = np.linalg.eigvalsh(hessian[np.ix_(unheld, unheld)])
    return Optimality(kind, kkt <= tol, direction is None, kkt, eigenvalues, direction)


def _curvatures(hessian: Array, errors: Array, among: Array) -> tuple[Array, Array, Array]:
    """Curvatures that do not depend on units, their errors, and their directions."""
    block, errors = hessian[np.ix_(among, among)], errors[np.ix_(among, among)]
    sizes = np.sqrt(np.abs(np.diag(block)) + 1e3 * np.diag(errors))
    sizes = np.where(sizes > 0, sizes, 1)
    values, vectors = np.linalg.eigh(block / sizes / sizes[:, None])
    vectors /= sizes[:, None]
    noise = 16 * np.sum(np.abs(vectors) * (errors @ np.abs(vectors)), axis=0) + 1e-12
    return values, noise, vectors


def _find_way_down(hessian: Array, errors: Array, unheld: Array, sides: Array) -> Array | None:
    """`sides` is 1 for a variable that can only rise, and -1 for one that can only fall."""
    for sign in (1, -1):
        among = unheld
        while len(among):
            values, noise, vectors = _curvatures(hessian, errors, among)
            if values[0] >= -noise[0]:
                break
            blocked = sign * vectors[:, 0] * sides[among] < 0
            if not blocked.any():
                direction = np.zeros(len(sides))
                direction[among] = sign * vectors[:, 0] / np.linalg.norm(vectors[:, 0])
                return direction
            among = among[~blocked]
    return None
