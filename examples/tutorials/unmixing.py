"""The share of each material in each pixel of a simulated hyperspectral image.

docs/tutorials/unmixing.md explains each cell.
"""

# %% Make an image
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter
from scipy.special import expit, softmax

import partialmin as pm

microns = np.linspace(0.4, 2.4, 160)
spectra = {
    "Grass": 600 + 4000 * expit(60 * (microns - 0.72)) / microns**2,
    "Soil": 800 + 3000 * expit(4 * (microns - 0.8)),
    "Concrete": 2500 + 500 * microns,
    "Water": 100 + 600 * expit(10 * (0.6 - microns)),
}
library = pd.DataFrame(spectra, index=microns)

rng = np.random.default_rng(0)
fields = gaussian_filter(rng.normal(size=(150, 200, 4)), (9, 9, 0))
truth = softmax(3 * fields / fields.std(), axis=-1)
scene = truth @ library.to_numpy().T
scene[30:42, 140:165] = 2500 + 1500 * np.sin(6 * microns)  # A painted roof.
hazy = (abs(microns - 1.4) < 0.06) | (abs(microns - 1.9) < 0.08)
scene = rng.normal(scene, np.where(hazy, 3000, 100))
cube = np.moveaxis(scene, -1, 0).clip(0).astype(np.uint16, order="C")
print(f"cube: {cube.shape} {cube.dtype}, library: {library.shape}")

# %% Unmix one pixel
result = pm.nnls(library, cube[:, 100, 60], total=1)
print("fitted:", result.x.round(2))
print("true:  ", truth[100, 60].round(2))

# %% Unmix them all
pixels = np.moveaxis(cube, 0, -1)
all_bands = pm.nnls_batch(library, pixels, total=1)
print(all_bands.x.shape, all_bands.converged.all())

# %% Leave out the bad bands
clear_bands = pm.nnls_batch(library, pixels, total=1, weights=~hazy)
for name, fit in [("all bands", all_bands), ("clear bands", clear_bands)]:
    print(f"With {name}, the median share is off by {np.median(abs(fit.x - truth)):.3f}")

# %% Draw the maps
figure, panels = plt.subplots(2, 3, figsize=(9, 4.6), layout="constrained")
for i, (axes, name) in enumerate(zip(panels[:, :2].flat, library, strict=True)):
    shares = axes.imshow(clear_bands.x[..., i], vmin=0, vmax=1)
    axes.set(title=name, xticks=[], yticks=[])
figure.colorbar(shares, ax=panels[:, :2], label="Share of the pixel", shrink=0.6)

library.plot(ax=panels[0, 2], title="The library", xlabel="Wavelength (µm)", ylim=(0, 10_000))
panels[0, 2].legend(ncols=2, fontsize="small")
panels[1, 2].imshow(clear_bands.rnorm, cmap="gray")
panels[1, 2].set(title="Size of the residual", xticks=[], yticks=[])
figure.savefig("unmixing.png")
