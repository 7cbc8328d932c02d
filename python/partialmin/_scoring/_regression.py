"""The regression, removed from the problem.

With n the classes' weights, t = sqrt(n) scores is a unit vector orthogonal to sqrt(n). Stack
sqrt(n) times the class means on the triangle of the scatter within classes, and on sqrt(l2) I.
Fitting the scores on X is fitting [t; 0] on that small stack. If P is the classes' rows of an
orthonormal basis of the stack, the least objective is 1 - |P't|^2.
"""

from typing import NamedTuple

import numpy as np

from .._base._exchange import RowSums
from .._base._types import EPSILON, Array
from .._linalg._ranges import column_norms
from .._linalg._rank import Directions
from .._results._status import Status


class Answer(NamedTuple):
    scores: Array  # A column for each component.
    status: Status = Status.OPTIMAL
    iterations: int = 0
    kkt: float = 0.0
    gap: float = 0.0


class Form(NamedTuple):
    """|P't|^2 = constant + unit * t' matrix t, with the eigenvalues stretched over [0, 1].

    sqrt(n), which no scores may contain, has the eigenvalue -1.
    """

    matrix: Array
    unit: float


def rising_vector(totals: Array) -> Array:
    """t for equally spaced scores."""
    positions = np.arange(len(totals))
    vector: Array = np.sqrt(totals) * (positions - np.average(positions, weights=totals))
    return vector / float(np.linalg.norm(vector))


class Regression:
    def __init__(self, sums: RowSums, epsilons: Array, root_l2: float, fit_intercept: bool) -> None:
        self.totals = totals = sums.totals
        self.roots = roots = np.sqrt(totals)
        origin = sums.shifts[np.argmax(totals)]
        means = (sums.shifts - origin) + sums.offsets
        grand = totals / totals.sum() @ means
        self.mean, self.fit_intercept = origin + grand, fit_intercept
        means = means - grand if fit_intercept else means + origin
        self.rows = np.vstack([roots[:, None] * means, sums.matrix])

        # Centring exposes the rounding of the raw values, which may be far larger than its own.
        levels = column_norms(roots[:, None] * sums.shifts)
        raw_norms = np.hypot(
            column_norms(roots[:, None] * (sums.shifts + sums.offsets)), column_norms(sums.matrix)
        )
        self.noise = np.maximum(2 * EPSILON * levels, epsilons * raw_norms)
        directions = Directions.of_rows(self.rows, self.noise)
        self.unidentified, self.rank = directions.dependent(), directions.rank
        if root_l2 == 0:
            self._basis, self._inverse = directions.basis, directions.whitening()
        else:
            self._basis, self._inverse = _with_penalty(self.rows * ~directions.is_void, root_l2)
        self._values, self._vectors = self._find_spectrum()

    def _find_spectrum(self) -> tuple[Array, Array]:
        """The eigenvalues of PP' less a constant, and its eigenvectors, orthogonal to sqrt(n).

        Only those in the span of P and of equal spacing are found, so their number follows the
        features. All the others explain nothing, as the first of these then does too.
        """
        count = len(self.roots)
        spanning = np.column_stack([self.roots, rising_vector(self.totals), self._basis[:count]])
        allowed = np.linalg.qr(spanning)[0][:, 1:]
        explained = self._basis[:count].T @ allowed
        values, vectors = np.linalg.eigh(explained.T @ explained)
        if values[-1] > 0.5:  # Good fits are better told apart by their small residuals.
            residuals = self._basis @ explained
            residuals[:count] -= allowed
            values, vectors = np.linalg.eigh(-residuals.T @ residuals)
        return values, allowed @ vectors

    @property
    def _tie(self) -> float:
        """Eigenvalues closer than this cannot be told apart."""
        return float(16 * len(self.roots) * EPSILON * (np.abs(self._values).max() + 16 * EPSILON))

    @property
    def _stretched(self) -> Array:
        """The eigenvalues, over [0, 1]."""
        rises: Array = self._values - self._values[0]
        return rises / rises[-1] if rises[-1] > self._tie else np.zeros_like(rises)

    @property
    def form(self) -> Form:
        forbidden = np.outer(self.roots, self.roots) / self.totals.sum()
        matrix = self._vectors * self._stretched @ self._vectors.T - forbidden
        return Form(matrix, float(np.ptp(self._values)))

    def best_free(self, count: int | None) -> Answer:
        most = max(1, min(len(self._values), self.rank))
        if (count := count or most) > most:
            raise ValueError(
                f"n_components must be at most {most}, since there are {len(self.roots)} classes "
                f"and X has rank {self.rank}; got {count}"
            )
        vectors, rising = self._vectors[:, ::-1].copy(), rising_vector(self.totals)
        # Among equally good scores, lead with those nearest to equal spacing.
        tied = np.count_nonzero(self._values >= self._values[-1] - self._tie)
        if tied > 1:
            nearest = (rising @ vectors[:, :tied])[:, None]
            vectors[:, :tied] @= np.linalg.qr(nearest, mode="complete")[0]
        vectors = vectors[:, :count]
        trends = rising @ vectors
        first = vectors[np.argmax(np.abs(vectors) > 1e-8, axis=0), range(count)]
        vectors *= np.sign(np.where(np.abs(trends) > 1e-12, trends, -first))
        images = self._vectors * self._stretched @ (self._vectors.T @ vectors)
        kkt = np.abs(images - vectors * np.sum(vectors * images, axis=0)).max()
        return Answer(vectors / self.roots[:, None], kkt=float(kkt))

    def solve(self, vectors: Array) -> tuple[Array, Array]:
        """The coefficients, and the share of each set of scores that they explain."""
        explained = self._basis[: len(vectors)].T @ vectors
        return self._inverse @ explained, np.sum(explained**2, axis=0)


def _with_penalty(rows: Array, root_l2: float) -> tuple[Array, Array]:
    """An orthonormal basis of the rows stacked on root_l2 I, and the map to it from them."""
    if len(rows) < rows.shape[1]:  # The coefficients lie in the span of the rows.
        span, triangle = np.linalg.qr(rows.T)
        basis, inverse = _with_penalty(triangle.T, root_l2)
        return basis, span @ inverse
    directions = Directions.of_rows(np.vstack([rows, root_l2 * np.eye(rows.shape[1])]))
    return directions.basis, directions.whitening()
