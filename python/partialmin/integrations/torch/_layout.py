"""Ragged and padded lists, both as flat rows with an id each.

Padding stays in its list, and is overwritten by a value that the operation ignores. `torch.where`
does that, so nothing under the mask reaches a value or a gradient.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..._base._scalars import as_count
from ..._groups._groups import Groups, as_groups
from ._arguments import in_order_of_groups, may_have_index, moved, read_like, read_vector, require
from ._operators import codes_of


class Layout(NamedTuple):
    ids: Tensor
    n_groups: int | None  # None means that the ids are raw labels, and not codes.
    shape: tuple[int, ...]  # (n,), or (lists, items)
    mask: Tensor | None = None  # Of that shape.

    def _masked(self, values: Tensor, fill: float) -> Tensor:
        if self.mask is None:
            return values
        return torch.where(self.mask[(..., *[None] * (values.ndim - 2))], values, fill)

    def rows(self, values: Tensor, fill: float) -> Tensor:
        """As (n,) or (n, h)."""
        rows = self._masked(values, fill).flatten(0, len(self.shape) - 1)
        return rows.flatten(1) if rows.ndim > 2 else rows

    def per_item(self, rows: Tensor, like: Tensor, fill: float) -> Tensor:
        """The inverse of `rows`, in the shape and dtype of `like`."""
        return self._masked(rows.reshape(like.shape), fill).to(like.dtype)

    def per_list(self, results: Tensor, like: Tensor) -> Tensor:
        columns = like.shape[len(self.shape) :]
        return (results.unflatten(1, columns) if len(columns) > 1 else results).to(like.dtype)

    def read_items(
        self, value: Any, name: str, like: Tensor, fill: int, *, exactly: bool = False
    ) -> Tensor:
        """An argument with one entry per item, as (n,)."""
        items = read_like(value, name, like, exactly=exactly)
        _check_shape(items, name, self.shape)
        return self.rows(items, fill)

    def read_list_weights(self, value: Any, groups: Any, like: Tensor) -> Tensor | None:
        if may_have_index(value) and not isinstance(value, (list, tuple)):
            lists = self.ids if groups is None else groups
            value = in_order_of_groups(value, lists, self.n_groups)
        return read_vector(value, "list_weights", like, self.n_groups)

    def codes(self) -> tuple[Tensor, int]:
        """For plain torch operations, which would wrap a negative id round."""
        if self.n_groups is None:
            distinct, codes = self.ids.unique(return_inverse=True)
            return codes, distinct.shape[0]
        if len(self.shape) == 1:
            is_in_range = (self.ids >= 0) & (self.ids < self.n_groups)
            require(is_in_range, "groups must lie in range(n_groups)")
        return self.ids.long(), self.n_groups


def read_layout(
    x: Tensor, name: str, groups: Any, mask: Any, n_groups: Any, groups_name: str = "groups"
) -> Layout:
    """`x` may have any further axes."""
    if not (n_groups is None or isinstance(n_groups, torch.SymInt) or _is_count(n_groups)):
        n_groups = as_count(n_groups, "n_groups")
    if groups is None:
        layout = _padded(x, name, mask, groups_name)
    elif mask is not None:
        raise ValueError(f"mask is for padded lists, so {groups_name} must be None")
    elif x.ndim == 0:
        raise ValueError(f"{name} must have one row per item, got shape ()")
    else:
        layout = _ragged(x, groups, n_groups, groups_name)
    if n_groups is not None and layout.n_groups != n_groups:
        raise ValueError(f"n_groups is {n_groups}, but there are {layout.n_groups} lists")
    return layout


def read_ranking(
    scores: Tensor, groups: Any, mask: Any, n_groups: Any, groups_name: str = "groups"
) -> Layout:
    """For one score per item."""
    layout = read_layout(scores, "scores", groups, mask, n_groups, groups_name)
    if scores.ndim != len(layout.shape):
        raise ValueError(f"scores must be {len(layout.shape)}-D, got shape {tuple(scores.shape)}")
    return layout


def _is_count(value: Any) -> bool:
    return isinstance(value, int) and not isinstance(value, bool) and value >= 0


def _check_shape(value: Tensor, name: str, shape: tuple[int, ...]) -> None:
    if tuple(value.shape) != shape:
        raise ValueError(f"{name} must have shape {shape}, got {tuple(value.shape)}")


def _padded(x: Tensor, name: str, mask: Any, groups_name: str) -> Layout:
    if x.ndim < 2:
        raise ValueError(
            f"without {groups_name}, {name} must be padded to (lists, items), "
            f"got shape {tuple(x.shape)}"
        )
    shape = x.shape[0], x.shape[1]
    if mask is not None:
        mask = mask if isinstance(mask, Tensor) else torch.tensor(np.ascontiguousarray(mask))
        if mask.is_floating_point() or mask.is_complex():  # In an additive mask, 0 is a real item.
            raise TypeError(f"mask must hold booleans, true for real items, got {mask.dtype}")
        _check_shape(mask, "mask", shape)
        mask = moved(mask, "mask", x.device).bool()
    ids = torch.arange(shape[0], dtype=torch.int32, device=x.device)
    return Layout(ids[:, None].expand(shape).flatten(), shape[0], shape, mask)


@torch.compiler.disable
def _prepare(labels: Any, n_groups: int | None, name: str) -> Groups:
    return as_groups(labels, name) if n_groups is None else Groups.from_codes(labels, n_groups)


def _ragged(x: Tensor, groups: Any, n_groups: int | None, name: str) -> Layout:
    if not isinstance(groups, (Tensor, Groups)):
        groups = _prepare(groups, n_groups, name)
    if isinstance(groups, Groups):
        ids, n_groups = codes_of(groups), groups.n_groups
    elif groups.is_floating_point() or groups.is_complex():
        raise TypeError(f"{name} must be a Groups or a tensor of integers, got {groups.dtype}")
    else:
        ids = groups if n_groups is None or groups.dtype == torch.int32 else groups.long()
    _check_shape(ids, name, (x.shape[0],))
    return Layout(moved(ids, name, x.device), n_groups, (x.shape[0],))
