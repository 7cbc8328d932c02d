"""The values of a formula's variables, on all the rows of a table."""

import ast
import copy
import functools
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from formulaic.materializers.types import FactorValues
from formulaic.utils.cast import as_columns
from formulaic.utils.stateful_transforms import stateful_eval

from ..._base._types import EPSILON, Array
from ..._inputs._names import suggest
from ._functions import ADVICE, FUNCTIONS, Categories
from ._syntax import Variable, disguise, one_parser_at_a_time, reveal
from ._table import Column, Table


class Values(NamedTuple):
    name: str
    parts: dict[str, Column]  # By what each adds to the name. A spline has several.
    sources: tuple[Column, ...]
    categories: Categories | None = None  # Without its labels, if the formula asked for levels.

    @classmethod
    def of(cls, column: Column) -> "Values":
        return cls(str(column.name), {"": column}, (column,))

    @property
    def column(self) -> Column:
        if len(self.parts) != 1:
            raise ValueError(f"{self.name} must be one column here, but has {len(self.parts)}")
        return next(iter(self.parts.values()))

    @property
    def is_categorical(self) -> bool:
        is_asked = self.categories is not None
        return is_asked or (len(self.parts) == 1 and self.column.numbers is None)

    @property
    def epsilon(self) -> float:
        return max((source.epsilon for source in self.sources), default=EPSILON)

    def numbers(self) -> list[Array]:
        found = [part.numbers for part in self.parts.values() if part.numbers is not None]
        if self.categories is not None or len(found) < len(self.parts):
            raise TypeError(
                f"{self.name} must hold numbers here, but holds labels; convert it, or compare "
                "it, as in I(k == 'yes')"
            )
        return found


class Evaluator:
    """`states` holds what transforms such as splines learn from a fit's rows, by variable."""

    def __init__(self, table: Table, states: dict[str, Any] | None = None) -> None:
        self.table, self.states = table, copy.deepcopy(states) if states else {}
        self.known: dict[Variable, Values] = {}

    def __call__(self, variable: Variable) -> Values:
        if variable not in self.known:
            if variable.code is None:
                self.known[variable] = Values.of(self.table.column(variable.name))
            else:
                self.known[variable] = self._evaluate(variable.name, variable.code)
        return self.known[variable]

    def missing(self, others: list[Column]) -> dict[str, Array]:
        """Flags the rows where a column is missing, and then those where only a result is."""
        sources = [column for values in self.known.values() for column in values.sources] + others
        found = {str(of.name): of.is_missing for of in sources if of.is_missing is not None}
        for values in self.known.values():
            own = [part.is_missing for part in values.parts.values() if part.is_missing is not None]
            given = [of.is_missing for of in values.sources if of.is_missing is not None]
            if own and (flags := np.any(own, axis=0) & ~np.any(given, axis=0)).any():
                found[values.name] = flags
        return found

    @one_parser_at_a_time()
    def _evaluate(self, name: str, code: str) -> Values:
        state = self.states.setdefault(code, {"transforms": {}, "summaries": {}})
        if "columns" not in state:
            state["columns"] = _find_columns(code, self.table)
        sources = tuple(map(self.table.column, state["columns"]))
        scope = {disguise(str(column.name)): column.as_pandas() for column in sources}
        scope |= FUNCTIONS | {"_number": _as_number}
        scope["_as_fitted"] = functools.partial(_as_fitted, state["summaries"])
        faults: list[str] = []
        try:
            with np.errstate(all="ignore", invalid="call", call=lambda *_: faults.append(name)):
                prepared = _prepare(code, state["columns"])
                result = stateful_eval(prepared, scope, None, state["transforms"], None)
            values = _read_result(name, result, sources, self.table.n_rows)
        except Exception as error:
            raise ValueError(f"{name} cannot be evaluated: {error}") from error
        if faults:
            _refuse_undefined(values)
        return values


def _as_number(value: Any) -> Any:
    """As in R, a sum of booleans counts them, and a product of integers cannot wrap round."""
    is_whole = getattr(getattr(value, "dtype", None), "kind", "") in ("b", "i", "u")
    return value.astype(float) if is_whole else value


def _as_fitted(summaries: dict[str, Any], call: str, value: Any) -> Any:
    """In a prediction, the likes of ``x.mean()`` must be those of the fit's rows."""
    is_summary = isinstance(value, np.generic | int | float | pd.Timestamp)
    return summaries.setdefault(call, value) if is_summary else value


@functools.lru_cache(1024)
def _names_in(code: str) -> tuple[tuple[str, bool], ...]:
    """Each with whether it is called, so that a column may share the name of a function."""
    nodes = list(ast.walk(ast.parse(code, mode="eval")))
    called = [node.func for node in nodes if isinstance(node, ast.Call)]
    names = [node for node in nodes if isinstance(node, ast.Name)]
    own = {node.arg for node in nodes if isinstance(node, ast.arg)}
    own |= {node.id for node in names if isinstance(node.ctx, ast.Store)}
    return tuple((reveal(node.id), node in called) for node in names if node.id not in own)


def _find_columns(code: str, table: Table) -> tuple[str, ...]:
    columns = []
    for name, is_called in _names_in(code):
        if is_called and name not in FUNCTIONS:
            advice = ADVICE.get(name) or suggest(name, list(FUNCTIONS))
            raise ValueError(f"the formula calls {name}, which it does not know; {advice}")
        if not is_called and (name in table or name not in FUNCTIONS):
            columns.append(name)
    return tuple(dict.fromkeys(columns))


class _Rewriter(ast.NodeTransformer):
    def __init__(self, columns: tuple[str, ...]) -> None:
        self._columns = columns

    def visit_Name(self, node: ast.Name) -> ast.AST:
        name = reveal(node.id)
        return ast.Name(disguise(name)) if name in self._columns else node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        function, text = node.func, ast.Constant(ast.unparse(node))
        self.generic_visit(node)
        if isinstance(function, ast.Name):
            node.func = function
            return node
        return ast.Call(ast.Name("_as_fitted"), [text, node], [])

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.op, ast.Add | ast.Sub | ast.Mult | ast.Pow):
            node.left, node.right = self._counted(node.left), self._counted(node.right)
        return node

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.op, ast.USub):
            node.operand = self._counted(node.operand)
        return node

    @staticmethod
    def _counted(node: ast.expr) -> ast.expr:
        return ast.Call(ast.Name("_number"), [node], [])


@functools.lru_cache(1024)
def _prepare(code: str, columns: tuple[str, ...]) -> str:
    return ast.unparse(_Rewriter(columns).visit(ast.parse(code, mode="eval")))


def _read_result(name: str, result: Any, sources: tuple[Column, ...], n_rows: int) -> Values:
    categories = None
    if isinstance(result, Categories):
        result, categories = result.labels, result._replace(labels=None)
    parts = as_columns(result)
    if isinstance(parts, dict):
        parts = {f"[{key}]": part for key, part in parts.items() if not str(key).startswith("__")}
    else:
        parts = {"": parts}
    columns = {}
    for suffix, part in parts.items():
        part = part.__wrapped__ if isinstance(part, FactorValues) else part
        if np.shape(part) != (n_rows,):
            raise ValueError(f"it must have a value for each row, but has shape {np.shape(part)}")
        if isinstance(part, pd.Series) and not part.index.equals(pd.RangeIndex(n_rows)):
            raise ValueError("it changes the order of the rows")
        columns[suffix] = Column(name, pd.Series(part, copy=False))
    return Values(name, columns, sources, categories)


def _refuse_undefined(values: Values) -> None:
    """To drop such rows, as if their values were missing, would select on them."""
    given = [of.is_missing for of in values.sources if of.is_missing is not None]
    for part in values.parts.values():
        if part.is_missing is not None and (flags := part.is_missing & ~np.any(given, 0)).any():
            raise ValueError(
                f"{values.name} is not a number in row {np.argmax(flags)} "
                f"({np.count_nonzero(flags)} such in all); leave such rows out, or change the term"
            )
