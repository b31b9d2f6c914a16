"""What can be seen of an answer without knowing whether it is right. Time is linear in the records."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Hashable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from itertools import pairwise

from ...core.hashing import digest
from ...core.live import Feedback, Logged
from ...core.records import Interaction, Probability, Record, Verdict, as_messages
from ...core.settings.calibrator import CalibratorSettings
from ...data.checks.markdown import message_text, question_text, without_reasoning
from .wording import conclusion, is_same_question, length, plain_tail, verifiability

BUILT_IN = ("acceptance", "reasked", "verifiability", "check", "agreement", "confidence", "length")
_LONG_ANSWER, _LONG_QUESTION = 2000, 400
"""In words."""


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


class _Votes:
    """What the answers conclude, for each problem that has several and one that is scored."""

    def __init__(self, answers: list[_Answer], scored: list[_Answer], tail_of: Callable[[str], str]) -> None:
        self._concluded, self._tail_of = cache(conclusion), tail_of
        askings = Counter(each.problem for each in answers)
        self._tallies = {each.problem: Counter[Hashable]() for each in scored if askings[each.problem] > 1}
        for each in answers:
            if each.problem in self._tallies and (vote := self._vote(each)) is not None:
                self._tallies[each.problem][vote] += 1
        self._others = {problem: tally.total() - 1 for problem, tally in self._tallies.items()}
        self._most = {problem: max(tally.values(), default=0) for problem, tally in self._tallies.items()}

    def signals(self, answer: _Answer) -> dict[str, float]:
        """Its question's difficulty, and the share of the other answers that agree with it."""
        problem, by_length = answer.problem, length(answer.question, _LONG_QUESTION)
        if (others := self._others.get(problem, 0)) < 1:
            return {"difficulty": by_length}
        discord = 1 - (self._most[problem] - 1) / others
        found = {"difficulty": (by_length + 2 * discord) / 3}
        if (vote := self._vote(answer)) is not None:
            found["agreement"] = (self._tallies[problem][vote] - 1) / others
        return found

    def _vote(self, answer: _Answer) -> Hashable | None:
        return self._concluded(self._tail_of(answer.response), answer.question)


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
    tail_of = cache(plain_tail)
    votes = _Votes(answers, scored, tail_of)
    found: list[Signals] = []
    for answer in scored:
        values = _own_values(answer, tail_of(answer.response), blind_verdicts or {})
        values |= votes.signals(answer) | _given(answer.logged and answer.logged.feedback)
        asked, difficulty = answer.interaction, values.pop("difficulty")
        found.append(
            Signals(
                id=asked.id, field=asked.field, problem=answer.problem, difficulty=difficulty, values=values
            )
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


def _own_values(answer: _Answer, tail: str, blind_verdicts: Mapping[str, Verdict]) -> dict[str, float]:
    logged, response = answer.logged, answer.response
    values = {"verifiability": verifiability(response, tail), "length": length(response, _LONG_ANSWER)}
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
            asked_next = following.get((answer.asker, answer.time))
            answer.reasked = float(
                bool(asked_next and is_same_question(answer.question, asked_next.question))
            )
