"""Linear equations in a fit's own names, such as ``log(a) + 2 * `b c` = 1``.

Names hold brackets, spaces and operators, so at each place the longest name that matches is taken
before anything else. Nothing is evaluated as code. An expression is held as a vector: a weight for
each coefficient, and then a constant.
"""

import re
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from .._base._types import Array
from .._inputs._names import suggest

_NUMBER = re.compile(r"(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?(?![\w.])")
_QUOTED = re.compile(r"`([^`]*)`")
_NAME_GOES_ON = r"(?![\w.(\[:])"
_DEEPEST = 50  # Of brackets and signs.


def position_of(name: str, labels: Sequence[str]) -> int:
    found = [at for at, label in enumerate(labels) if label == name]
    found = found or [at for at, label in enumerate(labels) if _pieces(label) == _pieces(name)]
    if len(found) > 1:
        raise ValueError(f"{len(found)} coefficients are named {name!r}; pass a matrix instead")
    if not found:
        raise ValueError(f"the fit has no coefficient {name!r}; {suggest(name, labels)}")
    return found[0]


def read_equations(text: str, labels: Sequence[str]) -> list[Array]:
    """Rows [R r]. Commas part equations, ``a = b = c`` is two, and ``a`` alone is ``a = 0``."""
    parser = _Parser(text, labels)
    if text in labels:
        return [parser.coefficient(text)]
    with np.errstate(all="ignore"):
        rows = parser.equations()
    if not np.isfinite(rows).all():
        raise ValueError(f"the hypothesis {text!r} holds a number that is not finite")
    return [np.append(row[:-1], -row[-1]) for row in rows]


def _pieces(name: str) -> list[str]:
    """Spaces count only between words, since a formula's reader may add or remove the others."""
    return re.findall(r"\w+(?:\s+\w+)*|\S", name)


class _Parser:
    def __init__(self, text: str, labels: Sequence[str]) -> None:
        self._text, self._rest, self._labels = text, text.strip(), labels

    def coefficient(self, name: str) -> Array:
        return self._vector(position_of(name, self._labels), 1)

    def equations(self) -> list[Array]:
        rows: list[Array] = []
        while not rows or self._takes(","):
            sides = [self._sum(0)]
            while self._takes("==") or self._takes("="):
                sides.append(self._sum(0))
            rows += [left - right for left, right in pairwise(sides)] or sides
        if self._rest:
            raise self._expected("+, -, *, / or =")
        return rows

    def _sum(self, depth: int) -> Array:
        total = self._product(depth)
        while sign := self._takes_one_of("+-"):
            total = total + self._product(depth) * (1 if sign == "+" else -1)
        return total

    def _product(self, depth: int) -> Array:
        left = self._operand(depth)
        while operator := self._takes_one_of("*/"):
            right = self._operand(depth)
            if not right[:-1].any():
                left = left * right[-1] if operator == "*" else left / right[-1]
            elif operator == "*" and not left[:-1].any():
                left = left[-1] * right
            else:
                raise ValueError(f"the hypothesis {self._text!r} is not linear in the coefficients")
        return left

    def _operand(self, depth: int) -> Array:
        if depth > _DEEPEST:
            raise self._expected("fewer brackets")
        name, number = self._longest_name(), _NUMBER.match(self._rest)
        if number and len(number[0]) >= len(name):
            if number[0] == name:
                raise ValueError(
                    f"{name} in the hypothesis {self._text!r} may be a number or a name; write "
                    f"`{name}` for the coefficient, or the number in another form, such as {name}e0"
                )
            self._takes(number[0])
            return self._vector(-1, float(number[0]))
        if name and self._takes(name):
            return self.coefficient(name)
        if (quoted := _QUOTED.match(self._rest)) and self._takes(quoted[0]):
            return self.coefficient(quoted[1])
        if sign := self._takes_one_of("+-"):
            return self._operand(depth + 1) * (1 if sign == "+" else -1)
        if self._takes("("):
            inner = self._sum(depth + 1)
            if not self._takes(")"):
                raise self._expected("a closing bracket")
            return inner
        if unknown := self._up_to_an_operator():
            position_of(unknown, self._labels)
        raise self._expected("a name or a number")

    def _longest_name(self) -> str:
        """As the text spells it, or nothing."""
        spelt = (_pieces(label) for label in self._labels if label.lstrip()[:1] == self._rest[:1])
        patterns = (r"\s*".join(map(re.escape, pieces)) + _NAME_GOES_ON for pieces in spelt)
        matches = filter(None, (re.match(pattern, self._rest) for pattern in patterns))
        return max((match[0] for match in matches), key=len, default="")

    def _up_to_an_operator(self) -> str:
        depth = 0
        for at, character in enumerate(self._rest):
            depth += (character in "([") - (character in ")]")
            if depth < 0 or (depth == 0 and character in "+-*/=,<>"):
                return self._rest[:at].strip()
        return self._rest

    def _vector(self, at: int, value: float) -> Array:
        vector = np.zeros(len(self._labels) + 1)
        vector[at] = value
        return vector

    def _takes(self, text: str) -> bool:
        if is_next := self._rest.startswith(text):
            self._rest = self._rest[len(text) :].lstrip()
        return is_next

    def _takes_one_of(self, characters: str) -> str:
        return next(filter(self._takes, characters), "")

    def _expected(self, what: str) -> ValueError:
        place = f"at {self._rest!r}" if self._rest else "at its end"
        return ValueError(f"cannot read the hypothesis {self._text!r}: expected {what} {place}")
