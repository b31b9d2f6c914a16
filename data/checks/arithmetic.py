"""Finds the equations between plain numbers in an answer, and works each one out."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from itertools import pairwise

from ...core.records import Verdict
from .expression import evaluate
from .notation import (
    DECIMAL,
    SCALES,
    Number,
    decimal_places,
    decimal_value,
    is_conversion,
    is_rounding,
    measure_at,
    nearly_equal,
    plain,
    show_number,
)
from .stance import is_asserted, last_correction
from .values import sole_value
from .verdicts import contradiction, excerpt, unknown

# A full stop or a comma belongs to a run only inside a number.
_RUN = re.compile(r"(?:[\d(]|[-.](?=[\d(]))(?>(?:[\d +\-*/^%()=]|\.(?=\d)|(?<=\d),(?=\d{3}(?!\d)))*)")
_EQUALS = re.compile(r" *==? *")
_EQUALS_IN_WORDS = re.compile(r"(?<=[\d)]) (?:equals|is equal to) (?=-?\d)")
# After a slash or a dash, "is" more often follows a share or a range than a calculation.
_IS = re.compile(
    r"([+*] ?[\d.]{1,20}|\d [-/] [\d.]{1,20}) is (?=-?[\d.]{1,20}(?:[.,!]?$|[.,!] ))", re.MULTILINE
)
_OPERATOR = re.compile(r"[\d)%] ?(?:[-+*/^(]|% ?\d)")
_NUMBER = re.compile(DECIMAL)
_YEARS = re.compile(r"[12]\d{3}-[12]\d{3}")
_PERCENT_ON_TOP = re.compile(r"([-+]) ?([\d.]+%)$")
_SAID_ROUNDED = re.compile(r"(?: [a-z]{1,15})?[ ,(]{1,3}(?:rounded|roughly|approx|to the nearest)")
_FRACTION_AS_DIVISOR = re.compile(r"/ (\d+ ?/ ?\d+)")
# What shows that a run is only part of a larger expression, as in `x + 3 + 4` or `half of 4 + 6`.
_CONTINUES_LEFT = re.compile(
    r"(?:[\w\\}\]{_\u221a|'.]|\d[:,]|(?:[-+*/^%&|<>!~\\]|\\[a-z]+|\b[b-z]"
    r"|\b(?:sin|cos|tan|log|ln|sqrt|mod)|\b(?:twice|half|double|times|plus|minus|less|than|squared)"
    r"|\b(?<!total )(?<!sum )of|\b(?i:day|week|month|year|step|page|chapter)s?) *)$"
)
_CONTINUES_RIGHT = re.compile(
    r"[A-Za-z\\_{\u03c0\u221a]|:\d|!(?=\S)|\.\.\."
    r"| *(?:[b-z]\b|\\|(?:remainder|R|with a|and a half|of|times)\b)"
    r"|(?:[ /](?!(?:or|and|so|but|then|because|since|while|not)\b)[A-Za-z]{1,20}+){1,3}"
    r" ?(?:[-+*/=] ?[\d(]|\d)"
)
_UNIT = re.compile(r" ?([A-Za-z]+)")
_UNIT_SIZES: dict[str, Number] = {
    **SCALES,
    "dozen": 12,
    "cents": Fraction(1, 100),
    "percent": Fraction(1, 100),
}
_OTHER_ARITHMETIC = re.compile(
    r"\b(?:binary|octal|hex|hexadecimal|base[ -]\d|p?mod|modulo|modular|xor|bitwise"
    r"|boolean algebra|overflows?"
    r"|clock|converted|(?:integer|floor) division|concatenat\w+|riddle|joke)\b|\bGF\(",
    re.IGNORECASE,
)
_PLAIN_QUESTION = re.compile(
    r"(?:(?:what is|what's|how much is|calculate|compute|evaluate):? )?"
    r"([\d(-][\d +\-*/().]{2,200}?) ?(?:= ?)?[?.]?",
    re.IGNORECASE,
)


@dataclass(frozen=True, slots=True)
class Step:
    """`left = right`, with the value of each side."""

    left: str
    right: str
    worked: Number
    stated: Number
    unit: str
    end: int


def spell_equals(text: str) -> str:
    if "equal" in text:
        text = _EQUALS_IN_WORDS.sub(" = ", text)
    return _IS.sub(r"\1 = ", text) if " is " in text else text


def steps_in(text: str) -> Iterator[Step]:
    for run in _RUN.finditer(text):
        if "=" not in run[0]:
            continue
        body = run[0].rstrip(" (=")
        start, end = run.start(), run.start() + len(body)
        sides = _EQUALS.split(_without_enclosing_brackets(body))
        if _starts_midway(text, start):
            sides = sides[1:]
        if _CONTINUES_RIGHT.match(text, end):
            sides = sides[:-1]
        unit = _UNIT.match(text, end)
        # `15 = 7 + 8` puts the result first. In mid-sentence such a number is more often a label.
        if len(sides) == 2 and text[start - 1 : start] in "\n" and sides[0].isdigit():
            sides.reverse()
        for left, right in pairwise(sides):
            worked = evaluate(left) if _OPERATOR.search(left) else None
            if worked is not None and (stated := evaluate(right)) is not None:
                yield Step(left, right, worked, stated, unit[1].lower() if unit else "", end)


def _starts_midway(text: str, start: int) -> bool:
    before, opening = text[max(0, start - 24) : start], text[start : start + 3]
    # Also `3 apples -1 + 2`, `14, 400 / 80`, and times of day such as 0900.
    return bool(
        _CONTINUES_LEFT.search(before, max(0, len(before) - 12))
        or (opening[0] == "-" and re.search(r"\d \w+ $", before))
        or (opening.isdigit() and (opening[0] == "0" or re.search(r"\d, $", before)))
    )


def _without_enclosing_brackets(run: str) -> str:
    """Prose puts whole equations in brackets: `(3 + 4 = 7)`."""
    left, _, right = run.partition("=")
    if left.startswith("(") and left.count("(") > left.count(")"):
        left = left[1:]
    if right.endswith(")") and right.count(")") > right.count("("):
        right = right[:-1]
    return f"{left}={right}"


def _holds(step: Step) -> bool:
    if step.worked == step.stated or nearly_equal(step.stated, step.worked):
        return True
    readings = [step.worked]
    if "%" in step.left or "%" in step.right:
        readings += [step.worked * 100, Fraction(step.worked, 100)]
    if step.unit in _UNIT_SIZES:
        readings.append(Fraction(step.worked, _UNIT_SIZES[step.unit]))
    if xor := re.fullmatch(r"(\d+) ?\^ ?(\d+)", step.left):
        readings.append(int(xor[1]) ^ int(xor[2]))
    if _YEARS.fullmatch(step.left):
        readings.append(-step.worked)
    # In `3 / 1/4`, spaces show that the divisor is a fraction.
    if (regrouped := evaluate(_FRACTION_AS_DIVISOR.sub(r"/(\1)", step.left))) is not None:
        readings.append(regrouped)
    # As on a calculator, `50 + 10%` is 55.
    share = _PERCENT_ON_TOP.search(step.left)
    if share and (raised := evaluate(f"({step.left[: share.start()]})*(1{share[1]}{share[2]})")) is not None:
        readings.append(raised)
    if step.stated in readings or (measure_at(step.unit, 0) and is_conversion(step.stated, step.worked)):
        return True
    if _OPERATOR.search(step.right):
        # `3 + 4 = 7 * 2 = 14` carries a running total: only the first number answers the left side.
        first = _NUMBER.match(step.right)
        return (first is not None and decimal_value(first[0]) in readings) or _rounds_a_part(step)
    shown = step.stated * 100 if step.right.endswith("%") else step.stated
    return any(is_rounding(shown, value, decimal_places(step.right.rstrip("%)"))) for value in readings)


def _rounds_a_part(step: Step) -> bool:
    """`1000 * 1.05^10 = 1000 * 1.629` is out by no more than the last digit of its new number."""
    return any(
        is_rounding(step.stated * part / step.worked, part, decimal_places(digits))
        for digits in _NUMBER.findall(step.right)
        if decimal_places(digits) > 1 and digits not in step.left and step.worked
        if (part := Fraction(decimal_value(digits)))
    )


def _is_called_rounded(step: Step, text: str) -> bool:
    return bool(_SAID_ROUNDED.match(text, step.end)) and abs(step.stated - step.worked) * 20 <= abs(
        step.worked
    )


def check_arithmetic(text: str, question: str, reference: str | None = None) -> Verdict | None:
    """Right steps confirm nothing, since they may be the wrong steps to take."""
    text = spell_equals(text)
    if "=" not in text:
        return None
    wrong = [step for step in steps_in(text) if not (_holds(step) or _is_called_rounded(step, text))]
    if not wrong or _OTHER_ARITHMETIC.search(text) or _OTHER_ARITHMETIC.search(question):
        return None
    correction = last_correction(text)
    taken_back_before = correction if _NUMBER.search(text, correction) else 0
    doubt = None
    for step in wrong:
        start = max(0, text.rfind(step.left, 0, step.end))
        quoted = text[start - 1 : start] == '"'
        if start >= taken_back_before and not quoted and is_asserted(text, start, step.end):
            evidence = f"{excerpt(step.left)} is {show_number(step.worked)}, not {excerpt(step.right)}."
            # Amid words, a step that lands on the right answer may rest on a unit or a rule that they give.
            if (
                reference
                and (right := sole_value(reference))
                and right.value == step.stated
                and _UNIT.search(text)
            ):
                doubt = unknown("arithmetic", f"As plain numbers, {evidence}")
            else:
                return contradiction("arithmetic", 0.8, evidence)
    return doubt


def implied_reference(question: str) -> str | None:
    """The answer to a question that is nothing but a calculation."""
    if len(question) > 200 or not (asked := _PLAIN_QUESTION.fullmatch(plain(question).strip())):
        return None
    # Without spaces, 9/11 and 2020-2021 are more often names than sums.
    if not re.search(r"[\d)] ?[+*]|[\d)] [-/] ", asked[1]) or (value := evaluate(asked[1])) is None:
        return None
    return str(value)
