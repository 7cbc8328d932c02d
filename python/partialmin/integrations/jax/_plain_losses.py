"""The losses in operations that JAX can differentiate, to any order and in every argument.

A value that is to be ignored is replaced before it is used, since 0 * inf in a derivative is NaN.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from ._derivatives import are_weights, displacement, nan_unless, times
from ._lists import Lists
from ._operations import (
    gaps_below,
    log_softmax,
    logsumexp,
    unseen_log_mass,
    unseen_terms,
    with_exposure,
)


def listwise(scores: Array, lists: Lists, *, labels: Array, exposure: Any, weights: Any) -> Array:
    """Each list's loss."""
    logits = with_exposure(scores, exposure)
    surprises = -log_softmax(logits, lists)
    if exposure is not None:
        unseen = unseen_log_mass(scores, exposure, logsumexp(logits, lists), lists)
        surprises += lists.spread(unseen) + jnp.log(jnp.where(exposure == 0, 1, exposure))
    losses = _weighted(weights, lists.plain_sum(times(labels, surprises)))
    return lists.checked(nan_unless(_are_labels(labels, exposure) & are_weights(weights), losses))


def flattened(
    variables: tuple[Array, Array],
    lists: Lists,
    linear_above: float | None,
    *,
    labels: Array,
    exposure: Any,
    sizes: Any,
    totals: Any,
    weights: Any,
) -> Array:
    """Each item's loss. The variables are the scores, and the u of each item's list."""
    scores, u = variables
    size = lists.spread(lists.plain_sum(jnp.ones_like(u)) if sizes is None else sizes)
    total = lists.spread(lists.plain_sum(labels) if totals is None else totals)
    weight = jnp.ones_like(u) if weights is None else lists.spread(weights)
    exponent = with_exposure(u + scores, exposure)
    is_idle = (weight * total == 0) & ~jnp.isfinite(jnp.exp(exponent))
    exponent = jnp.where(is_idle, 0, exponent)
    if linear_above is None:
        rise = jnp.exp(exponent)
    else:
        is_beyond = exponent > linear_above
        rise = jnp.exp(jnp.where(is_beyond, linear_above, exponent))
        rise *= 1 + jnp.where(is_beyond, exponent - linear_above, 0)
    if exposure is not None:
        rise += unseen_terms(u + scores, exposure)
    penalty = rise - (jnp.where(rise == jnp.inf, displacement(u), u) + 1) / size
    losses = times(weight, times(total, penalty) - times(labels, scores))
    is_valid = _are_labels(labels, exposure) & are_weights(size, total, weight) & (size > 0).all()
    return lists.checked(nan_unless(is_valid, losses))


def plackett_luce(scores: Array, lists: Lists, ties: str, *, labels: Array, weights: Any) -> Array:
    """Each list's loss. In the order of rising labels, each item is picked from a prefix."""
    is_valid = are_weights(labels, weights)
    places = jnp.arange(len(scores))
    codes, labels, order = lax.sort((lists.codes, labels, places), num_keys=2)
    scores = scores[order]
    is_first = (places == 0) | (codes != jnp.roll(codes, 1)) | (labels != jnp.roll(labels, 1))
    last_tied = lax.cummin(jnp.where(jnp.roll(is_first, -1), places, len(places)), reverse=True)

    peak, excess = (part[last_tied] for part in _prefix_masses(scores, codes))
    log_mass = jnp.log1p(jnp.where(peak == -jnp.inf, 0, excess))
    surprises = log_mass - gaps_below(peak, lax.stop_gradient(scores)) - displacement(scores)
    if ties == "efron":

        def over_ties(values: Array) -> Array:
            return jax.ops.segment_sum(values, last_tied, len(places))[last_tied]

        gone = (last_tied - places).astype(scores.dtype) / over_ties(jnp.ones_like(scores))
        surprises += jnp.log1p(-gone * over_ties(jnp.exp(-surprises)))
    losses = jax.ops.segment_sum(
        jnp.where(labels > 0, surprises, 0), codes, lists.count, mode="clip"
    )
    return lists.checked(nan_unless(is_valid, _weighted(weights, losses)))


class _Mass(NamedTuple):
    """exp(peak) (1 + excess), which neither overflows nor loses a tiny excess."""

    peak: Array  # A constant.
    excess: Array


def _prefix_masses(scores: Array, codes: Array) -> _Mass:
    """The sum of exp(scores) from the start of each item's list, by doubling the reach."""
    places = jnp.arange(len(scores))

    def extend(own: _Mass, reach: Array) -> tuple[_Mass, None]:
        earlier = jnp.maximum(places - reach, 0)
        in_list = (places >= reach) & (codes[earlier] == codes)
        other_peak = jnp.where(in_list, own.peak[earlier], -jnp.inf)
        other = jnp.where(in_list, own.excess[earlier], 0)
        leads = own.peak >= other_peak
        higher, lower = jnp.where(leads, own.excess, other), jnp.where(leads, other, own.excess)
        peak = jnp.maximum(own.peak, other_peak)
        ratio = jnp.exp(gaps_below(peak, jnp.minimum(own.peak, other_peak)))
        return _Mass(peak, higher + (1 + lower) * ratio), None

    alone = _Mass(lax.stop_gradient(scores), jnp.expm1(displacement(scores)))
    masses: _Mass = lax.scan(extend, alone, 2 ** jnp.arange(len(scores).bit_length()))[0]
    return masses


def _weighted(weights: Array | None, losses: Array) -> Array:
    return losses if weights is None else times(weights, losses)


def _are_labels(labels: Array, exposure: Array | None) -> Any:
    are_seen = True if exposure is None else ((exposure > 0) | (labels == 0)).all()
    return are_weights(labels, exposure) & are_seen
