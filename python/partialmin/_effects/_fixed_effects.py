"""Several additive factors."""

from collections.abc import Hashable
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from .._base._public import public
from .._base._scalars import as_count
from .._base._types import Array, ArrayLike, Intercepts
from .._groups._groups import Groups
from .._groups._tables import Factors, read_factors
from .._linalg._rank import EPSILON
from .._results import _storage
from ._block import Block, Rank, Removal
from ._connections import Connections
from ._iterative import STRONGEST, Solvers
from ._levels import connect_levels, split_levels, subtract_levels, sum_levels
from ._systems import FactorSystem, centre

_STORED = ("factors", "names", "weights", "tol", "maxiter", "strength")


@public
class FixedEffects(Block):
    """Any number of additive factors, prepared once for `demean`, `project` and `grouped_nnls`.

    One setting serves well and poorly connected panels alike. The solver iterates while that goes
    fast, and otherwise builds a sparse factorisation, which it keeps for later calls.

    Parameters
    ----------
    factors : (n, k) array, data frame, or a list or dict of label arrays or `Groups`
        Each column, or entry, is one factor. Singletons are kept.
    weights : (n,) array-like, optional
        Finite and non-negative.
    tol : float
        The error allowed in each column, relative to its own residual, in the weighted norm.
    maxiter : int, optional
        At this limit, 10,000 by default, a call warns with `ConvergenceWarning`.

    Examples
    --------
    >>> effects = pm.FixedEffects({"worker": list("aabbcc"), "firm": list("xyxyzz")})
    >>> pm.demean([1.0, 2.0, 3.0, 8.0, 4.0, 6.0], effects).round(12)
    array([ 1., -1., -1.,  1., -1.,  1.])
    >>> effects.rank  # Six levels, in two sets that no worker connects.
    4
    """

    _factors: Factors

    def __init__(
        self,
        factors: ArrayLike,
        *,
        weights: ArrayLike = None,
        tol: float = 1e-10,
        maxiter: int | None = None,
    ) -> None:
        self._prepare(read_factors(factors, "factors", weights), weights, tol, maxiter)

    @classmethod
    def _of(cls, factors: Factors, weights: ArrayLike, tol: float = 1e-10, *rest: Any) -> Self:
        return cls.__new__(cls)._prepare(factors, weights, tol, *rest)

    def _prepare(
        self,
        factors: Factors,
        weights: ArrayLike,
        tol: float,
        maxiter: int | None = None,
        strength: int = 0,
    ) -> Self:
        self._factors, groups, self._row_index = factors, factors.groups, factors.row_index
        self._set_options(groups[0].n_rows, weights, tol, maxiter)
        as_count(sum(of.n_groups for of in groups), "the number of levels", most=2**31 - 2)
        self._has_idle_rows = self._weights is not None and not self._weights.all()
        self._order = sorted(range(len(groups)), key=lambda at: -groups[at].n_groups)
        self._solvers, self._is_iterative = None, len(groups) > 1 and self._n_rows > 0
        if self._is_iterative:
            system = partial(FactorSystem, [groups[at] for at in self._order], self._weights)
            self._solvers = Solvers(system, strength)
        return self

    @property
    def factors(self) -> tuple[Groups, ...]:
        return self._factors.groups

    @property
    def names(self) -> tuple[Hashable, ...] | None:
        """The factors' names, if they came in a data frame or a dict."""
        return self._factors.names

    @property
    def labels(self) -> tuple[Array, ...]:
        """Each factor's distinct labels."""
        return tuple(factor.labels for factor in self.factors)

    @cached_property
    def _connections(self) -> Connections:
        return Connections(self.factors, self._weights)

    def _with_weights(self, weights: Array | None) -> Self:
        return self._of(self._factors, weights, self._tol, self._maxiter)

    def _remove(self, z: Array, keeps_effects: bool, tol: float) -> Removal:
        if self._solvers is None:
            return self._remove_one_factor(z, keeps_effects)
        keeps_effects |= self._has_idle_rows
        removal = self._solvers.current().remove(z, keeps_effects, tol, self._maxiter)
        if removal.effects is None:
            return removal
        parts = split_levels(removal.effects, [self.factors[at] for at in self._order])
        effects = np.vstack([parts[at] for at in np.argsort(self._order)])
        if self._has_idle_rows:
            # A row of weight 0 may join levels in a way that the other rows leave open.
            self._connections.normalise(split_levels(effects, self.factors))
            is_idle = self._weights == 0
            removal.residuals[is_idle] = z[is_idle] - self._combine(effects)[is_idle]
        return removal._replace(effects=effects)

    def _remove_one_factor(self, z: Array, keeps_effects: bool) -> Removal:
        rows, levels = np.empty(z.shape), sum(factor.n_groups for factor in self.factors)
        effects = np.zeros((levels, z.shape[1])) if keeps_effects else None
        centre(z, rows, self.factors[0], self._weights, effects)
        squares = sum_levels(rows, self.factors[:1], self._weights)[1]
        noise = 8 * EPSILON * np.sqrt(squares)
        return Removal(rows, effects, squares, noise, np.ones(z.shape[1], bool))

    def _combine(self, effects: Array) -> Array:
        rows = np.zeros((self._n_rows, effects.shape[1]))
        subtract_levels(rows, self.factors, -effects)
        return rows

    def _spoiled_by(self, is_bad: Array) -> Array:
        sets = connect_levels(self.factors, None)[0][self.factors[0].codes]
        return np.isin(sets, sets[is_bad])

    def _as_intercepts(self, effects: Array) -> Intercepts:
        values = split_levels(effects, self.factors)
        self._connections.normalise([part[:, None] if part.ndim == 1 else part for part in values])
        return Intercepts(tuple(values), self.labels, tuple(self._connections.totals), self.names)

    def _subset(self, positions: list[int]) -> Self:
        """Without weights, but for those of 0, since only the pattern decides the rank."""
        factors = Factors(tuple(self.factors[at] for at in positions), None)
        is_whole = self._weights is None and sorted(positions) == list(range(len(self.factors)))
        if is_whole:
            return self
        return self._of(factors, self._weights != 0 if self._has_idle_rows else None)

    def _find_rank(self) -> Rank:
        connections = self._connections
        kept = connections.essential()
        known = [
            max((connections.count_sets(earlier, later) for earlier in kept[:at]), default=0)
            for at, later in enumerate(kept)
        ]
        levels = sum(connections.sizes[at] for at in kept)
        if len(kept) <= 2:
            return Rank(levels - sum(known), True)
        # Any further null vector shows in the factors beyond the first two.
        is_counted = [(connections.totals[at] > 0) & (at in kept[2:]) for at in sorted(kept)]
        further = self._subset(sorted(kept))._count_null_vectors(
            np.concatenate(is_counted), 1.0, sum(known[2:])
        )
        return Rank(levels - known[1] - further.value, further.is_exact)

    def _rank_beside(self, clusters: Groups) -> Rank:
        """A factor that is nested in the clusters takes none, but for the constant."""
        both = Connections([clusters, *self.factors], self._weights)
        crossed = [
            at for at in range(len(self.factors)) if both.count_sets(0, at + 1) < both.sizes[0]
        ]
        if len(crossed) == len(self.factors):
            return self._known_rank()
        return self._subset(crossed)._known_rank() if crossed else Rank(1, True)

    def __repr__(self) -> str:
        counts = [str(factor.n_groups) for factor in self.factors]
        if self.names is not None:
            counts = [f"{count} of {name}" for count, name in zip(counts, self.names, strict=True)]
        return f"<FixedEffects: {self._n_rows} rows; levels: {', '.join(counts)}>"

    def __getstate__(self) -> dict[str, Any]:
        strength = 0 if self._solvers is None else self._solvers.strength
        values = (self.factors, self.names, self.weights, self._tol, self._maxiter, strength)
        return _storage.pack(**dict(zip(_STORED, values, strict=True)))

    def __setstate__(self, state: dict[str, Any]) -> None:
        factors, names, *options, strength = _storage.unpack(state, FixedEffects, *_STORED)
        named = factors if names is None else dict(zip(names, factors, strict=True))
        weights, tol, maxiter = options
        strength = as_count(strength, "strength", most=STRONGEST)
        self._prepare(read_factors(named, "factors"), weights, tol, maxiter, strength)
