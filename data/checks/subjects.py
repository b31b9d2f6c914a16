"""When two questions can have one subject. Embeddings barely see a changed number, name or sign."""

import hashlib
import operator
import re
from dataclasses import dataclass
from itertools import pairwise

from ...core.hashing import digest
from ...core.records import Text
from .markdown import question_text
from .notation import plain

_LONGEST_QUESTION = 1000

_TOKEN = re.compile(
    r"""(?<!\w)'[^'\n]{0,80}'(?!\w) | "[^"\n]{0,80}" | \d+(?:\.\d+)?
    | \w+(?:'t\b|[+\#]+(?!\w))? | [^\w\s,.?:;']""",
    re.VERBOSE,
)
_SYNONYMS = {
    "+": "plus sum add added",
    "-": "minus difference subtract subtracted",
    "*": "times product multiply multiplied",
    "/": "divide divided quotient",
    "not": "not no never without except isn't aren't doesn't don't wasn't didn't can't cannot",
    "most": "most largest biggest greatest highest tallest longest max maximum",
    "least": "least smallest lowest shortest fewest min minimum",
    "former": "former previous old once",
}
_PIVOTS = (
    "first second third last next before after more less best worst average mean median mode square "
    "cube root even odd north south east west ascending descending time space who where why true false "
    "one two three four five six seven eight nine ten half twice"
)
_MEANINGS = {word: word for word in _PIVOTS.split()} | {
    word: meaning for meaning, words in _SYNONYMS.items() for word in words.split()
}
_OPERATORS = {"+", "-", "*", "/"}
_FUNCTION_WORD = re.compile(
    r"of|in|on|at|to|for|by|is|are|was|were|be|do|does|did|what|which|how|s|it|its|me|i|you|please|tell"
    r"|can|could|would|give|name|that|this|and|many|much|there|has|have|an?|the"
)
_OPEN = re.compile(
    r"\b(?:name|give|pick|choose|suggest|generate|tell|write|list|invent)(?: me)?"
    r" (?:an?|any|some|one|another)\b"
    r"|\b(?:a random|an example|your favou?rite)\b",
    re.IGNORECASE,
)
_OF_THE_MOMENT = re.compile(r"\b(?:today|tonight|tomorrow|yesterday|now|what time is it)\b", re.IGNORECASE)
_QUALIFYING = {"for", "in", "on", "at", "of", "with", "under", "during", "per", "when", "if"}


@dataclass(frozen=True, slots=True)
class Subject:
    text: str
    signature: str
    """Equal for questions with the same field, earlier turns, numbers, names and signs."""
    key: str


def asked_in(prompt: Text) -> tuple[str, str] | None:
    """The question, and a hash of the turns and pictures that can change what it means."""
    question = question_text(prompt)
    if not question.strip() or len(question) > _LONGEST_QUESTION:
        return None
    context = [] if isinstance(prompt, str) else [turn for turn in prompt if turn.get("content") != question]
    return question, digest(context) if context else ""


def has_one_answer(question: str) -> bool:
    """Not "Name a prime" or "What day is it today?". With numbers in it, "today" is part of a story."""
    return not _OPEN.search(question) and not (
        _OF_THE_MOMENT.search(question) and not re.search(r"\d", question)
    )


def subject_of(question: str, context: str, field: str) -> Subject:
    text = " ".join(plain(question).split())
    exact: list[str] = []
    loose: set[str] = set()
    for position, token in enumerate(_TOKEN.findall(text)):
        word = token.lower()
        if word in _MEANINGS:
            loose.add(_MEANINGS[word])
        elif not token.isalpha():
            exact.append(token)
        elif position and token != word and not _FUNCTION_WORD.fullmatch(word):
            exact.append(word)
    # With one operator, its place says nothing: "7 + 8" may be "the sum of 7 and 8".
    if len(exact) == 3 and exact[1] in _OPERATORS:
        loose.add(exact.pop(1))
    signature = _hash(field, context, *exact, "", *sorted(loose))
    return Subject(text, signature, _hash(signature, text.rstrip("?. ")))


def _hash(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode(errors="surrogatepass")).hexdigest()


def differ_in_a_detail(first: str, second: str) -> bool:
    """Small changes that embeddings overlook: one word replaced, two exchanged, or a condition added."""
    ours, theirs = _stems(first), _stems(second)
    new_to_them, new_to_us = (
        {stem for stem in stems if stem not in others and not _FUNCTION_WORD.fullmatch(stem)}
        for stems, others in ((ours, theirs), (theirs, ours))
    )
    exchanged = sorted(ours) == sorted(theirs) and sum(map(operator.ne, ours, theirs)) == 2
    qualified = any(
        before in _QUALIFYING and stem in new_to_them | new_to_us
        for before, stem in (*pairwise(ours), *pairwise(theirs))
    )
    return len(new_to_them) == len(new_to_us) == 1 or exchanged or qualified


def _stems(text: str) -> list[str]:
    words: list[str] = [
        word for word in re.findall(r"[^\W\d]+", text.lower()) if word not in ("a", "an", "the")
    ]
    return [
        word if _FUNCTION_WORD.fullmatch(word) else _MEANINGS.get(word, word.removesuffix("s")[:6])
        for word in words
    ]
