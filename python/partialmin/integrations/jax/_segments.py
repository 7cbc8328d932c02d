"""The public segment operations."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from ..._base._public import public
from ..._inputs._arrays import check_weights
from . import _operations
from ._arguments import check_concrete, read_items
from ._derivatives import are_weights, nan_unless


@public
def segment_sum(
    x: Any, groups: Any = None, *, mask: Any = None, n_groups: int | None = None
) -> Array:
    """Return the sum of each group, which is 0 for an empty one.

    Parameters
    ----------
    x : (n,) or (n, h) array; without `groups`, (lists, items) or (lists, items, h)
    groups : Groups or (n,) labels, optional
        Results come in the order of ``Groups.labels``. Traced ids need `n_groups`.
    mask : (lists, items) booleans, optional
        True for the real items of padded input.
    n_groups : int, optional
        The ids are then codes in ``range(n_groups)``, and each code gets a result.

    Examples
    --------
    >>> from partialmin.integrations.jax import segment_sum
    >>> print(segment_sum([1.0, 2.0, 4.0], [2, 0, 2], n_groups=3))
    [2. 0. 5.]
    >>> print(segment_sum([[1.0, 2.0], [4.0, np.nan]], mask=[[True, True], [True, False]]))
    [3. 4.]
    """
    return _per_list(_operations.segment_sum, 0, x, groups, mask, n_groups)


@public
def segment_mean(
    x: Any, groups: Any = None, *, mask: Any = None, n_groups: int | None = None
) -> Array:
    """Return the mean of each group, or 0 if it is empty. The arguments are `segment_sum`'s."""
    if mask is None:
        return _per_list(_operations.segment_mean, 0, x, groups, mask, n_groups)
    x, items = read_items(x, "x", groups, mask, n_groups, has_columns=True)
    means = _operations.segment_mean(items.flat(x, 0), items.lists)
    dilution = items.shape[1] / jnp.maximum(items.mask.sum(1), 1).astype(x.dtype)
    return means * _operations.by_row(dilution, means)


@public
def segment_max(
    x: Any, groups: Any = None, *, mask: Any = None, n_groups: int | None = None
) -> Array:
    """Return the maximum of each group, or -inf if it is empty. The arguments are `segment_sum`'s.

    Tied maxima share the gradient equally. An item at ``-inf`` gets none.
    """
    return _per_list(_operations.segment_max, -jnp.inf, x, groups, mask, n_groups)


@public
def segment_logsumexp(
    x: Any, groups: Any = None, *, mask: Any = None, n_groups: int | None = None
) -> Array:
    """Return log(sum(exp(x))) of each group, or -inf if it is empty. See `segment_sum`."""
    return _per_list(_operations.logsumexp, -jnp.inf, x, groups, mask, n_groups)


@public
def segment_softmax(
    x: Any, groups: Any = None, *, mask: Any = None, n_groups: int | None = None
) -> Array:
    """Return exp(x) / sum(exp(x)) within each group, and 0 under the mask. See `segment_sum`."""
    return _per_item(_operations.softmax, 0, x, groups, mask, n_groups)


@public
def segment_log_softmax(
    x: Any, groups: Any = None, *, mask: Any = None, n_groups: int | None = None
) -> Array:
    """Return the logarithm of `segment_softmax`, and -inf under the mask."""
    return _per_item(_operations.log_softmax, -jnp.inf, x, groups, mask, n_groups)


@public
def optimal_u(
    scores: Any,
    groups: Any = None,
    *,
    exposure: Any = None,
    mask: Any = None,
    n_groups: int | None = None,
) -> Array:
    """Return -log(sum(exposure * exp(scores))) of each list, where `flattened_loss` is least.

    An empty or fully masked list gets 0. The other arguments are those of `segment_sum`.
    """
    scores, items = read_items(scores, "scores", groups, mask, n_groups, exposure=exposure)
    exposure = items.per_item(exposure, "exposure", 1)
    check_concrete(check_weights, exposure, "exposure")
    exposure = items.cast(exposure)
    u = _operations.optimal_u(items.flat(scores, -jnp.inf), exposure, items.lists)
    return items.lists.checked(nan_unless(are_weights(exposure), u))


def _per_list(operation: _operations.Operation, neutral: float, x: Any, *layout: Any) -> Array:
    x, items = read_items(x, "x", *layout, has_columns=True)
    return items.lists.checked(operation(items.flat(x, neutral), items.lists))


def _per_item(operation: _operations.Operation, masked: float, x: Any, *layout: Any) -> Array:
    x, items = read_items(x, "x", *layout, has_columns=True)
    result = items.lists.checked(operation(items.flat(x, -jnp.inf), items.lists))
    return items.shaped(result, masked)
