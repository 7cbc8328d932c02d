"""From a model's rows and columns, through the array functions, to its fit."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._base._types import Array
from ..._base._warnings import ConvergenceWarning, warn
from ..._effects._fixed_effects import FixedEffects
from ..._effects._leverage import Leverage
from ..._inputs._options import Options
from ..._linalg._ranges import column_norms
from ..._results._solutions import GroupedSolution
from ..._results._status import Status, warn_not_converged
from .._block_fit import Reduced, reduce_in_place
from .._covariances import Scheme
from .._dependences import Dependences
from .._glm._families import Family
from .._glm._fitting import fit_glm
from .._linear_fit import fit_linear, fit_two_stages
from .._regression_fit import RegressionFit, Setting, Statistics
from .._standard_errors import StandardErrors, warn_if_vanishing
from ._design import column_names
from ._estimates import Estimates, held_covariance
from ._fitted_effects import FittedEffects
from ._levels import Combinations
from ._model import Model
from ._predictor import Predictor
from ._restraints import Parameters


class Task(NamedTuple):
    setting: Setting
    model: Model
    parameters: Parameters
    options: Options
    scheme: Scheme
    collinear_tol: float


class _Found(NamedTuple):
    solution: GroupedSolution
    errors: StandardErrors
    reduced: Reduced
    levels: tuple[Combinations, ...]
    fitted: Array
    residuals: Array
    deviance: float
    loglik: float | None
    dispersion: float = 1.0
    r2: float | None = None
    within_r2: float | None = None
    first_stages: dict[str, tuple[float, float]] | None = None


@np.errstate(all="ignore")
def fit_gaussian(task: Task, ticks: Iterator[int]) -> RegressionFit:
    model, names = task.model, tuple(task.parameters.names)
    target = np.asarray(model.outcome, float)
    target = target if model.offset is None else target - model.offset
    block, levels, epsilons, x = (
        model.block(),
        model.levels(),
        model.epsilons(),
        model.matrix(target),
    )
    model.release_values()
    next(ticks)
    reduced = reduce_in_place(block, x, model.names(), epsilons, keeps_effects=True)
    del x
    next(ticks)
    size = sum(len(column_names(term)) for term in model.exogenous)
    how = task.options, task.scheme, task.collinear_tol
    is_staged = bool(model.formula.instrumented)
    found = fit_two_stages(reduced, size, names, *how) if is_staged else fit_linear(reduced, *how)
    solution, errors, reduced, stages = found
    warn_if_vanishing(errors, names)
    if not reduced.removal.converged.all():
        warn(f"regress: {block._unconverged()}", ConvergenceWarning)
    elif solution.slopes.status:
        warn_not_converged("regress", solution.slopes)

    residuals = reduced.removal.residuals @ (np.append(-solution.slopes.x, 1) / reduced.scales)
    rnorm, within = np.float64(solution.slopes.rnorm), column_norms(reduced.root)[-1]
    within = within if within > reduced.noise[-1] else math.nan
    return _finish(
        task,
        _Found(
            solution,
            errors,
            reduced,
            levels,
            model.outcome - residuals,
            residuals,
            deviance=float(rnorm**2),
            loglik=None if is_staged else _gaussian_loglik(rnorm, len(target), model.weights),
            dispersion=float(rnorm**2 / errors.residual_dof) if errors.residual_dof else math.nan,
            r2=float(1 - (rnorm / _spread(target, model.weights, model.spans_constant)) ** 2),
            within_r2=float(1 - (rnorm / within) ** 2) if levels else None,
            first_stages=dict(zip(names[size:], stages, strict=True)),
        ),
    )


def _spread(target: Array, weights: Array | None, is_centred: bool) -> float:
    """The root of the total sum of squares. NaN if there is nothing to explain."""
    gaps = target - (target[0] if is_centred else 0)
    gaps -= np.average(gaps, weights=weights) if is_centred else 0
    gaps *= 1 if weights is None else np.sqrt(weights)
    return float(column_norms(gaps[:, None])[0]) or math.nan


def _gaussian_loglik(rnorm: float, n_rows: int, weights: Array | None) -> float:
    """Weights are precisions, as in R's lm."""
    of_weights = 0 if weights is None else np.log(weights).sum() / 2
    return float(of_weights - n_rows * (np.log(rnorm) + (np.log(2 * np.pi / n_rows) + 1) / 2))


def fit_likelihood(
    task: Task, family: Family, drops_singletons: bool, progress: bool
) -> RegressionFit:
    model, sample = task.model, task.model.sample
    outcome = np.asarray(model.outcome, float)
    family.check_outcome(outcome, model.formula.outcome.name, sample.refuse)
    block, levels, epsilons, z = model.block(), model.levels(), model.epsilons(), model.matrix()
    model.release_values()
    found = fit_glm(
        family, z, outcome, block, model.offset, task.options, task.scheme,
        names=model.names(), epsilons=epsilons, collinear_tol=task.collinear_tol,
        drops_singletons=drops_singletons, progress=progress, function="regress",
    )  # fmt: skip
    assert found.errors is not None
    for reason, rows in found.dropped.items():
        sample.record(reason, rows)
    residuals = (outcome[found.is_kept] if found.dropped else outcome) - found.means
    about = found.solution, found.errors, found.reduced, levels
    return _finish(task, _Found(*about, found.means, residuals, found.deviance, found.loglik))


def _finish(task: Task, found: _Found) -> RegressionFit:
    solution, errors, model = found.solution, found.errors, task.model
    if solution.slopes.status is Status.INFEASIBLE:
        raise ValueError("bounds cannot be met by a monotone term whose levels are not identified")
    remarks = [errors.describe(), *errors._replace(rows_at_limits=()).conditions()]
    if solution.unidentified.any():
        remarks.append(
            "A term that is not identified is left out: the effects and the earlier terms leave "
            f"under collinear_tol={task.collinear_tol:g} of its norm. If it does vary, lower "
            "collinear_tol, or centre it."
        )
    statistics = Statistics(
        len(found.fitted),
        model.sample.dropped,
        int(solution.slopes.status),
        errors.residual_dof,
        found.loglik,
        found.deviance,
        found.r2,
        found.within_r2,
        found.first_stages or {},
        tuple(remarks),
    )
    predictor = Predictor(
        model.terms,
        model.evaluate.states,
        solution.slopes.x,
        held_covariance(errors),
        found.dispersion,
        _fitted_effects(model, found),
        Dependences.of(found.reduced, solution.unidentified),
    )
    estimates = Estimates.of(task.parameters, solution, errors)
    return RegressionFit(
        task.setting, estimates, statistics, predictor, found.fitted, found.residuals
    )


def _fitted_effects(model: Model, found: _Found) -> FittedEffects | None:
    reduced, of_outcome = found.reduced, found.solution.intercepts
    if not isinstance(block := reduced.block, FixedEffects):
        return None
    assert reduced.removal.effects is not None
    own = block._as_intercepts(reduced.removal.effects[:, :-1] / reduced.scales[:-1])
    of_columns = replace(of_outcome, values=own.values, slopes=None, local=own.local)
    names = tuple(
        tuple(of.name + suffix for of in effect.slopes for suffix in model.suffixes[of])
        for effect in model.formula.effects
    )
    leverage = Leverage.of(block._terms, block.weights)
    return FittedEffects(
        model.formula.effects, found.levels, names, of_outcome, of_columns, leverage
    )
