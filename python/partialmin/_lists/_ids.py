"""The `groups` of a function on lists, as its kernel is first offered them."""

from typing import Any

import numpy as np

from .._base._types import ArrayLike
from .._groups._groups import Groups, as_groups

_ID_TYPES = frozenset(map(np.dtype, ["int64", "int32"]))


class PlainIds:
    """An array of integers, which the kernels read as it is: they need less than a `Groups`."""

    __slots__ = ("_handle",)

    def __init__(self, ids: Any) -> None:
        self._handle = ids


def as_lists(groups: ArrayLike) -> Groups | PlainIds:
    if isinstance(groups, Groups):
        return groups
    if type(groups) is np.ndarray and groups.dtype in _ID_TYPES:
        return PlainIds(groups)
    return as_groups(groups)


def numbered(lists: Groups | PlainIds) -> Groups:
    """For the reader, once the kernel has declined."""
    return lists if isinstance(lists, Groups) else as_groups(lists._handle)
