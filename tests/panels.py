"""Workers in firms that their moves connect well or poorly, and trips between cells of a map."""

import numpy as np

KINDS = ("easy", "banded", "sticky")


def sticky_firms(n_workers, n_firms, rng):
    sizes = 1 + rng.pareto(1, n_firms)
    offers = rng.choice(n_firms, size=(n_workers, 10), p=sizes / sizes.sum())
    moves = rng.random((n_workers, 10)) < 0.02
    last_move = np.maximum.accumulate(moves * np.arange(10), axis=1)
    return np.take_along_axis(offers, last_move, axis=1).ravel()


def panel(kind, n, *, shuffled=False, seed=0):
    """An (n, 3) table of worker, firm and year. `shuffled` mixes both the rows and the labels."""
    rng, rows = np.random.default_rng(seed), np.arange(n)
    if kind == "sticky":
        firms = sticky_firms(n // 10, n // 50, rng)
    else:
        firms = rng.integers(n // 230, size=n) if kind == "easy" else rows % (n // 230)
    factors = [rows // 10, firms, rows % 10]
    if shuffled:
        order = rng.permutation(n)
        factors = [rng.permutation(labels.max() + 1)[labels[order]] for labels in factors]
    return np.transpose(factors)


def trips(n, shape, *, reach=1, seed=0):
    """An (n, 2) table of origin and destination, which are within `reach` along each axis."""
    rng = np.random.default_rng(seed)
    origins = rng.integers(shape, size=(n, len(shape)))
    moves = rng.integers(-reach, reach + 1, size=origins.shape)
    ends = (origins.T, (origins + moves).T)
    return np.transpose([np.ravel_multi_index(cells, shape, mode="clip") for cells in ends])
