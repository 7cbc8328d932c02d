"""Group means in two terms, whose sum has more digits than one float holds.

The kernels keep means so too, and `demean` is the way to centre rows on their own groups. This is
for where the means must be kept, to merge them or to centre other rows.
"""

from typing import NamedTuple

import numpy as np

from .._base._types import Array
from .._groups._groups import Groups
from .._groups._means import read_and_project


class Centres(NamedTuple):
    """A row per group. Its mean is the shift plus the offset."""

    shifts: Array
    offsets: Array

    def subtract_from(self, x: Array, codes: Array) -> Array:
        rows: Array = x - self.shifts.take(codes, axis=0)
        rows -= self.offsets.take(codes, axis=0)
        return rows


def centre(x: Array, groups: Groups, weights: Array | None) -> tuple[Centres, Array]:
    """Also returns the centred rows, which have the type of `x`."""
    rows = read_and_project("demean", x, groups, groups, weights, None)
    # Any row of a group serves as its shift, and what is left of that row gives the offset.
    chosen = groups._handle.first_rows
    if weights is not None:
        chosen = np.where(chosen < 0, -1, _heavy_rows(groups, weights))
    terms = x.take(chosen, axis=0).astype(float), -rows.take(chosen, axis=0).astype(float)
    for term in terms:
        term[chosen < 0] = 0
    return Centres(*terms), rows


def _heavy_rows(groups: Groups, weights: Array) -> Array:
    """One of each group's heaviest rows, since a light one may lie far from the mean."""
    heaviest, rows = np.zeros(groups.n_groups), np.zeros(groups.n_groups, np.intp)
    np.maximum.at(heaviest, groups.codes, weights)
    found = np.flatnonzero(weights == heaviest[groups.codes])
    rows[groups.codes[found]] = found
    return rows
