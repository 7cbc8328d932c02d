"""Matrices whose columns are alike, and targets that are mixed from them."""

import numpy as np


def spectra(rng, bands, count):
    """Each column is a baseline plus six bumps."""
    t = np.linspace(0, 1, bands)[:, None, None]
    heights, widths = rng.uniform(-0.1, 0.25, (count, 6)), rng.uniform(0.05, 0.3, (count, 6))
    return 0.3 + (heights * np.exp(-(((t - rng.random((count, 6))) / widths) ** 2) / 2)).sum(axis=2)


def decays(echoes, count):
    times = np.linspace(0, 1, echoes)[:, None] + 1 / echoes
    return np.exp(-times / np.geomspace(0.03, 6, count))


def mixtures(rng, A, count, concentration=0.3, noise=0.003):
    shares = rng.dirichlet(np.full(A.shape[-1], concentration), count)
    return (A @ shares[..., None])[..., 0] + noise * rng.normal(
        size=(*shares.shape[:-1], A.shape[-2])
    )


def second_differences(count):
    return np.diff(np.eye(count), 2, axis=0)
