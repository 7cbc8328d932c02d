"""Step sizes. A schedule holds no state, so one may serve any number of runs."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from .._base._public import public
from .._base._scalars import as_number


@public
@dataclass(frozen=True)
class Schedule(ABC):
    """The base of the schedules. `a0` is the first step size."""

    a0: float

    undoes_losses: ClassVar[bool] = False
    """Whether a pass that raised the objective is taken back."""

    def __post_init__(self) -> None:
        if not as_number(self.a0, "a0") > 0:
            raise ValueError(f"a0 must be positive, got {self.a0}")

    @abstractmethod
    def rate(self, t: int, previous: float, gained: bool) -> float:
        """The step size after `t` passes, given the last one and whether it did any good."""


@public
@dataclass(frozen=True)
class Constant(Schedule):
    """Always `a0`."""

    def rate(self, t: int, previous: float, gained: bool) -> float:
        return self.a0


@dataclass(frozen=True)
class _Decay(Schedule):
    k: float

    def __post_init__(self) -> None:
        super().__post_init__()
        as_number(self.k, "k", least=0)


@public
@dataclass(frozen=True)
class ExponentialDecay(_Decay):
    """``a0 * exp(-k t)`` after `t` passes over the data."""

    def rate(self, t: int, previous: float, gained: bool) -> float:
        return self.a0 * math.exp(-self.k * t)


@public
@dataclass(frozen=True)
class InverseDecay(_Decay):
    """``a0 / (1 + k t)`` after `t` passes over the data."""

    def rate(self, t: int, previous: float, gained: bool) -> float:
        return self.a0 / (1 + self.k * t)


@public
@dataclass(frozen=True)
class BoldDriver(Schedule):
    """Multiplies the step by `grow` after a gain. Undoes a loss, and multiplies by `shrink`."""

    grow: float = 1.05
    shrink: float = 0.5

    undoes_losses: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        as_number(self.grow, "grow", least=1)
        if not 0 < as_number(self.shrink, "shrink") < 1:
            raise ValueError(f"shrink must lie strictly between 0 and 1, got {self.shrink}")

    def rate(self, t: int, previous: float, gained: bool) -> float:
        return previous * (self.grow if gained else self.shrink)


def check_schedule(schedule: object) -> None:
    if not isinstance(schedule, Schedule):
        raise TypeError(f"schedule must be one such as optimize.Constant(0.1), got {schedule!r}")
