"""Newton's method on the coefficients and the effects together, as weighted least squares."""

from dataclasses import replace

import numpy as np

from ..._base._types import EPSILON, Array
from ..._effects._block import Block
from ..._effects._fixed_effects import FixedEffects
from ..._inputs._options import Options
from ..._nnls._noisy import solve_noisy
from ..._results._solutions import GroupedSolution
from ..._results._status import Status, check_representable
from ...reference._door import engine
from .._block_fit import Reduced, tightest_tol, without_columns
from ._families import Family
from ._levels import factors_of
from ._lost_direction import LostDirection
from ._rows import KeptRows
from ._screening import are_independent, flag_absent, may_be_collinear
from ._sweeps import Sweeper
from ._table import WorkingTable

# A move is the largest change of a row's predictor, or its share of a huge one.
_LAST_MOVE = 1e-6  # The error that is left after it is about its square.
_NEAR_MOVE = 3e-3  # The next may be the last, so it is solved tightly.
_FAR_MOVE = 0.01  # It leaves errors in the effects that are worth a sweep.
_LOOSEST_TOL = 1e-2
_SUSPICIOUS_TOL = 1e-5  # Columns that cannot be told apart at this may well be collinear.

_MOST_STEPS = 300
_MANY_STEPS = 60
_USUAL_STEPS = 10  # A fit that is slow beyond these is searched for separation.
_MOST_IDLE_STEPS = 4  # In a row, that have no aim and do not lower the loss.
_LOSS_ROUNDING = 1e-12
_LONGEST_RETRY = 5.0  # The move that is tried if a longer one fails.
_SHORTEST = 1e-14

# Poisson's exp(eta) is taken for a parabola from so far above the largest outcome.
_HEADROOM = 20.0
_HIGHEST_CEILING = 700.0


class Newton:
    """At all times eta is the offset, plus the features times `coef`, plus the block's part."""

    reduced: Reduced  # Of the last step.
    _effects: Array  # 0, without a shape, until the block's width is known.
    _next_effects: Array

    def __init__(
        self, family: Family, rows: KeptRows, options: Options, collinear_tol: float | None
    ) -> None:
        self._family, self._rows, self._collinear_tol = family, rows, collinear_tol
        self.options, self._prior = options, rows.block.weights
        self._table = WorkingTable(rows)
        self._is_absent, self._is_screened = np.zeros(rows.z.shape[1], bool), False
        self._weights, self._residuals, self._trial = (np.empty(len(rows.y)) for _ in range(3))
        self._ceiling = min(np.log(self._largest(rows.y) or 1.0) + _HEADROOM, _HIGHEST_CEILING)
        self._sweeper = None
        if not family.is_logit and isinstance(rows.block, FixedEffects):
            self._sweeper = Sweeper(rows.block, rows.y)
        self.steps, self._needs_refreshing = 0, False
        self.status: Status | None = None
        self._start()

    def _largest(self, values: Array) -> float:
        is_live = self._rows.is_live
        return float((values if is_live is None else values[is_live]).max())

    def _start(self) -> None:
        rows = self._rows
        self.coef, self._effects = np.zeros(len(self._is_absent)), np.zeros(())
        self.eta = np.zeros(len(rows.y)) if rows.offset is None else rows.offset.copy()
        self.is_slow = False
        is_tame = rows.offset is None or np.ptp(rows.offset) <= _HEADROOM
        if self._sweeper is not None and is_tame and _allows_zero(self.options):
            self._start_at_zero(self._sweeper)
        else:
            self._start_from_guess()
        self._forget_moves()
        self._weigh(self.eta, self.coef)

    def _start_at_zero(self, sweeper: Sweeper) -> None:
        """With no mean above the largest outcome, from where the first sweep does the rest."""
        constant = self._ceiling - _HEADROOM - self.eta.max()
        self._effects = np.zeros(sweeper.width)
        self._effects[: factors_of(self._rows.block)[0].n_groups] = constant
        self.eta += constant

    def _start_from_guess(self) -> None:
        """By least squares, which also makes the coefficients feasible."""
        block = self._rows.block
        self._residuals[:] = self._family.first_guess(self._rows.y, block._weights) - self.eta
        self._table.values[:, -1] = self._residuals
        self._weights[:] = 1 if self._prior is None else self._prior
        self._solve(block, _LOOSEST_TOL)
        self._accept(1.0)
        if self._found.slopes.status is Status.INFEASIBLE:
            self.status = Status.INFEASIBLE

    def _forget_moves(self) -> None:
        self._move, self._least_move, self._idle_steps = np.inf, np.inf, 0

    def step(self) -> None:
        if self._sweeper is not None and self._move > _FAR_MOVE:
            self._sweeper.sweep(self._weights, self.eta, self._effects)
            self._weigh(self.eta, self.coef)
        before, absent = self._move, self._is_absent
        self._solve(self._rows.block._with_weights(self._weights), self._wanted_tol())
        self.steps += 1
        if self._is_absent is not absent:
            self._start()
        elif self._is_tight and self._move <= _LAST_MOVE:
            self._accept(1.0)
            self._finish()
        elif self.steps >= _MOST_STEPS:
            self.status = Status.ITERATION_LIMIT
        elif self._is_tight and self._idle_steps >= _MOST_IDLE_STEPS:
            self._finish()
        else:
            self._search_line()
            self.is_slow = self.steps >= _USUAL_STEPS and self._move > before / 2

    def _wanted_tol(self) -> float:
        """The coming move is about the square of the last, and may be off by its own square."""
        is_near = self._move <= _NEAR_MOVE or self._idle_steps > 0
        return 0.0 if is_near else _LOOSEST_TOL * min(self._move, 1) ** 4

    def _weigh(self, eta: Array, coef: Array) -> None:
        """Sets up the least squares of a step from there."""
        table = self._table
        loss, self._loss_size = engine().glm_weigh(
            self._family.is_logit, self._rows.y, self._prior, eta, self._ceiling,
            table.values, table.scaled(coef), self._weights, self._residuals,
        )  # fmt: skip
        penalty = (self.options["l2"] * coef) @ coef / 2
        self._loss, self._loss_size = loss + penalty, self._loss_size + penalty

    def _solve(self, block: Block, tol: float) -> None:
        """Finds where the full step leads."""
        table = self._table
        if self.steps > 0:
            del self.reduced, self._next_effects  # Their memory is needed for the new ones.
        reduced = self._reduce(block, tol)
        self._whole_root, root = reduced.root, reduced.root * np.append(~self._is_absent, True)
        self.reduced = reduced = reduced._replace(root=root)
        self._found = solve_noisy(reduced.root, reduced.noise, self.options)
        coef = table.scaled(self._found.slopes.x)
        assert reduced.removal.effects is not None
        self._next_effects = reduced.removal.effects @ np.append(-coef, 1)
        self._move = engine().glm_advance(
            self._rows.y, self._prior, self.eta, self._residuals, table.values, coef, self._trial
        )

    def _reduce(self, block: Block, tol: float) -> Reduced:
        """With the least care that tells the columns apart."""
        table = self._table
        table.expand_about(self.coef, self._effects)
        while True:
            if self._needs_refreshing:
                table.refresh(self.coef, self._effects, self._residuals)
            reduced = table.reduce(block, tol, abs(self._ceiling) + _HEADROOM)
            self._is_tight = not block._is_iterative or table.tol <= tightest_tol(block)
            is_clear = are_independent(reduced, self._is_absent)
            is_suspect = not is_clear and (self._is_tight or table.tol <= _SUSPICIOUS_TOL)
            if not self._is_screened and (is_suspect or self._may_be_collinear(reduced)):
                self._screen()
                is_clear = are_independent(reduced, self._is_absent)
            if is_clear or self._needs_refreshing:
                return reduced
            self._needs_refreshing = self._is_tight
            table.tighten()

    def _may_be_collinear(self, reduced: Reduced) -> bool:
        if self._collinear_tol is None or not self._is_tight:
            return False
        return may_be_collinear(reduced, self._table.peaks, self._prior, self._collinear_tol)

    def _screen(self) -> None:
        self._is_screened = True
        if (flags := flag_absent(self._rows, self._collinear_tol)).any():
            self._is_absent = flags
            if self._collinear_tol is not None:
                self.options = without_columns(self.options, flags)

    def _search_line(self) -> None:
        loss, rounding = self._loss, _LOSS_ROUNDING * self._loss_size
        length = 1.0
        self._weigh(self._trial, self._found.slopes.x)
        while not self._loss <= loss + rounding and length > _SHORTEST:
            shorter = min(length / 2, _LONGEST_RETRY / self._move)
            self._trial -= self.eta
            self._trial *= shorter / length
            self._trial += self.eta
            self._weigh(self._trial, self._coef_at(length := shorter))
        is_idle = self._loss >= loss - rounding and self._is_aimless()
        self._idle_steps = self._idle_steps + 1 if is_idle else 0
        self._least_move = min(self._least_move, self._move)
        self._accept(length)

    def _is_aimless(self) -> bool:
        """A small move that is no smaller than an earlier one is rounding. So is, in the end, one
        of the effects alone: the rows that it moves have means too near an edge to place them."""
        if self.steps >= _MANY_STEPS:
            changes = np.abs(self._found.slopes.x - self.coef) * self._table.peaks
            if changes.max(initial=0) <= _LAST_MOVE:
                return True
        return self._least_move <= self._move <= _FAR_MOVE

    def _coef_at(self, length: float) -> Array:
        goal = self._found.slopes.x
        return goal if length == 1 else self.coef + length * (goal - self.coef)

    def _accept(self, length: float) -> None:
        self.coef = self._coef_at(length)
        self._effects = self._effects + length * (self._next_effects - self._effects)
        self.eta, self._trial = self._trial, self.eta

    def _finish(self) -> None:
        """The optimum of the parabola above the ceiling is not yet Poisson's."""
        if self._family.is_logit or (highest := self._largest(self.eta)) <= self._ceiling:
            self.status = Status.OPTIMAL
            return
        if self._ceiling >= _HIGHEST_CEILING:
            raise ValueError("the fitted means overflow float64; check the offset and the bounds")
        self._ceiling = min(highest + 1, self._ceiling + _HEADROOM, _HIGHEST_CEILING)
        self._forget_moves()
        self._weigh(self.eta, self.coef)

    def flag_doubtful(self) -> Array | None:
        """The rows at an edge that the last step does not prove to be held back by others.

        The step's weighted residuals are orthogonal to every free direction. After a small one
        they also pull each such row towards its edge, so no direction can take rows there and
        hold the others still. That holds for rows whose pull exceeds the error of the solve.
        """
        least = np.inf
        if self.status is Status.OPTIMAL and self._move <= _NEAR_MOVE:
            error = self.reduced.rounding @ np.abs(np.append(self.coef, 1))
            least = (10 * error) ** 2 + EPSILON * self._weights.sum()
            if self._weights.min() > least:
                return None
        flags = (self._family.sides(self._rows.y) != 0) & (self._weights <= least)
        flags &= True if (is_live := self._rows.is_live) is None else is_live
        return flags if flags.any() else None

    def lost_direction(self) -> LostDirection | None:
        if not (flags := self._found.unidentified).any():
            return None
        reduced = self.reduced._replace(root=self._whole_root)
        return LostDirection.of(reduced, self._rows.block, self._table.peaks, flags)

    def solution(self) -> GroupedSolution:
        assert self.status is not None
        block, status, slopes = self._rows.block, self.status, self._found.slopes
        if status is not Status.INFEASIBLE:
            check_representable(self._effects, "Z", "the offset")
            if slopes.status or not self.reduced.removal.converged.all():
                status = Status.ITERATION_LIMIT
            slopes = replace(slopes, x=self.coef, kkt=max(slopes.kkt, self._move**2))
        return GroupedSolution(
            replace(slopes, status=status, iterations=self.steps),
            self._found.unidentified,
            block._as_intercepts(self._effects.copy()),
            block.n_rows,
            block._count_singletons(),
        )


def _allows_zero(options: Options) -> bool:
    limits = [(options["lower"], options["upper"])]
    if (rows := options["constraints"]) is not None:
        limits.append((rows.lb, rows.ub))
    return all(((low <= 0) & (high >= 0)).all() for low, high in limits)
