"""The penalised loss, its local model, and the test for separable data."""

import copy
import math
from typing import Any, NamedTuple, Self

import numpy as np

from .._base._exchange import RankerSums
from .._base._scalars import as_count, as_number
from .._base._types import EPSILON, Array
from .._inputs._options import read_options
from .._linalg._ranges import are_safe_squares, range_scales
from .._linalg._rank import Directions
from .._nnls._single import nnls_gram
from .._results._status import Status
from ._lists import Data


class Point(NamedTuple):
    """Coefficients, with the penalised -loglik and its derivatives."""

    coef: Array
    value: float
    gradient: Array
    hessian: Array
    sums: RankerSums

    def terms(self) -> float:
        """The size of the terms that make up a typical score."""
        return float(np.abs(self.coef) @ np.sqrt(np.diag(self.sums.hessian) / self.sums.weight))

    def is_no_worse_than(self, other: "Point") -> bool:
        rounding = 1e-13 * (other.value + other.sums.weight * (1 + other.terms()))
        return self.value <= other.value + rounding


class Outcome(NamedTuple):
    point: Point
    status: Status
    iterations: int
    history: list[float]


def read_limits(maxiter: Any, tol: Any, defaults: tuple[int, float]) -> tuple[int, float]:
    return (
        defaults[0] if maxiter is None else as_count(maxiter, "maxiter"),
        defaults[1] if tol is None else as_number(tol, "tol", least=0),
    )


class Objective:
    """Works on the coefficients of the columns times `scales`.

    Steps are measured in `metric`, the Hessian at zero over the total weight. So the size of a step
    is its root mean square effect on the scores, whatever the units.
    """

    def __init__(self, data: Data, lower: Any, upper: Any, l2: Any) -> None:
        options = read_options(data.width, data.names, lower=lower, upper=upper, l2=l2)
        self.data, self.scales, self.l2 = data, None, options["l2"]
        self.every = min(data.n_rows // (8192 + 400 * data.width), 64)
        zeros = np.zeros(data.width)
        sums = data.sums(zeros, None, self.every) if self.every >= 4 else None
        # Columns that are independent in a sample are independent.
        if sums is None or not are_safe_squares(np.diag(sums.hessian)) or self._diagnose(sums):
            self.every = 1
            sums = self._sums(zeros)
            if not are_safe_squares(np.diag(sums.hessian)):
                self.scales = range_scales(data.peaks())
                sums = sums if self.scales is None else self._sums(zeros)
            _check_weight(sums)
            self._diagnose(sums)
        self.metric = sums.hessian / sums.weight
        self._at_zero = sums

        self.units = np.ones(data.width) if self.scales is None else self.scales
        self.root_penalty = math.sqrt(options["l2"]) * self.units
        self.lower, self.upper = options["lower"] / self.units, options["upper"] / self.units
        self.origin = self.clip(zeros)
        # A column that the penalty dwarfs beyond the range of floats is as good as void.
        self._is_pinned = self.is_void | (self.root_penalty > 1e150)
        self.root_penalty[self.root_penalty > 1e150] = 0

    def _diagnose(self, sums: RankerSums) -> bool:
        """Whether any column is unidentified."""
        directions = Directions.of_gram(sums.hessian, (4 * EPSILON) ** 2 * sums.raw_squares)
        self.is_void, self.unidentified = directions.is_void, directions.dependent()
        return bool(self.unidentified.any())

    def sampling(self, every: int) -> Self:
        """The objective on one list in `every`."""
        other = copy.copy(self)
        other.every = every
        return other

    def cone(self) -> Self:
        """The objective with each finite bound moved to 0; itself if they all lie there."""
        bounds = np.array([self.lower, self.upper])
        if not bounds[np.isfinite(bounds)].any():
            return self
        other = copy.copy(self)
        other.lower, other.upper = np.where(np.isfinite(bounds), 0, bounds)
        other.origin = np.zeros(len(self.origin))
        return other

    def clip(self, coef: Array) -> Array:
        return np.clip(coef, self.lower, self.upper)

    def _sums(self, coef: Array) -> RankerSums:
        sums = self.data.sums(coef, self.scales, self.every)
        assert sums is not None
        return sums

    def first_point(self) -> Point:
        return self.at(self.origin, None if self.origin.any() else self._at_zero)

    def at(self, coef: Array, sums: RankerSums | None = None) -> Point:
        sums = sums or self._sums(coef)
        root = self.root_penalty / math.sqrt(self.every)
        value = float(np.sum((root * coef) ** 2)) / 2 - sums.loglik
        hessian = sums.hessian + np.diag(root * root)
        value = value if np.isfinite(hessian).all() and not math.isnan(value) else math.inf
        return Point(coef, value, sums.gradient + root * root * coef, hessian, sums)

    def size(self, step: Array) -> float:
        return math.sqrt(max(float(step @ self.metric @ step), 0))

    def curvature(self, point: Point, damping: float = 0.0) -> Array:
        """The Hessian plus a multiple of the metric, made safe to solve with."""
        hessian: Array = point.hessian + (damping + 1e-60) * point.sums.weight * self.metric
        hessian[self._is_pinned] = hessian[:, self._is_pinned] = 0
        hessian += np.diag(1e-13 * np.diag(hessian) + self._is_pinned)
        return hessian

    def model_step(self, coef: Array, gradient: Array, curvature: Array) -> Array:
        """The feasible step that lowers the quadratic model about `coef` the most."""
        scales = 1 / np.sqrt(np.diag(curvature))
        unit, pull = curvature * scales * scales[:, None], -gradient * scales * ~self._is_pinned
        step: Array = np.linalg.solve(unit, pull)
        down, up = self.lower - coef, self.upper - coef
        lower, upper = down / scales, up / scales
        if not ((lower <= step) & (step <= upper)).all():
            step = nnls_gram(unit, pull, lower=lower, upper=upper, x0=np.zeros(len(coef))).x
        return np.where(step <= lower, down, np.where(step >= upper, up, scales * step))

    def advance(self, coef: Array, step: Array) -> Array:
        """A step to a bound lands on it exactly."""
        inside = np.where(step >= self.upper - coef, self.upper, coef + step)
        return self.clip(np.where(step <= self.lower - coef, -np.inf, inside))

    def newton_step(self, point: Point, damping: float = 0.0) -> Array:
        return self.model_step(point.coef, point.gradient, self.curvature(point, damping))

    def decrement(self, point: Point, step: Array) -> float:
        """The size of a step among the items that now have the probability."""
        # The slope counts where the probabilities are so extreme that there is no curvature.
        gain = max(step @ point.hessian @ step, 1e-6 * abs(point.gradient @ step))
        return math.sqrt(gain / point.sums.weight)

    def is_negligible(self, point: Point, step: Array, tol: float) -> bool:
        # On separable data the decrement vanishes too, but the steps keep their size.
        tol = max(tol, min(64 * EPSILON * (1 + point.terms()), 1e-6))
        is_short = self.size(step) <= tol * max(1, self.size(point.coef))
        return is_short and self.decrement(point, step) <= tol

    def separating_part(self, step: Array) -> Array | None:
        """The step less its noise, if the loss falls for ever along that."""
        effects = np.abs(step) * np.sqrt(np.diag(self.metric))
        direction = np.where(effects > 1e-5 * effects.max(), step, 0)
        return direction if all(self.data.compare(direction * self.units)) else None


def _check_weight(sums: RankerSums) -> None:
    if sums.weight == 0:
        raise ValueError("y must have a positive label in at least one list of positive weight")
    if not (1e-100 < sums.weight < 1e100 and np.isfinite(sums.hessian).all()):
        raise ValueError(
            f"y times list_weights must sum to within 1e±100, got {sums.weight:.3g}; rescale them"
        )
