"""A stream's labels, as the 64-bit keys that its engine knows groups by."""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from .._base._types import Array
from .._groups._groups import as_groups
from .._inputs._label_matching import as_hashables, check_same_kind, kind_of
from .._inputs._labels import as_label_array, is_missing


class LabelKeys:
    """Integers are their own keys, until a label of another kind makes a table necessary."""

    __slots__ = ("_next", "_purge_at", "_spelled", "_trusted", "table")

    def __init__(self, keys: Array | None = None, labels: Array | None = None) -> None:
        self.table: dict[Hashable, int] | None = None
        if keys is not None and labels is not None:
            self.table = dict(zip(as_hashables(labels), keys.tolist(), strict=True))
        self._purge_at = 0
        self._next = 0
        self._trusted: set[object] = set()  # The forms of the labels that `key_of` may assign.
        self._spelled: dict[object, int] = {}  # By label as given, which spares converting it.

    def trust_labels_like(self, label: Any) -> None:
        """For one that the stream has read in full and taken without a word."""
        if self.table is not None and getattr(label, "ndim", 0) == 0:
            self._trusted.add(_form_of(label))

    def key_of(self, label: Any, live: Callable[[], Array]) -> Any:
        """What the engine may be offered for a label as given. None if it must be read in full."""
        if self.table is None:
            return label
        # Python holds the two readings of a repeated hour to be equal.
        spelling = (type(label), getattr(label, "fold", 0), label)
        try:
            key = self._spelled.get(spelling)
        except TypeError:
            return None
        if key is None and _form_of(label) in self._trusted and not is_missing(label):
            key = self._spelled[spelling] = int(self.assign(as_label_array([label]), live)[0])
        return key

    def look_up(self, labels: Array, live: Callable[[], Array]) -> Array | None:
        """The keys of distinct labels, or None if one cannot be in the stream."""
        if self.table is None and _are_keys(labels):
            return labels.astype(np.int64)
        table = _identity(live()) if self.table is None else self.table
        keys = [table.get(label) for label in as_hashables(labels)]
        return None if None in keys else np.array(keys, np.int64)

    def assign(self, labels: Array, live: Callable[[], Array]) -> Array:
        """The keys of distinct labels, new ones included. `live` gives the keys in use."""
        if len(labels) == 0 or (self.table is None and _are_keys(labels)):
            return labels.astype(np.int64) if len(labels) else np.zeros(0, np.int64)
        table = _identity(live()) if self.table is None else self.table
        wanted = as_hashables(labels)
        if table and wanted[0] not in table:
            check_same_kind(next(iter(table)), wanted[0], "group", "the stream")
        if len(table) >= self._purge_at:
            in_use = set(live().tolist())
            table = {label: key for label, key in table.items() if key in in_use}
            self._spelled.clear()
            self._purge_at = 2 * len(table) + 64
            self._next = _start_of_widest_gap(sorted(in_use))
        for label in wanted:
            if label not in table:
                table[label], self._next = self._next, self._next + 1
        self.table = table
        return np.array([table[label] for label in wanted], np.int64)

    def labels_of(self, keys: Array) -> tuple[Array, Array]:
        """The sorted labels of the keys, and the position among the keys of each."""
        if self.table is None or len(keys) == 0:
            return keys, np.arange(len(keys))
        labels = {key: label for label, key in self.table.items()}
        groups = as_groups(as_label_array([labels[key] for key in keys.tolist()]))
        return groups.labels, np.argsort(groups.codes)


def _form_of(label: Any) -> object:
    return type(label), kind_of(label), getattr(label, "tzinfo", None) is None


def _are_keys(labels: Array) -> bool:
    return labels.dtype.kind == "i" or (labels.dtype.kind == "u" and labels.max(initial=0) < 2**63)


def _identity(keys: Array) -> dict[Hashable, int]:
    return {key: key for key in keys.tolist()}


def _start_of_widest_gap(keys: list[int]) -> int:
    """The first of a run of unused keys, too long ever to be used up."""
    edges = [-(2**63), *keys, 2**63]
    return edges[max(range(len(keys) + 1), key=lambda at: edges[at + 1] - edges[at])] + 1
