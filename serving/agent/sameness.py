"""Whether a question is one that was corrected before. Embeddings barely see a changed number or name."""

import re
from typing import NamedTuple

from ...core.hashing import digest
from ...core.records import Question
from ...data.checks.markdown import question_text
from ...data.checks.subjects import asked_in, differ_in_a_detail, subject_of

_REQUEST = re.compile(
    r"\b(?:please|calculate|compute|determine|evaluate|find|solve|(?:work|figure) out|(?:tell|give) me"
    r"|i need|do you know|the (?:value|result) of)\b|\bequal(?=\W*$)",
    re.IGNORECASE,
)
_FILLERS = {
    *("a", "an", "the", "is", "are", "s", "of", "and", "that", "it", "there", "do", "does", "has", "have"),
    *("what", "which", "how", "much", "many", "can", "could", "would", "you", "me"),
    # The signature holds these, as signs.
    *("sum", "plus", "add", "minus", "times", "product", "multiply", "multiplied", "divide", "divided", "by"),
}
_TURNS_THE_ORDER = re.compile(r"\b(?:from|into|than)\b", re.IGNORECASE)


class Topic(NamedTuple):
    text: str
    key: str
    """Equal for one question in one field, after the same earlier turns."""
    signature: str
    """Equal as well for others with the same numbers, names and signs."""


def topic_of(asked: Question) -> Topic:
    if short := asked_in(asked.prompt):
        subject = subject_of(*short, asked.field)
        # A word that only asks is neither a name ("Please Compute") nor a detail.
        bare = subject_of(_without_request(short[0]), short[1], asked.field)
        return Topic(short[0], subject.key, bare.signature)
    key = digest(asked.prompt, asked.field)
    return Topic(question_text(asked.prompt), key, key)


def is_rewording(first: str, second: str) -> bool:
    """Of two questions with one signature. "12 - 30" is not "subtract 12 from 30"."""
    if bool(_TURNS_THE_ORDER.search(first)) != bool(_TURNS_THE_ORDER.search(second)):
        return False
    first, second = _without_request(first), _without_request(second)
    # Other words may be synonyms, but "gets 24" and "gives away 24" are as near to an embedder.
    return _stems(first) == _stems(second) and not differ_in_a_detail(first, second)


def _stems(question: str) -> set[str]:
    words = re.findall(r"[^\W\d]+", question.lower())
    return {word.removesuffix("s")[:5] for word in words if word not in _FILLERS}


def _without_request(question: str) -> str:
    """The placeholder keeps a name from becoming the first word, whose capital says nothing."""
    return _REQUEST.sub("what", question)
