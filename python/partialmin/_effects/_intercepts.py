"""What a fit's intercepts add to new rows."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._base._exchange import Intercepts
from .._base._types import Array, ArrayLike, Names
from .._base._warnings import AccuracyWarning, warn
from .._groups._groups import Groups, as_groups
from .._groups._means import group_means
from .._groups._tables import PreparedBlock, read_factors, refuse_list_of_arrays
from .._inputs._arrays import is_sparse
from .._inputs._columns import read_as_fitted, read_sparse
from .._inputs._label_matching import check_same_kind, check_same_zoning, positions_in
from .._inputs._names import match_names
from ._block import Block
from ._slope_predictions import LocalEffects, NewRows, match_variables

# A row that null vectors move by more than this, relative to their entries, is not determined.
_LEAST_MOVEMENT = 1e-6


def intercepts_for(fitted: Intercepts, groups: ArrayLike, unseen: str) -> Array:
    if fitted.weights is None:
        return _of_matrix(fitted, groups, unseen)
    if not isinstance(fitted.values, tuple):
        factor, new = _Factor(fitted.values, fitted.weights), as_groups(groups)
        return factor.values_at(_match_labels(fitted, new, unseen, "groups")).take(
            new.codes, axis=0
        )
    refuse_list_of_arrays(groups)
    given = groups._factors if isinstance(groups, PreparedBlock) else read_factors(groups, "groups")
    if given is None:
        raise TypeError("groups must be a table of labels as in the fit, got a Projector")
    order = list(range(len(given.groups)))
    if fitted.names is not None and given.names is not None:
        order = match_names(fitted.names, given.names, "groups")
    if len(order) != len(fitted.values):
        raise ValueError(
            f"groups must have {len(fitted.values)} factors as in the fit, got {len(order)}"
        )
    bases = [None] * len(order) if fitted.local is None else fitted.local.bases
    slopes = (isinstance(groups, Block) and groups._slopes) or [None] * len(order)
    variables = [
        match_variables(basis, slopes[at], given.describe(at, "groups"))
        for basis, at in zip(bases, order, strict=True)
    ]
    zones = fitted.is_zoned or [None] * len(order)
    levels = [
        _match_labels(
            Intercepts(None, labels, weights, is_zoned=is_zoned),
            given.groups[at],
            unseen,
            given.describe(at, "groups"),
        ).take(given.groups[at].codes)
        for at, labels, weights, is_zoned in zip(
            order, fitted.labels, fitted.weights, zones, strict=True
        )
    ]
    if fitted.local is None:
        return _add_factors(fitted, levels, unseen)
    shares = [_Factor(*of).shares for of in zip(fitted.values, fitted.weights, strict=True)]
    return _add_with_slopes(fitted, NewRows(bases, shares, levels, variables), unseen)


def _match_labels(fitted: Intercepts, groups: Groups, unseen: str, name: str) -> Array:
    """Each label's position among the fitted ones, or -1 for an unseen one that has rows."""
    if len(fitted.labels) > 0 and groups.n_rows > 0:
        if not fitted.labels.dtype.kind == groups.labels.dtype.kind != "O":
            check_same_kind(fitted.labels[0], groups.labels[0], name, "the fit")
        check_same_zoning(fitted.is_zoned, groups._is_zoned, name, "the fit")
    known = np.flatnonzero(fitted.weights > 0)
    found = positions_in(fitted.labels[known], groups.labels)
    if found.min(initial=0) >= 0:
        return known.take(found)
    positions: Array = np.where(groups.sizes > 0, np.append(known, -1)[found], 0)
    strangers = groups.labels[positions < 0]
    if len(strangers) > 0 and (unseen == "raise" or len(known) == 0):
        way_out = (
            "pass unseen='mean' to use the mean one" if len(known) else "it had no weight at all"
        )
        raise ValueError(
            f"{name} has {len(strangers)} label(s) that the fit has no intercept for, "
            f"such as {strangers[:1].tolist()[0]!r}; {way_out}"
        )
    return positions


class _Factor(NamedTuple):
    values: Array  # A row or an entry for each level.
    weights: Array

    @property
    def shares(self) -> Array:
        weights = np.minimum(self.weights, np.finfo(float).max)
        shares: Array = weights / (weights.max(initial=0) or 1)
        return shares

    def values_at(self, levels: Array) -> Array:
        """Level -1 gets the weighted mean."""
        if len(self.values) > 0 and levels.min(initial=0) >= 0:
            return self.values.take(levels, axis=0)
        mean = np.zeros(self.values.shape[1:])
        if len(self.values) > 0:
            mean = np.average(self.values, axis=0, weights=self.shares)
        return np.concatenate([self.values, [mean]]).take(levels, axis=0)

    def means_near(self, keys: Array, wanted: Array) -> Array:
        """For each wanted key, the weighted mean over the levels that have it, or NaN."""
        order = np.flatnonzero(self.weights > 0)
        order = order[np.argsort(keys[order])]
        sets = np.cumsum(np.diff(keys[order], prepend=-np.inf) > _LEAST_MOVEMENT) - 1
        members = Groups.from_codes(sets, sets[-1] + 1)
        means = group_means(self.values[order], members, weights=self.shares[order])
        at = np.minimum(np.searchsorted(keys[order], wanted - _LEAST_MOVEMENT), len(order) - 1)
        found: Array = means[sets[at]]
        found[np.abs(keys[order][at] - wanted) > _LEAST_MOVEMENT] = np.nan
        return found


def _add_factors(fitted: Intercepts, levels: list[Array], unseen: str) -> Array:
    """A sum that would change with the effects' normalisation is not determined by the data."""

    def add(values: Sequence[Array], rows: Array | slice, skipped: int | None = None) -> Array:
        parts = zip(values, fitted.weights, levels, strict=True)
        terms = (_Factor(of, weights).values_at(at[rows]) for of, weights, at in parts)
        total: Array = np.add.reduce([term for k, term in enumerate(terms) if k != skipped])
        return total

    total = add(fitted.values, slice(None))
    if (stacked := fitted.find_null_vectors and fitted.find_null_vectors()) is None:
        return total
    nulls = np.split(stacked, np.cumsum([len(values) for values in fitted.values[:-1]]))
    is_open: Array = np.abs(add(nulls, slice(None))).max(axis=1, initial=0) > _LEAST_MOVEMENT
    is_unseen = np.less(levels, 0)
    for k, own in enumerate(is_unseen):
        # One unseen label stands for the mean of the levels that could go with the others.
        if len(rows := np.flatnonzero(is_open & own & (is_unseen.sum(axis=0) == 1))):
            factor = _Factor(fitted.values[k], fitted.weights[k])
            means = factor.means_near(nulls[k][:, 0], -add(nulls, rows, k)[:, 0])
            total[rows] = add(fitted.values, rows, k) + means
            is_open[rows] = np.isnan(means.reshape(len(rows), -1)[:, 0])
    return without_undetermined(
        total, is_open, unseen, "joins levels that the fitted rows do not connect"
    )


def _add_with_slopes(fitted: Intercepts, rows: NewRows, unseen: str) -> Array:
    effects = fitted.local.effects
    total = np.add.reduce(rows.terms(effects[:, None] if effects.ndim == 1 else effects))
    total = total.reshape(len(total), *effects.shape[1:])
    lacks_slope = rows.flag_undetermined()
    total = without_undetermined(
        total, lacks_slope, unseen, "needs a slope that its level's fitted rows lack"
    )
    if (nulls := fitted.find_null_vectors and fitted.find_null_vectors()) is None:
        return total
    terms = rows.terms(nulls)
    sizes = np.maximum(np.abs(terms).max(axis=0), 1)
    is_open = (np.abs(np.add.reduce(terms)) > _LEAST_MOVEMENT * sizes).any(axis=1) & ~lacks_slope
    return without_undetermined(total, is_open, unseen, "is no combination of the fitted rows")


def without_undetermined(
    values: Array, is_open: Array, unseen: str, cause: str, name: str = "groups"
) -> Array:
    if not is_open.any():
        return values
    message = (
        f"row {np.argmax(is_open)} of {name} {cause}, so the data does not determine its "
        f"prediction ({np.count_nonzero(is_open)} such in all)"
    )
    if unseen == "raise":
        raise ValueError(f"{message}; pass unseen='mean' to get NaN for those")
    if unseen != "quiet":  # Then the caller says why, in its own terms.
        warn(f"{message}; those are NaN", AccuracyWarning)
    values[is_open] = np.nan
    return values


def _of_matrix(fitted: Intercepts, G: ArrayLike, unseen: str) -> Array:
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
    if (nulls := fitted.find_null_vectors and fitted.find_null_vectors()) is None:
        return values
    # A row in float32 may miss the span by its own rounding.
    terms = abs(matrix) @ np.abs(nulls[order])
    is_open = (np.abs(matrix @ nulls[order]) > 10 * _LEAST_MOVEMENT * terms).any(axis=1)
    return without_undetermined(values, is_open, unseen, "is no combination of the fitted rows")


def store_intercepts(fitted: Intercepts) -> tuple[Any, ...]:
    """In plain types. Stored estimators hold this tuple, so it may only grow at its end."""
    nulls = fitted.find_null_vectors and fitted.find_null_vectors()
    about = fitted.labels, fitted.weights, fitted.names, fitted.is_zoned
    return fitted.values, *about, nulls, fitted.slopes, fitted.local and fitted.local.store()


def restore_intercepts(
    values: Any,
    labels: Any,
    weights: Any,
    names: Names,
    is_zoned: Any = None,
    nulls: Any = None,
    slopes: Any = None,
    local: Any = None,
) -> Intercepts:
    local = local and LocalEffects.restore(*local)
    return Intercepts(values, labels, weights, names, is_zoned, lambda: nulls, slopes, local)
