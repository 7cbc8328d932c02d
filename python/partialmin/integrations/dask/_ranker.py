"""The linear ranker, with one pass over the partitions for each Newton step."""

import math
from collections.abc import Callable
from itertools import chain, pairwise
from typing import Any

import dask
import numpy as np

from ..._base._exchange import RankerSums, fields_of
from ..._base._public import public
from ..._base._types import Array, ArrayLike
from ..._groups._groups import Groups, as_groups
from ..._inputs._arrays import as_vector, check_weights
from ..._inputs._labels import positions_in
from ..._ranker._fit import SEPARABLE, RankerFit
from ..._ranker._lists import Lists, column_roundings
from ..._ranker._newton import NEWTON_LIMITS, by_newton
from ..._ranker._objective import Objective, read_limits
from ..._regression._mergeable import concatenate_labels, distinct_labels
from ..._results._status import warn_not_converged
from ._partitions import Partitions, in_a_tree


def _labels(groups: Any, **others: Any) -> Array:
    return np.sort(as_groups(groups).labels)


def _labels_in_their_order(groups: Any, **others: Any) -> Any:
    return distinct_labels(groups, as_groups(groups))


def _census(X: Any, y: Any, groups: Any, exposure: Any = None) -> tuple[int, int, list[Any]]:
    """The rows, the lists, and the least and the greatest label."""
    rows, labels = Lists(X, y, groups, exposure, None).n_rows, _labels(groups)
    return rows, len(labels), [*labels[:1], *labels[-1:]]


def _disjoint_union(*parts: Array) -> Array:
    groups = Groups(np.concatenate(parts))
    if split := groups.labels[groups.sizes > 1][:1].tolist():
        raise ValueError(
            f"list {split[0]!r} spans partitions, and each list must lie within one. Shuffle a "
            "frame by its list column, as in frame.shuffle('query'), or rechunk between lists"
        )
    return groups.labels


def _call(
    method: str, arguments: Any, weights: Any, X: Any, y: Any, groups: Any, exposure: Any = None
) -> Any:
    with np.errstate(all="ignore"):
        result = getattr(Lists(X, y, groups, exposure, weights), method)(*arguments)
    return fields_of(result) if isinstance(result, RankerSums) else result


def _add_sums(*parts: dict[str, Any]) -> dict[str, Any]:
    return {name: sum(part[name] for part in parts) for name in parts[0]}


class _PartitionedLists:
    """The ranker's `Data`."""

    def __init__(self, data: Partitions, list_weights: ArrayLike) -> None:
        self._data, self.names, self.width = data, data.names, data.width
        self.roundings = column_roundings(data.first._meta, self.width)
        rows, lists, ranges = zip(*dask.compute(*data.map(_census)), strict=True)
        self.n_rows, self.n_lists = sum(rows), sum(lists)
        self._weights: dict[int, Array | None] = dict.fromkeys(np.flatnonzero(rows).tolist())
        if self.n_rows == 0:
            raise ValueError("X must have at least one row")
        if any(a[1] >= b[0] for a, b in pairwise(sorted(filter(None, ranges)))):
            labels = [data.apply(at, _labels) for at in self._weights]
            dask.delayed(len)(in_a_tree(_disjoint_union, labels)).compute()
        if list_weights is not None:
            self._share_out(as_vector(list_weights, "list_weights", self.n_lists, "list"))

    def _share_out(self, weights: Array) -> None:
        check_weights(weights, "list_weights")
        parts = dask.compute(
            *(self._data.apply(at, _labels_in_their_order) for at in self._weights)
        )
        known = as_groups(concatenate_labels(parts)).labels
        for at, labels in zip(list(self._weights), parts, strict=True):
            self._weights[at] = weights[positions_in(known, as_groups(labels).labels)]

    def _reduce(self, combine: Callable[..., Any], method: str, *arguments: Any) -> Any:
        parts = [
            self._data.apply(at, _call, method, arguments, w) for at, w in self._weights.items()
        ]
        return in_a_tree(combine, parts).compute()

    def sums(self, coef: Array, scales: Array | None, every: int) -> RankerSums | None:
        if every > 1:
            return None
        return RankerSums(**self._reduce(_add_sums, "sums", coef, scales, 1))

    def peaks(self) -> Array:
        peaks: Array = self._reduce(lambda *parts: np.maximum.reduce(parts), "peaks")
        return peaks

    def gather(self, task: Callable[[Lists], Any]) -> list[Any]:
        answers: list[Any] = self._reduce(lambda *parts: list(chain(*parts)), "gather", task)
        return answers


@public
def fit_ranker(
    X: Any,
    y: Any,
    groups: Any,
    *,
    exposure: Any = None,
    list_weights: ArrayLike = None,
    l2: float = 0.0,
    lower: ArrayLike = -math.inf,
    upper: ArrayLike = math.inf,
    maxiter: int | None = None,
    tol: float | None = None,
    progress: bool = False,
) -> RankerFit:
    """`partialmin.fit_ranker` by Newton's method. A list that spans partitions is refused.

    Each of about eight passes computes the partitions anew, so persist them if they fit in memory.
    `list_weights` is an array in memory, in the order of the labels.
    """
    maxiter, tol = read_limits(maxiter, tol, NEWTON_LIMITS)
    lists = _PartitionedLists(
        Partitions.of(X=X, y=y, groups=groups, exposure=exposure), list_weights
    )
    with np.errstate(all="ignore"):
        objective = Objective(lists, lower, upper, l2)
        fit = RankerFit._from_outcome(objective, by_newton(objective, maxiter, tol, progress))
    if not fit.converged:
        warn_not_converged("fit_ranker", fit, SEPARABLE)
    return fit
