"""The columns of any matrix as a free block."""

import warnings
from functools import partial
from typing import Any, Self

import numpy as np

from .._base._public import public
from .._base._scalars import as_count
from .._base._types import Array, ArrayLike, Intercepts
from .._inputs import _frames
from .._inputs._arrays import check_finite, is_sparse, read_only
from .._inputs._columns import Names, column_peaks, read_features, read_sparse
from .._results import _storage
from .._results._status import AccuracyWarning
from ._block import Block, Rank, Removal
from ._dense import DenseSolver
from ._iterative import STRONGEST, Solvers, entry_budget, step_budget
from ._levels import make_factor
from ._systems import MatrixSystem

# A sparse matrix with no more cells than this gets the dense method, and its accuracy.
_MOST_CELLS_MADE_DENSE = 2**19
_STORED = (
    "values",
    "columns",
    "offsets",
    "width",
    "names",
    "weights",
    "tol",
    "maxiter",
    "strength",
)


@public
class Projector(Block):
    """The columns of any matrix, prepared once for `demean`, `project` and `grouped_nnls`.

    The columns may be in any units, and may depend on each other. A dense matrix is factorised. A
    large sparse one stays sparse, and is solved as in `FixedEffects`. That cannot tell apart
    columns which agree to about 7 digits, such as a constant and a timestamp, and warns of them.

    Parameters
    ----------
    G : (n, k) array-like, data frame or SciPy sparse matrix
        It is copied. No constant column is added.
    weights : (n,) array-like, optional
    tol, maxiter
        As in `FixedEffects`. They concern a large sparse `G` only.

    Examples
    --------
    >>> stamps = 1.7e9 + np.arange(4.0)
    >>> trend = pm.Projector(np.c_[np.ones(4), stamps])
    >>> pm.demean([1.0, 1.0, 3.0, 7.0], trend).round(12)
    array([ 1., -1., -1.,  1.])
    """

    def __init__(
        self,
        G: ArrayLike,
        *,
        weights: ArrayLike = None,
        tol: float = 1e-10,
        maxiter: int | None = None,
    ) -> None:
        _frames.check_indexes(G=G, weights=weights)
        self._row_index = _frames.index_of(G)
        matrix: Any
        matrix, names = (read_sparse(G, "G"), None) if is_sparse(G) else read_features(G, "G")
        if is_sparse(matrix) and matrix.shape[0] * matrix.shape[1] <= _MOST_CELLS_MADE_DENSE:
            matrix = matrix.toarray()
        self._prepare(
            matrix if is_sparse(matrix) else matrix.astype(float), names, weights, tol, maxiter
        )

        if self._is_iterative and not self._resolves_its_columns():
            warnings.warn(
                "G has columns that are too nearly dependent for the sparse method, so "
                "projections may be wrong; centre any column with a large level, or pass G dense",
                AccuracyWarning,
                stacklevel=2,
            )

    def _resolves_its_columns(self) -> bool:
        """Whether a random mixture of them is removed down to rounding."""
        planted = np.random.default_rng(0).normal(size=(len(self._scales), 1))
        removal = self._eliminate(self._combine(planted * self._scales[:, None]), False, 1e-10)
        weights = np.ones(self._n_rows) if self._weights is None else self._weights
        is_removed = weights @ removal.residuals[:, 0] ** 2 <= 1e-26 * removal.squares[0]
        return bool(is_removed or not removal.converged[0])  # Each call would warn of that itself.

    def _prepare(
        self,
        matrix: Any,
        names: Names,
        weights: ArrayLike,
        tol: float,
        maxiter: int | None,
        strength: int = 0,
    ) -> Self:
        self._matrix, self._names, self._is_iterative = matrix, names, is_sparse(matrix)
        self._set_options(matrix.shape[0], weights, tol, maxiter)
        as_count(matrix.shape[1], "the number of columns of G", most=2**31 - 2)
        if is_sparse(matrix):
            peaks = np.zeros(matrix.shape[1])
            np.maximum.at(peaks, matrix.indices, np.abs(matrix.data))
        else:
            check_finite(matrix, "G", names)
            peaks = column_peaks(matrix)
        self._scales: Array = np.ldexp(1.0, -np.clip(np.frexp(peaks)[1], -1000, 1000))
        self._solver: Solvers | DenseSolver
        if is_sparse(matrix):
            scaled = matrix.multiply(self._scales).tocsr()
            self._solver = Solvers(partial(MatrixSystem, scaled, self._weights), strength)
        else:
            self._solver = DenseSolver(matrix * self._scales, self._weights)
        return self

    @property
    def shape(self) -> tuple[int, int]:
        return self._n_rows, len(self._scales)

    def _with_weights(self, weights: Array | None) -> Self:
        other = type(self).__new__(type(self))
        return other._prepare(self._matrix, self._names, weights, self._tol, self._maxiter)

    def _remove(self, z: Array, keeps_effects: bool, tol: float) -> Removal:
        if isinstance(self._solver, DenseSolver):
            removal = self._solver.remove(z)
        else:
            removal = self._solver.current().remove(z, keeps_effects, tol, self._maxiter)
        if removal.effects is not None:
            removal.effects[:] *= self._scales[:, None]
        return removal

    def _combine(self, effects: Array) -> Array:
        rows: Array = self._matrix @ effects
        return rows

    def _as_intercepts(self, effects: Array) -> Intercepts:
        names = self._names
        labels = np.arange(len(effects)) if names is None else np.fromiter(names, object)
        return Intercepts(effects, read_only(labels), None, names)

    def _find_rank(self) -> Rank:
        if isinstance(self._solver, DenseSolver):
            return Rank(self._solver.rank, True)
        is_weighed = np.ones(self._n_rows) if self._weights is None else 1.0 * (self._weights > 0)
        is_used = abs(self._matrix).T @ is_weighed > 0
        system = MatrixSystem(self._matrix.multiply(self._scales).tocsr(), is_weighed)
        most = entry_budget(system)
        factor = make_factor(
            system.form(most), system.diagonal, system.terms, step_budget(system, 3), most // 2
        )
        is_exact = factor.is_complete and bool(system.rows_that_fit(most).all())
        nullity = Rank(factor.nullity, is_exact)
        if not is_exact:
            pattern = self if self._weights is None else self._with_weights(is_weighed)
            nullity = pattern._count_null_vectors(is_used, self._scales[:, None], factor.nullity)
        return Rank(int(min(is_used.sum() - nullity.value, is_weighed.sum())), nullity.is_exact)

    def __repr__(self) -> str:
        return f"<Projector: {self._n_rows} rows, {len(self._scales)} columns>"

    def __getstate__(self) -> dict[str, Any]:
        matrix, solver = self._matrix, self._solver
        arrays = (
            (matrix.data, matrix.indices, matrix.indptr)
            if is_sparse(matrix)
            else (matrix, None, None)
        )
        strength = solver.strength if isinstance(solver, Solvers) else 0
        rest = (len(self._scales), self._names, self.weights, self._tol, self._maxiter, strength)
        return _storage.pack(**dict(zip(_STORED, arrays + rest, strict=True)))

    def __setstate__(self, state: dict[str, Any]) -> None:
        stored = _storage.unpack(state, Projector, *_STORED)
        matrix, columns, offsets, width, names, weights, tol, maxiter, strength = stored
        if offsets is not None:
            import scipy.sparse

            matrix = scipy.sparse.csr_array((matrix, columns, offsets), (len(offsets) - 1, width))
            matrix.check_format()
        strength = as_count(strength, "strength", most=STRONGEST)
        self._prepare(matrix, names, weights, tol, maxiter, strength)
