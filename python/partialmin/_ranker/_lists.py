"""A ranker's data, and the passes over it."""

from typing import NamedTuple, Protocol

import numpy as np

from .._base._backend import Declined
from .._base._exchange import RankerSums
from .._base._types import Array, ArrayLike, Names
from .._groups._groups import as_groups, check_covers, list_order
from .._inputs._arrays import as_optional_vector, as_vector, check_weights
from .._inputs._columns import read_features
from .._inputs._indexes import check_indexes
from .._inputs._relevance import check_labels, origin_rows
from .._linalg._ranges import finite_peaks
from ..reference._door import engine


class Comparison(NamedTuple):
    positives_lead: bool  # Whether no item of a list lies above any of its positives.
    any_trails: bool


class Data(Protocol):
    """What Newton's method needs of lists, wherever they are held."""

    names: Names
    n_rows: int
    n_lists: int
    width: int

    def sums(self, coef: Array, scales: Array | None, every: int) -> RankerSums | None:
        """Over about one list in `every`. None if such a sample would save no time."""

    def peaks(self) -> Array:
        """Each column's largest magnitude. Raises if it is not finite."""

    def compare(self, direction: Array) -> Comparison:
        """How the items fare under these coefficients."""


class Lists:
    """Checked rows in list order."""

    def __init__(
        self, X: ArrayLike, y: ArrayLike, groups: ArrayLike, exposure: ArrayLike, weights: ArrayLike
    ) -> None:
        check_indexes(X=X, y=y, groups=groups, exposure=exposure)
        self.x, self.names = read_features(X, "X")
        self.n_rows, self.width = self.x.shape
        if self.width == 0:
            raise ValueError(f"X must have at least one column, got shape {self.x.shape}")
        groups = as_groups(groups)
        check_covers(groups, self.n_rows, "X")
        self.n_lists = groups.n_groups
        self.y = as_vector(y, "y", self.n_rows, "row of X")
        self.exposure = as_optional_vector(exposure, "exposure", self.n_rows, "row of X")
        self.weights = as_optional_vector(weights, "list_weights", self.n_lists, "list")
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
        )
        return None if isinstance(sums, Declined) else sums

    def peaks(self) -> Array:
        return finite_peaks(self._as_given, "X", self.names)

    def compare(self, direction: Array) -> Comparison:
        codes, used = self.groups.codes, np.flatnonzero(direction)
        origins = origin_rows(self.y, codes, self.n_lists)
        matters = ((self.y[origins] > 0) & (self.all_weights() > 0))[codes]
        if self.exposure is not None:
            matters &= self.exposure > 0
        any_trails, height = False, 1 + 2**17 // max(len(used), 1)
        for first in range(0, self.n_rows, height):
            rows = first + np.flatnonzero(matters[first : first + height])
            gaps = (
                self.x[np.ix_(rows, used)].astype(float)
                - self.x[np.ix_(origins[codes[rows]], used)]
            )
            # Each item is judged by its own terms, so that an outlier cannot excuse the others.
            leads, slack = gaps @ direction[used], 1e-7 * (np.abs(gaps) @ np.abs(direction[used]))
            trails = leads < -slack
            if (leads > slack).any() or (trails & (self.y[rows] > 0)).any():
                return Comparison(False, any_trails)
            any_trails |= bool(trails.any())
        return Comparison(True, any_trails)
