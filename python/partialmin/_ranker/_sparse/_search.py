"""A truncated Newton method within bounds, which never forms the Hessian.

Conjugate gradients find each step, with the Hessian's diagonal as their preconditioner. So neither
a column's unit nor its rarity slows them. Each of their iterations reads the entries twice.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ..._base._types import Array
from ._lists import SparseLists

# A coefficient moves by about this much in a step at most, beyond its own size. Newton's step for a
# rare column would overshoot by far, and the other columns' gains would hide that.
_REACH = 4.0

_MOST_PRODUCTS = 1000
_MOST_HALVINGS = 40


class Terms(NamedTuple):
    """In the units of the lists' columns."""

    lower: Array
    upper: Array
    l2: Array


class Iterate(NamedTuple):
    coef: Array
    value: float  # The penalised -loglik.
    size: float  # The step's root mean square effect on the scores, as a share of theirs if larger.
    decrement: float  # The same among the items that have the probability, and absolute.
    is_solved: bool  # Whether conjugate gradients reached their tolerance.


class _Point(NamedTuple):
    coef: Array
    value: float
    logits: Array
    slopes: Array


def truncated_newton(lists: SparseLists, terms: Terms) -> Iterator[Iterate]:
    """The first point and each later one, with the measures of the step that led to it."""

    def at(coef: Array) -> _Point:
        logits = lists.logits(coef)
        value, slopes = lists.likelihood(logits)
        return _Point(coef, float(value + (terms.l2 * coef) @ coef / 2), logits, slopes)

    def size_of(scores: Array) -> float:
        curved = lists.likelihood.hvp(np.zeros(lists.n_rows), scores)
        return math.sqrt(max(float(scores @ curved), 0) / lists.weight)

    point = at(np.clip(0.0, terms.lower, terms.upper))
    if not math.isfinite(point.value):
        raise ValueError("the loss overflows at the first point; rescale X, or widen the bounds")
    yield Iterate(point.coef, point.value, math.inf, math.inf, True)
    decrement = 1.0
    while True:
        gradient = point.slopes @ lists.x + terms.l2 * point.coef
        forcing = float(np.clip(math.sqrt(decrement), 0.003, 0.25))
        step, is_solved = _newton_step(lists, terms, point, gradient, forcing)
        decrement = math.sqrt(abs(gradient @ step) / lists.weight)
        size = size_of(lists.x @ step) / max(1, float(np.std(point.logits - lists.log_exposure)))
        rounding = 1e-13 * (point.value + lists.weight * (1 + np.abs(point.logits).mean()))
        for _ in range(_MOST_HALVINGS):
            trial = at(_advance(point.coef, step, terms))
            promised = min(gradient @ (trial.coef - point.coef), 0)
            if trial.value <= point.value + 0.01 * promised + rounding:
                point = trial
                break
            step = step / 2
        yield Iterate(point.coef, point.value, size, decrement, is_solved)


def _advance(coef: Array, step: Array, terms: Terms) -> Array:
    """A step to a bound lands on it exactly."""
    inside = np.where(step >= terms.upper - coef, terms.upper, coef + step)
    return np.where(step <= terms.lower - coef, terms.lower, inside)


def _newton_step(
    lists: SparseLists, terms: Terms, point: _Point, gradient: Array, forcing: float
) -> tuple[Array, bool]:
    """A coefficient that its own slope would carry to a bound goes there, and the rest are free."""
    x, transposed, likelihood = lists.x, lists.x.T, lists.likelihood
    curvature = np.maximum(likelihood.hessian_diagonal(point.logits), 0) @ lists.squares
    # The small ridge keeps rounding from driving a step along columns that cancel.
    ridge = terms.l2 + np.abs(gradient) / (_REACH + np.abs(point.coef)) + 1e-12 * curvature
    diagonal = curvature + ridge
    ahead = np.where(gradient > 0, terms.lower, terms.upper) - point.coef
    is_held = (np.abs(ahead) * diagonal <= np.abs(gradient)) | (terms.lower == terms.upper)
    inverse = np.where(is_held | ~(diagonal > 1e-300), 0, 1 / diagonal)

    def multiply(vector: Array) -> Array:
        product: Array = transposed @ likelihood.hvp(point.logits, x @ vector) + ridge * vector
        return product

    step, is_solved = _conjugate_gradients(multiply, -gradient, inverse, forcing)
    return np.where(is_held, ahead, step), is_solved


def _conjugate_gradients(
    multiply: Callable[[Array], Array], residual: Array, inverse: Array, forcing: float
) -> tuple[Array, bool]:
    """Until the residual has shrunk by `forcing`. Entries whose `inverse` is 0 stay at 0."""
    solution, direction = np.zeros(len(residual)), inverse * residual
    square = residual @ direction
    goal = forcing**2 * square
    for _ in range(min(20 + 4 * len(residual), _MOST_PRODUCTS)):
        if not square > goal:
            return solution, True
        product = multiply(direction)
        if not (curvature := direction @ product) > 0:
            break
        solution += square / curvature * direction
        residual = residual - square / curvature * product
        scaled, last_square = inverse * residual, square
        square = residual @ scaled
        direction = scaled + square / last_square * direction
    return solution, False
