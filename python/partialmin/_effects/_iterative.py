"""Least squares on a large sparse block: iterate, and eliminate only when that would pay."""

from collections.abc import Callable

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

    def remove(self, z: Array, keeps_effects: bool, tol: float, maxiter: int) -> Removal:
        """Each round starts from the true residuals, which mends the rounding of the last."""
        system, rows = self._system, np.empty(z.shape)
        effects = np.zeros((len(system.terms), z.shape[1])) if keeps_effects else None
        if not (z.dtype == float and z.flags.c_contiguous and z.flags.aligned):
            rows[:] = z
            z = rows
        sums, exact = system.gather(z)
        initial = sums.squares
        is_open = initial < 1e140
        strict = max(tol * self._caution, _LEAST_TOL)
        for count in range(_MOST_ROUNDS):
            if count > 0:
                sums, exact = system.gather(z := rows)
            b, squares = np.where(is_open, sums.by_level, 0), np.where(is_open, sums.squares, 0)
            negligible = np.where(is_open, EPSILON**2 * initial, 0)
            run, steps = self._solve(b, squares, strict, negligible, maxiter)
            system.subtract(z, exact, run.x, rows, effects)
            is_open &= ~run.is_accurate
            if not is_open.any() or (maxiter := maxiter - steps) == 0:
                break
        noise = 1e-12 * np.sqrt(initial)
        return Removal(rows, effects, initial, noise, ~is_open & (tol >= _LEAST_TOL))


class Solvers:
    """The solver for each backend that has been used."""

    def __init__(self, make_system: Callable[[], System], strength: int, is_kept: bool) -> None:
        """A block that `is_kept` for many calls may spend more on its preconditioner."""
        self._make_system, self._is_kept = make_system, is_kept
        self._solvers = {compiled(): IterativeSolver(make_system(), strength, is_kept)}

    @property
    def strength(self) -> int:
        return max(solver.strength for solver in list(self._solvers.values()))

    def current(self) -> IterativeSolver:
        if compiled() not in self._solvers:
            self._solvers[compiled()] = IterativeSolver(self._make_system(), 0, self._is_kept)
        return self._solvers[compiled()]
