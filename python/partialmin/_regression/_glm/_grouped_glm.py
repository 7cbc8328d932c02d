"""Poisson and logit regression with a free intercept for each group."""

import math
from typing import Any, Literal

from ..._base._public import public
from ..._base._scalars import check_choice
from ..._base._types import ArrayLike
from ..._effects._calls import as_block, of_one_factor
from ..._groups._groups import as_groups
from ..._groups._tables import is_block
from ..._inputs._arrays import as_optional_vector, as_target, check_finite, refuse
from ..._inputs._columns import column_epsilons, read_features
from ..._inputs._frames import frame_kind
from ..._inputs._indexes import check_indexes
from ..._inputs._options import read_options
from ..._results._status import bound_sides
from .._covariances import Cov, read_scheme
from ._families import FAMILIES
from ._fit import GLMFit, read_offset
from ._fitting import fit_glm


@public
def grouped_glm(
    Z: ArrayLike,
    y: ArrayLike,
    groups: ArrayLike,
    *,
    family: Literal["poisson", "logit"],
    offset: ArrayLike = None,
    weights: ArrayLike = None,
    lower: ArrayLike = -math.inf,
    upper: ArrayLike = math.inf,
    constraints: Any = None,
    l2: ArrayLike = 0.0,
    cov: Cov | None = None,
    clusters: ArrayLike = None,
    unit: ArrayLike = None,
    time: ArrayLike = None,
    lags: int | None = None,
    progress: bool = False,
) -> GLMFit:
    """Minimise -loglik + sum(l2 coef^2) / 2, for the predictor Z coef + intercepts[group] + offset.

    The mean of `y` is the predictor's exponential in a Poisson model, and its logistic function in
    a logit one. Rows that the model fits perfectly, as its parameters go to infinity, are dropped
    and listed in the fit. Singletons are otherwise kept.

    Parameters
    ----------
    Z : (n, d) array-like or data frame
        A 1-D `Z` is one column.
    y : (n,) array-like
        For Poisson, any non-negative numbers. For logit, 0 and 1, booleans, or shares.
    groups : Groups, (n,) labels, FixedEffects, (n, k) table of labels or Projector
    family : {"poisson", "logit"}
    offset : (n,) array-like, optional
        Finite. For counts it is the logarithm of the exposure.
    weights : (n,) array-like, optional
        Finite and non-negative. Each multiplies its row's log-likelihood, so with shares they are
        the numbers of trials.
    lower, upper, constraints, l2
        As in `nnls`, but the coefficients are free by default. The intercepts always are.
    cov, clusters, unit, time, lags
        As in `grouped_nnls`, with the normal distribution for t. Classical errors take the model's
        variance on trust, so choose others for outcomes that are not true counts or trials.
    progress : bool
        Whether to count the steps on a bar, which needs tqdm.

    Examples
    --------
    >>> treated, visits = [0, 1, 0, 1, 0, 1], [1, 3, 4, 12, 0, 0]
    >>> fit = pm.grouped_glm(treated, visits, list("aabbcc"), family="poisson")
    >>> np.exp(fit.coef).round(9), fit.dropped_rows
    (array([3.]), array([4, 5]))
    >>> fit.predict([1], ["b"]).round(9)
    array([12.])
    """
    if str(family) == "gaussian":
        raise ValueError("family='gaussian' is least squares; use grouped_nnls, with lower=None")
    check_choice(family, "family", tuple(FAMILIES))
    by_row = {"Z": Z, "y": y, "groups": groups, "offset": offset, "weights": weights}
    check_indexes(**by_row, clusters=clusters, unit=unit, time=time)
    z, names = read_features(Z, "Z")
    check_finite(z, "Z", names)
    FAMILIES[family].check_outcome(y := as_target(y, "y", len(z), "Z"), "y", refuse)
    offset = None if offset is None else read_offset(offset, len(z))
    weights = as_optional_vector(weights, "weights", len(z), "row")
    limits = {"lower": lower, "upper": upper, "constraints": constraints}
    options = read_options(z.shape[1], names, **limits, l2=l2)
    scheme = read_scheme(
        cov, clusters=clusters, unit=unit, time=time, lags=lags, rows=len(z), paired_with=by_row
    )
    factor = None if is_block(groups) else as_groups(groups)
    block = as_block(groups if factor is None else factor, weights, len(z))

    found = fit_glm(
        FAMILIES[family], z, y, block, offset, options, scheme,
        names=names, epsilons=column_epsilons(Z, z.shape[1]), progress=progress,
        function="grouped_glm",
    )  # fmt: skip
    solution, lost = found.solution, found.lost
    solution.sides = bound_sides(solution.slopes.x, options["lower"], options["upper"])
    if factor is not None:
        solution.intercepts = of_one_factor(solution.intercepts)
        lost = lost and lost._replace(intercepts=of_one_factor(lost.intercepts))
    likelihood = family, offset is not None, found.loglik, found.deviance, found.dropped, lost
    return GLMFit(solution, names, found.errors, frame_kind(Z), *likelihood)._freeze()
