"""Whether a writer asserts something, or only denies, quotes, supposes or asks it."""

import re

_REACH = 100
SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n")
_CLAUSE_START = re.compile(r"[.!?;:]\s|\n|,\s(?=[A-Za-z])|(?<=[a-z]),\s|\s(?:but|so|then|yet|however)\s")
_DENIED = re.compile(
    r"(?:\bnot|n't|\bcannot|\bnever|!=|\bthan|\binstead of|\bnor|\bneither|\bunlike|\bat (?:least|most))"
    r"(?: (?:equal(?: to)?|be|return|give|evaluate to|exactly|an?|the))? ?$",
    re.IGNORECASE,
)
_REPORTED = re.compile(
    r"(?<!as )\b(?:you|they|he|she|who|someone|people|some|friend|teacher|user|question|prompt)"
    r"(?: \w+)? (?:said|says?|claim(?:s|ed)?|wrote|suggest(?:s|ed)?|think|thinks|thought|states?|stated)\b"
    r"|\b(?:claim|statement|idea|belief|assertion|mistake|error|misconception) (?:is )?(?:that|of)\b"
    r"|\b(?:if|whether|suppose|assume|assuming|unless|doubt)\b|\byour (?:answer|result|claim)\b"
    r"|(?:\bnot|n't) (?:true|correct|right|the case|think|believe|agree|sure)\b(?! ?-)"
    r"|(?:not|n't|\bunable to) (?:have enough|know|tell|determine|solve|answer)\b"
    r"|\b(?:false|wrong|incorrect) (?:that|to say)\b",
    re.IGNORECASE,
)
_JUDGED = re.compile(
    r"""["')]{0,2},? (?:which )?(?:is|was|would be|returns|gives|evaluates to|->|==)(n't| not)? """
    r"(?:(correct|right|true)|(?:an? |the )?(?:wrong|incorrect|false|mistake|error|the answer))\b",
    re.IGNORECASE,
)
_REJECTED = re.compile(
    r" ?[\u2717\u2718\u274c]|[ ,(-]{1,3}(?:which is |that is )?(?:an? )?(?:contradiction|impossible|absurd)\b"
    r"| \((?:false|wrong|no)\)",
    re.IGNORECASE,
)
_ASKED = re.compile(r"[^.!?\n]{0,40}\?")
_HEDGE = re.compile(
    r"\b(?:maybe|perhaps|possibly|either|alternatively"
    r"|(?:could|might|may|can) (?:also )?(?:be|equal|return))\b"
    r"|^\W*or\b",
    re.IGNORECASE,
)
_CORRECTION = re.compile(
    r"\b(?:wait[,.!]|actually\b|oops\b|correction:|i (?:mean|meant)\b|(?:my|i made an?) (?:mistake|error)\b"
    r"|(?:that|this)(?:'s| is| was) (?:wrong|incorrect|false|not (?:right|correct|true))\b)",
    re.IGNORECASE,
)


def clause_before(text: str, position: int) -> str:
    return _CLAUSE_START.split(text[max(0, position - _REACH) : position])[-1]


def is_denied(text: str, start: int) -> bool:
    return _DENIED.search(text, max(0, start - 24), start) is not None


def is_asserted(text: str, start: int, end: int) -> bool:
    if is_denied(text, start) or _ASKED.match(text, end) or _REJECTED.match(text, end):
        return False
    if judged := _JUDGED.match(text, end):
        if judged[0].lower().endswith("the answer"):
            return not judged[1]
        return bool(judged[1]) != bool(judged[2])
    return not _REPORTED.search(clause_before(text, start))


def is_hedged(text: str, start: int) -> bool:
    return _HEDGE.search(SENTENCE_END.split(text[max(0, start - _REACH) : start])[-1]) is not None


def last_correction(text: str) -> int:
    """Where the writer last took back what came before, or 0."""
    return max((match.start() for match in _CORRECTION.finditer(text)), default=0)
