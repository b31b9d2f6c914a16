"""A live rollout's outcomes where no check decides: predicted, held for their labels, then passed on.

Truth that came before an answer's coin was tossed counts as it is, and any other answer is predicted and may
be asked about. Either way the outcome's mean is the truth, so it cannot matter who volunteers.
"""

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, false, func, insert, select, update

from ...core.decisions import Observation, RolloutState
from ...core.fields import FieldPolicy
from ...core.live import LiveRollout, Logged
from ...core.records import Prediction
from ...core.settings.root import Settings
from ...core.store import Store
from ...core.tables.calibration import canary_outcomes as outcomes
from ...core.tables.calibration import labels
from ...core.tables.live import interactions
from ...promotion.calibrator.model import Calibrator
from ...promotion.calibrator.predictions import for_canary
from ...promotion.calibrator.scoring import chances
from ...promotion.calibrator.signals import signals_of
from ...promotion.utility import answer_utility
from .label_queue import CANARY, enqueue
from .labels import Answer, Labels, is_open
from .versions import Versions

RELEASED_AT_ONCE = 128
"""A sitting of labels frees thousands of outcomes. In one step, they would reach the deadline unheard."""
_HOUR = 3600
_CLOCK_SLACK = 60
_MEDIA_REMEMBERED, _MEDIA_LEAST, _MEDIA_UNDECIDED = 100, 10, 0.1
NO_LABEL = Prediction(chance=0.5, label_probability=1, asked=True)
"""Where none can come. It counts against GREEN's promotion, and is no evidence that GREEN is worse."""
_UNHEARD = outcomes.c.heard == false()


class Outcome(NamedTuple):
    call: str
    field: str
    observation: Observation
    """As it was tossed, with no label."""
    time: float
    """Since when its label has been waited for."""
    answered: bool
    label: bool | None


def policy_of(field: str, settings: Settings) -> FieldPolicy:
    """A field may have left the settings since its calls were stored."""
    return settings.fields.get(field) or settings.fields["general"]


def answer_in(call: Logged) -> Answer:
    return Answer(interaction=call.interaction, call=call.served.interaction.id, time=call.served.time)


def is_undecided(call: Logged) -> bool:
    """Giving no whole answer to a question that could be checked is a failure, as it is at the gate."""
    verdict = call.verdict and call.with_truth(call.verdict)
    if verdict is None or verdict.status != "unknown":
        return False
    return is_open(verdict) or not call.interaction.is_checkable


def has_feedback(store: Store, since: float = 0) -> bool:
    """Whether a call that changed since then has a rating or the truth."""
    feedback = interactions.c.feedback
    telling = feedback.regexp_match('[{,]"(rating|correct|reference|tests)":')
    query = select(interactions.c.number).where(
        interactions.c.changed >= since, feedback.is_not(None), telling
    )
    return bool(store.rows(query.limit(1)))


def read_outcomes(
    connection: Connection, rollout: int, most: int, *where: ColumnElement[bool]
) -> list[Outcome]:
    query = select(outcomes, labels.c.id, labels.c.correct).where(outcomes.c.rollout == rollout, *where)
    query = query.outerjoin(labels, labels.c.id == outcomes.c.interaction).order_by(outcomes.c.number)
    return [
        Outcome(
            row.interaction,
            row.field,
            Observation.model_validate_json(row.observation),
            row.time,
            row.id is not None,
            row.correct,
        )
        for row in connection.execute(query.limit(most))
    ]


class Canary:
    """Every method that takes a connection is part of one step of the rollout."""

    def __init__(self, store: Store, settings: Settings) -> None:
        self._store, self._settings, self._versions = store, settings, Versions(store)
        self._in_use, self._looked = False, 0.0
        self._loaded: tuple[int, Calibrator] | None = None
        self._undecided_media = deque[bool](maxlen=_MEDIA_REMEMBERED)

    def is_in_use(self) -> bool:
        store = self._store
        if self._settings.calibrator.enabled and not self._in_use:
            since, self._looked = self._looked, store.clock() - _CLOCK_SLACK
            self._in_use = bool(
                self._versions.last_number() or Labels(store).exist() or has_feedback(store, since)
            )
        return self._in_use

    def held(self, connection: Connection, live: LiveRollout) -> int:
        return connection.scalar(select(func.count()).where(outcomes.c.rollout == live.number, _UNHEARD)) or 0

    def hold(
        self, connection: Connection, live: LiveRollout, due: Sequence[tuple[Logged, Observation]]
    ) -> None:
        """Toss each undecided answer's coin. No version has seen its label, since it has none."""
        if not (due := [each for each in due if self._is_evidence(each[0])]):
            return
        settings, now = self._settings, self._store.clock()
        undecided = {
            call.served.interaction.id
            for call, observation in due
            if self._in_use and is_undecided(call) and not observation.error
        }
        predicted = self._chances([call for call, _ in due]) if undecided else {}
        rows, asked = list[dict[str, object]](), list[Answer]()
        for call, observation in due:
            id, field, since = call.served.interaction.id, call.served.interaction.field, now
            if id in undecided:
                if call.served.has_media:
                    prediction, since = NO_LABEL, 0.0  # Overdue at once, so nothing waits for it.
                else:
                    side, share = observation.side, observation.green_probability
                    prediction = for_canary(id, predicted[id], side, share, settings.calibrator, live.salt)
                    asked += [answer_in(call)] if prediction.asked else []
                worth = answer_utility(True, 0.0, policy_of(field, settings))
                observation = observation.model_copy(update={"utility": worth, "prediction": prediction})
            kept = observation.model_dump_json(exclude_defaults=True)
            rows.append({"interaction": id, "field": field, "observation": kept, "time": since})
        connection.execute(insert(outcomes).values(rollout=live.number, heard=False), rows)
        enqueue(connection, asked, CANARY, live.cycle, now + self._settings.calibrator.label_hours * _HOUR)

    def _is_evidence(self, call: Logged) -> bool:
        """An image or a sound is not stored, so nobody can label an answer about it.

        Such calls count while checks and feedback decide nearly all of them. That goes by the earlier ones:
        whether this one is decided depends on its side, and choosing by that would bias the test.
        """
        if not (self._in_use and call.served.has_media):
            return True
        earlier = self._undecided_media
        counts = len(earlier) >= _MEDIA_LEAST and sum(earlier) <= _MEDIA_UNDECIDED * len(earlier)
        earlier.append(is_undecided(call))
        return counts

    def release(self, connection: Connection, live: LiveRollout, state: RolloutState) -> list[Observation]:
        """In the order of request, up to the first whose label may still come.

        A label that never came counts against GREEN until it is promoted, and for it after that: in the
        cooldown only evidence rolls back, and nobody has to go on labelling.
        """
        hours = self._settings.calibrator.label_hours if self._in_use else 0
        hours = min(hours, self._settings.rollout.cooldown_hours) if state.decided else hours
        overdue = self._store.clock() - hours * _HOUR
        waiting = read_outcomes(connection, live.number, RELEASED_AT_ONCE, _UNHEARD)
        released: list[Observation] = []
        for outcome in waiting:
            observation, label = outcome.observation, outcome.label
            if prediction := observation.prediction:
                if prediction.asked and not outcome.answered and outcome.time > overdue:
                    break
                if label is None and state.decided:
                    label = observation.side == "green"
                observation = observation.model_copy(update={"prediction": prediction.answered(label)})
            released.append(observation)
        if released:
            done = outcomes.c.interaction.in_([outcome.call for outcome in waiting[: len(released)]])
            connection.execute(update(outcomes).where(done).values(heard=True))
        return released

    def _chances(self, calls: Sequence[Logged]) -> dict[str, float]:
        settings, number = self._settings.calibrator, self._versions.last_number()
        if self._loaded is None or self._loaded[0] != number:
            self._loaded = number, self._versions.current(settings)
        signals = signals_of(calls, settings)
        return dict(zip((each.id for each in signals), chances(self._loaded[1], signals), strict=True))
