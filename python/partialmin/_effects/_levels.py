"""Rows against the levels of several factors, which are numbered one factor after another."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

from .._base._exchange import LevelSums, Partition
from .._base._types import Array
from .._groups._groups import Groups
from ..reference._door import engine


def partitions_of(factors: Sequence[Groups]) -> tuple[Partition, ...]:
    return tuple(factor._partition() for factor in factors)


def sum_levels(rows: Array, factors: Sequence[Groups], weights: Array | None) -> LevelSums:
    return engine().sum_levels(rows, partitions_of(factors), weights)


def weigh_levels(factors: Sequence[Groups], weights: Array | None) -> list[Array]:
    """For each factor, the total weight of each level."""
    if weights is None:
        return [factor.sizes.astype(float) for factor in factors]
    return split_levels(sum_levels(weights[:, None], factors, None).by_level[:, 0], factors)


def subtract_levels(rows: Array, factors: Sequence[Groups], effects: Array) -> None:
    engine().subtract_levels(rows, partitions_of(factors), effects)


def connect_levels(factors: Sequence[Groups], weights: Array | None) -> list[Array]:
    """For each factor, the connected set of each level. Rows of weight 0 connect nothing."""
    return split_levels(engine().connect_levels(partitions_of(factors), weights), factors)


def split_levels(stacked: Array, factors: Sequence[Groups]) -> list[Array]:
    ends = accumulate((factor.n_groups for factor in factors), initial=0)
    return [stacked[start:end] for start, end in pairwise(ends)]
