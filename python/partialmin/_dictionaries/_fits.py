"""The results of dictionary learning."""

from dataclasses import dataclass

import numpy as np

from .._base._public import public
from .._base._types import Array, ArrayLike, Names
from .._inputs._arrays import as_floats
from .._inputs._columns import read_as_fitted
from .._results._records import Record, SolverRecord
from ._data import encode


@dataclass(frozen=True, eq=False, repr=False)
class _Dictionary(Record):
    basis: Array
    codes: Array
    rss: float
    feature_names: Names
    _centre: Array | None  # The mean as two rows, whose sum has more digits than one.

    def transform(self, A: ArrayLike) -> Array:
        """Return the codes of new rows. Named columns are matched by name."""
        a, order = read_as_fitted(A, "A", len(self.basis), self.feature_names)
        return encode(
            a, self.basis[order], None if self._centre is None else self._centre[:, order]
        )

    def inverse_transform(self, Z: ArrayLike) -> Array:
        """Return the rows that the codes `Z` stand for."""
        z, count = as_floats(Z, "Z", (2,)), self.basis.shape[1]
        if z.shape[1] != count:
            raise ValueError(f"Z must have shape (n, {count}), one column per atom, got {z.shape}")
        rows: Array = z @ self.basis.T
        if self._centre is not None:
            rows += self._centre[1]
            rows += self._centre[0]
        return rows

    def __repr__(self) -> str:
        (rows, atoms), features = self.codes.shape, len(self.basis)
        return f"<{type(self).__name__}: {rows} x {features} in {atoms} atoms, rss {self.rss:.6g}>"


@public
@dataclass(frozen=True, eq=False, repr=False)
class PCAFit(_Dictionary):
    """What `pca` returns.

    Attributes
    ----------
    basis : (d, k) array
        Orthonormal, strongest first. The largest entry of each column is positive.
    codes : (n, k) array
    rss : float
        The sum of the squares that the basis leaves unexplained.
    singular_values, explained_variance_ratio : (k,) arrays
    feature_names : tuple or None
    """

    singular_values: Array
    explained_variance_ratio: Array

    @property
    def mean(self) -> Array:
        """What is subtracted from each row: zeros, if the fit was not centred."""
        return np.zeros(len(self.basis)) if self._centre is None else self._centre.sum(axis=0)


@public
@dataclass(frozen=True, eq=False, repr=False)
class OrthogonalNMFFit(_Dictionary, SolverRecord):
    """What `orthogonal_nmf` returns.

    Attributes
    ----------
    basis : (d, k) array
        Non-negative and orthonormal, so a row has at most one entry above 0. Strongest first.
    codes : (n, k) array
    rss : float
        The sum of the squares that the basis leaves unexplained.
    history : array
        The objective at the start of the best run, and after each of its iterations.
    feature_names : tuple or None
    kkt : float
        The share of the total sum of squares that one more iteration would gain.
    """

    history: Array

    @property
    def assignments(self) -> Array:
        """Each feature's atom, or -1 if it is in none."""
        return np.where(self.basis.any(axis=1), self.basis.argmax(axis=1), -1)
