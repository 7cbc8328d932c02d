"""The columns that a formula's terms stand for."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from formulaic.transforms.contrasts import Contrasts, CustomContrasts, TreatmentContrasts

from ..._base._types import EPSILON, Array
from ..._groups._groups import Groups
from ..._inputs._label_matching import kind_of, positions_in
from ..._inputs._labels import as_label_array, has_order
from ..._linalg._row_sums import row_blocks
from ._evaluation import Evaluator, Values
from ._functions import Categories
from ._levels import Levels
from ._sample import Sample
from ._syntax import Term, Variable

INTERCEPT = "Intercept"

# More come only from an identifier that was meant as an effect, and would fill the memory.
_MOST_LEVELS = 5000


class Coding(NamedTuple):
    """What one variable brings to a term."""

    variable: Variable
    suffixes: tuple[str, ...]  # One for each of its columns.
    levels: Levels | None = None  # None for numbers.
    matrix: Array | None = None  # A row for each level.
    direction: int = 0  # As in `Categories`. The columns are then the steps between levels.

    def store(self) -> tuple[Any, ...]:
        return tuple(self.variable), self.suffixes, self.levels and tuple(self.levels), *self[3:]

    @classmethod
    def restore(cls, variable: Any, suffixes: Any, levels: Any, *rest: Any) -> Self:
        return cls(Variable(*variable), suffixes, levels and Levels(*levels), *rest)


Coded = tuple[Coding, ...]  # A term. The intercept is the product of nothing.


def term_name(term: Coded) -> str:
    return ":".join(coding.variable.name for coding in term) or INTERCEPT


def column_names(term: Coded) -> list[str]:
    """As in R, the first variable's columns change fastest."""
    names = [[coding.variable.name + suffix for suffix in coding.suffixes] for coding in term]
    return [":".join(parts[::-1]) or INTERCEPT for parts in itertools.product(*names[::-1])]


class Coder:
    """Codes terms one after another, so that each leaves out what the earlier ones span."""

    def __init__(self, evaluate: Evaluator, sample: Sample, spans_constant: bool) -> None:
        self._evaluate, self._sample = evaluate, sample
        self._spanned: set[frozenset[Variable]] = {frozenset()} if spans_constant else set()

    @property
    def spans_constant(self) -> bool:
        return frozenset() in self._spanned

    def copy(self) -> "Coder":
        """For other terms that are to follow the same earlier ones."""
        other = Coder(self._evaluate, self._sample, False)
        other._spanned = set(self._spanned)
        return other

    def code(self, term: Term) -> Coded:
        whole = frozenset(term)
        coded = tuple(self._code(of, whole - {of} in self._spanned) for of in term)
        if len(term) > 1 and any(coding.direction for coding in coded):
            raise ValueError(f"{term_name(coded)}: a monotone variable cannot be in a product")
        categories = {of: self._evaluate(of).categories for of in term}
        if not any(
            given and given.always_contrasts and whole - {of} not in self._spanned
            for of, given in categories.items()
        ):
            # The dummies of all a variable's levels add up to 1.
            summed = [coding.variable for coding in coded if coding.levels is not None]
            for count in range(len(summed) + 1):
                self._spanned.update(map(whole.difference, itertools.combinations(summed, count)))
        return coded

    def _code(self, variable: Variable, as_contrasts: bool) -> Coding:
        values = self._evaluate(variable)
        if not values.is_categorical:
            return Coding(variable, tuple(values.parts))
        groups = self._sample.groups([values.column])
        levels, given = Levels.of(variable.name, groups), values.categories or Categories(None)
        _check_levels(values, groups)
        order = _order_of(levels, given, values)
        labels = levels.as_index()[order].tolist()
        if given.direction:
            suffixes = tuple(f"[T.{label}]" for label in labels[1:])
            matrix = np.tri(len(labels), len(labels) - 1, -1)
        else:
            suffixes, matrix = _contrasts(given, labels, as_contrasts, variable.name)
        return Coding(variable, suffixes, levels, matrix[np.argsort(order)], given.direction)

    def read(self, coding: Coding) -> list[Array]:
        """For `fill`."""
        values = self._evaluate(coding.variable)
        if coding.levels is not None:
            return [self._sample.groups([values.column]).codes]
        return self._sample.numbers_of(values)

    def epsilons(self, term: Coded) -> list[float]:
        own = [self._evaluate(of.variable).epsilon for of in term if of.levels is None]
        return [max(own, default=EPSILON)] * len(column_names(term))


def _check_levels(values: Values, groups: Groups) -> None:
    name = values.name
    if values.categories is None and kind_of(groups.labels[0]) in ("times", "durations"):
        raise TypeError(
            f"{name} holds {kind_of(groups.labels[0])}; write C({name}) for a coefficient per "
            "value, or convert it to numbers"
        )
    if groups.n_groups > _MOST_LEVELS:
        raise ValueError(
            f"{name} has {groups.n_groups} levels, too many for a column each; make it an effect, "
            "after a |, or convert it to numbers"
        )


def _order_of(levels: Levels, given: Categories, values: Values) -> Array:
    """The positions of the levels, from first to last."""
    if given.levels is None:
        if given.direction and not has_order(values.column.native, levels.labels):
            raise ValueError(
                f"{levels.name} needs levels that have an order; make the column numbers or an "
                "ordered categorical, or list them, as in increasing(q, levels=['low', 'high'])"
            )
        return np.arange(len(levels.labels))
    places = positions_in(as_label_array(list(given.levels)), levels.labels)
    if (places < 0).any():
        label = levels.as_index()[places < 0].tolist()[0]
        raise ValueError(f"{levels.name} does not list the level {label!r}, which the data has")
    return np.argsort(places)


def _contrasts(
    given: Categories, labels: list[Any], is_reduced: bool, name: str
) -> tuple[tuple[str, ...], Array]:
    contrasts = TreatmentContrasts() if given.contrasts is None else given.contrasts
    is_reduced = is_reduced or given.always_contrasts
    try:
        contrasts = contrasts() if isinstance(contrasts, type) else contrasts
        contrasts = contrasts if isinstance(contrasts, Contrasts) else CustomContrasts(contrasts)
        matrix = np.asarray(contrasts.get_coding_matrix(labels, is_reduced), float)
        fields = contrasts.get_coding_column_names(labels, is_reduced)
    except (ValueError, TypeError) as error:
        raise ValueError(f"{name} cannot be coded: {error}") from None
    form = contrasts.get_factor_format(labels, is_reduced)
    return tuple(form.format(name="", field=field) for field in fields), matrix


@np.errstate(all="ignore")
def fill(
    out: Array,
    terms: Sequence[Coded],
    read: Callable[[Coding], list[Array]],
    last: Array | None = None,
) -> None:
    """Writes the terms' columns, and any `last`. `read` gives a variable's numbers or codes."""
    inputs = [[read(coding) for coding in term] for term in terms]
    for rows in row_blocks(out):  # Each pass down a column would fetch the whole matrix.
        block, start = out[rows], 0
        for term, arrays in zip(terms, inputs, strict=True):
            product = np.ones((1, 1))
            for at, (coding, own) in enumerate(zip(term, arrays, strict=True)):
                factor = _columns_of(coding, own, rows)
                if at > 0:
                    product = np.multiply(factor[:, :, None], product[:, None, :], dtype=float)
                product = (
                    product.reshape(len(block), math.prod(product.shape[1:])) if at > 0 else factor
                )
            block[:, start : start + product.shape[1]] = product
            start += product.shape[1]
        if last is not None:
            block[:, -1] = last[rows]


def _columns_of(coding: Coding, arrays: list[Array], rows: slice) -> Array:
    if coding.matrix is not None:
        return coding.matrix.take(arrays[0][rows], axis=0)
    if len(arrays) == 1:
        return arrays[0][rows, None]
    return np.column_stack([array[rows] for array in arrays])
