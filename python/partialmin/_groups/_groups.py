"""Rows sorted into groups."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import numpy as np

from .._base._backend import Declined, compiled, is_native
from .._base._exchange import Partition
from .._base._public import public
from .._base._scalars import as_count
from .._base._types import Array, ArrayLike
from .._inputs import _plain_frames
from .._inputs._arrays import as_integers, read_only, refuse
from .._inputs._indexes import RowIndex, keep_index, restore_index, store_index
from .._inputs._labels import read_labels
from .._results._storage import Fields, Stored
from ..reference._door import answer
from ._shortcuts import factorize_text, keys_by_copies

_MOST_GROUPS = 2**31 - 1


@public
class Groups(Stored):
    """Labels factorised once, for any number of calls.

    Every function that takes ``groups`` also takes raw labels, and then does this on each call.

    Parameters
    ----------
    labels : (n,) array-like
        Integers, finite floats, booleans, strings, dates or a categorical, in any order. Missing
        labels are refused. Memory does not depend on how large the labels are. A later call warns
        if its pandas arguments have another index than these labels had.

    Examples
    --------
    >>> groups = pm.Groups(["b", "a", "b"])
    >>> groups.labels, groups.codes, groups.sizes
    (array(['a', 'b'], dtype='<U1'), array([1, 0, 1], dtype=int32), array([1, 2]))
    """

    __slots__ = (
        "__weakref__",
        "_codes",
        "_count",
        "_handle",
        "_has_names",
        "_is_zoned",
        "_labels",
        "_row_index",
    )

    _handle: Partition  # What the backends take.
    _labels: Array | None  # None stands for 0, 1, 2, ...
    _has_names: bool  # Whether the user gave the labels.
    _is_zoned: bool | None  # Whether the labels are times that had a zone. None if not known.
    _row_index: RowIndex | None
    # PyTorch's compiler traces these two, and cannot look inside the handle.
    _codes: Array
    _count: int

    _migrations = (lambda fields: fields.update(has_names=True, is_zoned=None, row_index=None),)

    def __init__(self, labels: ArrayLike) -> None:
        self._factorize(labels, "labels")

    def _factorize(self, labels: ArrayLike, name: str) -> Self:
        if isinstance(labels, Groups):
            self._adopt(labels._handle, labels._labels, labels._is_zoned, labels._row_index)
            self._has_names = labels._has_names
            return self
        numbers: Any
        if type(labels) is np.ndarray:
            numbers, rows = labels, None
        else:
            numbers, rows = _plain_frames.numbers(labels), keep_index(labels, only_warns=True)
        partition = compiled().factorize(numbers)
        if type(partition) is not Declined:
            return self._adopt(partition, read_only(numbers[partition.first_rows]), row_index=rows)
        if is_native() and (text := factorize_text(labels)):
            return self._adopt(text.partition, read_only(text.labels), row_index=rows)
        read = (is_native() and keys_by_copies(labels, name)) or read_labels(labels, name)
        partition = answer(lambda backend: backend.factorize(read.keys), entries=len(read.keys))
        distinct = read_only(read.labels_at(partition.first_rows))
        return self._adopt(partition, distinct, read.is_zoned, rows)

    def _adopt(
        self,
        partition: Partition,
        labels: Array | None,
        is_zoned: bool | None = False,
        row_index: RowIndex | None = None,
    ) -> Self:
        self._handle, self._labels, self._has_names = partition, labels, labels is not None
        self._is_zoned, self._row_index = is_zoned, row_index
        self._codes, self._count = partition.codes, len(partition.sizes)
        return self

    @classmethod
    def _labelled(cls, codes: ArrayLike, labels: Array) -> Self:
        """Row ``i`` has the label ``labels[codes[i]]``. The labels keep their order."""
        return cls.__new__(cls)._adopt(_partition_of_codes(codes, len(labels)), read_only(labels))

    def _without_labels(self) -> Self:
        """The same groups, known by their positions."""
        return type(self).__new__(type(self))._adopt(self._handle, None)

    def _partition(self) -> Partition:
        """The handle, which the reference may have made, in a form that suits the backend."""
        if self._handle.native is None and is_native():
            self._handle = _partition_of_codes(self._codes, self._count)
        return self._handle

    @classmethod
    def from_codes(cls, codes: ArrayLike, n_groups: int) -> Self:
        """Row ``i`` belongs to group ``codes[i]``, in ``range(n_groups)``. Groups may be empty.

        Examples
        --------
        >>> pm.Groups.from_codes([2, 0, 2], 4).sizes
        array([1, 0, 2, 0])
        """
        partition, rows = _partition_of_codes(codes, n_groups), keep_index(codes, only_warns=True)
        return cls.__new__(cls)._adopt(partition, None, row_index=rows)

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
            partition = answer(lambda backend: backend.from_offsets(offsets), entries=len(offsets))
        return cls.__new__(cls)._adopt(partition, None)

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
            self._labels = read_only(np.arange(self._count))
        return self._labels

    @property
    def codes(self) -> Array:
        """Each row's position in `labels`."""
        return np.frombuffer(self._codes.data.toreadonly(), np.int32)

    @property
    def sizes(self) -> Array:
        """The number of rows in each group."""
        return self._handle.sizes

    @property
    def n_groups(self) -> int:
        return self._count

    @property
    def n_rows(self) -> int:
        return len(self._codes)

    def __repr__(self) -> str:
        return f"<Groups: {self.n_rows} rows in {self.n_groups} groups>"

    def _store(self) -> Fields:
        return {
            "codes": self.codes,
            "labels": self.labels,
            "has_names": self._has_names,
            "is_zoned": self._is_zoned,
            "row_index": store_index(self._row_index),
        }

    def _restore(self, fields: Fields) -> None:
        labels = read_only(np.array(fields["labels"]))
        partition = _partition_of_codes(fields["codes"], len(labels))
        self._adopt(partition, labels, fields["is_zoned"], restore_index(fields["row_index"]))
        self._has_names = fields["has_names"]


def _partition_of_codes(codes: ArrayLike, n_groups: int) -> Partition:
    codes = as_integers(codes, "codes")
    n_groups = as_count(n_groups, "n_groups", most=_MOST_GROUPS)

    def check() -> None:
        refuse((codes < 0) | (codes >= n_groups), codes, "codes", f"lie in range({n_groups})")

    with _room_for(len(codes), n_groups):
        return answer(
            lambda backend: backend.from_codes(codes, n_groups), entries=len(codes), check=check
        )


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


def check_covers(groups: Groups, rows: int, name: str) -> None:
    """`name` is the argument that has so many rows."""
    if groups.n_rows != rows:
        raise ValueError(f"groups covers {groups.n_rows} rows, but {name} has {rows}")


def total_weights(groups: Groups, weights: Array | None) -> Array:
    totals = (
        groups.sizes if weights is None else np.bincount(groups.codes, weights, groups.n_groups)
    )
    return totals.astype(float)
