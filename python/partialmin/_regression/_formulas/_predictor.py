"""All that a fit needs for new rows, and none of its own."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from ..._base._exchange import Intercepts
from ..._base._types import Array
from ..._base._warnings import AccuracyWarning, warn
from ..._effects._fixed_effects import FixedEffects
from ..._effects._intercepts import intercepts_for, restore_intercepts, store_intercepts
from ..._effects._leverage import Leverage
from ..._effects._terms import Term, Terms
from ..._groups._groups import Groups
from ..._groups._shortcuts import take_labels
from ..._results._storage import Fields
from .._dependences import Dependences
from ._design import Coded, Coding, fill
from ._evaluation import Evaluator
from ._levels import Combinations, Levels
from ._sample import Sample
from ._syntax import Effect, Variable
from ._table import Column

# A stored fit may spend so much on how its levels meet, or a byte for each row if that is more.
_BYTES_FOR_LEVERAGE = 2**18


class FittedEffects(NamedTuple):
    terms: tuple[Effect, ...]
    levels: tuple[Combinations, ...]
    slope_names: tuple[tuple[str, ...], ...]
    of_outcome: Intercepts
    of_columns: Intercepts  # The effects' fit to each of the columns.
    leverage: Leverage | None  # None if it was too large to store.

    def by_label(self) -> dict[str, Any]:
        found, fitted = {}, self.of_outcome
        for at, effect in enumerate(self.terms):
            is_kept, index = fitted.weights[at] > 0, self.levels[at].as_index()
            columns = {effect.name: fitted.values[at]}
            for j, name in enumerate(self.slope_names[at]):
                is_known = fitted.local.bases[at].scales[:, j] > 0
                columns[f"{effect.name}[{name}]"] = np.where(
                    is_known, fitted.slopes[at][:, j], np.nan
                )
            found |= {
                name: pd.Series(of[is_kept], index[is_kept], name=name)
                for name, of in columns.items()
            }
        return found

    def describe(self) -> str:
        return ", ".join(
            f"{effect.name}{f'[{names}]' * bool(names)} ({np.count_nonzero(weights)})"
            for effect, names, weights in zip(
                self.terms, map(", ".join, self.slope_names), self.of_outcome.weights, strict=True
            )
        )


class NewRows(NamedTuple):
    """Those that have a prediction."""

    sample: Sample
    linear: Array  # Without an offset.
    variances: Array | None


@dataclass
class Predictor:
    terms: tuple[Coded, ...]
    states: dict[str, Any]
    coef: Array  # Of the terms' columns, as the solver saw them.
    covariance: Array  # With 0 for one that is held.
    dispersion: float  # The variance of the noise in a row of weight 1.
    effects: FittedEffects | None
    dependences: Dependences | None

    def predict(self, evaluate: Evaluator, others: list[Column], wants_variances: bool) -> NewRows:
        """A row with a missing value, here or in the `others`, has no prediction."""
        codings = [coding for term in self.terms for coding in term]
        fitted = self.effects
        for variable in (coding.variable for coding in codings):
            evaluate(variable)
        for effect in fitted.terms if fitted else ():
            for variable in (*effect.keys, *effect.slopes):
                evaluate(variable)
        sample = Sample(evaluate.table.n_rows, may_be_empty=True)
        sample.drop_missing(evaluate.missing(others))
        codes = self._drop_unseen(evaluate, sample, codings)

        def read(coding: Coding) -> list[Array]:
            if coding.levels is not None:
                return [sample.take(codes[coding.variable])]
            return sample.numbers_of(evaluate(coding.variable))

        z = np.empty((sample.size, len(self.coef)))
        fill(z, self.terms, read)
        linear, centred, new = z @ self.coef, z, None
        if fitted is not None and sample.size > 0:
            factors = [
                Groups.from_codes(sample.take(codes[of]), levels.count)
                for of, levels in zip(fitted.terms, fitted.levels, strict=True)
            ]
            new = FixedEffects(factors, slopes=read_slopes(fitted.terms, evaluate, sample))
            linear += intercepts_for(fitted.of_outcome, new, "quiet")
            if len(self.coef) and (wants_variances or self.dependences):
                centred = z - intercepts_for(fitted.of_columns, new, "quiet")
            _warn_of(
                np.isnan(linear), sample, "needs a sum of effects that the fitted rows leave open"
            )
        if self.dependences is not None:
            is_open = self.dependences.flag_broken(z, centred)
            _warn_of(
                is_open, sample, "differs from the fitted rows in a column that is not identified"
            )
            linear[is_open] = np.nan
        variances = self._variances(centred, new) if wants_variances else None
        return NewRows(sample, linear, variances)

    def _drop_unseen(
        self, evaluate: Evaluator, sample: Sample, codings: list[Coding]
    ) -> dict[Variable | Effect, Array]:
        """Returns each row's level, for all the rows of the table."""
        wanted: dict[Any, tuple[Combinations, list[Column], Array | None]] = {
            of.variable: (Combinations((of.levels,), None), [evaluate(of.variable).column], None)
            for of in codings
            if of.levels is not None
        }
        if (fitted := self.effects) is not None:
            for effect, levels, weights in zip(
                fitted.terms, fitted.levels, fitted.of_outcome.weights, strict=True
            ):
                wanted[effect] = (levels, [evaluate(key).column for key in effect.keys], weights)
        codes = {}
        for term, (levels, columns, weights) in wanted.items():
            rows = sample.positions(np.arange(sample.size))
            found = levels.find(columns, rows)
            is_unseen = found < 0 if weights is None else (found < 0) | (weights[found] == 0)
            if is_unseen.any():
                first = rows[np.argmax(is_unseen, keepdims=True)]
                labels = [take_labels(column.as_pandas(), first).tolist()[0] for column in columns]
                shown = ", ".join(map(repr, labels))
                _warn_of(
                    is_unseen,
                    sample,
                    f"has {term.name} = {shown}, which no row that the fit kept had",
                )
                sample.drop(term.name, np.flatnonzero(is_unseen))
            codes[term] = np.zeros(evaluate.table.n_rows, np.intp)
            codes[term][rows] = found
        return codes

    def _variances(self, centred: Array, new: FixedEffects | None) -> Array:
        """The coefficients are uncorrelated with the effects' own fit to the outcome."""
        variances: Array = np.einsum("ij,ij->i", centred @ self.covariance, centred).clip(0)
        if self.effects is None or new is None:
            return variances
        if self.effects.leverage is None:
            raise ValueError(
                "an interval needs to know which levels met in the fitted rows, and that was too "
                "much like the data to be stored with this fit; fit it again, or omit interval"
            )
        terms, local = [Term(factor) for factor in new.factors], self.effects.of_outcome.local
        for factor, basis, given in (
            zip(new.factors, local.bases, new._slopes, strict=True) if local else ()
        ):
            if given is not None:
                terms += [Term(factor, of) for of in basis.columns(factor.codes, given.values)]
        leverage = self.effects.leverage.at(Terms(terms, new.n_rows))
        return variances + self.dispersion * leverage

    def store(self, n_rows: int) -> Fields:
        """In plain types, so that a pickle names nothing of formulaic's, and nothing private."""
        terms = [
            [
                (tuple(of.variable), of.suffixes, of.levels and tuple(of.levels), *of[3:])
                for of in term
            ]
            for term in self.terms
        ]
        fields = vars(self) | {
            "terms": terms,
            "dependences": self.dependences and tuple(self.dependences),
        }
        if (fitted := self.effects) is not None:
            most = max(_BYTES_FOR_LEVERAGE, n_rows)
            fields["effects"] = (
                [[list(map(tuple, variables)) for variables in effect] for effect in fitted.terms],
                [(list(map(tuple, of.keys)), of.codes) for of in fitted.levels],
                fitted.slope_names,
                store_intercepts(fitted.of_outcome),
                store_intercepts(fitted.of_columns),
                fitted.leverage and fitted.leverage.store(most),
            )
        return fields

    @classmethod
    def restore(cls, fields: Fields) -> Self:
        terms = tuple(
            tuple(
                Coding(Variable(*variable), suffixes, levels and Levels(*levels), *rest)
                for variable, suffixes, levels, *rest in term
            )
            for term in fields["terms"]
        )
        effects, dependences = None, fields["dependences"] and Dependences(*fields["dependences"])
        if fields["effects"] is not None:
            named, levels, slope_names, of_outcome, of_columns, leverage = fields["effects"]
            effects = FittedEffects(
                tuple(
                    Effect(*(tuple(Variable(*of) for of in part) for part in effect))
                    for effect in named
                ),
                tuple(
                    Combinations(tuple(Levels(*key) for key in keys), codes)
                    for keys, codes in levels
                ),
                slope_names,
                restore_intercepts(*of_outcome),
                restore_intercepts(*of_columns),
                leverage and Leverage.restore(*leverage),
            )
        return cls(**fields | {"terms": terms, "effects": effects, "dependences": dependences})


def read_slopes(effects: tuple[Effect, ...], evaluate: Evaluator, sample: Sample) -> dict[Any, Any]:
    """For `FixedEffects`."""
    return {
        at: np.column_stack(
            [part for of in effect.slopes for part in sample.numbers_of(evaluate(of))]
        )
        for at, effect in enumerate(effects)
        if effect.slopes
    }


def _warn_of(flags: Array, sample: Sample, cause: str) -> None:
    if flags.any():
        row = sample.positions(np.argmax(flags, keepdims=True))[0]
        warn(
            f"row {row} {cause}, so its prediction is NaN ({np.count_nonzero(flags)} such in all)",
            AccuracyWarning,
        )
