"""The kernels as operators on CPU tensors. Each returns its value, and then its slopes.

A `count` of None means that the ids are raw labels, and not positions among so many lists.
"""

import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ... import (
    Groups,
    flattened_loss,
    listwise_loss,
    segment_log_softmax,
    segment_logsumexp,
    segment_softmax,
)
from ..._groups._groups import as_groups

# An operator cannot take a Groups, so it recognises one by the address of its codes.
_prepared: weakref.WeakValueDictionary[int, Groups] = weakref.WeakValueDictionary()


def codes_of(groups: Groups) -> Tensor:
    codes = torch.from_numpy(groups._codes)
    if not torch.compiler.is_compiling():
        _prepared[groups._codes.ctypes.data] = groups
    return codes


def _groups(ids: Tensor, count: int | None) -> Any:
    if count is None:
        return ids.numpy()
    known = _prepared.get(ids.data_ptr())
    is_whole = known is not None and (known.n_rows, known.n_groups) == (len(ids), count)
    if known is not None and is_whole and ids.dtype == torch.int32 and ids.is_contiguous():
        return known
    return Groups.from_codes(ids.numpy(), count)


def _array(tensor: Tensor | None) -> Any:
    return None if tensor is None else tensor.numpy(force=True)


def _tensors(*values: Any) -> tuple[Tensor, ...]:
    return tuple(torch.from_numpy(np.asarray(value)) for value in values)


def _define(name: str, schema: str, real: Callable[..., Any], fake: Callable[..., Any]) -> Any:
    torch.library.define(f"partialmin::{name}", schema)
    torch.library.impl(f"partialmin::{name}", "cpu", real)
    torch.library.register_fake(f"partialmin::{name}", fake)
    return getattr(torch.ops.partialmin, name).default


def _per_list(like: Tensor, count: int | None) -> Tensor:
    return like.new_empty(torch.library.get_ctx().new_dynamic_size() if count is None else count)


def _logsumexp(x: Tensor, ids: Tensor, count: int | None) -> tuple[Tensor, ...]:
    groups = as_groups(_groups(ids, count))
    return _tensors(segment_logsumexp(_array(x), groups), segment_softmax(_array(x), groups))


def _softmax(x: Tensor, ids: Tensor, count: int | None, log: bool) -> tuple[Tensor, ...]:
    groups = as_groups(_groups(ids, count))
    softmax = segment_softmax(_array(x), groups)
    return _tensors(segment_log_softmax(_array(x), groups) if log else softmax.copy(), softmax)


def _listwise(
    scores: Tensor,
    labels: Tensor,
    ids: Tensor,
    count: int | None,
    exposure: Tensor | None,
    weights: Tensor | None,
    reduction: Any,
) -> tuple[Tensor, ...]:
    options = {"exposure": _array(exposure), "list_weights": _array(weights)}
    lists = _groups(ids, count)
    return _tensors(
        *listwise_loss(_array(scores), _array(labels), lists, reduction=reduction, **options)
    )


def _fake_listwise(
    scores: Tensor, labels: Tensor, ids: Tensor, count: int | None, *options: Any
) -> tuple[Tensor, ...]:
    loss = _per_list(scores, count) if options[-1] == "none" else scores.new_empty(())
    return loss, scores.new_empty(scores.shape)


def _flattened(scores: Tensor, u: Tensor, labels: Tensor, ids: Tensor, *rest: Any) -> Any:
    *optional, linear_above, reduction = rest
    names = ("sizes", "totals", "exposure", "list_weights")
    options = dict(zip(names, map(_array, optional), strict=True))
    options |= {"linear_above": linear_above, "reduction": reduction, "sparse": reduction == "none"}
    return _tensors(*flattened_loss(*map(_array, (scores, labels, ids, u)), **options))


def _fake_flattened(scores: Tensor, u: Tensor, *rest: Any) -> tuple[Tensor, ...]:
    loss, grad_u = (scores.shape, scores.shape) if rest[-1] == "none" else ((), u.shape)
    return scores.new_empty(loss), scores.new_empty(scores.shape), scores.new_empty(grad_u)


factorize = _define(
    "factorize",
    "(Tensor ids) -> Tensor",
    lambda ids: torch.from_numpy(Groups(ids.numpy()).codes.astype(np.int64)),
    lambda ids: ids.new_empty(ids.shape, dtype=torch.int64),
)
logsumexp = _define(
    "segment_logsumexp",
    "(Tensor x, Tensor ids, SymInt? count) -> (Tensor, Tensor)",
    _logsumexp,
    lambda x, ids, count: (_per_list(x, count), x.new_empty(x.shape)),
)
softmax = _define(
    "segment_softmax",
    "(Tensor x, Tensor ids, SymInt? count, bool log) -> (Tensor, Tensor)",
    _softmax,
    lambda x, *_: (x.new_empty(x.shape), x.new_empty(x.shape)),
)
listwise = _define(
    "listwise_loss",
    "(Tensor scores, Tensor labels, Tensor ids, SymInt? count, Tensor? exposure, "
    "Tensor? list_weights, str reduction) -> (Tensor, Tensor)",
    _listwise,
    _fake_listwise,
)
flattened = _define(
    "flattened_loss",
    "(Tensor scores, Tensor u, Tensor labels, Tensor list_id, Tensor? sizes, Tensor? totals, "
    "Tensor? exposure, Tensor? list_weights, float? linear_above, str reduction) "
    "-> (Tensor, Tensor, Tensor)",
    _flattened,
    _fake_flattened,
)
