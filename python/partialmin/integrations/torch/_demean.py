"""Demeaning, which is linear: R z = z - G (G'WG)^+ G'W z, for indicators or columns G."""

import secrets
import weakref
from typing import Any

import numpy as np
import torch
from torch import Tensor

import partialmin as pm

from ..._base._public import public
from ..._groups._groups import Groups
from ..._groups._tables import PreparedBlock, is_block
from . import _portable
from ._arguments import (
    check_pairing,
    check_weights,
    kernels_serve,
    moved,
    read_floats,
    read_vector,
    refuse_gradients,
)
from ._autograd import list_sums
from ._layout import read_layout
from ._operators import array_of, define, fake_like, groups_of, tensor_of
from ._wrapping import Gradients, as_columns, differentiable


@public
def demean(
    Z: Tensor,
    groups: Any = None,
    *,
    weights: Any = None,
    mask: Any = None,
    n_groups: int | None = None,
) -> Tensor:
    """Subtract from each value the mean of its group, as `partialmin.demean` does.

    Parameters
    ----------
    Z, mask, n_groups
        As in `segment_sum`. Padding gives 0.
    groups
        One factor, as in `segment_sum`. On the CPU, also an (n, k) table of additive factors, a
        `FixedEffects` or a `Projector`.
    weights : (n,) or (lists, items), optional
        With one factor they may require a gradient. With more, a gradient that flows back into a
        row of weight 0 is an error, since the other rows may not determine its residual.

    Examples
    --------
    >>> import torch
    >>> from partialmin.integrations.torch import demean
    >>> demean(torch.tensor([1.0, 3.0, 10.0]), torch.tensor([0, 0, 1]))
    tensor([-1.,  1.,  0.])
    """
    values = read_floats(Z, "Z")
    if _is_block(groups):
        if mask is not None or n_groups is not None:
            raise ValueError("mask and n_groups are for one factor, but groups holds more")
        return _demean_by_block(values, groups, weights).to(Z.dtype)
    check_pairing(groups=groups, weights=weights)
    lists = read_layout(values, "Z", groups, mask, n_groups)
    rows = lists.rows(values, 0)
    if weights is not None:
        weights = lists.read_items(weights, "weights", rows, 0).to(rows.dtype)
    elif lists.mask is not None:
        weights = lists.mask.flatten().to(rows.dtype)
    if kernels_serve(rows, weights):
        return lists.per_item(_by_factor(rows, lists.ids, lists.n_groups, weights), Z, 0)
    check_weights(weights=weights)
    return lists.per_item(_portable.demean(rows, *lists.codes(), weights), Z, 0)


def _is_block(groups: Any) -> bool:
    if groups is None or isinstance(groups, Groups):
        return False
    return isinstance(groups, PreparedBlock) or is_block(groups)


def _demean_by_block(z: Tensor, groups: Any, weights: Any) -> Tensor:
    if z.device.type != "cpu":
        raise ValueError(
            f"only one factor can be removed on {z.device}; for a table, a FixedEffects or a "
            "Projector, pass Z.cpu()"
        )
    if z.ndim == 0:
        raise ValueError("Z must have one row per item, got shape ()")
    refuse_gradients("demean by more than one factor", weights=weights, groups=groups)
    if not isinstance(weights, Tensor) and weights is not None:
        check_pairing(groups=groups, weights=weights)
    weights = read_vector(weights, "weights", z, z.shape[0], exactly=True)
    if not isinstance(groups, Tensor):
        block = groups if isinstance(groups, PreparedBlock) else _prepare(groups)
        factors = _key_of(block, id(block))
    elif groups.is_floating_point() or groups.is_complex():
        raise TypeError(f"a table of groups must hold integers, got {groups.dtype}")
    else:
        factors = moved(groups, "groups", z.device)
    return _by_block(z.flatten(1) if z.ndim > 2 else z, factors, weights, False).reshape(z.shape)


@torch.compiler.disable
def _prepare(table: Any) -> PreparedBlock:
    return pm.FixedEffects(table)


# An operator cannot take a block, so it takes a key. Keys are random, so that a program which was
# exported in another process finds no block here, rather than the wrong one.
_keys: weakref.WeakKeyDictionary[PreparedBlock, int] = weakref.WeakKeyDictionary()
_blocks: weakref.WeakValueDictionary[int, PreparedBlock] = weakref.WeakValueDictionary()


@torch.compiler.assume_constant_result
def _key_of(block: PreparedBlock, identity: int) -> Tensor:
    """The tensor keeps the block alive. `identity` makes the compiler notice another block."""
    key = np.array([_keys.setdefault(block, secrets.randbits(63))])
    _blocks[int(key[0])] = block
    weakref.finalize(key, id, block)
    return torch.from_numpy(key)


def _remove_block(z: Tensor, factors: Tensor, weights: Tensor | None, transposed: bool) -> Tensor:
    """`factors` is a table or a key. The transpose of R is W R / W."""
    block: Any = array_of(factors) if factors.ndim == 2 else _blocks.get(int(factors))
    if block is None:
        raise RuntimeError(
            "the FixedEffects or Projector of this program is gone, or was in another process; "
            "to save a program, pass a table of integers as a tensor"
        )
    values, given = array_of(z), array_of(weights)
    w = getattr(block, "weights", None) if given is None else given
    if not transposed or w is None:
        return tensor_of(pm.demean(values, block, weights=given))
    if values[w == 0].any():
        raise ValueError(
            "demean by more than one factor has no gradient through a row of weight 0; "
            "leave the residuals of those rows out of the loss"
        )
    w = w.astype(float).reshape(-1, *[1] * (z.ndim - 1))
    residuals = pm.demean(values / np.where(w == 0, 1, w), block, weights=given)
    return tensor_of(w * residuals).to(z.dtype)


def _remove_factor(z: Tensor, ids: Tensor, count: int | None, weights: Tensor | None) -> Tensor:
    return tensor_of(pm.demean(array_of(z), groups_of(ids, count), weights=array_of(weights)))


def _block_rule(inputs: Any, outputs: Any, upstream: Tensor) -> Gradients:
    _, factors, weights, transposed = inputs
    return (_by_block(upstream, factors, weights, not transposed),)


def _factor_rule(inputs: Any, outputs: Any, upstream: Tensor) -> Gradients:
    _, ids, count, weights = inputs
    if weights is None:
        return (_by_factor(upstream, ids, count, None),)
    totals = list_sums(weights, ids, count)
    shares = _portable.across(weights / torch.where(totals == 0, 1, totals), upstream)
    return (upstream - shares * list_sums(upstream, ids, count),)


_by_factor = differentiable(
    define(
        "demean",
        "(Tensor z, Tensor ids, SymInt? count, Tensor? weights) -> Tensor",
        _remove_factor,
        fake_like,
    ),
    _factor_rule,
    as_columns(1),
    reads_first_input=False,
)
_by_block = differentiable(
    define(
        "demean_by_block",
        "(Tensor z, Tensor factors, Tensor? weights, bool transposed) -> Tensor",
        _remove_block,
        fake_like,
    ),
    _block_rule,
    as_columns(1),
    reads_first_input=False,
)
