"""One problem of `nnls` in plain JAX, by a primal active-set method.

Each step goes towards the optimum of the current face. A variable that gets in its way is held. If
none does, the held variable that pulls hardest is freed, and if none pulls, x is optimal. A step
costs a decomposition of a 2k x k matrix.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from ._derivatives import are_weights
from ._faces import Face, Problem, face_of, lengths_of, with_ridge

_STEPS_PER_VARIABLE = 20


class _State(NamedTuple):
    x: Array
    is_free: Array
    is_tried: Array  # Freed since x last moved. To free it again would cycle.
    steps: Array
    is_done: Array


def solve(problem: Problem) -> Array:
    """NaN if the problem is invalid or infeasible, or the steps run out."""
    lower, upper = problem.lower, problem.upper
    q, triangle = jnp.linalg.qr(problem.A)
    matrix = with_ridge(triangle, problem.l2)
    target = jnp.concatenate([problem.b @ q, jnp.zeros_like(lower)])
    places = jnp.arange(len(lower))

    def advance(state: _State) -> _State:
        face = face_of(matrix, state.is_free, problem.total is not None)
        step = face.moves @ ((target - matrix @ state.x) @ face.images)
        walls = jnp.where(step > 0, upper, lower)
        room = jnp.where(step == 0, jnp.inf, (walls - state.x) / step)
        is_blocked, length = room.min() < 1, jnp.minimum(room.min(), 1)
        is_hit = is_blocked & (places == jnp.argmin(room))
        x = jnp.where(is_hit, walls, jnp.clip(state.x + length * step, lower, upper))

        is_tried = state.is_tried & (x == state.x).all()
        pulls = _pulls(matrix, target, x, face)
        can_follow = ~state.is_free & ~is_tried & jnp.where(pulls > 0, x < upper, x > lower)
        gains = jnp.where(can_follow, jnp.abs(pulls), 0)
        is_freed = ~is_blocked & (gains > 0) & (places == jnp.argmax(gains))
        is_free = (state.is_free & ~is_hit) | is_freed
        is_done = ~is_blocked & ~is_freed.any()
        return _State(x, is_free, is_tried | is_freed, state.steps + 1, is_done)

    most = _STEPS_PER_VARIABLE * (len(lower) + 1)
    is_valid, (x, is_free) = _is_valid(problem), _feasible_start(problem)
    start = _State(x, is_free, jnp.zeros_like(is_free), jnp.array(0), ~is_valid)
    end = lax.while_loop(lambda state: ~state.is_done & (state.steps < most), advance, start)
    return jnp.where(is_valid & end.is_done, end.x, jnp.nan)


def _pulls(matrix: Array, target: Array, x: Array, face: Face) -> Array:
    """The descent along each scaled variable, or 0 if rounding could explain it.

    Both factors are first cleared of the face, or a column close to it would drown in that noise.
    """
    lengths, residual = lengths_of(matrix), target - matrix @ x
    columns = matrix - (matrix @ face.pivot)[:, None]
    columns /= jnp.maximum(lengths, lengths @ face.pivot)
    columns -= face.images @ (face.images.T @ columns)
    residual -= face.images @ (residual @ face.images)
    size = jnp.abs(target).max() + jnp.abs(lengths * x).max()
    noise = jnp.abs(residual).sum() + size * jnp.linalg.norm(columns, axis=0)
    pulls = residual @ columns
    return jnp.where(jnp.abs(pulls) > jnp.finfo(x.dtype).eps * noise, pulls, 0)


def _feasible_start(problem: Problem) -> tuple[Array, Array]:
    """The point nearest 0. A total is then met by filling one variable after another."""
    lower, upper = problem.lower, problem.upper
    x = jnp.clip(0, lower, upper)
    if problem.total is None:
        return x, (lower < x) & (x < upper)
    missing = problem.total - x.sum()
    walls = jnp.where(missing > 0, upper, lower)
    room = jnp.minimum(jnp.abs(walls - x), jnp.abs(missing))
    places = jnp.arange(len(x))
    last = jnp.minimum((jnp.cumsum(room) < jnp.abs(missing)).sum(), len(x) - 1)
    x = jnp.where(places < last, walls, x)
    x = jnp.clip(x.at[last].add(problem.total - x.sum()), lower, upper)
    return x, ((lower < x) & (x < upper)) | (places == last)


def _is_valid(problem: Problem) -> Array:
    lower, upper, total = problem.lower, problem.upper, problem.total
    is_valid = jnp.isfinite(problem.A).all() & jnp.isfinite(problem.b).all()
    is_valid &= are_weights(problem.l2)
    is_valid &= ((lower <= upper) & (lower < jnp.inf) & (upper > -jnp.inf)).all()
    if total is None:
        return is_valid
    rounding = len(lower) * jnp.finfo(lower.dtype).eps
    least = lower.sum() - rounding * jnp.abs(lower).sum()
    most = upper.sum() + rounding * jnp.abs(upper).sum()
    return is_valid & jnp.isfinite(total) & (least <= total) & (total <= most)
