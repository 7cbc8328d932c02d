"""Constrained least squares, once a block has been removed from the features and the target."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._base._types import EPSILON, Array, Names
from .._effects._block import Block, Removal
from .._effects._terms import weighted_squares
from .._inputs._arrays import check_finite
from .._inputs._options import Options
from .._linalg._ranges import (
    are_safe_squares,
    column_norms,
    column_peaks,
    range_scales,
)
from .._linalg._rank import flag_later_dependent
from .._linalg._row_sums import row_blocks, sum_rows, with_root
from .._nnls._noisy import solve_noisy
from .._results._solutions import GroupedSolution
from .._results._status import Status, check_representable

# Telling dependent columns from the rest needs at least this.
_LOOSEST_TOL = 1e-8


class Reduced(NamedTuple):
    """What a block leaves of [Z p]. Each column has been multiplied by its entry of `scales`."""

    block: Block
    removal: Removal
    scales: Array
    root: Array  # Few rows with the same weighted Gram matrix, in the data's own units.
    rounding: Array  # The norm of the error that working in float64 left in each of its columns.
    noise: Array  # The same, with that of a column which was given in a coarser type.
    norms: Array  # Of the columns as they came, in the units of `root`.


def reduce_rows(
    block: Block, z: Array, p: Array, names: Names, epsilons: Array, keeps_effects: bool
) -> Reduced:
    x = np.empty((len(z), z.shape[1] + 1))
    for rows in row_blocks(x):
        x[rows, :-1], x[rows, -1] = z[rows], p[rows]
    return reduce_in_place(block, x, names, epsilons, keeps_effects)


@np.errstate(all="ignore")
def reduce_in_place(
    block: Block, x: Array, names: Names, epsilons: Array, keeps_effects: bool
) -> Reduced:
    """For [Z p] as doubles in C order, which may be overwritten."""
    weights = block._weights
    scales, raw_squares = np.ones(x.shape[1]), weighted_squares(x, weights)
    is_zero = raw_squares == 0  # Unless that is underflow, such a column needs no care.
    if x[:, is_zero].any() or not are_safe_squares(raw_squares[~is_zero]):
        check_finite(x[:, :-1], "Z", names)
        check_finite(x[:, -1], "p")
        if (needed := range_scales(column_peaks(x))) is not None:
            x *= (scales := needed)
            raw_squares = weighted_squares(x, weights)
    return reduce_table(block, x, scales, raw_squares, epsilons, keeps_effects, tightest_tol(block))


def tightest_tol(block: Block) -> float:
    return min(block._tol, _LOOSEST_TOL)


@np.errstate(all="ignore")
def reduce_table(
    block: Block,
    x: Array,
    scales: Array,
    raw_squares: Array,
    epsilons: Array,
    keeps_effects: bool,
    tol: float,
) -> Reduced:
    """For [Z p] in C order and in range, whose columns came with those weighted squares."""
    weights = block._weights
    removal = block._eliminate_in_place(x, keeps_effects, tol)
    rest = removal.residuals
    root = with_root(sum_rows(rest, None, weights), rest, None, weights).matrix if len(x) else x
    own_error = max(block._relative_error(tol), EPSILON * np.sqrt(len(x))) * column_norms(root)
    rounding = removal.noise + 4 * EPSILON * np.sqrt(raw_squares) + own_error
    coarseness = np.append(np.where(epsilons > EPSILON, epsilons, 0), 0)
    noise = rounding + coarseness * np.sqrt(raw_squares)
    units = np.sqrt(block._weight_unit) / scales
    in_units = (part * units for part in (root, rounding, noise, np.sqrt(raw_squares)))
    return Reduced(block, removal, scales, *in_units)


def later_collinear(reduced: Reduced, tol: float) -> Array:
    """Flags each feature of which the block and the earlier ones leave under `tol` of its norm."""
    least = np.maximum(tol * reduced.norms, reduced.noise)
    return flag_later_dependent(reduced.root[:, :-1], least[:-1], reduced.noise[:-1])


def without_columns(options: Options, flags: Array) -> Options:
    """Nothing then ties the flagged coefficients, so a solver that sees no data for them says 0."""
    freed = options.copy()
    freed["lower"] = np.where(flags, -np.inf, options["lower"])
    freed["upper"] = np.where(flags, np.inf, options["upper"])
    if (rows := options["constraints"]) is not None:
        freed["constraints"] = rows._replace(A=rows.A * ~flags)
    return freed


@np.errstate(all="ignore")
def solve_reduced(reduced: Reduced, options: Options) -> GroupedSolution:
    found = solve_noisy(reduced.root, reduced.noise, options)
    slopes, block = found.slopes, reduced.block
    effects = reduced.removal.effects / reduced.scales @ np.append(-slopes.x, 1)
    if slopes.status is not Status.INFEASIBLE:
        check_representable(effects, "Z", "p")
        if not reduced.removal.converged.all():
            slopes = replace(slopes, status=Status.ITERATION_LIMIT)
    intercepts, singletons = block._as_intercepts(effects), block._count_singletons()
    return GroupedSolution(slopes, found.unidentified, intercepts, block.n_rows, singletons)
