"""Reads the time complexity that an answer claims for its own code."""

import math
import re
from dataclasses import dataclass
from itertools import takewhile

from .stance import SENTENCE_END, clause_before, is_asserted

_MOST_BOUNDS = 100
_NAMED = {
    "constant": "1",
    "logarithmic": "log n",
    "linear": "n",
    "linearithmic": "n log n",
    "quadratic": "n^2",
    "cubic": "n^3",
    "exponential": "2^n",
}
_NAME = "|".join(_NAMED)
_BOUND = re.compile(
    r"(?<![A-Za-z])(?:O|\u0398|\\Theta|\\math(?:cal|rm)\{O\}|\\mathcal O) ?(?:\\left)?"
    r"\(((?:[^()\n]|\((?:[^()\n]|\([^()\n]{0,30}\)){0,40}\)){1,60})\)"
    rf"|(?i:\b({_NAME})[ -]time\b|\btime(?: complexity)?(?: is|:) ({_NAME})\b)"
)
_RESOURCE = re.compile(r"\b(?:(time|runtime|runs?|running|operations|steps)|space|memory|storage)\b", re.I)
_RESOURCE_AFTER = re.compile(
    r"[ $*`)\\]{0,6}(?:(?:in|of|for|extra|additional|auxiliary|total|worst.case) ){0,3}"
    r"(?:(time|operations|steps)|space|memory|storage|variables|overhead)\b"
    r"(?! ?(?:complexity)?:)( and time)?",
    re.IGNORECASE,
)
_BOTH = re.compile(r"\b(?:time (?:and|&) space|space (?:and|&) time|both)\b", re.IGNORECASE)
# A bound for some other approach, or one that the answer says is out of reach.
_ELSEWHERE = re.compile(
    r"\b(?:naive|na\u00efve|brute.force|unlike|compared (?:to|with)|versus|vs|than|instead of|avoids?"
    r"|avoiding|would|could|alternative|alternatively|impossible|cannot|can't|not possible|no way|beats"
    r"|can (?:\w+ )?(?:improve|reduce|optimi[sz]e|lower)\w*|possible to|using .{1,30} makes)\b|\bfrom\W*$",
    re.IGNORECASE,
)
_ELSEWHERE_AFTER = re.compile(
    r"[ $*`)\\]{0,6}(?:time )?(?:(?:is|would be) (?:not|impossible|wrong)|isn't|brute|naive|would|could"
    r"|(?:solution|approach|version|algorithm) (?:exists|would|could|is (?:not )?possible))",
    re.IGNORECASE,
)
# A bound on part of the work, or on lucky inputs, can raise the ceiling but is no claim on the whole.
_PARTIAL = re.compile(
    r"\b(?:each|every|per|best|lookups?|insertions?|append|pop|push|membership|access|inner|depth|step \d)\b"
    r"|^\W*(?!running)\w+ing\b.* takes\b",
    re.IGNORECASE,
)
# Bounds below n are mostly said of one operation, so their clause has to speak of the whole.
_WHOLE = re.compile(
    r"^\W*$|\b(?:it|this|that|algorithm|function|solution|approach|code|implementation|method|version"
    r"|complexity|runtime|time|runs?|overall|total|case|binary search)\b",
    re.IGNORECASE,
)
_FACTOR = re.compile(r"(log|sqrt)?(?:\^(\d))?(?:n|\((n(?:[+*]n)*)\))(?:\^(\d(?:\.\d+)?))?|\d+|[*()]")


@dataclass(frozen=True, order=True)
class Claim:
    """n^power (log n)^logs. With several variables, each is taken to be n."""

    power: float
    logs: int
    several_sizes: bool
    text: str

    def at(self, size: int) -> float:
        return size**self.power * math.log2(size + 1) ** self.logs


def time_claim(text: str) -> Claim | None:
    """The loosest bound that the answer asserts. None if there is none, or if one cannot be read."""
    claims: list[Claim] = []
    on_the_whole = False
    for count, bound in enumerate(_BOUND.finditer(text)):
        if count == _MOST_BOUNDS:
            return None
        start, end = bound.span()
        clause = clause_before(text, start)
        # In "from O(n^2) to O(n)", the second is the answer's own.
        own_words = re.split(r"\)\W{0,3} (?=to\b)", clause)[-1]
        if (
            not is_asserted(text, start - len(clause) + len(clause.rstrip("$\\(`*")), end)
            or _ELSEWHERE.search(own_words)
            or _ELSEWHERE_AFTER.match(text, end)
            or (bound[1] and not _is_about_time(text, start, end))
        ):
            continue
        growth = _growth(bound[1] or _NAMED[(bound[2] or bound[3]).lower()])
        if growth is None:
            return None
        variables = set(re.findall(r"[a-z]", re.sub(r"\\[a-z]+|log|sqrt", "", (bound[1] or "").lower())))
        claims.append(Claim(*growth, len(variables) > 1, bound[0]))
        after = re.split(r"[,.;\n]|\b(?:because|since|as|where)\b", text[end : end + 30])[0]
        on_the_whole |= not _PARTIAL.search(f"{clause} {after}") and bool(growth[0] or _WHOLE.search(clause))
    return max(claims) if on_the_whole else None


def _is_about_time(text: str, start: int, end: int) -> bool:
    if after := _RESOURCE_AFTER.match(text, end):
        return bool(after[1] or after[2])
    before = text[max(0, start - 300) : start]
    if label := _RESOURCE.search(_column_heading(before)):
        return bool(label[1])
    if _BOTH.search(SENTENCE_END.split(before)[-1]):
        return True
    # The nearest label, which may be a heading on an earlier line.
    labels = list(_RESOURCE.finditer(before))
    return not labels or bool(labels[-1][1])


def _column_heading(before: str) -> str:
    """The heading above the end of `before`, if that is in a table."""
    rows = list(takewhile(lambda line: line.lstrip().startswith("|"), reversed(before.split("\n"))))
    headings = rows[-1].split("|") if len(rows) > 1 else []
    return "".join(headings[rows[0].count("|") :][:1]) if headings else ""


def _growth(formula: str) -> tuple[float, int] | None:
    formula = (
        formula.replace("\u00b2", "^2").replace("\u00b3", "^3").replace("**", "^").replace("\u221a", "sqrt ")
    )
    formula = re.sub(r"\\(?:cdot|times)|[\u00b7\u00d7]| x ", "*", formula)
    formula = re.sub(r"\\right|\\[,;!]|[\\|]|_\{?\d+\}?", "", formula).replace("{", "(").replace("}", ")")
    formula = re.sub(r"\^\((\d(?:\.\d+)?)\)", r"^\1", formula.lower())
    formula = re.sub(r"log2|\bl[gn]\b", "log", formula)
    formula = re.sub(r"len\(\w+\)", "n", formula)
    if re.search(r"(?<![a-z])(?![a-z]{0,2}(?:log|sqrt))[a-z]{3,}", formula):
        return None
    formula = re.sub(r"log|sqrt|[a-z]", lambda name: name[0] if len(name[0]) > 1 else "n", formula).replace(
        " ", ""
    )
    # log log n grows too slowly to be measured, so it is granted a whole logarithm.
    formula = re.sub(r"log\(?log(?:n|\(n\))\)?", "logn", formula)
    terms = [_term(term) for term in re.split(r"\+(?![^(]*\))", formula)]
    return None if None in terms else max(term for term in terms if term)


def _term(term: str) -> tuple[float, int] | None:
    power, logs, position = 0.0, 0, 0
    while position < len(term):
        if not (factor := _FACTOR.match(term, position)):
            return None
        position = factor.end()
        if "n" in factor[0]:
            exponent = float(factor[4] or 1) * max(part.count("n") for part in (factor[3] or "n").split("+"))
            if factor[1] == "log":
                logs += int(factor[2] or 1)
            else:
                power += exponent / 2 if factor[1] else exponent
    return power, logs
