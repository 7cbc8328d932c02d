"""The levels that a fit has seen, and where new labels fall among them."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from ..._base._types import Array
from ..._groups._derived import intersect
from ..._groups._groups import Groups, as_groups
from ..._groups._shortcuts import take_labels
from ..._inputs._label_matching import check_same_kind, check_same_zoning, positions_in
from ._table import Column


class Levels(NamedTuple):
    name: str
    labels: Array
    is_zoned: bool | None

    @classmethod
    def of(cls, name: str, groups: Groups) -> Self:
        """One null turns a column of integers into floats, which must not change their names."""
        labels = groups.labels
        if labels.dtype.kind == "f" and (labels % 1 == 0).all() and (abs(labels) < 2**53).all():
            labels = labels.astype(np.int64)
        return cls(name, labels, groups._is_zoned)

    def find(self, column: Column, rows: Array) -> Array:
        """The level of each of those rows, or -1."""
        new = as_groups(take_labels(column.native, rows), self.name)
        if len(rows) > 0:
            check_same_kind(self.labels[0], new.labels[0], self.name, "the fit")
            check_same_zoning(self.is_zoned, new._is_zoned, self.name, "the fit")
        return positions_in(self.labels, new.labels).take(new.codes)

    def as_index(self) -> Any:
        index = pd.Index(self.labels, name=self.name, tupleize_cols=False)
        is_utc = self.is_zoned and isinstance(index, pd.DatetimeIndex) and index.tz is None
        return index.tz_localize("UTC") if is_utc else index


class Combinations(NamedTuple):
    """The levels of an effect such as ``a^b``."""

    keys: tuple[Levels, ...]
    codes: Array | None  # A row per key and a column per level. None if there is one key.

    @classmethod
    def of(cls, names: Sequence[str], keys: Sequence[Groups], joint: Groups) -> Self:
        codes = [key.codes[joint._handle.first_rows] for key in keys[: len(keys) * (len(keys) > 1)]]
        return cls(tuple(map(Levels.of, names, keys)), np.array(codes) if codes else None)

    @property
    def size(self) -> int:
        return len(self.keys[0].labels) if self.codes is None else self.codes.shape[1]

    def find(self, columns: Sequence[Column], rows: Array) -> Array:
        found = [key.find(column, rows) for key, column in zip(self.keys, columns, strict=True)]
        if self.codes is None:
            return found[0]
        joint = intersect([as_groups(codes) for codes in np.hstack([self.codes, found])])
        levels = np.full(joint.n_groups, -1)
        levels[joint.codes[: self.size]] = np.arange(self.size)
        return levels.take(joint.codes[self.size :])

    def as_index(self) -> Any:
        indexes = [key.as_index() for key in self.keys]
        if self.codes is None:
            return indexes[0]
        return pd.MultiIndex(indexes, list(self.codes), names=[key.name for key in self.keys])
