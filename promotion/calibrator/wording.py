"""What the calibrator reads from the words of an answer or a question. The patterns are English."""

import math
import re
from collections.abc import Hashable
from itertools import islice

from ...data.checks.arithmetic import steps_in
from ...data.checks.final_answer import TAIL, read_final_answer
from ...data.checks.notation import plain
from ...data.checks.phrases import final_phrases, words_of

_SOURCE = re.compile(
    r"https?://\S|\bdoi:|\barXiv:|\[\d{1,3}\]|\u00a7|\bet al\.|^\s{0,8}(?:assert |>>> )"
    r"|\b(?:[Ss]ection|[Aa]rticle|[Rr]ule|[Cc]hapter|[Pp]aragraph|RFC|ISO|PEP) \d",
    re.MULTILINE,
)
_ENOUGH_SUPPORT = 20
_SAME_QUESTION = 0.7
"""Share of their words that two questions have in common."""
_SHORT_ANSWER = 12
"""In words. A longer answer that ends in prose cannot be compared with another by its wording."""


def plain_tail(response: str) -> str:
    return plain(response[-TAIL:])


def verifiability(response: str, tail: str) -> float:
    """Sources, tests and worked steps that a reader could follow up. Nothing says that they hold."""
    support = sum(
        1 for found in (_SOURCE.finditer(response), steps_in(tail)) for _ in islice(found, _ENOUGH_SUPPORT)
    )
    return support / (support + 2)


def length(text: str, long: int) -> float:
    """The logarithm of its words, from 0 to 1 at `long`."""
    return min(math.log1p(len(text.split(maxsplit=long))) / math.log1p(long), 1.0)


def conclusion(tail: str, question: str) -> Hashable | None:
    """Equal for two answers that settle on the same thing, and None if that cannot be told."""
    final = read_final_answer(tail, "number", question[-TAIL:])
    if final and len(final.values) == 1:
        return final.values[0].value
    phrases = final_phrases(tail)
    words = words_of(phrases[0] if len(phrases) == 1 else tail)
    return tuple(words) if 0 < len(words) <= _SHORT_ANSWER else None


def is_same_question(one: str, other: str) -> bool:
    first, second = (set(words_of(each[-TAIL:])) for each in (one, other))
    return len(first & second) > _SAME_QUESTION * len(first | second)
