"""The columns of any matrix as a free block."""

from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from .._base._exchange import Intercepts
from .._base._public import public
from .._base._scalars import as_count
from .._base._types import EPSILON, Array, ArrayLike, Names
from .._base._warnings import AccuracyWarning, warn
from .._groups._groups import Groups
from .._inputs._arrays import check_finite, is_sparse, read_only
from .._inputs._columns import column_epsilons, read_features, read_sparse
from .._inputs._indexes import check_indexes, keep_index, restore_index, store_index
from .._linalg._ranges import column_peaks
from .._results._storage import Fields
from ._block import STRONGEST, Block, Rank, Removal
from ._dense import DenseSolver
from ._indicators import flag_nested_factors
from ._iterative import Solvers
from ._preconditioners import eliminate_sparsely, entry_budget
from ._systems import MatrixSystem

# A sparse matrix with no more cells than this gets the dense method, and its accuracy.
_MOST_CELLS_MADE_DENSE = 2**19

# An entry of a null vector below this, in the unit of its column, is rounding.
_ROUNDING = 1e-7


@public
class Projector(Block):
    """The columns of any matrix, prepared once for `demean`, `project` and `grouped_nnls`.

    The columns may be in any units, and may depend on each other. A dense matrix is decomposed. A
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

    _migrations = (lambda fields: fields.update(row_index=None, epsilons=None),)

    def __init__(
        self,
        G: ArrayLike,
        *,
        weights: ArrayLike = None,
        tol: float = 1e-10,
        maxiter: int | None = None,
    ) -> None:
        check_indexes(G=G, weights=weights)
        self._row_index = keep_index(G) or keep_index(weights, only_warns=True)
        matrix: Any
        matrix, names = (read_sparse(G, "G"), None) if is_sparse(G) else read_features(G, "G")
        if is_sparse(matrix) and matrix.shape[0] * matrix.shape[1] <= _MOST_CELLS_MADE_DENSE:
            matrix = matrix.toarray()
        matrix = matrix if is_sparse(matrix) else matrix.astype(float)
        self._prepare(matrix, names, column_epsilons(G, matrix.shape[1]), weights, tol, maxiter)

        if self._is_iterative and not self._resolves_its_columns():
            warn(
                "G has columns that are too nearly dependent for the sparse method, so "
                "projections may be wrong; centre any column with a large offset, or pass G dense",
                AccuracyWarning,
            )

    def _resolves_its_columns(self) -> bool:
        """Whether a random mixture of them is removed down to rounding."""
        planted = np.random.default_rng(0).normal(size=(len(self._scales), 1))
        return self._spans(self._combine(planted * self._scales[:, None]), 1e-26)

    def _spans(self, column: Array, most: float) -> bool:
        """Whether at most this share of its squares is left, as far as the solver can tell."""
        removal = self._eliminate(column, False, 1e-10)
        weights = np.ones(self._n_rows) if self._weights is None else self._weights
        is_removed = weights @ removal.residuals[:, 0] ** 2 <= most * removal.squares[0]
        return bool(is_removed or not removal.converged[0])  # Each call would warn of that itself.

    def _prepare(
        self,
        matrix: Any,
        names: Names,
        epsilons: Array,
        weights: ArrayLike,
        tol: float,
        maxiter: int | None,
        strength: int = 0,
    ) -> Self:
        self._matrix, self._names, self._is_iterative = matrix, names, is_sparse(matrix)
        self._epsilons = epsilons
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
            self._solver = Solvers(partial(MatrixSystem, scaled, self._weights), strength, True)
        else:
            self._solver = DenseSolver(matrix * self._scales, self._weights, epsilons)
        return self

    @property
    def shape(self) -> tuple[int, int]:
        return self._n_rows, len(self._scales)

    def _with_weights(self, weights: ArrayLike) -> Self:
        return self._of(
            self._matrix, self._names, self._epsilons, weights, self._tol, self._maxiter
        )

    def _take(self, rows: Array) -> Self:
        matrix, weights = self._matrix[rows], None if self.weights is None else self.weights[rows]
        return self._of(matrix, self._names, self._epsilons, weights, self._tol, self._maxiter)

    @classmethod
    def _of(cls, *arguments: Any) -> Self:
        return cls.__new__(cls)._prepare(*arguments)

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
        nulls = self._null_vectors  # Found now, or the fit would have to keep the matrix.
        return Intercepts(effects, read_only(labels), None, names, None, lambda: nulls)

    @cached_property
    def _null_vectors(self) -> Array | None:
        if isinstance(self._solver, DenseSolver) and self._solver.rank == len(self._scales):
            return None
        planted = np.random.default_rng(0).normal(size=(len(self._scales), 2))
        nulls = self._null_vectors_near(planted * self._scales[:, None])
        return (
            None if nulls is None else nulls * (np.abs(nulls) > _ROUNDING * self._scales[:, None])
        )

    def _live_columns(self) -> Any:
        """The rows of some weight, by columns and without zeros."""
        import scipy.sparse

        rows = self._matrix if self._weights is None else self._matrix[self._weights > 0]
        columns = scipy.sparse.csc_array(rows, copy=True)
        columns.eliminate_zeros()
        return columns

    def _count_singletons(self) -> int:
        is_live = np.ones(self._n_rows) if self._weights is None else 1.0 * (self._weights > 0)
        pattern = self._matrix != 0
        is_lone = pattern.T @ is_live == 1
        return int(np.count_nonzero((pattern @ is_lone) * is_live)) if is_lone.any() else 0

    def _rank_beside(self, *clusterings: Groups) -> Rank:
        import scipy.sparse

        # A factor can be nested in the clusters only if the columns span their indicators.
        rng, flags = np.random.default_rng(0), []
        for clusters in clusterings:
            if self._spans(rng.normal(size=(clusters.n_groups, 1))[clusters.codes], 1e-14):
                live = slice(None) if self._weights is None else self._weights > 0
                flags.append(flag_nested_factors(self._live_columns(), clusters.codes[live]))
        if not flags:
            return self._known_rank()
        counted = np.flatnonzero(~np.any(flags, axis=0))
        parts: list[Any] = [self._matrix[:, counted], np.ones((self._n_rows, 1))]
        matrix = scipy.sparse.hstack(parts, "csr") if self._is_iterative else np.hstack(parts)
        epsilons = np.append(self._epsilons[counted], EPSILON)
        return self._of(
            matrix, None, epsilons, self.weights, self._tol, self._maxiter
        )._known_rank()

    def _known_rank(self) -> Rank:
        return self._rank

    @cached_property
    def _rank(self) -> Rank:
        if isinstance(self._solver, DenseSolver):
            return Rank(self._solver.rank, True)
        is_weighed = np.ones(self._n_rows) if self._weights is None else 1.0 * (self._weights > 0)
        is_used = abs(self._matrix).T @ is_weighed > 0
        system = MatrixSystem(self._matrix.multiply(self._scales).tocsr(), is_weighed)
        cholesky = eliminate_sparsely(system, STRONGEST - 1)
        assert cholesky is not None  # A matrix system leaves out the rows that do not fit.
        is_exact = cholesky.is_complete and bool(system.rows_that_fit(entry_budget(system)).all())
        nullity = Rank(cholesky.nullity, is_exact)
        if not is_exact:
            pattern = self if self._weights is None else self._with_weights(is_weighed)
            nullity = pattern._count_null_vectors(is_used, self._scales[:, None], cholesky.nullity)
        return Rank(int(min(is_used.sum() - nullity.value, is_weighed.sum())), nullity.is_exact)

    def __repr__(self) -> str:
        return f"<Projector: {self._n_rows} rows, {len(self._scales)} columns>"

    def _store(self) -> Fields:
        matrix = self._matrix
        arrays = {"values": matrix, "columns": None, "offsets": None}
        if is_sparse(matrix):
            arrays = {"values": matrix.data, "columns": matrix.indices, "offsets": matrix.indptr}
        own: Fields = {"width": len(self._scales), "names": self._names, "epsilons": self._epsilons}
        own["row_index"] = store_index(self._row_index)
        return arrays | own | self._store_options(self._solver)

    def _restore(self, fields: Fields) -> None:
        matrix, offsets = fields["values"], fields["offsets"]
        if offsets is not None:
            import scipy.sparse

            shape = (len(offsets) - 1, fields["width"])
            matrix = scipy.sparse.csr_array((matrix, fields["columns"], offsets), shape)
            matrix.check_format()
        epsilons = fields["epsilons"]
        epsilons = np.full(fields["width"], EPSILON) if epsilons is None else epsilons
        self._prepare(matrix, fields["names"], epsilons, **self._restore_options(fields))
        self._row_index = restore_index(fields["row_index"])
