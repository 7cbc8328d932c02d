"""Optimal scoring: a number for each label, learned together with a regression."""

import numpy as np

from .._base._public import public
from .._base._scalars import as_count, as_number, check_flag
from .._base._types import ArrayLike
from .._base._warnings import ConvergenceWarning, warn
from .._inputs._arrays import as_optional_vector, check_weights
from .._inputs._columns import column_epsilons, read_features
from .._inputs._indexes import check_indexes
from .._linalg._ranges import weights_in_range
from .._linalg._row_sums import root_of_rows
from ._classes import check_classes, read_classes
from ._fit import ScoringFit
from ._ordered import best_ordered
from ._regression import Regression

__all__ = ["ScoringFit", "optimal_scoring"]


@public
def optimal_scoring(
    X: ArrayLike,
    y: ArrayLike,
    *,
    ordered: bool = False,
    classes: ArrayLike = None,
    weights: ArrayLike = None,
    l2: float = 0.0,
    fit_intercept: bool = True,
    n_components: int | None = 1,
    maxiter: int | None = None,
    progress: bool = False,
) -> ScoringFit:
    """Minimise sum(w (X coef + intercept - scores[y])^2) + l2 |coef|^2 over the scores too.

    With n the classes' total weights, the scores obey ``n @ scores == 0`` and
    ``n @ scores**2 == 1``, and rise with the classes on average. Well-conditioned data is read
    once, and not copied.

    Parameters
    ----------
    X : (n, d) array-like or data frame
    y : (n,) labels
        Numbers, dates, strings or a categorical, in 2 to 4,096 classes.
    ordered : bool
        Requires scores that never fall from one class to the next, and finds the global optimum.
        Strings then need `classes`, and a categorical must be an ordered one.
    classes : sequence, optional
        The labels, from lowest to highest. Each must have rows.
    weights : (n,) array-like, optional
    l2 : float >= 0
    fit_intercept : bool
    n_components : int or None
        Further sets of scores, each the best of those uncorrelated with the ones before. At most
        the number of classes less one, and the rank of `X`; None gives that many. Only one
        set can be `ordered`.
    maxiter : int, optional
        How many mergings of adjacent classes the ordered search may examine. The default is 2^19,
        which settles any problem of up to 20 classes, and falls beyond so as to take no longer.
        At the limit you get the best scores found, a bound on their `gap`, and a warning.
    progress : bool
        Shows the ordered search with tqdm.

    Examples
    --------
    >>> hours, grade = [1, 2, 4, 5, 3, 4, 8, 9], list("DDCCBBAA")
    >>> fit = pm.optimal_scoring(hours, grade, classes=list("DCBA"), ordered=True)
    >>> fit.scores.round(3)  # The data cannot put B above C, so they tie.
    array([-0.42, -0.07, -0.07,  0.56])
    >>> fit.predict([0, 10])
    array(['D', 'A'], dtype='<U1')
    """
    check_indexes(X=X, y=y, weights=weights)
    check_flag(ordered, "ordered")
    check_flag(fit_intercept, "fit_intercept")
    l2 = as_number(l2, "l2", least=0)
    n_components = None if n_components is None else as_count(n_components, "n_components", least=1)
    maxiter = None if maxiter is None else as_count(maxiter, "maxiter", least=1)
    if ordered and n_components not in (1, None):
        raise ValueError(f"ordered=True requires n_components=1, got {n_components}")
    x, names = read_features(X, "X")
    if x.shape[1] == 0:
        raise ValueError(f"X must have at least one column, got shape {x.shape}")
    groups = read_classes(y, classes, ordered, len(x))
    weights = as_optional_vector(weights, "weights", len(x), "row")
    check_weights(weights, "weights")

    # Only l2 and the size of the scores depend on the weights' unit.
    weights, unit = weights_in_range(weights)
    sums = root_of_rows(x, groups, weights, "X", names)
    check_classes(groups.labels, sums.totals)
    epsilons = column_epsilons(X, x.shape[1])
    regression = Regression(sums, epsilons, np.sqrt(l2) / np.sqrt(unit), fit_intercept)

    if ordered:
        answer = best_ordered(regression.form, sums.totals, maxiter, progress)
    else:
        answer = regression.best_free(n_components)
    fit = ScoringFit._from_answer(regression, answer, unit, groups.labels, names)
    if not fit.converged:
        warn(
            f"optimal_scoring reached its limit after {fit.iterations} mergings, so the objective "
            f"may lie up to {fit.gap:.2g} above its minimum; raise maxiter, or merge some classes",
            ConvergenceWarning,
        )
    return fit
