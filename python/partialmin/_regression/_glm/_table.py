"""The least squares of each Newton step, which starts from what the last one left."""

import numpy as np

from ..._base._types import Array
from ..._effects._block import Block
from ..._effects._terms import weighted_squares
from ..._linalg._ranges import column_peaks, range_scales
from ..._linalg._row_sums import row_blocks
from .._block_fit import Reduced, reduce_table, tightest_tol
from ._rows import KeptRows

# A solve that was too loose to tell the columns apart is repeated so much more tightly.
_TIGHTENING = 1e-4


class WorkingTable:
    """The features and then a response, each less some combination of the block's columns.

    What the block leaves of a column does not depend on that combination. So a step works on the
    last step's residuals, which the new weights change only a little.
    """

    def __init__(self, rows: KeptRows) -> None:
        self._rows, width = rows, rows.z.shape[1]
        self.values = np.zeros((len(rows.y), width + 1))
        self._scales = np.ones(width + 1)  # They have multiplied the columns.
        self._effects: Array | None = None  # Those that have been taken from each column.
        self._load()
        self.peaks = _peaks(self.values)[:-1]
        if (scales := range_scales(self.peaks)) is not None:
            self._scales[:-1] = scales
            self.values *= self._scales
        self._loosest = self.tol = 1.0
        self.is_fresh = False  # Whether it holds the features as they were given.

    def _load(self) -> None:
        for stretch in row_blocks(self.values):
            self.values[stretch, :-1] = self._rows.features(stretch)

    def scaled(self, coef: Array) -> Array:
        """The coefficients of the table's own columns."""
        scaled: Array = coef / self._scales[:-1]
        return scaled

    def expand_about(self, coef: Array, effects: Array) -> None:
        """Notes that the response is the table's product with `coef`, plus a step's residuals."""
        if self._effects is None and effects.ndim > 0:
            self._effects = np.zeros((len(effects), len(self._scales)))
        if self._effects is not None:
            self._effects[:, -1] = effects + self._effects[:, :-1] @ self.scaled(coef)

    def refresh(self, coef: Array, effects: Array, residuals: Array) -> None:
        """Starts again from the features as they were given, free of all the steps' rounding."""
        assert self._effects is not None
        self._load()
        self.values *= self._scales
        self.values[:, -1] = self.values[:, :-1] @ self.scaled(coef) + residuals
        self._effects[:, :-1], self._effects[:, -1], self.is_fresh = 0, effects, True

    def reduce(self, block: Block, tol: float, response_peak: float) -> Reduced:
        """Unless the table is fresh, the columns' rounding is only bounded, by their peaks."""
        if self.is_fresh:
            squares = weighted_squares(self.values, block._weights)
        else:
            total = block.n_rows if block._weights is None else block._weights.sum()
            squares = total * (np.append(self.peaks, response_peak) * self._scales) ** 2
        self.tol = max(min(tol, self._loosest), tightest_tol(block))
        reduced = reduce_table(
            block, self.values, self._scales, squares, self._rows.epsilons, True, self.tol
        )
        self.values, effects = reduced.removal.residuals, reduced.removal.effects
        assert effects is not None
        if self._effects is not None:
            effects += self._effects
        self._effects, self.is_fresh = effects, False
        return reduced

    def tighten(self) -> None:
        """For this solve and all later ones."""
        self._loosest = self.tol * _TIGHTENING


def _peaks(values: Array) -> Array:
    """As `column_peaks`. NumPy reduces a few long rows much faster than many short ones."""
    whole = len(values) // 64 * 64
    folded = column_peaks(values[:whole].reshape(-1, 64 * values.shape[1]))
    return column_peaks(np.vstack([folded.reshape(64, -1), values[whole:]]))
