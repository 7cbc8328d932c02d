"""How well the fitted rows determine a sum of effects: g' (G'WG)^+ g, for a new row g.

Times the variance of the noise, that is the variance of the sum, given the other coefficients.
"""

from collections.abc import Callable
from typing import Any, Self

import numpy as np

from .._base._types import Array
from ._terms import Terms

# It makes the matrix definite, and changes little for a row that the fitted ones determine.
_RIDGE = 1e-11
_MOST_DENSE = 4000
_ENTRIES_AT_ONCE = 2**22


def _as_matrix(terms: Terms, scales: Array) -> Any:
    return terms.as_sparse(np.arange(terms.n_rows), scales)


class Leverage:
    def __init__(self, find_upper: Callable[[], Any]) -> None:
        """`find_upper` gives the upper triangle of G'WG, by rows. Only an interval pays for it."""
        self._find_upper, self._upper = find_upper, None

    @classmethod
    def of(cls, terms: Terms, weights: Array | None) -> Self:
        def find_upper() -> Any:
            import scipy.sparse

            ones = np.ones(terms.n_rows)
            rows = _as_matrix(terms, ones)
            weighted = rows if weights is None else _as_matrix(terms, weights)
            return scipy.sparse.triu(rows.T @ weighted, format="csr")

        return cls(find_upper)

    @property
    def upper(self) -> Any:
        if self._upper is None:
            self._upper = self._find_upper()
        return self._upper

    def at(self, new: Terms) -> Array:
        """The largest factor's intercepts are eliminated exactly, since their block is diagonal."""
        import scipy.sparse

        sizes = [term.factor.n_groups for term in new.terms]
        largest = int(np.argmax(sizes))
        is_first = np.repeat(np.arange(len(sizes)) == largest, sizes)
        diagonal = self.upper.diagonal()
        units = scipy.sparse.diags_array(1 / np.sqrt(np.where(diagonal > 0, diagonal, np.inf)))
        crossings = scipy.sparse.triu(self.upper, 1)
        crossings = (units @ (crossings + crossings.T) @ units).tocsr()
        rows = _as_matrix(new, np.ones(new.n_rows)) @ units
        own, ties = rows[:, is_first], crossings[is_first][:, ~is_first]
        leverage: Array = own.power(2).sum(axis=1)
        if (size := ties.shape[1]) > 0:
            ridge = (1 + _RIDGE) * scipy.sparse.eye_array(size)
            form = _inverse_form(ridge + crossings[~is_first][:, ~is_first] - ties.T @ ties)
            height = max(_ENTRIES_AT_ONCE // size, 1)
            for start in range(0, new.n_rows, height):
                block = slice(start, start + height)
                rest = rows[block][:, ~is_first] - own[block] @ ties
                leverage[block] += form(rest)
        return leverage

    def store(self, most_bytes: int) -> tuple[Array, ...] | None:
        """In the narrowest types. None if it is so large as to be a copy of the rows' labels."""
        upper = self.upper
        parts = tuple(map(_narrowed, (upper.data, upper.indices, upper.indptr)))
        allowed = most_bytes + 40 * upper.shape[0]  # The effects themselves take about as much.
        return parts if sum(part.nbytes for part in parts) <= allowed else None

    @classmethod
    def restore(cls, values: Array, columns: Array, offsets: Array) -> Self:
        def find_upper() -> Any:
            import scipy.sparse

            parts = values.astype(float), columns.astype(np.int64), offsets.astype(np.int64)
            return scipy.sparse.csr_array(parts, shape=(len(offsets) - 1,) * 2)

        return cls(find_upper)


def _narrowed(values: Array) -> Array:
    if ((values % 1 == 0) & (values >= 0) & (values < 2**32)).all():
        return values.astype(np.min_scalar_type(int(values.max(initial=0))))
    return values


def _inverse_form(matrix: Any) -> Callable[[Any], Array]:
    """Gives r @ inv(matrix) @ r for each sparse row. The inverse itself would cancel."""
    import scipy.linalg
    import scipy.sparse.linalg

    if (size := matrix.shape[0]) <= _MOST_DENSE:
        whitening = scipy.linalg.solve_triangular(
            scipy.linalg.cholesky(matrix.toarray()), np.eye(size)
        )
        whitening = np.ascontiguousarray(whitening)
        return lambda rows: np.square(rows @ whitening).sum(axis=1)
    factors = scipy.sparse.linalg.splu(
        matrix.tocsc(), "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True}
    )
    return lambda rows: rows.multiply(factors.solve(rows.T.toarray()).T).sum(axis=1)
