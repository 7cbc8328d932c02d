"""Bounded least squares as a layer, differentiated through its optimality conditions.

For the moves W of the face that x lies on, W' (A' (b - A x) - l2 x) = 0. That is differentiated
with W held constant, so the rule can itself be differentiated.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ..._base._backend import is_native
from ..._base._public import public
from ..._base._warnings import ConvergenceWarning, warn
from ..._nnls._batch._arguments import read_batch
from ..._nnls._batch._blocks import solve_in_blocks
from . import _active_set
from ._arguments import is_traced, read_floats, read_numbers
from ._callbacks import kernel_or_plain
from ._derivatives import nan_unless
from ._faces import Problem, face_of, with_ridge

# For each argument, the axes of one problem's part, and a value that no check refuses.
_AXES = {"A": 2, "B": 1, "lower": 1, "upper": 1, "l2": 1, "total": 0}
_HARMLESS = {"A": 0.0, "B": 0.0, "lower": -math.inf, "upper": math.inf, "l2": 0.0, "total": 0.0}


@public
def nnls(
    A: Any, B: Any, *, lower: Any = 0.0, upper: Any = math.inf, total: Any = None, l2: Any = 0.0
) -> Array:
    """Return ``partialmin.nnls_batch(A, B, ...).x``, which is differentiable in every argument.

    At a degenerate point, a variable on its bound counts as held there. If the free columns are
    dependent, the derivative is the one of least norm once the columns are scaled to one length.
    So it is always finite. A problem that is invalid, infeasible or unsolved gives NaN.

    Parameters
    ----------
    A : (m, k) or (..., m, k) array
    B : (..., m) array
    lower, upper, l2 : float or array
        They broadcast against the result, which has shape (..., k).
    total : float or (...) array, optional

    Examples
    --------
    >>> import jax, jax.numpy as jnp
    >>> from partialmin.integrations.jax import nnls
    >>> print(jax.grad(lambda b: nnls(2 * jnp.eye(2), b).sum())(jnp.array([3.0, -4.0])))
    [0.5 0. ]
    """
    problems = _read(A=A, B=B, lower=lower, upper=upper, l2=l2, total=total)
    x: Array = _solve_all(is_native(), problems)
    if not is_traced(x) and (count := int(jnp.isnan(x).any(-1).sum())):
        warn(f"nnls: {count} problems are invalid, infeasible or unsolved", ConvergenceWarning)
    return x


def _read(**given: Any) -> Problem:
    """Every argument gets all the axes of the batch, with a length of 1 where it is shared."""
    for name, value in given.items():
        if isinstance(value, Array | np.ndarray) or is_traced(*jax.tree.leaves(value)):
            given[name] = read_numbers(value, name)
    traced = {name: value for name, value in given.items() if is_traced(value)}
    known = given | {name: np.broadcast_to(_HARMLESS[name], v.shape) for name, v in traced.items()}
    if "total" in traced and traced["total"].ndim == 0:
        known["total"] = None
    batch = read_batch(known.pop("A"), known.pop("B"), None, None, l1=0.0, **known)
    read: dict[str, Any] = {**batch.options, **batch.shared, **batch.own, **traced}
    dtype = jnp.result_type(read_floats(read["A"], "A"), read_floats(read["B"], "B"))

    def aligned(name: str) -> Array | None:
        if read[name] is None and name == "total":
            return None
        array, part = jnp.asarray(read[name], dtype), batch.part_shape(name)
        array = array.reshape((1,) * (len(batch.shape) + len(part) - array.ndim) + array.shape)
        return jnp.broadcast_to(array, array.shape[: len(batch.shape)] + part)

    parts: list[Any] = [aligned(name) for name in _AXES]
    return Problem(*parts)


def _kernel(out: Any, problems: Problem) -> None:
    given = dict(zip(_AXES, problems, strict=True))
    for name, array in given.items():
        if name != "B" and array is not None and math.prod(array.shape[: out.ndim - 1]) == 1:
            given[name] = array.reshape(array.shape[out.ndim - 1 :])
    targets = np.broadcast_to(given.pop("B"), out.shape[:-1] + problems.b.shape[-1:])
    # `nnls_batch` would warn of a bad problem, and a warning can raise.
    result = solve_in_blocks(read_batch(given.pop("A"), targets, None, None, l1=0.0, **given))
    out[...] = np.where(np.asarray(result.converged)[..., None], result.x, np.nan)


def _over_the_batch(function: Callable[..., Array], rank: int, *arguments: Any) -> Array:
    """An argument that the problems share is not mapped, so that it is factorised once."""
    if rank == 0:
        return function(*arguments)
    inner = partial(_over_the_batch, function, rank - 1)
    axes = jax.tree.map(lambda array: None if len(array) == 1 else 0, arguments)
    arguments = jax.tree.map(lambda array: array[0] if len(array) == 1 else array, arguments)
    result: Array = jax.vmap(inner, axes, axis_size=None if jax.tree.leaves(axes) else 1)(
        *arguments
    )
    return result


def _plain(problems: Problem) -> Array:
    with jax.default_matmul_precision("highest"):
        return _over_the_batch(_active_set.solve, problems.b.ndim - 1, problems)


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _solve(native: bool, problems: Problem) -> Any:
    if problems.A.shape[-1] == 0:
        return jnp.zeros((*problems.b.shape[:-1], 0), problems.b.dtype)
    return kernel_or_plain(_kernel, _plain, problems, is_native=native, vmap_method="expand_dims")


@_solve.defjvp
def _rule(native: bool, primals: Any, tangents: Any) -> tuple[Array, Array]:
    x = _solve(native, *primals)
    if x.size == 0:
        return x, jnp.zeros_like(x)
    with jax.default_matmul_precision("highest"):
        return x, _over_the_batch(_change_in_x, x.ndim - 1, x, *primals, *tangents)


def _change_in_x(x: Array, problem: Problem, change: Problem) -> Array:
    at_lower, at_upper = x <= problem.lower, x >= problem.upper
    q, triangle = jnp.linalg.qr(lax.stop_gradient(problem.A))
    matrix = with_ridge(triangle, lax.stop_gradient(problem.l2))
    face = face_of(matrix, ~(at_lower | at_upper), problem.total is not None)
    moves = face.moves

    forced = jnp.where(at_lower, change.lower, jnp.where(at_upper, change.upper, 0))
    if problem.total is not None:
        forced += face.pivot * (change.total - forced.sum())

    # A = Q T + E. E is 0, but has a part in the higher derivatives.
    shift = problem.A - lax.stop_gradient(problem.A)
    inside, outside = (triangle + q.T @ shift) @ moves, shift - q @ (q.T @ shift)
    curvature = inside.T @ inside + moves.T @ (outside.T @ outside + jnp.diag(problem.l2)) @ moves
    push = change.b - change.A @ x - problem.A @ forced
    others = (problem.b - problem.A @ x) @ change.A - change.l2 * x - problem.l2 * forced
    pull = (push @ q) @ inside + (push @ outside + others) @ moves
    # The curvature is the identity but for rounding, whatever the condition of A.
    step = moves @ (jnp.linalg.inv(curvature + jnp.diag(~face.is_move)) @ pull)
    return nan_unless(jnp.isfinite(x).all(), forced + step)


_solve_all = jax.jit(_solve, static_argnums=0)
