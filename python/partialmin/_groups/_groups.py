"""Rows sorted into groups."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import numpy as np

from .._base._backend import compiled
from .._base._public import public
from .._base._scalars import as_count
from .._base._types import Array, ArrayLike
from .._inputs._arrays import as_integers, read_only, refuse
from .._inputs._labels import read_labels
from .._results import _storage
from ..reference._groups import _partitions as reference

_MOST_GROUPS = 2**31 - 1


@public
class Groups:
    """Labels factorised once, for any number of calls.

    Every function that takes ``groups`` also takes raw labels, and then does this on each call.

    Parameters
    ----------
    labels : (n,) array-like
        Integers, finite floats, booleans, strings, dates or a categorical, in any order. Missing
        labels are refused. Memory does not depend on how large the labels are.

    Examples
    --------
    >>> groups = pm.Groups(["b", "a", "b"])
    >>> groups.labels, groups.codes, groups.sizes
    (array(['a', 'b'], dtype='<U1'), array([1, 0, 1], dtype=int32), array([1, 2]))
    """

    __slots__ = ("__weakref__", "_codes", "_count", "_first_rows", "_handle", "_labels", "_sizes")

    _codes: Array  # Never written, but not marked so, since PyTorch refuses such arrays.
    _count: int
    _first_rows: Array | None  # -1 for an empty group. Kept where finding them was free.
    _handle: object  # The compiled twin of the codes; None if the NumPy backend made them.
    _labels: Array | None  # None stands for 0, 1, 2, ...
    _sizes: Array

    def __init__(self, labels: ArrayLike) -> None:
        self._factorize(labels, "labels")

    def _factorize(self, labels: ArrayLike, name: str) -> Self:
        if isinstance(labels, Groups):
            return self._adopt((labels._handle, labels._codes, labels._sizes), labels._labels)
        keys, indexed = labels, False
        parts = compiled().factorize(keys)
        if parts is None:
            keys, labels, indexed = read_labels(labels, name)
            parts = compiled().factorize(keys) or (None, *reference.factorize(keys))
        return self._adopt(parts, read_only(labels[keys[parts[3]] if indexed else parts[3]]))

    def _adopt(self, parts: tuple[Any, ...], labels: Array | None) -> Self:
        self._handle, self._codes, self._sizes = parts[:3]
        self._first_rows = parts[3] if len(parts) > 3 else None
        self._count, self._labels = len(self._sizes), labels
        return self

    @classmethod
    def from_codes(cls, codes: ArrayLike, n_groups: int) -> Self:
        """Row ``i`` belongs to group ``codes[i]``, in ``range(n_groups)``. Groups may be empty.

        Examples
        --------
        >>> pm.Groups.from_codes([2, 0, 2], 4).sizes
        array([1, 0, 2, 0])
        """
        groups = cls.__new__(cls)
        groups._set_codes(codes, n_groups)
        return groups

    def _set_codes(self, codes: ArrayLike, n_groups: int) -> None:
        codes = as_integers(codes, "codes")
        n_groups = as_count(n_groups, "n_groups", most=_MOST_GROUPS)
        with _room_for(len(codes), n_groups):
            parts = compiled().from_codes(codes, n_groups)
            if parts is None:
                is_outside = (codes < 0) | (codes >= n_groups)
                refuse(is_outside, codes, "codes", f"lie in range({n_groups})")
                parts = (None, *reference.from_codes(codes, n_groups))
        self._adopt(parts, None)

    @classmethod
    def from_offsets(cls, offsets: ArrayLike) -> Self:
        """Group ``g`` has rows ``offsets[g]:offsets[g + 1]``. Groups may be empty.

        The offsets start at 0 and end at the number of rows.

        Examples
        --------
        >>> pm.Groups.from_offsets([0, 2, 2, 3]).codes
        array([0, 0, 2], dtype=int32)
        """
        offsets = as_integers(offsets, "offsets").astype(np.int64, copy=False)
        if len(offsets) == 0 or offsets[0] != 0:
            found = f"offsets[0] = {offsets[0]}" if len(offsets) else "there are none"
            raise ValueError(f"offsets must start at 0, but {found}")
        if (falls := offsets[1:] < offsets[:-1]).any():
            at = np.argmax(falls) + 1
            raise ValueError(
                f"offsets must be non-decreasing, but offsets[{at}] = {offsets[at]} follows "
                f"offsets[{at - 1}] = {offsets[at - 1]}"
            )
        as_count(offsets[-1], "the number of rows", most=2**48)
        with _room_for(offsets[-1], len(offsets) - 1):
            parts = compiled().from_offsets(offsets) or (None, *reference.from_offsets(offsets))
        return cls.__new__(cls)._adopt(parts, None)

    @classmethod
    def from_sizes(cls, sizes: ArrayLike) -> Self:
        """The first ``sizes[0]`` rows make group 0, and so on. Groups may be empty.

        Examples
        --------
        >>> pm.Groups.from_sizes([2, 0, 1]).codes
        array([0, 0, 2], dtype=int32)
        """
        sizes = as_integers(sizes, "sizes")
        refuse(sizes < 0, sizes, "sizes", "be non-negative")
        as_count(int(sizes.sum(dtype=float)), "the number of rows", most=2**48)
        return cls.from_offsets(np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)]))

    @property
    def labels(self) -> Array:
        """The distinct labels, sorted. A categorical keeps its own order, less unused levels."""
        if self._labels is None:
            self._labels = read_only(np.arange(len(self._sizes)))
        return self._labels

    @property
    def codes(self) -> Array:
        """Each row's position in `labels`."""
        return np.frombuffer(self._codes.data.toreadonly(), np.int32)

    @property
    def sizes(self) -> Array:
        """The number of rows in each group."""
        return self._sizes

    @property
    def n_groups(self) -> int:
        return self._count

    @property
    def n_rows(self) -> int:
        return len(self._codes)

    def __repr__(self) -> str:
        return f"<Groups: {self.n_rows} rows in {self.n_groups} groups>"

    def __getstate__(self) -> dict[str, Any]:
        return _storage.pack(codes=self.codes, labels=self.labels)

    def __setstate__(self, state: dict[str, Any]) -> None:
        codes, labels = _storage.unpack(state, Groups, "codes", "labels")
        self._set_codes(codes, len(labels))
        self._labels = read_only(np.array(labels))


@contextmanager
def _room_for(rows: int, groups: int) -> Iterator[None]:
    """These sizes come from the values given, so a small argument can ask for any amount."""
    try:
        yield
    except MemoryError:
        size = (4 * int(rows) + 16 * groups) / 1e9
        raise MemoryError(f"{rows} rows in {groups} groups need {size:.3g} GB") from None


def as_groups(groups: ArrayLike, name: str = "groups") -> Groups:
    if isinstance(groups, Groups):
        return groups
    return Groups.__new__(Groups)._factorize(groups, name)


def handle_for(groups: Groups, rows: int, name: str) -> object:
    """The compiled twin of `groups`, once they are seen to match the rows of argument `name`."""
    if groups.n_rows != rows:
        raise ValueError(f"groups covers {groups.n_rows} rows, but {name} has {rows}")
    if groups._handle is None and (parts := compiled().from_codes(groups.codes, groups.n_groups)):
        groups._handle = parts[0]
    return groups._handle


def anchor_rows(groups: Groups) -> Array:
    """A row of each group, or -1 for an empty one."""
    if groups._first_rows is not None:
        return groups._first_rows
    rows = np.full(groups.n_groups, -1)
    rows[groups.codes] = np.arange(groups.n_rows)
    return rows


def list_order(groups: Groups) -> tuple[Array | None, Groups]:
    """The rows sorted stably by group, or None if they are so already, and their groups then."""
    codes, rows = groups.codes, groups.n_rows
    if not (codes[1:] < codes[:-1]).any():
        return None, groups
    # Several times as fast as a stable argsort.
    order = np.sort(codes * np.int64(rows) + np.arange(rows)) % rows
    return order, Groups.from_sizes(groups.sizes)
