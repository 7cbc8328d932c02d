"""The primal active-set method under linear rows and l1, factorising anew at each step.

Between steps, x minimises the objective over the free variables. A step releases the held quantity
with the steepest slope, and moves the free variables along so that they stay optimal.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from ..._base._types import EPSILON, Array
from ..._results._solutions import NNLSResult
from ..._results._status import Status
from ._working_set import Region, Stop, WorkingSet, by_priority


class Objective(NamedTuple):
    """|a x - b|^2 / 2 + linear @ x. `noise` is the norm of the error in each column of [a b]."""

    a: Array
    b: Array
    linear: Array
    noise: Array
    blur: float = 0  # If `a` is the root of a Gram matrix, the share of a column that is unknown.

    @classmethod
    def of_gram(cls, h: Array, c: Array) -> Self:
        norms, blur = np.sqrt(np.diag(h)), math.sqrt((len(h) + 4) * EPSILON)
        units = np.where(norms > 0, norms, 1)
        values, vectors = np.linalg.eigh(h / units / units[:, None])
        kept = values > max(blur**2 * values.max(initial=0), -values.min(initial=0))
        root = (vectors[:, kept] * np.sqrt(values[kept])).T * norms
        return cls(root, np.zeros(len(root)), -c, np.append(8 * len(h) * EPSILON * norms, 0), blur)


class _Probe(NamedTuple):
    """The direction in which a quantity moves while the free variables stay optimal."""

    direction: Array
    image: Array
    noise: float  # That of the image, as far as it counts for a slope.
    flat_below: float

    @property
    def is_flat(self) -> bool:
        return not np.linalg.norm(self.image) > self.flat_below


def solve_with_retries(
    objective: Objective, region: Region, start: Array | None, maxiter: int | None
) -> NNLSResult:
    """The rounding of large rows can keep small ones from being met, until the region is wider."""
    most = maxiter or 30 * len(region.lower) + 300
    found = _ConstrainedActiveSet(objective, region).solve(start, most)
    for share in 1e-13 * 4.0 ** np.arange(4):
        if found.status is not Status.ITERATION_LIMIT or found.iterations == most:
            break
        region = region.widened(found.x, share)
        found = _ConstrainedActiveSet(objective, region).solve(None, most)
    return found


class _ConstrainedActiveSet:
    def __init__(self, objective: Objective, region: Region) -> None:
        self.objective, self.region = objective, region
        self.norms = norms = np.linalg.norm(objective.a, axis=0)
        self.size, lightest = len(norms), norms[norms > 0].min() / 16 if norms.any() else 1
        self.set = WorkingSet(region, np.maximum(norms, lightest))
        self.slack, self.iterations = 1.0, 0
        self._residual = -objective.b

    def solve(self, start: Array | None, most: int) -> NNLSResult:
        """`rnorm` is left as NaN, and the multipliers include that of a total."""
        self.set.start(start if start is not None and self._is_near(start) else None)
        while (status := self._settle()) is Status.OPTIMAL:
            if (step := self._best_step()) is None:
                if self.set.become_strict():
                    continue
                break
            if step[2].length == math.inf:
                return self._report(Status.UNBOUNDED)
            if self.iterations == most:
                return self._report(Status.ITERATION_LIMIT)
            self.iterations += 1
            if self.iterations > 8 * len(self.set.values) + 32:
                self.slack = min(1.25 * self.slack, 1e5)  # Or slopes of rounding could go round.
            self.set.move(*step)
        if status is Status.INFEASIBLE:
            x, dual = np.full((2, self.size), np.nan)
            return NNLSResult(
                status, self.iterations, math.nan, x, dual, self.set.conflict, math.nan
            )
        return self._report(status)

    def _is_near(self, guess: Array) -> bool:
        """Coming back from far away would cost digits, which no warm start is worth."""
        norms, size = self.set.norms, self.size
        expected = np.linalg.norm(self.objective.b) + norms @ np.abs(self.set.values)
        expected += np.abs(self.objective.linear) @ (1 / norms[:size])
        inside = np.clip(guess, self.region.lower[:size], self.region.upper[:size])
        return bool(norms[:size] @ np.abs(inside) <= 1e3 * expected)

    def _magnitude(self) -> float:
        return float(np.linalg.norm(self.objective.b) + self.norms @ self.set.scales_of(self.set.x))

    def _factorise(self) -> None:
        """A free variable that the others explain is held instead, wherever it is."""
        a = self.objective.a
        self._spans, self._paths = np.zeros((len(a), 0)), np.zeros((self.size, 0))
        for variable in self.set.followers():
            probe = self._examine(variable, 1)
            if probe.is_flat:
                self.set.is_held[variable] = True
                continue
            distance = np.linalg.norm(probe.image)
            # The images of the paths are the spans, which are orthonormal.
            self._spans = np.column_stack([self._spans, probe.image / distance])
            self._paths = np.column_stack([self._paths, probe.direction / distance])

    def _split(self, image: Array) -> tuple[Array, Array]:
        """Its components in the spans, and the rest."""
        components = self._spans.T @ image
        rest = image - self._spans @ components
        again = self._spans.T @ rest
        return components + again, rest - self._spans @ again

    def _follow(self, changes: Array, components: Array) -> Array:
        return self.set.complete(
            changes - np.pad(self._paths @ components, (0, len(self.region.rows)))
        )

    def _examine(self, quantity: int, sign: float) -> _Probe:
        changes, noise = np.zeros(len(self.set.values)), self.objective.noise[:-1]
        changes[quantity] = sign
        alone = self.set.complete(changes)
        components, image = self._split(self.objective.a @ alone)
        direction = self._follow(changes, components)
        own = float(noise @ np.abs(alone))
        trace = EPSILON * self.norms * self.set.scales_of(direction)
        carried = max(own, math.hypot(*noise * direction, *trace))
        blur = self.objective.blur * np.linalg.norm(self.norms * direction)
        return _Probe(
            direction, image, min(carried, 16 * own), max(math.hypot(carried, blur), 2.0**-450)
        )

    def _linear_terms(self) -> tuple[Array, Array]:
        """With l1 only for the free variables, and their scales."""
        linear, size = self.objective.linear, self.size
        of_l1 = np.where(self.set.is_held, 0, self.set.l1_slopes)
        return linear + of_l1[:size], np.abs(linear) + self.region.l1[:size]

    def _settle(self) -> Status:
        """Newton steps to the minimum over the free variables, holding whatever meets an edge."""
        settled: Array | None = None
        for _ in range(4 * len(self.set.values) + 16):
            if (status := self.set.restore()) is not Status.OPTIMAL:
                return status
            if settled is not None and np.array_equal(settled, self.set.is_held):
                return status
            self._factorise()
            before = self._magnitude()
            components, rest = self._split(self.objective.a @ self.set.x - self.objective.b)
            pulled = self._linear_terms()[0] @ self._paths
            # Slopes taken from this residual do not feel the free columns' conditioning.
            self._residual = rest - self._spans @ pulled
            direction = self._follow(np.zeros(len(self.set.values)), components + pulled)
            stop = self.set.find_stop(None, direction, 1.0)
            self.set.move(None, direction, stop)
            # A step from afar leaves the rounding of where it came from.
            is_settled = stop.quantity is None and before <= 4 * self._magnitude()
            settled = self.set.is_held.copy() if is_settled else None
        return Status.ITERATION_LIMIT

    def _best_step(self) -> tuple[int, Array, Stop] | None:
        linear, scales = self._linear_terms()
        slopes, scales = self.set.price(
            linear + self._residual @ self.objective.a,
            scales + self.norms * np.linalg.norm(self._residual),
        )
        least, most = self.region.resting_slopes(self.set.values)
        descents = np.maximum(least - slopes, slopes - most)
        is_candidate = self.set.is_held & (descents > 4 * EPSILON * self.slack * scales)
        for quantity in by_priority(np.where(is_candidate, descents / self.set.norms, 0)):
            if step := self._try_step(quantity, 1 if slopes[quantity] < least[quantity] else -1):
                return step
        return None

    def _try_step(self, quantity: int, sign: float) -> tuple[int, Array, Stop] | None:
        objective, probe = self.objective, self._examine(quantity, sign)
        direction, distance = probe.direction, np.linalg.norm(probe.image)
        linear = objective.linear + self.set.l1_slopes_with(quantity, direction)[: self.size]
        of_image = probe.image @ self._residual if objective.blur or not probe.is_flat else 0
        descent = -(of_image + linear @ direction)
        tolerance = (
            probe.noise * np.linalg.norm(self._residual)
            + distance * objective.noise @ np.append(np.abs(self.set.x), 1)
            + 8 * EPSILON * self._linear_terms()[1] @ self.set.scales_of(direction)
        )
        if not descent > self.slack * tolerance:
            return None
        if not probe.is_flat:
            return (
                quantity,
                direction,
                self.set.find_stop(quantity, direction, descent / distance**2),
            )

        # A rate that rounding explains must not pass for an edge far away.
        effects = np.abs(direction) * self.norms
        changes = np.pad(
            np.where((effects > probe.flat_below) | (effects == 0), direction, 0),
            (0, len(self.region.rows)),
        )
        changes[quantity] = sign
        direction = self.set.complete(changes)
        stop = self.set.find_stop(quantity, direction, math.inf)
        # Real data has a minimum. In a Gram matrix, too little curvature to see can hide a slope.
        is_real = stop.quantity is not None
        if objective.blur:
            blur = objective.blur * effects.sum()
            is_real = (
                descent > 1e-7 * effects.sum() * self._magnitude()
                or stop.length * blur**2 < descent
            )
        return (quantity, direction, stop) if is_real else None

    def _final_slopes(self) -> tuple[Array, Array]:
        """Frees what has the wrong sign by rounding alone, if that would spoil a light slope."""
        held, terms = self.set, self.norms * self._magnitude()
        pulls = np.vstack([np.eye(self.size), np.abs(self.region.rows)])
        least, most = self.region.resting_slopes(held.values)
        while True:
            linear, own = self._linear_terms()
            slopes, scales = held.price(self._residual @ self.objective.a + linear, own + terms)
            descents = np.maximum(least - slopes, slopes - most).clip(0) * held.is_held
            is_spoiling = (descents[:, None] * pulls > 1e-12 * (own + terms)).any(axis=1)
            if not (flags := is_spoiling & (descents <= 5e-14 * scales)).any():
                return slopes, scales
            at = np.argmax(flags)
            held.is_held[at] = False
            held.l1_slopes[at] = self.region.l1_slopes(held.values, slopes < least)[at]
            held.rebuild()

    def _report(self, status: Status) -> NNLSResult:
        objective, region, size, x = self.objective, self.region, self.size, self.set.x.copy()
        of_data = (objective.a @ x - objective.b) @ objective.a
        slopes, scales = self._final_slopes()
        least, most = region.resting_slopes(self.set.values)
        multipliers = np.where(self.set.is_held, np.clip(slopes, least, most), 0)[size:] + 0.0

        gradient = of_data + objective.linear
        slopes = np.append(gradient - multipliers @ region.rows, multipliers)
        misses = np.abs(slopes - np.clip(slopes, least, most))[:size]
        values = self.set.extend(x)
        limits = np.where(
            self.set.is_held, self.set.values, np.clip(values, region.lower, region.upper)
        )
        terms = self.set.extend_scales(np.abs(x)) + np.abs(limits)
        relative = np.append(misses / scales[:size], np.abs(values - limits) / terms)
        kkt = float(np.max(relative, where=relative > 0, initial=0))

        of_l1 = np.clip(
            -slopes,
            region.l1_slopes(values, values <= region.lower),
            region.l1_slopes(values, values < region.upper),
        )
        # A doubtful point must never pass for an optimum.
        status = Status.ITERATION_LIMIT if status is Status.OPTIMAL and kkt > 1e-7 else status
        return NNLSResult(
            status, self.iterations, kkt, x, gradient + of_l1[:size], multipliers, math.nan
        )
