"""What can be seen of an answer without knowing whether it is right. Time is linear in the records."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from itertools import islice, pairwise

from ...core.hashing import digest
from ...core.live import Feedback, Logged
from ...core.records import Interaction, Probability, Record, Verdict, as_messages
from ...core.settings.calibrator import CalibratorSettings
from ...data.checks.arithmetic import steps_in
from ...data.checks.final_answer import TAIL, read_final_answer
from ...data.checks.markdown import message_text, question_text, without_reasoning
from ...data.checks.notation import plain
from ...data.checks.phrases import final_phrases, words_of

BUILT_IN = ("acceptance", "reasked", "verifiability", "check", "agreement", "confidence", "length")
_SOURCE = re.compile(
    r"https?://\S|\bdoi:|\barXiv:|\[\d{1,3}\]|\u00a7|\bet al\.|^\s{0,8}(?:assert |>>> )"
    r"|\b(?:[Ss]ection|[Aa]rticle|[Rr]ule|[Cc]hapter|[Pp]aragraph|RFC|ISO|PEP) \d",
    re.MULTILINE,
)
_ENOUGH_SUPPORT = 20
_LONG_ANSWER, _LONG_QUESTION = 2000, 400
"""In words."""
_SAME_QUESTION = 0.7
"""Share of their words that two questions have in common."""
_SHORT_ANSWER = 12
"""In words. A longer answer that ends in prose cannot be compared with another by its wording."""


class Signals(Record):
    """One answer as the calibrator sees it."""

    id: str
    field: str = "general"
    problem: str | None = None
    """Shared by the answers to one prompt, which are the candidates for a pair."""
    difficulty: Probability = 0.5
    values: dict[str, float]
    """By name, without those that are missing. The built-in ones run from 0 to 1."""


@dataclass(slots=True)
class _Answer:
    """The little that is kept of a record until all have been read."""

    id: str
    field: str
    problem: str
    values: dict[str, float]
    given: dict[str, float]
    conclusion: Hashable | None
    question: frozenset[str]
    question_length: float
    asker: str | None
    time: float | None


def signals_of(
    records: Iterable[Logged | Interaction],
    settings: CalibratorSettings,
    blind_verdicts: Mapping[str, Verdict] | None = None,
) -> list[Signals]:
    """One for each record, in order. Pass them all at once: agreement and re-asking compare records.

    `blind_verdicts` has, by id, what the checks say of `without_truth(interaction)`. Without an entry,
    a stored verdict is used only if no truth went into it, so give one for every labelled record: otherwise
    the weight of `check` is never learnt. A plain interaction has no rating or confidence. To give it some,
    wrap it in a `Logged`.

    The user's own signals come from `Feedback.signals`, on any scale. One named like a built-in signal,
    or `difficulty`, replaces it and is kept within 0 to 1.
    """
    answers = [_read(record, blind_verdicts or {}) for record in records]
    _mark_reasked(answers, settings.reask_seconds)
    votes = defaultdict[str, Counter[Hashable]](Counter)
    for answer in answers:
        if answer.conclusion is not None:
            votes[answer.problem][answer.conclusion] += 1
    totals = {problem: tally.total() for problem, tally in votes.items()}
    discord = {
        problem: 1 - (max(tally.values()) - 1) / (totals[problem] - 1)
        for problem, tally in votes.items()
        if totals[problem] > 1
    }
    found: list[Signals] = []
    for answer in answers:
        problem, difficulty = answer.problem, answer.question_length
        if problem in discord:
            difficulty = (difficulty + 2 * discord[problem]) / 3
            if answer.conclusion is not None:
                answer.values["agreement"] = (votes[problem][answer.conclusion] - 1) / (totals[problem] - 1)
        values = answer.values | answer.given
        difficulty = values.pop("difficulty", difficulty)
        found.append(
            Signals(id=answer.id, field=answer.field, problem=problem, difficulty=difficulty, values=values)
        )
    return found


def without_truth(interaction: Interaction) -> Interaction:
    """Check this, with `evaluation=True` so that no remembered reference helps, for a blind verdict."""
    return interaction.model_copy(update={"reference": None, "tests": (), "correction": None})


def truth_of(logged: Logged) -> bool | None:
    """The label: what was reported, or else the stored verdict against a reference or tests."""
    if logged.feedback and logged.feedback.correct is not None:
        return logged.feedback.correct
    if _has_truth(logged) and logged.verdict and logged.verdict.status != "unknown":
        return logged.verdict.status == "passed"
    return None


def _has_truth(logged: Logged) -> bool:
    asked = logged.served.interaction
    return asked.reference is not None or bool(asked.tests or (logged.feedback and logged.feedback.has_truth))


def _read(record: Logged | Interaction, blind_verdicts: Mapping[str, Verdict]) -> _Answer:
    logged = record if isinstance(record, Logged) else None
    interaction = record.served.interaction if isinstance(record, Logged) else record
    feedback = (logged and logged.feedback) or Feedback()
    response, question = without_reasoning(interaction.response) or "", question_text(interaction.prompt)
    text = plain(response[-TAIL:])
    values = {"verifiability": _verifiability(response, text), "length": _length(response, _LONG_ANSWER)}
    if feedback.rating is not None:
        values["acceptance"] = feedback.rating
    stored = logged.verdict if logged and not _has_truth(logged) else None
    if (verdict := blind_verdicts.get(interaction.id, stored)) and verdict.status != "unknown":
        values["check"] = float(verdict.status == "passed")
    asker, time = interaction.session, interaction.timestamp and interaction.timestamp.timestamp()
    if logged:
        served = logged.served
        # No user saw a shadow copy, so none can have asked again because of it.
        asker, time = None if served.copy_of else asker or served.user, served.time
        if served.mean_logprob is not None:
            values["confidence"] = math.exp(min(served.mean_logprob, 0))
    turns = [(turn.get("role"), message_text(turn).split()) for turn in as_messages(interaction.prompt)]
    return _Answer(
        id=interaction.id,
        field=interaction.field,
        problem=digest(turns, interaction.tools)[:32],
        values=values,
        given={
            name: min(max(value, 0.0), 1.0) if name in (*BUILT_IN, "difficulty") else value
            for name, value in (feedback.signals or {}).items()
        },
        conclusion=_conclusion(text, question[-TAIL:]),
        question=frozenset(words_of(question[-TAIL:]) if asker else ()),
        question_length=_length(question, _LONG_QUESTION),
        asker=asker,
        time=time,
    )


def _verifiability(response: str, text: str) -> float:
    """Sources, tests and worked steps that a reader could follow up. Nothing says that they hold."""
    support = sum(
        1 for found in (_SOURCE.finditer(response), steps_in(text)) for _ in islice(found, _ENOUGH_SUPPORT)
    )
    return support / (support + 2)


def _length(text: str, long: int) -> float:
    return min(math.log1p(len(text.split(maxsplit=long))) / math.log1p(long), 1.0)


def _conclusion(text: str, question: str) -> Hashable | None:
    """Equal for two answers that settle on the same thing, and None if that cannot be told."""
    final = read_final_answer(text, "number", question)
    if final and len(final.values) == 1:
        return final.values[0].value
    phrases = final_phrases(text)
    words = words_of(phrases[0] if len(phrases) == 1 else text)
    return tuple(words) if 0 < len(words) <= _SHORT_ANSWER else None


def _mark_reasked(answers: Iterable[_Answer], within: float) -> None:
    """Each answer is compared with its asker's next question. Samples of one request share their time."""
    requests = defaultdict[str, dict[float, list[_Answer]]](dict)
    for answer in answers:
        if answer.asker and answer.time is not None:
            requests[answer.asker].setdefault(answer.time, []).append(answer)
            answer.values["reasked"] = 0.0
    for by_time in requests.values():
        for time, next_time in pairwise(sorted(by_time)):
            asked_next = by_time[next_time][0].question
            for answer in by_time[time] if next_time - time <= within else ():
                shared, either = answer.question & asked_next, answer.question | asked_next
                answer.values["reasked"] = float(len(shared) > _SAME_QUESTION * len(either))
