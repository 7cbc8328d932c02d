"""Factorising, into codes and read-only sizes, and reductions over groups."""

import numpy as np

from ..._base._types import Array
from ..._inputs._arrays import read_only


def factorize(keys: Array) -> tuple[Array, Array, Array]:
    """Also returns each group's first row."""
    _, first_rows, codes = np.unique(keys, return_index=True, return_inverse=True)
    return *from_codes(codes, len(first_rows)), first_rows


def from_codes(codes: Array, n_groups: int) -> tuple[Array, Array]:
    return codes.astype(np.int32), read_only(np.bincount(codes, minlength=n_groups))


def from_offsets(offsets: Array) -> tuple[Array, Array]:
    sizes = np.diff(offsets)
    return np.repeat(np.arange(len(sizes), dtype=np.int32), sizes), read_only(sizes)


def group_sums(values: Array, codes: Array, n_groups: int) -> Array:
    # Without any rows, bincount would answer in integers.
    return np.bincount(codes, values, n_groups).astype(float, copy=False)


def group_maxima(values: Array, codes: Array, n_groups: int, least: float) -> Array:
    maxima = np.full(n_groups, least)
    np.maximum.at(maxima, codes, values)
    return maxima
