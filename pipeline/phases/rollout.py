"""A canary on fresh tasks: each request goes to one real model, until the evidence decides."""

import time
from itertools import islice
from pathlib import Path
from random import Random

from ...core.decisions import Observation, RolloutState, Side
from ...core.fields import Fields, policy_for
from ...core.files import read_records, write_records
from ...core.progress import progress_bar
from ...core.records import CheckedInteraction, Interaction, Task
from ...core.rollouts import Rollouts
from ...promotion import rollout
from ...promotion.utility import answer_utility, verdict_utility
from ...serving.calibration.canary import NO_LABEL
from ...serving.calibration.labels import is_open
from ..calibration.coins import toss_of
from .phase import Cycle, Phase, require

_REQUESTS_PER_STEP = 48


def _inputs(cycle: Cycle) -> object:
    return cycle.workspace.settings.rollout


def _run(cycle: Cycle) -> list[Path]:
    workspace, settings = cycle.workspace, cycle.workspace.settings
    policies = (policy_for(task.field, settings.fields) for task in workspace.suites.tasks("evaluation"))
    strictest = max(policies, key=lambda policy: policy.penalty)
    traffic, random = workspace.suites.traffic(cycle.number), Random(f"sides/{settings.seed}/{cycle.number}")
    states = [rollout.start(settings.rollout, time.time())]
    served: list[CheckedInteraction] = []
    goes_by_labels = toss_of(cycle) is not None
    with progress_bar("Rolling out GREEN") as advance:
        while not (state := states[-1]).decided:
            if requests := list(islice(traffic, _REQUESTS_PER_STEP)):
                sides: list[Side] = ["green" if random.random() < state.share else "blue" for _ in requests]
                served += (answers := _serve(cycle, requests, sides, state.share))
                observations = [
                    _observe(*each, state.share, settings.fields, goes_by_labels)
                    for each in zip(answers, sides, strict=True)
                ]
                states.append(rollout.step(state, observations, settings.rollout, strictest, time.time()))
                advance(len(requests))
            else:
                reason = f"after {state.requests:,} requests, when the suites had no fresh task left"
                states.append(rollout.withdraw(state, reason, time.time()))
    write_records(cycle.files.traffic, served)
    write_records(cycle.files.rollout, [*states[:-1], _explained(state)])
    return [cycle.files.traffic, cycle.files.rollout]


def _serve(cycle: Cycle, requests: list[Task], sides: list[Side], share: float) -> list[CheckedInteraction]:
    workspace, answers = cycle.workspace, dict[str, Interaction]()
    for side, version, chance in (("blue", cycle.blue, 1 - share), ("green", cycle.green, share)):
        tasks = [task for task, drawn in zip(requests, sides, strict=True) if drawn == side]
        for task, reply in zip(tasks, workspace.ask(version, tasks, None), strict=True):
            answers[task.id] = Interaction.of(task, reply, model=version.name, probability=chance)
    # In the order of arrival: a sequential test must not meet all of one side's answers first.
    return list(workspace.checker.check_all((answers[task.id] for task in requests), evaluation=True))


def _observe(
    answer: CheckedInteraction, side: Side, share: float, fields: Fields, goes_by_labels: bool
) -> Observation:
    """If the gate went by labels, an answer that no check decides may well be right."""
    verdict, policy = answer.verdict, policy_for(answer.interaction.field, fields)
    untold = goes_by_labels and is_open(verdict)
    return Observation(
        side=side,
        green_probability=share,
        utility=answer_utility(True, 0.0, policy) if untold else verdict_utility(verdict, policy),
        contradiction=verdict.status == "contradiction",
        error=answer.interaction.finish_reason == "error",
        prediction=NO_LABEL if untold else None,
    )


def _explained(last: RolloutState) -> RolloutState:
    if not (last.withdrawn and (untold := last.evidence.missing_labels)):
        return last
    reason = (
        f"Withdrawn after {last.requests:,} requests: no check decided {untold:,} of them, and a replay asks "
        "for no labels. Set rollout.traffic to live, and run `verdigris rollout` and `verdigris serve`."
    )
    return last.model_copy(update={"reason": reason})


def rollout_states(cycle: Cycle) -> list[RolloutState]:
    """Of the live rollout so far, or of the replay. Empty if there has been neither."""
    rollouts = Rollouts(cycle.workspace.store)
    if live := rollouts.of_cycle(cycle.number):
        return rollouts.history(live.number)
    return list(read_records(cycle.files.rollout, RolloutState)) if cycle.files.rollout.exists() else []


def _verify(cycle: Cycle) -> str:
    state = rollout_states(cycle)[-1]
    logged = sum(1 for _ in read_records(cycle.files.traffic, CheckedInteraction))
    require(state.decided and logged == state.requests, cycle.files.rollout, "it does not match the traffic")
    return f"{state.phase_in_words} after {state.requests:,} requests"


ROLLOUT = Phase("rollout", ("gate",), _inputs, _run, _verify)
