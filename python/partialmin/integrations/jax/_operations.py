"""Differentiable operations on ragged lists.

Each has a kernel, a plain form for its value, and one rule for its derivative that serves both. The
rules are written in these same operations, so they can be differentiated again.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from ..._lists import _segments as kernels
from ._callbacks import kernel_or_plain
from ._derivatives import displacement, linear
from ._lists import Lists

Operation = Callable[[Array, Lists], Array]


def _operation(
    kernel: Callable[..., Any], plain: Operation, rule: Callable[[Array, Array, Array, Lists], Any]
) -> Any:
    """``rule(x, result, tangent, lists)`` is the tangent of the result."""

    def fill(out: Any, x: Any, lists: Lists) -> None:
        kernel(x, lists.groups(), out=out)

    @jax.custom_jvp
    def operation(x: Array, lists: Lists) -> Any:
        return kernel_or_plain(fill, plain, x, lists, is_native=lists.is_native)

    @operation.defjvp
    def _(primals: Any, tangents: Any) -> tuple[Array, Array]:
        x, lists = primals
        result = operation(x, lists)
        return result, rule(x, result, tangents[0], lists)

    return jax.jit(operation)


def by_row(vector: Array, like: Array) -> Array:
    """In a shape that broadcasts against the columns of `like`."""
    return vector.reshape(vector.shape + (1,) * (like.ndim - 1))


def list_sums(values: Array, lists: Lists) -> Array:
    """For each item, the sum over its list. Its transpose runs the kernel too."""

    def apply(v: Array) -> Array:
        return lists.spread(segment_sum(v, lists))

    return linear(apply, apply, values)


def gaps_below(peaks: Array, x: Array) -> Array:
    """x - peaks, but items at a peak of inf share it, and those at -inf have no share."""
    return jnp.where(x == -jnp.inf, x, jnp.where(x == peaks, 0, x - peaks))


def _sizes(like: Array, lists: Lists) -> Array:
    """1 for an empty list."""
    return by_row(jnp.maximum(segment_sum(jnp.ones(len(like), like.dtype), lists), 1), like)


def _plain_sum(x: Array, lists: Lists) -> Array:
    return lists.plain_sum(x)


def _plain_mean(x: Array, lists: Lists) -> Array:
    """A second pass recovers the digits that a large level costs the first."""
    sizes = _sizes(x, lists)
    rough = lists.plain_sum(x / lists.spread(sizes))
    correction = lists.plain_sum(x - lists.spread(rough)) / sizes
    return rough + jnp.where(jnp.isfinite(correction), correction, 0)


def _plain_max(x: Array, lists: Lists) -> Array:
    return lists.plain_max(x)


def _peaks_gaps_and_log_masses(x: Array, lists: Lists) -> tuple[Array, Array, Array]:
    """The terms at the peak are counted apart, so a clear winner keeps its tiny logarithm."""
    peaks = lists.plain_max(x)
    gaps = gaps_below(lists.spread(peaks), x)
    ties = jnp.maximum(lists.plain_sum((gaps == 0).astype(x.dtype)) - 1, 0)
    return peaks, gaps, jnp.log1p(ties + lists.plain_sum(jnp.where(gaps == 0, 0, jnp.exp(gaps))))


def _plain_logsumexp(x: Array, lists: Lists) -> Array:
    peaks, _, log_masses = _peaks_gaps_and_log_masses(x, lists)
    return peaks + log_masses


def _plain_log_softmax(x: Array, lists: Lists) -> Array:
    _, gaps, log_masses = _peaks_gaps_and_log_masses(x, lists)
    return gaps - lists.spread(log_masses)


def _plain_softmax(x: Array, lists: Lists) -> Array:
    return jnp.exp(_plain_log_softmax(x, lists))


def _sum_rule(x: Array, sums: Array, tangent: Array, lists: Lists) -> Array:
    return lists.plain_sum(tangent)


def _mean_rule(x: Array, means: Array, tangent: Array, lists: Lists) -> Array:
    return lists.plain_sum(tangent) / _sizes(x, lists)


def _max_rule(x: Array, peaks: Array, tangent: Array, lists: Lists) -> Array:
    """An item at -inf counts as absent, so that padding cannot take a share."""
    is_top = ((x == lists.spread(peaks)) & (x > -jnp.inf)).astype(x.dtype)
    ties = jnp.where(jnp.isnan(peaks), jnp.nan, jnp.maximum(segment_sum(is_top, lists), 1))
    return lists.plain_sum(is_top * tangent) / ties


def _logsumexp_rule(x: Array, result: Array, tangent: Array, lists: Lists) -> Array:
    return lists.plain_sum(softmax(x, lists) * tangent)


def _softmax_rule(x: Array, shares: Array, tangent: Array, lists: Lists) -> Array:
    weighted = shares * tangent
    return weighted - shares * list_sums(weighted, lists)


def _log_softmax_rule(x: Array, log_shares: Array, tangent: Array, lists: Lists) -> Array:
    return tangent - list_sums(jnp.exp(log_shares) * tangent, lists)


segment_sum: Operation = _operation(kernels.segment_sum, _plain_sum, _sum_rule)
segment_mean: Operation = _operation(kernels.segment_mean, _plain_mean, _mean_rule)
segment_max: Operation = _operation(kernels.segment_max, _plain_max, _max_rule)
logsumexp: Operation = _operation(kernels.segment_logsumexp, _plain_logsumexp, _logsumexp_rule)
softmax: Operation = _operation(kernels.segment_softmax, _plain_softmax, _softmax_rule)
log_softmax: Operation = _operation(
    kernels.segment_log_softmax, _plain_log_softmax, _log_softmax_rule
)


def with_exposure(scores: Array, exposure: Array | None) -> Array:
    """scores + log(exposure). `unseen_terms` has the slope that this loses at an exposure of 0."""
    if exposure is None:
        return scores
    unseen = exposure == 0
    return jnp.where(unseen, -jnp.inf, scores + jnp.log(jnp.where(unseen, 1, exposure)))


def unseen_terms(exponents: Array, exposure: Array) -> Array:
    """exposure * exp(exponents) where the exposure is 0: no value, but a slope in the exposure."""
    counts = (exposure == 0) & jnp.isfinite(jnp.exp(lax.stop_gradient(exponents)))
    return displacement(exposure) * jnp.exp(jnp.where(counts, exponents, -jnp.inf))


def unseen_log_mass(scores: Array, exposure: Array, log_masses: Array, lists: Lists) -> Array:
    """What the items of exposure 0 add to each list's LogSumExp."""
    exponents = scores - lists.spread(log_masses)
    return jnp.log1p(lists.plain_sum(unseen_terms(exponents, exposure)))


@jax.jit
def optimal_u(scores: Array, exposure: Array | None, lists: Lists) -> Array:
    log_masses = logsumexp(with_exposure(scores, exposure), lists)
    if exposure is not None:
        log_masses += unseen_log_mass(scores, exposure, log_masses, lists)
    return jnp.where(log_masses == -jnp.inf, 0, -log_masses)
