"""Exact values of short arithmetic expressions. Nothing is executed, and no number grows large."""

import ast
import operator
import re
from collections.abc import Callable
from fractions import Fraction
from typing import Any

from .notation import DECIMAL, Number, decimal_value

_LONGEST = 300
_MOST_BITS = 4096
_NUMBER = re.compile(DECIMAL)
_TWO_OPERANDS = re.compile(rf"({DECIMAL}) ?([-+*]) ?({DECIMAL})")
_IMPLIED_PRODUCT = re.compile(r"(?<=[\d)])(?=\()|(?<=\))(?=\d)")
_SIMPLE: dict[str, Callable[[Any, Any], Number]] = {"+": operator.add, "-": operator.sub, "*": operator.mul}


def _bits(value: Number) -> int:
    return value.numerator.bit_length() + value.denominator.bit_length()


def _power(base: Number, exponent: Number) -> Number:
    if exponent.denominator != 1 or _bits(base) * abs(exponent) > _MOST_BITS:
        raise ValueError("not an exact number of a readable size")
    return Fraction(base) ** exponent.numerator


_OPERATIONS: dict[type[ast.operator], Callable[[Any, Any], Number]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: Fraction,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: _power,
}


def evaluate(expression: str) -> Number | None:
    """None if it is not arithmetic, is undefined or is too large. `^` is a power, and `5%` is 0.05."""
    if len(expression) > _LONGEST:
        return None
    # Most steps are this simple, and parsing would take most of their time.
    if _NUMBER.fullmatch(expression):
        return decimal_value(expression)
    if simple := _TWO_OPERANDS.fullmatch(expression):
        return _SIMPLE[simple[2]](decimal_value(simple[1]), decimal_value(simple[3]))
    source = re.sub(r"(?<=\d),(?=\d{3}(?!\d))", "", expression).replace("^", "**")
    source = re.sub(r"(?<![\d.])(\d+) (\d+/\d+)", r"(\1+\2)", source)
    source = re.sub(r"(?<![\d.])([\d.]+)%(?! ?[\d(])", r"(\1/100)", source)
    try:
        return _value(ast.parse(_IMPLIED_PRODUCT.sub("*", source).strip(), mode="eval").body)
    except (SyntaxError, ValueError, ZeroDivisionError, RecursionError, MemoryError):
        return None


def _value(node: ast.expr) -> Number:
    match node:
        case ast.Constant(value=int(whole)):
            return whole
        case ast.Constant(value=float(decimal)):
            return Fraction(repr(decimal))
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            return -_value(operand)
        case ast.BinOp(left=left, op=sign, right=right) if type(sign) in _OPERATIONS:
            value = _OPERATIONS[type(sign)](_value(left), _value(right))
            if _bits(value) <= _MOST_BITS:
                return value
        case _:
            pass
    raise ValueError("not arithmetic of a readable size")
