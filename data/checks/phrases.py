"""Compares an answer with a reference that is a word or a short phrase."""

import re
import unicodedata

from .final_answer import LINK, MARKER, TAIL
from .stance import SENTENCE_END, is_asserted, is_hedged, last_correction

_MOST_WORDS = 5
_LINKING_WORDS = ("it", "s", "is", "was", "so", "thus", "therefore", "actually", "correct")
_LEAD = re.compile(rf"(?:{MARKER})|{LINK}", re.MULTILINE)
_MARKER = re.compile(MARKER, re.MULTILINE)
_PHRASE = re.compile(
    r"(?:(?! (?:because|since|which|but|not|although|as|while) |[,;:!?(\n}]|\.(?:\s|$)).){1,200}"
)
_OR_NEXT = re.compile(r"[,(]\s?(?:or\b|[A-Z]\w*(?:, | or | and |\.?$))")
_YES_OR_NO = re.compile(r"\W*(yes|no)\b(?:[,.!:;]\s*|\s*$)", re.IGNORECASE)
_OPTION = re.compile(r"\(?([A-J])(?:[).:}]|$)", re.MULTILINE)
_TURN = re.compile(r"\b(?:but|however|whereas|while)\b", re.IGNORECASE)
_AS_SUBJECT = re.compile(r"([^,;:.]{1,60}?) (?:is|was) the \w")


def words_of(phrase: str) -> list[str]:
    """Without case, accents, punctuation and articles. C, C++ and C# stay apart."""
    letters = "".join(
        each for each in unicodedata.normalize("NFKD", phrase) if not unicodedata.combining(each)
    )
    words = re.findall(r"\w+[+#]*", letters.casefold())
    return [word for word in words if word not in ("the", "a", "an")] or words


def final_phrases(text: str) -> list[str]:
    """What the answer settles on: several phrases if it hedges, and none if it cannot be told."""
    text = text[-TAIL:].strip()
    text = text[last_correction(text) :] if _LEAD.search(text, last_correction(text)) else text
    if opening := _YES_OR_NO.match(text):
        text = text[opening.end() :]
    leads = list(_MARKER.finditer(text)) or list(_LEAD.finditer(text))
    # With no "is" or "=", each sentence is taken whole.
    starts = [lead.end() for lead in leads] or [0, *(end.end() for end in SENTENCE_END.finditer(text))]
    phrases: list[str] = []
    for start in starts:
        if option := _OPTION.match(text, start):
            phrase, end = option[1], option.end(1)
        elif found := _PHRASE.match(text, start):
            phrase, end = found[0].strip(), found.end()
        else:
            continue
        if text[end : end + 1] == "(" and text[end - 1] != " ":
            continue  # A call, which has yet to be worked out.
        if not re.match(r"not\b", phrase, re.IGNORECASE) and is_asserted(text, start, end):
            phrases += phrase.split(" or ")
            if _OR_NEXT.match(text[end:].lstrip(" )")) or (is_hedged(text, start) and len(starts) == 1):
                phrases.append("something else")
    return list(dict.fromkeys(phrases))


def phrase_agrees(text: str, reference: str, exact: bool, question: str) -> tuple[bool | None, str]:
    """Whether the answer is the reference (None if that cannot be told), and what the answer is.

    `exact` is for the value of a program, where case and punctuation matter.
    """
    expected = words_of(reference)
    if expected in (["yes"], ["no"]):
        said = {word.lower() for word in re.findall(r"\b(yes|no)\b(?! \w)|\b(?=yes or)", text, re.IGNORECASE)}
        return (said == set(expected) if len(said) == 1 and "" not in said else None), " ".join(said)
    if text.strip().rstrip(".") == reference.rstrip(".") or (
        not exact and expected and words_of(text) == expected
    ):
        return True, reference
    phrases = final_phrases(text)
    if len(phrases) != 1:
        return None, ""
    phrase = phrases[0]
    if _is_afterthought(text, phrase, question):
        return None, ""
    if exact and len(phrase.split()) == 1:
        return phrase.strip("'\"") == reference, phrase
    # In "Canberra is the largest, but Sydney ...", the opening name is not the answer.
    subject = None if _TURN.search(text) else _AS_SUBJECT.match(text)
    if (
        not exact
        and expected
        and (words_of(phrase) == expected or (subject and words_of(subject[1]) == expected))
    ):
        return True, reference
    given = subject[1] if subject and not subject[1].lower().startswith(("the ", "it", "th")) else phrase
    # A description, such as "It is very large", is no rival to a name.
    if reference[:1].isupper() and given.islower() and not text.islower():
        return None, given
    return (False if _plainly_differs(given, text, expected) else None), given


def _is_afterthought(text: str, phrase: str, question: str) -> bool:
    """A later sentence on something that was not asked about. The answer may have come before it."""
    *earlier, lead = SENTENCE_END.split(text[-TAIL:].rpartition(phrase)[0])
    if len(words_of(" ".join(earlier))) < 3 or _MARKER.search(text):
        return False
    return not set(words_of(lead)) <= {*words_of(question), *_LINKING_WORDS}


def _plainly_differs(given: str, text: str, expected: list[str]) -> bool:
    """A longer phrase, a shared stem or an abbreviation may be the same thing in other words."""
    words = words_of(given)
    if not (0 < len(words) <= 3 and 0 < len(expected) <= _MOST_WORDS):
        return False
    if _OPTION.fullmatch(expected[0].upper()) and len(expected) == 1:
        # Anything but a letter may be the right option's own words.
        return bool(_OPTION.fullmatch(given))
    initials = ["".join(word[0] for word in each if word != "of") for each in (words, expected)]
    abbreviated = any(
        len(short) > 1 and full[0].startswith(short)
        for short, full in zip(initials, (expected, words), strict=True)
    )
    stems = {word[:4] for word in words_of(text)}
    return not abbreviated and not any(word[:4] in stems for word in expected)
