"""Predictions and their intervals, on the scale of the outcome."""

from typing import Any

import numpy as np

from ..._base._types import Array
from .._glm._families import FAMILIES
from .._regression_fit import Setting
from ._evaluation import Evaluator, Values
from ._predictor import Predictor
from ._table import Table


def predict(
    predictor: Predictor, setting: Setting, data: Any, interval: str | None, reach: float
) -> Any:
    """An interval reaches so many standard errors to each side."""
    table = Table(data)
    names = {
        "offset": setting.offset,
        "weights": setting.weights if interval == "prediction" else None,
    }
    given = {role: table.column(name, role) for role, name in names.items() if name is not None}
    evaluate = Evaluator(table, predictor.states)
    sample, linear, variances = predictor.predict(evaluate, [*given.values()], interval is not None)
    own = {role: sample.numbers_of(Values.of(column))[0] for role, column in given.items()}
    linear += own.get("offset", 0.0)

    def as_means(values: Array) -> Array:
        means, family = np.full(table.n_rows, np.nan), FAMILIES.get(setting.family)
        means[sample.kept_rows] = family.mean(values) if family else values
        return means

    if variances is None:
        return as_means(linear)
    if interval == "prediction":
        weights = own.get("weights", np.ones(1))
        sample.refuse(weights <= 0, weights, "weights", "be positive for a prediction interval")
        variances += predictor.dispersion / weights.astype(float)
    half = reach * np.sqrt(variances)
    return as_means(linear), as_means(linear - half), as_means(linear + half)
