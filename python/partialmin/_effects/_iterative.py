"""Least squares on a large sparse block: iterate, and eliminate only when that would pay."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._base._backend import compiled
from .._base._types import EPSILON, Array
from ._block import Removal
from ._conjugate_gradients import ConjugateGradients
from ._preconditioners import Ladder
from ._systems import System

_LEAST_TOL = 1e-15
_MOST_ROUNDS = 6

# How many calls a block that the user has prepared is taken to serve.
_CALLS_WHEN_KEPT = 10


class _Round(NamedTuple):
    squares: Array  # Of what the exact part left.
    is_open: Array  # Flags the columns that are not yet accurate.
    steps: int


class IterativeSolver:
    def __init__(self, system: System, strength: int, is_kept: bool) -> None:
        self._system, self._ladder = system, Ladder(system, _CALLS_WHEN_KEPT if is_kept else 1)
        self._preconditioner = self._ladder.diagonal()
        # An error hides in a light level, so the sum over all rows must be smaller for it.
        live = system.diagonal[system.diagonal > 0]
        self._caution = np.clip(30 * np.sqrt(live.min() / live.mean()), 1e-4, 1) if len(live) else 1
        if strength > 0:
            self._preconditioner = self._ladder.build(strength, self._preconditioner)

    @property
    def strength(self) -> int:
        return self._preconditioner.strength

    def _solve(
        self, b: Array, squares: Array, tol: float, negligible: Array, most: int
    ) -> tuple[ConjugateGradients, int]:
        # A new preconditioner starts afresh, so that a later call repeats this one exactly.
        ladder = self._ladder
        while True:
            current, steps, stronger = self._preconditioner, 0, None
            run = ConjugateGradients(
                self._system.multiply, current.solve, b, squares, tol, negligible
            )
            while run.is_active.any() and steps < most:
                if stronger := ladder.worth_building(current, b.shape[1], steps, run.steps_to_go()):
                    break
                run.step()
                steps += 1
            if run.is_active.any():
                stronger = stronger or ladder.last_resort(current)
            if stronger is None:
                return run, steps
            self._preconditioner = ladder.build(stronger, current)

    def _take_round(
        self,
        z: Array,
        out: Array,
        effects: Array | None,
        tol: float,
        most: int,
        initial: Array | None,
    ) -> _Round:
        """Writes what it leaves of `z` in `out`. A later round takes the first's squares."""
        gathered = self._system.gather(z, out, effects)
        sums = gathered.sums
        is_safe = sums.squares < 1e140
        b, squares = np.where(is_safe, sums.by_level, 0), np.where(is_safe, sums.squares, 0)
        negligible = EPSILON**2 * (squares if initial is None else initial)
        run, steps = self._solve(b, squares, tol, negligible, most)
        self._system.subtract(gathered, run.x, out, effects)
        return _Round(sums.squares, is_safe & ~run.is_accurate, steps)

    def remove(
        self, z: Array, keeps_effects: bool, tol: float, maxiter: int, out: Array | None = None
    ) -> Removal:
        """A column that needs it starts again from its true residuals, which mends rounding.

        `out`, which may be `z`, receives the residuals.
        """
        rows, levels = np.empty(z.shape) if out is None else out, len(self._system.terms)
        effects = np.zeros((levels, z.shape[1])) if keeps_effects else None
        strict = max(tol * self._caution, _LEAST_TOL)
        initial, is_open, steps = self._take_round(z, rows, effects, strict, maxiter, None)
        for _ in range(_MOST_ROUNDS - 1):
            if not is_open.any() or (maxiter := maxiter - steps) == 0:
                break
            at = np.flatnonzero(is_open)
            part = rows if is_open.all() else rows.take(at, axis=1)
            more = None if effects is None else np.zeros((levels, part.shape[1]))
            _, is_open[at], steps = self._take_round(part, part, more, strict, maxiter, initial[at])
            if part is not rows:
                rows[:, at] = part
            if effects is not None:
                effects[:, at] += more
        noise = 1e-12 * np.sqrt(initial)
        return Removal(rows, effects, initial, noise, ~is_open & (tol >= _LEAST_TOL))


class Solvers:
    """The solver for each backend that has been used."""

    def __init__(self, make_system: Callable[[], System], strength: int, is_kept: bool) -> None:
        """A block that `is_kept` for many calls may spend more on its preconditioner."""
        self._make_system, self._is_kept = make_system, is_kept
        self._solvers: dict[object, IterativeSolver] = {}
        if is_kept or strength > 0:  # Any other block may never be asked to solve.
            self._solvers[compiled()] = IterativeSolver(make_system(), strength, is_kept)

    @property
    def strength(self) -> int:
        return max((solver.strength for solver in list(self._solvers.values())), default=0)

    def current(self) -> IterativeSolver:
        if compiled() not in self._solvers:
            self._solvers[compiled()] = IterativeSolver(self._make_system(), 0, self._is_kept)
        return self._solvers[compiled()]
