"""A linear ranker."""

import math
from typing import Any, Literal

import numpy as np

from .._base._public import public
from .._base._scalars import check_choice
from .._base._types import ArrayLike
from .._inputs._arrays import is_sparse
from .._inputs._frames import frame_kind
from .._inputs._indexes import check_indexes
from .._inputs._options import read_options
from .._lists._likelihoods import Loss, Ties
from ..optimize._schedules import BoldDriver, Schedule, check_schedule
from ._errors import Cov, read_clusters, read_cov, read_row_labels
from ._estimates import from_outcome
from ._fit import RankerFit
from ._large_data import by_newton_or_samples
from ._lists import Lists, WeightType
from ._minibatches import by_minibatches
from ._newton import NEWTON_LIMITS
from ._objective import Objective, read_limits
from ._positions import try_dense_marks

__all__ = ["RankerFit", "fit_ranker"]


@public
def fit_ranker(
    X: ArrayLike,
    y: ArrayLike,
    groups: ArrayLike,
    *,
    exposure: ArrayLike = None,
    list_weights: ArrayLike = None,
    weight_type: WeightType = "sampling",
    l2: ArrayLike = 0.0,
    lower: ArrayLike = -math.inf,
    upper: ArrayLike = math.inf,
    loss: Loss = "softmax",
    ties: Ties = "breslow",
    cov: Cov | None = None,
    clusters: ArrayLike = None,
    positions: ArrayLike = None,
    method: Literal["newton", "flattened"] = "newton",
    maxiter: int | None = None,
    tol: float | None = None,
    schedule: Schedule | None = None,
    rng: Any = None,
    progress: bool = False,
) -> RankerFit:
    """Minimise the summed `listwise_loss` of ``X @ coef``, plus ``sum(l2 * coef**2) / 2``.

    With one positive per list this is the conditional logit, and with several its Breslow form.
    The fit does not depend on the features' units or offsets. If the data is separable there is no
    finite optimum: the status is then ``Status.UNBOUNDED``, with a `ConvergenceWarning` that
    names the diverging columns. The other coefficients are at their limit, and keep their errors.

    Parameters
    ----------
    X : (n, d) array-like, data frame or SciPy sparse matrix
        It is read where it lies if the rows of each list are adjacent, and is otherwise copied.
        A sparse one is never made dense. With over 2,000 columns, it gets no standard errors unless
        `cov` or `clusters` is given.
    y, groups, exposure, list_weights
        As in `listwise_loss`.
    weight_type : {"sampling", "frequency"}
        What a list's weight means, which matters only to robust errors. "sampling" takes the list
        as one observation, so that error does not depend on the weights' unit. "frequency" takes
        it as that many copies, so both errors are those of the repeated rows.
    l2, lower, upper : float or (d,) array-like
        A pandas series is matched with the columns by name.
    loss : {"softmax", "plackett-luce"}
        The second reads `y` as a ranking, and minimises `plackett_luce_loss`.
    ties : {"breslow", "efron", "exact"}
        How equal positive labels share a list. With "softmax" the last two need labels of 0 and 1,
        and "exact" is the exact conditional logit. "plackett-luce" does not take "exact".
    cov : {"classical", "robust", "cluster"}, optional
        The kind of ``stderr``, ``covariance`` and the tests: "cluster" if `clusters` is given, and
        otherwise "classical".
    clusters : (n,) labels, optional
        Constant within each list, such as the person who made the choice.
    positions : (n,) labels, optional
        Where each item was shown. The fit learns a log-exposure for each position, on top of any
        `exposure`. `l2` and the bounds do not apply to those.
    method : {"newton", "flattened"}
        Newton's method is much the faster. "flattened" takes shuffled mini-batches of items.
    maxiter : int, optional
        Steps, 200 by default, or for "flattened" passes over the items, 500 by default.
    tol : float, optional
        Stop when a Newton step would change the scores by less than this, in root mean square.
        The default is 1e-10, or 1e-6 for "flattened".
    schedule : Schedule, optional
        For "flattened": the share of a Newton step that each mini-batch takes. The default is
        ``optimize.BoldDriver(0.2)``.
    rng : int or Generator, optional
        For "flattened": the source of the shuffles.
    progress : bool
        Show a progress bar. Needs the ``progress`` extra.

    Examples
    --------
    >>> is_cheaper, chosen = [1, 0] * 4, [1, 0, 1, 0, 1, 0, 0, 1]
    >>> fit = pm.fit_ranker(is_cheaper, chosen, [0, 0, 1, 1, 2, 2, 3, 3])
    >>> fit.predict_proba([1, 0], [9, 9]).round(9)
    array([0.75, 0.25])
    """
    check_choice(method, "method", ("newton", "flattened"))
    if schedule is not None:
        check_schedule(schedule)
        if method == "newton":
            raise ValueError("Newton's method takes no schedule; pass method='flattened'")
    maxiter, tol = read_limits(maxiter, tol, NEWTON_LIMITS if method == "newton" else (500, 1e-6))
    generator = np.random.default_rng(rng)
    cov = read_cov(cov, clusters)
    may_be_sparse = is_sparse(X) or positions is not None
    if may_be_sparse and method != "newton":
        raise ValueError("method='flattened' takes neither a sparse X nor positions; omit method")
    check_indexes(
        X=X, y=y, groups=groups, exposure=exposure, clusters=clusters, positions=positions
    )
    lists = Lists(X, y, groups, exposure, list_weights, weight_type, loss, ties)
    if method != "newton" and not lists.is_listwise:
        raise ValueError(
            "method='flattened' takes only loss='softmax' with ties='breslow'; omit method"
        )
    by_cluster = None if clusters is None else read_clusters(clusters, lists)
    places = None if positions is None else read_row_labels(positions, "positions", lists.n_rows)
    with np.errstate(all="ignore"):  # A step that overflows is seen, and taken back.
        if may_be_sparse:
            options = read_options(lists.width, lists.names, lower=lower, upper=upper, l2=l2)
            settings = options, cov, by_cluster, maxiter, tol, progress
            found = None if places is None else try_dense_marks(lists, places, *settings)
            if found is None:
                from ._sparse._fitting import fit_sparse  # It loads SciPy.

                found = fit_sparse(lists, places, *settings)
        else:
            objective = Objective(lists, lower, upper, l2)
            if method == "newton":
                outcome = by_newton_or_samples(objective, lists, maxiter, tol, progress)
            else:
                schedule = schedule or BoldDriver(0.2)
                outcome = by_minibatches(
                    objective, lists, maxiter, tol, progress, schedule, generator
                )
            found = from_outcome(objective, outcome, cov, by_cluster)
    return RankerFit._of(found, lists, cov, frame_kind(X), by_cluster, places)
