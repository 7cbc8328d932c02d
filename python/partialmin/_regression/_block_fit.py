"""Least squares with bounds, once a block has been removed from the features and the target."""

from typing import NamedTuple

import numpy as np

from .._base._types import Array, Intercepts, Solution
from .._effects._block import Block, Removal
from .._inputs._arrays import check_finite
from .._inputs._columns import Names, are_safe_squares, column_peaks, range_scales
from .._inputs._options import Options
from .._linalg._rank import EPSILON, column_norms
from .._linalg._row_sums import sum_rows, trusted_root
from .._nnls._noisy import solve_noisy
from .._nnls._single import check_representable
from .._results._status import Status

# Telling dependent columns from the rest needs at least this.
_LOOSEST_TOL = 1e-8


class Reduced(NamedTuple):
    """What a block leaves of [Z p]. Each column has been multiplied by its entry of `scales`."""

    removal: Removal
    scales: Array
    root: Array  # Few rows with the same weighted Gram matrix, in the data's own units.
    noise: Array  # The norm of the error in each of its columns.


@np.errstate(all="ignore")
def reduce_rows(block: Block, z: Array, p: Array, names: Names, keeps_effects: bool) -> Reduced:
    x, weights = np.empty((len(z), z.shape[1] + 1)), block._weights
    x[:, :-1], x[:, -1] = z, p
    scales, raw_squares = np.ones(x.shape[1]), _squares(x, weights)
    if not are_safe_squares(raw_squares):
        check_finite(z, "Z", names)
        check_finite(p, "p")
        if (needed := range_scales(column_peaks(x))) is not None:
            x *= (scales := needed)
            raw_squares = _squares(x, weights)

    tol = min(block._tol, _LOOSEST_TOL)
    removal = block._eliminate(x, keeps_effects, tol)
    root = trusted_root(sum_rows(removal.residuals, None, weights)) if len(x) else x
    if root is None:
        root = sum_rows(removal.residuals, None, weights, as_triangle=True).matrix
    own_error = max(block._relative_error(tol), EPSILON * np.sqrt(len(x))) * column_norms(root)
    noise = removal.noise + 4 * EPSILON * np.sqrt(raw_squares) + own_error
    units = np.sqrt(block._weight_unit) / scales
    return Reduced(removal, scales, root * units, noise * units)


def _squares(x: Array, weights: Array | None) -> Array:
    squares: Array = (
        np.einsum("ij,ij->j", x, x) if weights is None else np.einsum("i,ij,ij->j", weights, x, x)
    )
    return squares


@np.errstate(all="ignore")
def fit_block(
    block: Block, reduced: Reduced, options: Options
) -> tuple[Solution, Intercepts, Array]:
    """Also returns a flag for each unidentified column."""
    solution, unidentified = solve_noisy(reduced.root, reduced.noise, options)
    coef, rnorm, dual, status, iterations, kkt = solution
    effects = reduced.removal.effects / reduced.scales @ np.append(-coef, 1)
    check_representable(effects, "Z", "p")
    if not reduced.removal.converged.all():
        status = int(Status.ITERATION_LIMIT)
    return (coef, rnorm, dual, status, iterations, kkt), block._as_intercepts(effects), unidentified
