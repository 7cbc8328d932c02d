"""Preconditioners for normal equations, from cheap to strong, and when a stronger one would pay.

Their strengths are 0 for the diagonal, `_SAMPLED` for Cholesky's elimination with sampled fill, and
then one for each budget of the exact elimination, which grows eightfold.
"""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from .._base._exchange import SparseCholesky
from .._base._types import Array
from ..reference._door import engine
from ._block import STRONGEST
from ._systems import System

_SAMPLED = 1
_FIRST_EXACT = 2

# Costs are in nanoseconds or so, but never measured, so that the same calls give the same bits.
_COST_OF_ANY_STEP = 60_000
_COLUMNS_PER_PASS = 8

# The steps that a solve takes after sampling: as a rule, and at most unless something is amiss.
_USUAL_STEPS = 20
_MOST_USUAL_STEPS = 60

# With fewer entries for each level, an exact elimination seldom ends within its budget.
_ENTRIES_PER_LEVEL = 50


def _step_budget(system: System, strength: int) -> int:
    return max(20 * system.entries, 2 * 10**6) << 3 * (strength - _FIRST_EXACT)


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


class Preconditioner(NamedTuple):
    strength: int
    solve: Callable[[Array], Array]
    entries: int
    is_final: bool


def _solve_all(triangles: Sequence[SparseCholesky], ignored: Array, b: Array) -> Array:
    x = engine().cholesky_solve(triangles[0].handle, b)
    for triangle in triangles[1:]:
        x += engine().cholesky_solve(triangle.handle, b)
    x[ignored] = 0
    return x


class Ladder:
    """The preconditioners of a system that is to serve about so many calls."""

    def __init__(self, system: System, calls: int) -> None:
        self._system, self._calls, self._size = system, calls, len(system.diagonal)

    def diagonal(self) -> Preconditioner:
        diagonal = self._system.diagonal
        inverse = (diagonal > 0) / np.where(diagonal > 0, diagonal, 1)
        return Preconditioner(0, partial(np.einsum, "i,ij->ij", inverse), 0, False)

    @cached_property
    def _sampled(self) -> list[SparseCholesky]:
        return self._system.sample()

    def build(self, strength: int, current: Preconditioner) -> Preconditioner:
        """What an exact elimination leaves undone, the sampled one makes up for."""
        exact = eliminate_sparsely(self._system, strength) if strength > _SAMPLED else None
        if exact is not None and exact.is_complete:
            triangles = [exact]
        else:
            triangles = self._sampled + ([] if exact is None else [exact])
        is_final = strength > _SAMPLED and (exact is None or exact.is_complete)
        if not triangles:
            return current._replace(is_final=is_final)
        solve = partial(_solve_all, triangles, np.flatnonzero(~(self._system.diagonal > 0)))
        entries = sum(triangle.entries for triangle in triangles)
        return Preconditioner(strength, solve, entries, is_final or strength == STRONGEST)

    @cached_property
    def _cost_to_form(self) -> int:
        return self._system.cost_to_form()

    def _cost_of_exact(self, strength: int) -> int:
        return self._cost_to_form + min(
            2 * _step_budget(self._system, strength), self._size**3 // 2
        )

    def worth_building(
        self, current: Preconditioner, columns: int, steps: int, steps_to_go: float
    ) -> int | None:
        """The strength to go on with, after so many steps and with so many more forecast."""
        if current.is_final:
            return None
        system, passes = self._system, -(-columns // _COLUMNS_PER_PASS)
        product = _COST_OF_ANY_STEP + passes * system.entries
        step = product + passes * (2 * current.entries + 20 * self._size)
        # A forecast is trusted only so far, and less once an elimination has fallen short.
        steps_to_go = min(steps_to_go, 3 * steps if current.strength else 30 * steps + 5)
        exact = max(current.strength + 1, _FIRST_EXACT)
        if not system.can_sample:
            return exact if steps_to_go * step > self._cost_of_exact(exact) else None
        if current.strength > 0:
            saved = (steps_to_go - _MOST_USUAL_STEPS) * step
            return exact if saved > self._cost_of_exact(exact) else None
        sampling = 15 * system.entries + 600 * self._size
        if steps_to_go * step <= min(sampling + _USUAL_STEPS * step, self._cost_of_exact(exact)):
            return None
        may_end = (
            system.entries >= _ENTRIES_PER_LEVEL * self._size
            or self._size** 3 // 2 <= _step_budget(system, exact)
        )
        is_cheaper = self._cost_of_exact(exact) < sampling + self._calls * _USUAL_STEPS * product
        return exact if may_end and is_cheaper else _SAMPLED

    @staticmethod
    def last_resort(current: Preconditioner) -> int | None:
        """The strength to try when the steps have run out. Sampling trades steps for set-up."""
        return _FIRST_EXACT if current.strength == _SAMPLED else None
