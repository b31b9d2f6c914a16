"""Compares an answer's final value with the right one."""

import re
from dataclasses import dataclass

from ...core.records import Verdict
from .final_answer import TAIL, FinalAnswer, is_concluded, is_remark, read_final_answer, with_emphasis
from .notation import (
    SCALES,
    decimal_places,
    is_conversion,
    is_rounding,
    measure_at,
    plain,
    show_number,
)
from .phrases import phrase_agrees
from .stance import is_denied
from .symbolic import Algebra, boxed_in, final_expressions, looks_symbolic
from .values import Value, same_value, sole_value, values_in
from .verdicts import contradiction, excerpt, passed, unknown

_WITH_UNIT = re.compile(r"(-?[\d.,/]{1,40}) ([A-Za-z][A-Za-z/^\d ]{0,30})")
_INEXACT = re.compile(r"\b(?:remainder|rounded|decimal places?)\b")
_AFTER_CALCULATION = re.compile(r"[-+*/] ?[\d.,]+\)? ?= ?$")
_NO_REFERENCE = re.compile(
    r"n/?a|<na>|na[nt]|null|tbd|todo|#(?:n/a|div/0!|(?:ref|value|num)!|name\?)", re.IGNORECASE
)
_CODE_RESULT = re.compile(r"(?:==|returns|->|evaluates to) ?$")
_CODE = re.compile(r"""[\w'"\]]\.\w+\(|\w\(['"\[]|['"]\[|['"] ?[+*]""")


@dataclass(frozen=True, slots=True)
class Comparison:
    agrees: bool | None
    """None if it cannot be told."""
    given: str = ""
    hedged: bool = False
    unit: str = ""


@dataclass(frozen=True, slots=True)
class Reading:
    """An answer and its question, as the comparisons need them."""

    written: str
    text: str
    """`written`, made plain."""
    question: str


def bare_reference(reference: str) -> str:
    """The final answer alone, where the reference is a whole solution or is wrapped in LaTeX."""
    reference = reference.rpartition("####")[2].strip()
    if "\\boxed" in reference and (boxes := boxed_in(reference[-TAIL:])):
        return boxes[-1]
    return (
        reference[1:-1].strip("$")
        if len(reference) > 2 and reference[0] == reference[-1] == "$"
        else reference
    )


def check_reference(reading: Reading, reference: str, algebra: Algebra) -> Verdict:
    comparison = compare(reading, reference, algebra)
    given, right = excerpt(comparison.given), excerpt(reference)
    if comparison.agrees:
        return passed("reference", f"The final answer, {given}, agrees with the reference.")
    if _NO_REFERENCE.fullmatch(reference):
        return unknown("reference", f"The reference is {right}, which looks like a missing value.")
    if comparison.agrees is False:
        return contradiction(
            "reference", 1.0, f"The final answer is {given}, but the right answer is {right}."
        )
    if comparison.hedged:
        return unknown("hedged", f"The answer does not settle on one value: {given}.")
    if given:
        return unknown("reference", f"It cannot be told whether {given} means {right}.")
    return unknown("no_answer", "No final answer could be read.")


def compare(reading: Reading, reference: str, algebra: Algebra) -> Comparison:
    expected = sole_value(reference) or sole_value(
        plain(reference).strip().removeprefix("+").removesuffix(".")
    )
    if expected and expected.family != "string":
        comparison = _compare_values(reading, expected)
        if comparison.given or not (expected.family in ("number", "container") and "\\" in reading.written):
            return comparison
        return _compare_symbols(reading, reference, algebra)
    if expected:
        return _compare_text(reading, expected.value, exact=True)
    if (measure := _WITH_UNIT.fullmatch(reference)) and (amount := sole_value(measure[1])):
        # In another unit, another number may be right.
        same_unit = re.search(rf"(?<![A-Za-z]){re.escape(measure[2])}(?![A-Za-z])", reading.text)
        return _compare_values(reading, amount) if same_unit else Comparison(None)
    in_code = bool(_CODE.search(reading.question[-TAIL:]))
    if looks_symbolic(reference) and not in_code:
        return _compare_symbols(reading, reference, algebra)
    return _compare_text(reading, reference if in_code else plain(reference), exact=in_code)


def _compare_values(reading: Reading, expected: Value) -> Comparison:
    text = reading.text
    final = read_final_answer(text, expected.family, reading.question)
    # A box that holds more than a plain value outranks any plain value in the working.
    if final is None or (not final.marked and "\\boxed" in text):
        return Comparison(None) if "\\boxed" in text else _without_final_answer(text, expected)
    final = with_emphasis(final, reading.written, text)
    given = _spelling(text, final)
    matches = [same_value(value, expected) for value in final.values]
    if not any(matches) and not final.marked and _also_states(reading, final, expected):
        return Comparison(None, given)
    if not any(matches) and expected.family == "number" and _in_other_terms(reading, final, expected):
        return Comparison(None, given)
    if len(matches) > 1:
        return Comparison(None if any(matches) else False, given, hedged=True)
    if matches[0] and final.loose_end:
        return Comparison(None, f"{given}, or a value before it", hedged=True)
    if not matches[0] and expected.family == "number" and _approximates(final.values[0], given, expected):
        return Comparison(None, given)
    return Comparison(matches[0], given, unit=measure_at(text, final.values[0].end))


def _in_other_terms(reading: Reading, final: FinalAnswer, expected: Value) -> bool:
    """The answer may be right, though its last number is another."""
    text, value = reading.text, final.values[0]
    # One quantity in parts: "12 500", "2 hours 30 minutes".
    if len(final.values) == 2:
        gap = text[value.end : final.values[1].start]
        if gap in (" ", ",") or (measure_at(gap, 0) and gap.split()[1:] in ([], ["and"])):
            return True
    # "3 with a remainder of 2" for 17/5.
    if expected.value.denominator != 1 and _INEXACT.search(text, value.end):
        return is_rounding(value.value, expected.value, decimal_places(text[value.start : value.end]))
    # "3 hours" for 180, where the question did not ask for hours.
    unit = measure_at(text, value.end).removesuffix("s")
    return bool(unit) and is_conversion(value.value, expected.value) and unit not in reading.question.lower()


def _also_states(reading: Reading, final: FinalAnswer, expected: Value) -> bool:
    """The right value is there too, so an inferred final value is too doubtful to fail the answer.

    Only a calculation's result that a conclusion then overtakes is surely a mere step.
    """
    text, last = reading.text, final.values[-1]
    values = list(values_in(text, max(0, len(text) - TAIL)))
    return any(
        value.start > last.start
        or not _AFTER_CALCULATION.search(text, max(0, value.start - 30), value.start)
        or not (same_value(values[-1], last) and is_concluded(text, values[-1], reading.question))
        for value in values
        if same_value(value, expected) and not (is_denied(text, value.start) or is_remark(text, value))
    )


def _spelling(text: str, final: FinalAnswer) -> str:
    return " or ".join(text[value.start : value.end] for value in final.values)


def _approximates(value: Value, spelling: str, expected: Value) -> bool:
    """0.33 for 1/3, or 3.14159 for 3.14: whether that will do depends on the question."""
    # "4 million" may answer a question that asks how many millions.
    if any(spelling.endswith(word) and value.value == expected.value * size for word, size in SCALES.items()):
        return True
    places = [decimal_places(each) for each in (spelling, show_number(expected.value))]
    coarser = min((count for count in places if count), default=0) if "/" in spelling else min(places)
    precise = coarser >= (1 if abs(expected.value) >= 10 else 2)
    return precise and places[0] != places[1] and is_rounding(value.value, expected.value, coarser)


def _without_final_answer(text: str, expected: Value) -> Comparison:
    """Still wrong if it denies the right value, or gives a program a result of another type."""
    values = list(values_in(text, max(0, len(text) - TAIL)))
    if values and expected.family != "constant":
        last = values[-1]
        spelling = text[last.start : last.end]
        if same_value(last, expected) and text.endswith(("not ", "n't ", "!= "), 0, last.start):
            return Comparison(False, f'"not {spelling}"')
        is_result = _CODE_RESULT.search(text, max(0, last.start - 16), last.start) and not is_denied(
            text, last.start
        )
        # A reference of 15 may be the string '15', printed without its quotes.
        if is_result and last.family != expected.family and str(last.value) != str(expected.value):
            return Comparison(False, spelling)
    return Comparison(None)


def _compare_text(reading: Reading, expected: str, exact: bool) -> Comparison:
    if exact and read_final_answer(reading.text, "string", reading.question):
        return _compare_values(reading, Value("string", expected, 0, 0))
    return Comparison(*phrase_agrees(reading.text, expected, exact, reading.question))


def _compare_symbols(reading: Reading, reference: str, algebra: Algebra) -> Comparison:
    expressions = final_expressions(reading.written)
    if len(expressions) != 1:
        return Comparison(None, " or ".join(expressions[:8]), hedged=bool(expressions))
    given = expressions[0]
    compact = given.replace(" ", "")
    if compact == reference.replace(" ", ""):
        return Comparison(True, given)
    # "Expand (x + 1)^2" is not answered by (x + 1)^2, equal though they are.
    if len(compact) > 3 and compact in reading.question.replace(" ", ""):
        return Comparison(None, given)
    agrees = algebra.equal(reference, given)
    if agrees is False and "\\boxed" not in reading.written:
        # The right expression also stands elsewhere, so the last one may be a remark on it.
        right, whole, last = (plain(each).replace(" ", "") for each in (reference, reading.written, given))
        if whole.count(right) > last.count(right):
            return Comparison(None, given)
    return Comparison(agrees, given)
