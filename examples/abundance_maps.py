"""Unmix a simulated uint16 image into the share of each material in each pixel."""

import time

import numpy as np
import scipy.optimize
from matplotlib.figure import Figure
from scipy.ndimage import gaussian_filter
from scipy.special import expit, softmax

import partialmin as pm
from figures import save

rng = np.random.default_rng(0)
microns = np.linspace(0.4, 2.4, 160)


def band(centre, width):
    return np.exp(-(((microns - centre) / width) ** 2))


water_bands = band(1.45, 0.1) + band(1.95, 0.12)
materials = {
    "Grass": 0.06
    + 0.06 * band(0.55, 0.04)
    + 0.4 * expit(60 * (microns - 0.72)) / (1 + 3 * water_bands) / microns,
    "Dry grass": 0.08
    + 0.3 * expit(7 * (microns - 0.7))
    - 0.08 * water_bands
    - 0.06 * band(2.1, 0.1),
    "Soil": 0.08 + 0.3 * expit(4 * (microns - 0.8)) - 0.04 * water_bands - 0.05 * band(2.2, 0.04),
    "Concrete": 0.25 + 0.05 * microns - 0.03 * band(2.33, 0.05),
    "Water": 0.01 + 0.06 * band(0.45, 0.2),
}
A = 10_000 * np.transpose(list(materials.values()))
fields = gaussian_filter(rng.normal(size=(150, 200, len(materials))), (9, 9, 0))
truth = softmax(3 * fields / fields.std(), axis=-1)
cube = rng.normal(truth @ A.T, 100).clip(0).round().astype(np.uint16)

unmix = pm.nnls_batch  # Imported before the clock starts.
start = time.perf_counter()
shares = unmix(A, cube, total=1).x
our_time = time.perf_counter() - start

# The usual way to a sum of one is a further band of great weight.
heavy = 1e3 * A.max()
tall = np.vstack([A, np.full(len(materials), heavy)])
pixels = np.c_[cube.reshape(-1, len(A)), np.full(cube[..., 0].size, heavy)]
start = time.perf_counter()
usual = np.reshape([scipy.optimize.nnls(tall, pixel)[0] for pixel in pixels], shares.shape)
usual_time = time.perf_counter() - start

for name, seconds, x in (("nnls_batch", our_time, shares), ("SciPy in a loop", usual_time, usual)):
    print(
        f"{name}: {1e3 * seconds:.0f} ms, shares off by {np.abs(x - truth).mean():.4f} on average, "
        f"sums off by up to {np.abs(x.sum(axis=-1) - 1).max():.0e}"
    )
print(f"{len(pixels):,} pixels, {usual_time / our_time:.0f} times as fast")
assert np.abs(shares - usual).max() < 1e-4
assert np.abs(shares - truth).mean() < 0.02

figure = Figure(figsize=(11, 5.6), layout="constrained")
first, *maps = figure.subplots(2, 3).flat
first.plot(microns, A / 10_000, label=list(materials))
first.set(title="The materials", xlabel="Wavelength (µm)", ylabel="Reflectance", ylim=(0, 0.72))
first.legend(ncols=3, fontsize="x-small", loc="upper center")
for axes, name, share in zip(maps, materials, np.moveaxis(shares, -1, 0), strict=True):
    picture = axes.imshow(share, vmin=0, vmax=1)
    axes.set(title=name, xticks=[], yticks=[])
figure.colorbar(picture, ax=maps, label="Share of the pixel", shrink=0.6)
save(figure, "abundance_maps")
