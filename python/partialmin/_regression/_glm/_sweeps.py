"""A Poisson model's best intercepts of one factor, given all else, have a closed form.

Each level's means are multiplied by the ratio of its total outcome to their own total. A sweep does
that for each factor in turn, at a small share of the cost of a Newton step.
"""

import numpy as np

from ..._base._types import Array
from ..._effects._fixed_effects import FixedEffects
from ..._effects._levels import partitions_of, subtract_levels
from ...reference._door import engine


class Sweeper:
    def __init__(self, block: FixedEffects, y: Array) -> None:
        self._factors, self._partitions = block.factors, partitions_of(block.factors)
        self.width = block._structure.width  # Of the effects, whose intercepts come first.
        weighted = y if block.weights is None else y * block.weights
        self._wanted = [
            engine().rescale_and_sum(weighted, None, None, factor) for factor in self._partitions
        ]
        # The factor with the most levels has the least sure effects, so it has the last word.
        self._order = np.argsort([factor.n_groups for factor in self._factors], kind="stable")

    def sweep(self, weighted_means: Array, eta: Array, effects: Array) -> None:
        """Moves `eta` and `effects`, and spoils `weighted_means`."""
        changes, last, ratios = list(self._wanted), None, None
        for at in self._order:
            factor, wanted = self._partitions[at], self._wanted[at]
            ratios = wanted / engine().rescale_and_sum(weighted_means, last, ratios, factor)
            ratios[~((ratios > 0) & (ratios < np.inf))] = 1  # A level without weight.
            changes[at], last = np.log(ratios), factor
        stacked = np.concatenate(changes)
        effects[: len(stacked)] += stacked
        subtract_levels(eta[:, None], self._factors, -stacked[:, None])
