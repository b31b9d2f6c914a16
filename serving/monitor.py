"""Off the request path: check the stored answers, and step each rollout on them in the order of request."""

from collections.abc import Sequence

from sqlalchemy import Connection, select

from ..core.decisions import Observation, RolloutState
from ..core.fields import FieldPolicy
from ..core.live import LiveRollout, Logged
from ..core.progress import notice
from ..core.records import Interaction, Verdict
from ..core.rollouts import Rollouts
from ..core.settings.root import Settings
from ..core.store import Store
from ..core.tables.live import interactions
from ..core.traffic import Stage, Traffic, stored_ids
from ..data.checks.checker import Checker
from ..data.checks.verdicts import unknown
from ..promotion import rollout
from ..promotion.utility import verdict_utility
from .calibration.canary import RELEASED_AT_ONCE, Canary, answer_in, is_undecided, policy_of
from .calibration.labels import Labels

_CHECKS_AT_ONCE = 256
_MOST_IN_A_STEP = 2000


class Monitor:
    """Every gateway has one. They may all step the same rollout, since each step is one transaction."""

    def __init__(self, store: Store, settings: Settings, checker: Checker, gateway: str) -> None:
        self._store, self._settings, self._checker, self._gateway = store, settings, checker, gateway
        self._traffic, self._rollouts = Traffic(store), Rollouts(store)
        self._canary = Canary(store, settings)

    def tick(self) -> bool:
        """Whether more is waiting."""
        behind = self._check()
        for live in self._rollouts.active().values():
            behind |= self._step(live)
        return behind

    def _check(self) -> bool:
        calls = self._traffic.unchecked(self._gateway, _CHECKS_AT_ONCE)
        if calls:
            verdicts = self._verdicts([call.interaction for call in calls])
            self._note_labels(calls, verdicts)
            self._traffic.set_verdicts(
                [
                    (call, verdict, self._utility(call, verdict))
                    for call, verdict in zip(calls, verdicts, strict=True)
                ]
            )
        return len(calls) == _CHECKS_AT_ONCE

    def _verdicts(self, interactions: Sequence[Interaction]) -> list[Verdict]:
        try:
            return [item.verdict for item in self._checker.check_all(interactions, evaluation=True)]
        except Exception as error:  # A user's own check may raise, and one answer must not block the rest.
            if len(interactions) > 1:
                return [verdict for each in interactions for verdict in self._verdicts([each])]
            notice(f"{interactions[0].id} could not be checked: {error}")
            return [unknown("check_failed", f"The checks failed with {type(error).__name__}.")]

    def _note_labels(self, calls: Sequence[Logged], verdicts: Sequence[Verdict]) -> None:
        told = (
            (call.model_copy(update={"verdict": verdict}), call.with_truth(verdict).status == "passed")
            for call, verdict in zip(calls, verdicts, strict=True)
            if call.feedback and call.feedback.has_truth
        )
        judged = [(answer_in(call), right) for call, right in told if not is_undecided(call)]
        if judged:
            labels, ids = Labels(self._store), {answer.interaction.id for answer, _ in judged}
            labels.save(judged, by_hand=False)
            with self._store.engine.connect() as connection:
                forgotten = ids - stored_ids(connection, ids)  # While they were being checked.
            labels.drop_copies(forgotten)

    def _utility(self, call: Logged, checked: Verdict) -> float | None:
        verdict = call.with_truth(checked)
        if verdict.status == "unknown":
            return None
        return verdict_utility(verdict, self._policy(call.served.interaction.field))

    def _step(self, live: LiveRollout) -> bool:
        settings, store = self._settings.rollout, self._store.of_field(live.field)
        # In the order of arrival, the side whose failures take longer to be known would look better.
        stored, behind = self._traffic.stored_until(), False
        # Neither may run while the step holds the store's lock: one can read many calls, and one runs checks.
        calibrated = self._canary.is_in_use()
        excused = self._faulted_by_feedback_alone(live) if calibrated else set[str]()

        def step(connection: Connection, state: RolloutState) -> RolloutState:
            nonlocal behind
            now = store.clock()
            if state.is_over:
                return state
            if not store.is_serving(live.green if state.decided else live.blue):
                return rollout.withdraw(state, f"because {live.blue.name} is no longer BLUE", now)
            if fresh := self._traffic.advance(connection, live.number, Stage.ALARMS, stored):
                early = [
                    _unprompted(call, observation, excused) if calibrated else observation
                    for call, observation in self._observations(fresh, state)
                ]
                state = rollout.hear_early(state, early, settings)
            due, behind = self._due(connection, live, state, calibrated)
            moves = due and not state.decided and not state.hold
            fields = self._traffic.fields_in(live.number) if moves else [live.field]
            strictest = max(map(self._policy, fields), key=lambda policy: policy.penalty)
            return rollout.step(state, due, settings, strictest, now)

        self._rollouts.change(live.number, step, "gateway")
        return behind

    def _due(
        self, connection: Connection, live: LiveRollout, state: RolloutState, calibrated: bool
    ) -> tuple[list[Observation], bool]:
        """The outcomes that count now, and whether more do."""
        settings, held = self._settings.rollout, self._canary.held(connection, live)
        has_room, before = held < settings.deadline_requests, self._store.clock() - settings.feedback_seconds
        calls = self._traffic.advance(connection, live.number, Stage.SETTLED, before) if has_room else []
        settled = self._observations(calls, state)
        # In shadow, only BLUE's answers are rated, and nothing is promoted.
        if state.hold == "shadow" or not (calibrated or held):
            return [observation for _, observation in settled], False
        self._canary.hold(connection, live, settled)
        released = self._canary.release(connection, live, state)
        return released, len(released) == RELEASED_AT_ONCE

    def _observations(self, calls: Sequence[Logged], state: RolloutState) -> list[tuple[Logged, Observation]]:
        observations: list[tuple[Logged, Observation]] = []
        for call in calls:
            served, draw, verdict = call.served, call.served.draw, call.verdict
            if not draw or not verdict or draw.shadow != (state.hold == "shadow"):
                continue
            if not draw.shadow:  # In shadow, only BLUE's answer can be reported as right or wrong.
                verdict = call.with_truth(verdict)
            observation = Observation(
                side=draw.side,
                green_probability=draw.green_probability,
                utility=verdict_utility(verdict, self._policy(served.interaction.field)),
                # After a failure the stored answer is the other side's.
                contradiction=verdict.status == "contradiction" and not served.failed,
                error=served.failed,
                latency=served.latency,
                cluster=draw.cluster,
            )
            observations.append((call, observation))
        return observations

    def _faulted_by_feedback_alone(self, live: LiveRollout) -> set[str]:
        columns = interactions.c
        unheard = select(columns.number).where(columns.rollout == live.number, columns.stage == Stage.NEW)
        soon = columns.number.in_(unheard.order_by(columns.time).limit(_MOST_IN_A_STEP).correlate(None))
        faulted = [
            call.served.interaction
            for call in self._traffic.read(soon, columns.feedback.is_not(None))
            if call.verdict
            and call.verdict.status == "contradiction"
            and call.feedback
            and (call.feedback.reference is not None or call.feedback.tests)
        ]
        verdicts = zip(faulted, self._verdicts(faulted) if faulted else (), strict=True)
        return {each.id for each, verdict in verdicts if verdict.status != "contradiction"}

    def _policy(self, field: str) -> FieldPolicy:
        return policy_of(field, self._settings)


def _unprompted(call: Logged, observation: Observation, excused: set[str]) -> Observation:
    """As before any feedback. A GREEN whose users report more of its mistakes does not make more."""
    if not (call.verdict and call.feedback and call.feedback.has_truth):
        return observation
    faulted = call.verdict.status == "contradiction" and not call.served.failed
    return observation.model_copy(
        update={"contradiction": faulted and call.served.interaction.id not in excused}
    )
