"""Losses whose kernels give the value and the gradient in one pass.

A first derivative in the scores scales that gradient. Any other derivative is the plain form's.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from ._callbacks import Kernel, kernel_or_plain
from ._derivatives import jvp_of_varying, varies
from ._lists import Lists


@dataclass(frozen=True)
class Loss:
    """Both forms take the variables, the lists, the options and then the data by name.

    The kernel, which takes `out` first and `reduction` too, fills the value and the slopes of its
    sum. The plain form returns the terms. Each variable has an entry per item.
    """

    kernel: Kernel
    plain: Callable[..., Array]
    options: tuple[Any, ...]
    is_summed: bool
    is_per_list: bool = True
    fixed: tuple[str, ...] = ()  # The data that has no derivative.

    def plain_value(self, variables: Any, lists: Lists, data: dict[str, Any]) -> Array:
        terms = self.plain(variables, lists, *self.options, **data)
        return terms.sum() if self.is_summed else terms

    def plain_value_and_slopes(self, variables: Any, *rest: Any) -> tuple[Array, Any]:
        value, pull_back = jax.vjp(lambda point: self.plain_value(point, *rest), variables)
        return value, *pull_back(jnp.ones_like(value))

    def fill(self, out: Any, variables: Any, lists: Lists, data: dict[str, Any]) -> None:
        reduction = "sum" if self.is_summed else "none"
        self.kernel(out, variables, lists, *self.options, reduction=reduction, **data)


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _value_and_slopes(loss: Loss, variables: Any, lists: Lists, data: Any) -> Any:
    forms = loss.fill, loss.plain_value_and_slopes
    return kernel_or_plain(*forms, variables, lists, data, is_native=lists.is_native)


@partial(_value_and_slopes.defjvp, symbolic_zeros=True)
def _second_rule(loss: Loss, primals: Any, tangents: Any) -> Any:
    _refuse_fixed(loss, tangents[-1])
    return jvp_of_varying(loss.plain_value_and_slopes, primals, tangents)


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _value(loss: Loss, variables: Any, lists: Lists, data: Any) -> Any:
    return _value_and_slopes(loss, variables, lists, data)[0]


@partial(_value.defjvp, symbolic_zeros=True)
def _first_rule(loss: Loss, primals: Any, tangents: Any) -> Any:
    _refuse_fixed(loss, tangents[-1])
    if varies(tangents[-1]):
        return jvp_of_varying(loss.plain_value, primals, tangents)
    value, slopes = _value_and_slopes(loss, *primals)
    pairs = zip(jax.tree.leaves(slopes), jax.tree.leaves(tangents[0]), strict=True)
    changes = [slope * tangent for slope, tangent in pairs if varies(tangent)]
    if not changes:
        return value, jnp.zeros_like(value)
    change = sum(changes[1:], changes[0])
    if loss.is_summed:
        return value, change.sum()
    return value, primals[1].plain_sum(change) if loss.is_per_list else change


def _refuse_fixed(loss: Loss, tangents: dict[str, Any]) -> None:
    for name in loss.fixed:
        if varies(tangents[name]):
            raise TypeError(
                f"this loss has no derivative in {name}, of which only the order counts; "
                f"pass jax.lax.stop_gradient({name})"
            )


evaluate: Callable[..., Array] = jax.jit(_value, static_argnums=0)
