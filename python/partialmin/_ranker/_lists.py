"""A ranker's data, and the passes over it."""

from typing import Protocol

import numpy as np

from .._base._backend import compiled
from .._base._types import Array, ArrayLike, RankerSums
from .._groups._groups import as_groups, handle_for, list_order
from .._inputs import _frames
from .._inputs._arrays import as_optional_vector, as_vector, check_finite, check_weights
from .._inputs._columns import Names, column_peaks, read_features
from .._lists._listwise import check_labels
from ..reference import _ranker as reference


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

    def compare(self, direction: Array) -> tuple[bool, bool]:
        """Under these coefficients: whether all positives lead their lists, and any item trails."""


class Lists:
    """Checked rows in list order."""

    def __init__(
        self, X: ArrayLike, y: ArrayLike, groups: ArrayLike, exposure: ArrayLike, weights: ArrayLike
    ) -> None:
        _frames.check_indexes(X=X, y=y, groups=groups, exposure=exposure)
        self.x, self.names = read_features(X, "X")
        self.n_rows, self.width = self.x.shape
        if self.width == 0:
            raise ValueError(f"X must have at least one column, got shape {self.x.shape}")
        groups = as_groups(groups)
        handle_for(groups, self.n_rows, "X")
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
        handle = self.groups._handle
        sums = compiled().ranker_sums(
            self.x, self.y, handle, self.exposure, self.weights, coef, scales, every
        )
        if sums is not None or every > 1:
            return sums and RankerSums(*sums)
        lists = (self.groups.codes, self.exposure, self.all_weights())
        return reference.ranker_sums(self.x, self.y, *lists, coef, scales)

    def peaks(self) -> Array:
        peaks = column_peaks(self.x)
        if not np.isfinite(peaks).all():
            check_finite(self._as_given, "X", self.names)
        return peaks

    def compare(self, direction: Array) -> tuple[bool, bool]:
        codes, used = self.groups.codes, np.flatnonzero(direction)
        anchors = reference.find_anchors(self.y, codes, self.n_lists)
        matters = ((self.y[anchors] > 0) & (self.all_weights() > 0))[codes]
        if self.exposure is not None:
            matters &= self.exposure > 0
        any_trails, height = False, 1 + 2**17 // max(len(used), 1)
        for first in range(0, self.n_rows, height):
            rows = first + np.flatnonzero(matters[first : first + height])
            gaps = (
                self.x[np.ix_(rows, used)].astype(float)
                - self.x[np.ix_(anchors[codes[rows]], used)]
            )
            # Each item is judged by its own terms, so that an outlier cannot excuse the others.
            leads, slack = gaps @ direction[used], 1e-7 * (np.abs(gaps) @ np.abs(direction[used]))
            trails = leads < -slack
            if (leads > slack).any() or (trails & (self.y[rows] > 0)).any():
                return False, any_trails
            any_trails |= bool(trails.any())
        return True, any_trails
