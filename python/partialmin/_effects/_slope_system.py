"""The normal equations of factors that have slopes.

With G the columns of the factor that has the most, and H the others, this is the Schur complement
S = H'WH - H'WG (G'WG)^+ G'WH. Each factor's columns are first made orthogonal under the weights, so
G'WG is diagonal, and a product with S takes two passes over the rows and no room for them.
"""

from typing import Any

import numpy as np

from .._base._exchange import SparseCholesky, SparseRows
from .._base._types import Array
from ._levels import weigh_levels
from ._slope_bases import orthogonalise
from ._slope_design import SlopeDesign
from ._systems import Gathered, as_doubles
from ._terms import Term, Terms

# A matrix of a higher order is never made dense.
MOST_DENSE = 600


class SlopeSystem:
    can_sample = False  # That takes a graph.

    def __init__(self, design: SlopeDesign, weights: Array | None) -> None:
        self._design, self._weights = design, weights
        factors, n_rows = design.factors, design.terms.n_rows
        self._orthogonal = {
            at: orthogonalise(columns, factors[at], weights)
            for at, columns in enumerate(design.columns)
            if columns
        }
        widths = [of.n_groups * (1 + len(design.columns[at])) for at, of in enumerate(factors)]
        self._order = sorted(range(len(factors)), key=lambda at: -widths[at])
        terms, squares, totals = [], [], weigh_levels(factors, weights)
        for at in self._order:
            terms.append(Term(factors[at]))
            squares.append(totals[at])
            if found := self._orthogonal.get(at):
                terms += [Term(factors[at], column) for column in found.columns]
                squares += list(found.squares.T)
        count = 1 + len(design.columns[self._order[0]])
        self._all = Terms(terms, n_rows)
        self.first, self.others = Terms(terms[:count], n_rows), Terms(terms[count:], n_rows)
        own, self.diagonal = np.split(np.concatenate(squares), [self.first.width])
        self._inverses = 1 / np.where(own > 0, own, np.inf)
        self.first_rank = int(np.count_nonzero(own))
        self.terms = np.concatenate([term.factor.sizes for term in terms])
        self.entries = 3 * n_rows * len(terms)
        width = self.others.width
        self.is_dense = width <= MOST_DENSE and self._all.width * width <= self.entries + 2**16

    def _explaining(self, x: Array) -> Array:
        """The effects of all the columns that give (I - Q) H x, with Q the projection on G."""
        sums = self.others.subtract(None, x, into=self.first, weights=self._weights)
        effects = np.empty((self._all.width, x.shape[1]))
        self._solve_first(sums.by_level, effects[: self.first.width])
        effects[self.first.width :] = x
        return effects

    def _solve_first(self, sums: Array, out: Array) -> None:
        """Sets `out` to (G'WG)^+ times the sums."""
        np.multiply(sums, self._inverses[:, None], out=out)

    def multiply(self, x: Array) -> Array:
        effects = self._explaining(-x)
        return self._all.subtract(None, effects, into=self.others, weights=self._weights).by_level

    def gather(self, z: Array, out: Array, effects: Array | None) -> Gathered:
        first, weights, z = self.first, self._weights, as_doubles(z, out)
        rough = first.sum(z, weights).by_level
        self._solve_first(rough, rough)
        # A second projection removes the rounding of the first, and so keeps a timestamp's digits.
        rest = first.subtract(z, rough, out=out, into=first, weights=weights).by_level
        self._solve_first(rest, rest)
        sums = first.subtract(out, rest, out=out, into=self.others, weights=weights)
        if effects is not None:
            effects[: first.width] += rough + rest
        return Gathered(sums, out, out[:0])

    def subtract(self, gathered: Gathered, x: Array, out: Array, effects: Array | None) -> None:
        if len(x) > 0:
            self._all.subtract(gathered.rows, taken := self._explaining(x), out=out)
            if effects is not None:
                effects += taken

    def in_design(self, effects: Array) -> Array:
        """The same effects for the design's columns, which are not orthogonal, and in its order."""
        converted = np.empty(effects.shape)
        intercepts, slopes = self._design.split(converted)
        for at, own in zip(self._order, self._by_factor(effects), strict=True):
            intercepts[at][:] = own[0]
            if found := self._orthogonal.get(at):
                slopes[at][:] = np.einsum("lij,jlm->lim", found.mixing, own[1:])
                intercepts[at] -= np.einsum("li,lim->lm", found.means, slopes[at])
        return converted

    def mean_rises(self, slopes: list[Array]) -> list[Array | float]:
        """What each factor's slopes, in the design's columns, add to each level's weighted mean."""
        rises: list[Array | float] = [0.0] * len(slopes)
        for at, found in self._orthogonal.items():
            rises[at] = np.einsum("li,lim->lm", found.means, slopes[at])
        return rises

    def flag_in_design(self, is_flagged: Array) -> Array:
        """From a flag for each column of H, one for each of the design's."""
        given = np.concatenate([np.zeros(self.first.width, bool), is_flagged])[:, None]
        flags = np.empty(given.shape, bool)
        intercepts, slopes = self._design.split(flags)
        for at, own in zip(self._order, self._by_factor(given), strict=True):
            intercepts[at][:], slopes[at][:] = own[0], own[1:].swapaxes(0, 1)
        return flags[:, 0]

    def _by_factor(self, effects: Array) -> list[Array]:
        """A (1 + q, levels, m) view for each factor, in this system's order."""
        design = self._design
        shapes = [(1 + len(design.columns[at]), design.factors[at].n_groups) for at in self._order]
        parts = np.split(effects, np.cumsum(np.prod(shapes, axis=1))[:-1])
        return [
            of.reshape(*shape, effects.shape[1]) for of, shape in zip(parts, shapes, strict=True)
        ]

    def _group_costs(self) -> Array:
        """Bounds the entries that each level of the first factor adds to S."""
        widths = self.first.terms[0].factor.sizes * len(self.others.terms)
        costs: Array = np.minimum(widths, self.others.width).astype(float) ** 2
        return costs

    def groups_that_fit(self, most: int) -> Array:
        """Flags the first factor's smallest levels, as many as keep S within `most` entries."""
        costs = self._group_costs()
        order, flags = np.argsort(costs, kind="stable"), np.empty(len(costs), bool)
        flags[order] = np.cumsum(costs[order]) <= most * (32 if self.others.width**2 <= most else 1)
        return flags

    def cost_to_form(self) -> int:
        if self.is_dense:
            pairs = len(self._all.terms) * len(self.others.terms)
            return 8 * self._all.n_rows * pairs + self.first.width * self.others.width**2 // 10
        return 15 * self.entries + 5 * min(int(self._group_costs().sum()), 8 * self.entries)

    def form(self, most: int) -> SparseRows:
        """Groups that do not fit are not eliminated, which only makes the matrix larger.

        The diagonal given is that of H'WH, since the rounding is on its scale.
        """
        if self.is_dense:
            matrix, columns = self.as_dense(), np.arange(width := self.others.width)
            offsets, values = np.arange(width + 1) * width, (matrix + matrix.T).ravel() / 2
            return SparseRows(offsets, np.tile(columns, width), values, self.diagonal)
        sparse = self.as_sparse(np.arange(self.first.n_rows), self.groups_that_fit(most))
        sparse = ((sparse + sparse.T) / 2).tocsr()
        return SparseRows(sparse.indptr, sparse.indices, sparse.data, self.diagonal)

    def as_dense(self) -> Array:
        shared = self.first.cross(self.others, self._weights)
        shared *= np.sqrt(self._inverses)[:, None]
        matrix: Array = self.others.cross(self.others, self._weights) - shared.T @ shared
        return matrix

    def as_sparse(self, rows: Array, is_eliminated: Array | bool = True) -> Any:
        """The S of some rows, which must be all of their levels'."""
        roots = np.ones(len(rows)) if self._weights is None else np.sqrt(self._weights[rows])
        others = self.others.as_sparse(rows, roots)
        scales = np.sqrt(self._inverses).reshape(len(self.first.terms), -1) * is_eliminated
        shared = (self.first.as_sparse(rows, roots).T @ others).multiply(scales.reshape(-1, 1))
        shared = shared.tocsr()
        shared.eliminate_zeros()
        return (others.T @ others - shared.T @ shared).tocsr()

    def sample(self) -> list[SparseCholesky]:
        return []
