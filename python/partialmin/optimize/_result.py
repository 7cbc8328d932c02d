"""The result of a descent."""

from dataclasses import dataclass

from .._base._public import public
from .._base._types import Array
from .._results._records import SolverRecord
from .._results._status import describe_stop


@public
@dataclass(frozen=True, eq=False, repr=False)
class DescentResult(SolverRecord):
    """What `gradient_descent` and `coordinate_descent` return. It also answers to SciPy's names.

    Attributes
    ----------
    x : array
        The last point if the run converged, and otherwise the best.
    fun : float
    jac : array
        The objective and its gradient at `x`.
    history : array
        The objective at the start and after each iteration.
    """

    x: Array
    fun: float
    jac: Array
    history: Array

    @property
    def objective(self) -> float:
        """The same as `fun`."""
        return self.fun

    @property
    def success(self) -> bool:
        """The same as `converged`."""
        return self.converged

    @property
    def nit(self) -> int:
        """The same as `iterations`."""
        return self.iterations

    @property
    def message(self) -> str:
        """How the run ended, in words."""
        return describe_stop(self)

    def __repr__(self) -> str:
        return self._describe("x", "fun", "status", "iterations")
