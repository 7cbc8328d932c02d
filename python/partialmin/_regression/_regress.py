"""Regression by formula. Only a call imports formulaic and pandas."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Literal, get_args

from .._base._progress import steps
from .._base._public import public
from .._base._scalars import as_number, check_choice
from ._covariances import Cov, check_cov
from ._glm._families import FAMILIES
from ._regression_fit import RegressionFit, Setting


@public
def regress(
    formula: str,
    data: Any,
    *,
    family: Literal["gaussian", "poisson", "logit"] = "gaussian",
    weights: Hashable = None,
    offset: Hashable = None,
    bounds: Mapping[str, tuple[float | None, float | None]] | None = None,
    l2: float | Mapping[str, float] = 0.0,
    cov: Cov = "classical",
    clusters: Hashable | Sequence[Hashable] = None,
    unit: Hashable = None,
    time: Hashable = None,
    lags: int | None = None,
    singletons: Literal["drop", "keep"] = "drop",
    collinear_tol: float = 1e-7,
    progress: bool = False,
) -> RegressionFit:
    """Fit a linear, Poisson or logit model with any fixed effects. Needs the `formula` extra.

    Rows with a missing value or weight 0 are dropped, then singletons, and then rows that a
    Poisson or logit model fits perfectly. The summary lists them.

    Parameters
    ----------
    formula : str
        ``"y ~ x + log(z) + C(k) + increasing(q) | a + b^c + a[t] | endog ~ instrument"``. The
        parts after the bars are optional. A formula is run as code, so never take one from a
        source that you do not trust. Names and values in the data never are.
    data : pandas, Polars or Arrow frame, or dict of columns
    family : {"gaussian", "poisson", "logit"}
    weights, offset : names of columns, optional
    bounds : dict, optional
        From the name of a coefficient or a term to ``(lower, upper)``. None is no bound.
    l2 : float or dict
        Adds ``l2 * coef**2 / 2`` to half the deviance. One number spares the intercept. In a
        monotone term it acts on the steps from level to level.
    cov : {"classical", "robust", "cluster", "newey-west", "driscoll-kraay"}
    clusters : name of a column, or a list of them
        For ``cov="cluster"``. ``"a^b"`` has a cluster for each pair of labels.
    unit, time : names of columns
    lags : int, optional
        These three are for the last two kinds of `cov`, as in `grouped_nnls`.
    singletons : {"drop", "keep"}
    collinear_tol : float
        A column of which the effects and the earlier columns leave less than this share of its
        norm is left out, with coefficient 0 and no error.
    progress : bool
        Shows a bar, with the `progress` extra.

    Examples
    --------
    >>> data = {"sales": [10, 14, 12, 20, 21, 29], "ads": [0, 1, 0, 0, 0, 2], "shop": [*"aaabbb"]}
    >>> fit = pm.regress("sales ~ ads | shop", data)
    >>> fit.names, fit.coef.round(2), fit.stderr.round(2)
    (('ads',), array([4.]), array([0.58]))
    >>> fit.predict({"ads": [1], "shop": ["b"]}).round(2)
    array([24.67])
    """
    from ._formulas._fitting import Task, fit_gaussian, fit_likelihood
    from ._formulas._model import Model, Roles
    from ._formulas._restraints import Parameters
    from ._formulas._syntax import parse
    from ._formulas._table import Table

    if not isinstance(formula, str):
        raise TypeError(
            f"formula must be text, such as 'y ~ x | firm', got {type(formula).__name__}"
        )
    check_choice(family, "family", ("gaussian", *FAMILIES))
    check_choice(singletons, "singletons", ("drop", "keep"))
    check_choice(cov, "cov", get_args(Cov))
    check_cov(cov, clusters=clusters, unit=unit, time=time, lags=lags)
    if not 0 <= (tol := as_number(collinear_tol, "collinear_tol")) < 1:
        raise ValueError(f"collinear_tol must be at least 0 and below 1, got {collinear_tol}")
    parsed, table = parse(formula), Table(data)
    if parsed.instrumented and family != "gaussian":
        raise ValueError(f"instruments need family='gaussian', but family is {family!r}")

    ticks = iter(steps(3, progress and family == "gaussian", "regress"))
    next(ticks)
    roles = Roles.read(table, clusters, weights=weights, offset=offset, unit=unit, time=time)
    model = Model(parsed, table, roles, drops_singletons=singletons == "drop")
    parameters, setting = (
        Parameters(model.terms),
        Setting(formula, family, weights, offset, table.kind),
    )
    task = Task(
        setting, model, parameters, parameters.options(bounds, l2), model.scheme(cov, lags), tol
    )
    if family != "gaussian":
        return fit_likelihood(task, FAMILIES[family], singletons == "drop", progress)
    fit = fit_gaussian(task, ticks)
    next(ticks, None)
    return fit
