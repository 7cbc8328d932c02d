"""Segment operations on each column of a matrix."""

from collections.abc import Callable

import numpy as np

from ..._base._exchange import ColumnOp, Partition
from ..._base._types import Array
from ..._inputs._outputs import deliver
from .._groups._partitions import group_maxima, group_sums
from ._segments import segment_log_softmax, segment_logsumexp, segment_softmax

_SOFTMAX_FAMILY: dict[ColumnOp, Callable[..., Array]] = {
    ColumnOp.LOGSUMEXP: segment_logsumexp,
    ColumnOp.SOFTMAX: segment_softmax,
    ColumnOp.LOG_SOFTMAX: segment_log_softmax,
}


@np.errstate(all="ignore")
def segment_columns(
    op: ColumnOp, x: Array, upstream: Array | None, lists: Partition, out: Array | None
) -> Array:
    if x.ndim == 1:
        return deliver(_on_vector(op, x.astype(float), upstream, lists), out, x.dtype)
    rows = len(x) if op.answers_per_row else len(lists.sizes)
    results = np.empty_like(x, shape=(rows, x.shape[1]))
    for at, column in enumerate(x.T):
        own_upstream = None if upstream is None else upstream[:, at]
        segment_columns(op, column, own_upstream, lists, results[:, at])
    return deliver(results, out, x.dtype)


def _on_vector(op: ColumnOp, x: Array, upstream: Array | None, lists: Partition) -> Array:
    codes, count = lists.codes, len(lists.sizes)
    if op is ColumnOp.SUM:
        return group_sums(x, codes, count)
    if op is ColumnOp.MAX:
        return group_maxima(x, codes, count, -np.inf)
    if upstream is None:
        return _SOFTMAX_FAMILY[op](x, lists, None, None)
    gradient: Array = (
        x * (upstream - group_sums(x * upstream, codes, count)[codes])
        if op is ColumnOp.SOFTMAX_BACKWARD
        else upstream - np.exp(x) * group_sums(upstream, codes, count)[codes]
    )
    return gradient
