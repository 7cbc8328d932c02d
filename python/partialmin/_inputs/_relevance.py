"""The labels of a ranking problem, which say how relevant each item is."""

import numpy as np

from .._base._types import Array
from ._arrays import check_weights, refuse


def check_labels(labels: Array, exposure: Array | None, name: str = "labels") -> None:
    check_weights(labels, name)
    check_weights(exposure, "exposure")
    if exposure is not None:
        unseen = (labels > 0) & (exposure == 0)
        refuse(unseen, exposure, "exposure", "be positive where the label is")


def origin_rows(relevance: Array, codes: Array, n_lists: int) -> Array:
    """The row that a ranker measures each list from: its first positive, or failing that any."""
    origins = np.zeros(n_lists, np.intp)
    origins[codes] = np.arange(len(codes))
    positives = np.flatnonzero(relevance)
    lists, firsts = np.unique(codes[positives], return_index=True)
    origins[lists] = positives[firsts]
    return origins
