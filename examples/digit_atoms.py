"""PCA's atoms cover the whole image and cancel each other. Orthogonal NMF's are strokes."""

from matplotlib.figure import Figure
from sklearn.datasets import load_digits

import partialmin as pm
from figures import save

digits = load_digits().data
fits = {
    "PCA, not centred": pm.pca(digits, 10, center=False),
    "Orthogonal NMF": pm.orthogonal_nmf(digits, 10, rng=0),
}
assert fits["PCA, not centred"].rss <= fits["Orthogonal NMF"].rss

figure = Figure(figsize=(11, 3), layout="constrained")
for row, (name, fit) in zip(figure.subfigures(2), fits.items(), strict=True):
    title = f"{name}: {fit.rss / (digits**2).sum():.1%} of the sum of squares is left"
    print(title)
    row.suptitle(title)
    for axes, atom in zip(row.subplots(1, 10), fit.basis.T, strict=True):
        axes.imshow(atom.reshape(8, 8), cmap="RdBu_r", vmin=-0.6, vmax=0.6)
        axes.set(xticks=[], yticks=[])
save(figure, "digit_atoms")
