"""The labels of rows that lie in several parts, whose types need not agree."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._base._types import Array
from .._groups._groups import Groups, as_groups


def take_in_kind(labels: Any, rows: Array) -> Any:
    """From an array or a pandas series, and as the same kind of thing."""
    if isinstance(labels, np.ndarray):
        return labels[rows]
    return sys.modules["pandas"].Series(labels.array.take(rows), dtype=labels.dtype)


def distinct_labels(labels: Any, groups: Groups) -> Any:
    """`groups.labels` in the type of `labels`, which keeps a time zone or a categorical's order."""
    return take_in_kind(labels, groups._handle.first_rows)


def concatenate_labels(parts: Sequence[Any]) -> Any:
    """Labels that differ stay different, as 1 and "1" would not in NumPy."""
    if all(isinstance(part, np.ndarray) for part in parts):
        kinds = {part.dtype.kind for part in parts}
        if len(kinds) == 1 or (kinds <= set("biuf") and _fit_floats(parts)):
            return np.concatenate(parts)
        # As objects, nanosecond times would turn into integers.
        objects = (list(part) if part.dtype.kind in "mM" else part.tolist() for part in parts)
        return np.fromiter((label for part in objects for label in part), object)
    pandas = sys.modules["pandas"]
    joined = pandas.concat(parts, ignore_index=True)
    if joined.dtype.kind == "f" and not _fit_floats([np.asarray(part) for part in parts]):
        return pandas.concat([part.astype(object) for part in parts], ignore_index=True)
    return joined


def _fit_floats(parts: Sequence[Array]) -> bool:
    return all(part.dtype.kind == "f" or (abs(part.astype(float)) < 2**53).all() for part in parts)


def positions_among(known: Any, wanted: Any) -> Array:
    """Where each wanted label is among the distinct known ones, or -1."""
    both = as_groups(concatenate_labels([known, wanted]))
    positions = np.full(both.n_groups, -1)
    positions[both.codes[: len(known)]] = np.arange(len(known))
    found: Array = positions[both.codes[len(known) :]]
    return found
