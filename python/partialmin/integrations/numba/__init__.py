"""Importing this makes partialmin's kernels and solvers callable inside ``@numba.njit``.

Compiled code calls the C API directly, so it needs neither the GIL nor Python objects.

- `Groups`, `NNLS` and `StreamingGroupedNNLS` are made in Python, and passed in as arguments. Groups
  must be prepared, and a stream's labels must be integers below ``2**63``. Its times are
  numbers or `datetime64`, which stand for UTC if its other times have a zone.
- The functions are `nnls`, `nnls_gram`, `grouped_nnls` and the array kernels, but for
  `segment_sum`, `segment_mean`, `segment_max` and `plackett_luce_loss`. The methods are
  `NNLS.solve` and a stream's `add`, `remove`, `update` and `replay`. Losses are sums.
- The solvers take every option. `constraints` is one ``LinearConstraint`` or one tuple
  ``(A, lb, ub)``, and `penalty` is dense. They return named tuples: ``(x, rnorm)``,
  ``(x, objective)`` and ``(coef, intercepts, rss)``.
- Compiled code cannot warn, so `ConvergenceWarning` and `AccuracyWarning` are raised. `out` then
  holds the answer that Python would have returned.
- Numba drops an exception that is raised inside ``prange``. So there a call that would raise issues
  a `RuntimeWarning` with the cause, and all its results are NaN, `out` included.

Examples
--------
>>> import numba
>>> import partialmin.integrations.numba
>>> @numba.njit
... def last_fit(stream, Z, p, groups):
...     coef = np.empty(Z.shape[1])
...     for i in range(len(p)):
...         stream.update(Z[i], p[i], groups[i], out=coef)
...     return coef
>>> Z, p = np.array([[1.0], [2.0], [3.0]]), np.array([5.0, 7.0, 9.0])
>>> last_fit(pm.StreamingGroupedNNLS(1), Z, p, np.zeros(3, int)).round(12)
array([2.])
"""

from ..._base._extras import needs_extra

with needs_extra("numba"):
    from . import _kernels, _stream
    from ._solvers import GramTuple, GroupedTuple, NNLSTuple

__all__ = ["GramTuple", "GroupedTuple", "NNLSTuple"]
del _kernels, _stream
