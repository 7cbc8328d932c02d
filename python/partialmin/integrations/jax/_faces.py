"""Least squares on one face of the feasible set, where some variables are held on their bounds.

The normal equations would square the condition number, so all is done in orthogonal factors of
columns that are scaled to one length.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

# A singular value below so many roundings of the scaled columns counts as 0.
_ROUNDINGS = 4


class Problem(NamedTuple):
    A: Array
    b: Array
    lower: Array
    upper: Array
    l2: Array
    total: Any  # None if the sum is free.


class Face(NamedTuple):
    """The moves that keep the held variables, and the total if there is one."""

    moves: Array  # A column for each, or zeros beyond the rank.
    images: Array  # matrix @ moves, which is orthonormal.
    is_move: Array
    pivot: Array  # 1 for the free variable that takes up a change in the total, and else 0.


def with_ridge(triangle: Array, l2: Array) -> Array:
    return jnp.concatenate([triangle, jnp.diag(jnp.sqrt(l2))])


def lengths_of(matrix: Array) -> Array:
    """Of the columns, without overflow. One of zeros takes that of the shortest other."""
    peaks = jnp.abs(matrix).max(0)
    lengths = peaks * jnp.linalg.norm(matrix / jnp.where(peaks > 0, peaks, 1), axis=0)
    shortest = lengths.min(initial=jnp.inf, where=peaks > 0)
    return jnp.where(peaks > 0, lengths, jnp.where(shortest < jnp.inf, shortest, 1))


def face_of(matrix: Array, is_free: Array, has_total: bool) -> Face:
    lengths = lengths_of(matrix)
    basis, pivot = jnp.diag(is_free / lengths), jnp.zeros_like(lengths)
    if has_total:
        # The shortest column offsets each other move, since it disturbs the fit least.
        at = jnp.argmin(jnp.where(is_free, lengths, jnp.inf))
        pivot = pivot.at[at].set(is_free[at].astype(pivot.dtype))
        rates = is_free * (1 - pivot) / lengths
        basis = jnp.diag(rates) - jnp.outer(pivot, rates)
        # Orthonormal again in the scaled variables, so that least norm keeps its meaning.
        tilt = rates * lengths[at]
        norm = jnp.sqrt(1 + tilt @ tilt)
        basis -= jnp.outer(basis @ tilt, tilt) / (norm * (1 + norm))
    left, values, right = jnp.linalg.svd(matrix @ basis, full_matrices=False)
    is_move = values > _ROUNDINGS * jnp.finfo(matrix.dtype).eps * jnp.maximum(values[0], 1)
    moves = basis @ (right.T * jnp.where(is_move, 1 / values, 0))
    return Face(moves, left * is_move, is_move, pivot)
