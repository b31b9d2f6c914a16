"""Finds the numbers and Python literals in a text, and tells each from the parts of an expression."""

import ast
import json
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Literal

from .notation import DECIMAL, SCALES, Number, decimal_value, nearly_equal

Family = Literal["number", "constant", "string", "container"]
LONGEST_LITERAL = 4000

_SMALL = [
    *("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven"),
    *("twelve", "thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen", "nineteen"),
]
_TENS = ["twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"]
_WORDS = {word: value for value, word in enumerate(_SMALL)} | {
    word: 20 + 10 * n for n, word in enumerate(_TENS)
}
_UNDER_100 = rf"(?:(?:{'|'.join(_TENS)})(?:[-\ ](?:{'|'.join(_SMALL[1:10])}))?|{'|'.join(_SMALL)})\b"
_UNDER_1000 = rf"{_UNDER_100}(?:\ hundred(?:\ (?:and\ )?{_UNDER_100})?)?"
_CONSTANTS = {"true": True, "false": False, "none": None}
_STRING = r"""'(?>(?:[^'\\\n]|\\.){0,400})'|"(?>(?:[^"\\\n]|\\.){0,400})\""""
_TOKEN = re.compile(
    # The lookahead passes quickly over the places where no value can begin.
    rf"""(?=[-.\d'"(\[{{]|\b(?i:[zotfsen]))(?:
        (?P<number>(?P<sign>(?<![\w)\]])(?<![\d)\]]\ )-)?(?<![\w.])
            (?: (?:(?P<whole>\d{{1,9}})\ )?(?P<top>\d{{1,30}})/(?P<bottom>\d{{1,30}})(?!\.?\d)
              | \((?P<fraction>-?\d{{1,30}}/\d{{1,30}})\)
              | (?P<digits>{DECIMAL})(?:(?:[eE]|\ ?\*\ ?10\^)(?P<exponent>[-+]?\d{{1,2}}))? )(?!\d)
            (?P<percent>%(?!\ ?\d)|\ percent\b)?(?:\ (?P<scale>{"|".join(SCALES)})\b)?)
        | (?P<string>(?<!\w)(?:{_STRING})(?!\w))
        | (?P<bracket>[(\[{{])
        | \b(?P<word> None | (?i: true | false
            | {_UNDER_1000}(?:\ thousand(?:,?\ (?:and\ )?{_UNDER_1000})?)? ))\b)
    """,
    re.VERBOSE,
)
_BRACKET_OR_STRING = re.compile(rf"(?<!\w)(?:{_STRING})|[()\[\]{{}}]")
_OPERATOR_BEFORE = re.compile(r"(?:[+*/^%<&|_\u221a]|(?<!-)>|[<>]=|[\d)\]] ?-|\b[a-z] ?-|\d:) ?$|\w-$")
_OPERATOR_AFTER = re.compile(
    r" ?(?:(?!/[a-z]{2})[+*/^%<>&|] ?[\w(\['\"\\=*/.-]|- ?[\d(]"
    r"|- [a-z]\b|\\|[\u03c0\u221a]|(?:hundred|thousand|million)\b)"
    r"|[(\[]|\.[A-Za-z_]+\(|[:.]\d|[a-fi-knp-zKMB]\b|(?:st|nd|rd|th)\b"
)


@dataclass(frozen=True, slots=True)
class Value:
    family: Family
    value: Any
    start: int
    end: int
    percent: bool = False


def values_in(text: str, position: int = 0) -> Iterator[Value]:
    """Values that stand by themselves: not operands, arguments or subscripts."""
    closings: dict[int, int] | None = None
    while token := _TOKEN.search(text, position):
        start, position = token.span()
        if token["bracket"]:
            closings = _closings(text) if closings is None else closings
            end = closings.get(start)
            if end is None or text.endswith("\\boxed", 0, start):
                continue
            if start and (text[start - 1].isalnum() or text[start - 1] in "_)]}'\""):
                position = end
                continue
            value = literal(text, start, end)
            position = end if value else position
        else:
            value = _scalar(token)
        if value and not _is_operand(text, value):
            yield value


def sole_value(text: str) -> Value | None:
    """The value, if it is all that `text` holds."""
    if text.isascii() and text.isdigit() and len(text) < 400:
        return Value("number", int(text), 0, len(text))
    value = next(values_in(text), None) if len(text) <= LONGEST_LITERAL else None
    return value if value and (value.start, value.end) == (0, len(text)) else None


def _closings(text: str) -> dict[int, int]:
    opened: list[int] = []
    closings: dict[int, int] = {}
    for mark in _BRACKET_OR_STRING.finditer(text):
        if mark[0] in "([{":
            opened.append(mark.start())
        elif mark[0] in ")]}" and opened:
            start = opened.pop()
            # Trying each level of a deep nest as a literal would take quadratic time.
            if len(opened) < 8:
                closings[start] = mark.end()
    return closings


def _is_operand(text: str, value: Value) -> bool:
    return bool(
        _OPERATOR_AFTER.match(text, value.end)
        or _OPERATOR_BEFORE.search(text, max(0, value.start - 5), value.start)
    )


def _scalar(token: re.Match[str]) -> Value | None:
    if token["string"]:
        return literal(token.string, *token.span())
    if word := (token["word"] or "").lower():
        if word in _CONSTANTS:
            return Value("constant", _CONSTANTS[word], *token.span())
        return Value("number", _spelled_number(word), *token.span())
    number: Number
    try:
        if token["digits"]:
            number = decimal_value(token["digits"])
        else:
            number = int(token["whole"] or 0) + Fraction(
                token["fraction"] or f"{token['top']}/{token['bottom']}"
            )
    except ZeroDivisionError:
        return None
    if token["exponent"]:
        number *= Fraction(10) ** int(token["exponent"])
    number *= SCALES.get(token["scale"], 1) * (-1 if token["sign"] else 1)
    return Value("number", number, *token.span(), percent=bool(token["percent"]))


def _spelled_number(words: str) -> int:
    total = 0
    for word in re.findall(r"[a-z]+", words):
        if word == "hundred":
            total += total % 1000 * 99
        else:
            total = total * 1000 if word == "thousand" else total + _WORDS.get(word, 0)
    return total


def literal(text: str, start: int, end: int) -> Value | None:
    if end - start > LONGEST_LITERAL:
        return None
    for read in (ast.literal_eval, json.loads):
        with (
            suppress(SyntaxError, ValueError, TypeError, RecursionError, MemoryError),
            warnings.catch_warnings(),
        ):
            warnings.simplefilter("ignore")  # Of escapes that Python does not know, as in LaTeX.
            value = read(text[start:end])
            if isinstance(value, str):
                return Value("string", value, start, end)
            return (
                Value("container", value, start, end)
                if isinstance(value, list | tuple | set | dict)
                else None
            )
    return None


def same_value(first: Value, second: Value) -> bool:
    if first.family != second.family:
        return False
    if first.family != "number":
        return first.value == second.value
    if nearly_equal(first.value, second.value):
        return True
    # Against a bare number, 25% may stand for 25 or for 0.25.
    if first.percent == second.percent:
        return False
    return first.value == 100 * second.value if first.percent else 100 * first.value == second.value
