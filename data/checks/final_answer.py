"""Reads which value an answer settles on. It does not know the right one, so it cannot be drawn to it."""

import re
from dataclasses import dataclass
from enum import IntEnum

from .notation import plain
from .stance import SENTENCE_END, clause_before, is_asserted, is_hedged, last_correction
from .values import Family, Value, same_value, values_in

TAIL = 6000
"""How much of the end of an answer is read for its final value."""

MARKER = (
    r"(?:\\boxed\{|^####|^A:|\b(?:[Aa]nswer|ANSWER)(?: to [\w ]{1,30}?)?(?: is:?| would be|:| ?=))"
    r"\s{0,4}(?:(?:actually|indeed|therefore|exactly) )?"
)
LINK = (
    r"(?:(?<![!<>=])==?|->|~|:|'s|\b(?:is|are|was|be|equals?|equal to|returns?|gives?|gets?"
    r"|yields?|prints?|outputs?|makes?|produces?|evaluates to|results in|comes to))"
    r"\s{1,4}(?:(?:actually|indeed|really|just|exactly|about|approximately|therefore|also|still|either|simply"
    r"|probably|maybe|the (?:string|list|number|value|integer)) ){0,2}|(?<![!<>=])==?"
)
_MARKER = re.compile(MARKER, re.MULTILINE)
_MARKED = re.compile(rf"(?:{MARKER})(?:[a-z] ?= ?)?\Z", re.MULTILINE)
_LINKED = re.compile(rf"(?:{LINK})\Z")
_RESTATED = re.compile(r" ?(?:==?|equals|is equal to|is(?= -?\d)) ")
_ALTERNATIVE = re.compile(r",? (?:and |to )?|; |\}?[ ,]{0,2}\\boxed\{")
_OR = re.compile(r"(?: [a-z]{1,15})?[ ,;(]{1,3}or\b[^.\n]{0,80}")
_ASIDE = re.compile(r"\b(?:check|checking|verify|verifying|note|for example|for instance)\b", re.IGNORECASE)
_NEGATED_LATER = re.compile(r"[a-z ]{0,40}(?:\bnot|n't|\bnever|\bincorrect|\bwrong)\b(?! -?\d)")
_REASON = re.compile(r"\w.*\b(?:because|since)\b")
_CONCLUDING = re.compile(
    r"\W*(?:so|thus|therefore|hence|in total|altogether|finally|that means)\b", re.IGNORECASE
)
_COUNTED = re.compile(r" ?([^\s.,!]+)")
_FILLER = re.compile(r"^(?:(?:yes|no|so|and|or|but|well|also|thus|therefore|hence)\b\W*)+")
_BOLD = re.compile(r"(?<![\w)*])\*\*(\S[^*\n]{0,80})\*\*")
_HEADING = re.compile(r":$|^(?:Step|Part|Case|Option|Method) \d|^\d+\. ")
_THE_ANSWER = {"", "it", "that", "this", "the result", "result", "the output"}
_REMARK = re.compile(r"\b(?:that|this|claim|statement|which|it)(?:'s| is| was) $", re.IGNORECASE)


class Standing(IntEnum):
    MENTIONED = 0
    RESULT = 1
    """Follows `=`, `is`, `returns` or the like."""
    MARKED = 2
    """Is called the answer."""


@dataclass(frozen=True, slots=True)
class Candidate:
    value: Value
    standing: Standing
    subject: str | None
    """What it is said to be the value of; empty for the answer itself."""


@dataclass(frozen=True, slots=True)
class FinalAnswer:
    values: tuple[Value, ...]
    """More than one if the answer hedges, or leaves it unclear which it means."""
    marked: bool
    loose_end: bool = False
    """Another value was stated before it and led nowhere, so that one may be the answer."""


def read_final_answer(text: str, family: Family, question: str) -> FinalAnswer | None:
    """`text` is plain. Values that `question` supplied count for less than new ones."""
    start = max(0, len(text) - TAIL)
    # Only what follows a marker matters, if it marks a value. That saves reading the working.
    marker = _MARKER.search(text, start)
    candidates = _candidates(text, family, marker.start()) if marker else []
    if not any(each.standing is Standing.MARKED for each in candidates):
        candidates = _candidates(text, family, start)
    if len(candidates) > 1:
        correction = last_correction(text)
        candidates = [each for each in candidates if each.value.start >= correction] or candidates
    if not candidates:
        return None
    marked = [each for each in candidates if each.standing is Standing.MARKED]
    if len(candidates) == 1:
        return FinalAnswer((candidates[0].value,), bool(marked))
    chosen = marked or _conclusion(text, candidates, question)
    distinct: list[Value] = []
    for each in (*chosen, *_rivals(text, chosen[-1], candidates)):
        if len(distinct) < 8 and not any(same_value(each.value, seen) for seen in distinct):
            distinct.append(each.value)
    loose_end = not marked and _has_loose_end(text, chosen[-1].value, candidates, question)
    return FinalAnswer(tuple(sorted(distinct, key=lambda value: value.start)), bool(marked), loose_end)


def is_concluded(text: str, value: Value, question: str) -> bool:
    """It follows "so" or the like, and counts nothing that the question did not speak of."""
    counted = _COUNTED.match(text, value.end)
    introduced = _CONCLUDING.match(SENTENCE_END.split(text[max(0, value.start - 200) : value.start])[-1])
    clause = clause_before(text, value.start)
    follows_so = introduced or _CONCLUDING.match(clause) or text.endswith(f" so {clause}", 0, value.start)
    return bool(follows_so) and "=" not in clause and (not counted or counted[1] in question)


def is_remark(text: str, value: Value) -> bool:
    """In "That is false", the word is a remark on a claim, like "No"."""
    in_prose = value.family == "constant" and text[value.start : value.end].islower()
    return in_prose and bool(_REMARK.search(text, max(0, value.start - 60), value.start))


def _has_loose_end(text: str, final: Value, candidates: list[Candidate], question: str) -> bool:
    """A step is the result of an equation, comes from the question, or is used again."""
    if is_concluded(text, final, question):
        return False
    opening = final.start - len(clause_before(text, final.start))
    return any(
        each.value.start < opening
        and not same_value(each.value, final)
        and not text.endswith(("=", "= "), 0, each.value.start)
        and _is_new(text, each, question)
        and _is_new(text, each, text[each.value.end :])
        for each in candidates
    )


def with_emphasis(final: FinalAnswer, written: str, text: str) -> FinalAnswer:
    """The one value in bold may be the answer or only a step, so it puts a different result in doubt."""
    if final.marked or "**" not in written:
        return final
    family = final.values[0].family
    spans = [span for span in _BOLD.findall(written[-TAIL:]) if not _HEADING.search(span)]
    bold = [value for span in spans for value in values_in(plain(span)) if value.family == family]
    if len(bold) != 1 or any(same_value(bold[0], value) for value in final.values):
        return final
    candidates = _candidates(text, family, max(0, len(text) - TAIL, last_correction(text)))
    stressed = next((each for each in reversed(candidates) if same_value(each.value, bold[0])), None)
    if stressed is None or any(same_value(stressed.value, value) for value in final.values):
        return final
    return FinalAnswer(tuple(sorted((stressed.value, *final.values), key=lambda value: value.start)), False)


def _candidates(text: str, family: Family, position: int) -> list[Candidate]:
    found: list[Candidate] = []
    has_marker = _MARKER.search(text, max(0, position - 60)) is not None
    for value in values_in(text, position):
        if value.family != family or is_remark(text, value) or not is_asserted(text, value.start, value.end):
            continue
        reach = max(0, value.start - 60)
        spelling = text[value.start : value.end]
        restated = _RESTATED.match(text, value.end)
        if has_marker and not restated and _MARKED.search(text, reach, value.start):
            found.append(Candidate(value, Standing.MARKED, ""))
        elif not restated and (link := _LINKED.search(text, reach, value.start)):
            subject = _FILLER.sub("", clause_before(text, link.start()).lower().strip(" =")).strip()
            carries_on = not subject and link[0].startswith("=")
            subject = None if carries_on else "" if subject in _THE_ANSWER else subject
            found.append(Candidate(value, Standing.RESULT, subject))
        else:
            alone = not clause_before(text, value.start).strip() and text[value.end : value.end + 1] in ".!\n"
            # In prose, "one" is as often a pronoun as a number.
            if alone or not (spelling.lower() == "one" or _is_passing_mention(text, value)):
                found.append(Candidate(value, Standing.MENTIONED, "" if alone else None))
    return found


def _is_passing_mention(text: str, value: Value) -> bool:
    """With no `=` or `is` before it, a value counts only in a plain, positive statement."""
    return bool(_NEGATED_LATER.match(text, value.end) or _ASIDE.search(clause_before(text, value.start)))


def _conclusion(text: str, candidates: list[Candidate], question: str) -> list[Candidate]:
    """The last result, and any new value after it that may have taken its place."""
    main = [each for each in candidates if not _ASIDE.search(_sentence_before(text, each))] or candidates
    opening = main[-1].value.start - len(_sentence_before(text, main[-1]))
    last_sentence = [each for each in main if each.value.start >= opening]
    # In "15, because 15 - 8 = 7" the answer comes first. The reason often works it out again.
    claims = [each for each in last_sentence if not _REASON.search(_sentence_before(text, each))]
    if claims and len(claims) < len(last_sentence):
        confirmed = [each for each in claims if same_value(each.value, main[-1].value)]
        return confirmed[-1:] or _settled(text, claims, question)
    return _settled(text, main, question)


def _settled(text: str, candidates: list[Candidate], question: str) -> list[Candidate]:
    results = [index for index, each in enumerate(candidates) if each.standing or each.subject == ""]
    result = [candidates[results[-1]]] if results else []
    later = candidates[results[-1] + 1 :] if results else candidates
    new = [each for each in later if _is_new(text, each, question)] or ([] if results else later)
    if not new:
        return result
    sentence = _sentence_before(text, new[-1])
    opening = new[-1].value.start - len(sentence)
    closing = [each for each in new if each.value.start >= opening]
    replaced = result and result[0].value.start < opening and _CONCLUDING.match(sentence)
    return closing if replaced else result + closing


def _sentence_before(text: str, candidate: Candidate) -> str:
    start = candidate.value.start
    return SENTENCE_END.split(text[max(0, start - 200) : start])[-1]


def _is_new(text: str, candidate: Candidate, question: str) -> bool:
    spelling = text[candidate.value.start : candidate.value.end]
    position = -1
    while (position := question.find(spelling, position + 1)) >= 0:
        end = position + len(spelling)
        if not (question[position - 1 : position].isdigit() or question[end : end + 1].isdigit()):
            return False
    return True


def _rivals(text: str, chosen: Candidate, candidates: list[Candidate]) -> list[Candidate]:
    """Other values that the answer also offers for the same thing."""
    rivals = [
        each
        for each in candidates
        if is_hedged(text, each.value.start) or (each.subject is not None and each.subject == chosen.subject)
    ]
    place = candidates.index(chosen)
    if place and is_hedged(text, chosen.value.start):
        rivals.append(candidates[place - 1])
    for direction in (-1, 1):
        near = place
        while 0 <= (far := near + direction) < len(candidates):
            first, second = candidates[min(near, far)].value, candidates[max(near, far)].value
            if not any(gap.fullmatch(text, first.end, second.start) for gap in (_ALTERNATIVE, _OR)):
                break
            rivals.append(candidates[far])
            near = far
    return rivals
