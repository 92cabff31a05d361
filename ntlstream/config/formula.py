"""Arithmetic on tags, as `calculated` and `running` take it. It is parsed, and never executed.

A name that is not a plain word, with dots at most, goes in quotes. A comparison gives 1 or 0.
Where a tag has no reading, or the result is no number, there is no result.
"""

import ast
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import reduce
from typing import Annotated, Any, Self

import numpy as np
from pydantic import PlainSerializer, PlainValidator

from ntlstream.records import Floats

LONGEST = 400  # characters; this also bounds the nesting

_Term = Callable[[Mapping[str, Floats]], Any]
_OPERATORS: dict[type, np.ufunc] = {
    **{ast.Add: np.add, ast.Sub: np.subtract, ast.Mult: np.multiply, ast.Div: np.divide},
    **{ast.Pow: np.power, ast.Mod: np.mod, ast.USub: np.negative, ast.UAdd: np.positive},
    **{ast.Lt: np.less, ast.LtE: np.less_equal, ast.Gt: np.greater, ast.GtE: np.greater_equal},
    **{ast.Eq: np.equal, ast.NotEq: np.not_equal},
    **{ast.And: np.logical_and, ast.Or: np.logical_or, ast.Not: np.logical_not},
}
_OF_ONE: dict[str, np.ufunc] = {"abs": np.abs, "sqrt": np.sqrt}
_OF_MANY: dict[str, np.ufunc] = {"min": np.minimum, "max": np.maximum}
_ALLOWED = (
    "use tags, numbers, + - * / ** %, comparisons, and, or, not, abs, sqrt, min and max; "
    'put a name with spaces or signs in quotes, as in "FT-201" * 2'
)


@dataclass(frozen=True)
class Formula:
    text: str
    tags: tuple[str, ...]  # that it reads, in the order written
    _term: _Term = field(compare=False, repr=False)

    @classmethod
    def parse(cls, value: object) -> Self:
        if isinstance(value, cls):
            return value
        if len(text := " ".join(str(value).splitlines()).strip()) > LONGEST:
            raise ValueError(f"at most {LONGEST} characters; split it into calculated tags")
        tags: list[str] = []
        try:
            term = _term(ast.parse(text, mode="eval").body, text, tags)
        except (SyntaxError, KeyError, OverflowError, RecursionError, MemoryError):
            raise ValueError(_ALLOWED) from None
        if not tags:
            raise ValueError("names no tag")
        return cls(text, tuple(dict.fromkeys(tags)), term)

    def __call__(self, columns: Mapping[str, Floats]) -> Floats:
        with np.errstate(all="ignore"):
            result = self._term(columns)
        unread = np.isnan([columns[tag] for tag in self.tags]).any(0)
        return np.where(unread | np.isinf(result), np.nan, result)

    def __reduce__(self) -> tuple[Callable[[str], "Formula"], tuple[str]]:
        return self.parse, (self.text,)


def _term(node: ast.expr, text: str, tags: list[str]) -> _Term:
    """Also adds the tags that it reads."""
    match node:
        case ast.Constant(value=int() | float() as written):
            number = np.float64(written)
            return lambda columns: number
        case ast.Constant(value=str() as name):
            tags.append(name)
            return lambda columns: columns[name]
        case ast.Name() | ast.Attribute():
            name = ast.get_source_segment(text, node) or ""
            if not all(map(str.isidentifier, name.split("."))):
                raise ValueError(_ALLOWED)
            return _term(ast.Constant(name), text, tags)
    operator, operands = _operation(node)
    terms = [_term(each, text, tags) for each in operands]
    if operator.nin == 1:
        return lambda columns: 1.0 * operator(terms[0](columns))
    return lambda columns: 1.0 * reduce(operator, [each(columns) for each in terms])


def _operation(node: ast.expr) -> tuple[np.ufunc, list[ast.expr]]:
    match node:
        case ast.UnaryOp():
            return _OPERATORS[type(node.op)], [node.operand]
        case ast.BinOp():
            return _OPERATORS[type(node.op)], [node.left, node.right]
        case ast.BoolOp():
            return _OPERATORS[type(node.op)], node.values
        case ast.Compare(ops=[only], comparators=[right]):
            return _OPERATORS[type(only)], [node.left, right]
        case ast.Compare(
            ops=[first, second],
            comparators=[ast.Name() | ast.Attribute() | ast.Constant() as middle, right],
        ):
            return np.logical_and, [
                ast.Compare(node.left, [first], [middle]),
                ast.Compare(middle, [second], [right]),
            ]
        case ast.Call(func=ast.Name(id=name), args=[_, *more], keywords=[]):
            return (_OF_MANY if more else _OF_ONE)[name], node.args
    raise ValueError(_ALLOWED)


Written = Annotated[Formula, PlainValidator(Formula.parse), PlainSerializer(lambda each: each.text)]
