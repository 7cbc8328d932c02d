"""The one kind of result: a dataclass that cannot be changed, and that can be stored."""

import dataclasses
from typing import Any

import numpy as np

from .._base._exchange import fields_of
from ._status import Status
from ._storage import Fields, Stored


class Record(Stored):
    """Unless a subclass says otherwise, its arrays are read-only and it stores all its fields."""

    __slots__ = ()

    def __post_init__(self) -> None:
        for value in fields_of(self).values():
            if isinstance(value, np.ndarray):
                value.setflags(write=False)

    def _describe(self, *names: str) -> str:
        def show(name: str, value: Any) -> str:
            if isinstance(value, Status):
                return str(value)
            return f"{value:.2g}" if name == "kkt" else repr(value)

        with np.printoptions(precision=6, threshold=40):
            fields = [f"{name}={show(name, getattr(self, name))}" for name in names]
        return f"{type(self).__name__}({', '.join(fields)})"

    def _store(self) -> Fields:
        return fields_of(self)

    def _restore(self, fields: Fields) -> None:
        record: Any = self
        record.__init__(**{field.name: fields[field.name] for field in dataclasses.fields(record)})


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class SolverRecord(Record):
    """How a solver stopped. `kkt` is an optimality residual that does not depend on units."""

    __slots__ = ()

    status: Status
    iterations: int
    kkt: float

    @property
    def converged(self) -> bool:
        """Whether the status is ``Status.OPTIMAL``."""
        return self.status == Status.OPTIMAL
