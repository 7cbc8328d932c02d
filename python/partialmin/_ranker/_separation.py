"""Directions along which the loss falls for ever.

With a_i the gap of one of the `Pairs`, they form the cone of all d with a_i.d <= 0, with equality
where a pair must tie, that no bound blocks. The sizes of exposures and weights play no part.
The projection of -sum(a_i) on that cone is 0 if and only if no item can be made to trail. Few gaps
decide a projection, so each pass over the data only collects those that the last try has violated.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from .._base._exchange import RankerSums
from .._base._types import Array
from . import _gaps
from ._gaps import Gaps
from ._lists import Data, Task

_T = TypeVar("_T")


class Separation(NamedTuple):
    """A direction that rules out every item that any direction does."""

    direction: Array
    units: Array  # These multiply the columns, and bring their typical gaps near 1.

    def clearance(self, data: Data, coef: Array) -> float:
        return max(data.gather(partial(_gaps.clearance, **self._asdict(), coef=coef)))


@dataclass
class Remainder:
    """The `Data` that is left once a separation has ruled its items out."""

    _whole: Data
    _separation: Separation

    def __post_init__(self) -> None:
        whole = self._whole
        self.names, self.width, self.roundings = whole.names, whole.width, whole.roundings
        self.n_rows, self.n_lists, self.is_listwise = whole.n_rows, whole.n_lists, whole.is_listwise
        self.loss, self.ties = whole.loss, whole.ties

    def sums(self, coef: Array, scales: Array | None, every: int) -> RankerSums | None:
        if every > 1:
            return None
        parts = self.gather(
            partial(_gaps.sums_in_the_limit, **self._separation._asdict(), coef=coef, scales=scales)
        )
        fields: dict[str, Any] = {name: sum(part[name] for part in parts) for name in parts[0]}
        return RankerSums(**fields)

    def peaks(self) -> Array:
        return self._whole.peaks()

    def gather(self, task: Task[_T]) -> list[_T]:
        return self._whole.gather(task)


def find_separation(
    data: Data, units: Array, may_fall: Array, may_rise: Array
) -> Separation | None:
    """`units` keep the columns in range. The flags say which way each coefficient may go."""
    if not (may_fall | may_rise).any():
        return None
    # Geometric means, which an outlier hardly moves.
    exponents, counts = np.sum(data.gather(partial(_gaps.log_sizes, units=units)), axis=0)
    units = units * np.exp2(-np.round(exponents / np.maximum(counts, 1)))
    walls = np.vstack([-np.eye(data.width)[~may_fall], np.eye(data.width)[~may_rise]])
    cone = _Cone(data, units, Gaps(walls, np.zeros_like(walls)))

    found, trial, most = None, np.zeros(data.width), -1
    # Each round adds a dimension to the span of the directions, or is the last.
    for _ in range(data.width + 2):
        totals, trailing = zip(
            *data.gather(partial(_gaps.sum_ties, units=units, direction=trial)), strict=True
        )
        if sum(trailing) <= most:
            break
        most = sum(trailing)
        found = Separation(trial, units) if most else None
        if (more := cone.project(-np.sum(totals, axis=0))) is None:
            break
        trial = trial + more
    return found


class _Cone:
    """Remembers the gaps that have been violated."""

    def __init__(self, data: Data, units: Array, known: Gaps) -> None:
        self._data, self._units, self._known = data, units, known
        self._least_entry = np.clip(4 * data.roundings.max(), 1e-11, 1e-5)

    def project(self, target: Array) -> Array | None:
        """The projection, with 1 for its largest entry. None if it is 0."""
        count, last = 256 + 8 * len(target), None
        while (direction := self._project_on_known(target)) is not None:
            task = partial(_gaps.objections, units=self._units, direction=direction, count=count)
            objections = _gaps.join(*self._data.gather(task))
            # An objection that changes nothing lay within rounding of its slack.
            if len(objections.values) == 0 or np.array_equal(direction, last or []):
                return direction
            self._known = _gaps.join(self._known, objections.worst(direction, count))
            last = direction.tolist()
        return None

    def _project_on_known(self, target: Array) -> Array | None:
        """Lawson and Hanson's method on the multipliers of the gaps.

        `nnls` cannot serve, since it has no slack: it would close a cone of ties with huge
        multipliers on their rounding errors.
        """
        from scipy.linalg import qr_delete, qr_insert, solve_triangular

        known, width = self._known, len(target)
        q: Array = np.eye(width)
        r: Array = np.zeros((width, 0))
        multipliers: Array = np.zeros(0)
        for _ in range(300 + 30 * width):
            free = q[:, len(multipliers) :]
            direction: Array = free @ (target @ free)
            if not (peak := np.abs(direction).max()) > 1e-13 * np.abs(target).max():
                break
            direction = np.where(np.abs(direction) > self._least_entry * peak, direction / peak, 0)
            excess = known.excess(direction)
            if not (excess > 0).any():
                return direction
            q, r = qr_insert(q, r, known.values[excess.argmax()], len(multipliers), "col")
            multipliers = np.r_[multipliers, 0]
            while count := len(multipliers):
                if not abs(r[count - 1, count - 1]) > 1e-15:
                    return None
                wanted = solve_triangular(r[:count], target @ q[:, :count], check_finite=False)
                if (wanted >= 0).all():
                    multipliers = wanted
                    break
                shares = np.where(wanted < 0, multipliers / (multipliers - wanted), np.inf)
                multipliers = np.maximum(multipliers + shares.min() * (wanted - multipliers), 0)
                multipliers = np.delete(multipliers, shares.argmin())
                q, r = qr_delete(q, r, shares.argmin(), which="col")
        return None
