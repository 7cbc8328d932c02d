"""The records that both backends return. The extension fills their slots by name."""

import enum
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any, TypeVar, dataclass_transform

from ._types import Array, Names

_Record = TypeVar("_Record")


@dataclass_transform()
def exchanged(record: type[_Record]) -> type[_Record]:
    return dataclass(slots=True, eq=False, repr=False)(record)


def fields_of(record: Any) -> dict[str, Any]:
    """Unlike `dataclasses.asdict`, this copies nothing."""
    return {field.name: getattr(record, field.name) for field in fields(record)}


@exchanged
class Partition:
    """Rows sorted into groups."""

    native: object  # The extension's own form of it; None if the reference made it.
    codes: Array  # Never written, but not marked so, since PyTorch refuses such arrays.
    sizes: Array
    first_rows: Array  # -1 for an empty group.


@exchanged
class LabelledPartition:
    partition: Partition
    labels: list[str]


@exchanged
class RowSums:
    """Rows as their groups' means, and their scatter about those."""

    totals: Array  # Each group's weight.
    shifts: Array  # A row per group, or one for all. A mean is the shift plus the offset.
    offsets: Array
    matrix: Array  # The Gram matrix of the centred rows, or rows that have the same one.
    squares: Array  # Bounds the terms that were summed into a Gram matrix's diagonal.


@exchanged
class KnownLabels:
    """What `ListwiseLoss` has found out. SegmentProblem, in cpp/src/lists/, defines the fields."""

    bound: float
    lone_positives: Array | None
    lone_labels: Array | None


class Rule(enum.IntEnum):
    """How equal labels share a list."""

    BRESLOW = 0
    EFRON = 1
    EXACT = 2


class ColumnOp(enum.IntEnum):
    SUM = 0
    MAX = 1
    LOGSUMEXP = 2
    SOFTMAX = 3
    LOG_SOFTMAX = 4
    SOFTMAX_BACKWARD = 5
    LOG_SOFTMAX_BACKWARD = 6

    @property
    def answers_per_row(self) -> bool:
        return self >= ColumnOp.SOFTMAX


class Metric(enum.IntEnum):
    EXPONENTIAL_NDCG = 0
    LINEAR_NDCG = 1
    RECIPROCAL_RANK = 2


@exchanged
class LevelSums:
    by_level: Array  # Each level's weighted sum of the rows.
    squares: Array  # Each column's weighted sum of squares.


@exchanged
class Cells:
    """The Schur complement that is left when the first of several factors is eliminated."""

    handle: Any
    count: int
    diagonal: Array


@exchanged
class SparseRows:
    """A symmetric matrix in compressed rows."""

    offsets: Array
    columns: Array
    values: Array
    diagonal: Array


@exchanged
class SparseCholesky:
    handle: Any
    entries: int
    nullity: int
    is_complete: bool


@exchanged
class Intercepts:
    """The free part of a grouped fit. With several factors, each field has an entry per factor."""

    values: Any
    labels: Any
    weights: Any  # Each level's total. None for the columns of a matrix.
    names: Names = None  # Of the factors, or of the matrix's columns.
    is_zoned: Any = None  # Whether the labels are times that had a zone, if that is known.
    # Gives random changes of the values that change no fitted row, one to a column, if known.
    # They can cost another solve, which only a prediction should pay for.
    find_null_vectors: Callable[[], Array | None] | None = None
    # None if no factor has slopes. Otherwise, for each, None or a row per level and a column per
    # variable, such that a row's effect is its level's value plus these times its variables.
    slopes: Any = None
    local: Any = None  # With slopes, the `LocalEffects` that predictions are made from.


class Refusal(enum.Enum):
    """Why rows that are valid in themselves could not be removed from a stream."""

    UNKNOWN_GROUP = enum.auto()
    WRONG_WEIGHT = enum.auto()


@exchanged
class Times:
    """Each row's time is its number times the unit."""

    numbers: Array  # int64 or float64.
    unit: int


@exchanged
class Tally:
    """The rows of a replay whose answers have some fault."""

    count: int
    first: int


@exchanged
class StreamState:
    """A stream in flat arrays, as docs/streams.md describes them."""

    scatter: Array
    keys: Array
    counts: Array
    moments: Array
    row_keys: Array
    rows: Array
    times: Array
    start: Array
    epsilons: Array
    has_spoiled_mean: bool


@exchanged
class RankerSlope:
    """The fields of `RankerSums` that a search needs at every step."""

    loglik: float
    weight: float
    gradient: Array


@exchanged
class RankerSums:
    """Sums over lists, with v a list's weight, Y its label total and P its probabilities."""

    loglik: float
    exposure_term: float  # v y log(e), by which the loss differs from -loglik.
    weight: float  # v Y.
    gradient: Array
    hessian: Array
    gradient_products: Array  # The outer products of the lists' gradients.
    raw_squares: Array  # v Y times the square of one of the list's rows.
    gap_squares: Array  # Of all the rows less that row of their list, with no weights.
