"""BLUE answers training tasks, and every answer is logged."""

from functools import partial
from pathlib import Path

from ...core.files import read_records, write_records
from ...core.records import Interaction
from ...data.collection import collect_answers
from .phase import Cycle, Phase, require


def _inputs(cycle: Cycle) -> object:
    workspace = cycle.workspace
    tasks, settings = workspace.suites.tasks("training", cycle.number), workspace.settings
    return tasks, settings.collect, settings.seed, workspace.decoding, workspace.checker.fingerprint


def _run(cycle: Cycle) -> list[Path]:
    workspace = cycle.workspace
    answers = collect_answers(
        workspace.suites.tasks("training", cycle.number),
        partial(workspace.ask, cycle.blue),
        lambda interactions: list(workspace.checker.check_all(interactions, evaluation=True)),
        workspace.settings.collect,
        model=cycle.blue.name,
    )
    write_records(cycle.files.answers, answers)
    return [cycle.files.answers]


def _verify(cycle: Cycle) -> str:
    tasks = cycle.workspace.suites.tasks("training", cycle.number)
    answered = [answer.id for answer in read_records(cycle.files.answers, Interaction)]
    require({task.id for task in tasks} <= set(answered), cycle.files.answers, "some tasks have no answer")
    return f"{len(answered):,} answers to {len({task.problem for task in tasks}):,} problems"


COLLECT = Phase("collect", (), _inputs, _run, _verify)
