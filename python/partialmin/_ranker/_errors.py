"""The covariance of a ranker's coefficients: classical, or a sandwich by list or by cluster."""

from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from .._base._scalars import check_choice
from .._base._types import Array, ArrayLike
from .._groups._groups import Groups, as_groups
from .._inputs._relevance import origin_rows
from .._linalg._rank import Directions
from .._linalg._sandwich import sandwich
from ._lists import Lists
from ._objective import Objective, Point

Cov: TypeAlias = Literal["classical", "robust", "cluster"]


class Errors(NamedTuple):
    stderr: Array
    robust_stderr: Array
    covariance: Array


class Clusters(NamedTuple):
    codes: Array  # One for each row, in list order.
    n_with_weight: int


def read_cov(cov: Any, clusters: object) -> Cov | None:
    """None if neither was given."""
    if cov is None:
        return None if clusters is None else "cluster"
    check_choice(cov, "cov", ("classical", "robust", "cluster"))
    if cov == "cluster" and clusters is None:
        raise ValueError("cov='cluster' needs clusters, one label per row")
    checked: Cov = cov
    return checked


def read_row_labels(labels: ArrayLike, name: str, rows: int) -> Groups:
    """Several columns would be read as one composite label, which a regression's are not."""
    shape: tuple[int, ...] = getattr(labels, "shape", ())
    if len(shape) == 2 and shape[1] > 1:
        raise ValueError(f"{name} must be one label per row, got shape {shape}")
    groups = as_groups(labels, name)
    if groups.n_rows != rows:
        raise ValueError(f"{name} must be one label per row of X ({rows}), got {groups.n_rows}")
    return groups


def read_clusters(labels: ArrayLike, lists: Lists) -> Clusters:
    clusters, given = read_row_labels(labels, "clusters", lists.n_rows), lists.given_groups
    firsts = clusters.codes[given._handle.first_rows[given.codes]]
    if (differs := clusters.codes != firsts).any():
        row = np.argmax(differs)
        first, other = clusters.labels[[firsts[row], clusters.codes[row]]].tolist()
        raise ValueError(
            "clusters must be constant within each list, but list "
            f"{given.labels[[given.codes[row]]].tolist()[0]!r} has both {first!r} and {other!r}"
        )
    codes = lists.in_list_order(clusters.codes)
    counted = np.unique(codes[(lists.y > 0) & (lists.all_weights() > 0)[lists.groups.codes]])
    if len(counted) == 1:
        raise ValueError(
            "clusters must have at least 2 labels with a positive and some weight, got only "
            f"{clusters.labels[counted].tolist()[0]!r}; omit clusters, or pass cov='robust' alone"
        )
    return Clusters(codes, len(counted))


def summing(weights: Array, codes: Array, n_codes: int = 0) -> Any:
    """The sparse matrix that sums rows, times their weights, by their codes."""
    from scipy.sparse import csc_array

    shape = n_codes or codes.max(initial=0) + 1, len(codes)
    return csc_array((weights, codes, np.arange(len(codes) + 1)), shape).tocsr()


def cluster_products(lists: Lists, clusters: Clusters, coef: Array, units: Array) -> Array:
    """The outer products of the clusters' gradients, for the columns times `units`."""
    codes = lists.groups.codes
    gaps = lists.x * units
    gaps -= gaps[origin_rows(lists.y, codes, lists.n_lists)].repeat(lists.groups.sizes, axis=0)
    _, slopes = lists.likelihood(gaps @ (coef / units))
    gradients = summing(slopes, clusters.codes) @ gaps
    products: Array = gradients.T @ gradients
    return products


def find_errors(
    objective: Objective,
    point: Point,
    is_held: Array,
    diverging: Array,
    cov: Cov | None,
    by_cluster: Array | None,
) -> Errors:
    """`by_cluster` holds the outer products of the clusters' gradients, if there are clusters."""
    free = ~is_held & (objective.is_penalised | ~objective.is_void)
    # The noise of an identified column may be that of an outlier, which no longer counts.
    noise = objective.squared_noise * objective.undetermined
    directions = Directions.of_gram(point.hessian * free * free[:, None], noise)
    whitening = directions.whitening()
    is_unknown = diverging | directions.dependent() | objective.undetermined
    scales = np.where(is_unknown, np.nan, objective.units)

    def around(products: Array) -> Any:
        return sandwich(whitening, whitening.T @ products @ whitening, scales)

    by_list = point.sums.gradient_products
    robust = chosen = around(by_list if by_cluster is None else by_cluster)
    if cov in (None, "classical"):
        chosen = sandwich(whitening, np.eye(whitening.shape[1]), scales)
    elif cov == "robust" and by_cluster is not None:
        chosen = around(by_list)
    return Errors(chosen.stderr, robust.stderr, chosen.matrix)
