"""What `FixedEffects` and `Projector` share."""

import abc
from typing import NamedTuple, Self

import numpy as np

from .._base._exchange import Intercepts
from .._base._scalars import as_count, as_number
from .._base._types import Array, ArrayLike
from .._groups._groups import Groups
from .._groups._tables import PreparedBlock
from .._inputs._arrays import as_optional_vector, check_weights, read_only
from .._inputs._indexes import check_indexes, keep_index
from .._linalg._ranges import are_safe_squares, column_peaks, range_scales, weights_in_range
from .._results._storage import Fields, Stored
from ._slope_variables import Slopes

_DEFAULT_MAXITER = 10_000
_PROBES_AT_ONCE = 8
STRONGEST = 5  # Of the preconditioners.


class Removal(NamedTuple):
    """The least-squares fit of each column of some rows on a block."""

    residuals: Array
    effects: Array | None  # A row for each column of the block.
    squares: Array  # Of the rows as they were worked on; it shows overflow, underflow and NaN.
    noise: Array  # Bounds the weighted norm of the residuals' rounding.
    converged: Array


class Rank(NamedTuple):
    value: int
    is_exact: bool  # If not, the value is an upper bound.


class Block(PreparedBlock, Stored, abc.ABC):
    _n_rows: int
    _given_weights: Array | None
    _weights: Array | None  # In `_weight_unit`, which keeps their products in range.
    _weight_unit: float
    _tol: float
    _maxiter: int
    _is_iterative: bool
    _slopes: Slopes = ()

    def _set_options(
        self, n_rows: int, weights: ArrayLike, tol: float, maxiter: int | None
    ) -> None:
        self._n_rows, self._tol = n_rows, as_number(tol, "tol")
        if not 0 < self._tol < 1:
            raise ValueError(f"tol must lie strictly between 0 and 1, got {tol}")
        self._maxiter = as_count(
            _DEFAULT_MAXITER if maxiter is None else maxiter, "maxiter", least=1
        )
        weights = as_optional_vector(weights, "weights", n_rows, "row")
        check_weights(weights, "weights")
        self._given_weights = None if weights is None else read_only(np.array(weights, float))
        self._weights, self._weight_unit = weights_in_range(self._given_weights)

    @property
    def n_rows(self) -> int:
        return self._n_rows

    @property
    def weights(self) -> Array | None:
        return self._given_weights

    @property
    def rank(self) -> int:
        """The rank of the block over the rows of some weight: the degrees of freedom it takes."""
        return self._known_rank().value

    @property
    def rank_is_exact(self) -> bool:
        """False if `rank` is only an upper bound, as for a large block with many dependences."""
        return self._known_rank().is_exact

    def reweighted(self, weights: ArrayLike) -> Self:
        """The same block under other weights, or under none for None. This one is unchanged.

        They replace any earlier weights. What does not depend on them is shared, not made again.

        Examples
        --------
        >>> effects = pm.FixedEffects([["a", "a", "b"]])
        >>> pm.demean([1.0, 3.0, 10.0], effects.reweighted([3, 1, 1]))
        array([-0.5,  1.5,  0. ])
        """
        check_indexes(**{type(self).__name__: self}, weights=weights)
        block = self._with_weights(weights)
        block._row_index = self._row_index or keep_index(weights, only_warns=True)
        return block

    @abc.abstractmethod
    def _known_rank(self) -> Rank: ...

    @abc.abstractmethod
    def _rank_beside(self, *clusterings: Groups) -> Rank:
        """The degrees of freedom that the block takes from clustered errors.

        A factor that is nested in any of the clusterings takes none, but for the constant.
        """

    @abc.abstractmethod
    def _with_weights(self, weights: ArrayLike) -> Self: ...

    @abc.abstractmethod
    def _take(self, rows: Array) -> Self:
        """The block of the rows that a mask flags, with their weights and all its columns."""

    @abc.abstractmethod
    def _remove(self, z: Array, keeps_effects: bool, tol: float) -> Removal:
        """A column whose squares are not safe may come out as anything."""

    @abc.abstractmethod
    def _combine(self, effects: Array) -> Array:
        """The block times the effects."""

    @abc.abstractmethod
    def _as_intercepts(self, effects: Array) -> Intercepts: ...

    @abc.abstractmethod
    def _count_singletons(self) -> int: ...

    def _relative_error(self, tol: float) -> float:
        """A safe bound on the error of residuals that were asked for to `tol`."""
        return 10 * tol if self._is_iterative else 0.0

    def _spoiled_by(self, is_bad: Array) -> Array:
        """Flags the rows whose residual depends on the flagged ones."""
        return np.full(len(is_bad), is_bad.any())

    @np.errstate(all="ignore")
    def _eliminate(self, z: Array, keeps_effects: bool, tol: float) -> Removal:
        """As `_remove`, for any values."""
        removal = self._remove(z, keeps_effects, tol)
        for at in range(z.shape[1]):
            if are_safe_squares(removal.squares[at : at + 1]):
                continue
            is_bad = ~np.isfinite(z[:, at])
            column = np.where(is_bad, 0, z[:, at]).astype(float)[:, None]
            if (scale := range_scales(column_peaks(column))) is None and not is_bad.any():
                continue
            multiplier = 1.0 if scale is None else scale[0]
            again = self._remove(column * multiplier, keeps_effects, tol)
            again.residuals[self._spoiled_by(is_bad)] = np.nan
            removal.residuals[:, at] = again.residuals[:, 0] / multiplier
            removal.noise[at], removal.converged[at] = (
                again.noise[0] / multiplier,
                again.converged[0],
            )
            if removal.effects is not None and again.effects is not None:
                removal.effects[:, at] = again.effects[:, 0] / multiplier
        return removal

    def _eliminate_in_place(self, z: Array, keeps_effects: bool, tol: float) -> Removal:
        """As `_eliminate`, but the residuals may take the place of `z`.

        Requires doubles in C order, of which each column is 0 or has safe squares.
        """
        return self._eliminate(z, keeps_effects, tol)

    def _null_vectors_near(self, planted: Array) -> Array | None:
        """Effects that are fitted to random ones differ from them by a random null vector."""
        fitted = self._eliminate_in_place(self._combine(planted), True, 1e-10)
        if fitted.effects is None or not fitted.converged.all():
            return None
        nulls: Array = fitted.effects - planted
        return nulls

    def _count_null_vectors(
        self, is_counted: Array, scales: Array | float, least: int, rounds: int = 64
    ) -> Rank:
        """The dimension of the null space, as the flagged effects see it, or a lower bound."""
        rng, size = np.random.default_rng(0), int(is_counted.sum())
        most = max(64, min(size + _PROBES_AT_ONCE, 512, 2 * 10**7 // (self._n_rows + 1)))
        most = min(most, rounds * _PROBES_AT_ONCE)
        found, nulls = 0, np.zeros((size, 0))
        while max(least, nulls.shape[1]) + _PROBES_AT_ONCE <= most:
            planted = rng.normal(size=(len(is_counted), _PROBES_AT_ONCE)) * scales
            if (more := self._null_vectors_near(planted)) is None:
                break
            nulls = np.c_[nulls, (more / scales)[is_counted]]
            found = int(np.sum(np.linalg.svd(nulls, compute_uv=False) > 1e-5))
            if found + _PROBES_AT_ONCE // 2 <= nulls.shape[1]:
                return Rank(max(found, least), True)
        return Rank(max(found, least), False)

    def _unconverged(self) -> str:
        return (
            f"the {type(self).__name__} did not converge to tol={self._tol:g} within "
            f"maxiter={self._maxiter} iterations; raise one of them, by passing as groups "
            f"pm.{type(self).__name__}(..., weights=, tol=, maxiter=)"
        )

    def _store_options(self, solver: object) -> Fields:
        strength = getattr(solver, "strength", 0)
        limits = {"tol": self._tol, "maxiter": self._maxiter}
        return {"weights": self.weights, **limits, "strength": strength}

    @staticmethod
    def _restore_options(fields: Fields) -> Fields:
        options = {name: fields[name] for name in ("weights", "tol", "maxiter")}
        return options | {"strength": as_count(fields["strength"], "strength", most=STRONGEST)}
