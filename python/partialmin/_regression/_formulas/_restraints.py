"""Bounds and penalties by name, and the steps that stand for monotone coefficients."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ..._base._scalars import as_number
from ..._base._types import Array
from ..._inputs._options import Options, read_options
from ..._results._equations import position_of
from ._design import Coded, column_names, term_name


class Parameters:
    """What the solver sees: the coefficients, but each monotone one less the one before it."""

    def __init__(self, terms: Sequence[Coded]) -> None:
        self._terms = terms
        self.names: list[str] = []
        self._spans: list[slice] = []
        for term in terms:
            own = column_names(term)
            self._spans.append(slice(len(self.names), len(self.names) + len(own)))
            self.names += own
        self.directions = np.zeros(len(self.names), int)
        self.to_coef = np.eye(len(self.names))
        for term, span in zip(terms, self._spans, strict=True):
            if term and term[0].direction:
                self.directions[span] = term[0].direction
                self.to_coef[span, span] = np.tri(span.stop - span.start)

    def add_up_steps(self, solved: Array) -> Array:
        """`to_coef` times that, in an order of summing that keeps ties exact."""
        coef = solved.copy()
        for span in self._spans:
            if self.directions[span].any():
                coef[span] = np.cumsum(solved[span])
        return coef

    def _by_name(self, given: Any, argument: str, example: str) -> Iterator[tuple[slice, str, Any]]:
        """A term's name stands for all its columns."""
        if not hasattr(given, "items"):
            raise TypeError(f"{argument} must be a dict such as {example}, got {given!r}")
        spans = {name: slice(at, at + 1) for at, name in enumerate(self.names)}
        spans |= zip(map(term_name, self._terms), self._spans, strict=True)
        for key, value in given.items():
            try:
                at = position_of(str(key), list(spans))
            except ValueError as error:
                raise ValueError(f"{argument}: {error}") from None
            yield list(spans.values())[at], f"{argument}[{key!r}]", value

    def options(self, bounds: Mapping[str, Any] | None, l2: Any) -> Options:
        size, is_step = len(self.names), self.directions != 0
        lower, upper = np.full(size, -math.inf), np.full(size, math.inf)
        for span, name, pair in self._by_name(
            {} if bounds is None else bounds, "bounds", "{'x': (0, None)}"
        ):
            low, high = _read_interval(pair, name)
            lower[span], upper[span] = np.maximum(lower[span], low), np.minimum(upper[span], high)
        self._check_order(lower, upper)
        rows = np.flatnonzero(is_step & ((lower > -math.inf) | (upper < math.inf)))
        constraints = (self.to_coef[rows], lower[rows], upper[rows]) if len(rows) else None
        lower[is_step] = np.where(self.directions[is_step] > 0, 0, -math.inf)
        upper[is_step] = np.where(self.directions[is_step] < 0, 0, math.inf)
        strengths = self._read_strengths(l2)
        return read_options(
            size, tuple(self.names), lower=lower, upper=upper, constraints=constraints, l2=strengths
        )

    def _check_order(self, lower: Array, upper: Array) -> None:
        for term, span in zip(self._terms, self._spans, strict=True):
            if term and (direction := term[0].direction):
                low, high = (lower, upper) if direction > 0 else (-upper, -lower)
                if (np.maximum.accumulate(low[span]).clip(0) > high[span]).any():
                    raise ValueError(f"bounds leaves no room for the order of {term_name(term)}")

    def _read_strengths(self, l2: Any) -> Array:
        """One number spares the intercept."""
        strengths = np.zeros(len(self.names))
        if np.ndim(l2) == 0 and not hasattr(l2, "items"):
            strengths[int(() in self._terms) :] = as_number(l2, "l2", least=0)
            return strengths
        for span, name, value in self._by_name(l2, "l2", "{'x': 1.0}, or one number"):
            strengths[span] = as_number(value, name, least=0)
        return strengths


def _read_interval(pair: Any, name: str) -> tuple[float, float]:
    try:
        low, high = pair
        low, high = (
            float(-math.inf if low is None else low),
            float(math.inf if high is None else high),
        )
    except (TypeError, ValueError):
        raise TypeError(
            f"{name} must be a pair (lower, upper) of numbers or None, got {pair!r}"
        ) from None
    if not (low <= high and low < math.inf and high > -math.inf):
        raise ValueError(f"{name} must be (lower, upper) with some number between them, got {pair}")
    return low, high
