"""Least squares on a large sparse block: iterate, and eliminate only when that would pay."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from .._base._backend import compiled
from .._base._exchange import LevelSums, SparseCholesky, SparseRows
from .._base._types import EPSILON, Array
from ..reference._door import engine
from ._block import STRONGEST, Removal
from ._conjugate_gradients import ConjugateGradients

_LEAST_TOL = 1e-15
_MOST_ROUNDS = 6

# Costs are in nanoseconds or so, but never measured, so that the same calls give the same bits.
_COST_OF_ANY_STEP = 60_000


class System(Protocol):
    """Normal equations S x = b for a block, of which some part may be eliminated exactly."""

    diagonal: Array
    entries: int  # How many terms a product with S has.
    terms: Array  # How many rows each effect has.

    def multiply(self, x: Array) -> Array: ...

    def cost_to_form(self) -> int: ...

    def form(self, most: int) -> SparseRows | None:
        """Something close to S of about `most` entries at most; or None."""

    def gather(self, z: Array, rows: Array, effects: Array | None) -> LevelSums:
        """Sets `rows` to what the exact part leaves of `z`. Their sums by level are b."""

    def subtract(self, rows: Array, x: Array, effects: Array | None) -> None:
        """This and `gather` add to the `effects` what they take from the rows."""


def _step_budget(system: System, strength: int) -> int:
    return max(20 * system.entries, 2 * 10**6) << 3 * (strength - 1)


def entry_budget(system: System) -> int:
    return 8 * system.entries + 2**22


def eliminate_sparsely(system: System, strength: int) -> SparseCholesky | None:
    """Cholesky's elimination of S, as far as `strength` pays for. None if S is too large."""
    most = entry_budget(system)
    if (matrix := system.form(most)) is None:
        return None
    # Equal terms all round the same way, so the error of a long sum grows with its length.
    sizes = matrix.diagonal * (1 + system.terms[len(system.terms) - len(matrix.diagonal) :] / 400)
    return engine().cholesky_create(matrix, sizes, _step_budget(system, strength), most // 2)


class _Preconditioner(NamedTuple):
    strength: int  # 0 for the diagonal. Each further one may cost eight times as much.
    solve: Callable[[Array], Array]
    entries: int
    is_final: bool


class IterativeSolver:
    def __init__(self, system: System, strength: int) -> None:
        self._system = system
        diagonal = system.diagonal[:, None]
        self._is_live = diagonal > 0
        inverse = self._is_live / np.where(self._is_live, diagonal, 1)
        self._preconditioner = _Preconditioner(0, lambda b: b * inverse, 0, False)
        self._cost_to_form = system.cost_to_form()
        # An error hides in a light level, so the sum over all rows must be smaller for it.
        live = diagonal[self._is_live]
        self._caution = np.clip(30 * np.sqrt(live.min() / live.mean()), 1e-4, 1) if len(live) else 1
        if strength > 0:
            self._build(strength)

    @property
    def strength(self) -> int:
        return self._preconditioner.strength

    def _build(self, strength: int) -> None:
        if (cholesky := eliminate_sparsely(self._system, strength)) is None:
            self._preconditioner = self._preconditioner._replace(is_final=True)
            return
        solve, is_live = partial(engine().cholesky_solve, cholesky.handle), self._is_live
        is_final = cholesky.is_complete or strength == STRONGEST
        self._preconditioner = _Preconditioner(
            strength, lambda b: solve(b) * is_live, cholesky.entries, is_final
        )

    def _is_worth_building(self, current: _Preconditioner, steps_to_go: float) -> bool:
        size = len(self._is_live)
        step_cost = _COST_OF_ANY_STEP + self._system.entries + 2 * current.entries + 40 * size
        cost = self._cost_to_form + min(
            2 * _step_budget(self._system, current.strength + 1), size**3 // 2
        )
        return not current.is_final and steps_to_go * step_cost > cost

    def _solve(
        self, b: Array, squares: Array, tol: float, negligible: Array, most: int
    ) -> tuple[ConjugateGradients, int]:
        # A new preconditioner starts afresh, so that a later call repeats this one exactly.
        while True:
            current, steps = self._preconditioner, 0
            run = ConjugateGradients(
                self._system.multiply, current.solve, b, squares, tol, negligible
            )
            while run.is_active.any() and steps < most:
                # A forecast is trusted only so far, and less once an elimination has fallen short.
                horizon = 3 * steps if current.strength else 30 * steps + 5
                if self._is_worth_building(current, min(run.steps_to_go(), horizon)):
                    self._build(current.strength + 1)
                    break
                run.step()
                steps += 1
            else:
                return run, steps

    def remove(self, z: Array, keeps_effects: bool, tol: float, maxiter: int) -> Removal:
        """Each round starts from the true residuals, which mends the rounding of the last."""
        system, rows = self._system, np.empty(z.shape)
        effects = np.zeros((len(system.terms), z.shape[1])) if keeps_effects else None
        sums = system.gather(z, rows, effects)
        initial = sums.squares
        is_open = initial < 1e140
        strict = max(tol * self._caution, _LEAST_TOL)
        for count in range(_MOST_ROUNDS):
            if count > 0:
                sums = system.gather(rows, rows, effects)
            b, squares = np.where(is_open, sums.by_level, 0), np.where(is_open, sums.squares, 0)
            negligible = np.where(is_open, EPSILON**2 * initial, 0)
            run, steps = self._solve(b, squares, strict, negligible, maxiter)
            system.subtract(rows, run.x, effects)
            is_open &= ~run.is_accurate
            if not is_open.any() or (maxiter := maxiter - steps) == 0:
                break
        noise = 1e-12 * np.sqrt(initial)
        return Removal(rows, effects, initial, noise, ~is_open & (tol >= _LEAST_TOL))


class Solvers:
    """The solver for each backend that has been used."""

    def __init__(self, make_system: Callable[[], System], strength: int) -> None:
        self._make_system = make_system
        self._solvers = {compiled(): IterativeSolver(make_system(), strength)}

    @property
    def strength(self) -> int:
        return max(solver.strength for solver in list(self._solvers.values()))

    def current(self) -> IterativeSolver:
        if compiled() not in self._solvers:
            self._solvers[compiled()] = IterativeSolver(self._make_system(), 0)
        return self._solvers[compiled()]
