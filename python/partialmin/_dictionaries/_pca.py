"""Principal components."""

import numpy as np

from .._base._public import public
from .._base._scalars import as_count, check_flag
from .._base._types import Array, ArrayLike
from .._groups._groups import Groups
from .._linalg._centres import centre
from .._linalg._row_sums import LEAST_TRUSTED, sum_rows
from ._data import encode, gram_in_range, in_range, read_matrix
from ._fits import PCAFit


@public
def pca(A: ArrayLike, k: int, *, center: bool = True) -> PCAFit:
    """Minimise |A - mean - Z U'|^2 over codes Z and k orthonormal atoms U.

    The atoms come from the smaller Gram matrix of `A`, or from an SVD where squaring would cost
    the k-th of them, or the residual, too many digits. A large mean costs none. Tall data is not
    copied.

    Parameters
    ----------
    A : (n, d) array-like or data frame
    k : int
        From 1 to ``min(n, d)``. Atoms beyond the rank of the data have singular values near 0.
    center : bool
        Whether to subtract the mean row.

    Examples
    --------
    >>> fit = pm.pca([[10, 20], [13, 24], [16, 28]], 1)
    >>> fit.basis.T, fit.codes.T.round(12) + 0
    (array([[0.6, 0.8]]), array([[-5.,  0.,  5.]]))
    >>> fit.inverse_transform([[10]])
    array([[19., 32.]])
    """
    check_flag(center, "center")
    given, names = read_matrix(A)
    if (k := as_count(k, "k", least=1)) > min(given.shape):
        raise ValueError(
            f"k must be at most {min(given.shape)}, the highest rank that A of shape "
            f"{given.shape} can have; got {k}"
        )
    everything = Groups.from_sizes([len(given)]) if center else None
    if len(given) >= given.shape[1]:
        sums, a, unit = gram_in_range(given, everything, names)
        mean = np.vstack([sums.shifts, sums.offsets]) if center else None
        found = _from_gram(sums.matrix, k, sums.squares.max())
        squares, rest, basis = found or _from_rows(
            sum_rows(a, everything, as_triangle=True).matrix, k
        )
    else:
        a, unit = in_range(given, names)
        mean, rows = None, a.astype(float, copy=False)
        if everything is not None:
            centres, rows = centre(rows, everything, None)
            mean = np.vstack([centres.shifts, centres.offsets])
        if found := _from_gram(rows @ rows.T, k, 0.0):
            squares, rest, basis = *found[:2], np.linalg.qr(rows.T @ found[2])[0]
        else:
            squares, rest, basis = _from_rows(rows, k)

    # Entries that tie but for rounding must not decide the sign.
    sizes = np.abs(basis)
    basis = basis * np.sign(
        basis[np.argmax(sizes > (1 - 1e-8) * sizes.max(axis=0), axis=0), range(k)]
    )
    mean = None if mean is None else mean * unit
    return PCAFit(
        basis=basis,
        codes=encode(given, basis, mean),
        rss=rest * unit * unit,
        feature_names=names,
        _centre=mean,
        singular_values=np.sqrt(squares) * unit,
        explained_variance_ratio=squares / (squares.sum() + rest or 1),
    )


def _from_gram(gram: Array, k: int, terms: float) -> tuple[Array, float, Array] | None:
    """The top eigenvalues, the sum of the others, and the top eigenvectors, if accurate."""
    size = len(gram)
    if size > 100 and 4 * k < size:
        from scipy.linalg import eigh

        values, vectors = eigh(gram, subset_by_index=(size - k, size - 1))
    else:
        values, vectors = np.linalg.eigh(gram)
    values, vectors = values[::-1][:k], vectors[:, ::-1][:, :k]
    rest = 0.0 if k == size else float(np.trace(gram) - values.sum())
    least = values[-1] if k == size else min(values[-1], rest)
    return (values, rest, vectors) if least > LEAST_TRUSTED * max(values[0], terms) else None


def _from_rows(rows: Array, k: int) -> tuple[Array, float, Array]:
    _, values, right = np.linalg.svd(rows, full_matrices=False)
    return values[:k] ** 2, float(np.sum(values[k:] ** 2)), right[:k].T
