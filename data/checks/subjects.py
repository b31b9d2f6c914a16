"""When two questions can have one subject. Embeddings barely see a changed number, name or sign."""

import hashlib
import re
from dataclasses import dataclass

from ...core.hashing import digest
from ...core.records import Text
from .markdown import question_text
from .notation import plain

LONGEST_SUBJECT = 1000

_TOKEN = re.compile(
    r"""(?<!\w)'[^'\n]{0,80}'(?!\w)|"[^"\n]{0,80}"|\d+(?:\.\d+)?|\w+(?:n't|[+#]+(?!\w))?|[^\w\s,.?:;']"""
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
    "first second third last next before after more less best worst average mean median mode square cube root "
    "even odd north south east west ascending descending time space who where why true false "
    "one two three four five six seven eight nine ten half twice"
)
_MEANINGS = {word: word for word in _PIVOTS.split()}
_MEANINGS |= {word: meaning for meaning, words in _SYNONYMS.items() for word in words.split()}
_OPERATORS = {"+", "-", "*", "/"}
_FUNCTION_WORDS = set(
    "a an the of in on at to for by is are was were be do does did what which how s it its me i you please tell "
    "can could would give name that this and many much there has have".split()
)


@dataclass(frozen=True, slots=True)
class Subject:
    text: str
    signature: str
    """Equal for questions with the same field, earlier turns, numbers, names and signs."""
    key: str


def subject_of(prompt: Text, field: str) -> Subject | None:
    question = question_text(prompt)
    if not question.strip() or len(question) > LONGEST_SUBJECT:
        return None
    text = " ".join(plain(question).split())
    exact: list[str] = []
    loose: set[str] = set()
    for position, token in enumerate(_TOKEN.findall(text)):
        word = token.lower()
        if word in _MEANINGS:
            loose.add(_MEANINGS[word])
        elif not token.isalpha():
            exact.append(token)
        elif position and token != word and word not in _FUNCTION_WORDS:
            exact.append(word)
    # With one operator, its place says nothing: "7 + 8" may be "the sum of 7 and 8".
    if len(exact) == 3 and exact[1] in _OPERATORS:
        loose.add(exact.pop(1))
    # Earlier turns, pictures and tool results can all change what the last words mean.
    context = [] if isinstance(prompt, str) else [turn for turn in prompt if turn.get("content") != question]
    signature = _hash(field, digest(context) if context else "", *exact, "", *sorted(loose))
    return Subject(text, signature, _hash(signature, text.rstrip("?. ")))


def _hash(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode(errors="surrogatepass")).hexdigest()


def swaps_a_word(first: str, second: str) -> bool:
    """Whether each has a word that the other lacks, as with `boiling point` and `melting point`."""
    stems = [
        {
            _MEANINGS.get(word, word[:6].rstrip("s"))
            for word in re.findall(r"[^\W\d]+", text.lower())
            if word not in _FUNCTION_WORDS
        }
        for text in (first, second)
    ]
    return len(stems[0] - stems[1]) == len(stems[1] - stems[0]) == 1
