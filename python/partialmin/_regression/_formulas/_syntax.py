"""A formula's text, cut at its bars. formulaic reads the terms, and this module the effects."""

import functools
import keyword
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from formulaic import Formula as TermList
from formulaic.errors import FormulaicError
from formulaic.parser.algos.tokenize import tokenize
from formulaic.utils.code import format_expr

from ..._base._locks import fork_safe_lock

_EXAMPLE = "'y ~ x + log(z) | firm + year | price ~ tax'"

# A name in backticks, or text in quotes.
_QUOTED = re.compile(r"""`[^`]*`|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'""")
_DISGUISED = re.compile(r"\b_quoted_([0-9a-f]*)_\b")


class Variable(NamedTuple):
    name: str  # As the user wrote it.
    code: str | None = None  # In Python. None if the name is that of a column.


Term = tuple[Variable, ...]  # Their product.


class Effect(NamedTuple):
    keys: tuple[Variable, ...]  # There is a level for each combination of their labels.
    slopes: tuple[Variable, ...]

    @property
    def name(self) -> str:
        return "^".join(key.name for key in self.keys)


class Formula(NamedTuple):
    outcome: Variable
    terms: tuple[Term, ...]
    has_intercept: bool  # As a column. Effects take its place.
    effects: tuple[Effect, ...]
    instrumented: tuple[Term, ...]
    instruments: tuple[Term, ...]

    def variables(self) -> list[Variable]:
        in_effects = [part for effect in self.effects for part in effect]
        parts = [(self.outcome,), *self.terms, *in_effects, *self.instrumented, *self.instruments]
        return [variable for part in parts for variable in part]


_parsing = fork_safe_lock()


@contextmanager
def one_parser_at_a_time() -> Iterator[None]:
    """Some releases of Python 3.11 raise SystemError if two threads are in `ast.parse`."""
    with _parsing:
        yield


def disguise(name: str) -> str:
    """An identifier that stands for a name, so that no character of that is ever read as code."""
    return f"_quoted_{name.encode(errors='surrogatepass').hex()}_"


def reveal(identifier: str) -> str:
    found = _DISGUISED.fullmatch(identifier)
    return bytes.fromhex(found[1]).decode(errors="surrogatepass") if found else identifier


@functools.lru_cache(256)
@one_parser_at_a_time()
def parse(text: str) -> Formula:
    try:
        return _parse(_QUOTED.sub(_without_backticks, text))
    except (FormulaicError, SyntaxError) as error:
        cause = error.msg if isinstance(error, SyntaxError) else str(error).partition("\n")[0]
        raise ValueError(f"the formula {text!r} is malformed: {_as_written(cause)}") from None


def _without_backticks(quoted: re.Match[str]) -> str:
    if not quoted[0].startswith("`"):
        return quoted[0]
    name = quoted[0][1:-1]
    is_plain = name.isascii() and name.isidentifier() and not keyword.iskeyword(name)
    return name if is_plain and reveal(name) == name else disguise(name)


def _as_written(text: str) -> str:
    return _DISGUISED.sub(lambda found: f"`{reveal(found[0])}`", text.strip())


def _outside_quotes(text: str) -> Iterator[tuple[int, str]]:
    return enumerate(_QUOTED.sub(lambda quoted: " " * len(quoted[0]), text))


def _split(text: str, separators: str) -> list[str]:
    """At the separators that lie outside all brackets and quotes."""
    cuts, depth = [-1], 0
    for at, character in _outside_quotes(text):
        if character in "`'\"":
            raise SyntaxError(f"a {character} is never closed")
        depth += (character in "([{") - (character in ")]}")
        if depth < 0:
            raise SyntaxError(f"a {character} closes no bracket")
        if depth == 0 and character in separators:
            cuts.append(at)
    if depth > 0:
        raise SyntaxError("a bracket is never closed")
    ends = [*cuts[1:], len(text)]
    return [text[cut + 1 : end].strip() for cut, end in zip(cuts, ends, strict=True)]


def _parse(text: str) -> Formula:
    main, *rest = parts = [_split(part, "~") for part in _split(text, "|")]
    stages = rest.pop() if rest and len(rest[-1]) == 2 else None
    if len(main) != 2:
        raise SyntaxError(f"it needs one ~ after the outcome, as in {_EXAMPLE}")
    if len(rest) > 1 or any(len(part) > 1 for part in rest):
        raise SyntaxError(f"the effects and then the instruments follow one | each: {_EXAMPLE}")
    if not all(side for part in parts for side in part):
        raise SyntaxError("there is nothing on one side of a ~ or a |; 1 stands for no columns")
    effects = _read_effects(rest[0][0]) if rest else ()
    terms, has_intercept = _read_terms(main[1])
    instrumented, instruments = (_read_terms(side)[0] for side in stages or ["1", "1"])
    if stages and not instrumented:
        raise SyntaxError("no column stands before the ~ of the instruments")
    for term in instrumented:
        if set(term) in map(set, terms + instruments):
            name = ":".join(variable.name for variable in term)
            raise SyntaxError(f"{name} is instrumented, so it must stand only before the last ~")
    outcome = _read_variable(main[0], "the outcome")
    has_intercept = has_intercept and not effects
    return Formula(outcome, terms, has_intercept, effects, instrumented, instruments)


def _with_powers(text: str) -> str:
    """In R, ^ is a power. Python would take it for an exclusive or."""
    carets = {at for at, character in _outside_quotes(text) if character == "^"}
    return "".join("**" if at in carets else character for at, character in enumerate(text))


def _read_terms(text: str) -> tuple[tuple[Term, ...], bool]:
    """And whether they include an intercept."""
    if re.search(r"\{\s*\}", _QUOTED.sub("", text)) or disguise("") in text:
        raise SyntaxError("a pair of braces or backticks is empty")
    spellings: dict[str, str] = {}
    last = None
    for token in tokenize(text):
        if token.token == ".":
            raise SyntaxError("a dot for all the other columns is not supported; name them")
        if token.token in ("^", "**") and last and last.kind.value in ("name", "python"):
            raise SyntaxError(f"a power must stand within I(), as in I({last.token}^2)")
        if token.kind and token.kind.value == "python":
            code = format_expr(_with_powers(token.token.strip()))
            spellings.setdefault(code, _as_written(token.token))
        last = token if token.kind else None

    terms, has_intercept = [], False
    for term in TermList(_with_powers(text)):
        if str(term) == "1":
            has_intercept = True
            continue
        variables = []
        for factor in term.factors:
            if factor.eval_method.value == "literal":
                raise SyntaxError(f"arithmetic with {factor.expr} must stand within I()")
            is_column = factor.eval_method.value == "lookup"
            name = reveal(factor.expr) if is_column else spellings[factor.expr]
            variables.append(Variable(name, None if is_column else factor.expr))
        terms.append(tuple(variables))
    return tuple(terms), has_intercept


def _read_variable(text: str, role: str) -> Variable:
    is_one = text and len(_split(text, "+-*/:^")) == 1
    terms = _read_terms(text)[0] if is_one else ()
    if len(terms) != 1 or len(terms[0]) != 1:
        raise SyntaxError(f"{role} must be one column or call, such as I(a + b), got {text!r}")
    return terms[0][0]


def _read_effects(text: str) -> tuple[Effect, ...]:
    """A factor that is named twice, as in ``a + a[t]``, counts once."""
    effects: dict[frozenset[Variable], Effect] = {}
    for part in () if text in ("0", "1") else _split(text, "+"):
        keys, bracket, slopes = part.partition("[") if part.endswith("]") else (part, "", "")
        if slopes.startswith("["):
            raise SyntaxError("slopes without intercepts are not supported; write a[t] for a[[t]]")
        factors = [_read_variable(key, "an effect") for key in _split(keys, "^:")]
        known = effects.setdefault(frozenset(factors), Effect(tuple(factors), ()))
        more = [_read_variable(of, "a slope") for of in _split(slopes[:-1], ",+") if bracket]
        merged = tuple(dict.fromkeys([*known.slopes, *more]))
        effects[frozenset(factors)] = known._replace(slopes=merged)
    return tuple(effects.values())
