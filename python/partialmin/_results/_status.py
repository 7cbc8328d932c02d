"""What all solver results share."""

import enum
import warnings
from typing import Any, ClassVar, Protocol

import numpy as np

from .._base._public import public
from .._base._types import Array, Solution
from . import _storage


@public
class Status(enum.IntEnum):
    """Why a solver stopped."""

    OPTIMAL = 0
    ITERATION_LIMIT = 1
    UNBOUNDED = 2
    INVALID_INPUT = 3
    DIVERGED = 4

    def __str__(self) -> str:
        return self.name

    def __format__(self, specification: str) -> str:
        return format(self.name, specification)


@public
class ConvergenceWarning(RuntimeWarning):
    """A solver returned a feasible point that is not an optimum."""


@public
class AccuracyWarning(RuntimeWarning):
    """An answer may have fewer correct digits than the data allows."""


_STATUSES = tuple(Status)


class SolverResult:
    """A read-only view of a solution. Wrapping one tuple is far cheaper than setting fields."""

    __slots__ = ("_solution",)

    _solution: Solution
    _stored: ClassVar[tuple[str, ...]] = ("x", "value", "dual", "status", "iterations", "kkt")

    @property
    def dual(self) -> Array:
        """The gradient of the halved objective.

        Without a total it is >= 0 at a lower bound, <= 0 at an upper bound and 0 between them.
        """
        dual = self._solution[2]
        return np.frombuffer(dual) if isinstance(dual, bytes) else dual

    @property
    def status(self) -> Status:
        return _STATUSES[self._solution[3]]

    @property
    def converged(self) -> bool:
        """Whether the status is ``Status.OPTIMAL``."""
        return self._solution[3] == 0

    @property
    def iterations(self) -> int:
        """How many times a variable that was being held was moved."""
        return self._solution[4]

    @property
    def kkt(self) -> float:
        """The steepest feasible slope, relative to the terms that make it up.

        It does not depend on units, and is of the order of 1e-16 at an optimum.
        """
        return self._solution[5]

    def _describe(self, *names: str) -> str:
        fields = [f"{name}={getattr(self, name)!r}" for name in names]
        fields += [f"status={self.status}", f"iterations={self.iterations}", f"kkt={self.kkt:.2g}"]
        return f"{type(self).__name__}({', '.join(fields)})"

    def _stored_fields(self) -> dict[str, Any]:
        return dict(zip(self._stored, self._solution, strict=True)) | {"dual": self.dual}

    def __getstate__(self) -> dict[str, Any]:
        return _storage.pack(**self._stored_fields())

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._solution = _storage.unpack(state, type(self), *self._stored)


class Stopped(Protocol):
    @property
    def status(self) -> Status: ...
    @property
    def iterations(self) -> int: ...
    @property
    def kkt(self) -> float: ...


def describe_stop(result: Stopped) -> str:
    return f"{result.status} after {result.iterations} iterations, KKT residual {result.kkt:.1e}"


def warn_not_converged(
    function: str, result: Stopped, if_unbounded: str = "the objective falls without limit"
) -> None:
    """Call this straight from the public function, so that the warning points at its caller."""
    if result.status is Status.UNBOUNDED:
        reason = f"{if_unbounded}; add bounds or l2"
    elif result.status is Status.DIVERGED:
        reason = f"it had diverged after {result.iterations} iterations; take smaller steps"
    else:
        reason = f"it reached its limit of {result.iterations} iterations (kkt {result.kkt:.2g})"
    message = f"{function} returned a feasible point that is not optimal: {reason}"
    warnings.warn(message, ConvergenceWarning, stacklevel=3)
