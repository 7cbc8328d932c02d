"""Group means that are learned from some rows, and then taken from others."""

from typing import NamedTuple

import numpy as np

from .._base._exchange import Intercepts
from .._base._types import Array, ArrayLike, Names
from .._groups._groups import as_groups, total_weights
from .._groups._tables import is_block
from .._inputs._arrays import check_finite
from .._linalg._centres import centre
from ._calls import as_block, eliminate_or_warn
from ._intercepts import intercepts_for


class LearnedMeans(NamedTuple):
    """With one factor, the two terms of `Centres`. New rows find theirs by label."""

    terms: tuple[Intercepts, ...]

    def subtract_from(self, x: Array, groups: ArrayLike, unseen: str) -> Array:
        groups = groups if is_block(groups) else as_groups(groups)
        rows = x.astype(float)
        for term in self.terms:
            if len(means := intercepts_for(term, groups, unseen)) != len(x):
                raise ValueError(f"groups covers {len(means)} rows, but the data has {len(x)}")
            rows -= means
        return rows.astype(x.dtype, copy=False)


def learn_means(
    x: Array, groups: ArrayLike, weights: Array | None, name: str, names: Names
) -> tuple[LearnedMeans, Array]:
    """Also returns what they leave of `x`, which must be finite and have rows."""
    if is_block(groups):
        check_finite(x, name, names)
        block = as_block(groups, weights, len(x))
        removal = eliminate_or_warn("demean", block, x, True)
        assert removal.effects is not None
        learned = LearnedMeans((block._as_intercepts(removal.effects),))
        return learned, removal.residuals.astype(x.dtype, copy=False)
    groups = as_groups(groups)
    centres, residuals = centre(x, groups, weights)
    if not np.isfinite(centres.offsets).all():  # A bad value spoils its whole group.
        check_finite(x, name, names)
    totals = total_weights(groups, weights)
    terms = (centres.shifts, centres.offsets)
    parts = (Intercepts(term, groups.labels, totals, is_zoned=groups._is_zoned) for term in terms)
    return LearnedMeans(tuple(parts)), residuals
