"""Grouped least squares and demeaning. Groups may span partitions."""

import math
from typing import Any, Literal

import dask.array
import numpy as np

from ..._base._public import public
from ..._base._types import ArrayLike
from ..._base._warnings import warn
from ..._groups._groups import Groups
from ..._groups._tables import is_table
from ..._inputs import _frames
from ..._inputs._arrays import as_floats, as_optional_vector, as_target
from ..._inputs._columns import column_epsilons, read_features, read_features_in_place
from ..._inputs._indexes import check_indexes
from ..._inputs._options import read_options
from ..._regression._covariances import OVER_TIME, check_cov
from ..._regression._errors_in_parts import ScoreSums, errors_of_parts, merge_scores, sum_scores
from ..._regression._grouped_fit import GroupedFit
from ..._regression._mergeable import (
    GroupSummary,
    merge,
    solve_summary,
    subtract_means,
    summarise,
    summary_of_no_rows,
)
from ..._regression._scores import Influence, Rows
from ..._regression._standard_errors import Sandwich, warn_if_vanishing
from ..._results._status import warn_not_converged
from ._partitions import Partitions, in_a_tree, is_frame


def _summarise(
    Z: Any, groups: Any, p: Any = None, weights: Any = None, clusters: Any = None
) -> GroupSummary | None:
    check_indexes(Z=Z, p=p, groups=groups, weights=weights, clusters=clusters)
    z, names = read_features(Z, "Z") if p is None else read_features_in_place(Z, "Z")
    p = None if p is None else as_target(p, "p", len(Z), "Z")
    weights = as_optional_vector(weights, "weights", len(Z), "row")
    epsilons = column_epsilons(Z, 1 if Z.ndim == 1 else Z.shape[1])
    return summarise(z, p, groups, weights, names, epsilons)


def _sum_scores(
    summary: GroupSummary,
    influence: Influence,
    Z: Any,
    p: Any,
    groups: Any,
    weights: Any = None,
    clusters: Any = None,
) -> ScoreSums | None:
    z = read_features(Z, "Z")[0]
    rows = Rows(
        z, as_target(p, "p", len(z), "Z"), as_optional_vector(weights, "weights", len(z), "row")
    )
    return sum_scores(summary, influence, rows, groups, clusters)


def _subtract(summary: GroupSummary | None, Z: Any, groups: Any, weights: Any = None) -> Any:
    return _frames.like(
        Z, subtract_means(read_features(Z, "Z")[0], groups, summary).reshape(Z.shape)
    )


def _one_factor(groups: Any) -> Any:
    if groups is None or (not isinstance(groups, Groups) and np.ndim(groups) != 1):
        raise ValueError("groups must be 1-D, one label per row; Dask fits take one factor")
    return groups


def _check_cov(cov: str | None, clusters: Any, **over_time: Any) -> None:
    way_out = "compute the columns, and pass them to partialmin.grouped_nnls"
    if cov in OVER_TIME:
        raise ValueError(f"Dask fits do not offer cov={cov!r}; {way_out}")
    check_cov(cov, clusters=clusters, **over_time)
    is_labels = clusters is None or isinstance(clusters, Groups)
    if not is_labels and (is_table(clusters) or np.ndim(clusters) != 1):
        raise ValueError(f"clusters must be 1-D, one label per row; for several ways, {way_out}")


@public
def grouped_nnls(
    Z: Any,
    p: Any,
    groups: Any,
    *,
    weights: Any = None,
    lower: ArrayLike = 0.0,
    upper: ArrayLike = math.inf,
    total: float | None = None,
    constraints: Any = None,
    l1: ArrayLike = 0.0,
    l2: ArrayLike = 0.0,
    penalty: ArrayLike = None,
    x0: ArrayLike = None,
    cov: Literal["classical", "robust", "cluster"] | None = None,
    clusters: Any = None,
    unit: None = None,
    time: None = None,
    lags: None = None,
) -> GroupedFit:
    """`partialmin.grouped_nnls`, with the same accuracy and the same standard errors.

    It takes one pass. Robust and clustered errors take a second, which computes the partitions
    anew, so persist them if they fit in memory. Groups and clusters may span partitions.
    Several-way clusters, Newey-West and Driscoll-Kraay need the rows in memory, and are refused.

    Examples
    --------
    >>> import dask.array as da
    >>> from partialmin.integrations.dask import grouped_nnls
    >>> size, price, town = da.from_array([[1, 2, 1, 2], [12, 14, 22, 24], [0, 0, 1, 1]], (3, 3))
    >>> grouped_nnls(size, price, town).intercepts.round(12)
    array([10., 20.])
    """
    _check_cov(cov, clusters, unit=unit, time=time, lags=lags)
    data = Partitions(Z=Z, p=p, groups=_one_factor(groups), weights=weights, clusters=clusters)
    options = read_options(
        data.width, data.names, lower=lower, upper=upper, total=total,
        constraints=constraints, l1=l1, l2=l2, penalty=penalty, x0=x0,
    )  # fmt: skip
    merged, needs_scores = in_a_tree(merge, data.map(_summarise)), cov in ("robust", "cluster")
    if needs_scores:
        merged = merged.persist()  # The workers share it out among themselves.
    summary = merged.compute() or summary_of_no_rows(data.width)
    solution, scatter = solve_summary(summary, options, data.coded)
    errors = None
    if cov is not None:
        sandwich, scores = Sandwich(scatter, solution, options), None
        if needs_scores:
            influence = dask.delayed(sandwich.influence, traverse=False)
            scores = in_a_tree(merge_scores, data.map(_sum_scores, merged, influence)).compute()
        errors = errors_of_parts(cov, sandwich, summary, scores)
        warn_if_vanishing(errors, data.names)
    kind = _frames.frame_kind(getattr(Z, "_meta", Z))
    fit = GroupedFit._of(solution, data.names, errors, options, kind)
    if not fit.converged:
        warn_not_converged("grouped_nnls", fit)
    return fit


def _as_new_frame(parts: list[Any], z: Any, meta: Any) -> Any:
    from dask.dataframe import from_delayed

    if not z.known_divisions and z.npartitions > 1:
        warn(
            "demean's arguments are not columns of one Dask frame, and Z has unknown divisions. "
            "Dask would pair the result with Z's frame by index, which mixes up rows if the index "
            "repeats. Take Z, groups and weights from one frame",
            UserWarning,
        )
    return from_delayed(parts, meta, z.divisions if z.known_divisions else None)


@public
def demean(Z: Any, groups: Any, *, weights: Any = None) -> Any:
    """`partialmin.demean`, as a lazy collection of the kind that `Z` is.

    Computing it takes two passes. Dask keeps the partitions between them, and spills to disk those
    that do not fit in memory. If the arguments are columns of one frame, the result can be
    assigned to that frame.
    """
    data = Partitions(Z=Z, groups=_one_factor(groups), weights=weights)
    z = data.first
    empty = as_floats(z._meta, "Z", (1, 2))
    if data.share_a_frame:
        summary = data.reduce_in_frame(merge, _summarise)
        return data.map_in_frame(_subtract, _frames.like(z._meta, empty), summary)
    parts = data.map(_subtract, in_a_tree(merge, data.map(_summarise)))
    if is_frame(z):
        return _as_new_frame(parts, z, _frames.like(z._meta, empty))
    shapes = ((rows, *z.shape[1:]) for rows in z.chunks[0])
    blocks = [
        dask.array.from_delayed(*pair, meta=empty) for pair in zip(parts, shapes, strict=True)
    ]
    return dask.array.concatenate(blocks, allow_unknown_chunksizes=True)
