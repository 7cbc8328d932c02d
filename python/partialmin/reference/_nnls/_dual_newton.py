"""Newton's method on the dual, for a penalised problem with far fewer rows than columns.

Given the dual's `y`, which has an entry for each row, x = clip(shrink(a.y, l1) / l2). A small l2
makes the kinks of that sharp, so each variable is also tethered to where it last was, and the
tethers are loosened in stages. Within a stage the pulls a.y are updated and never recomputed, lest
the division magnify fresh rounding at every step.
"""

import numpy as np

from ..._base._types import EPSILON, Array
from ..._results._solutions import NNLSResult
from ..._results._status import Status
from ._working_set import Region


class DualNewton:
    """Minimises |ax - b|^2 / 2 + sum(l2 x^2) / 2 over a region.

    The value of each of the region's rows is one more variable, after those of x.
    """

    def __init__(self, a: Array, b: Array, l2: Array, region: Region) -> None:
        self.a, self.b, self.region, self.soft = a, b, region, len(a)
        hard = len(region.rows)
        self.rows = np.block([[a, np.zeros((len(a), hard))], [region.rows, -np.eye(hard)]])
        self.target, self.l2 = np.pad(b, (0, hard)), np.pad(l2, (0, hard))
        squares = np.sum(a * a, axis=0)
        scales = np.where(squares > 0, squares, np.where(l2 > 0, l2, squares.max(initial=0) or 1))
        # The region's rows can move a variable however light its column is.
        scales = np.maximum(scales, 1e-6 * squares.max() * (hard > 0) * (squares > 0))
        compliances = region.rows**2 @ (1 / (scales + l2))
        compliances[compliances == 0] = 1
        self.norms, self.scales = np.sqrt(squares), np.append(scales, 1 / compliances)
        # The region's rows have no curvature of their own, and may be dependent.
        self.base = np.append(np.ones(len(a)), 1e-10 / len(l2) * compliances)
        self.x, self.y = np.clip(0, region.lower, region.upper), np.zeros(len(self.rows))
        self.pulls, self.curvatures = np.zeros((2, len(self.x))), self.l2
        self.iterations = 0

    def solve(self, maxiter: int | None) -> NNLSResult | None:
        """None if in doubt. `rnorm` is left as NaN."""
        most, first_magnitude = min(maxiter or np.inf, 400 + 10 * len(self.rows)), 0.0
        for stage in range(1, 16):
            centres, last_residual = self.x, self._residual()
            self.curvatures = np.maximum(self.l2, self.scales / 32.0**stage)
            tethers = self.curvatures - self.l2
            self.pulls = self.y @ self.rows + [[-1], [1]] * self.region.l1 + tethers * centres
            if stage > 1:
                self._step_within_piece()
            if not self._maximise(most):
                return None
            rounding = 4 * EPSILON * self._residual() * np.sqrt(self.scales)
            is_slack = (tethers * np.abs(self.x - centres) <= rounding).all()
            if stage > 1 and is_slack and last_residual <= 1e3 * self._residual():
                return self._report()
            first_magnitude = first_magnitude or self._magnitude()
        # As a fit becomes exact its rounding vanishes too, and no force is ever lost in that.
        is_done = tethers @ (self.x - centres) ** 2 <= 1e-20 * first_magnitude**2
        return self._report() if is_done else None

    def _magnitude(self) -> float:
        return float(np.linalg.norm(self.b) + self.norms @ np.abs(self.x[: len(self.norms)]))

    def _residual(self) -> float:
        return float(np.linalg.norm(self.y[: self.soft])) + 1e-13 * self._magnitude()

    def _respond(self, pulls: Array) -> Array:
        wanted = (np.maximum(pulls[0], 0) + np.minimum(pulls[1], 0)) / self.curvatures
        x: Array = np.clip(wanted, self.region.lower, self.region.upper)
        return x

    def _is_free(self) -> Array:
        is_inside = (self.region.lower < self.x) & (self.x < self.region.upper)
        is_free: Array = is_inside & ((self.x != 0) | (self.region.l1 == 0))
        return is_free

    def _gradient(self, x: Array) -> Array:
        gradient: Array = self.target - self.rows @ x
        gradient[: self.soft] -= self.y[: self.soft]
        return gradient

    def _direction(self, gradient: Array) -> Array:
        free = self._is_free()
        columns = self.rows[:, free] / np.sqrt(self.curvatures[free])
        root = np.linalg.qr(np.vstack([columns.T, np.diag(np.sqrt(self.base))]), mode="r")
        inverse = np.linalg.inv(root)
        direction: Array = inverse @ (gradient @ inverse)
        return direction

    def _advance(self, change: Array) -> None:
        self.y += change
        self.pulls += change @ self.rows

    def _step_within_piece(self) -> None:
        """The step that is exact if the free variables stay so."""
        wanted = np.where(self.x > 0, *self.pulls) / self.curvatures
        self._advance(self._direction(self._gradient(np.where(self._is_free(), wanted, self.x))))

    def _error(self, gradient: Array) -> float:
        hard, x = np.abs(self.rows[self.soft :]), np.abs(self.x)
        floors = 1e-6 * np.abs(self.region.rows).max(axis=1) * x[: len(self.norms)].max()
        terms = np.append(np.full(self.soft, self._magnitude()), hard @ x + floors)
        return float(np.linalg.norm(np.where(gradient == 0, 0, gradient / terms)))

    def _maximise(self, most: float) -> bool:
        last_error = np.inf
        while True:
            self.x = self._respond(self.pulls)
            error = self._error(gradient := self._gradient(self.x))
            if error <= 2 * EPSILON or last_error / 4 < error <= 100 * EPSILON:
                return True
            if self.iterations >= most or not np.isfinite(error):
                return False
            self.iterations, last_error = self.iterations + 1, error
            direction = self._direction(gradient)
            self._advance(direction * self._search_line(direction, gradient))

    def _search_line(self, direction: Array, gradient: Array) -> float:
        """Bisects for a length of at most 1 at which the dual's slope has nearly vanished."""
        rates, first_slope = direction @ self.rows, direction @ gradient
        own_curvature = np.sum(direction[: self.soft] ** 2)
        low, length, high = 0.0, 1.0, 1.0
        while low < length and length > 1e-30:
            moves = self._respond(self.pulls + length * rates) - self.x
            slope = first_slope - length * own_curvature - rates @ moves
            rounding = 4 * EPSILON * np.abs(rates) @ np.abs(self.x * (moves != 0))
            if abs(slope) <= first_slope / 100 + rounding:
                return length
            low, high = (length, high) if slope > 0 else (low, length)
            length = (low + high) / 2 if low else high / 16
            if length == high:
                break
        return high

    def _report(self) -> NNLSResult | None:
        size, region = len(self.norms), self.region
        x, l1, l2 = self.x[:size], region.l1[:size], self.l2[:size]
        lower, upper, multipliers = region.lower[:size], region.upper[:size], self.y[self.soft :]
        limits = np.where(multipliers > 0, region.lower[size:], region.upper[size:])
        multipliers = np.where(self.x[size:] == limits, multipliers, 0)
        gradient, pulls = (self.a @ x - self.b) @ self.a + l2 * x, multipliers @ region.rows
        least = np.where((x > 0) | (lower >= 0), l1, -l1)
        most = np.where((x < 0) | ((upper <= 0) & (lower < 0)), -l1, l1)
        dual = gradient + np.clip(pulls - gradient, least, most)
        descents = np.maximum((pulls - dual) * (x < upper), (dual - pulls) * (x > lower))
        norms = np.sqrt(self.norms**2 + l2)
        magnitude = np.linalg.norm(self.b) + norms @ np.abs(x)
        hard = np.minimum(np.abs(multipliers) @ np.abs(region.rows), 16 * norms.max() * magnitude)
        terms = np.where(norms > 0, norms, norms.max()) * magnitude + hard
        kkt = float(np.max(np.where(descents > 0, descents / terms, 0)))
        if not (kkt < 1e-13 and magnitude < 1e140):
            return None
        if not len(multipliers):
            dual[descents > 0] = 0
        return NNLSResult(
            Status.OPTIMAL,
            self.iterations,
            kkt,
            x=x.copy(),
            _dual=dual,
            _multipliers=multipliers,
            rnorm=np.nan,
        )
