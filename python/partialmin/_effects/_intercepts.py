"""What a fit's intercepts add to new rows."""

import numpy as np

from .._base._exchange import Intercepts
from .._base._types import Array, ArrayLike
from .._groups._groups import Groups, as_groups
from .._groups._tables import PreparedBlock, read_factors, refuse_list_of_arrays
from .._inputs._arrays import is_sparse
from .._inputs._columns import read_as_fitted, read_sparse
from .._inputs._labels import positions_in
from .._inputs._names import match_names


def intercepts_for(fitted: Intercepts, groups: ArrayLike, unseen: str) -> Array:
    if fitted.weights is None:
        return _of_matrix(fitted, groups)
    refuse_list_of_arrays(groups)
    if not isinstance(fitted.values, tuple):
        return _of_factor(fitted, as_groups(groups), unseen, "groups")
    factors = (
        groups._factors if isinstance(groups, PreparedBlock) else read_factors(groups, "groups")
    )
    if factors is None:
        raise TypeError("groups must be a table of labels as in the fit, got a Projector")
    order = list(range(len(factors.groups)))
    if fitted.names is not None and factors.names is not None:
        order = match_names(fitted.names, factors.names, "groups")
    if len(order) != len(fitted.values):
        raise ValueError(
            f"groups must have {len(fitted.values)} factors as in the fit, got {len(order)}"
        )
    parts = zip(order, fitted.values, fitted.labels, fitted.weights, strict=True)
    total: Array = np.add.reduce(
        [
            _of_factor(
                Intercepts(*part), factors.groups[at], unseen, factors.describe(at, "groups")
            )
            for at, *part in parts
        ]
    )
    return total


def _of_factor(fitted: Intercepts, groups: Groups, unseen: str, name: str) -> Array:
    is_known = fitted.weights > 0
    positions = positions_in(fitted.labels[is_known], groups.labels)
    strangers = groups.labels[(positions < 0) & (groups.sizes > 0)]
    stand_in = np.zeros(fitted.values.shape[1:])
    if len(strangers) > 0:
        if unseen == "raise" or not is_known.any():
            raise ValueError(
                f"{name} has {len(strangers)} label(s) that the fit has no intercept for, "
                f"such as {strangers[:1].tolist()[0]!r}; pass unseen='mean' to use the mean one"
            )
        weights = np.minimum(fitted.weights, np.finfo(float).max)
        stand_in = np.average(fitted.values, axis=0, weights=weights / weights.max())
    by_group = np.concatenate([fitted.values[is_known], [stand_in]])[positions]
    values: Array = by_group.take(groups.codes, axis=0)
    return values


def _of_matrix(fitted: Intercepts, G: ArrayLike) -> Array:
    matrix, names = (G._matrix, G._names) if isinstance(G, PreparedBlock) else (G, None)
    if matrix is None and G is not None:
        raise TypeError("groups must be a matrix or a Projector as in the fit, got a FixedEffects")
    width = len(fitted.values)
    order: Array | slice = slice(None)
    if not is_sparse(matrix):
        matrix, order = read_as_fitted(matrix, "groups", width, fitted.names, names)
    elif (matrix := read_sparse(matrix, "groups")).shape[1] != width:
        raise ValueError(f"groups must have shape (n, {width}) as in the fit, got {matrix.shape}")
    values: Array = matrix @ fitted.values[order]
    return values
