"""A ranker's data, and the passes over it."""

import copy
from collections.abc import Callable
from functools import cached_property
from typing import Literal, Protocol, Self, TypeAlias, TypeVar

import numpy as np

from .._base._backend import Declined
from .._base._exchange import RankerSlope, RankerSums
from .._base._scalars import check_choice
from .._base._types import EPSILON, Array, ArrayLike, Names
from .._groups._groups import Groups, as_groups, check_covers
from .._groups._per_group import read_per_group
from .._inputs._arrays import as_optional_vector, as_vector, check_weights, is_sparse
from .._inputs._columns import column_epsilons, read_features, read_sparse
from .._inputs._indexes import check_indexes
from .._inputs._relevance import check_labels
from .._linalg._ranges import finite_peaks
from .._lists._likelihoods import (
    Likelihood,
    Loss,
    Ties,
    check_likelihood,
    check_tied_labels,
    is_listwise,
)
from ..reference._door import engine
from ._ranked_sums import ranked_slope, ranked_sums

WeightType: TypeAlias = Literal["sampling", "frequency"]

_T = TypeVar("_T")
Task: TypeAlias = Callable[["Lists"], _T]

_LEAST_ROUNDING = 4 * EPSILON  # A few operations' worth.


def column_roundings(X: ArrayLike, width: int) -> Array:
    """The share of each column's values that is noise."""
    roundings: Array = np.maximum(column_epsilons(X, width), _LEAST_ROUNDING)
    return roundings


def _stable_order(codes: Array) -> Array:
    """Several times as fast as a stable argsort."""
    bits = len(codes).bit_length()
    keys: Array = np.left_shift(codes, bits, dtype=np.int64)
    keys |= np.arange(len(codes))
    keys.sort()
    keys &= (1 << bits) - 1
    return keys


def _take_rows(x: Array, rows: Array) -> Array:
    """`take` is the faster, but would first copy an array that is not contiguous."""
    if is_sparse(x):
        return x[rows]
    if x.flags.c_contiguous:
        return x.take(rows, axis=0)
    taken: Array = x.T.take(rows, axis=1).T if x.flags.f_contiguous else x[rows]
    return taken


class Data(Protocol):
    """What Newton's method needs of lists, wherever they are held."""

    names: Names
    n_rows: int
    n_lists: int
    width: int
    roundings: Array
    loss: Loss
    ties: Ties
    is_listwise: bool  # Whether the likelihood is that of `listwise_loss`.

    def sums(self, coef: Array, scales: Array | None, every: int) -> RankerSums | None:
        """Over about one list in `every`. None if such a sample would save no time."""

    def peaks(self) -> Array:
        """Each column's largest magnitude. Raises if it is not finite."""

    def gather(self, task: Task[_T]) -> list[_T]:
        """The task's answer on each part of the lists."""


class Lists:
    """Checked rows, with those of each list side by side, and the lists numbered in that order."""

    def __init__(
        self,
        X: ArrayLike,
        y: ArrayLike,
        groups: ArrayLike,
        exposure: ArrayLike,
        weights: ArrayLike,
        weight_type: WeightType = "sampling",
        loss: Loss = "softmax",
        ties: Ties = "breslow",
    ) -> None:
        self.loss, self.ties = loss, ties
        check_choice(weight_type, "weight_type", ("sampling", "frequency"))
        self.weights_are_counts = weight_type == "frequency"
        check_indexes(X=X, y=y, groups=groups, exposure=exposure)
        self.x: Array
        self.names: Names
        self.x, self.names = (read_sparse(X, "X"), None) if is_sparse(X) else read_features(X, "X")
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
        check_likelihood(loss, ties)
        check_tied_labels(self.y, loss, ties, "y")
        self.is_listwise = is_listwise(loss, ties)

        self._as_given, self.given_groups = self.x, groups
        self._order: Array | slice = slice(None)
        self.groups = self._bring_together(groups)

    def _bring_together(self, groups: Groups) -> Groups:
        codes, sizes = groups.codes, groups.sizes
        if not (codes[1:] < codes[:-1]).any():
            return groups
        # Text ids often come in runs whose labels are not sorted. Then no row need move.
        if np.count_nonzero(codes[1:] != codes[:-1]) + 1 == np.count_nonzero(sizes):
            by_first_row = np.argsort(groups._handle.first_rows)
            self.weights = None if self.weights is None else self.weights[by_first_row]
            return Groups.from_sizes(sizes[by_first_row])
        self._order = order = _stable_order(codes)
        self.x, self.y = _take_rows(self.x, order), self.y.take(order)
        self.exposure = None if self.exposure is None else self.exposure.take(order)
        return Groups.from_sizes(sizes)

    def in_list_order(self, per_row: Array) -> Array:
        """`per_row` is in the order in which the rows were given."""
        return per_row[self._order]

    def all_weights(self) -> Array:
        return np.ones(self.n_lists) if self.weights is None else self.weights.astype(float)

    @cached_property
    def likelihood(self) -> Likelihood:
        return Likelihood(
            self.y, self.groups, loss=self.loss, ties=self.ties, exposure=self.exposure,
            list_weights=self.weights,
        )  # fmt: skip

    @cached_property
    def n_choices(self) -> float:
        """The weighted number of positives."""
        return float(self.all_weights()[self.groups.codes[self.y > 0]].sum())

    def sums(self, coef: Array, scales: Array | None, every: int) -> RankerSums | None:
        if not self.is_listwise:
            return ranked_sums(self, coef, scales, every)
        sums = engine().ranker_sums(
            self.x,
            self.y,
            self.groups._partition(),
            self.exposure,
            self.weights,
            coef,
            scales,
            every,
            self.weights_are_counts,
        )
        return None if isinstance(sums, Declined) else sums

    def slope(self, coef: Array) -> RankerSlope:
        if not self.is_listwise:
            return ranked_slope(self, coef)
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
        vars(other).pop("likelihood", None)
        return other

    def with_marks(self, codes: Array, count: int) -> Self:
        """With a column more for each code from 1 to `count`. `codes` is in list order."""
        other = copy.copy(self)
        other.names, other.width = None, self.width + count
        other.x = other._as_given = np.zeros((self.n_rows, other.width), self.x.dtype)
        other.x[np.arange(self.n_rows), self.width - 1 + codes] = 1
        other.x[:, : self.width] = self.x  # This covers the marks of code 0.
        other.roundings = self.roundings_with_marks(count)
        return other

    def roundings_with_marks(self, count: int) -> Array:
        roundings: Array = np.r_[self.roundings, np.full(count, _LEAST_ROUNDING)]
        return roundings
