"""Curiosity chooses what BLUE is asked: a survey of every subject first, and then more of the weak ones."""

import math
from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

from ..core.fields import FieldPolicy, Fields, policy_for
from ..core.records import CheckedInteraction, Record, Task, Verdict
from ..data.suites.suites import Offer
from ..promotion.utility import consistency, curiosity

ALPHA = 0.2
_WINDOW = 8
"""Answers in one step of a moving average. Step by single answers, and it would remember only five."""
_PRIOR_ANSWERS = 2
_GAP_SHARE = 2 / 3
"""Of the problems that curiosity may move, so that gaps never crowd out all other exploration."""


class Subject(Record):
    """One model's state on one subject. A model that is new starts halfway."""

    name: str
    field: str
    pass_rate: float = 0.5
    consistency: float = 0.5
    answers: int = 0
    idle: int = 0
    """Interactions since it last had a problem that was new to this model."""
    novelty: float = 1.0
    """The share of its problems on offer that this model has not been asked."""
    curiosity: float = 0.0
    """K, when the cycle chose its problems."""
    usual_weight: float = 0.0
    """Its share of the cycle's problems, had there been no curiosity."""
    weight: float = 0.0
    """The share that it got."""


class Subjects(Record):
    """What a cycle keeps in `subjects.json`."""

    subjects: tuple[Subject, ...] = ()
    answers: int = 0
    near_gaps: int = 0
    """Problems that were taken for being like a question that every specialist got wrong."""


def observe(subject: Subject, verdicts: Sequence[Verdict], policy: FieldPolicy) -> Subject:
    pass_rate, consistent = subject.pass_rate, subject.consistency
    for start in range(0, len(verdicts), _WINDOW):
        window = [(each.status == "passed", each.severity) for each in verdicts[start : start + _WINDOW]]
        # Until there are many answers it is their plain mean, or the starting value would outweigh them.
        seen = _PRIOR_ANSWERS + subject.answers + start + len(window)
        step = max(1 - (1 - ALPHA) ** (len(window) / _WINDOW), len(window) / seen)
        pass_rate += step * (fmean(passed for passed, _ in window) - pass_rate)
        consistent += step * (fmean(consistency(*answer, policy) for answer in window) - consistent)
    answers = subject.answers + len(verdicts)
    return subject.model_copy(update={"pass_rate": pass_rate, "consistency": consistent, "answers": answers})


class Steering:
    """One cycle's choice of problems. It takes as many as the suites' `collect` add up to."""

    def __init__(
        self,
        offers: Sequence[Offer],
        known: Subjects,
        share: float,
        fields: Fields,
        near_gaps: Sequence[Offer] = (),
    ) -> None:
        self._offers, self._fields, self._surveyed = offers, fields, 1 - share
        self._usual = [offer for offer in offers if offer.place < 1]
        self._chosen = [offer for offer in offers if offer.place < self._surveyed]
        most = int(_GAP_SHARE * (len(self._usual) - len(self._chosen)))
        self._near_gaps = [offer for offer in near_gaps if offer.place >= self._surveyed][:most]
        self._observed: set[str] = set()
        before = {subject.name: subject for subject in known.subjects}
        self._subjects: dict[str, Subject] = {}
        for name, own in _by_subject(offers).items():
            subject = before.get(name) or Subject(name=name, field=own[0].tasks[0].field)
            self._subjects[name] = subject.model_copy(update={"novelty": fmean(offer.novel for offer in own)})

    def survey(self) -> list[Task]:
        return _tasks(self._chosen)

    def follow_up(self, answers: Sequence[CheckedInteraction]) -> list[Task]:
        """The rest: those near gaps, and then in proportion to each subject's usual share times its K."""
        self._observe(answers)
        for name, subject in self._subjects.items():
            state = subject.pass_rate, subject.consistency, subject.novelty, subject.idle
            wanted = curiosity(*state, policy_for(subject.field, self._fields))
            self._subjects[name] = subject.model_copy(update={"curiosity": wanted})

        def turn(offer: Offer) -> tuple[float, float]:
            # A subject's queue moves at the speed of its K. With no K anywhere, the usual order holds.
            speed = self._subjects[offer.subject].curiosity
            return (offer.place - self._surveyed) / speed if speed else math.inf, offer.place

        taken = {offer.tasks[0].id for offer in (*self._chosen, *self._near_gaps)}
        waiting = sorted((offer for offer in self._offers if offer.tasks[0].id not in taken), key=turn)
        more = [*self._near_gaps, *waiting][: len(self._usual) - len(self._chosen)]
        self._chosen += more
        return _tasks(more)

    def conclude(self, answers: Sequence[CheckedInteraction]) -> Subjects:
        self._observe(answers)
        usual, chosen = _by_subject(self._usual), _by_subject(self._chosen)
        subjects = (
            subject.model_copy(
                update={
                    "idle": 0 if any(offer.novel for offer in chosen[name]) else subject.idle + len(answers),
                    "usual_weight": len(usual[name]) / len(self._usual),
                    "weight": len(chosen[name]) / len(self._chosen),
                }
            )
            for name, subject in sorted(self._subjects.items())
        )
        return Subjects(subjects=tuple(subjects), answers=len(answers), near_gaps=len(self._near_gaps))

    def _observe(self, answers: Sequence[CheckedInteraction]) -> None:
        """First answers alone, and each once: a retry was told the result."""
        verdicts = {answer.interaction.id: answer.verdict for answer in answers}
        for name, offers in _by_subject(self._chosen).items():
            ids = [task.id for task in _tasks(offers) if task.id not in self._observed]
            subject = self._subjects[name]
            policy = policy_for(subject.field, self._fields)
            self._subjects[name] = observe(subject, [verdicts[each] for each in ids], policy)
            self._observed.update(ids)


def _tasks(offers: Sequence[Offer]) -> list[Task]:
    return [task for offer in offers for task in offer.tasks]


def _by_subject(offers: Sequence[Offer]) -> defaultdict[str, list[Offer]]:
    groups: defaultdict[str, list[Offer]] = defaultdict(list)
    for offer in offers:
        groups[offer.subject].append(offer)
    return groups
