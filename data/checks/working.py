"""Compares an answer's final value with its own working."""

import re

from ...core.records import Verdict
from .arithmetic import spell_equals, steps_in
from .final_answer import TAIL, read_final_answer
from .notation import DECIMAL, decimal_value, is_rounding, measure_at
from .reference import Reading
from .verdicts import contradiction

_NUMBER = re.compile(DECIMAL)


def check_working(reading: Reading) -> Verdict | None:
    """Fails an answer that works out one number, and then announces another that came from nowhere."""
    if "=" not in (text := spell_equals(reading.text[-TAIL:])) or not (steps := list(steps_in(text))):
        return None
    final = read_final_answer(text, "number", reading.question)
    if final is None or not final.marked or len(final.values) != 1:
        return None
    answer, last = final.values[0], steps[-1]
    # More than a few words between them may hold a last step done in the head.
    between = text[last.end : answer.start]
    if (
        answer.start < last.end
        or len(between.split()) > 7
        or re.search(r"\d|round|half|twice|double", between)
    ):
        return None
    # The same result in another unit, or behind the number of an option.
    if measure_at(text, answer.end) not in ("", last.unit) or text.startswith(")", answer.end):
        return None
    size = abs(answer.value)
    if any(decimal_value(number) == size for number in _NUMBER.findall(text, 0, answer.start)):
        return None
    if any(is_rounding(size, abs(last.stated) * scale, 0) for scale in (1, 100)) or size * 100 == last.stated:
        return None
    given = text[answer.start : answer.end]
    evidence = f"The working ends with {last.left} = {last.right}, but the final answer is {given}."
    return contradiction("working", 0.8, evidence)
