"""Semidefinite matrices whose columns may be in any units, and may depend on each other."""

import numpy as np

from .._base._types import Array

# What rounding leaves of a zero eigenvalue, once the diagonal is 1.
_NULL_EIGENVALUE = 1e-13


class Spectrum:
    """The eigenvectors of a Gram matrix scaled to a unit diagonal.

    `noise` is the squared error that each column came with.
    """

    def __init__(self, gram: Array, noise: Array | float = 0.0) -> None:
        squares = np.diag(gram)
        self.is_void: Array = ~(squares > noise)  # A column that is all noise.
        self.scales = np.where(self.is_void, 0, 1 / np.sqrt(np.where(self.is_void, 1, squares)))
        self.values, self.vectors = np.linalg.eigh(gram * self.scales * self.scales[:, None])
        errors = (noise * self.scales * self.scales) @ self.vectors**2
        self._floor = _NULL_EIGENVALUE * max(1, self.values.max(initial=0) / 16) + errors
        self.is_null: Array = self.values <= self._floor

    def dependent(self) -> Array:
        """A flag for every column that the others explain."""
        # Rounding tilts a null vector towards the other directions, and most towards weak ones.
        kept = ~self.is_null
        tilt = self.vectors[:, kept] ** 2 @ (1 / self.values[kept])
        shares = self.vectors[:, self.is_null] ** 2
        involved = (shares > tilt[:, None] * self._floor[self.is_null]).any(axis=1)
        flags: Array = involved | (shares.sum(axis=1) > 1e-3) | self.is_void
        return flags

    def inverse_root(self) -> Array:
        """W, with a column per unit of rank, such that W' gram W is the identity."""
        kept = ~self.is_null
        root: Array = self.scales[:, None] * self.vectors[:, kept] / np.sqrt(self.values[kept])
        return root

    def inverse(self) -> Array:
        """A generalised inverse."""
        root = self.inverse_root()
        inverse: Array = root @ root.T
        return inverse
