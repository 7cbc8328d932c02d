"""Many problems in one call, against loops over SciPy. Fits are compared: x may not be unique."""

import itertools

import daqp
import numpy as np
import pytest
import scipy.optimize

import partialmin as pm
from bench_nnls import box
from mixtures import decays, mixtures, second_differences, spectra


def loop_over_scipy(A, B):
    stack = np.broadcast_to(A, (len(B), *A.shape[-2:]))
    return [scipy.optimize.nnls(a, b)[0] for a, b in zip(stack, B, strict=True)]


@pytest.mark.parametrize(
    ("variant", "k", "target"),
    [
        ("", 8, 35),
        ("shared", 8, 35),
        ("5 columns", 5, None),
        ("12 columns", 12, None),
        ("float32", 8, None),
    ],
)
def test_batch(race, variant, k, target):
    rng, dtype = np.random.default_rng(0), np.float32 if variant == "float32" else float
    A = rng.normal(size=(32, k) if variant == "shared" else (10_000, 32, k)).astype(dtype)
    B, bounds = rng.normal(size=(10_000, 32)).astype(dtype), box(k)

    def with_daqp():
        a, b = A.astype(float, copy=False), B.astype(float, copy=False)
        grams = itertools.repeat(a.T @ a) if a.ndim == 2 else a.mT @ a
        slopes = -(b @ a) if a.ndim == 2 else -(b[:, None] @ a)[:, 0]
        return [daqp.solve(H, f, *bounds)[0] for H, f in zip(grams, slopes, strict=False)]

    peers = {"DAQP": with_daqp, "SciPy": lambda: loop_over_scipy(A, B)}
    name, ours = f"nnls-batch {variant}", lambda: pm.nnls_batch(A, B).x
    race(name, ours, peers, target=target, tolerance=1e-5, threaded=True)


def race_fits(race, name, A, B, rows=None, target=None, **options):
    """SciPy gets the options as `rows` of [A b] below the data, and as scaled rows, ready made."""
    roots = np.sqrt(options.get("weights", 1.0))
    tall_a, tall_b = A * np.expand_dims(roots, -1), np.ascontiguousarray(B * roots, float)
    if rows is not None:
        tall_a = np.vstack([tall_a, rows[:, :-1]])
        tall_b = np.hstack([tall_b, np.tile(rows[:, -1], (len(B), 1))])
    # Sixteen channels stand for the fit, so that finding it takes next to no time.
    probes = A.reshape(-1, A.shape[-1])[: B.shape[1] : B.shape[1] // 16].T.copy()
    peers = {"SciPy": lambda: np.array(loop_over_scipy(tall_a, tall_b)) @ probes}

    def ours():
        return pm.nnls_batch(A, B, **options).x @ probes

    race(name, ours, peers, target=target, tolerance=1e-7, threaded=target is not None)


@pytest.mark.parametrize(
    "variant", ["", "5 columns", "Fortran", "uint16", "total", "weights", "stacked"]
)
def test_spectra(race, variant):
    rng = np.random.default_rng(0)
    A, options = spectra(rng, 200, 5 if variant == "5 columns" else 16), {}
    if variant == "stacked":
        A = A * rng.uniform(0.9, 1.1, (3000, 200, 1))
    B = np.asarray(mixtures(rng, A, 3000), order="F" if variant == "Fortran" else "C")
    if variant == "uint16":
        A, B = 1e4 * A, (1e4 * B.clip(0)).astype(np.uint16)
    if variant == "total":
        options = {"total": 1, "rows": np.full((1, 17), 1e5)}
    if variant == "weights":
        options = {"weights": rng.uniform(0.5, 2, B.shape)}
    race_fits(race, f"batch-spectra {variant}", A, B, target=None if variant else 8, **options)


@pytest.mark.parametrize("variant", ["", "weights", "120 columns, l2", "120 columns, penalty"])
def test_decays(race, variant):
    rng = np.random.default_rng(0)
    k, count = (120, 300) if "120" in variant else (60, 3000)
    A, options = decays(32, k), {}
    B = mixtures(rng, A, count, concentration=0.04)
    if "l2" in variant:
        options = {"l2": 1e-3, "rows": np.sqrt(1e-3) * np.eye(k, k + 1)}
    if "penalty" in variant:
        penalty = second_differences(k)
        options = {"penalty": penalty, "rows": np.c_[penalty, np.zeros(k - 2)]}
    if variant == "weights":
        options = {"weights": rng.uniform(0.5, 2, B.shape)}
    race_fits(race, f"batch-decay {variant}", A, B, target=None if variant else 8, **options)
