"""Results that are not timed in microseconds, as frozen dataclasses."""

import dataclasses
from typing import Any

import numpy as np

from . import _storage
from ._status import Status


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Record:
    """Its arrays are read-only, and it pickles as a versioned dict of its fields."""

    def __post_init__(self) -> None:
        for value in vars(self).values():
            if isinstance(value, np.ndarray):
                value.setflags(write=False)

    def _describe(self, *names: str) -> str:
        with np.printoptions(precision=6, threshold=40):
            values = ((name, getattr(self, name)) for name in names)
            fields = [
                f"{name}={value if isinstance(value, Status) else repr(value)}"
                for name, value in values
            ]
        return f"{type(self).__name__}({', '.join(fields)})"

    def __getstate__(self) -> dict[str, Any]:
        return _storage.pack(**vars(self))

    def __setstate__(self, state: dict[str, Any]) -> None:
        names = [field.name for field in dataclasses.fields(self)]
        vars(self).update(zip(names, _storage.unpack(state, type(self), *names), strict=True))
        self.__post_init__()


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class SolverRecord(Record):
    """How a solver stopped. `kkt` is an optimality residual that does not depend on units."""

    status: Status
    iterations: int
    kkt: float

    @property
    def converged(self) -> bool:
        """Whether the status is ``Status.OPTIMAL``."""
        return self.status == Status.OPTIMAL
