"""The covariance of coefficients, from the bread and the middle of its sandwich."""

from typing import NamedTuple

import numpy as np

from .._base._types import Array
from ._ranges import column_norms


class Covariance(NamedTuple):
    stderr: Array
    matrix: Array


@np.errstate(all="ignore")
def sandwich(whitening: Array, middle: Array, scales: Array) -> Covariance:
    """``whitening @ middle @ whitening.T``, with each row and column times its entry of `scales`.

    The bread is ``whitening @ whitening.T``. A scale of NaN marks a coefficient without an error.
    The errors are right even where their squares overflow.
    """
    lengths = column_norms(whitening.T)
    unit, sizes = whitening / lengths[:, None], scales * lengths
    inner = unit @ middle @ unit.T
    stderr = np.where(lengths > 0, sizes * np.sqrt(np.maximum(np.diag(inner), 0)), np.nan)
    return Covariance(stderr, (inner + inner.T) / 2 * sizes * sizes[:, None])
