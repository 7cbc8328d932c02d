"""A fit's effects, by the labels of their levels."""

from collections.abc import Iterable
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from ..._base._exchange import Intercepts
from ..._base._types import Array
from ..._effects._fixed_effects import FixedEffects
from ..._effects._intercepts import restore_intercepts, store_intercepts
from ..._effects._leverage import Leverage
from ..._effects._terms import Term, Terms
from ._evaluation import Evaluator
from ._levels import Combinations, Levels
from ._sample import Sample
from ._syntax import Effect, Variable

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
            columns = {effect.name: fitted.values[at]}
            for j, name in enumerate(self.slope_names[at]):
                slopes, is_known = fitted.slopes[at][:, j], fitted.local.bases[at].scales[:, j] > 0
                columns[f"{effect.name}[{name}]"] = np.where(is_known, slopes, np.nan)
            is_kept = fitted.weights[at] > 0
            index = self.levels[at].as_index()[is_kept]
            for name, values in columns.items():
                found[name] = pd.Series(values[is_kept], index, name=name)
        return found

    def describe(self) -> str:
        parts = []
        for effect, names, weights in zip(
            self.terms, self.slope_names, self.of_outcome.weights, strict=True
        ):
            slopes = f"[{', '.join(names)}]" if names else ""
            parts.append(f"{effect.name}{slopes} ({np.count_nonzero(weights)})")
        return ", ".join(parts)

    def leverage_at(self, new: FixedEffects) -> Array:
        if self.leverage is None:
            raise ValueError(
                "an interval needs to know which levels met in the fitted rows, and that was too "
                "much like the data to be stored with this fit; fit it again, or omit interval"
            )
        terms = [Term(factor) for factor in new.factors]
        for at, given in enumerate(new._slopes):
            if given is not None:
                factor, basis = new.factors[at], self.of_outcome.local.bases[at]
                terms += [Term(factor, of) for of in basis.columns(factor.codes, given.values)]
        return self.leverage.at(Terms(terms, new.n_rows))

    def store(self, n_rows: int) -> dict[str, Any]:
        return {
            "terms": [(_plain(of.keys), _plain(of.slopes)) for of in self.terms],
            "levels": [(_plain(of.keys), of.codes) for of in self.levels],
            "slope_names": self.slope_names,
            "of_outcome": store_intercepts(self.of_outcome),
            "of_columns": store_intercepts(self.of_columns),
            "leverage": self.leverage and self.leverage.store(max(_BYTES_FOR_LEVERAGE, n_rows)),
        }

    @classmethod
    def restore(cls, fields: dict[str, Any]) -> Self:
        terms = (
            Effect(tuple(map(Variable._make, keys)), tuple(map(Variable._make, slopes)))
            for keys, slopes in fields["terms"]
        )
        levels = (Combinations(tuple(map(Levels._make, keys)), of) for keys, of in fields["levels"])
        return cls(
            tuple(terms),
            tuple(levels),
            fields["slope_names"],
            restore_intercepts(*fields["of_outcome"]),
            restore_intercepts(*fields["of_columns"]),
            fields["leverage"] and Leverage.restore(*fields["leverage"]),
        )


def _plain(records: Iterable[tuple[Any, ...]]) -> list[tuple[Any, ...]]:
    return list(map(tuple, records))


def read_slopes(effects: tuple[Effect, ...], evaluate: Evaluator, sample: Sample) -> dict[Any, Any]:
    """For `FixedEffects`."""
    return {
        at: np.column_stack(
            [part for of in effect.slopes for part in sample.numbers_of(evaluate(of))]
        )
        for at, effect in enumerate(effects)
        if effect.slopes
    }
