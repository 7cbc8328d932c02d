"""Arguments with one entry per group, which a pandas index may name."""

from typing import Any

import numpy as np

from .._base._extras import if_imported
from .._base._types import Array, ArrayLike
from .._inputs._arrays import as_vector
from .._inputs._label_matching import check_same_zoning, positions_in
from .._inputs._names import is_default, warn_of_position
from ._groups import Groups, as_groups


def read_per_group(value: ArrayLike, name: str, groups: Groups, per: str) -> Array | None:
    """In the order of the groups' labels. A series may name further groups, which are left out."""
    if value is None:
        return None
    order = order_of_groups(value, name, groups.labels, groups._has_names, groups._is_zoned)
    return as_vector(value if order is None else value.iloc[order], name, groups.n_groups, per)


def order_of_groups(
    value: Any, name: str, labels: Array, has_names: bool = True, is_zoned: bool | None = None
) -> Array | None:
    """Where each label is in the index of a series, or None if it is to be read by position."""
    pandas = if_imported("pandas")
    if pandas is None or not isinstance(value, pandas.Series) or is_default(value.index):
        return None
    order = _find(labels, value.index, name, is_zoned)
    if not has_names:
        # Numbers that merely count the groups need not be the ids that the index holds.
        if order is not None and len(value) == len(labels) and (np.diff(order) < 0).any():
            warn_of_position(name, "the order of groups that have no labels")
        return None
    if order is None and len(value) == len(labels):
        warn_of_position(name, "the groups' labels")
    return order


def _find(labels: Array, index: Any, name: str, is_zoned: bool | None) -> Array | None:
    try:
        named = as_groups(index.to_flat_index(), name)
    except (TypeError, ValueError):  # Whatever cannot be labels names no group.
        return None
    positions = positions_in(named.labels, labels)
    if named.n_groups < named.n_rows or (positions < 0).any():
        return None
    check_same_zoning(is_zoned, named._is_zoned, f"the index of {name}", "groups")
    order: Array = named._handle.first_rows[positions]
    return order
