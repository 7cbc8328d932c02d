"""Least squares with one matrix and many targets."""

import math
from dataclasses import replace
from typing import Any

from .._base._backend import Declined, with_entrance
from .._base._public import public
from .._base._types import Array, ArrayLike
from .._inputs import _frames
from .._inputs._arrays import (
    as_floats,
    as_optional_vector,
    as_target,
    check_finite,
    check_weights,
    read_only,
)
from .._inputs._indexes import check_indexes, keep_index, restore_index, store_index
from .._inputs._options import read_options, restore_options, store_options
from .._inputs._outputs import check_answer, deliver
from .._results._solutions import NNLSResult
from .._results._status import describe_overflow, warn_not_converged
from .._results._storage import Fields, Stored
from ..reference._door import hold


@public
class NNLS(Stored):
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

    __slots__ = ("_a", "_engine", "_handle", "_index", "_options", "_weights")

    _migrations = (
        lambda fields: fields.update(row_index=None),
        lambda fields: fields.update(constraints=None, l1=0.0, penalty=None),
    )

    def __init__(
        self,
        A: ArrayLike,
        *,
        lower: ArrayLike = 0.0,
        upper: ArrayLike = math.inf,
        total: float | None = None,
        weights: ArrayLike = None,
        constraints: Any = None,
        l1: ArrayLike = 0.0,
        l2: ArrayLike = 0.0,
        penalty: ArrayLike = None,
        x0: ArrayLike = None,
        maxiter: int | None = None,
    ) -> None:
        check_indexes(A=A, weights=weights)
        a, names = as_floats(A, "A", (2,)).astype(float), _frames.column_names(A)
        check_finite(a, "A", names)
        self._index = keep_index(A) or keep_index(weights, only_warns=True)
        weights = as_optional_vector(weights, "weights", len(a), "row")
        check_weights(weights, "weights")
        self._a = read_only(a)
        self._weights = None if weights is None else read_only(weights.astype(float))
        self._options = options = read_options(
            a.shape[1], names, lower=lower, upper=upper, total=total,
            constraints=constraints, l1=l1, l2=l2, penalty=penalty, x0=x0, maxiter=maxiter,
        )  # fmt: skip
        held = hold(lambda on: on.solver_create(a, self._weights, **options), entries=a.size)
        self._engine, self._handle = held.engine, held.handle

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of `A`."""
        return tuple(self._a.shape)

    @with_entrance
    def solve(self, b: ArrayLike, *, out: Array | None = None) -> NNLSResult:
        """Solve for `b`, of shape (m,) or (m, 1). `out`, if given, receives `x` and becomes it."""
        check_indexes(**{"the solver's rows": self._index}, b=b)
        b = as_target(b, "b", len(self._a), "A")
        check_answer(out, self.shape[1:], b=b)
        check_finite(b, "b")
        result = self._engine.solver_solve(self._handle, b, None)
        if isinstance(result, Declined):
            raise ValueError(describe_overflow("A", "b"))
        if result.status:
            warn_not_converged("NNLS.solve", result)
        return result if out is None else replace(result, x=deliver(result.x, out, out.dtype))

    def __repr__(self) -> str:
        return f"<NNLS: {self.shape[0]} rows, {self.shape[1]} columns>"

    def _store(self) -> Fields:
        start = self._engine.solver_start(self._handle)
        own = {"a": self._a, "weights": self._weights, "row_index": store_index(self._index)}
        return {**own, **store_options(self._options), "x0": start}

    def _restore(self, fields: Fields) -> None:
        NNLS.__init__(self, fields["a"], weights=fields["weights"], **restore_options(fields))
        self._index = restore_index(fields["row_index"])
