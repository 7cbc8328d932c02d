"""Reading arguments. Concrete ones stay in NumPy, where they can be checked even under `jit`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ..._base._scalars import as_count
from ..._groups._groups import Groups, as_groups, check_covers
from ..._groups._per_group import read_per_group
from ..._inputs._arrays import as_numbers, check_weights
from ..._inputs._indexes import check_indexes
from ._lists import Lists


def is_traced(*values: Any) -> bool:
    return any(isinstance(value, jax.core.Tracer) for value in values)


def read_numbers(value: Any, name: str) -> Any:
    """A tracer, or else a NumPy array. Half precision is widened."""
    if isinstance(value, list | tuple) and is_traced(*jax.tree.leaves(value)):
        value = jnp.asarray(value)
    if isinstance(value, Array | np.ndarray):
        if not is_traced(value) and isinstance(value, Array):
            value = np.asarray(value)
        if jnp.issubdtype(value.dtype, jnp.floating) and value.dtype.itemsize < 4:
            value = value.astype(np.float32)
    if not is_traced(value):
        return as_numbers(value, name)
    if jnp.iscomplexobj(value):
        raise TypeError(f"{name} must hold real numbers, got dtype {value.dtype}")
    return value


def read_floats(value: Any, name: str) -> Array:
    """For an argument whose values need no check, and so may stay on their device."""
    if not isinstance(value, Array) or jnp.iscomplexobj(value):
        value = read_numbers(value, name)
    if not jnp.issubdtype(value.dtype, jnp.floating):
        return jnp.asarray(value, float)
    return jnp.asarray(value, jax.dtypes.canonicalize_dtype(_at_least_single(value.dtype)))


def _at_least_single(dtype: Any) -> Any:
    return np.float64 if dtype == np.float64 else np.float32


def check_concrete(check: Callable[..., None], *arguments: Any) -> None:
    if not is_traced(*arguments):
        check(*arguments)


@dataclass(frozen=True)
class Items:
    """The layout of one call's items, ragged or padded. Kernels get them as ragged."""

    lists: Lists
    groups: Groups | None  # None if the ids are traced.
    shape: tuple[int, ...]  # (n,) or (lists, items)
    mask: Any
    dtype: Any

    def flat(self, values: Any, fill: float) -> Any:
        """With `fill` under the mask."""
        values = self._filled(values, fill)
        return values.reshape(self.lists.codes.shape + values.shape[len(self.shape) :])

    def shaped(self, values: Array, fill: float) -> Array:
        """The inverse of `flat`."""
        return jnp.asarray(self._filled(values.reshape(self.shape + values.shape[1:]), fill))

    def per_item(self, value: Any, name: str, fill: float) -> Any:
        """Not yet flat or cast, so that an error can show the entry as it was given."""
        if value is None:
            return None
        values = read_numbers(value, name)
        check_shape(values, name, self.shape, "item")
        return self._filled(values, fill)

    def per_list(self, value: Any, name: str) -> Any:
        """Weights, in the order of the lists."""
        if value is None:
            return None
        if self.groups is not None and hasattr(value, "iloc"):
            value = read_per_group(value, name, self.groups, "list")
        values = read_numbers(value, name)
        check_shape(values, name, (self.lists.count,), "list")
        check_concrete(check_weights, values, name)
        return self.cast(values)

    def cast(self, values: Any) -> Any:
        return None if values is None else values.astype(self.dtype, copy=False).reshape(-1)

    def _filled(self, values: Any, fill: float) -> Any:
        if self.mask is None:
            return values
        mask = self.mask.reshape(self.shape + (1,) * (values.ndim - 2))
        in_numpy = isinstance(values, np.ndarray) and not is_traced(mask)
        return (np if in_numpy else jnp).where(mask, values, fill)


def read_items(
    value: Any,
    name: str,
    groups: Any,
    mask: Any,
    n_groups: int | None,
    *,
    has_columns: bool = False,
    **paired: Any,
) -> tuple[Array, Items]:
    """The first argument of a function, and its layout. `paired` also have an entry per item."""
    check_indexes(**{name: value}, groups=groups, mask=mask, **paired)
    x = read_floats(value, name)
    check_layout(x, name, groups is None, mask, has_columns)
    if n_groups is not None:
        if is_traced(n_groups):
            raise TypeError("n_groups must be static, since it sets the shape of the result")
        n_groups = as_count(n_groups, "n_groups", most=2**31 - 1)
    if groups is None:
        prepared = _rows_of(*x.shape[:2])
    elif is_traced(groups):
        lists = Lists(read_traced_ids(groups, "groups", len(x)), None, _required(n_groups))
        return x, Items(lists, None, x.shape[:1], None, x.dtype)
    else:
        prepared = _prepare(groups, n_groups)
        check_covers(prepared, len(x), name)
    if n_groups not in (None, prepared.n_groups):
        raise ValueError(f"n_groups is {n_groups}, but there are {prepared.n_groups} groups")
    shape = x.shape[: 2 if groups is None else 1]
    return x, Items(Lists.of(prepared), prepared, shape, _read_mask(mask, shape), x.dtype)


def check_layout(x: Array, name: str, is_padded: bool, mask: Any, has_columns: bool) -> None:
    shapes = ["(lists, items)", "(lists, items, h)"] if is_padded else ["(n,)", "(n, h)"]
    if x.ndim - 1 - is_padded not in range(1 + has_columns):
        wanted = " or ".join(shapes[: 1 + has_columns])
        when = "without" if is_padded else "with"
        raise ValueError(f"{when} ids, {name} must have shape {wanted}, got {x.shape}")
    if mask is not None and not is_padded:
        raise ValueError("mask is for padded input, which has no ids; pass one or the other")


def read_traced_ids(ids: Array, name: str, size: int) -> Array:
    if not jnp.issubdtype(ids.dtype, jnp.integer):
        raise TypeError(f"{name} is traced, so it must hold integers, got dtype {ids.dtype}")
    check_shape(ids, name, (size,), "item")
    # An unsigned id that does not fit turns negative, and so is still out of range.
    return ids.astype(np.int64 if ids.dtype.itemsize == 8 else np.int32)


def _required(n_groups: int | None) -> int:
    if n_groups is None:
        raise TypeError(
            "groups is traced, so its number of groups cannot be known; pass n_groups, with ids "
            "in range(n_groups), or keep groups out of the traced arguments"
        )
    return n_groups


def _prepare(groups: Any, n_groups: int | None) -> Groups:
    if isinstance(groups, Array):
        groups = np.asarray(groups)
    if n_groups is None or isinstance(groups, Groups):
        return as_groups(groups)
    return Groups.from_codes(groups, n_groups)


@lru_cache(maxsize=8)
def _rows_of(lists: int, items: int) -> Groups:
    return Groups.from_sizes(np.full(lists, items))


def _read_mask(mask: Any, shape: tuple[int, ...]) -> Any:
    if mask is None:
        return None
    mask = read_numbers(mask, "mask")
    if mask.dtype.kind == "f":  # It could be additive, with 0 for a real item.
        raise TypeError(f"mask must be true for each real item, got dtype {mask.dtype}")
    check_shape(mask, "mask", shape, "item")
    return mask.astype(bool)


def check_shape(values: Any, name: str, shape: tuple[int, ...], per: str) -> None:
    if values.shape != shape:
        raise ValueError(
            f"{name} must have one entry per {per}, shape {shape}, got shape {values.shape}"
        )
