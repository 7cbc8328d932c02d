"""The two ways to know a convex quadratic: by its rows, or by its Gram matrix.

Each can say how the objective looks when some variables are free to follow the others.
"""

from typing import NamedTuple

import numpy as np

from ..._base._types import EPSILON, Array


class Landscape(NamedTuple):
    """For each column, the objective along the direction that keeps the free variables optimal."""

    newton: Array  # The step that makes the free variables optimal.
    responses: Array  # How far each free variable falls when a column's variable rises by 1.
    slopes: Array
    tolerances: Array  # The most that rounding could have added to the slopes.
    curvatures: Array
    flat_below: Array  # Curvatures up to this cannot be told from 0.


class DataQuadratic:
    """|Ax - b|^2 / 2, for `rows` = [A b] whose columns have errors of norm `noise`."""

    may_be_unbounded = False

    def __init__(self, rows: Array, noise: Array) -> None:
        self.a, self.b, self.noise = rows[:, :-1], rows[:, -1], noise
        self.norms = np.linalg.norm(self.a, axis=0)
        self.target_norm = float(np.linalg.norm(self.b))

    def gradient(self, x: Array) -> Array:
        gradient: Array = self.a.T @ (self.a @ x - self.b)
        return gradient

    def survey(self, x: Array, free: list[int], anchor: int | None, ratios: Array) -> Landscape:
        """The anchor, if any, falls by `ratios` when the other variables rise by 1."""
        a, noise = self.a, self.noise[:-1]
        residual_noise = self.noise[-1] + noise @ np.abs(x)
        held = x.copy()
        held[free] = 0
        if anchor is not None:
            held[anchor] += ratios[free] @ x[free]
            a, noise = a - np.outer(a[:, anchor], ratios), noise + noise[anchor] * ratios
        q, r = np.linalg.qr(a[:, free], mode="complete")
        span, rest = q[:, : len(free)].T, q[:, len(free) :].T
        right_sides = span @ np.column_stack([a, self.b - self.a @ x])
        solved = np.linalg.solve(r[: len(free)], right_sides)
        responses = solved[:, :-1]

        # Slopes taken outside the span of the free columns do not feel their conditioning.
        outside = rest @ a
        outside[:, free] = 0
        residual = rest @ (self.a @ held - self.b)
        curvatures = np.sum(outside**2, axis=0)
        # They are exact for nearby data, so the free columns' noise counts only up to a point.
        errors = np.minimum(noise + noise[free] @ np.abs(responses), 16 * noise)
        tolerances = errors * np.linalg.norm(residual) + np.sqrt(curvatures) * residual_noise
        flat_below = noise**2 + noise[free] ** 2 @ responses**2
        slopes = outside.T @ residual
        return Landscape(solved[:, -1], responses, slopes, tolerances, curvatures, flat_below)


class GramQuadratic:
    """x'Hx / 2 - c'x."""

    may_be_unbounded = True

    def __init__(self, h: Array, c: Array) -> None:
        self.h, self.c = h, c
        self.norms = np.sqrt(np.diag(h))
        self.target_norm = float(np.max(np.abs(c) / self.norms, where=self.norms > 0, initial=0))

    def gradient(self, x: Array) -> Array:
        gradient: Array = self.h @ x - self.c
        return gradient

    def survey(self, x: Array, free: list[int], anchor: int | None, ratios: Array) -> Landscape:
        h, norms, slopes = self.h, self.norms, self.gradient(x)
        errors = 4 * EPSILON * (np.abs(self.c) + np.abs(h) @ np.abs(x))
        if anchor is not None:
            h = (h - h[anchor]) - (h[:, [anchor]] - h[anchor, anchor])
            norms, errors = norms + norms[anchor], errors + errors[anchor]
            slopes = slopes - slopes[anchor]
        scales = norms[free, None]
        right_sides = np.column_stack([h[free], -slopes[free]]) / scales
        solved = np.linalg.solve(h[np.ix_(free, free)] / scales / scales.T, right_sides) / scales
        responses = solved[:, :-1]
        return Landscape(
            newton=solved[:, -1],
            responses=responses,
            slopes=slopes - slopes[free] @ responses,
            tolerances=errors + errors[free] @ np.abs(responses),
            curvatures=np.diag(h) - np.sum(h[free] * responses, axis=0),
            flat_below=(len(free) + 4) * EPSILON * np.sum((scales * responses) ** 2, axis=0)
            + (len(free) + 4) * EPSILON * norms**2,
        )
