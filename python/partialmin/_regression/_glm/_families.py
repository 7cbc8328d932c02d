"""What tells a Poisson model from a logit one, apart from the kernels' formulas."""

import abc
from collections.abc import Callable

import numpy as np

from ..._base._types import Array

# Raises for the first flagged value, given the flags, the values, their name and the rule.
Refuse = Callable[[Array, Array, str, str], None]


class Family(abc.ABC):
    name: str
    is_logit: bool
    edges: tuple[float, ...]  # The outcomes that the mean can approach, but never reach.
    constant_level: str  # Why the rows of a level that lies at one edge are dropped.

    @abc.abstractmethod
    def mean(self, eta: Array) -> Array:
        """The mean outcome, for values of the linear predictor."""

    @abc.abstractmethod
    def check_outcome(self, y: Array, name: str, refuse: Refuse) -> None: ...

    @abc.abstractmethod
    def first_guess(self, y: Array, weights: Array | None) -> Array:
        """A finite predictor for each row, whose least-squares fit makes a start."""

    def sides(self, y: Array) -> Array:
        """-1 or 1 for a row whose fit improves for ever as its predictor falls or rises, else 0."""
        sides = np.zeros(len(y), np.int8)
        for side, edge in zip((-1, 1), self.edges, strict=False):
            sides[y == edge] = side
        return sides


class _Poisson(Family):
    name, is_logit, edges = "Poisson", False, (0.0,)
    constant_level = "in a level whose outcomes are all 0"

    @np.errstate(over="ignore")
    def mean(self, eta: Array) -> Array:
        means: Array = np.exp(eta)
        return means

    def check_outcome(self, y: Array, name: str, refuse: Refuse) -> None:
        if not (y.min(initial=0) >= 0 and y.max(initial=0) < np.inf):
            refuse(~np.isfinite(y), y, name, "be finite")
            refuse(y < 0, y, name, "be non-negative in a Poisson model")

    def first_guess(self, y: Array, weights: Array | None) -> Array:
        guess: Array = y + (np.average(y, weights=weights) or 1.0)
        guess /= 2
        return np.log(guess, out=guess)


class _Logit(Family):
    name, is_logit, edges = "Logit", True, (0.0, 1.0)
    constant_level = "in a level whose outcomes are all 0 or all 1"

    def mean(self, eta: Array) -> Array:
        from scipy.special import expit

        means: Array = expit(eta)
        return means

    def check_outcome(self, y: Array, name: str, refuse: Refuse) -> None:
        if not (y.min(initial=0) >= 0 and y.max(initial=0) <= 1):
            refuse(~((y >= 0) & (y <= 1)), y, name, "lie between 0 and 1 in a logit model")

    def first_guess(self, y: Array, weights: Array | None) -> Array:
        guess: Array = 4 * y - 2  # Newton's step from 0.
        return guess


FAMILIES: dict[str, Family] = {"poisson": _Poisson(), "logit": _Logit()}
