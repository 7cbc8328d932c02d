"""The passes over the rows of a Poisson or logit fit."""

import numpy as np

from ..._base._exchange import Partition
from ..._base._types import Array

_LARGEST_RESIDUAL = 1e6
_LEAST_RELATIVE_CURVATURE = 1e-100

# From here on two terms of Stirling's series beat a difference that cancels.
_LARGE_COUNT = 300


def _weighted(prior: Array | None, terms: Array) -> Array:
    return terms if prior is None else np.where(prior > 0, prior * terms, 0)


def _logit_loss(y: Array, eta: Array) -> tuple[Array, Array]:
    """As two terms, of which the second is subtracted."""
    return np.log1p(np.exp(-np.abs(eta))), np.where(eta > 0, y - 1, y) * eta


@np.errstate(all="ignore")
def glm_weigh(
    is_logit: bool,
    y: Array,
    prior: Array | None,
    eta: Array,
    ceiling: float,
    table: Array,
    coef: Array,
    weights: Array,
    residuals: Array,
) -> tuple[float, float]:
    from scipy.special import expit

    if is_logit:
        of_one, of_zero, greatest = expit(eta), expit(-eta), 1.0
        cumulant, linear = _logit_loss(y, eta)
        score, curvature = y * of_zero - (1 - y) * of_one, of_one * of_zero
    else:
        excess, greatest = np.maximum(eta - ceiling, 0), np.exp(ceiling)
        curvature = np.exp(np.minimum(eta, ceiling))
        cumulant, linear = curvature * (1 + excess + excess**2 / 2), y * eta
        score = y - curvature * (1 + excess)
    least = max(_LEAST_RELATIVE_CURVATURE * greatest, np.finfo(float).tiny)
    curvature = np.maximum(np.maximum(curvature, least), np.abs(score) / _LARGEST_RESIDUAL)
    weights[:] = _weighted(prior, curvature)
    residuals[:] = score / curvature if prior is None else np.where(prior > 0, score / curvature, 0)
    table[:, -1] = table[:, :-1] @ coef + residuals
    terms = cumulant - linear, cumulant + np.abs(linear)
    value, size = (float(_weighted(prior, of).sum()) for of in terms)
    return value, size


@np.errstate(all="ignore")
def glm_advance(
    y: Array,
    prior: Array | None,
    eta: Array,
    residuals: Array,
    table: Array,
    coef: Array,
    out: Array,
) -> float:
    moves = residuals - (table[:, -1] - table[:, :-1] @ coef)
    out[:] = eta + moves
    shares = np.abs(moves) / (1 + 0.001 * np.abs(eta))
    return float(np.max(shares, initial=0, where=True if prior is None else prior > 0))


@np.errstate(all="ignore")
def glm_judge(
    is_logit: bool, y: Array, prior: Array | None, eta: Array, means: Array
) -> tuple[float, float]:
    from scipy.special import expit, gammaln, xlogy

    if is_logit:
        means[:] = expit(eta)
        saturated = xlogy(y, y) + xlogy(1 - y, 1 - y)
        shortfall = saturated + np.subtract(*_logit_loss(y, eta))
    else:
        means[:] = np.exp(eta)
        stirling = -(np.log(2 * np.pi) + np.log(y)) / 2 - 1 / (12 * y) + 1 / (360 * y**3)
        saturated = np.where(y < _LARGE_COUNT, xlogy(y, y) - y - gammaln(y + 1), stirling)
        ratio = means / y
        is_in_range = (ratio > 1e-300) & (ratio < 1e300)
        near, far = y * (ratio - 1 - np.log(ratio)), means - y - y * eta + xlogy(y, y)
        shortfall = np.where(is_in_range, near, far)
    return 2 * float(_weighted(prior, shortfall).sum()), float(_weighted(prior, saturated).sum())


def rescale_and_sum(
    values: Array, source: Partition | None, multipliers: Array | None, target: Partition
) -> Array:
    if source is not None and multipliers is not None:
        values *= multipliers[source.codes]
    return np.bincount(target.codes, values, len(target.sizes))
