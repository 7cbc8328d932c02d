"""Factorising, and reductions over groups."""

import numpy as np

from ..._base._exchange import Partition
from ..._base._types import Array
from ..._inputs._arrays import read_only


def factorize(keys: Array) -> Partition:
    distinct, codes = np.unique(keys, return_inverse=True)
    return from_codes(codes, len(distinct))


def from_codes(codes: Array, n_groups: int) -> Partition:
    first_rows = np.full(n_groups, -1)
    first_rows[codes[::-1]] = np.arange(len(codes))[::-1]
    sizes = read_only(np.bincount(codes, minlength=n_groups))
    return Partition(None, codes.astype(np.int32), sizes, first_rows)


def from_offsets(offsets: Array) -> Partition:
    sizes = np.diff(offsets)
    return from_codes(np.repeat(np.arange(len(sizes), dtype=np.int32), sizes), len(sizes))


def group_sums(values: Array, codes: Array, n_groups: int) -> Array:
    # Without any rows, bincount would answer in integers.
    return np.bincount(codes, values, n_groups).astype(float, copy=False)


def group_maxima(values: Array, codes: Array, n_groups: int, least: float) -> Array:
    maxima = np.full(n_groups, least)
    np.maximum.at(maxima, codes, values)
    return maxima
