"""A ranker's fit in words and tables."""

import math
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from .._results._inference import coefficient_table
from .._results._status import Status, describe_stop
from .._results._summary import (
    Column,
    Summary,
    coefficient_notes,
    conditional_note,
    tabulate,
)

if TYPE_CHECKING:
    from ._fit import RankerFit

# Beyond so many sparse columns or positions, only a `cov` makes a fit form the Hessian.
MOST_COLUMNS_WITH_ERRORS = 2000

_MOST_LISTED = 20

_LOSS_NAMES = {"softmax": "conditional logit (softmax)", "plackett-luce": "Plackett-Luce"}
_TIES_NAMES = {"breslow": "Breslow", "efron": "Efron", "exact": "exact"}


def _listed(names: Sequence[Hashable]) -> str:
    rest = len(names) - _MOST_LISTED
    return f"{list(names[:_MOST_LISTED])}" + f" and {rest} more" * (rest > 0)


def describe_separation(fit: "RankerFit") -> str:
    parts = [
        f"the {what} {_listed(names)}"
        for what, names in [
            ("coefficients of columns", fit.diverging),
            ("effects of positions", fit.diverging_positions),
        ]
        if names
    ]
    verdict = "the data is separable, so no finite optimum exists"
    return f"{verdict}: {' and '.join(parts)} diverge" if parts else verdict


def _name_likelihood(fit: "RankerFit") -> list[str]:
    """An old pickle does not know it."""
    if fit._loss is None or fit._ties is None:
        return []
    return [f"Likelihood: {_LOSS_NAMES[fit._loss]}, with {_TIES_NAMES[fit._ties]} ties"]


def _name_errors(fit: "RankerFit") -> list[str]:
    if fit.covariance is None:
        return []
    clustered = f"clustered in {fit._n_clusters} groups"
    return [f"Standard errors: {clustered if fit._cov == 'cluster' else fit._cov}"]


def summarise(fit: "RankerFit") -> Summary:
    heading = [
        f"Listwise ranker: {fit._n_rows} items, {fit._n_lists} lists",
        *_name_likelihood(fit),
        f"Log-likelihood {fit.loglik:.12g}, {describe_stop(fit)}",
        *_name_errors(fit),
        *([f"Warning: {describe_separation(fit)}"] if fit.status == Status.UNBOUNDED else []),
        *conditional_note(fit._held, fit.stderr),
    ]
    notes = coefficient_notes(fit._unidentified, fit._held)
    for at in np.flatnonzero(fit._diverging):
        notes[at] = "diverges"
    if fit.covariance is None:
        return _without_errors(fit, heading, notes)
    further = []
    if not np.array_equal(fit.stderr, fit.robust_stderr, equal_nan=True):
        header = "clustered stderr" if fit._n_clusters else "robust stderr"
        further = [Column.of(header, fit.robust_stderr, ".5g")]
    return coefficient_table(
        heading, fit.feature_names, fit.coef, fit.stderr, math.inf, notes,
        footing=_position_table(fit, None), further=further,
    )  # fmt: skip


def _without_errors(fit: "RankerFit", heading: list[str], notes: list[str]) -> Summary:
    heading.append(
        f"No standard errors, since no Hessian was formed: over {MOST_COLUMNS_WITH_ERRORS} sparse "
        "columns or positions need a cov"
    )
    if fit.unidentified:
        heading.append(f"Not identified: columns {_listed(fit.unidentified)}")
    heading += _position_table(fit, _MOST_LISTED)
    shown = np.argsort(-np.abs(fit.coef), kind="stable")[:_MOST_LISTED]
    heading.append(f"The {len(shown)} largest of {len(fit.coef)} coefficients:")
    labels = fit._labels()
    names = tuple(labels[at] for at in shown)
    return tabulate(heading, names, {"coef": fit.coef[shown]}, [notes[at] for at in shown])


def _position_table(fit: "RankerFit", most: int | None) -> list[str]:
    if fit.position_effects is None or fit.position_labels is None or fit.position_stderr is None:
        return []
    effects, labels = fit.position_effects[:most], tuple(fit.position_labels[:most].tolist())
    notes = np.where(np.isnan(effects), "not identified", "").astype(object)
    notes[fit._diverging_positions[:most]], notes[0] = "diverges", "the reference"
    total = len(fit.position_effects)
    heading = "Log-exposures" + f" of the first {most} of {total} positions" * (len(labels) < total)
    stderr = fit.position_stderr[:most]
    return [
        coefficient_table(
            [heading], labels, effects, stderr, math.inf, list(notes), title="position"
        )
    ]
