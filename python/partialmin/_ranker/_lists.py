"""A ranker's data, and the passes over it."""

import copy
from collections.abc import Callable
from typing import Literal, Protocol, Self, TypeAlias, TypeVar

import numpy as np

from .._base._backend import Declined
from .._base._exchange import RankerSlope, RankerSums
from .._base._scalars import check_choice
from .._base._types import EPSILON, Array, ArrayLike, Names
from .._groups._groups import as_groups, check_covers, list_order
from .._groups._per_group import read_per_group
from .._inputs._arrays import as_optional_vector, as_vector, check_weights
from .._inputs._columns import column_epsilons, read_features
from .._inputs._indexes import check_indexes
from .._inputs._relevance import check_labels
from .._linalg._ranges import finite_peaks
from ..reference._door import engine

WeightType: TypeAlias = Literal["sampling", "frequency"]

_T = TypeVar("_T")
Task: TypeAlias = Callable[["Lists"], _T]


def column_roundings(X: ArrayLike, width: int) -> Array:
    """The share of each column's values that is noise. In float64, a few operations' worth."""
    roundings: Array = np.maximum(column_epsilons(X, width), 4 * EPSILON)
    return roundings


class Data(Protocol):
    """What Newton's method needs of lists, wherever they are held."""

    names: Names
    n_rows: int
    n_lists: int
    width: int
    roundings: Array

    def sums(self, coef: Array, scales: Array | None, every: int) -> RankerSums | None:
        """Over about one list in `every`. None if such a sample would save no time."""

    def peaks(self) -> Array:
        """Each column's largest magnitude. Raises if it is not finite."""

    def gather(self, task: Task[_T]) -> list[_T]:
        """The task's answer on each part of the lists."""


class Lists:
    """Checked rows in list order."""

    def __init__(
        self,
        X: ArrayLike,
        y: ArrayLike,
        groups: ArrayLike,
        exposure: ArrayLike,
        weights: ArrayLike,
        weight_type: WeightType = "sampling",
    ) -> None:
        check_choice(weight_type, "weight_type", ("sampling", "frequency"))
        self._weights_are_counts = weight_type == "frequency"
        check_indexes(X=X, y=y, groups=groups, exposure=exposure)
        self.x, self.names = read_features(X, "X")
        self.n_rows, self.width = self.x.shape
        if self.width == 0:
            raise ValueError(f"X must have at least one column, got shape {self.x.shape}")
        self.roundings = column_roundings(X, self.width)
        groups = as_groups(groups)
        check_covers(groups, self.n_rows, "X")
        self.n_lists = groups.n_groups
        self.y = as_vector(y, "y", self.n_rows, "row of X")
        self.exposure = as_optional_vector(exposure, "exposure", self.n_rows, "row of X")
        self.weights = read_per_group(weights, "list_weights", groups, "list")
        check_labels(self.y, self.exposure, "y")
        check_weights(self.weights, "list_weights")

        self._as_given = self.x
        order, self.groups = list_order(groups)
        if order is not None:
            self.x, self.y = self.x[order], self.y[order]
            self.exposure = None if self.exposure is None else self.exposure[order]

    def all_weights(self) -> Array:
        return np.ones(self.n_lists) if self.weights is None else self.weights.astype(float)

    def sums(self, coef: Array, scales: Array | None, every: int) -> RankerSums | None:
        sums = engine().ranker_sums(
            self.x,
            self.y,
            self.groups._partition(),
            self.exposure,
            self.weights,
            coef,
            scales,
            every,
            self._weights_are_counts,
        )
        return None if isinstance(sums, Declined) else sums

    def slope(self, coef: Array) -> RankerSlope:
        slope = engine().ranker_slope(
            self.x, self.y, self.groups._partition(), self.exposure, self.weights, coef
        )
        assert not isinstance(slope, Declined)
        return slope

    def peaks(self) -> Array:
        return finite_peaks(self._as_given, "X", self.names)

    def gather(self, task: Task[_T]) -> list[_T]:
        return [task(self)]

    def with_exposure(self, exposure: Array) -> Self:
        """`exposure` is in list order."""
        other = copy.copy(self)
        other.exposure = exposure
        return other
