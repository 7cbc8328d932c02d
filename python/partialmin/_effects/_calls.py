"""The argument `groups` as a block, and `demean` and `project` on one."""

import numpy as np

from .._base._exchange import Intercepts
from .._base._types import Array, ArrayLike
from .._base._warnings import ConvergenceWarning, warn
from .._groups._tables import read_factors
from .._inputs._arrays import as_floats, as_optional_vector, check_weights
from .._inputs._indexes import check_indexes
from .._inputs._outputs import check_out, deliver
from ._block import Block, Removal
from ._fixed_effects import FixedEffects
from ._structure import Structure


def as_block(groups: ArrayLike, weights: Array | None, rows: int) -> Block:
    """For a call whose `Z` has so many rows."""
    factors = None if isinstance(groups, Block) else read_factors(groups, "groups")
    if (covered := (groups if factors is None else factors.groups[0]).n_rows) != rows:
        raise ValueError(f"groups covers {covered} rows, but Z has {rows}")
    if factors is not None:
        return FixedEffects._of(Structure(factors), weights)
    block: Block = groups
    if weights is None:
        return block
    if block.weights is None:
        return block._with_weights(weights)
    check_weights(weights, "weights")
    if not np.array_equal(weights, block.weights):
        raise ValueError(
            f"weights differs from the weights that this {type(block).__name__} was prepared with; "
            "omit the argument, or prepare another"
        )
    return block


def of_one_factor(intercepts: Intercepts) -> Intercepts:
    """Those of a block that `as_block` made from one factor, in arrays rather than tuples."""
    parts = intercepts.values, intercepts.labels, intercepts.weights, intercepts.is_zoned
    (values,), (labels,), (weights,), (is_zoned,) = parts
    return Intercepts(values, labels, weights, is_zoned=is_zoned)


def eliminate_or_warn(function: str, block: Block, z: Array, keeps_effects: bool) -> Removal:
    removal = block._eliminate(z, keeps_effects, block._tol)
    if not removal.converged.all():
        warn(f"{function}: {block._unconverged()}", ConvergenceWarning)
    return removal


def apply_block(
    function: str, Z: ArrayLike, groups: ArrayLike, weights: ArrayLike, out: Array | None
) -> Array:
    check_indexes(Z=Z, groups=groups, weights=weights)
    z = as_floats(Z, "Z", (1, 2))
    weights = as_optional_vector(weights, "weights", len(z), "row")
    check_out(out, z.shape, z, {"Z": z, "weights": weights}, in_place=True)
    block = as_block(groups, weights, len(z))

    removal = eliminate_or_warn(function, block, z[:, None] if z.ndim == 1 else z, False)
    result = removal.residuals.reshape(z.shape)
    if function == "project":
        with np.errstate(all="ignore"):
            np.subtract(z, result, out=result)
    return deliver(result, out, z.dtype)
