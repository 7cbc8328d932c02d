"""The answers to many least-squares problems."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from .._base._public import public
from .._base._types import Array
from .._base._warnings import ConvergenceWarning, warn
from ._records import Record
from ._status import Status, describe_conflict
from ._storage import Fields


def _add_multipliers(fields: Fields) -> None:
    fields["multipliers"] = np.zeros((len(fields["x"]), 0))


@public
@dataclass(frozen=True, eq=False, repr=False)
class BatchResult(Record):
    """What `nnls_batch` returns: the fields of `NNLSResult`, after the axes of the problems.

    It unpacks as ``(x, rnorm)``. The entries of `status` compare equal to members of `Status`.
    Where problems are solved side by side, one of the `iterations` moves many variables.
    """

    __slots__ = ("dual", "iterations", "kkt", "multipliers", "rnorm", "status", "x")

    x: Array
    rnorm: Array
    dual: Array
    status: Array
    iterations: Array
    kkt: Array
    multipliers: Array

    _migrations = (_add_multipliers,)

    def __post_init__(self) -> None:
        """The arrays stay writable, as those of `NNLSResult` do."""

    @classmethod
    def _allocate(
        cls, shape: tuple[int, ...], size: int, n_constraints: int, x: Array | None = None
    ) -> Self:
        return cls(
            x=np.empty((*shape, size)) if x is None else x,
            rnorm=np.empty(shape),
            dual=np.empty((*shape, size)),
            status=np.empty(shape, np.uint8),
            iterations=np.empty(shape, np.int64),
            kkt=np.empty(shape),
            multipliers=np.empty((*shape, n_constraints)),
        )

    @property
    def converged(self) -> Array:
        converged: Array = self.status == Status.OPTIMAL
        return converged

    def __iter__(self) -> Iterator[Array]:
        return iter((self.x, self.rnorm))

    def __repr__(self) -> str:
        if not isinstance(self.status, np.ndarray):
            return f"<BatchResult: problems of shape {self.status.shape}, not yet computed>"
        return f"<BatchResult: {self.converged.sum()} of {self.status.size} problems solved>"


def warn_of_unsolved(result: BatchResult, problems: str = "problems") -> None:
    """One warning, if any problem has no optimum."""
    status = result.status
    if not (count := np.count_nonzero(status)):
        return
    first, name = _find_first(status != Status.OPTIMAL)
    message = (
        f"nnls_batch found no optimum for {count} of {status.size} {problems}; "
        f"the first is {name}, with {Status(status[first])}"
    )
    if (is_infeasible := status == Status.INFEASIBLE).any():
        first, name = _find_first(is_infeasible)
        conflict = "its bounds and any total contradict each other"
        if result.multipliers[first].any():
            conflict = describe_conflict(result.multipliers[first])
        message += f". In {name}, {conflict}"
    warn(message, ConvergenceWarning)


def _find_first(flags: Array) -> tuple[tuple[int, ...], str]:
    where = tuple(map(int, np.unravel_index(np.argmax(flags), np.shape(flags))))
    return where, f"problem {where[0] if len(where) == 1 else where}"
