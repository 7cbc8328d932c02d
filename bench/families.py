"""What the manual shows of the races: each family's jobs, in the reader's words."""

from typing import NamedTuple


class Family(NamedTuple):
    jobs: dict[str, str]  # By the name of the workload.
    notes: tuple[str, ...] = ()  # How the titles of its other figures begin.


FAMILIES = {
    "groups": Family(
        {
            "frame-pandas": "Demean a pandas frame by text ids",
            "frame-polars": "Demean a Polars frame by text ids",
            "demean-large": "Demean a large array",
            "demean-small": "Demean a small array",
            "grouped-large": "Grouped NNLS, large",
            "grouped-small": "Grouped NNLS, small",
        },
        ("Grouped NNLS on Dask",),
    ),
    "panels": Family(
        {
            "regress-linear": "Linear regression from a frame",
            "regress-poisson": "Poisson regression from a frame",
            "regress-logit": "Logit regression from a frame",
            "effects-easy": "Three effects, well connected",
            "effects-banded": "Three effects, banded",
            "effects-sticky": "Three effects, few movers",
            "effects-grid": "Two effects on a map",
            "unit-trends": "A trend for each worker",
        },
        ("`regress`",),
    ),
    "nnls": Family(
        {
            "nnls-small": "NNLS, 100 x 8",
            "nnls-medium": "NNLS, 200 x 32",
            "nnls-wide": "NNLS, 2,048 x 1,024",
            "portfolio": "A constrained portfolio",
            "nnls-batch": "10,000 small NNLS problems",
            "batch-spectra": "Unmix 3,000 spectra",
            "batch-decay": "Unmix 3,000 decay curves",
        }
    ),
    "loops": Family(
        {
            "nnls-prepared": "Solve again for a new target",
            "stream-tick": "Update a rolling regression",
            "listwise-tiny": "Loss of a batch of 32 lists",
        },
        ("An update", "The slowest update", "The relative error"),
    ),
    "lists": Family(
        {
            "listwise-short": "Listwise loss, short lists",
            "listwise-prepared": "Listwise loss, prepared",
            "listwise-long": "Listwise loss, long lists",
            "flattened": "Flattened loss",
            "torch-loss": "Listwise loss in PyTorch",
            "jax-loss": "Listwise loss in JAX",
            "attention": "Attention softmax in PyTorch",
            "ranker": "Fit a ranker, 16 features",
            "ranker-wide": "Fit a ranker, 40 features",
            "ranker-sparse": "Fit a sparse ranker",
        }
    ),
    "scoring": Family({"scoring": "Optimal scoring", "pca": "PCA"}),
}

# The README's picture, under the three kernels. Small gains are there as well as large ones.
HEADLINES = {
    "Group projection": ("regress-poisson", "regress-linear", "frame-pandas", "demean-large"),
    "Constrained least squares": ("batch-spectra", "stream-tick", "nnls-small", "portfolio"),
    "Ranking losses": ("attention", "listwise-short", "ranker", "flattened"),
}
