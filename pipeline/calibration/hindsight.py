"""Judging the standing promotions again, with a newer calibrator and later labels and no new generation."""

from collections.abc import Iterator, Mapping

from sqlalchemy import select

from ...core.database import writing
from ...core.decisions import Observation
from ...core.rollouts import Rollouts
from ...core.store import Deployment, Store
from ...core.tables.cycles import events
from ...promotion import rollout
from ...promotion.calibrator.assessment import held_out_chances
from ...promotion.calibrator.predictions import hindsight
from ...promotion.utility import answer_utility
from ...serving.calibration.canary import Outcome, policy_of, read_outcomes
from ...serving.calibration.versions import Version
from ..workspace import Workspace
from .gate import harm_in_hindsight
from .history import Evidence

_ACTOR = "calibrator"


class Hindsight:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._settings, store = workspace, workspace.settings, workspace.store
        lines = [store.of_field(field) for field in ("general", *store.specialists())]
        # Latest first: rolling one back makes the one before it serve.
        self._promotions = [(line, each) for line in lines for each in reversed(line.standing())]
        self._outcomes = {each.cycle: self._canary(each.cycle) for _, each in self._promotions}

    def predicted_calls(self) -> set[str]:
        return {
            each.call for found in self._outcomes.values() for each in found if each.observation.prediction
        }

    def review(self, version: Version, evidence: Evidence) -> list[str]:
        chances: dict[str, float] = {}
        if calls := self.predicted_calls():
            answers = [each for each in evidence.signals if each.id in calls or each.id in evidence.labels]
            found = held_out_chances(answers, evidence.labels, self._settings.calibrator)
            chances = dict(zip((each.id for each in answers), found, strict=True))
        return [
            self._overturn(store, promotion, f"Calibrator version {version.number} overturns", finding)
            for store, promotion in self._promotions
            if (finding := next(self._findings(promotion.cycle, version, chances), None))
        ]

    def _canary(self, cycle: int) -> list[Outcome]:
        """Up to the last that has a label. A cooldown that nobody labelled would drown the evidence."""
        store = self._workspace.store
        if (live := Rollouts(store).of_cycle(cycle)) is None:
            return []
        with store.engine.connect() as connection:
            found = read_outcomes(connection, live.number, self._settings.calibrator.window)
        labelled = (
            place
            for place, each in enumerate(found, start=1)
            if each.label is not None
            and (not each.observation.prediction or each.observation.prediction.asked)
        )
        return found[: max(labelled, default=0)]

    def _findings(self, cycle: int, version: Version, chances: Mapping[str, float]) -> Iterator[str]:
        gain = hindsight([self._rescored(each, chances) for each in self._outcomes[cycle]])
        if gain and gain.interval.high < 0:
            bounds = f"{gain.interval.low:+.3f} to {gain.interval.high:+.3f}"
            yield f"over its canary, the gain in utility is {gain.value:+.3f} ({bounds})."
        if reasons := harm_in_hindsight(self._workspace, cycle, version.calibrator):
            yield f"the gate now rejects it. {' '.join(reasons)}"

    def _rescored(self, outcome: Outcome, chances: Mapping[str, float]) -> Observation:
        observation = outcome.observation
        if prediction := observation.prediction:
            prediction = prediction.model_copy(
                update={"chance": chances.get(outcome.call, prediction.chance)}
            )
            return observation.model_copy(update={"prediction": prediction.answered(outcome.label)})
        if outcome.label is None:
            return observation
        utility = answer_utility(outcome.label, 0.0, policy_of(outcome.field, self._settings))
        return observation.model_copy(update={"utility": utility})

    def _overturn(self, store: Store, promotion: Deployment, opening: str, finding: str) -> str:
        cycle, green = promotion.cycle, promotion.version
        reason = f"{opening} the promotion of {green.name} in cycle {cycle}: {finding}"
        if not store.rows(select(events).where(events.c.action == "overturn", events.c.cycle == cycle)):
            store.note("overturn", reason, _ACTOR, cycle)
        if store.standing()[-1:] != [promotion]:
            return f"{reason} It no longer serves."
        if self._settings.calibrator.on_overturn == "report":
            return f"{reason} It still serves: `verdigris rollback` undoes that."
        rollouts = Rollouts(store)
        if live := rollouts.of_cycle(cycle):
            rollouts.change(
                live.number, lambda _, state: rollout.roll_back(state, reason, store.clock()), _ACTOR
            )
        else:
            with writing(store.engine) as connection:
                if store.standing()[-1:] == [promotion]:
                    store.deploy(connection, "rollback", green, cycle, reason, _ACTOR)
        return f"{reason} It was rolled back."
