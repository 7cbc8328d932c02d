"""The best scores that never fall, by branch and bound over the mergings of adjacent classes.

A merging is a row of flags, one for each cut between classes that it keeps. The optimum is the top
eigenvector of the form on some merging, and a merging's top eigenvalue bounds all coarser ones.
"""

from typing import NamedTuple

import numpy as np

from .._base._progress import steps
from .._base._types import Array
from .._results._status import Status
from ._regression import Answer, Form, rising_vector

_DEFAULT_LIMIT = 2**19
_MOST_STARTS = 5


class _Point(NamedTuple):
    value: float
    scores: Array


class _Search:
    def __init__(self, matrix: Array, totals: Array, limit: int) -> None:
        self.matrix, self.totals, self.roots = matrix, totals, np.sqrt(totals)
        self.limit, self.examined = limit, 0
        self.tie = 1e-15 * (10 + len(totals))
        self.best = self._point(rising_vector(totals) / self.roots)

    def _point(self, scores: Array) -> _Point:
        scores = scores - np.average(scores, weights=self.totals)
        scores /= np.sqrt(self.totals @ scores**2)
        vector = self.roots * scores
        return _Point(float(vector @ self.matrix @ vector), scores)

    def _offer(self, point: _Point) -> None:
        if point.value > self.best.value + self.tie:
            self.best = point

    def _bases(self, mergings: Array) -> Array:
        """For mergings with equally many cuts, the scores of an orthonormal basis of each."""
        blocks = np.cumsum(np.insert(mergings, 0, False, axis=1), axis=1)
        members = blocks[:, :, None] == np.arange(blocks[0, -1] + 1)
        bases: Array = members / np.sqrt(self.totals @ members)[:, None]
        return bases

    def _restrict(self, matrix: Array, bases: Array) -> Array:
        restricted: Array = bases.mT @ (matrix * self.roots * self.roots[:, None] @ bases)
        return restricted

    def _top(self, bases: Array) -> tuple[Array, Array]:
        values, vectors = np.linalg.eigh(self._restrict(self.matrix, bases))
        return values[:, -1], (bases @ vectors[:, :, -1:])[:, :, 0]

    def multipliers(self, point: _Point) -> Array:
        """How fast the value falls as each cut opens."""
        vector = self.roots * point.scores
        return np.cumsum(self.roots * (self.matrix @ vector - point.value * vector))[:-1]

    def step_norms(self) -> Array:
        below, above = np.cumsum(self.totals)[:-1], np.cumsum(self.totals[::-1])[-2::-1]
        norms: Array = np.sqrt(below * above / self.totals.sum())
        return norms

    def _climb(self, rises: Array) -> _Point:
        """An active-set ascent to a local optimum, from scores that rise by `rises` at the cuts."""
        point, cuts, norms = self._point(np.r_[0, rises.cumsum()]), rises > 0, self.step_norms()
        for _ in range(min(10 * len(rises), self.limit - self.examined)):
            self.examined += 1
            top = self._top(self._bases(cuts[None]))[1][0]
            rises = np.diff(point.scores)
            wanted = np.diff(top) * np.copysign(1, self.totals * top @ point.scores)
            # The value rises all the way from the point to the eigenvector.
            if len(falling := np.flatnonzero(wanted < 0)):
                shares = rises[falling] / (rises - wanted)[falling]
                if shares.min() == 0:
                    break
                wanted = np.maximum(rises + shares.min() * (wanted - rises), 0)
                wanted[falling[shares.argmin()]] = 0
            point, cuts = self._point(np.r_[0, wanted.cumsum()]), wanted > 0
            if len(falling) == 0:
                slopes = np.where(cuts, 0, self.multipliers(point) / norms)
                if slopes.min() >= -self.tie:
                    break
                cuts[slopes.argmin()] = True
        return point

    def find_local_optima(self) -> None:
        """A good start is what lets the search discard most mergings."""
        count = len(self.totals) - 1
        for cut in np.unique(np.linspace(0, count - 1, _MOST_STARTS).round()):
            self._offer(self._climb(1.0 * (np.arange(count) == cut)))

    def _tightened(self) -> Array:
        """A form that is no smaller on rising scores, and is stationary at a local optimum.

        Two sets of rising scores never correlate negatively, and the multipliers are not negative.
        So the product of those two linear functions may be added.
        """
        multipliers = np.maximum(self.multipliers(self.best), 0)
        pull = -np.diff(multipliers, prepend=0, append=0) / self.roots
        product = np.outer(pull, self.roots * self.best.scores)
        tightened: Array = self.matrix + product + product.T
        return tightened

    def _bound(self, mergings: Array) -> Array:
        """Bounds the value of rising scores on each merging, and keeps any better ones found."""
        self.examined += len(mergings)
        bases = self._bases(mergings)
        bounds: Array = np.linalg.eigvalsh(self._restrict(self._tightened(), bases))[:, -1]
        if len(open_ := np.flatnonzero(bounds > self.best.value + self.tie)):
            values, scores = self._top(bases[open_])
            bounds[open_] = np.minimum(bounds[open_], values)
            rises = np.diff(scores)
            are_monotone = (rises >= 0).all(axis=1) | (rises <= 0).all(axis=1)
            if are_monotone.any():
                found = np.abs(rises[np.argmax(np.where(are_monotone, values, -np.inf))])
                self._offer(self._point(np.r_[0, found.cumsum()]))
        return bounds

    def _useful_cuts(self) -> Array:
        """Flags the cuts at which scores better than the best so far may need to rise.

        Such scores are a positive mixture of single steps whose shortfall is negative. A step that
        adds to the shortfall beside every other step can be left out of the mixture.
        """
        size = len(self.totals)
        single = np.tri(size, size - 1, -1)
        single -= np.average(single, axis=0, weights=self.totals)
        single *= self.roots[:, None] / self.step_norms()
        helps = single.T @ (self.best.value * single - self.matrix @ single) < 0
        useful = np.ones(size - 1, bool)
        while (useful != (fewer := useful & helps[:, useful].any(axis=1))).any():
            useful = fewer
        return useful

    def prove(self, progress: bool) -> float:
        """Works from fine mergings to coarse, and returns a bound on what is left unexamined."""
        useful = self._useful_cuts()
        count, batch = int(useful.sum()), max(1, 2**18 // len(useful) ** 2)
        mergings, ceiling = np.ones((1, count), bool), 1.0
        for _ in steps(count, progress, "optimal_scoring"):
            if self.examined + len(mergings) > self.limit:
                return ceiling
            whole = np.zeros((len(mergings), len(useful)), bool)
            whole[:, useful] = mergings
            parts = (whole[first : first + batch] for first in range(0, len(whole), batch))
            bounds = np.concatenate([self._bound(part) for part in parts])
            mergings, ceiling = mergings[bounds > self.best.value + self.tie], float(bounds.max())
            if mergings.sum() > count * self.limit:
                return ceiling
            if len(mergings := _coarser(mergings)) == 0:
                break
        return self.best.value


def _coarser(mergings: Array) -> Array:
    """The mergings with one cut fewer, of which every finer neighbour is among those given."""
    count = mergings.shape[1]
    if len(mergings) == 0 or (kept := int(mergings[0].sum())) == 1:
        return mergings[:0]
    parents, cuts = np.nonzero(mergings)
    children = np.packbits(np.pad(mergings, [(0, 0), (0, -count % 64)]), axis=1)[parents]
    children[np.arange(len(cuts)), cuts // 8] ^= (128 >> cuts % 8).astype(np.uint8)
    keys = children.view(np.uint64 if count <= 64 else f"V{children.shape[1]}")
    distinct, seen = np.unique(keys, return_counts=True)
    viable = distinct[seen == count - kept + 1].view(np.uint8).reshape(-1, children.shape[1])
    return np.unpackbits(viable, axis=1, count=count).view(bool)


def best_ordered(form: Form, totals: Array, limit: int | None, progress: bool) -> Answer:
    if limit is None:
        # The ascents come on top of the mergings. An eigenproblem costs between K^2 and K^3.
        size = len(totals)
        limit = int(_DEFAULT_LIMIT * min(1, 20 / size) ** 2) + min(50 * size, 2**34 // size**3 + 8)
    search = _Search(form.matrix, totals, limit)
    search.find_local_optima()
    gap = search.prove(progress) - search.best.value
    best = search.best
    slopes = search.multipliers(best) / search.step_norms()
    kkt = np.max(np.where(np.diff(best.scores) > 0, np.abs(slopes), -slopes), initial=0)
    is_proved = gap <= search.tie
    return Answer(
        best.scores[:, None],
        Status.OPTIMAL if is_proved else Status.ITERATION_LIMIT,
        search.examined,
        float(kkt),
        0.0 if is_proved else float(gap * form.unit),
    )
