"""The linear ranker, with one pass over the partitions for each Newton step."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain
from typing import Any

import dask
import numpy as np

from ..._base._exchange import RankerSums, fields_of
from ..._base._public import public
from ..._base._types import Array, ArrayLike
from ..._groups._groups import as_groups
from ..._groups._per_group import read_per_group
from ..._inputs._arrays import check_weights, is_sparse
from ..._inputs._frames import frame_kind
from ..._inputs._indexes import check_indexes
from ..._lists._likelihoods import Loss, Ties, check_likelihood, is_listwise
from ..._ranker._errors import Cov, read_cov
from ..._ranker._estimates import from_outcome
from ..._ranker._fit import RankerFit
from ..._ranker._lists import Lists, WeightType, column_roundings
from ..._ranker._newton import NEWTON_LIMITS, by_newton
from ..._ranker._objective import Objective, read_limits
from ..._regression._split_labels import concatenate_labels, distinct_labels, take_in_kind
from ._partitions import Partitions, in_a_tree


def _labels(groups: Any, **others: Any) -> Any:
    return distinct_labels(groups, as_groups(groups))


def _census(X: Any, y: Any, groups: Any, exposure: Any = None) -> tuple[int, int, Any]:
    """The rows, the lists, and the least and the greatest label."""
    lists = as_groups(groups)
    check_indexes(X=X, y=y, groups=groups, exposure=exposure)
    if (rows := Lists(X, y, lists, exposure, None).n_rows) == 0:
        return 0, 0, None
    ends = np.argsort(lists.labels, kind="stable")[[0, -1]]
    return rows, lists.n_groups, take_in_kind(groups, lists._handle.first_rows[ends])


def _overlap(ranges: Sequence[Any]) -> bool:
    ends = as_groups(concatenate_labels(ranges))
    least, greatest = ends.labels[ends.codes].reshape(-1, 2).T
    order = np.argsort(least)
    return bool((greatest[order][:-1] >= least[order][1:]).any())


def _disjoint_union(decoded: Array | None, *parts: Any) -> Any:
    """If there is `decoded`, the parts hold positions in it."""
    labels = concatenate_labels(parts)
    groups = as_groups(labels)
    if len(split := groups.labels[groups.sizes > 1]) > 0:
        label = (split if decoded is None else decoded[split])[:1].tolist()[0]
        raise ValueError(
            f"list {label!r} spans partitions, and each list must lie within one. Shuffle a "
            "frame by its list column, as in frame.shuffle('query'), or rechunk between lists"
        )
    return distinct_labels(labels, groups)


def _call(
    method: str,
    arguments: Any,
    weights: Any,
    model: tuple[WeightType, Loss, Ties],
    X: Any,
    y: Any,
    groups: Any,
    exposure: Any = None,
) -> Any:
    # An array that has crossed the network may be unaligned, and the kernel would decline it.
    arguments = [of.copy() if isinstance(of, np.ndarray) else of for of in arguments]
    with np.errstate(all="ignore"):
        result = getattr(Lists(X, y, groups, exposure, weights, *model), method)(*arguments)
    return fields_of(result) if isinstance(result, RankerSums) else result


def _add_sums(*parts: dict[str, Any]) -> dict[str, Any]:
    return {name: sum(part[name] for part in parts) for name in parts[0]}


class _PartitionedLists:
    """The ranker's `Data`."""

    def __init__(
        self,
        data: Partitions,
        list_weights: ArrayLike,
        weight_type: WeightType,
        loss: Loss,
        ties: Ties,
    ) -> None:
        check_likelihood(loss, ties)
        self._model, self.is_listwise = (weight_type, loss, ties), is_listwise(loss, ties)
        self.loss, self.ties = loss, ties
        self._data, self.names, self.width = data, data.names, data.width
        self.roundings = column_roundings(data.first._meta, self.width)
        rows, lists, ranges = zip(*dask.compute(*data.map(_census)), strict=True)
        self.n_rows = sum(rows)
        self.n_lists = sum(lists) if data.coded is None else data.coded.n_groups
        self._weights: dict[int, Array | None] = dict.fromkeys(np.flatnonzero(rows).tolist())
        if self.n_rows == 0:
            raise ValueError("X must have at least one row")
        if _overlap([ranges[at] for at in self._weights]):
            labels = [data.apply(at, _labels) for at in self._weights]
            union = partial(_disjoint_union, None if data.coded is None else data.coded.labels)
            dask.delayed(len)(in_a_tree(union, labels)).compute()
        if list_weights is not None:
            self._share_out(list_weights)

    def _share_out(self, list_weights: ArrayLike) -> None:
        parts = dask.compute(*(self._data.apply(at, _labels) for at in self._weights))
        labels, coded = concatenate_labels(parts), self._data.coded
        lists = as_groups(labels) if coded is None else coded
        weights = read_per_group(list_weights, "list_weights", lists, "list")
        assert weights is not None
        check_weights(weights, "list_weights")
        codes = lists.codes if coded is None else np.asarray(labels)
        shares = np.split(weights[codes], np.cumsum([len(part) for part in parts])[:-1])
        self._weights = dict(zip(self._weights, shares, strict=True))

    def _reduce(self, combine: Callable[..., Any], method: str, *arguments: Any) -> Any:
        parts = [
            self._data.apply(at, _call, method, arguments, w, self._model)
            for at, w in self._weights.items()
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
    weight_type: WeightType = "sampling",
    l2: ArrayLike = 0.0,
    lower: ArrayLike = -math.inf,
    upper: ArrayLike = math.inf,
    loss: Loss = "softmax",
    ties: Ties = "breslow",
    cov: Cov | None = None,
    clusters: None = None,
    positions: None = None,
    maxiter: int | None = None,
    tol: float | None = None,
    progress: bool = False,
) -> RankerFit:
    """`partialmin.fit_ranker` by Newton's method. A list that spans partitions is refused.

    Each of about eight passes computes the partitions anew, so persist them if they fit in memory.
    `list_weights` is held in memory. `clusters`, `positions` and a sparse `X` are refused.
    """
    maxiter, tol = read_limits(maxiter, tol, NEWTON_LIMITS)
    unsupported = {
        "clusters": clusters is not None or cov == "cluster",
        "positions": positions is not None,
        "a sparse X": is_sparse(getattr(X, "_meta", X)),
    }
    for what, is_given in unsupported.items():
        if is_given:
            raise ValueError(
                f"the Dask ranker does not take {what}; compute the data, and call "
                "partialmin.fit_ranker"
            )
    cov = read_cov(cov, None)
    data = Partitions(X=X, y=y, groups=groups, exposure=exposure)
    lists = _PartitionedLists(data, list_weights, weight_type, loss, ties)
    with np.errstate(all="ignore"):
        objective = Objective(lists, lower, upper, l2)
        found = from_outcome(objective, by_newton(objective, maxiter, tol, progress), cov)
    return RankerFit._of(found, lists, cov, frame_kind(data.first._meta))
