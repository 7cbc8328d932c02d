"""Learned positions. Each after the first is a column of marks, with no bounds and no penalty."""

import numpy as np

from .._base._types import Array
from .._groups._groups import Groups
from .._inputs._arrays import is_sparse
from .._inputs._options import Options
from .._results._status import Status
from ._errors import Clusters, Cov
from ._estimates import Estimates, from_outcome
from ._large_data import by_newton_or_samples
from ._lists import Lists
from ._objective import Objective

# So many marks beyond the features' own number still take less memory than a sparse fit does.
_SPARE_COLUMNS = 24


def terms_with_positions(options: Options, count: int) -> tuple[Array, Array, Array]:
    """The lower bounds, upper bounds and penalties of the features and of `count` marks."""
    return (
        np.r_[options["lower"], np.full(count, -np.inf)],
        np.r_[options["upper"], np.full(count, np.inf)],
        np.r_[options["l2"], np.zeros(count)],
    )


def try_dense_marks(
    source: Lists,
    positions: Groups,
    options: Options,
    cov: Cov | None,
    clusters: Clusters | None,
    maxiter: int,
    tol: float,
    progress: bool,
) -> Estimates | None:
    """None if dense marks would be too large, or if the sparse fit has something to diagnose."""
    count = positions.n_groups - 1
    if is_sparse(source.x) or count > source.width + _SPARE_COLUMNS:
        return None
    source.peaks()  # Its complaint has the names and rows that the caller knows.
    lists = source.with_marks(source.in_list_order(positions.codes), count)
    objective = Objective(lists, *terms_with_positions(options, count))
    outcome = by_newton_or_samples(objective, lists, maxiter, tol, progress)
    if outcome.status != Status.OPTIMAL or objective.unidentified.any():
        return None
    return from_outcome(objective, outcome, cov, clusters)
