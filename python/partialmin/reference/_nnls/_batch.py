"""Many problems in one call, solved one after another."""

from typing import Any, Unpack

import numpy as np

from ..._base._types import Array
from ..._inputs._options import Options, read_options
from ..._results._batch import BatchResult
from ..._results._status import Status
from ._least_squares import nnls


def nnls_batch(
    a: Array,
    targets: Array,
    weights: Array | None,
    own: dict[str, Array],
    **options: Unpack[Options],
) -> BatchResult:
    rows = options["constraints"]
    batch = BatchResult._allocate((len(targets),), a.shape[-1], 0 if rows is None else len(rows.A))
    for at, b in enumerate(targets):
        matrix = a if a.ndim == 2 else a[at]
        w = weights if weights is None or weights.ndim == 1 else weights[at]
        given = {name: values[at].astype(float) for name, values in own.items()}
        for name, value in _solve(matrix, b, w, given, options).items():
            getattr(batch, name)[at] = value
    return batch


def _solve(
    a: Array, b: Array, weights: Array | None, own: dict[str, Any], shared: Options
) -> dict[str, Any]:
    """The fields of one answer."""
    if not np.isfinite(own.get("x0", 0)).all():
        del own["x0"]
    if not _are_valid(own):
        return _failure(Status.INVALID_INPUT)
    try:
        options = read_options(a.shape[1], None, **{**shared, **own}) if own else shared
    except ValueError:
        return _failure(Status.INFEASIBLE) | {"multipliers": 0}
    if not (np.isfinite(a).all() and np.isfinite(b).all() and _is_non_negative(weights)):
        return _failure(Status.INVALID_INPUT)
    result = nnls(a, b, weights, **options)
    if result.status is not Status.INFEASIBLE and not np.isfinite(result.x).all():
        return _failure(Status.INVALID_INPUT)
    return {name: getattr(result, name) for name in BatchResult.__slots__}


def _is_non_negative(values: Array | None) -> bool:
    return values is None or bool((np.isfinite(values) & (values >= 0)).all())


def _are_valid(own: dict[str, Any]) -> bool:
    """Whether each option is usable by itself."""
    return (
        not any(np.isnan(values).any() for values in own.values())
        and np.isfinite(own.get("total", 0))
        and _is_non_negative(own.get("l1"))
        and _is_non_negative(own.get("l2"))
    )


def _failure(status: Status) -> dict[str, Any]:
    return dict.fromkeys(BatchResult.__slots__, np.nan) | {"status": status, "iterations": 0}
