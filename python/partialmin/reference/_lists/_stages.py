"""The Plackett-Luce likelihood. `cpp/src/kernels/lists/stages.hpp` has the mathematics."""

import numpy as np

from ..._base._types import Array
from .._groups._partitions import group_maxima, group_sums
from ._segments import unless_zero


def _scan(factors: Array, terms: Array) -> Array:
    """x[t] = factors[t] x[t - 1] + terms[t], by doubling. The first factor must be 0."""
    factors, x, reach = factors.copy(), terms.copy(), 1
    while factors.any():
        x[reach:] += unless_zero(factors[reach:], x[:-reach].T).T
        factors[reach:] = factors[reach:] * factors[:-reach]
        reach *= 2
    return x


def _running_maxima(values: Array, codes: Array) -> Array:
    maxima, reach = values.copy(), 1
    while (same := codes[reach:] == codes[:-reach]).any():
        maxima[reach:] = np.maximum(maxima[reach:], np.where(same, maxima[:-reach], -np.inf))
        reach *= 2
    return maxima


def _previous(values: Array) -> Array:
    return np.roll(values, 1, axis=0)


class Stages:
    """Items come sorted by list and then by label, and `opens` marks the positive tiers' first."""

    def __init__(
        self, scores: Array, is_positive: Array, codes: Array, opens: Array, *, efron: bool
    ) -> None:
        opens_list = np.diff(codes, prepend=-1) > 0
        self._starts = starts = np.flatnonzero(opens | opens_list)
        self._tier = tier = np.cumsum(opens | opens_list) - 1
        self._is_positive, self._continues = is_positive, ~opens_list[starts]
        sizes = np.diff(starts, append=len(scores))[tier]
        self._is_alone = is_positive & (sizes == 1)

        peaks = group_maxima(scores, tier, len(starts), -np.inf)
        at_peak = np.flatnonzero(scores == peaks[tier])
        self._tops = at_peak[np.unique(tier[at_peak], return_index=True)[1]]
        shifts = _running_maxima(peaks, codes[starts])
        self._gaps = scores - shifts[tier]
        carries = np.exp(np.where(self._continues, _previous(shifts) - shifts, -np.inf))
        terms = np.exp(scores - peaks[tier])
        self._shares = terms / self._sums(terms)[tier]
        own = self._sums(np.exp(self._gaps))
        below = carries * _previous(_scan(carries, own))
        self._below, self._lower, self._upper = below, below / (below + own), own / (below + own)

        # Each positive stands for one stage.
        fractions = (np.arange(len(scores)) - starts[tier] + 1) / sizes if efron else 1
        self._totals = below[tier] + fractions * own[tier]
        self._misses = is_positive * below[tier] / self._totals
        hits = is_positive * fractions * own[tier] / self._totals
        self._variance = self._sums(self._misses * hits)
        self._later = self._from_above(self._lower, self._sums(self._misses))
        self._picks = self._sums(hits) + self._upper * self._later
        self._coupling = self._variance + self._lower * self._upper * self._later

    def _sums(self, values: Array) -> Array:
        return group_sums(values, self._tier, len(self._starts))

    def _from_above(self, factors: Array, terms: Array) -> Array:
        """x[t - 1] = factors[t] x[t] + terms[t] within a list, from 0 at its highest tier."""
        factors, terms = factors * self._continues, unless_zero(self._continues, terms.T).T
        return _scan(_previous(factors[::-1]), _previous(terms[::-1]))[::-1]

    def losses(self) -> Array:
        """Terms that sum to each list's loss."""
        is_clear = self._is_alone & (self._gaps == 0)
        logs = np.where(is_clear, np.log1p(self._below[self._tier]), np.log(self._totals))
        return np.where(self._is_positive, logs - self._gaps, 0)

    def gradient(self) -> Array:
        alone = (self._upper * self._later)[self._tier] - self._misses
        tied = self._shares * self._picks[self._tier] - self._is_positive
        gradient: Array = np.where(self._is_alone, alone, tied)
        return gradient

    def diagonal(self) -> Array:
        shares, tier = self._shares, self._tier
        later = self._from_above(self._lower**2, self._coupling)
        variance = self._coupling + self._upper**2 * later
        others, rest = 1 - shares, shares.copy()
        rest[self._tops] = 0
        others[self._tops] = self._sums(rest)
        diagonal: Array = shares * (others * self._picks[tier] + shares * variance[tier])
        return diagonal

    def products(self, vectors: Array) -> Array:
        tier, shares, origins = self._tier, self._shares[:, None], vectors[self._tops]
        centred = vectors - origins[tier]
        means = np.add.reduceat(shares * centred, self._starts)
        steps = origins - _previous(origins)
        # The mean of a tier and all below it, from that tier's origin.
        terms = self._upper * means.T - unless_zero(self._lower, steps.T)
        leads = steps + means - _previous(_scan(self._lower, terms.T))
        pulls = unless_zero(self._coupling[:, None], leads)
        common = pulls + self._upper[:, None] * self._from_above(self._lower, -pulls)
        products: Array = shares * (
            self._picks[tier, None] * (centred - means[tier]) + common[tier]
        )
        return products
