"""Relaxation times from simulated echoes. Plain NNLS gives spikes, and a penalty the peaks."""

import time

import numpy as np
import scipy.optimize
from matplotlib.figure import Figure

import partialmin as pm
from figures import save

rng = np.random.default_rng(0)
echoes, t2 = 8.0 * np.arange(1, 49), np.geomspace(5, 1000, 80)  # In milliseconds.
A = np.exp(-echoes[:, None] / t2)


def peak(centre):
    heights = np.exp(-(np.log(t2 / centre) ** 2) / (2 * 0.3**2))
    return heights / heights.sum()


fast_shares = rng.uniform(0.1, 0.4, (1000, 1))
truth = fast_shares * peak(20) + (1 - fast_shares) * peak(110)
signals = truth @ A.T + 0.001 * rng.normal(size=(len(truth), len(echoes)))
roughness = 0.1 * np.diff(np.eye(len(t2) + 2), 2, axis=0)[:, 1:-1]  # With zeros beyond both ends.

spiky = pm.nnls_batch(A, signals).x
start = time.perf_counter()
smooth = pm.nnls_batch(A, signals, penalty=roughness).x
our_time = time.perf_counter() - start

tall, padded = np.vstack([A, roughness]), np.pad(signals, ((0, 0), (0, len(roughness))))
start = time.perf_counter()
usual = np.array([scipy.optimize.nnls(tall, signal)[0] for signal in padded])
usual_time = time.perf_counter() - start

spiky_error, smooth_error = (np.abs(x - truth).sum(axis=1).mean() / 2 for x in (spiky, smooth))
print(
    f"Signal at the wrong time: {spiky_error:.0%} without the penalty, {smooth_error:.0%} with it"
)
gap = np.abs(usual - smooth).max()
print(f"{len(signals):,} spectra in {1e3 * our_time:.0f} ms")
print(f"SciPy on the stacked matrix: {usual_time / our_time:.0f} times as long, within {gap:.0e}")
assert gap < 1e-8
assert smooth_error < spiky_error / 3

figure = Figure(figsize=(11, 3.4), layout="constrained")
decay, *spectra = figure.subplots(1, 3)
decay.semilogy(echoes, signals[0], ".")
decay.set(title="One voxel's echoes", xlabel="Echo time (ms)", ylabel="Signal")
for axes, title, x in zip(
    spectra, ("Plain NNLS", "With a smoothness penalty"), (spiky, smooth), strict=True
):
    axes.fill_between(t2, truth[0], color="0.85", label="Truth")
    axes.semilogx(t2, x[0], label="Fit")
    axes.set(title=title, xlabel="T2 (ms)", ylabel="Share of the signal")
    axes.legend()
save(figure, "decay_spectra")
