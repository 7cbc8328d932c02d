"""The penalised loss and its local model."""

import copy
import math
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from .._base._exchange import RankerSums
from .._base._scalars import as_count, as_number
from .._base._types import EPSILON, Array
from .._inputs._options import read_options
from .._linalg._ranges import are_safe_squares, range_scales
from .._linalg._rank import Directions
from .._nnls._single import nnls_gram
from ..optimize._problem import open_slopes
from ._lists import Data
from ._separation import Separation, find_separation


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

    def rounding(self) -> float:
        """That of the value."""
        return 1e-13 * (self.value + self.sums.weight * (1 + self.terms()))

    def is_no_worse_than(self, other: "Point") -> bool:
        return self.value <= other.value + other.rounding()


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
        self.data, self.l2 = data, options["l2"]
        self.is_penalised = self.l2 > 0
        self.scales: Array | None = None
        self.every = 1
        self.samples: list[int] = []  # The values of `every` whose lists tell all that the rest do.
        self._at_zero, self._every_at_zero = self._survey()
        self.undetermined, self._unpenalised_rank = self._find_undetermined()
        self._denoiser = self._find_denoiser()
        self.metric = self._denoised_square(self._at_zero.hessian) / self._at_zero.weight

        self.units = np.ones(data.width) if self.scales is None else self.scales
        self.root_penalty = np.sqrt(self.l2) * self.units
        self.lower, self.upper = options["lower"] / self.units, options["upper"] / self.units
        self.origin = self.clip(np.zeros(data.width))
        # A column that the penalty dwarfs beyond the range of floats is as good as void.
        self._is_pinned = self.is_void | (self.root_penalty > 1e150)
        self.root_penalty[self.root_penalty > 1e150] = 0

    def _survey(self) -> tuple[RankerSums, int]:
        """Finds the columns' range and rank, from the sums at zero of the `every` returned."""
        zeros, ranks = np.zeros(self.data.width), {}
        candidates = _sample_sizes(self.data)
        for at, every in enumerate(candidates):
            sums = self.data.sums(zeros, None, every)
            if sums is None or not _is_in_range(sums):
                continue
            # Columns that are independent in a sample are independent.
            if not self._diagnose(sums):
                self.samples = candidates[at:]
                return sums, every
            ranks[every] = self._directions.rank
        sums = self._sums(zeros)
        if not _is_in_range(sums):
            self.scales = range_scales(self.data.peaks())
            sums = sums if self.scales is None else self._sums(zeros)
        _check_weight(sums)
        self._diagnose(sums)
        if self.scales is None:
            self.samples = [every for every in ranks if ranks[every] == self._directions.rank > 0]
        return sums, 1

    def _diagnose(self, sums: RankerSums) -> bool:
        """Whether any column is unidentified."""
        self.squared_noise = self.data.roundings**2 * (sums.raw_squares + np.diag(sums.hessian))
        self._directions = Directions.of_gram(sums.hessian, self.squared_noise)
        self.is_void, self.unidentified = self._directions.is_void, self._directions.dependent()
        return bool(self.unidentified.any())

    def _unpenalised_directions(self, hessian: Array) -> Directions:
        among = ~self.is_penalised
        return Directions.of_gram(hessian[np.ix_(among, among)], self.squared_noise[among])

    def _find_undetermined(self) -> tuple[Array, int]:
        """The unidentified columns that no penalty settles, and the unpenalised columns' rank."""
        if not self.is_penalised.any():
            return self.unidentified, self._directions.rank
        directions = self._unpenalised_directions(self._at_zero.hessian)
        undetermined = np.zeros(self.data.width, bool)
        undetermined[~self.is_penalised] = directions.dependent()
        return undetermined, directions.rank

    def _find_denoiser(self) -> Array | None:
        """A matrix that takes from a gradient the part along which the columns cancel."""
        among = np.flatnonzero(self.undetermined & ~self.is_void)
        if len(among) == 0:
            return None
        block = self._at_zero.hessian[np.ix_(among, among)]
        norms = np.sqrt(np.diag(block))[:, None]
        basis = Directions.of_gram(block, self.squared_noise[among]).whitening() * norms
        basis /= np.linalg.norm(basis, axis=0)
        denoiser = np.eye(self.data.width)
        denoiser[np.ix_(among, among)] = (basis * norms) @ (basis / norms).T
        return denoiser

    def denoised(self, gradients: Array) -> Array:
        return gradients if self._denoiser is None else self._denoiser @ gradients

    def _denoised_square(self, hessian: Array) -> Array:
        """Through a root, so that rounding leaves it semidefinite."""
        if self._denoiser is None:
            return hessian
        norms = np.sqrt(np.diag(hessian))[:, None]
        divisors = np.where(norms > 0, norms, 1)
        values, vectors = np.linalg.eigh(hessian / divisors / divisors.T)
        root = self.denoised(norms * vectors * np.sqrt(np.maximum(values, 0)))
        square: Array = root @ root.T
        return square

    def sampling(self, every: int) -> Self:
        """The objective on one list in `every`."""
        other = copy.copy(self)
        other.every = every
        return other

    def clip(self, coef: Array) -> Array:
        return np.clip(coef, self.lower, self.upper)

    def _sums(self, coef: Array) -> RankerSums:
        sums = self.data.sums(coef, self.scales, self.every)
        assert sums is not None
        return sums

    def first_point(self) -> Point:
        is_known = self.every == self._every_at_zero and not self.origin.any()
        return self.at(self.origin, self._at_zero if is_known else None)

    def at(self, coef: Array, sums: RankerSums | None = None) -> Point:
        sums = sums or self._sums(coef)
        root = self.root_penalty / math.sqrt(self.every)
        value = float(np.sum((root * coef) ** 2)) / 2 - sums.loglik
        hessian = sums.hessian + np.diag(root * root)
        value = value if np.isfinite(hessian).all() and not math.isnan(value) else math.inf
        gradient = sums.gradient + root * root * coef
        # Columns that only an outlier made alike come apart once it has lost its probability.
        if (
            self._denoiser is not None
            and value < math.inf
            and self._unpenalised_directions(hessian).rank <= self._unpenalised_rank
        ):
            gradient, hessian = self.denoised(gradient), self._denoised_square(hessian)
        return Point(coef, value, gradient, hessian, sums)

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

    @cached_property
    def separation(self) -> Separation | None:
        """It costs several slow passes. No finite bound lies in its way."""
        return self.separation_within(self.lower == -np.inf, self.upper == np.inf)

    def separation_within(self, may_fall: Array, may_rise: Array) -> Separation | None:
        is_open = ~self.is_penalised
        return find_separation(self.data, self.units, may_fall & is_open, may_rise & is_open)

    def rules_out_separation(self, point: Point) -> bool:
        """Whether the derivatives here prove that the loss has a minimum. It takes no pass.

        Along a separating d, with m the items' expected labels and a their gaps,
        d'Hd <= sum(m (a.d)^2) <= max|a.d| |g.d|. In H's norm, that needs |a| |g| >= 1 of some gap.
        """
        if self.is_penalised.all():
            return True
        moves = ~self.is_void & ((self.lower == -np.inf) | (self.upper == np.inf))
        moves &= ~self.is_penalised
        gap_squares = point.sums.gap_squares
        if gap_squares[self.is_void & ~self.is_penalised].any():  # Small exposures can hide one.
            return False
        among = np.ix_(moves, moves)
        hessian, noise = point.hessian[among], self.squared_noise[moves]
        whitening = Directions.of_gram(hessian, noise).whitening()
        slopes = open_slopes(point.coef, point.gradient, self.lower, self.upper)[moves]
        rank = len(hessian)
        # Columns that cancel do no harm, unless they offer a way around a bound that holds.
        if self.undetermined[moves].any() and np.array_equal(slopes, point.gradient[moves]):
            rank = Directions.of_gram(self._at_zero.hessian[among], noise).rank
        longest_gap = np.sqrt(gap_squares[moves]) @ np.linalg.norm(whitening, axis=1)
        rounding = 8 * EPSILON * math.sqrt(point.sums.weight)
        if not self.data.is_listwise:  # Items that tie need not have a gap of 0, and only cancel.
            rounding += 8 * EPSILON * point.sums.weight * longest_gap
        slope = np.linalg.norm(slopes @ whitening) + rounding
        return whitening.shape[1] >= rank and bool(longest_gap * slope < 0.5)


def _sample_sizes(data: Data) -> list[int]:
    """Values of `every`: a small sample for the first steps, within a wider one for a Hessian."""
    every = min(data.n_rows // (4096 + 128 * data.width), 64)
    return [every - every % 6, 6] if every >= 12 else [min(every, 6)] if every >= 4 else []


def _is_in_range(sums: RankerSums) -> bool:
    """A column that is constant within lists shows its range by its values alone."""
    return are_safe_squares(
        np.where(sums.gap_squares == 0, sums.raw_squares, np.diag(sums.hessian))
    )


def _check_weight(sums: RankerSums) -> None:
    if sums.weight == 0:
        raise ValueError("y must have a positive label in at least one list of positive weight")
    if not (1e-100 < sums.weight < 1e100 and np.isfinite(sums.hessian).all()):
        raise ValueError(
            f"y times list_weights must sum to within 1e±100, got {sums.weight:.3g}; rescale them"
        )
