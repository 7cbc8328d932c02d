"""The public ranking losses."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from ..._base._public import public
from ..._base._scalars import as_number
from ..._base._types import Reduction
from ..._groups._groups import Groups
from ..._inputs._arrays import as_integers, as_vector, check_weights
from ..._inputs._indexes import check_indexes
from ..._inputs._outputs import check_reduction
from ..._inputs._relevance import check_labels
from ..._lists import _flattened, _listwise, _plackett_luce
from ..._lists._likelihoods import check_likelihood
from . import _plain_losses
from ._arguments import (
    Items,
    check_concrete,
    check_layout,
    check_shape,
    is_traced,
    read_floats,
    read_items,
    read_numbers,
    read_traced_ids,
)
from ._lists import Lists
from ._loss_rules import Loss, evaluate


@public
def listwise_loss(
    scores: Any,
    labels: Any,
    groups: Any = None,
    *,
    exposure: Any = None,
    list_weights: Any = None,
    reduction: Reduction = "sum",
    mask: Any = None,
    n_groups: int | None = None,
) -> Array:
    """Return the loss of `partialmin.listwise_loss`, which is differentiable in every array.

    `groups`, `mask` and `n_groups` are as in `segment_sum`. The mean divides by the number of
    lists, empty ones included.
    """
    check_reduction(reduction)
    paired = {"labels": labels, "exposure": exposure}
    scores, items = read_items(scores, "scores", groups, mask, n_groups, **paired)
    data = _read_labels(items, **paired) | {"weights": items.per_list(list_weights, "list_weights")}
    loss = Loss(_listwise_kernel, _plain_losses.listwise, (), reduction != "none")
    value = evaluate(loss, items.flat(scores, -jnp.inf), items.lists, data)
    return value / max(items.lists.count, 1) if reduction == "mean" else value


@public
def plackett_luce_loss(
    scores: Any,
    labels: Any,
    groups: Any = None,
    *,
    ties: str = "breslow",
    list_weights: Any = None,
    reduction: Reduction = "sum",
    mask: Any = None,
    n_groups: int | None = None,
) -> Array:
    """Return the loss of `partialmin.plackett_luce_loss`. The layout is as in `listwise_loss`.

    Only the order of the labels counts, so a derivative in them is an error.
    """
    check_reduction(reduction)
    check_likelihood("plackett-luce", ties)
    scores, items = read_items(scores, "scores", groups, mask, n_groups, labels=labels)
    labels = items.per_item(labels, "labels", 0)
    check_concrete(check_weights, labels, "labels")
    data = {
        "labels": _in_same_order(labels.reshape(-1)),
        "weights": items.per_list(list_weights, "list_weights"),
    }
    forms = _plackett_luce_kernel, _plain_losses.plackett_luce
    loss = Loss(*forms, (ties,), reduction != "none", fixed=("labels",))
    value = evaluate(loss, items.flat(scores, -jnp.inf), items.lists, data)
    return value / max(items.lists.count, 1) if reduction == "mean" else value


@public
def flattened_loss(
    scores: Any,
    labels: Any,
    list_id: Any,
    u: Any,
    *,
    sizes: Any = None,
    totals: Any = None,
    exposure: Any = None,
    list_weights: Any = None,
    linear_above: float | None = None,
    reduction: Reduction = "sum",
    mask: Any = None,
) -> Array:
    """Return the loss of `partialmin.flattened_loss`, which is differentiable in every array.

    `list_id` holds positions in `u`, so it may be traced as it is. If it is None, the items are
    padded, with a row for each entry of `u`. Sizes and the mean then count the real items only.
    """
    check_reduction(reduction)
    if linear_above is not None:
        linear_above = as_number(linear_above, "linear_above", least=0, finite=False)
    per_list = _read_list_terms(list_id, u=u, sizes=sizes, totals=totals, list_weights=list_weights)
    u, paired = per_list.pop("u"), {"labels": labels, "exposure": exposure}
    scores, items = _read_flattened_items(scores, list_id, mask, len(u), paired)
    data = _read_labels(items, **paired)
    count, lists = scores.size, items.lists
    if items.mask is not None:
        count, per_list = items.mask.sum(), _for_padded_lists(per_list, items.mask)
        u = jnp.where(items.mask.any(1), u, 0)
    if not is_traced(lists.codes):
        known = {name: None if is_traced(value) else value for name, value in per_list.items()}
        _flattened.check_values(
            _flattened.Items(np.empty(0), np.empty(0), lists.codes, None),
            _flattened.ListTerms(np.empty(len(u)), **known),
        )
    data |= {name: items.cast(value) for name, value in per_list.items()}
    data["weights"] = data.pop("list_weights")

    is_summed = reduction != "none" and items.mask is None
    loss = Loss(_flattened_kernel, _plain_losses.flattened, (linear_above,), is_summed, False)
    own_u = lists.spread(u.astype(items.dtype))
    value = evaluate(loss, (items.flat(scores, -jnp.inf), own_u), lists, data)
    if not is_summed:
        value = items.shaped(value, 0)
    if reduction == "none":
        return value
    return value.sum() / jnp.maximum(count, 1) if reduction == "mean" else value.sum()


def _read_labels(items: Items, labels: Any, exposure: Any) -> dict[str, Any]:
    labels = items.per_item(read_numbers(labels, "labels"), "labels", 0)
    exposure = items.per_item(exposure, "exposure", 1)
    check_concrete(check_weights, labels, "labels")
    check_concrete(check_weights, exposure, "exposure")
    if exposure is not None:
        check_concrete(check_labels, labels, exposure)
    return {"labels": items.cast(labels), "exposure": items.cast(exposure)}


def _in_same_order(labels: Any) -> Any:
    """Ranks in place of labels that JAX could cut to 32 bits, which would make false ties."""
    if is_traced(labels):
        return labels
    if labels.max(initial=0) < 2**24 and np.array_equal(single := labels.astype("f4"), labels):
        return single
    return np.where(labels > 0, np.unique(labels, return_inverse=True)[1] + 1, 0).astype(np.int32)


def _read_list_terms(list_id: Any, **given: Any) -> dict[str, Any]:
    """In the order of the ids, by which a pandas series is matched."""
    series = {name: value if hasattr(value, "iloc") else None for name, value in given.items()}
    u = read_floats(given["u"], "u")
    if u.ndim != 1:
        raise ValueError(f"u must be 1-D, got shape {u.shape}")
    stand_in = {"u": np.empty(len(u))} if series["u"] is None else {}
    matched = _flattened.read_lists(**(series | stand_in), list_id=list_id)._asdict()
    terms = {"u": u if stand_in else read_floats(matched["u"], "u")}
    for name in ("sizes", "totals", "list_weights"):
        terms[name] = value = given[name] if series[name] is None else matched[name]
        if value is not None:
            terms[name] = read_numbers(value, name)
            check_shape(terms[name], name, u.shape, "entry of u")
    return terms


def _read_flattened_items(
    scores: Any, list_id: Any, mask: Any, count: int, paired: dict[str, Any]
) -> tuple[Array, Items]:
    """No `Groups` is made from the ids, since a mini-batch may be far smaller than `u`."""
    if list_id is None:
        scores, items = read_items(scores, "scores", None, mask, None, **paired)
        if len(scores) != count:
            raise ValueError(f"u must have one entry per list, {len(scores)}, got {count}")
        return scores, items
    check_indexes(scores=scores, list_id=list_id, **paired)
    scores = read_floats(scores, "scores")
    check_layout(scores, "scores", False, mask, False)
    codes: Any
    if is_traced(list_id):
        codes = read_traced_ids(list_id, "list_id", len(scores))
    else:
        codes = list_id.codes if isinstance(list_id, Groups) else as_integers(list_id, "list_id")
        codes = as_vector(codes, "list_id", len(scores), "item")
    return scores, Items(Lists(codes, None, count), None, scores.shape, None, scores.dtype)


def _for_padded_lists(per_list: dict[str, Any], mask: Any) -> dict[str, Any]:
    """The kernel sees padding as items, so a list of nothing else needs harmless terms."""
    counts = mask.sum(1)
    terms = per_list | ({"sizes": counts} if per_list["sizes"] is None else {})
    return {
        name: None
        if value is None
        else (jnp if is_traced(value, mask) else np).where(counts > 0, value, 1)
        for name, value in terms.items()
    }


def _listwise_kernel(
    out: Any, scores: Any, lists: Lists, *, labels: Any, weights: Any, **options: Any
) -> None:
    out[0][...], _ = _listwise.listwise_loss(
        scores, labels, lists.groups(), list_weights=weights, out=out[1], **options
    )


def _plackett_luce_kernel(
    out: Any, scores: Any, lists: Lists, ties: Any, *, labels: Any, weights: Any, **options: Any
) -> None:
    out[0][...], _ = _plackett_luce.plackett_luce_loss(
        scores, labels, lists.groups(), ties=ties, list_weights=weights, out=out[1], **options
    )


def _flattened_kernel(
    out: Any, variables: Any, lists: Lists, linear_above: Any, *, labels: Any, **options: Any
) -> None:
    scores, own_u = variables
    u = np.empty(lists.count, own_u.dtype)  # Only the entries that the ids name are read.
    np.put(u, lists.codes, own_u, mode="clip")
    options |= {"list_weights": options.pop("weights"), "linear_above": linear_above}
    out[0][...], *_ = _flattened.flattened_loss(
        scores, labels, lists.codes, u, sparse=True, out=out[1], **options
    )
