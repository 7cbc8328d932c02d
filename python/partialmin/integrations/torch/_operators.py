"""The kernels as operators on CPU tensors. A loss returns its value, and then its slopes.

A `count` of None means that the ids are raw labels, and not positions among so many lists.
"""

import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

import partialmin as pm

from ..._groups._groups import Groups, as_groups
from ..._lists._segment_gradients import log_softmax_backward, softmax_backward

_REDUCTIONS = {"sum": pm.segment_sum, "mean": pm.segment_mean}

# An operator cannot take a Groups, so it recognises one by the address of its codes.
_prepared: weakref.WeakValueDictionary[int, Groups] = weakref.WeakValueDictionary()


def codes_of(groups: Groups) -> Tensor:
    codes = torch.from_numpy(groups._codes)
    if not torch.compiler.is_compiling():
        _prepared[groups._codes.ctypes.data] = groups
    return codes


def groups_of(ids: Tensor, count: int | None) -> Any:
    if count is None:
        return ids.numpy()
    known = _prepared.get(ids.data_ptr())
    is_whole = known is not None and (known.n_rows, known.n_groups) == (len(ids), count)
    if known is not None and is_whole and ids.dtype == torch.int32 and ids.is_contiguous():
        return known
    return Groups.from_codes(ids.numpy(), count)


def array_of(tensor: Tensor | None) -> Any:
    return None if tensor is None else tensor.numpy(force=True)


def tensor_of(value: Any) -> Tensor:
    """In C order, as the fake operators promise."""
    return torch.from_numpy(np.asarray(value, order="C"))


def _tensors(*values: Any) -> tuple[Tensor, ...]:
    return tuple(map(tensor_of, values))


def define(
    name: str, schema: str, real: Callable[..., Any], fake: Callable[..., Any], on: str = "cpu"
) -> Any:
    torch.library.define(f"partialmin::{name}", schema)
    torch.library.impl(f"partialmin::{name}", on, real)
    torch.library.register_fake(f"partialmin::{name}", fake)
    return getattr(torch.ops.partialmin, name).default


def _per_list(like: Tensor, count: int | None) -> Tensor:
    size = torch.library.get_ctx().new_dynamic_size() if count is None else count
    return like.new_empty(size, *like.shape[1:])


def fake_like(first: Tensor, *others: Any) -> Tensor:
    return first.new_empty(first.shape)


def _reduce(x: Tensor, ids: Tensor, count: int | None, kind: str) -> Tensor:
    return tensor_of(_REDUCTIONS[kind](array_of(x), groups_of(ids, count)))


def _logsumexp(x: Tensor, ids: Tensor, count: int | None) -> tuple[Tensor, ...]:
    groups = as_groups(groups_of(ids, count))
    return _tensors(
        pm.segment_logsumexp(array_of(x), groups), pm.segment_softmax(array_of(x), groups)
    )


def _normalize(x: Tensor, ids: Tensor, count: int | None, log: bool) -> Tensor:
    function = pm.segment_log_softmax if log else pm.segment_softmax
    return tensor_of(function(array_of(x), groups_of(ids, count)))


def _normalize_backward(
    value: Tensor, upstream: Tensor, ids: Tensor, count: int | None, log: bool
) -> Tensor:
    function = log_softmax_backward if log else softmax_backward
    return tensor_of(
        function(array_of(value), array_of(upstream), as_groups(groups_of(ids, count)))
    )


def _listwise(
    scores: Tensor,
    labels: Tensor,
    ids: Tensor,
    count: int | None,
    exposure: Tensor | None,
    weights: Tensor | None,
    reduction: Any,
) -> tuple[Tensor, ...]:
    options = {"exposure": array_of(exposure), "list_weights": array_of(weights)}
    lists = groups_of(ids, count)
    return _tensors(
        *pm.listwise_loss(array_of(scores), array_of(labels), lists, reduction=reduction, **options)
    )


def _plackett_luce(
    scores: Tensor,
    labels: Tensor,
    ids: Tensor,
    count: int | None,
    ties: Any,
    weights: Tensor | None,
    reduction: Any,
) -> tuple[Tensor, ...]:
    options = {"ties": ties, "list_weights": array_of(weights), "reduction": reduction}
    lists = groups_of(ids, count)
    return _tensors(*pm.plackett_luce_loss(array_of(scores), array_of(labels), lists, **options))


def _fake_listwise(
    scores: Tensor, labels: Tensor, ids: Tensor, count: int | None, *options: Any
) -> tuple[Tensor, ...]:
    loss = _per_list(scores, count) if options[-1] == "none" else scores.new_empty(())
    return loss, scores.new_empty(scores.shape)


def _flattened(scores: Tensor, u: Tensor, labels: Tensor, ids: Tensor, *rest: Any) -> Any:
    *optional, linear_above, reduction = rest
    names = ("sizes", "totals", "exposure", "list_weights")
    options = dict(zip(names, map(array_of, optional), strict=True))
    options |= {"linear_above": linear_above, "reduction": reduction, "sparse": reduction == "none"}
    return _tensors(*pm.flattened_loss(*map(array_of, (scores, labels, ids, u)), **options))


def _fake_flattened(scores: Tensor, u: Tensor, *rest: Any) -> tuple[Tensor, ...]:
    loss, grad_u = (scores.shape, scores.shape) if rest[-1] == "none" else ((), u.shape)
    return scores.new_empty(loss), scores.new_empty(scores.shape), scores.new_empty(grad_u)


factorize = define(
    "factorize",
    "(Tensor ids) -> Tensor",
    lambda ids: torch.from_numpy(Groups(ids.numpy()).codes.astype(np.int64)),
    lambda ids: ids.new_empty(ids.shape, dtype=torch.int64),
)
logsumexp = define(
    "segment_logsumexp",
    "(Tensor x, Tensor ids, SymInt? count) -> (Tensor, Tensor)",
    _logsumexp,
    lambda x, ids, count: (_per_list(x, count), x.new_empty(x.shape)),
)
reduce = define(
    "segment_reduce",
    "(Tensor x, Tensor ids, SymInt? count, str kind) -> Tensor",
    _reduce,
    lambda x, ids, count, kind: _per_list(x, count),
)
maximum = define(
    "segment_max",
    "(Tensor x, Tensor ids, SymInt? count) -> Tensor",
    lambda x, ids, count: tensor_of(pm.segment_max(array_of(x), groups_of(ids, count))),
    lambda x, ids, count: _per_list(x, count),
)
normalize = define(
    "segment_normalize",
    "(Tensor x, Tensor ids, SymInt? count, bool log) -> Tensor",
    _normalize,
    fake_like,
)
normalize_backward = define(
    "segment_normalize_backward",
    "(Tensor value, Tensor upstream, Tensor ids, SymInt? count, bool log) -> Tensor",
    _normalize_backward,
    fake_like,
)
plackett_luce = define(
    "plackett_luce_loss",
    "(Tensor scores, Tensor labels, Tensor ids, SymInt? count, str ties, Tensor? list_weights, "
    "str reduction) -> (Tensor, Tensor)",
    _plackett_luce,
    _fake_listwise,
)
listwise = define(
    "listwise_loss",
    "(Tensor scores, Tensor labels, Tensor ids, SymInt? count, Tensor? exposure, "
    "Tensor? list_weights, str reduction) -> (Tensor, Tensor)",
    _listwise,
    _fake_listwise,
)
flattened = define(
    "flattened_loss",
    "(Tensor scores, Tensor u, Tensor labels, Tensor list_id, Tensor? sizes, Tensor? totals, "
    "Tensor? exposure, Tensor? list_weights, float? linear_above, str reduction) "
    "-> (Tensor, Tensor, Tensor)",
    _flattened,
    _fake_flattened,
)

# Programs that an earlier version exported name this one, whose second result is the softmax.
torch.library.define(
    "partialmin::segment_softmax",
    "(Tensor x, Tensor ids, SymInt? count, bool log) -> (Tensor, Tensor)",
)
torch.library.impl(
    "partialmin::segment_softmax",
    "CompositeImplicitAutograd",
    lambda x, ids, count, log: (normalize(x, ids, count, log), normalize(x, ids, count, False)),
)
