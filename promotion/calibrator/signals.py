"""What can be seen of an answer without knowing whether it is right. Time is linear in the records."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Container, Hashable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache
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
    """Its words are read only where a signal needs them, since that takes nearly all the time."""

    interaction: Interaction
    logged: Logged | None
    problem: str
    asker: str | None
    time: float | None
    reasked: float | None = None

    @property
    def response(self) -> str:
        return without_reasoning(self.interaction.response) or ""

    @property
    def question(self) -> str:
        return question_text(self.interaction.prompt)


def signals_of(
    records: Iterable[Logged | Interaction],
    settings: CalibratorSettings,
    blind_verdicts: Mapping[str, Verdict] | None = None,
    wanted: Container[str] | None = None,
) -> list[Signals]:
    """One for each record, in order. Pass them all at once: agreement and re-asking compare records.
    With `wanted`, only those ids get one, and the other records are just compared with.

    `blind_verdicts` has, by id, what the checks say of `without_truth(interaction)`. Without an entry,
    a stored verdict is used only if no truth went into it, so give one for every labelled record: otherwise
    the weight of `check` is never learnt. A plain interaction has no rating or confidence. To give it some,
    wrap it in a `Logged`.

    The user's own signals come from `Feedback.signals`, on any scale. One named like a built-in signal,
    or `difficulty`, replaces it and is kept within 0 to 1.
    """
    answers = list(map(_read, records))
    scored = [each for each in answers if wanted is None or each.interaction.id in wanted]
    _mark_reasked(answers, scored, settings.reask_seconds)
    askings, text_of = Counter(each.problem for each in answers), cache(_plain_tail)

    @cache
    def conclude(response: str, question: str) -> Hashable | None:
        return _conclusion(text_of(response), question[-TAIL:])

    votes = {each.problem: Counter[Hashable]() for each in scored if askings[each.problem] > 1}
    for each in answers:
        if each.problem in votes and (conclusion := conclude(each.response, each.question)) is not None:
            votes[each.problem][conclusion] += 1
    totals = {problem: tally.total() for problem, tally in votes.items()}
    discord = {
        problem: 1 - (max(tally.values()) - 1) / (totals[problem] - 1)
        for problem, tally in votes.items()
        if totals[problem] > 1
    }
    found: list[Signals] = []
    for answer in scored:
        asked, problem, response, question = (
            answer.interaction,
            answer.problem,
            answer.response,
            answer.question,
        )
        values = _own_values(answer, text_of(response), blind_verdicts or {})
        difficulty = _length(question, _LONG_QUESTION)
        if problem in discord:
            difficulty = (difficulty + 2 * discord[problem]) / 3
            if (conclusion := conclude(response, question)) is not None:
                values["agreement"] = (votes[problem][conclusion] - 1) / (totals[problem] - 1)
        values |= _given(answer.logged and answer.logged.feedback)
        difficulty = values.pop("difficulty", difficulty)
        found.append(
            Signals(id=asked.id, field=asked.field, problem=problem, difficulty=difficulty, values=values)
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


def _read(record: Logged | Interaction) -> _Answer:
    logged = record if isinstance(record, Logged) else None
    interaction = record.served.interaction if isinstance(record, Logged) else record
    asker, time = interaction.session, interaction.timestamp and interaction.timestamp.timestamp()
    if logged:
        served = logged.served
        # No user saw a shadow copy, so none can have asked again because of it.
        asker, time = None if served.copy_of else asker or served.user, served.time
    turns = [(turn.get("role"), message_text(turn).split()) for turn in as_messages(interaction.prompt)]
    return _Answer(interaction, logged, digest(turns, interaction.tools)[:32], asker, time)


def _own_values(answer: _Answer, text: str, blind_verdicts: Mapping[str, Verdict]) -> dict[str, float]:
    logged, response = answer.logged, answer.response
    values = {"verifiability": _verifiability(response, text), "length": _length(response, _LONG_ANSWER)}
    if logged and logged.feedback and logged.feedback.rating is not None:
        values["acceptance"] = logged.feedback.rating
    stored = logged.verdict if logged and not _has_truth(logged) else None
    if (verdict := blind_verdicts.get(answer.interaction.id, stored)) and verdict.status != "unknown":
        values["check"] = float(verdict.status == "passed")
    if logged and logged.served.mean_logprob is not None:
        values["confidence"] = math.exp(min(logged.served.mean_logprob, 0))
    if answer.reasked is not None:
        values["reasked"] = answer.reasked
    return values


def _given(feedback: Feedback | None) -> dict[str, float]:
    return {
        name: min(max(value, 0.0), 1.0) if name in (*BUILT_IN, "difficulty") else value
        for name, value in ((feedback and feedback.signals) or {}).items()
    }


def _plain_tail(response: str) -> str:
    return plain(response[-TAIL:])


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


def _mark_reasked(answers: Iterable[_Answer], scored: Iterable[_Answer], within: float) -> None:
    """Each answer is compared with its asker's next question. Samples of one request share their time."""
    requests = defaultdict[str, dict[float, _Answer]](dict)
    for answer in answers:
        if answer.asker and answer.time is not None:
            requests[answer.asker].setdefault(answer.time, answer)
    following = {
        (asker, time): by_time[next_time]
        for asker, by_time in requests.items()
        for time, next_time in pairwise(sorted(by_time))
        if next_time - time <= within
    }
    for answer in scored:
        if answer.asker and answer.time is not None:
            answer.reasked = 0.0
            if asked_next := following.get((answer.asker, answer.time)):
                first, second = (set(words_of(each.question[-TAIL:])) for each in (answer, asked_next))
                answer.reasked = float(len(first & second) > _SAME_QUESTION * len(first | second))
