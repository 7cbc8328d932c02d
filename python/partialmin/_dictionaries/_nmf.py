"""Orthogonal non-negative matrix factorisation.

Non-negative atoms are orthogonal only if they share no feature. So the problem is to sort the
features into k sets, and to fit each set with one rank.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from .._base._progress import steps
from .._base._public import public
from .._base._scalars import as_count
from .._base._types import Array, ArrayLike
from .._linalg._row_sums import LEAST_TRUSTED, row_blocks
from .._results._status import Status, warn_not_converged
from ._data import encode, gram_in_range, in_range, read_matrix
from ._fits import OrthogonalNMFFit

_LEAST_GAIN = 1e-14


class _Features:
    """The inner products of the features, through whichever is smaller: A'A or A."""

    def __init__(self, matrix: Array, is_gram: bool) -> None:
        self.matrix, self.is_gram = matrix, is_gram
        self.squares: Array = np.diag(matrix) if is_gram else np.einsum("ij,ij->j", matrix, matrix)
        self.total = float(self.squares.sum())

    def times(self, basis: Array) -> Array:
        product: Array = self.matrix @ basis
        return product if self.is_gram else self.matrix.T @ product

    def products_with(self, feature: int) -> Array:
        return self.matrix[feature] if self.is_gram else self.matrix[:, feature] @ self.matrix

    def top_vector(self, members: Array) -> Array:
        if self.is_gram:
            return np.linalg.eigh(self.matrix[np.ix_(members, members)])[1][:, -1]
        part = self.matrix[:, members]
        if len(members) <= len(part):
            return np.linalg.eigh(part.T @ part)[1][:, -1]
        vector: Array = np.linalg.eigh(part @ part.T)[1][:, -1] @ part
        return vector


class _State(NamedTuple):
    basis: Array
    products: Array  # Of each feature with each atom's codes.
    strengths: Array  # The sum of the squares of each atom's codes.


def _state(features: _Features, atoms: Array) -> _State:
    basis = atoms / np.linalg.norm(atoms, axis=0)
    products = features.times(basis)
    return _State(basis, products, np.maximum(np.sum(basis * products, axis=0), 0))


def _seed(features: _Features, k: int, rng: np.random.Generator) -> _State:
    """Single features, each drawn by how much of it the earlier ones leave unexplained."""
    squares = features.squares
    atoms, left = np.zeros((len(squares), k)), squares
    for atom in range(k):
        unused = ~atoms.any(axis=1)
        chances = left * unused if (left * unused).any() else unused
        seed = rng.choice(len(squares), p=chances / chances.sum())
        atoms[seed, atom] = 1
        explained = np.maximum(features.products_with(seed), 0) ** 2 / (squares[seed] or 1)
        left = np.clip(squares - explained, 0, left)
    return _state(features, atoms)


def _assign(features: _Features, state: _State) -> _State:
    """With the codes held, gives each feature to the atom that explains most of it."""
    strengths = np.where(state.strengths > 0, state.strengths, np.inf)
    reaches = np.maximum(state.products, 0) / np.sqrt(strengths)
    everyone, chosen = np.arange(len(reaches)), reaches.argmax(axis=1)
    reach = reaches[everyone, chosen]
    loadings = reach / np.sqrt(strengths[chosen])
    # An empty atom takes the worst-fitted feature that can be spared, and fits it exactly.
    for atom in range(len(strengths)):
        sizes = np.bincount(chosen, loadings > 0, len(strengths))
        if sizes[atom] == 0:
            can_go = (loadings == 0) | (sizes[chosen] > 1)
            worst = np.argmax(np.where(can_go, features.squares - reach**2, -np.inf))
            chosen[worst], loadings[worst] = atom, 1
    atoms = np.zeros_like(reaches)
    atoms[everyone, chosen] = loadings
    return _state(features, atoms / atoms.max(axis=0))


def _refit(features: _Features, state: _State) -> _State:
    """Replaces each atom by the top eigenvector on its features, where that does better."""
    atoms = state.basis.copy()
    for atom in atoms.T:
        members = np.flatnonzero(atom)
        vector = features.top_vector(members)
        vector = np.maximum(vector * np.copysign(1, vector @ atom[members]), 0)
        if vector.any():
            atom[members] = vector / vector.max()
    # Only data with negative entries can give an eigenvector that clipping spoils.
    refitted = _state(features, atoms)
    is_better = refitted.strengths >= state.strengths * (1 - _LEAST_GAIN)
    return _State(
        *(np.where(is_better, new, old) for new, old in zip(refitted, state, strict=True))
    )


class _Run(NamedTuple):
    state: _State
    history: list[float]
    gain: float  # Of one more iteration, as a share of the total.


def _alternate(features: _Features, state: _State, maxiter: int) -> _Run:
    def rss(state: _State) -> float:
        return max(features.total - float(state.strengths.sum()), 0.0)

    history = [rss(state)]
    while True:
        moved = _assign(features, state)
        # Assigning includes a step of the power method, which will do while features still move.
        if np.array_equal(moved.basis > 0, state.basis > 0) or rss(moved) >= history[-1]:
            moved = _refit(features, moved)
        gain = max(history[-1] - rss(moved), 0) / (features.total or 1)
        if gain <= _LEAST_GAIN or len(history) > maxiter:
            return _Run(state, history, gain)
        state = moved
        history.append(rss(state))


@public
def orthogonal_nmf(
    A: ArrayLike,
    k: int,
    *,
    n_init: int = 10,
    rng: Any = None,
    maxiter: int = 1000,
    progress: bool = False,
) -> OrthogonalNMFFit:
    """Minimise |A - Z U'|^2 over codes Z and k orthonormal atoms U >= 0.

    Each feature belongs to at most one atom. The method alternates between assigning the features
    and refitting the atoms, and the objective never rises. **The optimum is local**: the problem
    is NP-hard, and this returns the best of several runs. Tall data is not copied.

    Parameters
    ----------
    A : (n, d) array-like or data frame
        It is not centred. If it has negative entries, so may the codes.
    k : int
        From 1 to d.
    n_init : int
        The number of runs, each from its own random start.
    rng : int or numpy.random.Generator, optional
    maxiter : int
        The most iterations of one run.
    progress : bool
        Shows the runs with tqdm.

    Examples
    --------
    >>> fit = pm.orthogonal_nmf([[3, 0, 4], [6, 1, 8], [0, 2, 0]], 2, rng=0)
    >>> fit.basis.T
    array([[0.6, 0. , 0.8],
           [0. , 1. , 0. ]])
    """
    given, names = read_matrix(A)
    if (k := as_count(k, "k", least=1)) > given.shape[1]:
        raise ValueError(
            f"k must be at most {given.shape[1]}, since each atom needs a column of A to itself; "
            f"got {k}"
        )
    n_init, maxiter = as_count(n_init, "n_init", least=1), as_count(maxiter, "maxiter", least=1)
    generator = np.random.default_rng(rng)
    if len(given) >= given.shape[1]:
        sums, a, unit = gram_in_range(given, None, names)
        features = _Features(sums.matrix, is_gram=True)
    else:
        a, unit = in_range(given, names)
        features = _Features(a.astype(float, copy=False), is_gram=False)

    runs = (
        _alternate(features, _seed(features, k, generator), maxiter)
        for _ in steps(n_init, progress, "orthogonal_nmf")
    )
    state, history, gain = min(runs, key=lambda run: run.history[-1])
    basis = state.basis[:, np.argsort(-state.strengths, kind="stable")]
    codes, rss = encode(a, basis), history[-1]
    if rss < LEAST_TRUSTED * features.total:  # Too small to take as a difference.
        rss = math.fsum(np.sum((a[at] - codes[at] @ basis.T) ** 2) for at in row_blocks(a))
        history = [max(value, rss) for value in history[:-1]] + [rss]
    fit = OrthogonalNMFFit(
        status=Status.OPTIMAL if gain <= _LEAST_GAIN else Status.ITERATION_LIMIT,
        iterations=len(history) - 1,
        kkt=gain,
        basis=basis,
        codes=codes if unit == 1 else codes * unit,
        rss=rss * unit * unit,
        feature_names=names,
        _centre=None,
        history=np.array([value * unit * unit for value in history]),
    )
    if not fit.converged:
        warn_not_converged("orthogonal_nmf", fit)
    return fit
