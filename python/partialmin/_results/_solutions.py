"""What the least-squares solvers of both backends return.

These calls are timed in microseconds, so the extension fills the slots itself.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from .._base._exchange import Intercepts, RowSums, Tally, exchanged
from .._base._public import public
from .._base._types import Array
from ._records import SolverRecord
from ._status import Status
from ._storage import Fields


def _as_array(values: Array | bytes) -> Array:
    return np.frombuffer(values) if isinstance(values, bytes) else values


@dataclass(frozen=True, eq=False, repr=False)
class _Solution(SolverRecord):
    __slots__ = ("_dual", "_multipliers", "iterations", "kkt", "status", "x")

    _value_name: ClassVar[str]

    x: Array
    _dual: Array | bytes  # These are seldom read, and bytes are cheaper to make.
    _multipliers: Array | bytes

    _migrations = (lambda fields: fields.update(multipliers=np.zeros(0)),)

    def __post_init__(self) -> None:
        """`x` stays writable, as SciPy's is, and may be the caller's `out`."""

    @property
    def dual(self) -> Array:
        """The gradient of the objective, with the slope of `l1` that makes `x` optimal.

        It is >= 0 at a lower bound, <= 0 at an upper bound and 0 between them. With constraints
        that holds for ``dual - constraints.A.T @ multipliers``, and with a total up to a constant.
        """
        return _as_array(self._dual)

    @property
    def multipliers(self) -> Array:
        """One per row of `constraints`: >= 0 at its lower limit, <= 0 at its upper one, else 0.

        Each is the rate at which the objective rises with the row's limit. If no point is feasible,
        those that are not 0 mark rows which conflict.
        """
        return _as_array(self._multipliers)

    def __repr__(self) -> str:
        return self._describe("x", self._value_name, "status", "iterations", "kkt")

    def _store(self) -> Fields:
        value = getattr(self, self._value_name)
        stop = {"status": int(self.status), "iterations": self.iterations, "kkt": self.kkt}
        return {
            "x": self.x,
            "value": value,
            "dual": self.dual,
            "multipliers": self.multipliers,
            **stop,
        }

    def _restore(self, fields: Fields) -> None:
        fields |= {self._value_name: fields["value"], "_dual": fields["dual"]}
        fields["_multipliers"] = fields.get("multipliers", b"")
        fields["status"] = Status(fields["status"])
        super()._restore(fields)

    @classmethod
    def _from_stored(cls, fields: Fields) -> Self:
        solution = cls.__new__(cls)
        solution._restore(fields)
        return solution


@public
@dataclass(frozen=True, eq=False, repr=False)
class NNLSResult(_Solution):
    """What `nnls` returns. It unpacks and indexes as ``(x, rnorm)``.

    Attributes
    ----------
    x : (k,) array
    rnorm : float
        The weighted norm of ``A @ x - b``, without the penalties.
    status : Status
    iterations : int
        How many times a variable or a row that was being held was moved.
    kkt : float
        The steepest feasible slope or the worst miss of a row, relative to the terms that make it
        up. It does not depend on units, and is of the order of 1e-16 at an optimum.
    """

    __slots__ = ("rnorm",)

    _value_name = "rnorm"

    rnorm: float

    def __iter__(self) -> Iterator[Any]:
        return iter((self.x, self.rnorm))

    def __getitem__(self, index: int | slice) -> Any:
        return (self.x, self.rnorm)[index]

    def __len__(self) -> int:
        return 2


@public
@dataclass(frozen=True, eq=False, repr=False)
class GramResult(_Solution):
    """What `nnls_gram` returns: the fields of `NNLSResult`, with `objective` for `rnorm`.

    Attributes
    ----------
    objective : float
        x'Hx / 2 - c'x, plus the penalties.
    """

    __slots__ = ("objective",)

    _value_name = "objective"

    objective: float


@exchanged
class NoisySolution:
    slopes: NNLSResult
    unidentified: Array  # A flag for each column.


@exchanged
class GroupedSolution:
    slopes: NNLSResult
    unidentified: Array
    intercepts: Intercepts
    n_rows: int
    n_singletons: int | None = None  # None if not known.
    sides: Array | None = (
        None  # As `bound_sides` gives them, where rows keep the dual from telling.
    )


@exchanged
class SummedSolution:
    fit: GroupedSolution
    # Of [Z p]. It may have one row of shifts for all. Its squares are NaN if it was not formed.
    sums: RowSums


@exchanged
class StreamSolution:
    fit: GroupedSolution
    is_accurate: bool


@exchanged
class Tick:
    """An update of a stream that took its row, but has something to report."""

    coef: Array  # It holds no answer if that has overflowed.
    has_overflowed: bool
    status: Status
    multipliers: Array  # They may be empty, unless no point is feasible.
    is_accurate: bool


@exchanged
class Replay:
    coefs: Array
    overflowed: Tally  # Their coefficients are NaN.
    inaccurate: Tally
    unconverged: Tally
    status: Status  # That of the first which did not converge, like the multipliers.
    multipliers: Array
