"""PCA."""

import numpy as np
import pytest
from sklearn.decomposition import PCA

import partialmin as pm


@pytest.mark.parametrize(("variant", "d"), [("", 32), ("8 features", 8), ("Fortran", 32)])
def test_pca(race, variant, d):
    A = np.random.default_rng(0).normal(size=(10**6, d)) * np.linspace(1, 3, d)
    A = np.asfortranarray(A) if variant == "Fortran" else A
    peers = {"scikit-learn": lambda: PCA(4, svd_solver="covariance_eigh").fit_transform(A)}
    race(f"pca {variant}", lambda: pm.pca(A, 4).codes, peers, target=None if variant else 1)
