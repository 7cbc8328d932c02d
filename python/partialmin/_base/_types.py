"""The types that recur in signatures, and those that both backends exchange."""

import enum
from collections.abc import Hashable
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]

# Whatever NumPy or Narwhals can read, which no static type describes.
ArrayLike: TypeAlias = Any

Reduction: TypeAlias = Literal["sum", "mean", "none"]

# What every solver of either backend returns: x, value, dual, status, iterations and kkt.
Solution: TypeAlias = tuple[Array, float, Array | bytes, int, int, float]

# A solution, the intercepts, each group's weight, and a flag for each unidentified column.
GroupedSolution: TypeAlias = tuple[Solution, Array, Array, Array]


class Intercepts(NamedTuple):
    """The free part of a grouped fit. With several factors, each field has an entry per factor."""

    values: Any
    labels: Any
    weights: Any  # Each level's total. None for the columns of a matrix.
    names: tuple[Hashable, ...] | None = None  # Of the factors, or of the matrix's columns.


class StandardErrors(NamedTuple):
    kind: str
    stderr: Array
    covariance: Array
    residual_dof: int
    dof_is_exact: bool
    n_clusters: int
    sides: Array  # 1 for a coefficient at its lower bound, -1 at its upper one, and otherwise 0.


class Refusal(enum.IntEnum):
    """Why a stream did not change."""

    NONE = 0
    BAD_NUMBERS = 1
    FORGETFUL = 2
    OTHER_WIDTH = 3
    UNKNOWN_GROUP = 4
    WRONG_WEIGHT = 5


class StreamState(NamedTuple):
    """A stream in flat arrays, as docs/embedding.md describes them."""

    scatter: Array
    keys: Array
    counts: Array
    moments: Array
    row_keys: Array
    rows: Array
    start: Array
    has_spoiled_mean: bool


class RankerSums(NamedTuple):
    """Sums over lists, with v a list's weight, Y its label total and P its probabilities."""

    loglik: float
    exposure_term: float  # v y log(e), by which the loss differs from -loglik.
    weight: float  # v Y.
    gradient: Array
    hessian: Array
    spread: Array  # The outer products of the lists' gradients.
    levels: Array  # v Y times the square of one of the list's rows.


class RowSums(NamedTuple):
    """Rows as their groups' means, and their scatter about those."""

    totals: Array  # Each group's weight.
    shifts: Array  # A row per group. Its mean is the shift plus the offset.
    offsets: Array
    matrix: Array  # The Gram matrix of the centred rows, or rows that have the same one.
    squares: Array  # Bounds the terms that were summed into a Gram matrix's diagonal.
