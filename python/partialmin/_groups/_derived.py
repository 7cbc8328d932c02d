"""Groups that are made from others: of some of their rows, or of their combinations."""

from collections.abc import Sequence

import numpy as np

from .._base._types import Array
from ._groups import Groups, as_groups


def take_rows(factor: Groups, rows: Array) -> Groups:
    """With all its labels, even those that are left without a row."""
    taken = Groups._labelled(factor.codes[rows], factor.labels)
    taken._has_names, taken._is_zoned = factor._has_names, factor._is_zoned
    return taken


def take_rows_and_their_labels(factor: Groups, rows: Array) -> Groups:
    """Without the labels that have no row left."""
    kept = as_groups(factor.codes[rows])
    return kept._adopt(kept._handle, factor.labels[kept.labels], factor._is_zoned)


def number_pairs(first: Array, stride: int, second: Array) -> tuple[Groups, Array]:
    """A cell for each distinct pair, and each cell's ``first * stride + second``, in order."""
    keys = np.multiply(first, stride, dtype=np.int64)
    keys += second
    if (keys[1:] > keys[:-1]).all():  # As in a sorted panel.
        return Groups.from_codes(np.arange(len(keys), dtype=np.int32), len(keys)), keys
    cells = as_groups(keys)
    return cells, cells.labels


def intersect(factors: Sequence[Groups]) -> Groups:
    """A group for each combination that has a row. Numbering pair by pair lets no code overflow."""
    joint = factors[0]
    for factor in factors[1:]:
        joint = number_pairs(joint.codes, factor.n_groups, factor.codes)[0]
    return joint
