"""The array kernels in compiled code. The C API checks every value."""

from typing import Any

from numba.extending import overload

import partialmin as pm

from ._calling import c_function, implements, output
from ._parameters import (
    GROUPS,
    NULL,
    OUT,
    WEIGHTS,
    Answer,
    Input,
    Integer,
    RealOrNull,
    is_absent,
)

_EXPOSURE = Input("exposure", optional=True)
_ITEMS = (Input("scores"), Input("labels"), _EXPOSURE, Input("list_weights", optional=True))
_FLATTENING = (
    Input("list_id", contiguous=True),
    Input("u"),
    Input("sizes", optional=True),
    Input("totals", optional=True),
    RealOrNull("linear_above", optional=True),
    Integer("sparse"),
)
_PROJECTION, _SEGMENTS = (Input("Z"), GROUPS, WEIGHTS, OUT, NULL), (Input("x"), GROUPS, OUT, NULL)

_group_means = c_function("pm_group_means", *_PROJECTION)
_logsumexp = c_function("pm_segment_logsumexp", *_SEGMENTS)
_optimal_u = c_function("pm_optimal_u", Input("scores"), GROUPS, _EXPOSURE, OUT, NULL)
_listwise_loss = c_function("pm_listwise_loss", _ITEMS, GROUPS, (Answer(),), OUT, NULL)
_hessian_diagonal = c_function("pm_listwise_hessian_diagonal", _ITEMS, GROUPS, OUT, NULL)
_hvp = c_function("pm_listwise_hvp", _ITEMS, GROUPS, Input("vector"), OUT, NULL)
_flattened_loss = c_function("pm_flattened_loss", _ITEMS, _FLATTENING, (Answer(),), OUT, OUT, NULL)


def _implement_projection(name: str) -> None:
    kernel = c_function(f"pm_{name}", *_PROJECTION)

    @implements(getattr(pm, name))
    def run(Z: Any, groups: Any, weights: Any = None, out: Any = None) -> Any:
        result = output(out, Z.shape, Z.dtype)
        kernel((Z, groups, weights, result, None))
        return result


def _implement_softmax(name: str) -> None:
    kernel = c_function(f"pm_{name}", *_SEGMENTS)

    @implements(getattr(pm, name))
    def run(x: Any, groups: Any, out: Any = None) -> Any:
        result = output(out, x.shape, x.dtype)
        kernel((x, groups, result, None))
        return result


_implement_projection("project")
_implement_projection("demean")
_implement_softmax("segment_softmax")
_implement_softmax("segment_log_softmax")


@implements(pm.group_means)
def group_means(Z: Any, groups: Any, weights: Any = None, out: Any = None) -> Any:
    result = output(out, (groups.n_groups,) + Z.shape[1:], Z.dtype)  # noqa: RUF005
    _group_means((Z, groups, weights, result, None))
    return result


@implements(pm.segment_logsumexp)
def segment_logsumexp(x: Any, groups: Any, out: Any = None) -> Any:
    result = output(out, groups.n_groups, x.dtype)
    _logsumexp((x, groups, result, None))
    return result


@implements(pm.optimal_u)
def optimal_u(scores: Any, groups: Any, exposure: Any = None, out: Any = None) -> Any:
    result = output(out, groups.n_groups, scores.dtype)
    _optimal_u((scores, groups, exposure, result, None))
    return result


@implements(pm.listwise_loss)
def listwise_loss(
    scores: Any,
    labels: Any,
    groups: Any,
    exposure: Any = None,
    list_weights: Any = None,
    out: Any = None,
) -> Any:
    grad = output(out, scores.shape, scores.dtype)
    items = (scores, labels, exposure, list_weights)
    return _listwise_loss((items, groups, (None,), grad, None)), grad


@implements(pm.listwise_hessian_diagonal)
def listwise_hessian_diagonal(
    scores: Any,
    labels: Any,
    groups: Any,
    exposure: Any = None,
    list_weights: Any = None,
    out: Any = None,
) -> Any:
    result = output(out, scores.shape, scores.dtype)
    _hessian_diagonal(((scores, labels, exposure, list_weights), groups, result, None))
    return result


@implements(pm.listwise_hvp)
def listwise_hvp(
    scores: Any,
    labels: Any,
    groups: Any,
    vector: Any,
    exposure: Any = None,
    list_weights: Any = None,
    out: Any = None,
) -> Any:
    result = output(out, scores.shape, scores.dtype)
    _hvp(((scores, labels, exposure, list_weights), groups, vector, result, None))
    return result


def _as_pair(out: Any) -> Any:
    return (None, None) if out is None else out


@overload(_as_pair, strict=False)
def _choose_as_pair(out: Any) -> Any:
    return (lambda out: (None, None)) if is_absent(out) else (lambda out: out)


@implements(pm.flattened_loss)
def flattened_loss(
    scores: Any,
    labels: Any,
    list_id: Any,
    u: Any,
    sizes: Any = None,
    totals: Any = None,
    exposure: Any = None,
    list_weights: Any = None,
    linear_above: Any = None,
    sparse: bool = False,
    out: Any = None,
) -> Any:
    given_grad, given_grad_u = _as_pair(out)
    grad = output(given_grad, scores.shape, scores.dtype)
    grad_u = output(given_grad_u, len(scores) if sparse else len(u), scores.dtype)
    items = (scores, labels, exposure, list_weights)
    lists = (list_id, u, sizes, totals, linear_above, 1 if sparse else 0)
    return _flattened_loss((items, lists, (None,), grad, grad_u, None)), grad, grad_u
