"""`demean`. The residual R = Z - Q Z is linear in Z, and its transpose is W (I - Q) W^-1."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ..._base._public import public
from ..._effects import _projection
from ..._effects._block import Block
from ..._effects._calls import as_block
from ..._groups._tables import is_block
from ..._inputs._arrays import check_weights
from ..._inputs._indexes import check_indexes
from ._arguments import (
    check_concrete,
    check_layout,
    check_shape,
    is_traced,
    read_floats,
    read_items,
    read_numbers,
)
from ._callbacks import kernel_or_plain, on_the_host
from ._derivatives import are_weights, linear, nan_unless, times, varies
from ._lists import Lists
from ._operations import by_row, list_sums


@public
def demean(
    Z: Any,
    groups: Any = None,
    *,
    weights: Any = None,
    mask: Any = None,
    n_groups: int | None = None,
) -> Array:
    """Subtract from each value the mean of its group, as `partialmin.demean` does.

    With one factor, `groups`, `mask` and `n_groups` are as in `segment_sum`, masked results are 0,
    and there are derivatives in `Z` and `weights`.

    `groups` may also be a concrete table of labels, a `FixedEffects` or a `Projector`. That is
    solved on the CPU, and has derivatives in `Z` only. In reverse mode, a row of weight 0 must then
    be left out of the loss, or the gradient of its column is NaN.

    Examples
    --------
    >>> from partialmin.integrations.jax import demean
    >>> print(demean([1.0, 3.0, 10.0], ["a", "a", "b"], weights=[3, 1, 1]))
    [-0.5  1.5  0. ]
    """
    if is_block(groups):
        return _read_and_remove_block(Z, groups, weights, mask, n_groups)
    z, items = read_items(Z, "Z", groups, mask, n_groups, has_columns=True, weights=weights)
    weights = items.per_item(items.mask if weights is None else weights, "weights", 0)
    check_concrete(check_weights, weights, "weights")
    residuals = _remove_means(items.flat(z, 0), items.cast(weights), items.lists)
    return items.shaped(items.lists.checked(residuals), 0)


def _kernel(out: Any, z: Any, weights: Any, lists: Lists) -> None:
    _projection.demean(z, lists.groups(), weights=weights, out=out)


def _shares(weights: Array | None, like: Array, lists: Lists) -> tuple[Array, Array]:
    """Each row's part in the mean of its group, and that group's total weight, or 1 for 0."""
    weights = jnp.ones(len(like), like.dtype) if weights is None else weights
    totals = list_sums(weights, lists)
    totals = nan_unless(are_weights(weights), jnp.where(totals == 0, 1, totals))
    return by_row(weights / totals, like), by_row(totals, like)


def _plain(z: Array, weights: Array | None, lists: Lists) -> Array:
    """Measured from a value of the group, so that a large level costs no digits."""
    shares, _ = _shares(weights, z, lists)
    origins = lists.plain_max(jnp.where(shares > 0, z, -jnp.inf))
    z -= lists.spread(jnp.where(jnp.isfinite(origins), origins, 0))
    for _ in range(2):
        z -= lists.spread(lists.plain_sum(times(shares, z)))
    return z


@jax.custom_jvp
def _residuals(z: Array, weights: Array | None, lists: Lists) -> Any:
    return kernel_or_plain(_kernel, _plain, z, weights, lists, is_native=lists.is_native)


@partial(_residuals.defjvp, symbolic_zeros=True)
def _rule(primals: Any, tangents: Any) -> tuple[Array, Array]:
    (z, weights, lists), (of_z, of_weights, _) = primals, tangents
    residuals = _residuals(*primals)
    shares, totals = _shares(weights, z, lists)
    change = of_z - list_sums(shares * of_z, lists) if varies(of_z) else jnp.zeros_like(z)
    if varies(of_weights):
        pulls = jnp.where((shares == 0) & ~jnp.isfinite(residuals), 0, residuals) / totals
        change -= list_sums(pulls * by_row(of_weights, z), lists)
    return residuals, change


_remove_means = jax.jit(_residuals)


def _read_and_remove_block(Z: Any, groups: Any, weights: Any, mask: Any, n_groups: Any) -> Array:
    if is_traced(groups):
        raise TypeError("a table of labels cannot be traced; close over a pm.FixedEffects instead")
    if n_groups is not None:
        raise ValueError("n_groups is for the ids of one factor")
    check_indexes(Z=Z, groups=groups, weights=weights)
    z = read_floats(Z, "Z")
    check_layout(z, "Z", False, mask, True)
    if weights is not None:
        weights = read_numbers(weights, "weights")
        check_shape(weights, "weights", z.shape[:1], "row")
    known, traced = (None, weights) if is_traced(weights) else (weights, None)
    block = as_block(np.asarray(groups) if isinstance(groups, Array) else groups, known, len(z))
    if traced is not None and block.weights is not None:
        raise ValueError(f"this {type(block).__name__} has its own weights; omit the argument")
    result: Array = _remove_block(block, z, traced)
    return result


def _block_kernel(block: Block, out: Any, z: Any, weights: Any) -> None:
    _projection.demean(z, block, weights=weights, out=out)


def _transposed_block_kernel(block: Block, out: Any, z: Any, weights: Any) -> None:
    given = block.weights if weights is None else weights
    if given is None:
        return _block_kernel(block, out, z, None)
    # The solver never reads a row of weight 0, so it cannot pass on what arrives at one.
    scale = by_row(given.astype(float), z)
    residuals = _projection.demean(np.where(scale > 0, z / scale, 0), block, weights=weights)
    out[...] = np.where((z[given == 0] != 0).any(0), np.nan, scale * residuals)
    return None


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _block_residuals(block: Block, z: Array, weights: Array | None) -> Array:
    return linear(
        lambda v: on_the_host(partial(_block_kernel, block), v, weights),
        lambda v: on_the_host(partial(_transposed_block_kernel, block), v, weights),
        z,
    )


@partial(_block_residuals.defjvp, symbolic_zeros=True)
def _block_rule(block: Block, primals: Any, tangents: Any) -> tuple[Array, Array]:
    if varies(tangents[1]):
        raise TypeError(
            "demean has a derivative in weights for one factor only; "
            "pass jax.lax.stop_gradient(weights)"
        )
    return _block_residuals(block, *primals), _block_residuals(block, tangents[0], primals[1])


_remove_block = jax.jit(_block_residuals, static_argnums=0)
