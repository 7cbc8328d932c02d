"""The numerical rank of a matrix whose columns may be in any units."""

import numpy as np

from .._base._types import Array
from .._inputs._columns import column_peaks

EPSILON = float(np.finfo(float).eps)


def column_norms(rows: Array) -> Array:
    """Free of overflow and underflow."""
    peaks = column_peaks(rows)
    norms: Array = peaks * np.linalg.norm(rows / np.where(peaks > 0, peaks, 1), axis=0)
    return norms


class SingularDirections:
    """The SVD of columns scaled to unit length, less the directions that are only rounding.

    `noise` is the norm of the error that each column came with. `Spectrum` does the same for a
    Gram matrix, with half of the digits.
    """

    def __init__(self, rows: Array, noise: Array | float = 0.0) -> None:
        norms = column_norms(rows)
        if not np.isfinite(norms).all():
            raise ValueError("a column's weighted norm overflows; rescale the data or the weights")
        self.is_void: Array = ~(norms > noise)
        self._norms = np.where(self.is_void, np.inf, norms)
        left, values, right = np.linalg.svd(rows / self._norms, full_matrices=False)
        own_rounding = EPSILON * (32 + max(rows.shape)) * values.max(initial=0)
        floors = own_rounding + np.linalg.norm(right * (noise / self._norms), axis=1)
        kept = values > floors
        self.left: Array = left[:, kept]  # An orthonormal basis of the columns.
        self._values, self._right = values[kept], right[kept].T
        self._null, self._null_floor = right[~kept].T, floors[~kept].max(initial=0)

    def inverse_root(self) -> Array:
        """W such that ``rows @ W`` is `left`."""
        root: Array = self._right / self._values / self._norms[:, None]
        return root

    def dependent(self) -> Array:
        """A flag for every column that the others explain."""
        # Rounding tilts a null vector towards the other directions, and most towards weak ones.
        tilt = np.linalg.norm(self._right / self._values, axis=1) * self._null_floor
        involved = np.linalg.norm(self._null, axis=1) > tilt
        flags: Array = involved | (np.sum(self._right**2, axis=1) < 1 - 1e-8) | self.is_void
        return flags
