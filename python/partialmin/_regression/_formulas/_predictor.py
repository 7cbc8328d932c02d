"""All that a fit needs for new rows, and none of its own."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from ..._base._types import Array
from ..._base._warnings import AccuracyWarning, warn
from ..._effects._fixed_effects import FixedEffects
from ..._effects._intercepts import intercepts_for
from ..._groups._groups import Groups
from ..._groups._shortcuts import take_labels
from ..._results._storage import Fields
from .._dependences import Dependences
from ._design import Coded, Coding, column_names, fill, term_name
from ._evaluation import Evaluator
from ._fitted_effects import FittedEffects, read_slopes
from ._levels import Combinations
from ._sample import Sample
from ._syntax import Effect, Variable
from ._table import Column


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

    def columns_by_term(self) -> dict[str, list[str]]:
        return {term_name(term): column_names(term) for term in self.terms}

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
                Groups.from_codes(sample.take(codes[of]), levels.size)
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
            rows = sample.kept_rows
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
        return variances + self.dispersion * self.effects.leverage_at(new)

    def store(self, n_rows: int) -> Fields:
        """In plain types, so that a pickle names nothing of formulaic's, and nothing private."""
        return vars(self) | {
            "terms": [[coding.store() for coding in term] for term in self.terms],
            "effects": self.effects and self.effects.store(n_rows),
            "dependences": self.dependences and tuple(self.dependences),
        }

    @classmethod
    def restore(cls, fields: Fields) -> Self:
        records: Fields = {
            "terms": tuple(tuple(Coding.restore(*of) for of in term) for term in fields["terms"]),
            "effects": fields["effects"] and FittedEffects.restore(fields["effects"]),
            "dependences": fields["dependences"] and Dependences(*fields["dependences"]),
        }
        return cls(**fields | records)


def _warn_of(flags: Array, sample: Sample, cause: str) -> None:
    if flags.any():
        row = sample.positions(np.argmax(flags, keepdims=True))[0]
        warn(
            f"row {row} {cause}, so its prediction is NaN ({np.count_nonzero(flags)} such in all)",
            AccuracyWarning,
        )
