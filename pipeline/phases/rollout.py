"""A canary on fresh tasks: each request goes to one real model, until the evidence decides."""

import time
from itertools import islice
from pathlib import Path
from random import Random

from ...core.decisions import Observation, RolloutState, Side
from ...core.fields import policy_for
from ...core.files import read_records, write_records
from ...core.progress import progress_bar
from ...core.records import CheckedInteraction, Interaction, Task
from ...core.rollouts import Rollouts
from ...promotion import rollout
from ...promotion.utility import verdict_utility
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
    with progress_bar("Rolling out GREEN") as advance:
        while not (state := states[-1]).decided:
            if requests := list(islice(traffic, _REQUESTS_PER_STEP)):
                observations = _serve(cycle, requests, state.share, random, served)
                states.append(rollout.step(state, observations, settings.rollout, strictest, time.time()))
                advance(len(requests))
            else:
                reason = f"after {state.requests:,} requests, when the suites had no fresh task left"
                states.append(rollout.withdraw(state, reason, time.time()))
    write_records(cycle.files.traffic, served)
    write_records(cycle.files.rollout, states)
    return [cycle.files.traffic, cycle.files.rollout]


def _serve(
    cycle: Cycle, requests: list[Task], share: float, random: Random, served: list[CheckedInteraction]
) -> list[Observation]:
    workspace = cycle.workspace
    sides: list[Side] = ["green" if random.random() < share else "blue" for _ in requests]
    answers: dict[str, Interaction] = {}
    for side, version, chance in (("blue", cycle.blue, 1 - share), ("green", cycle.green, share)):
        tasks = [task for task, drawn in zip(requests, sides, strict=True) if drawn == side]
        for task, reply in zip(tasks, workspace.ask(version, tasks, None), strict=True):
            answers[task.id] = Interaction.of(task, reply, model=version.name, probability=chance)
    # In the order of arrival: a sequential test must not meet all of one side's answers first.
    checked = list(workspace.checker.check_all((answers[task.id] for task in requests), evaluation=True))
    served += checked
    return [
        Observation(
            side=side,
            green_probability=share,
            utility=verdict_utility(
                item.verdict, policy_for(item.interaction.field, workspace.settings.fields)
            ),
            contradiction=item.verdict.status == "contradiction",
            error=item.interaction.finish_reason == "error",
        )
        for side, item in zip(sides, checked, strict=True)
    ]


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
    return f"{state.phase.replace('_', ' ')} after {state.requests:,} requests"


ROLLOUT = Phase("rollout", ("gate",), _inputs, _run, _verify)
