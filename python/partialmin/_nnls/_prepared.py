"""Least squares with one matrix and many targets."""

import math
from typing import Any

from .._base._backend import compiled
from .._base._public import public
from .._base._types import Array, ArrayLike, Solution
from .._inputs import _frames
from .._inputs._arrays import as_floats, as_optional_vector, check_finite, check_weights, read_only
from .._inputs._options import as_target, read_options
from .._inputs._outputs import check_answer, deliver
from .._results import _storage
from .._results._status import warn_not_converged
from ..reference._nnls import _least_squares as reference
from ._single import NNLSResult, check_representable

_STORED = ("a", "weights", "lower", "upper", "total", "l2", "x0", "maxiter")


@public
class NNLS:
    """`nnls` for one `A` and many `b`. Each solve starts from the last answer.

    The arguments are those of `nnls`, and are copied. A solve costs O(m k) and a few pivots, or
    O(m k^2) if the columns that it needs are ill-conditioned. A stale start gives the same optimum
    as a cold one. The solver keeps the backend that it was made or loaded on.

    Short solves from several threads take turns. If long ones overlap, the later one raises
    RuntimeError, so give each thread a copy.

    Examples
    --------
    >>> solver = pm.NNLS([[1, 0], [1, 1], [0, 1]])
    >>> solver.solve([2, 1, -3]).x
    array([1.5, 0. ])
    >>> solver.solve([1, 3, 2]).x
    array([1., 2.])
    """

    __slots__ = ("_a", "_handle", "_index", "_native", "_options", "_weights")

    def __init__(
        self,
        A: ArrayLike,
        *,
        lower: ArrayLike = 0.0,
        upper: ArrayLike = math.inf,
        total: float | None = None,
        weights: ArrayLike = None,
        l2: float = 0.0,
        x0: ArrayLike = None,
        maxiter: int | None = None,
    ) -> None:
        _frames.check_indexes(A=A, weights=weights)
        a, names = as_floats(A, "A", (2,)).astype(float), _frames.column_names(A)
        check_finite(a, "A", names)
        weights = as_optional_vector(weights, "weights", len(a), "row")
        check_weights(weights, "weights")
        self._a = read_only(a)
        self._weights = None if weights is None else read_only(weights.astype(float))
        self._options = read_options(a.shape[1], names, lower, upper, total, l2, x0, maxiter)
        self._index = _frames.index_of(A)
        self._native = compiled()
        self._handle = self._native.solver_create(a, self._weights, *self._options)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of `A`."""
        return tuple(self._a.shape)

    def solve(self, b: ArrayLike, *, out: Array | None = None) -> NNLSResult:
        """Solve for `b`, of shape (m,) or (m, 1). `out`, if given, receives `x` and becomes it."""
        solution = self._native.solver_solve(self._handle, b, out)
        if solution is None:
            solution = self._convert_and_solve(b, out)
        result = NNLSResult()
        result._solution = solution
        if solution[3]:
            warn_not_converged("NNLS.solve", result)
        return result

    def _convert_and_solve(self, b: ArrayLike, out: Array | None) -> Solution:
        _frames.check_indexes(A=self._index, b=b)
        b = as_target(b, "b", len(self._a), "A")
        check_answer(out, self.shape[1:], b=b)
        solution: Solution | None = self._native.solver_solve(self._handle, b, None)
        if solution is None:
            check_finite(b, "b")
            solution = reference.nnls(self._a, b, self._weights, *self._options)
            check_representable(solution[0], "A", "b")
            self._options = self._options._replace(x0=solution[0].copy())
        return (deliver(solution[0], out, self._a.dtype), *solution[1:])

    def __repr__(self) -> str:
        return f"<NNLS: {self.shape[0]} rows, {self.shape[1]} columns>"

    def __getstate__(self) -> dict[str, Any]:
        options = self._options
        if self._handle is not None:
            options = options._replace(x0=self._native.solver_start(self._handle))
        return _storage.pack(a=self._a, weights=self._weights, **options._asdict())

    def __setstate__(self, state: dict[str, Any]) -> None:
        a, *options = _storage.unpack(state, NNLS, *_STORED)
        NNLS.__init__(self, a, **dict(zip(_STORED[1:], options, strict=True)))
