"""A formula on a table: the rows that it keeps, its columns and its effects."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from ..._base._types import Array
from ..._effects._block import Block
from ..._effects._fixed_effects import FixedEffects
from ..._effects._no_effects import NoEffects
from ..._effects._singletons import SINGLETONS, singleton_rows
from ..._effects._slope_variables import read_slopes as read_variables
from ..._effects._structure import Structure
from ..._groups._groups import Groups
from ..._groups._tables import Factors
from .._covariances import Scheme, read_scheme
from ._design import Coder, column_names, fill, term_name
from ._evaluation import Evaluator, Values
from ._fitted_effects import read_slopes
from ._levels import Combinations
from ._sample import Sample
from ._syntax import Formula
from ._table import Column, Table


class Roles(NamedTuple):
    """The columns that the keywords name."""

    weights: Column | None
    offset: Column | None
    unit: Column | None
    time: Column | None
    clusters: dict[Hashable, list[Column]]  # Each has a cluster for every combination of labels.

    @classmethod
    def read(cls, table: Table, clusters: Any, **names: Any) -> "Roles":
        ways = (
            clusters if isinstance(clusters, list | tuple) else [clusters] * (clusters is not None)
        )
        if clusters is not None and not ways:
            raise ValueError("clusters must name at least one column")
        keys = {}
        for way in (part for given in ways for part in _split_name(table, given, "+")):
            keys[way] = [_named(table, part, "clusters") for part in _split_name(table, way, "^")]
        own = {
            role: name if name is None else _named(table, name, role)
            for role, name in names.items()
        }
        return cls(**own, clusters=keys)

    def columns(self) -> list[Column]:
        own = [self.weights, self.offset, self.unit, self.time]
        return [*filter(None, own), *(key for keys in self.clusters.values() for key in keys)]


def _split_name(table: Table, name: Any, separator: str) -> list[Any]:
    if not isinstance(name, str) or name in table:
        return [name]
    return [part.strip().strip("`") for part in name.split(separator)]


def _named(table: Table, name: Any, role: str) -> Column:
    if not isinstance(name, str | int | tuple):
        raise TypeError(
            f"{role} must be the name of a column, got a {type(name).__name__}; add it to data"
        )
    return table.column(name, role)


class Model:
    def __init__(
        self, formula: Formula, table: Table, roles: Roles, drops_singletons: bool
    ) -> None:
        self.formula, self._roles, self.evaluate = formula, roles, Evaluator(table)
        self.suffixes = {of: tuple(self.evaluate(of).parts) for of in formula.variables()}
        self.sample = sample = Sample(table.n_rows)
        sample.drop_missing(self.evaluate.missing(roles.columns()))
        if (weights := self._numbers(roles.weights)) is not None:
            sample.refuse(weights < 0, weights, "weights", "be non-negative")
            sample.drop("with weight 0", np.flatnonzero(weights == 0))
        if drops_singletons and formula.effects:
            sample.drop(SINGLETONS, singleton_rows(self._factors(), None))

        coder = self._coder = Coder(
            self.evaluate, sample, formula.has_intercept or bool(formula.effects)
        )
        self.exogenous = ((),) * formula.has_intercept + tuple(map(coder.code, formula.terms))
        self.spans_constant, beside = coder.spans_constant, coder.copy()
        self.terms = self.exogenous + tuple(map(coder.code, formula.instrumented))
        self.instruments = tuple(map(beside.code, formula.instruments))
        for term in self.instruments:
            if term[0].direction:
                raise ValueError(f"the instrument {term_name(term)} cannot be monotone; write C()")
        (self.outcome,) = sample.numbers_of(_as_one(self.evaluate(formula.outcome)))
        self.weights, self.offset = self._numbers(roles.weights), self._numbers(roles.offset)

    def _numbers(self, column: Column | None) -> Array | None:
        return (
            None if column is None else self.sample.numbers_of(Values.of(column))[0].astype(float)
        )

    def _keys(self) -> list[list[Column]]:
        return [[self.evaluate(key).column for key in of.keys] for of in self.formula.effects]

    def _factors(self) -> list[Groups]:
        return [self.sample.groups(keys) for keys in self._keys()]

    def levels(self) -> tuple[Combinations, ...]:
        return tuple(
            Combinations.of(
                [key.name for key in effect.keys],
                [self.sample.groups([of]) for of in keys],
                self.sample.groups(keys),
            )
            for effect, keys in zip(self.formula.effects, self._keys(), strict=True)
        )

    def block(self) -> Block:
        """Its labels are the positions in `levels`."""
        if not self.formula.effects:
            return NoEffects(self.sample.size, self.weights)
        factors = Factors(tuple(of._without_labels() for of in self._factors()), None)
        slopes = read_slopes(self.formula.effects, self.evaluate, self.sample)
        variables, factors = read_variables(slopes, factors, None)
        return FixedEffects._of(Structure(factors, None, variables), self.weights)

    def scheme(self, cov: str, lags: int | None) -> Scheme:
        sample, roles = self.sample, self._roles
        scheme = read_scheme(
            cov,
            clusters={name: sample.groups(keys) for name, keys in roles.clusters.items()} or None,
            unit=roles.unit and sample.groups([roles.unit]),
            time=roles.time and sample.labels(roles.time),
            lags=lags,
            rows=sample.size,
        )
        assert scheme is not None
        return scheme

    def names(self) -> tuple[str, ...]:
        """Of the terms' columns, and then of the instruments'."""
        return tuple(name for term in self.terms + self.instruments for name in column_names(term))

    def epsilons(self) -> Array:
        return np.array(
            [of for term in self.terms + self.instruments for of in self._coder.epsilons(term)]
        )

    def matrix(self, target: Array | None = None) -> Array:
        """The columns that `names` names, and then the target if there is one."""
        out = np.empty((self.sample.size, len(self.names()) + (target is not None)))
        fill(out, self.terms + self.instruments, self._coder.read, target)
        return out

    def release_values(self) -> None:
        """Once the matrix is made, so that computed columns are not held beside it."""
        self.evaluate.known.clear()
        self.sample.forget_groups()


def _as_one(values: Values) -> Values:
    return values._replace(parts={"": values.column})
