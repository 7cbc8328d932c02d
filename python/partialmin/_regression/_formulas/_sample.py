"""The rows that a fit keeps, and why it drops the others."""

from collections.abc import Sequence

import numpy as np

from ..._base._types import Array
from ..._groups._derived import intersect, take_rows_and_their_labels
from ..._groups._groups import Groups, as_groups
from ..._groups._shortcuts import take_labels
from ._evaluation import Values
from ._table import Column


class Sample:
    def __init__(self, n_rows: int, may_be_empty: bool = False) -> None:
        if n_rows == 0 and not may_be_empty:
            raise ValueError("data has no rows")
        self.size, self._may_be_empty = n_rows, may_be_empty
        self.rows: Array | None = None  # Their positions in the data. None stands for all.
        self.dropped: dict[str, Array] = {}  # By a reason that can follow "3 rows".
        self._groups: dict[tuple[Column, ...], Groups] = {}

    @property
    def kept_rows(self) -> Array:
        return np.arange(self.size) if self.rows is None else self.rows

    def positions(self, among_kept: Array) -> Array:
        return among_kept if self.rows is None else self.rows[among_kept]

    def take(self, values: Array) -> Array:
        return values if self.rows is None else values.take(self.rows)

    def record(self, reason: str, among_kept: Array) -> None:
        earlier = self.dropped.get(reason, np.zeros(0, np.intp))
        self.dropped[reason] = np.sort(np.append(earlier, self.positions(among_kept)))

    def drop(self, reason: str, among_kept: Array) -> None:
        if len(among_kept) == 0:
            return
        self.record(reason, among_kept)
        stays = np.ones(self.size, bool)
        stays[among_kept] = False
        self.rows = self.positions(np.flatnonzero(stays))
        self.size = len(self.rows)
        if self.size == 0 and not self._may_be_empty:
            counts = "; ".join(f"{len(rows)} {why}" for why, rows in self.dropped.items())
            raise ValueError(f"no rows are left, since all were dropped: {counts}")
        self._groups = {
            key: take_rows_and_their_labels(of, stays) for key, of in self._groups.items()
        }

    def drop_missing(self, flags_by_name: dict[str, Array]) -> None:
        """Must come first."""
        names = [f"{name} ({np.count_nonzero(flags)})" for name, flags in flags_by_name.items()]
        listed = next(iter(flags_by_name)) if len(names) == 1 else ", ".join(names)
        if names:
            is_missing = np.any(list(flags_by_name.values()), axis=0)
            self.drop(f"with a missing value in {listed}", np.flatnonzero(is_missing))

    def groups(self, columns: Sequence[Column]) -> Groups:
        """One for each combination of labels in the rows that are kept."""
        if (key := tuple(columns)) not in self._groups:
            if len(key) > 1:
                self._groups[key] = intersect([self.groups([column]) for column in key])
            else:
                self._groups[key] = as_groups(self.labels(key[0]), str(key[0].name))
        return self._groups[key]

    def labels(self, column: Column) -> object:
        return column.native if self.rows is None else take_labels(column.native, self.rows)

    def forget_groups(self) -> None:
        self._groups = {}

    def numbers_of(self, values: Values) -> list[Array]:
        """Those of the kept rows, which must be finite."""
        if self.size == 0:  # A column of nulls alone may be of any type.
            return [np.zeros(0) for _ in values.parts]
        parts = [self.take(part) for part in values.numbers()]
        for part in parts:
            if not (is_finite := np.isfinite(part)).all():
                self.refuse(~is_finite, part, values.name, "be finite")
        return parts

    def refuse(self, is_bad: Array, kept: Array, name: str, rule: str) -> None:
        if is_bad.any():
            first = np.argmax(is_bad, keepdims=True)
            raise ValueError(
                f"{name} must {rule}, but is {kept[first][0]} in row {self.positions(first)[0]} "
                f"({np.count_nonzero(is_bad)} such in all); leave such rows out, or change it"
            )
