"""Pieces that the derivative rules share."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.custom_derivatives import SymbolicZero


def varies(tangent: Any) -> bool:
    """For a rule that was defined with ``symbolic_zeros=True``."""
    return any(not isinstance(leaf, SymbolicZero) for leaf in jax.tree.leaves(tangent))


def jvp_of_varying(function: Callable[..., Any], primals: Any, tangents: Any) -> Any:
    """`jax.jvp`, where some tangents are symbolic zeros."""
    leaves, tree = jax.tree.flatten(primals)
    given = {at: leaf for at, leaf in enumerate(jax.tree.leaves(tangents)) if varies(leaf)}

    def of_varying(varying: dict[int, Array]) -> Any:
        return function(*tree.unflatten(varying.get(at, leaf) for at, leaf in enumerate(leaves)))

    return jax.jvp(of_varying, ({at: leaves[at] for at in given},), (given,))


def linear(
    function: Callable[[Array], Array], transpose: Callable[[Array], Array], x: Array
) -> Array:
    """A square linear map that JAX cannot see into, in a form that it can transpose.

    A linear solve is the one public way to state a transpose. JAX uses the system's matrix only for
    its derivative, so the identity stands for any constant one.
    """
    return lax.custom_linear_solve(
        lambda v: v, x, lambda _, v: function(v), lambda _, v: transpose(v)
    )


@jax.custom_jvp
def displacement(x: Array) -> Array:
    """``x - stop_gradient(x)``: 0 with a slope of 1, but even where x is infinite."""
    return jnp.zeros_like(x)


displacement.defjvp(lambda primals, tangents: (displacement(*primals), *tangents))


def nan_unless(is_valid: Any, values: Array) -> Array:
    """A product, so that the gradients are NaN too."""
    return values * jnp.where(is_valid, 1, jnp.nan).astype(values.dtype)


def times(scale: Array, values: Array) -> Array:
    """scale * values, but 0 where the scale is 0 and the value is not finite."""
    return scale * jnp.where((scale == 0) & ~jnp.isfinite(values), 0, values)


def are_weights(*arrays: Array | None) -> Any:
    """Whether all are finite and non-negative."""
    checks = [((a >= 0) & (a < jnp.inf)).all() for a in arrays if a is not None]
    return jnp.array(checks, bool).all()
