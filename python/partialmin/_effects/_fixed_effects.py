"""Several additive factors."""

from collections.abc import Hashable, Mapping
from functools import cache, cached_property, partial
from typing import Self

import numpy as np

from .._base._exchange import Intercepts
from .._base._public import public
from .._base._types import EPSILON, Array, ArrayLike, Names
from .._groups._derived import take_rows
from .._groups._groups import Groups
from .._groups._tables import Factors, read_factors
from .._results._storage import Fields
from ._block import Block, Rank, Removal
from ._iterative import Solvers
from ._levels import (
    connect_levels,
    split_levels,
    weigh_levels,
)
from ._slope_predictions import LocalEffects
from ._slope_rank import rank_with_slopes
from ._slope_system import SlopeSystem
from ._slope_variables import Variables, read_slopes, take_slopes
from ._structure import Structure
from ._systems import FactorSystem, remove_means
from ._terms import Term, Terms, weighted_squares


@public
class FixedEffects(Block):
    """Any number of additive factors, prepared once for `demean`, `project` and `grouped_nnls`.

    One setting serves well and poorly connected panels alike. The solver iterates while that goes
    fast, and otherwise builds a sparse Cholesky triangle, which it keeps for later calls.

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
    slopes : dict, optional
        From a factor's name or position to (n,) or (n, q) finite variables. Each level of that
        factor gets a slope in each, beside its intercept, as far as its rows determine one. Years,
        timestamps and their powers need no centring.

    Examples
    --------
    >>> effects = pm.FixedEffects({"worker": list("aabbcc"), "firm": list("xyxyzz")})
    >>> pm.demean([1.0, 2.0, 3.0, 8.0, 4.0, 6.0], effects).round(12)
    array([ 1., -1., -1.,  1., -1.,  1.])
    >>> effects.rank  # Six levels, in two sets that no worker connects.
    4
    >>> years = [2001, 2002, 2003, 2001, 2002]
    >>> trends = pm.FixedEffects({"firm": list("aaabb")}, slopes={"firm": years})
    >>> pm.demean([1.0, 5.0, 3.0, 4.0, 6.0], trends).round(12) + 0
    array([-1.,  2., -1.,  0.,  0.])
    """

    _factors: Factors

    _migrations = (lambda fields: fields.update(slopes=()),)

    def __init__(
        self,
        factors: ArrayLike,
        *,
        weights: ArrayLike = None,
        tol: float = 1e-10,
        maxiter: int | None = None,
        slopes: Mapping[Hashable, ArrayLike] | None = None,
    ) -> None:
        variables, read = read_slopes(slopes, read_factors(factors, "factors", weights), weights)
        self._prepare(Structure(read, None, variables), weights, tol, maxiter, is_kept=True)

    @classmethod
    def _of(
        cls,
        structure: Structure,
        weights: ArrayLike,
        tol: float = 1e-10,
        maxiter: int | None = None,
    ) -> Self:
        return cls.__new__(cls)._prepare(structure, weights, tol, maxiter)

    def _prepare(
        self,
        structure: Structure,
        weights: ArrayLike,
        tol: float,
        maxiter: int | None,
        strength: int = 0,
        is_kept: bool = False,
    ) -> Self:
        """All that is made here depends on the weights. What does not is in the `structure`."""
        self._factors, self._row_index = structure.factors, structure.factors.row_index
        self._slopes = structure.slopes
        self._set_options(self.factors[0].n_rows, weights, tol, maxiter)
        self._structure = structure.under(self._weights)
        self._solvers, self._is_iterative = None, len(self.factors) > 1 and self._n_rows > 0
        if structure.slopes and self._n_rows > 0:
            system = self._slope_system = SlopeSystem(self._structure.design, self._weights)
            self._solvers = Solvers(lambda: system, strength, is_kept)
        elif self._is_iterative:
            self._layout = self._structure.existing_layout()  # It then outlives other weights.
            make_system = partial(FactorSystem, self._structure, self._weights)
            self._solvers = Solvers(make_system, strength, is_kept)
        return self

    @property
    def factors(self) -> tuple[Groups, ...]:
        return self._factors.groups

    @property
    def names(self) -> Names:
        """The factors' names, if they came in a data frame or a dict."""
        return self._factors.names

    @property
    def labels(self) -> tuple[Array, ...]:
        """Each factor's distinct labels."""
        return tuple(factor.labels for factor in self.factors)

    @cached_property
    def _level_weights(self) -> tuple[Array, ...]:
        return tuple(weigh_levels(self.factors, self._weights))

    def _with_weights(self, weights: ArrayLike) -> Self:
        return self._of(self._structure, weights, self._tol, self._maxiter)

    def _take(self, rows: Array) -> Self:
        """The effects of the rows that a mask flags. Levels that lose all their rows stay."""
        factors = Factors(tuple(take_rows(factor, rows) for factor in self.factors), self.names)
        weights = None if self.weights is None else self.weights[rows]
        slopes = take_slopes(self._slopes, rows)
        return self._of(Structure(factors, None, slopes), weights, self._tol, self._maxiter)

    @np.errstate(all="ignore")
    def _eliminate_in_place(self, z: Array, keeps_effects: bool, tol: float) -> Removal:
        return self._remove(z, keeps_effects, tol, out=z)

    def _remove(
        self, z: Array, keeps_effects: bool, tol: float, out: Array | None = None
    ) -> Removal:
        if self._solvers is None:
            return self._remove_one_factor(z, keeps_effects, out)
        is_live = self._structure.is_live
        idle = np.zeros(0, np.intp) if is_live is None else np.flatnonzero(is_live == 0)
        of_idle = z[idle]
        # Unlike a mean, a line that fits a column exactly leaves its rounding behind.
        rounding = 16 * EPSILON * np.sqrt(weighted_squares(z, self._weights)) if self._slopes else 0
        solver = self._solvers.current()
        removal = solver.remove(z, keeps_effects or len(idle) > 0, tol, self._maxiter, out)
        removal.noise[:] += rounding
        if removal.effects is None:
            return removal
        convert = self._slope_system.in_design if self._slopes else self._structure.in_given_order
        effects = convert(removal.effects)
        if len(idle) > 0:
            # A row of weight 0 may join levels in a way that the other rows leave open.
            self._normalise(effects)
            removal.residuals[idle] = of_idle - self._terms.take(idle).combine(effects)
        return removal._replace(effects=effects)

    def _normalise(self, effects: Array) -> None:
        connections = self._structure.connections
        if not self._slopes:
            connections.normalise(split_levels(effects, self.factors), self._level_weights)
        elif self._solvers is not None:
            intercepts, slopes = self._structure.design.split(effects)
            rises = self._slope_system.mean_rises(slopes)
            means = [own + rise for own, rise in zip(intercepts, rises, strict=True)]
            connections.normalise(means, self._level_weights)
            for own, mean, rise in zip(intercepts, means, rises, strict=True):
                own[:] = mean - rise

    def _remove_one_factor(self, z: Array, keeps_effects: bool, out: Array | None) -> Removal:
        rows = np.empty(z.shape) if out is None else out
        effects = np.zeros((self._structure.width, z.shape[1])) if keeps_effects else None
        remove_means(z, rows, self.factors[0], self._weights, effects)
        squares = weighted_squares(rows, self._weights)
        noise = 8 * EPSILON * np.sqrt(squares)
        return Removal(rows, effects, squares, noise, np.ones(z.shape[1], bool))

    @property
    def _terms(self) -> Terms:
        if self._slopes:
            return self._structure.design.terms
        return Terms(map(Term, self.factors), self._n_rows)

    def _combine(self, effects: Array) -> Array:
        return self._terms.combine(effects)

    def _spoiled_by(self, is_bad: Array) -> Array:
        sets = connect_levels(self.factors, None)[0][self.factors[0].codes]
        return np.isin(sets, sets[is_bad])

    def _as_intercepts(self, effects: Array) -> Intercepts:
        self._normalise(effects[:, None] if effects.ndim == 1 else effects)
        zones = tuple(factor._is_zoned for factor in self.factors)
        nulls = cache(partial(self._find_null_vectors, self._structure))
        about = (self.labels, self._level_weights, self.names, zones, nulls)
        if not self._slopes:
            return Intercepts(tuple(split_levels(effects, self.factors)), *about)
        design = self._structure.design
        values, slopes = design.in_given_units(effects)
        return Intercepts(values, *about, slopes, LocalEffects(effects, tuple(design.bases)))

    @classmethod
    def _find_null_vectors(cls, structure: Structure) -> Array | None:
        """From the structure alone, so that a fit need not keep the solver alive."""
        factors = structure.factors.groups
        if len(factors) == 1:
            return None
        if len(factors) == 2 and not structure.slopes:
            return structure.connections.null_vector()
        planted = np.random.default_rng(0).normal(size=(structure.width, 2))
        return cls._of(structure, structure.is_live)._null_vectors_near(planted)

    def _count_singletons(self) -> int:
        return self._structure.n_singletons

    def _unweighted(self, structure: Structure) -> Self:
        """But for weights of 0, since only the pattern decides the rank."""
        is_ready = structure is self._structure and self._weights is None
        return self if is_ready else self._of(structure, structure.is_live)

    def _probe(self, structure: Structure, is_counted: Array, least: int) -> Rank:
        return self._unweighted(structure)._count_null_vectors(is_counted, 1.0, least)

    def _known_rank(self) -> Rank:
        structure = self._structure
        if not structure.slopes or self._n_rows == 0:
            return structure.rank(self._probe)
        if structure.rank_with_slopes is None:
            plain = self._unweighted(structure)
            found = rank_with_slopes(
                plain._slope_system, structure.is_live, plain._count_null_vectors
            )
            structure.rank_with_slopes = found
        return structure.rank_with_slopes

    def _rank_beside(self, *clusterings: Groups) -> Rank:
        structure = self._structure
        if len(crossed := structure.crossed_with(*clusterings)) == len(self.factors):
            return self._known_rank()
        counted = structure.subset(crossed).rank(self._probe) if crossed else Rank(1, True)
        if not structure.slopes:
            return counted
        # Slopes count for all that they add to the intercepts, nested or not.
        whole, intercepts = self._known_rank(), structure.rank(self._probe)
        is_exact = counted.is_exact and whole.is_exact and intercepts.is_exact
        return Rank(counted.value + max(whole.value - intercepts.value, 0), is_exact)

    def __repr__(self) -> str:
        counts = [str(factor.n_groups) for factor in self.factors]
        if self.names is not None:
            counts = [f"{count} of {name}" for count, name in zip(counts, self.names, strict=True)]
        for at, variables in enumerate(self._slopes):
            if variables is not None:
                counts[at] += f" with {variables.values.shape[1]} slope(s)"
        return f"<FixedEffects: {self._n_rows} rows; levels: {', '.join(counts)}>"

    def _store(self) -> Fields:
        slopes = tuple(of and tuple(of) for of in self._slopes)
        own = {"factors": self.factors, "names": self.names, "slopes": slopes}
        return own | self._store_options(self._solvers)

    def _restore(self, fields: Fields) -> None:
        factors, names = fields["factors"], fields["names"]
        named = factors if names is None else dict(zip(names, factors, strict=True))
        slopes = tuple(of and Variables(*of) for of in fields["slopes"])
        structure = Structure(read_factors(named, "factors"), None, slopes)
        self._prepare(structure, **self._restore_options(fields), is_kept=True)
